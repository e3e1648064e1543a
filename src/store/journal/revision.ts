import { AnnalsError } from '../../errors/index.ts';
import type { Stamp, Stored } from '../codec/envelope.ts';
import type { Position } from '../cursor.ts';
import type { Gap, Interval } from '../events.ts';

/** One record's change. A delete has no `record`. */
export interface Change {
  path: string;
  record: Stored | undefined;
  previous: Stored | undefined;
  /** Who deleted it and why. A put says so in its own bytes. */
  stamp?: Stamp | undefined;
  inferred?: Interval | undefined;
}

/** What happened at one revision. With no changes it only says that nothing did, up to here. */
export interface Revision extends Position {
  /** A batch of ours made it, rather than an expiry or an outside edit. */
  own: boolean;
  time: string;
  /** `time` in milliseconds, but never later than when it was seen. Once sealed, never before an earlier revision's. */
  clock: number;
  changes: Change[];
  gaps?: Gap[] | undefined;
}

/** What a batch says of itself, in `head` and in its outbox entry. */
export interface Head {
  batch: string;
  time: string;
  deletes?: Record<string, Stamp>;
  gaps?: Gap[];
}

/** Marks that a stream has come as far as `position`. */
export function progress({ rev, batch }: Position): Revision {
  return { rev, batch, own: false, time: '', clock: 0, changes: [] };
}

export function isEmpty({ changes, gaps }: Revision): boolean {
  return changes.length === 0 && !gaps;
}

/** Refuses to work out a state across history that was destroyed, as it might be one that never existed. */
export function refuseLost({ rev, gaps }: Revision): void {
  const lost = gaps?.find((gap) => gap.lost);
  if (!lost) return;
  throw new AnnalsError('HISTORY_GONE', `No state before revision ${rev} can be told: ${lost.reason}. Start there.`);
}

/** Roughly the memory that a revision holds. */
export function weightOf({ changes }: Revision): number {
  let bytes = 100;
  for (const { path, record, previous } of changes) {
    bytes += 100 + path.length + sizeOf(record) + sizeOf(previous);
  }
  return bytes;
}

function sizeOf(stored: Stored | undefined): number {
  return stored ? stored.bytes.length + (stored.body?.length ?? 0) : 0;
}
