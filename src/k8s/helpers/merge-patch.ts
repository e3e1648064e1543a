import { isDeepStrictEqual } from 'node:util';
import { type Fields, isFields } from '../../text/index.ts';

const own = (object: Fields, key: string): unknown => (Object.hasOwn(object, key) ? object[key] : undefined);

/** The JSON merge patch (RFC 7386) from one wire object to another; `undefined` if they are the same. */
export function mergePatchBetween(before: object, after: object): Fields | undefined {
  const changes: [string, unknown][] = [];
  for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
    const [from, to] = [own(before as Fields, key) ?? null, own(after as Fields, key) ?? null];
    if (isDeepStrictEqual(from, to)) continue;
    const change = isFields(from) && isFields(to) ? mergePatchBetween(from, to) : to;
    if (change !== undefined) changes.push([key, change]);
  }
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}

/** The path of a field that two merge patches set differently, if there is one. */
export function findClash(ours: Fields, theirs: Fields): string | undefined {
  for (const [key, mine] of Object.entries(ours)) {
    const other = own(theirs, key);
    if (other === undefined || isDeepStrictEqual(mine, other)) continue;
    if (!isFields(mine) || !isFields(other)) return key;
    const inner = findClash(mine, other);
    if (inner) return `${key}.${inner}`;
  }
  return undefined;
}
