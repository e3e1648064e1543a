import type {
  Entry as StoredEntry,
  Event as StoredEvent,
  Gap,
  GapMarker,
  InvalidMarker,
  ListResult as StoredListResult,
  ResetMarker,
  Staleness,
  SyncedMarker,
} from '../store/events.ts';
import type { Diff as StoredDiff, Difference as StoredDifference } from '../store/travel/types.ts';

export type {
  Cause,
  Gap,
  GapMarker,
  InvalidMarker,
  InvalidRecord,
  ResetMarker,
  Staleness,
  StalePart,
  SyncedMarker,
} from '../store/events.ts';
export type { Point } from '../store/query/time.ts';
export type { PatchOperation } from '../store/travel/types.ts';

/** How the gateway marks a value that it kept back. */
export interface Withholding {
  /** The value is secret, and the caller may not read it: it is null, or for a Secret only its name and labels. */
  withheld?: true;
}

/** A record as read or written. */
export type Entry<T = unknown> = StoredEntry<T> & Withholding;

/** A change to one record. */
export type Event<T = unknown> = StoredEvent<T> & Readonly<Withholding>;

/** What `history`, and `watch` without `initial`, deliver. */
export type StreamEvent<T = unknown> = Event<T> | InvalidMarker | GapMarker;

/** What `watch` delivers with `initial`. */
export type StateEvent<T = unknown> = StreamEvent<T> | SyncedMarker | ResetMarker;

/** The records of a selection at one revision, in path order. */
export interface ListResult<T = unknown> extends StoredListResult<T> {
  items: Entry<T>[];
}

/** Whether what a stream has delivered is current. */
export interface Freshness {
  state: 'live' | 'stale';
  /** When it turned stale. */
  since?: string;
  reason?: string;
  /** The mirrored collections whose mirror is behind or dead. */
  stale: Staleness[];
}

/** How one record differs between two points. */
export type Difference<T = unknown> = StoredDifference<T> & Withholding;

/** How a selection differs between two revisions. */
export interface Diff<T = unknown> extends StoredDiff<T> {
  changes: Difference<T>[];
}

/** The changes of one step of time. */
export interface Bucket {
  /** The step's start. */
  time: string;
  create: number;
  update: number;
  delete: number;
}

/** How much a selection changed over time. */
export interface Activity {
  /** Oldest first. Steps without changes are left out. */
  buckets: Bucket[];
  gaps: Gap[];
  /** Each release, with the time of its first change. */
  releases: { release: string; time: string }[];
  /** Set when there were too many changes to count: the counts before this time are missing. */
  countedFrom?: string;
}

/** A collection that the caller may read some of. */
export interface CollectionInfo {
  root: string;
  segments: string[];
  version: number;
  encrypted: boolean;
  builtIn: boolean;
}

/** A registry's state, and what the caller may do with it. */
export interface Status extends Freshness {
  cluster: string;
  /** Every cluster of this gateway that the caller may read. */
  clusters: string[];
  /** The gateway's clock. */
  time: string;
  /** The current revision. Like `oldest`, absent while etcd does not answer. */
  rev?: number;
  /** Where retained history begins. */
  oldest?: { rev: number; time?: string };
  collections: CollectionInfo[];
  caller: { name: string; access: 'read' | 'write'; paths: string[]; secrets: boolean };
}
