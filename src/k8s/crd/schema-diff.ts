import { isDeepStrictEqual } from 'node:util';
import { isFields, printJson } from '../../text/index.ts';
import { childPath, type CrdChange, type CrdSchema, PRESERVE } from './types.ts';

/** A change without its path, which the caller adds. */
export type Finding = Pick<CrdChange, 'breaking' | 'reason'>;
type Rule = (keyword: string, before: CrdSchema, after: CrdSchema) => Finding[];

function show(value: unknown): string {
  const text = printJson(value);
  return text.length > 80 ? `${text.slice(0, 79)}…` : text;
}

/** `pattern added: "^a"`, `pattern removed` or `pattern changed from "^a" to "^b"`. */
export function describeEdit(subject: string, from: unknown, to: unknown, verb = 'changed'): string {
  if (to === undefined) return `${subject} removed`;
  return from === undefined ? `${subject} added: ${show(to)}` : `${subject} ${verb} from ${show(from)} to ${show(to)}`;
}

/** The finding for a difference that no rule covers. */
export function unclassified(subject: string, from: unknown, to: unknown): Finding {
  return { breaking: true, reason: `${describeEdit(subject, from, to)}, which cannot be shown to be safe` };
}

/** The keys whose values differ. The server leaves out what is false or empty, so that is the same as none. */
export function changedKeys(before: object, after: object): string[] {
  const read = (object: object, key: string): unknown => {
    const value = (object as Record<string, unknown>)[key];
    const empty = value === false || value === '' || (Array.isArray(value) && value.length === 0);
    return (empty && key !== 'default') || value === null ? undefined : value;
  };
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...keys].filter((key) => !isDeepStrictEqual(read(before, key), read(after, key)));
}

/** The items of `these` that `those` lacks. */
export function missingFrom<T>(those: T[], these: T[]): T[] {
  return these.filter((item) => !those.some((other) => isDeepStrictEqual(item, other)));
}

const breaksIf =
  (test: (from: unknown, to: unknown) => boolean): Rule =>
  (keyword, { [keyword]: from }, { [keyword]: to }) => [
    { breaking: test(from, to), reason: describeEdit(keyword, from, to) },
  ];

const prose: Rule = (keyword) => [{ breaking: false, reason: `${keyword} changed` }];
const constraint = breaksIf((_, to) => to !== undefined && to !== false);
const allowance = breaksIf((_, to) => !to);

const bound: Rule = (keyword, { [keyword]: from }, { [keyword]: to }) => {
  const raised = Number(to) > Number(from);
  const vacuous = to === undefined || (to === 0 && keyword.startsWith('min') && keyword !== 'minimum');
  const breaking = !vacuous && (from === undefined || raised === keyword.startsWith('min'));
  return [{ breaking, reason: describeEdit(keyword, from, to, raised ? 'raised' : 'lowered') }];
};

const enumeration: Rule = (keyword, before, after) => {
  if (!before.enum || !after.enum) return constraint(keyword, before, after);
  return [
    ...missingFrom(after.enum, before.enum).map((value) => ({
      breaking: true,
      reason: `enum value ${show(value)} removed`,
    })),
    ...missingFrom(before.enum, after.enum).map((value) => ({
      breaking: false,
      reason: `enum value ${show(value)} added`,
    })),
  ];
};

/** Whether a rule applies only when a new field is set. No stored object can have that field, so all of them pass. */
function guardsOnlyNewField(rule: string, before: CrdSchema, after: CrdSchema): boolean {
  const field = /^\s*!has\(self\.(\w+)\)\s*\|\|[^?]*$/.exec(rule)?.[1];
  if (!field || before[PRESERVE] || before.properties?.[field]) return false;
  const added = after.properties?.[field];
  return added !== undefined && added.default === undefined;
}

const validations: Rule = (_, before, after) => {
  const [from = [], to = []] = [before, after].map((schema) =>
    schema['x-kubernetes-validations']?.map(({ rule, optionalOldSelf = false }) => ({ rule, optionalOldSelf })),
  );
  const findings = [
    ...missingFrom(to, from).map(({ rule }) => ({ breaking: false, reason: `validation rule removed: ${show(rule)}` })),
    ...missingFrom(from, to).map(({ rule }) =>
      guardsOnlyNewField(rule, before, after)
        ? { breaking: false, reason: `validation rule added for a new field: ${show(rule)}` }
        : unclassified('validation rule', undefined, rule),
    ),
  ];
  return findings.length > 0 ? findings : [{ breaking: false, reason: 'wording or order of validation rules changed' }];
};

