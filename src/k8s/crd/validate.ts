import { isIPv4, isIPv6 } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { isFields, printJson } from '../../text/index.ts';
import { childPath, type CrdSchema, PRESERVE } from './types.ts';

const TYPES: Record<string, (value: unknown) => boolean> = {
  object: isFields,
  array: Array.isArray,
  integer: (value) => typeof value === 'bigint' || Number.isInteger(value),
  number: (value) => typeof value === 'bigint' || typeof value === 'number',
};

const FORMATS: Record<string, (text: string) => boolean> = {
  date: (text) => /^\d{4}-\d\d-\d\d$/.test(text),
  'date-time': (text) => /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/i.test(text),
  uuid: (text) => /^[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}$/i.test(text),
  email: (text) => /.@./.test(text),
  ipv4: isIPv4,
  ipv6: isIPv6,
};

/** The server's patterns are RE2. A pattern that JavaScript would read differently is left unchecked. */
function compile(pattern: string): RegExp | undefined {
  if (/\[:\w+:\]|\\[AzQ]|\\x\{|\\[pP][^{]/.test(pattern)) return undefined;
  const [, flags = '', source = ''] = /^(?:\(\?([ims]+)\))?(.*)$/s.exec(pattern) ?? [];
  try {
    return new RegExp(source, /\\[pP]/.test(source) ? `${flags}u` : flags);
  } catch {
    return undefined;
  }
}

function* checkSize(size: number, schema: CrdSchema, [low, high]: [string, string]): Generator<string> {
  const [min, max] = [Number(schema[low] ?? -Infinity), Number(schema[high] ?? Infinity)];
  if (size < min || (size === min && schema.exclusiveMinimum)) yield `is under the ${low} of ${min}`;
  if (size > max || (size === max && schema.exclusiveMaximum)) yield `is over the ${high} of ${max}`;
}

function hasDuplicates(items: unknown[], schema: CrdSchema): boolean {
  const keys = schema['x-kubernetes-list-map-keys'] as string[] | undefined;
  if (!keys && schema['x-kubernetes-list-type'] !== 'set') return false;
  const identities = items.map((item) => printJson(keys && isFields(item) ? keys.map((key) => item[key]) : item));
  return new Set(identities).size < items.length;
}

function* checkValue(value: unknown, schema: CrdSchema): Generator<string> {
  const { type, pattern, format = '', multipleOf } = schema;
  if (type && !(TYPES[type]?.(value) ?? typeof value === type)) return yield `is not of type ${type}`;
  if (schema.enum && !schema.enum.some((allowed) => isDeepStrictEqual(allowed, value))) yield 'is not in the enum';
  if (typeof value === 'string') {
    yield* checkSize(Array.from(value).length, schema, ['minLength', 'maxLength']);
    if (pattern && compile(pattern)?.test(value) === false) yield `does not match ${pattern}`;
    if (FORMATS[format]?.(value) === false) yield `is not of format ${format}`;
  } else if (typeof value === 'number' || typeof value === 'bigint') {
    // The API server keeps bounds as floats.
    yield* checkSize(Number(value), schema, ['minimum', 'maximum']);
    const ratio = Number(value) / Number(multipleOf);
    if (Math.abs(ratio - Math.round(ratio)) > 1e-9) yield `is not a multiple of ${Number(multipleOf)}`;
  } else if (Array.isArray(value)) {
    yield* checkSize(value.length, schema, ['minItems', 'maxItems']);
    if (hasDuplicates(value, schema)) yield 'has duplicate entries';
  } else if (isFields(value)) yield* checkSize(Object.keys(value).length, schema, ['minProperties', 'maxProperties']);
  const fits = (branch: CrdSchema): boolean => findProblems(value, branch).next().done === true;
  if (schema.allOf && !schema.allOf.every(fits)) yield 'fails allOf';
  if (schema.anyOf && !schema.anyOf.some(fits)) yield 'fails anyOf';
  if (schema.oneOf && schema.oneOf.filter(fits).length !== 1) yield 'fails oneOf';
  if (schema.not && fits(schema.not)) yield 'matches what "not" forbids';
}

function* checkFields(object: Record<string, unknown>, schema: CrdSchema, path: string): Generator<string> {
  const { properties = {}, additionalProperties: rest, required = [] } = schema;
  for (const name of required) {
    if (object[name] === undefined && properties[name]?.default === undefined)
      yield `${childPath(path, name)} is required`;
  }
  const hasEnvelope = path === '.' || schema['x-kubernetes-embedded-resource'];
  // A schema without a type is a branch of anyOf and the like, which prunes nothing.
  const prunes = schema.type && !rest && !schema[PRESERVE];
  for (const [name, value] of Object.entries(object)) {
    const field = Object.hasOwn(properties, name) ? properties[name] : rest;
    if (hasEnvelope && name === 'metadata' && isFields(field)) {
      yield* findProblems(value, { ...field, type: undefined }, childPath(path, name));
    } else if (hasEnvelope && ['apiVersion', 'kind', 'metadata'].includes(name)) continue;
    else if (isFields(field)) yield* findProblems(value, field, childPath(path, name));
    else if (prunes) yield `${childPath(path, name)} would be dropped`;
  }
}

/** What a schema would reject in, or drop from, a value. Validation rules in CEL are not evaluated. */
export function* findProblems(value: unknown, schema: CrdSchema, path = '.'): Generator<string> {
  if (value === null) {
    if (schema.type && !schema.nullable) yield `${path} may not be null`;
    return;
  }
  for (const problem of checkValue(value, schema)) yield `${path} ${problem}`;
  if (isFields(value)) yield* checkFields(value, schema, path);
  if (!Array.isArray(value) || !schema.items) return;
  for (const [index, item] of value.entries()) yield* findProblems(item, schema.items, `${path}[${index}]`);
}
