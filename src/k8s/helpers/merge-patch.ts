import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../objects.ts';

type Json = Record<string, unknown>;

const own = (object: Json, key: string): unknown => (Object.hasOwn(object, key) ? object[key] : undefined);

/** The JSON merge patch (RFC 7386) from one wire object to another; `undefined` if they are the same. */
export function mergePatchBetween(before: object, after: object): Json | undefined {
  const changes: [string, unknown][] = [];
  for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
    const [from, to] = [own(before as Json, key) ?? null, own(after as Json, key) ?? null];
    if (isDeepStrictEqual(from, to)) continue;
    const change = isRecord(from) && isRecord(to) ? mergePatchBetween(from, to) : to;
    if (change !== undefined) changes.push([key, change]);
  }
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}

/** The path of a field that two merge patches set differently, if there is one. */
export function findClash(ours: Json, theirs: Json): string | undefined {
  for (const [key, mine] of Object.entries(ours)) {
    const other = own(theirs, key);
    if (other === undefined || isDeepStrictEqual(mine, other)) continue;
    if (!isRecord(mine) || !isRecord(other)) return key;
    const inner = findClash(mine, other);
    if (inner) return `${key}.${inner}`;
  }
  return undefined;
}
