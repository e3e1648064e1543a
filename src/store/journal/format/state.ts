import type { Gap } from '../../../events/index.ts';
import type { Position } from '../../core/cursor.ts';
import { HistoryGoneError } from '../../core/errors.ts';

/** The position up to which history is dropped, and the journal's clock there. */
export interface Horizon extends Position {
  clock: number;
}

/** How far the journal is sealed and trimmed. Every edit of the journal compares and rewrites it. */
export interface JournalState {
  /** Segments hold every change up to this revision. Nothing is ever inserted at or below it. */
  completeThrough: number;
  /** The last batch at or before `completeThrough`. */
  batch: string;
  /** The journal's clock at `completeThrough`, in milliseconds since 1970. */
  clock: number;
  /** Where the last segment ends. */
  last: number;
  /** History up to here is trimmed away. The state as of this revision can still be read. */
  horizon: Horizon;
  /** etcd's own history is not read below this revision, because it holds purged values or lacks imported ones. */
  floor: number;
  /** The XOR of the segments' checksums. It tells a reader whether its cached summaries are current. */
  digest: number;
  /** Set while `compact` is storing the base of the history that it has dropped. The base is not whole meanwhile. */
  dropping?: true | undefined;
}

export function emptyState(rev: number): JournalState {
  const horizon = { rev: 0, batch: '', clock: 0 };
  return { completeThrough: rev, batch: '', clock: 0, last: 0, horizon, floor: 0, digest: 0 };
}

export function pastRetention(wanted: number | Date, { rev, clock }: Horizon): HistoryGoneError {
  return new HistoryGoneError(wanted, rev, new Date(clock).toISOString());
}

/** The gap that says history up to the horizon is gone. Its start is unknown, so the gap begins in 1970. */
export function trimmedGap({ clock }: Horizon): Gap {
  const [from, to] = [new Date(0).toISOString(), new Date(clock).toISOString()];
  return { paths: [''], from, to, reason: 'the history before this time was dropped', trimmed: true };
}
