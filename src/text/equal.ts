import { isFields } from './field-path.ts';

/** Whether two JSON values are equal, whatever the order of their fields. Node's own comparison is several times slower. */
export function isSameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((item, i) => isSameJson(item, b[i]));
  if (!isFields(a) || !isFields(b)) return false;
  let count = 0;
  for (const name in a) {
    if (!isSameJson(a[name], b[name]) || !Object.hasOwn(b, name)) return false;
    count++;
  }
  return count === Object.keys(b).length;
}
