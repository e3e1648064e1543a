import type {
  Diff as StoredDiff,
  Difference as StoredDifference,
  Entry as StoredEntry,
  Event as StoredEvent,
  Gap,
  GapMarker,
  Interval,
  InvalidMarker,
  ListResult as StoredListResult,
  MissingNamespace,
  ResetMarker,
  Staleness,
  SyncedMarker,
  Unrecorded,
} from '../events/index.ts';

export type {
  Authorship,
  CascadeOrigin,
  Cause,
  Gap,
  GapMarker,
  InvalidMarker,
  InvalidRecord,
  SqlColumn,
  SqlResult,
  SqlSource,
  KindInfo,
  KindStatus,
  MirrorSummary,
  MissingNamespace,
  PrinterColumn,
  ResetMarker,
  Staleness,
  StalePart,
  SyncedMarker,
  Unrecorded,
  User,
} from '../events/index.ts';
export type {
  BlindSpot,
  EventMark,
  Examination,
  FieldDifference,
  HealthSpan,
  Lane,
  Level,
  ObjectChange,
  ObjectHealth,
  ObjectName,
  Relation,
  Suspect,
  Symptom,
  Timeline,
  Why,
} from '../events/index.ts';
export type { Point } from '../query/time.ts';
export type { PatchOperation } from '../text/index.ts';

/** How the gateway marks a value that it kept back. */
export interface Withholding {
  /** The value is secret and the caller may not read it. It is null, or for a Secret only the name and labels. */
  withheld?: true;
  /** With the option `masked`: the values with placeholders for their credentials. Absent if they show none. */
  masked?: { value?: unknown; previous?: unknown; before?: unknown; after?: unknown };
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
  /** It is stale because the gateway or its etcd does not answer, so that nothing at all is delivered. */
  disconnected?: true;
}

/** How one record differs between two points. */
export type Difference<T = unknown> = StoredDifference<T> & Withholding;

/** How a selection differs between two revisions. */
export interface Diff<T = unknown> extends StoredDiff<T> {
  changes: Difference<T>[];
}

/** What is not known about a selection. */
export interface Coverage {
  unrecorded: Unrecorded[];
  /** The mirror's outages that were under way at the end of the time asked about. */
  gaps: Gap[];
  /** Set if the caller may see only these paths of the selection. */
  visible?: string[];
  /** The times in which no audit event or admission review was received, so that changes have no `user`. Absent if none ever was. */
  unnamed?: Interval[];
  /** Set if the cluster did not have the selection's `namespace` then, and the caller may know that. */
  missingNamespace?: MissingNamespace;
}

/** The changes of one step of time. */
export interface Bucket {
  /** The step's start. */
  time: string;
  create: number;
  update: number;
  delete: number;
}

/** A release among a selection's changes. Its optional fields take the permission to read its set's record. */
export interface ReleaseMark {
  /** As `SET#NUMBER`. */
  release: string;
  /** The time of its first change. */
  time: string;
  /** For a rollback, the number of the release that it returned to. */
  rollbackTo?: number;
  /** The revision at which its set was created. A set that is deleted and applied again counts from 1 again. */
  setCreateRev?: number;
}

/** How much a selection changed over time. */
export interface Activity {
  /** Oldest first. Steps without changes are left out. */
  buckets: Bucket[];
  gaps: Gap[];
  /** Oldest first. */
  releases: ReleaseMark[];
  /** Set if the counts before this time are missing: there were too many changes, or the archive cannot be reached. */
  countedFrom?: string;
  /** Set if the counts are missing because the archive cannot be reached. */
  archiveUnavailable?: true;
}

/** A collection of which the caller may read at least a part. */
export interface CollectionInfo {
  root: string;
  segments: string[];
  version: number;
  encrypted: boolean;
  builtIn: boolean;
}

/** The span, size and backlog of a registry's archive. */
export interface ArchiveSummary {
  /** It holds the history after the revision `oldest`, up to `newest`. */
  oldest: { rev: number; time?: string };
  newest: { rev: number; time?: string };
  changes: number;
  files: number;
  bytes: number;
  /** The changes that are not shipped yet, and the age of the oldest in seconds. */
  backlog: { changes: number; seconds: number };
  /** This field and those after it are given only to a caller who may read every path. */
  location?: string;
  timeline?: string;
  shipper?: { actor: string; since: string };
  /** Why shipping fails, and since when. */
  failure?: { since: string; message: string };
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
  /** Absent if the registry has no archive, and while etcd does not answer. */
  archive?: ArchiveSummary;
  collections: CollectionInfo[];
  caller: {
    name: string;
    access: 'read' | 'write';
    paths: string[];
    namespaces?: string[];
    /** Whether the caller may see secret values anywhere. */
    secrets: boolean;
    /** It changes whenever what the caller may see does. */
    mark: string;
    /** The caller may read every path. */
    unlimited?: true;
  };
}

/** The operator's report. It has the fields of the library's `RegistryStatus`, and etcd's addresses. */
export interface Report {
  prefix: string;
  endpoints: string[];
  rev: number;
  /** What needs attention, each with what to do about it. */
  warnings: string[];
  [part: string]: unknown;
}
