import type { FileRef } from '../../journal/format/archive-link.ts';
import type { RevisionRange } from '../../journal/format/revision.ts';
import type { Horizon } from '../../journal/format/state.ts';
import { joinTimes, type TimeBounds } from '../../journal/format/times.ts';
import type { FilterRef } from './key-filter.ts';
import type { RequestFiles } from './requests.ts';
import type { RowTable } from './rows.ts';
import type { TableRef } from './table.ts';

/** What a change file or a page of them covers. */
export interface Coverage extends RevisionRange {
  firstClock: number;
  lastClock: number;
  hasGaps: boolean;
  /** They hold the column `time`, and any later time that a value reports. Without them, any time is possible. */
  times?: TimeBounds | undefined;
}

/** The changes of a range of revisions, and the table of those revisions. */
export interface ChangeFile extends Coverage {
  /** The last batch at or before `through`. */
  batch: string;
  changes: RowTable;
  revisions: TableRef;
  /** It is as large as a file gets, and is not merged again. */
  isFull?: boolean | undefined;
}

/** Stands for a list of older change files, which only a reader of their range fetches. */
export interface Page extends Coverage {
  list: FileRef;
  /** The key filter of all its files together, in a file of its own. */
  filter: FilterRef & FileRef;
  files: number;
  changes: number;
  bytes: number;
}

/** The state at a revision. `list` names its tables, in the order of their keys. */
export interface Snapshot {
  rev: number;
  list: FileRef;
  rows: number;
  rawBytes: number;
  bytes: number;
}

/** What a recovery needs beside the records: the collections, and the notes, such as consumers' cursors. */
export interface Checkpoint {
  /** The revision at which they were read. */
  rev: number;
  owned: boolean;
  /** The copy of their etcd keys, and a checksum of those keys' names and revisions. */
  keys: FileRef;
  digest: number;
}

/** Names every file that is in use, directly or through a page or a snapshot's list. */
export interface Manifest {
  horizon: Horizon;
  through: Horizon;
  /** The older change files and the newer ones, in order. Each file begins where the one before it ends. */
  pages: Page[];
  files: ChangeFile[];
  snapshots: Snapshot[];
  /** The ranges whose changes are not known. No state can be worked out across one. */
  lost: RevisionRange[];
  checkpoint?: Checkpoint | undefined;
  requests?: RequestFiles | undefined;
}

/** The manifest of an archive that begins at a horizon. It lacks the state there until its first snapshot. */
export function emptyManifest(horizon: Horizon): Manifest {
  const lost = horizon.rev > 0 ? [{ after: 0, through: horizon.rev }] : [];
  return { horizon, through: horizon, pages: [], files: [], snapshots: [], lost };
}

export function overlaps({ after, through }: RevisionRange, range: RevisionRange): boolean {
  return through > range.after && after < range.through;
}

export function sumOf<T>(items: readonly T[], amount: (item: T) => number): number {
  return items.reduce((sum, item) => sum + amount(item), 0);
}

export function bytesOf({ changes, revisions }: ChangeFile): number {
  return changes.bytes + revisions.bytes;
}

/** What consecutive files cover together. */
export function coverageOf(files: readonly ChangeFile[]): Coverage {
  return {
    after: files[0]!.after,
    through: files.at(-1)!.through,
    firstClock: files.find(({ firstClock }) => firstClock > 0)?.firstClock ?? 0,
    lastClock: Math.max(...files.map(({ lastClock }) => lastClock)),
    hasGaps: files.some(({ hasGaps }) => hasGaps),
    times: joinTimes(files),
  };
}

export function totalsOf(manifest: Manifest): { files: number; changes: number; bytes: number; firstClock: number } {
  const { pages, files, snapshots, checkpoint, requests } = manifest;
  return {
    files: sumOf(pages, (page) => page.files) + files.length,
    changes: sumOf(pages, ({ changes }) => changes) + sumOf(files, ({ changes }) => changes.rows),
    bytes:
      sumOf([...pages, ...snapshots, checkpoint?.keys, requests], (part) => part?.bytes ?? 0) + sumOf(files, bytesOf),
    firstClock: (pages[0] ?? files[0])?.firstClock ?? 0,
  };
}
