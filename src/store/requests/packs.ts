import { hash } from 'node:crypto';
import { crc32, gunzipSync, gzipSync } from 'node:zlib';
import { AnnalsError } from '../../errors/index.ts';
import type { WriteRequest } from '../../events/index.ts';
import type { Kv } from '../core/etcd/types.ts';
import type { Layout } from '../core/layout.ts';

// etcd holds requests in runs. A run has requests of one hour, sorted by a hash of their subject, and cut into packs.
// Each pack is one key, whose name says all that is needed to choose it. So a reader lists keys, and fetches few.

export const HOUR_MS = 3_600_000;
const MOST_IN_A_PACK = 512;
/** A few bytes can unpack to gigabytes, so a larger pack is neither written nor read. */
const MOST_UNPACKED = 4 * 2 ** 20;

const PACK_NAME = /^(\d{1,16}-){3}\w+\/\d+(-\d{1,16}){4}$/;

/** What the key of a pack says. */
export interface PackRef {
  key: string;
  /** The start of the keys of all packs of its run. */
  run: string;
  /** The times at which the run's first and last request ended. */
  from: number;
  to: number;
  /** The revision at which the run's newest request was first stored. */
  stored: number;
  /** The range of the hashes of its subjects. */
  lowest: number;
  highest: number;
  count: number;
  bytes: number;
}

/** A pack that is ready to be stored. */
export interface PackWrite {
  put: string;
  value: Buffer;
}

type Row = [
  subject: string,
  ended: number,
  took: number,
  user: number,
  source: WriteRequest['source'],
  verb: WriteRequest['verb'],
  ...optional: string[],
];

export function hashOf(subject: string): number {
  return crc32(subject);
}

/** A text that is equal for two copies of one request. */
export function identityOf({ subject, began, ended, source, verb, uid, from, to, digest, user }: WriteRequest): string {
  return [subject, began, ended, source, verb, uid, from, to, digest, user.name].join(' ');
}

export function withoutCopies(requests: readonly WriteRequest[]): WriteRequest[] {
  return [...new Map(requests.map((request) => [identityOf(request), request])).values()];
}

/** Splits requests by the period, of this length in milliseconds, in which they ended. */
export function byPeriod(requests: readonly WriteRequest[], length: number): Map<number, WriteRequest[]> {
  const periods = new Map<number, WriteRequest[]>();
  for (const request of requests) {
    const period = Math.floor(request.ended / length);
    if (!periods.get(period)?.push(request)) periods.set(period, [request]);
  }
  return periods;
}

/** The start of the keys of the runs that end at this time. */
export function keyAt(layout: Layout, time: number): string {
  return layout.requests + String(Math.max(0, Math.floor(time))).padStart(14, '0');
}

/** Packs requests of one hour as a run. `stored` is left at 0 for new requests, whose revision etcd knows. */
export function packRun(layout: Layout, requests: readonly WriteRequest[], stored = 0): PackWrite[] {
  const sorted = requests
    .map((request) => ({ request, hash: hashOf(request.subject) }))
    .sort((a, b) => a.hash - b.hash || a.request.ended - b.request.ended);
  const packs: { name: string; value: Buffer }[] = [];
  const pack = (some: typeof sorted): void => {
    const text = textOfPack(some.map(({ request }) => request));
    if (some.length > 1 && Buffer.byteLength(text) > MOST_UNPACKED) {
      return [some.slice(0, some.length >> 1), some.slice(some.length >> 1)].forEach(pack);
    }
    const value = gzipSync(text);
    packs.push({ name: [packs.length, some[0]!.hash, some.at(-1)!.hash, some.length, value.length].join('-'), value });
  };
  for (let start = 0; start < sorted.length; start += MOST_IN_A_PACK) pack(sorted.slice(start, start + MOST_IN_A_PACK));
  const from = requests.reduce((least, { ended }) => Math.min(least, ended), Infinity);
  const to = requests.reduce((most, { ended }) => Math.max(most, ended), 0);
  // The same requests get the same keys, so that a write may be repeated.
  const id = hash('sha1', Buffer.concat(packs.map(({ value }) => value))).slice(0, 12);
  return packs.map(({ name, value }) => ({ put: `${keyAt(layout, to)}-${to - from}-${stored}-${id}/${name}`, value }));
}

