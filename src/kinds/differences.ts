import type { FieldDifference } from '../events/index.ts';
import { formatStep, isFields, isSameJson } from '../text/index.ts';

/** The fields by which Kubernetes merges lists, besides `name`. Taints and tolerations go by their `key`. */
const MERGE_KEYS = ['type', 'mountPath', 'devicePath', 'containerPort', 'port', 'ip', 'uid', 'topologyKey', 'key'];

/** The parts of an object or a list, each under the step that leads to it, such as `.spec` or `[0]`. */
type Parts = Map<string, unknown>;

/** The innermost fields in which two JSON values differ, for people to read. */
export function differences(before: unknown, after: unknown): FieldDifference[] {
  return differencesUnder('', before, after);
}

function differencesUnder(field: string, before: unknown, after: unknown): FieldDifference[] {
  if (isSameJson(before, after)) return [];
  const [old, next] = partsOf(before, after) ?? [];
  const steps = new Set([...(old?.keys() ?? []), ...(next?.keys() ?? [])]);
  const inner = [...steps].flatMap((step) => differencesUnder(field + step, old?.get(step), next?.get(step)));
  // The path of an item that came or went already gives the field that names it.
  const key = /\[(\w+)=[^[]*\]$/.exec(field)?.[1];
  const told =
    key && inner.length > 1 ? inner.filter((each) => each.field !== `${field.replace(/^\./, '')}.${key}`) : inner;
  if (told.length > 0) return told;
  return [
    { field: field.replace(/^\./, ''), ...(before !== undefined && { before }), ...(after !== undefined && { after }) },
  ];
}

/** Splits two values into parts that pair up. Undefined if the values can only be compared as wholes. */
function partsOf(before: unknown, after: unknown): [Parts, Parts] | undefined {
  if (isFields(before ?? {}) && isFields(after ?? {})) return [byField(before), byField(after)];
  if (!Array.isArray(before) || !Array.isArray(after)) return undefined;
  const named = pairedBy('name', before, after);
  if (named) return named;
  const keyed = MERGE_KEYS.map((key) => pairedBy(key, before, after)).find(Boolean);
  // If no item has shifted, a changed port or key reads better as a change than as a removal and an addition.
  const hasShifted = ([old, next]: [Parts, Parts]): boolean =>
    old.size !== next.size || [...old.keys()].some((step, index) => next.has(step) && [...next.keys()][index] !== step);
  if (keyed && hasShifted(keyed)) return keyed;
  return before.length === after.length ? [byIndex(before), byIndex(after)] : undefined;
}

/** Pairs the items of two lists by a field. Undefined if that would hide a change of order. */
function pairedBy(key: string, before: unknown[], after: unknown[]): [Parts, Parts] | undefined {
  const [old, next] = [byKey(key, before), byKey(key, after)];
  const shared = (a: Parts, b: Parts): string[] => [...a.keys()].filter((step) => b.has(step));
  return old && next && isSameJson(shared(old, next), shared(next, old)) ? [old, next] : undefined;
}

function byField(value: unknown): Parts {
  return new Map(Object.entries(value ?? {}).map(([name, field]) => [formatStep(name), field]));
}

/** A list's items by a field, if every item has a value of its own there, as containers and variables have a name. */
function byKey(key: string, list: unknown[]): Parts | undefined {
  const ids = list.map((item) => (isFields(item) ? item[key] : undefined));
  const areIds = ids.every((id) => typeof id === 'string' || typeof id === 'number');
  if (!areIds || new Set(ids.map(String)).size !== list.length) return undefined;
  return new Map(ids.map((id, index) => [`[${key}=${id}]`, list[index]]));
}

function byIndex(list: unknown[]): Parts {
  return new Map(list.map((item, index) => [formatStep(index), item]));
}
