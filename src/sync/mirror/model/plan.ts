import { hash } from 'node:crypto';
import type { Origin } from '../../../store/index.ts';

/** The owner of every mirrored record. */
export const OWNER = 'mirror';

/** Enough of a value to tell whether another value is equal, and whether both belong to the same object. */
export interface Fingerprint {
  digest: string;
  uid: string | undefined;
  encrypted: boolean;
  /** The value has placeholders, and the digest covers the form with the placeholders. */
  concealed: boolean;
}

/** A record's value. The mirror holds it only until it is stored. */
export interface RecordContent {
  json: Buffer;
  /** The value with its real credentials, if they are to be stored. */
  whole: Buffer | undefined;
}

/** What the registry should hold for one id. */
export interface WantedRecord extends Fingerprint {
  /** An upper bound on the size of the value as it is stored. */
  bytes: number;
  /** The home path, then the aliases. */
  paths: readonly string[];
}

/** What the registry has at one path. A record written straight to etcd is the mirror's, but has no fingerprint. */
export interface ExistingRecord extends Partial<Fingerprint> {
  path: string;
  rev: number;
  aliasOf?: string | undefined;
  /** The actor that wrote the record, if it is a user's. The mirror never changes such a record. */
  writtenBy?: string;
}

/** A put, or with `remove` a delete. The write succeeds only if the path is still at `rev`. */
export interface PlannedWrite extends Pick<Origin, 'cause' | 'aliasOf' | 'movedFrom' | 'movedTo' | 'alsoChanged'> {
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

/** The users' records that occupy a path which the mirror wants. */
export function inTheWay(wanted: WantedRecord | undefined, existing: readonly ExistingRecord[]): ExistingRecord[] {
  return existing.filter(({ path, writtenBy }) => writtenBy !== undefined && wanted?.paths.includes(path));
}

/**
 * The next writes that bring the existing records closer to the wanted record, or none if they match. An object that
 * replaced another of the same name takes two rounds, because the old object's records are deleted first.
 */
export function plan(wanted: WantedRecord | undefined, existing: readonly ExistingRecord[]): PlannedWrite[] {
  const own = existing.filter(({ writtenBy }) => writtenBy === undefined);
  const gone = own.filter(({ uid }) => !wanted || (uid !== undefined && uid !== wanted.uid));
  if (!wanted || gone.length > 0) return gone.map(({ path, rev }) => ({ path, rev, remove: true, cause: 'mirror' }));

  const home = wanted.paths[0]!;
  const oldHome = own.find(({ aliasOf }) => aliasOf === undefined)?.path ?? home;
  const isMoving = oldHome !== home && !own.some(({ path, aliasOf }) => path === home && aliasOf === undefined);
  const isChanged = own.some(
    ({ path, digest }) => path === oldHome && digest !== undefined && digest !== wanted.digest,
  );
  const arrival = { movedFrom: oldHome, ...(isChanged && { alsoChanged: true as const }) };
  const trail = (path: string): Pick<PlannedWrite, 'movedFrom' | 'movedTo' | 'alsoChanged'> | undefined => {
    if (!isMoving) return undefined;
    return path === home ? arrival : path === oldHome ? { movedTo: home } : undefined;
  };
  const byPath = new Map(existing.map((record) => [record.path, record]));
  const writes: PlannedWrite[] = [];
  for (const path of wanted.paths) {
    const record = byPath.get(path);
    const aliasOf = path === home ? undefined : home;
    const inPlace = record !== undefined && record.aliasOf === aliasOf;
    if (record?.writtenBy !== undefined || (inPlace && isSame(record, wanted))) continue;
    // A write is a move only if the id still has a record. A new record, or one that someone deleted, has not moved.
    const moved = !inPlace && own.length > 0 && (isMoving || aliasOf !== undefined);
    writes.push({ path, rev: record?.rev ?? 0, aliasOf, cause: moved ? 'move' : 'mirror', ...trail(path) });
  }
  for (const { path, rev } of own) {
    if (!wanted.paths.includes(path)) writes.push({ path, rev, remove: true, cause: 'move', ...trail(path) });
  }
  // The two ends of a move come first, so that they share a revision even if the other writes do not fit.
  return writes.sort((a, b) => Number(trail(b.path) !== undefined) - Number(trail(a.path) !== undefined));
}