/** Undefined for a key that is not named like a pack. */
export function packRefOf(layout: Layout, { key, rev }: Pick<Kv, 'key' | 'rev'>): PackRef | undefined {
  if (!PACK_NAME.test(key.slice(layout.requests.length))) return undefined;
  const [to, span, stored, , , lowest, highest, count, bytes] = key.slice(layout.requests.length).split(/[-/]/);
  return {
    key,
    run: key.slice(0, key.lastIndexOf('/') + 1),
    from: Number(to) - Number(span),
    to: Number(to),
    stored: Number(stored) || rev,
    lowest: Number(lowest),
    highest: Number(highest),
    count: Number(count),
    bytes: Number(bytes) + key.length,
  };
}

function textOfPack(requests: readonly WriteRequest[]): string {
  const users = new Map<string, number>();
  const rows = requests.map(({ subject, began, ended, source, verb, user, ...rest }): Row => {
    const text = JSON.stringify(user);
    if (!users.has(text)) users.set(text, users.size);
    const { uid = '', from = '', to = '', digest = '', part = '', effect = '', reason } = rest;
    const optional = [uid, from, to, digest, part, effect, ...(reason ? [reason] : [])];
    return [subject, ended, ended - began, users.get(text)!, source, verb, ...optional];
  });
  return `[[${[...users.keys()].join(',')}],${JSON.stringify(rows)}]`;
}

const isText = (value: unknown): boolean => typeof value === 'string';

function isSoundUser({
  name,
  groups = [],
  impersonatedBy = '',
  agent = '',
  address = '',
}: WriteRequest['user']): boolean {
  return [name, impersonatedBy, agent, address].every(isText) && groups.every(isText);
}

/** A time must be a whole number that a date can hold, or the request could not be archived. */
function isSoundRow(row: Row, users: number): boolean {
  const isNumber = (cell: unknown): boolean => Number.isInteger(cell) && Math.abs(cell as number) < 1e15;
  const hasTypes = row.every((cell, index) => (index >= 1 && index <= 3 ? isNumber(cell) : isText(cell)));
  return row.length >= 6 && hasTypes && row[3] >= 0 && row[3] < users;
}

/** Undefined if the pack is damaged. */
function contentOf(bytes: Uint8Array): [WriteRequest['user'][], Row[]] | undefined {
  try {
    const text = gunzipSync(bytes, { maxOutputLength: MOST_UNPACKED }).toString();
    const [users, rows] = JSON.parse(text) as [WriteRequest['user'][], Row[]];
    return users.every(isSoundUser) && rows.every((row) => isSoundRow(row, users.length)) ? [users, rows] : undefined;
  } catch {
    return undefined;
  }
}

/** Fails with `CORRUPT` if the pack is damaged. */
export function decodePack(bytes: Uint8Array): WriteRequest[] {
  const content = contentOf(bytes);
  if (!content)
    throw new AnnalsError('CORRUPT', 'A pack of requests is damaged. Import the audit log of its hour again.');
  const [users, rows] = content;
  return rows.map((row) => ({
    subject: row[0],
    began: row[1] - row[2],
    ended: row[1],
    user: users[row[3]]!,
    source: row[4],
    verb: row[5],
    uid: row[6] || undefined,
    from: row[7] || undefined,
    to: row[8] || undefined,
    digest: row[9] || undefined,
    part: row[10] || undefined,
    effect: (row[11] || undefined) as WriteRequest['effect'],
    reason: row[12],
  }));
}
