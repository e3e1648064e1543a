import * as z from 'zod';
import { AnnalsError } from '../../errors/index.ts';
import { isFields } from '../../text/index.ts';
import { type CrdSchema, PRESERVE } from '../crd/types.ts';

/** Marks a zod construct that a CRD cannot express, so that `toStructural` can refuse it and name its field. */
const OBJECTION = 'x-objection';

const EXPRESSIBLE = new Set(
  'object array record string number boolean enum literal template_literal union any unknown lazy optional nonoptional nullable default prefault readonly'.split(
    ' ',
  ),
);
const ADVICE: Record<string, string> = {
  bigint: 'a bigint, but a small integer is read as a number. Use z.union([z.int(), z.int64()])',
  date: 'a Date. Use z.iso.datetime()',
  pipe: 'a transform or pipe. Convert the value after reading it',
};
const KEYWORDS = new Set(
  'type description title default enum nullable required minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems minProperties maxProperties'.split(
    ' ',
  ),
);
const FORMATS = new Set('date date-time email uri uuid hostname ipv4 ipv6 byte password int64'.split(' '));
/** Lookaround and backreferences, which the server's RE2 lacks. */
const BEYOND_RE2 = /(?<!\\)(?:\\\\)*(?:\(\?<?[=!]|\\[1-9k])/;

function refuse(field: string, what: string): never {
  throw new AnnalsError('INVALID', `A CRD cannot express ${field}: it is ${what}.`);
}

/** Whether this is the union of `z.int()` and `z.int64()`, which is how an integer of 64 bits is read. */
function isInt64({ _zod: { def } }: z.core.$ZodType): boolean {
  const options = def.type === 'union' ? (def as z.core.$ZodUnionDef).options : [];
  const formats = options.map((option) => (option._zod.def as { format?: string }).format ?? '');
  return formats.toSorted().join() === 'int64,safeint';
}

function objectionTo({ _zod: { def } }: z.core.$ZodType): string | undefined {
  if (!EXPRESSIBLE.has(def.type))
    return ADVICE[def.type] ?? `a zod ${def.type}. Use objects, arrays, records and scalars`;
  const checks = (def.checks ?? []).map((check) => check._zod.def as { format?: string; pattern?: RegExp });
  const flagged = checks.some(({ format, pattern }) => format === 'regex' && /[ims]/.test(pattern?.flags ?? ''));
  return flagged ? 'a regular expression with flags. Spell them out in the pattern' : undefined;
}

function fromUnion(branches: CrdSchema[], field: string): CrdSchema {
  const types = [...new Set(branches.map(({ type }) => String(type)))].toSorted();
  if (types.length === 1 && branches.every((branch) => branch.enum)) {
    return { type: types[0], enum: branches.flatMap((branch) => branch.enum) };
  }
  if (types.join() === 'integer,string') return { 'x-kubernetes-int-or-string': true };
  return refuse(field, 'a union. Use literals of one type, z.int() or z.string(), or an object with optional fields');
}

function patternsOf(source: CrdSchema, field: string): CrdSchema {
  const all = [source, ...(source.allOf ?? [])].flatMap(({ pattern }) => pattern ?? []);
  // zod's own formats have patterns that RE2 may not take. The client still checks those.
  const usable = all.filter((pattern) => !BEYOND_RE2.test(pattern));
  if (usable.length < all.length && !source.format)
    refuse(field, 'a pattern with lookaround or a backreference. Use refine');
  const [pattern, ...more] = usable.map((each) =>
    each.replaceAll(/(?<!\\)\\u\{?((?<=\{)\w+|\w{4})(?:(?<=\{\w+)\})?/g, '\\x{$1}'),
  );
  return { ...(pattern && { pattern }), ...(more.length > 0 && { allOf: more.map((each) => ({ pattern: each })) }) };
}

function childrenOf({ type, items, properties, additionalProperties: rest }: CrdSchema, field: string): CrdSchema {
  if (type === 'array') return { items: toStructural(items ?? {}, `${field}[]`) };
  if (type !== 'object') return type ? {} : { [PRESERVE]: true };
  const fields = Object.entries(properties ?? {}).map(([name, each]) => [name, toStructural(each, `${field}.${name}`)]);
  const named = fields.length > 0 ? { properties: Object.fromEntries(fields) as CrdSchema['properties'] } : {};
  if (!rest) return named;
  const values = isFields(rest) ? toStructural(rest, `${field}.*`) : { [PRESERVE]: true };
  if (!values.type && values[PRESERVE]) return { ...named, [PRESERVE]: true };
  if (fields.length > 0) refuse(field, 'an object with a typed catchall. Put the open-ended part in a record');
  return { additionalProperties: values };
}

function toStructural(source: CrdSchema, field: string): CrdSchema {
  if (typeof source[OBJECTION] === 'string') refuse(field, source[OBJECTION]);
  if (source.$ref) refuse(field, 'recursive. Use z.unknown() below some depth');
  const { allOf, anyOf = source.oneOf, ...own } = source;
  // A wrapper around a union or a reference comes out as a list of one.
  const [only, ...others] = (source.type ? undefined : allOf) ?? anyOf ?? [];
  if (only && others.length === 0) return toStructural({ ...only, ...own, oneOf: only.oneOf }, field);
  const kept = Object.entries(own).filter(([keyword]) => KEYWORDS.has(keyword) || keyword.startsWith('x-kubernetes-'));
  const schema: CrdSchema = {
    ...Object.fromEntries(kept),
    ...(FORMATS.has(source.format ?? '') && { format: source.format }),
    ...(anyOf ? fromUnion(anyOf, field) : { ...patternsOf(source, field), ...childrenOf(source, field) }),
  };
  if (schema.enum && schema.nullable) refuse(field, 'a nullable enum, whose null the server rejects. Make it optional');
  if (schema.enum && !schema.type) refuse(field, 'an enum of mixed types. Use values of one type');
  return schema;
}

/** The structural schema for a zod schema. What a CRD cannot express is `INVALID`, naming the field. */
export function toCrdSchema(schema: z.ZodType, field: string): CrdSchema {
  const json = z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    unrepresentable: 'any',
    // Without this, a schema that has an id would become a reference.
    metadata: { get: (each: z.ZodType) => withoutId(z.globalRegistry.get(each)) } as never,
    override({ zodSchema, jsonSchema }) {
      const objection = objectionTo(zodSchema);
      if (isInt64(zodSchema)) Object.assign(jsonSchema, { anyOf: undefined, type: 'integer', format: 'int64' });
      else if (objection) jsonSchema[OBJECTION] = objection;
    },
  });
  const structural = toStructural(json as CrdSchema, field);
  return structural.type === 'object' ? structural : refuse(field, 'not an object. Use z.object()');
}

function withoutId(metadata: object | undefined): object | undefined {
  return metadata && Object.fromEntries(Object.entries(metadata).filter(([name]) => name !== 'id'));
}