/** Naming the merge strategy that already applied changes nothing. */
const strategy = (implied: string): Rule => breaksIf((from = implied, to = implied) => from !== to);

const RULES: Record<string, Rule> = {
  description: prose,
  title: prose,
  example: prose,
  externalDocs: prose,
  default: breaksIf(() => false),
  type: breaksIf(() => true),
  enum: enumeration,
  pattern: constraint,
  format: breaksIf((from, to) => to !== undefined && !(from === 'int32' && to === 'int64')),
  minimum: bound,
  minLength: bound,
  minItems: bound,
  minProperties: bound,
  maximum: bound,
  maxLength: bound,
  maxItems: bound,
  maxProperties: bound,
  exclusiveMinimum: constraint,
  exclusiveMaximum: constraint,
  uniqueItems: constraint,
  multipleOf: breaksIf((from, to) => to !== undefined && Number(from) % Number(to) !== 0),
  allOf: constraint,
  anyOf: constraint,
  oneOf: constraint,
  not: constraint,
  nullable: allowance,
  items: allowance,
  additionalProperties: (keyword, before, after) =>
    (before[PRESERVE] || before.additionalProperties ? breaksIf(() => true) : allowance)(keyword, before, after),
  [PRESERVE]: allowance,
  'x-kubernetes-int-or-string': allowance,
  'x-kubernetes-list-type': strategy('atomic'),
  'x-kubernetes-map-type': strategy('granular'),
  'x-kubernetes-validations': validations,
};

function diffField(name: string, before: CrdSchema, after: CrdSchema): Finding[] {
  const [from, to] = [before, after].map(({ properties = {} }) =>
    Object.hasOwn(properties, name) ? properties[name] : undefined,
  );
  const [wasRequired, required] = [before, after].map((schema) => schema.required?.includes(name) ?? false);
  const mustBeGiven = required && to?.default === undefined;
  if (from && !to) return [{ breaking: true, reason: 'field removed' }];
  if (to && !from) {
    if (mustBeGiven) return [{ breaking: true, reason: 'required field added, without a default' }];
    if (before[PRESERVE]) return [{ breaking: true, reason: 'field given a schema, where any value was kept' }];
    return [{ breaking: false, reason: required ? 'required field added, with a default' : 'optional field added' }];
  }
  if (required !== wasRequired)
    return [{ breaking: !wasRequired, reason: required ? 'now required' : 'no longer required' }];
  return mustBeGiven && from?.default !== undefined
    ? [{ breaking: true, reason: 'required field lost its default' }]
    : [];
}

/** Every difference between two schemas, at any depth. A change to a keyword names that keyword. */
export function* diffSchema(
  before: CrdSchema,
  after: CrdSchema,
  path = '.',
): Generator<CrdChange & { keyword?: string }> {
  for (const keyword of changedKeys(before, after)) {
    const [from, to] = [before[keyword], after[keyword]];
    if (keyword === 'properties' || keyword === 'required') continue;
    if ((keyword === 'items' || keyword === 'additionalProperties') && isFields(from) && isFields(to)) {
      yield* diffSchema(from, to, keyword === 'items' ? `${path}[]` : childPath(path, '*'));
      continue;
    }
    const findings = RULES[keyword]?.(keyword, before, after) ?? [unclassified(keyword, from, to)];
    for (const finding of findings) yield { path, keyword, ...finding };
  }
  const names = [before, after].flatMap(({ properties, required }) => [
    ...Object.keys(properties ?? {}),
    ...(required ?? []),
  ]);
  for (const name of new Set(names)) {
    for (const finding of diffField(name, before, after)) yield { path: childPath(path, name), ...finding };
    const [from, to] = [before.properties?.[name], after.properties?.[name]];
    if (isFields(from) && isFields(to)) yield* diffSchema(from, to, childPath(path, name));
  }
}
