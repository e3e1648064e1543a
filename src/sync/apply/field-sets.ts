import { type FieldPath, type Fields, isFields, parseJson, printJson } from '../../text/index.ts';

// A field set is the `fieldsV1` of an entry in `managedFields`: a tree of steps. `f:NAME` is a field, `k:{…}` a list's
// item by its keys, `v:…` one by its value, and `.` the field or item itself.

/** Follows one step into a value. */
export function descend(value: unknown, step: string): unknown {
  const argument = step.slice(2);
  if (step.startsWith('f:')) return isFields(value) ? value[argument] : undefined;
  if (!Array.isArray(value)) return undefined;
  if (step.startsWith('v:')) return value.find((item) => printJson(item) === argument);
  if (!step.startsWith('k:')) return undefined;
  const keys = Object.entries(parseJson(argument) as object);
  return value.find((item) => isFields(item) && keys.every(([name, key]) => item[name] === key));
}

/** The steps to a field of an object. Undefined if the way leads through an item that has no name. */
export function stepsTo(object: unknown, path: FieldPath): string[] | undefined {
  const steps: string[] = [];
  let value = object;
  for (const part of path) {
    value = (value as Fields | undefined)?.[part];
    const name = isFields(value) ? value.name : undefined;
    if (typeof part === 'number' && typeof name !== 'string') return undefined;
    steps.push(typeof part === 'number' ? `k:${JSON.stringify({ name })}` : `f:${part}`);
  }
  return steps;
}

/** The set that holds just the field at the end of these steps. */
export function setOf(steps: readonly string[]): Fields {
  return steps.reduceRight<Fields>((inner, step) => ({ [step]: inner }), {});
}

export function has(set: unknown, steps: readonly string[]): boolean {
  return steps.reduce((inner, step) => (isFields(inner) ? inner[step] : undefined), set) !== undefined;
}

export function union(a: unknown, b: unknown): Fields {
  const [first, second] = [a, b].map((set) => (isFields(set) ? set : {})) as [Fields, Fields];
  const steps = Object.keys({ ...first, ...second });
  return Object.fromEntries(steps.map((step) => [step, union(first[step], second[step])]));
}

/** The fields of `a` that `b` lacks. Where `b` ends, all that lies below counts as part of it. */
export function difference(a: unknown, b: unknown): Fields {
  const other = isFields(b) ? b : {};
  const rest = Object.entries(isFields(a) ? a : {}).flatMap(([step, inner]): [string, unknown][] => {
    if (!isFields(other[step])) return [[step, inner]];
    const left = Object.keys(other[step]).length > 0 ? difference(inner, other[step]) : {};
    return Object.keys(left).some((each) => each !== '.') ? [[step, left]] : [];
  });
  return Object.fromEntries(rest);
}

/** Removes the fields of `dropped` from a value, in place, except those in which one of `kept` has a part. */
export function removeFields(value: unknown, dropped: unknown, kept: readonly unknown[]): void {
  for (const [step, inner] of Object.entries(isFields(dropped) ? dropped : {})) {
    const target = descend(value, step);
    if (target === undefined) continue;
    const others = kept.flatMap((set) => (isFields(set) && set[step] ? [set[step]] : []));
    const isWhole = Object.keys(inner as Fields).length === 0 || '.' in (inner as Fields);
    if (others.length > 0 || !isWhole) removeFields(target, inner, others);
    else if (Array.isArray(value)) value.splice(value.indexOf(target), 1);
    else delete (value as Fields)[step.slice(2)];
  }
}
