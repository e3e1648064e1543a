import type { Stamp } from '../../core/codec/envelope.ts';
import type { Check, Kv } from '../../core/etcd/types.ts';
import type { JournalGap } from '../../journal/format/gap.ts';

/** A put, or without `value` a delete. */
export interface KeyWrite {
  key: string;
  /** Set for a record, which is journalled. Bookkeeping has none. */
  path?: string;
  value: Buffer | undefined;
  /** A lease that the caller chose. */
  lease?: string | undefined;
  /** Asks for a shared lease. The lease is chosen when the write is sent, so time in the queue does not shorten it. */
  ttl?: number | undefined;
  /** Who made a delete, and why. */
  stamp?: Stamp;
  /** The proposal checks that the record is absent. */
  fresh?: boolean;
}

/** Writes that land together if all the checks hold. A record may only be deleted under a check that it exists. */
export interface Proposal {
  checks: Check[];
  writes: KeyWrite[];
  gaps: readonly JournalGap[];
  /** When the call began, by `performance.now()`. */
  started: number;
  signal: AbortSignal | undefined;
}

export interface ProposalLanded {
  failed?: undefined;
  rev: number;
  time: string;
  /** For each put of a record, the revision at which that record was created. */
  createRevs: number[];
}

interface Refused {
  /** The first check that did not hold, and its key as found. */
  failed: Check;
  found: Kv | undefined;
}

export type CommitOutcome = ProposalLanded | Refused;

/** Roughly the bytes that a proposal adds to a request: its values and paths go in twice, for state and for outbox. */
export function sizeOf({ checks, writes, gaps }: Proposal): number {
  let bytes = gaps.length > 0 ? 2 * Buffer.byteLength(JSON.stringify(gaps)) : 0;
  for (const { key } of checks) bytes += 2 * key.length + 32;
  for (const { key, value, stamp } of writes) {
    bytes += 3 * key.length + 32 + 2 * (value?.length ?? (stamp ? Buffer.byteLength(JSON.stringify(stamp)) : 0));
  }
  return bytes;
}
