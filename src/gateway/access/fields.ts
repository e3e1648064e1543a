import { isFields } from '../../text/index.ts';

/** Maps each wanted field to the fields that are wanted inside it. An empty map stands for the whole value. */
type Wanted = Map<string, Wanted>;

/** A function that keeps only these dotted fields of a value. A list on the way stands for each of its items. */
export function fieldPicker(fields: readonly string[]): (value: unknown) => unknown {
  const wanted: Wanted = new Map();
  for (const field of fields) want(wanted, field.split('.'));
  return (value) => pick(value, wanted) ?? {};
}

function want(wanted: Wanted, names: readonly string[]): void {
  let level = wanted;
  for (const name of names) {
    // "spec" includes "spec.replicas", whichever comes first.
    if (level.get(name)?.size === 0) return;
    if (!level.has(name)) level.set(name, new Map());
    level = level.get(name) as Wanted;
  }
  level.clear();
}

function pick(value: unknown, wanted: Wanted): unknown {
  if (wanted.size === 0) return value;
  if (Array.isArray(value)) return value.map((item) => pick(item, wanted) ?? null);
  if (!isFields(value)) return undefined;
  const picked: [string, unknown][] = [];
  for (const [name, within] of wanted) if (Object.hasOwn(value, name)) picked.push([name, pick(value[name], within)]);
  return Object.fromEntries(picked);
}
