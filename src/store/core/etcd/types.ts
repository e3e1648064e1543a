import { printJson } from '../../../text/index.ts';

/** The bytes that one request may hold. The rest of etcd's 1.5 MiB is left for framing. */
export const REQUEST_BYTES = 1_300_000;

/** A key as etcd holds it. Keys are Latin-1 text, so that any bytes survive the round trip. */
export interface Kv {
  key: string;
  value: Buffer;
  rev: number;
  createRev: number;
  version: number;
  /** Empty when there is none. */
  lease: string;
}

/** The keys from `start` up to but not including `end`. */
export interface Range {
  start: string;
  end: string;
}

export interface Get {
  get: string;
  end?: string;
  rev?: number;
  limit?: number;
  /** Leaves out the values. etcd 3.7 then leaves out the leases too, so do not set this to read a lease. */
  keysOnly?: boolean;
  countOnly?: boolean;
}

export type Op =
  | Get
  | { put: string; value: Buffer; lease?: string; previous?: boolean }
  | { delete: string; end?: string; previous?: boolean };

/** A condition on one key. An absent key has revision and version 0. */
export type Check =
  | { key: string; is: 'rev'; value: number }
  | { key: string; is: 'version'; value: number }
  | { key: string; is: 'lease'; value: string }
  | { key: string; is: 'present'; value?: undefined };

export interface Txn {
  checks?: readonly Check[];
  success: readonly Op[];
  failure?: readonly Op[];
}

/** What a get found, or what a put or delete with `previous` replaced. */
export interface RangeResult {
  kvs: Kv[];
  more: boolean;
  count: number;
}

export interface TxnReply {
  succeeded: boolean;
  /** The store's revision after the request. */
  rev: number;
  results: RangeResult[];
}

/** Whether `found`, the key as read, meets `check`. */
export function holds(check: Check, found: Kv | undefined): boolean {
  if (check.is === 'present') return found !== undefined;
  return (found?.[check.is] ?? 0) === check.value;
}

/** All keys that start with `prefix`. */
export function under(prefix: string): Range {
  return { start: prefix, end: prefix.slice(0, -1) + String.fromCharCode(prefix.charCodeAt(prefix.length - 1) + 1) };
}

/** A get of a whole range. */
export function getRange({ start, end }: Range, options?: Omit<Get, 'get' | 'end'>): Get {
  return { get: start, end, ...options };
}

export function jsonBytes(value: unknown): Buffer {
  return Buffer.from(printJson(value));
}
