import { hash } from 'node:crypto';
import type { Origin } from '../../../store/index.ts';

/** The owner of every mirrored record. */
export const OWNER = 'mirror';

/** What is enough to tell whether two values are the same, and of the same object. */
export interface Fingerprint {
  digest: string;
  uid: string | undefined;
  encrypted: boolean;
  /** The value has placeholders, and the digest is of that form. */
  concealed: boolean;
}

/** What the registry should hold for one id. */
export interface Wanted extends Fingerprint {
  /** Kept off the heap, which the garbage collector lets grow to several times what it holds. */
  json: Buffer;
  /** The value with its credentials in place of the placeholders, if those are to be stored. */
  whole: Buffer | undefined;
  /** The home, then the aliases. */
  paths: readonly string[];
}

/** What the registry holds at one path. A record changed outside Annals counts as the mirror's, with no fingerprint. */
export interface Held extends Partial<Fingerprint> {
  path: string;
  rev: number;
  aliasOf?: string | undefined;
  /** Set for a user's record, which is never touched. */
  writtenBy?: string;
}

/** A put, or with `remove` a delete, on condition that the path is still at `rev`. */
export interface Write extends Pick<Origin, 'cause' | 'aliasOf' | 'movedFrom' | 'movedTo'> {
  path: string;
  rev: number;
  remove?: true;
}

export function fingerprintOf(
  value: unknown,
  json: Buffer | string,
  encrypted: boolean,
  concealed: boolean,
): Fingerprint {
  const uid = (value as { metadata?: { uid?: string } } | null)?.metadata?.uid;
  return { digest: hash('sha1', json, 'base64'), uid, encrypted, concealed };
}

export function isSame(a: Partial<Fingerprint>, b: Fingerprint): boolean {
  return a.digest === b.digest && a.encrypted === b.encrypted && a.concealed === b.concealed;
}

/** The users' records on paths that are wanted. */
export function inTheWay(wanted: Wanted | undefined, held: readonly Held[]): Held[] {
  return held.filter(({ path, writtenBy }) => writtenBy !== undefined && wanted?.paths.includes(path));
}

/**
 * The next revision on the way from what is held to what is wanted; empty once there. An object that took another's
 * name needs two, as its predecessor is deleted first.
 */
export function plan(wanted: Wanted | undefined, held: readonly Held[]): Write[] {
  const own = held.filter(({ writtenBy }) => writtenBy === undefined);
  const gone = own.filter(({ uid }) => !wanted || (uid !== undefined && uid !== wanted.uid));
  if (!wanted || gone.length > 0) return gone.map(({ path, rev }) => ({ path, rev, remove: true, cause: 'mirror' }));

  const home = wanted.paths[0]!;
  const oldHome = own.find(({ aliasOf }) => aliasOf === undefined)?.path ?? home;
  const isMoving = oldHome !== home && !own.some(({ path, aliasOf }) => path === home && aliasOf === undefined);
  const trail = (path: string): Pick<Write, 'movedFrom' | 'movedTo'> | undefined => {
    if (!isMoving) return undefined;
    return path === home ? { movedFrom: oldHome } : path === oldHome ? { movedTo: home } : undefined;
  };
  const byPath = new Map(held.map((record) => [record.path, record]));
  const writes: Write[] = [];
  for (const path of wanted.paths) {
    const record = byPath.get(path);
    const aliasOf = path === home ? undefined : home;
    const inPlace = record !== undefined && record.aliasOf === aliasOf;
    if (record?.writtenBy !== undefined || (inPlace && isSame(record, wanted))) continue;
    // A lone record that is missing from its place was deleted by someone else, and has not moved.
    const moved = !inPlace && own.length > 0 && (isMoving || aliasOf !== undefined);
    writes.push({ path, rev: record?.rev ?? 0, aliasOf, cause: moved ? 'move' : 'mirror', ...trail(path) });
  }
  for (const { path, rev } of own) {
    if (!wanted.paths.includes(path)) writes.push({ path, rev, remove: true, cause: 'move', ...trail(path) });
  }
  // Should the writes not fit one revision, the two ends of a move still share the first.
  return writes.sort((a, b) => Number(trail(b.path) !== undefined) - Number(trail(a.path) !== undefined));
}
