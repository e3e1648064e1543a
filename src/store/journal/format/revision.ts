import { AnnalsError } from '../../../errors/index.ts';
import type { Authorship, Interval } from '../../../events/index.ts';
import type { Stamp, StoredRecord } from '../../core/codec/envelope.ts';
import type { Position } from '../../core/cursor.ts';
import type { JournalGap } from './gap.ts';

/** The revisions after `after`, up to and including `through`. */
export interface RevisionRange {
  after: number;
  through: number;
}

/** One record's change. A delete has no `record`. */
export interface RecordChange {
  path: string;
  record: StoredRecord | undefined;
  previous: StoredRecord | undefined;
  /** Who deleted the record, and why. A put says so in its own bytes. */
  stamp?: Stamp | undefined;
  inferred?: Interval | undefined;
  /** Who made the change. A reader works this out. It is never stored. */
  authorship?: Authorship | undefined;
}

/** What happened at one revision. A revision with no changes only says that nothing happened up to here. */
export interface Revision extends Position {
  /** A batch of Annals made this revision. Otherwise an expiry or an outside edit did. */
  own: boolean;
  time: string;
  /** The journal's clock: `time` in milliseconds, but never in the future, and once sealed, never going back. */
  clock: number;
  changes: RecordChange[];
  gaps?: JournalGap[] | undefined;
}

/** What a batch says of itself, in `head` and in its outbox entry. */
export interface Head {
  batch: string;
  time: string;
  deletes?: Record<string, Stamp>;
  gaps?: JournalGap[];
}

/** Marks that a stream has come as far as `position`. */
export function emptyRevision({ rev, batch }: Position): Revision {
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

function sizeOf(stored: StoredRecord | undefined): number {
  return stored ? stored.bytes.length + (stored.body?.length ?? 0) : 0;
}
