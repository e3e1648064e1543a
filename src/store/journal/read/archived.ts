import type { WriteRequest } from '../../../events/index.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';
import type { CallOptions } from '../../core/options.ts';
import type { ArchiveLink } from '../format/archive-link.ts';
import type { Revision, RevisionRange } from '../format/revision.ts';
import type { Horizon } from '../format/state.ts';
import type { TimeBounds } from '../format/times.ts';

/** Which changes a reader wants. */
export interface ChangeFilter {
  /** Every wanted path is at or under one of these. This lets an index skip segments and files. */
  under?: readonly string[] | undefined;
  wanted: (path: string) => boolean;
  /** Only moves from or to the paths of `under` matter. Other changes and gaps may be left out. */
  onlyMoves?: boolean;
  /** Buffers are freed when the reader asks for more revisions. Copy any bytes that you keep. */
  reuseBuffers?: boolean;
  /**
   * An expiry or an outside edit is sealed before it is given, and the read fails if it cannot be. Until then a
   * compaction of etcd can move it to a later revision, so a reader that stores its cursor could get it twice.
   */
  sealFirst?: boolean | undefined;
}

/** Chooses changes of the archive. */
export interface ArchiveQuery extends RevisionRange, ChangeFilter, CallOptions {
  newestFirst?: boolean;
}

/** Chooses records of a past state: the wanted ones whose paths sort after `after`. */
export interface StateQuery extends ChangeFilter, CallOptions {
  after?: string | undefined;
}

/** Some requests that are read together: a pack in etcd, or a row group in the archive. */
export interface RequestBlock {
  id: string;
  /** Its requests ended within these times, in milliseconds since 1970. */
  from: number;
  to: number;
  /** `hash` is the subject's. A no is always right. */
  mayHold(this: void, subject: string, hash: number): boolean;
  load(this: void): Promise<WriteRequest[]>;
}

/** Chooses rows by their columns `kind` and `namespace`. A list that is left out allows any. */
export interface RowLabels {
  kinds?: readonly string[] | undefined;
  namespaces?: readonly string[] | undefined;
}

/** One change file of the archive. */
export interface ArchivedFile extends RevisionRange {
  /** Its path in the archive. No other file ever has it. */
  name: string;
  lastClock: number;
  times?: TimeBounds | undefined;
  /** Copies the row groups that may hold chosen rows into a local Parquet file. False if there are none. */
  copyTo(this: void, path: string, labels: RowLabels): Promise<boolean>;
}

/**
 * The history that etcd no longer holds, as the journal's readers see it. A call fails with `JournalChanged` if the
 * files that `link` names have been replaced meanwhile.
 */
export interface ArchivedHistory {
  /** The revisions that hold a wanted change or a gap, in portions that are never empty. */
  read(link: ArchiveLink, query: ArchiveQuery): AsyncGenerator<Revision[]>;
  /** The position at the end of a revision, and the journal's clock there. */
  pointAt(link: ArchiveLink, rev: number, signal?: AbortSignal): Promise<Horizon>;
  /** The first revision whose clock is past a time. */
  firstPast(link: ArchiveLink, time: number, signal?: AbortSignal): Promise<number | undefined>;
  /** The records as they were at a revision, in path order. Large values come with them. */
  recordsAt(link: ArchiveLink, rev: number, query: StateQuery): AsyncGenerator<StoredRecord[]>;
  /** The change files that overlap a range, in order. `isWanted` may turn down a whole page of them. */
  changeFiles(
    link: ArchiveLink,
    range: RevisionRange,
    signal?: AbortSignal,
    isWanted?: (page: Pick<ArchivedFile, 'times'>) => boolean,
  ): AsyncGenerator<ArchivedFile>;
  /** For each file of requests: the time of its first request, and the revision at which its newest was stored. */
  requestFiles(link: ArchiveLink, signal?: AbortSignal): AsyncGenerator<{ from: number; stored: number }>;
  /** The blocks of each file of requests that reaches into a span, and has any that were stored after `storedAfter`. */
  requestBlocks(
    link: ArchiveLink,
    span: { from: number; to: number; storedAfter?: number },
    signal?: AbortSignal,
  ): AsyncGenerator<RequestBlock[]>;
}
