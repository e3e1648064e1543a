import { differences, type FieldDifference, WITHHELD } from '../../kinds/index.ts';
import { isFields, printJson } from '../../text/index.ts';
import type { Comparable } from './comparable.ts';

/** The two namespaces that are compared, if they have different names. */
type Renaming = readonly [first: string, second: string] | undefined;

/** A value as it would be in the second namespace: in fields named `namespace`, and in the names of Services and accounts. */
function renamed(value: unknown, renaming: NonNullable<Renaming>, name?: string): unknown {
  const [first, second] = renaming;
  if (Array.isArray(value)) return value.map((item) => renamed(item, renaming));
  if (isFields(value)) {
    return Object.fromEntries(Object.entries(value).map(([own, part]) => [own, renamed(part, renaming, own)]));
  }
  if (typeof value !== 'string') return value;
  if (value === first && (name === 'namespace' || name === 'kubernetes.io/metadata.name')) return second;
  return value
    .replaceAll(`.${first}.svc`, () => `.${second}.svc`)
    .replaceAll(`system:serviceaccount:${first}:`, () => `system:serviceaccount:${second}:`);
}

/** The fields that differ, except those in which each side only names its own namespace. */
function differing(first: unknown, second: unknown, renaming: Renaming): FieldDifference[] {
  const all = differences(first, second);
  if (!renaming || all.length === 0) return all;
  const left = new Set(differences(renamed(first, renaming), second).map(({ field }) => field));
  return all.filter(({ field }) => left.has(field));
}

/** Whether some of a value is not known. */
export function hasWithheld(value: unknown): boolean {
  return printJson(value)?.includes(WITHHELD) ?? false;
}

/** The fields in which two records are known to differ. Real values are compared, but no secret one is given. */
export function fieldsBetween(first: Comparable, second: Comparable, renaming: Renaming): FieldDifference[] {
  const real = differing(first.value, second.value, renaming);
  if (real.length === 0) return real;
  const shown = new Map(differing(first.shown, second.shown, renaming).map((each) => [each.field, each]));
  return real.flatMap(({ field, before, after }) => {
    const isUnknown = [before, after].includes(WITHHELD) && before !== undefined && after !== undefined;
    if (isUnknown) return [];
    return shown.get(field) ?? (hasWithheld([before, after]) ? [] : { field, before: WITHHELD, after: WITHHELD });
  });
}
