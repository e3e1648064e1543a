import type { FieldDifference } from '../events/index.ts';
import { formatStep, isFields, isSameJson } from '../text/index.ts';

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
  if (inner.length > 0) return inner;
  return [
    { field: field.replace(/^\./, ''), ...(before !== undefined && { before }), ...(after !== undefined && { after }) },
  ];
}

/** Splits two values into parts that pair up. Undefined if the values can only be compared as wholes. */
function partsOf(before: unknown, after: unknown): [Parts, Parts] | undefined {
  if (isFields(before ?? {}) && isFields(after ?? {})) return [byField(before), byField(after)];
  if (!Array.isArray(before) || !Array.isArray(after)) return undefined;
  const [old, next] = [byName(before), byName(after)];
  const shared = (a: Parts, b: Parts): string[] => [...a.keys()].filter((step) => b.has(step));
  // Pairing by name would hide a change of order.
  if (old && next && isSameJson(shared(old, next), shared(next, old))) return [old, next];
  return before.length === after.length ? [byIndex(before), byIndex(after)] : undefined;
}

function byField(value: unknown): Parts {
  return new Map(Object.entries(value ?? {}).map(([name, field]) => [formatStep(name), field]));
}

/** A list's items by name, if every item has a name of its own, as containers and variables do. */
function byName(list: unknown[]): Parts | undefined {
  const names = list.flatMap((item) => (isFields(item) && typeof item.name === 'string' ? [item.name] : []));
  if (new Set(names).size !== list.length) return undefined;
  return new Map(names.map((name, index) => [`[name=${name}]`, list[index]]));
}

function byIndex(list: unknown[]): Parts {
  return new Map(list.map((item, index) => [formatStep(index), item]));
}
