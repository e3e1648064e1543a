import type { StoredRecord } from '../../core/codec/envelope.ts';
import type { CallOptions } from '../../core/options.ts';
import type { ArchiveLink } from '../format/archive-link.ts';
import type { Revision, RevisionRange } from '../format/revision.ts';
import type { Horizon } from '../format/state.ts';

/** Which changes a reader wants. */
export interface ChangeFilter {
  /** Every wanted path is at or under one of these. This lets an index skip segments and files. */
  under?: readonly string[] | undefined;
  wanted: (path: string) => boolean;
  /** Only moves from or to the paths of `under` matter. Other changes and gaps may be left out. */
  onlyMoves?: boolean;
  /** Buffers are freed when the reader asks for more revisions. Copy any bytes that you keep. */
  reuseBuffers?: boolean;
}

/** Chooses changes of the archive. */
export interface ArchiveQuery extends RevisionRange, ChangeFilter, CallOptions {
  newestFirst?: boolean;
}

/** Chooses records of a past state: the wanted ones whose paths sort after `after`. */
export interface StateQuery extends ChangeFilter, CallOptions {
  after?: string | undefined;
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
}
