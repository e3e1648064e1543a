import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../../k8s/objects.ts';
import { formatStep } from '../../text/index.ts';

/** A field in which two values differ. A side is absent where the field is. */
export interface Difference {
  /** Such as `spec.containers[name=web].image`. Empty when the values differ as wholes. */
  field: string;
  before?: unknown;
  after?: unknown;
}

/** A list's items by name, if each has one of its own, as containers and variables do. */
function byName(list: unknown[]): Map<string, unknown> | undefined {
  const named = list.flatMap((item) => (isRecord(item) && typeof item.name === 'string' ? [item.name] : []));
  if (new Set(named).size !== list.length) return undefined;
  return new Map(named.map((name, index) => [`[name=${name}]`, list[index]]));
}

function byField(value: unknown): Map<string, unknown> {
  return new Map(Object.entries(value ?? {}).map(([name, field]) => [formatStep(name), field]));
}

function byIndex(list: unknown[]): Map<string, unknown> {
  return new Map(list.map((item, index) => [formatStep(index), item]));
}

/** The parts of two values, under the steps that lead to them, if the two can be compared part by part. */
function partsOf(before: unknown, after: unknown): [Map<string, unknown>, Map<string, unknown>] | undefined {
  if (isRecord(before ?? {}) && isRecord(after ?? {})) return [byField(before), byField(after)];
  if (!Array.isArray(before) || !Array.isArray(after)) return undefined;
  const [old, next] = [byName(before), byName(after)];
  const shared = (a: Map<string, unknown>, b: Map<string, unknown>): string[] =>
    [...a.keys()].filter((key) => b.has(key));
  if (old && next && isDeepStrictEqual(shared(old, next), shared(next, old))) return [old, next];
  return before.length === after.length ? [byIndex(before), byIndex(after)] : undefined;
}

function differencesUnder(field: string, before: unknown, after: unknown): Difference[] {
  if (isDeepStrictEqual(before, after)) return [];
  const [old, next] = partsOf(before, after) ?? [];
  const steps = new Set([...(old?.keys() ?? []), ...(next?.keys() ?? [])]);
  const inner = [...steps].flatMap((step) => differencesUnder(field + step, old?.get(step), next?.get(step)));
  if (inner.length > 0) return inner;
  return [
    { field: field.replace(/^\./, ''), ...(before !== undefined && { before }), ...(after !== undefined && { after }) },
  ];
}

/** The innermost fields in which two JSON values differ, for people to read. */
export function differences(before: unknown, after: unknown): Difference[] {
  return differencesUnder('', before, after);
}
