import type { FieldDifference, ObjectHealth, ObjectName } from './objects.ts';
import type { Interval } from './stream.ts';
import type { Authorship } from './users.ts';

// The answers of `why` and `timeline`. Times are RFC 3339, UTC. No answer holds a credential or a Secret's value.
// Names, messages and values come from the cluster's users, so show them as text.

/**
 * What an object is to the subject. `workload` is one that the subject selects, owns or contains, and `owner` is one
 * that owns the subject. `role` covers roles and their bindings, and `quota` covers ResourceQuotas and LimitRanges.
 */
export type Relation =
  | 'self'
  | 'workload'
  | 'pod'
  | 'owner'
  | 'config'
  | 'secret'
  | 'claim'
  | 'service-account'
  | 'role'
  | 'autoscaler'
  | 'disruption-budget'
  | 'network-policy'
  | 'quota'
  | 'service'
  | 'node';

/** A change that someone asked for, or a node's failure. A move is not a change. */
export interface ObjectChange extends Authorship {
  /** The path that the record had at `rev`. Read it at `rev - 1` and at `rev` for the whole values. */
  key: string;
  rev: number;
  time: string;
  /** A `delete` is dated when it was asked for, even if the object lingered. */
  type: 'create' | 'update' | 'delete';
  object: ObjectName;
  relation: Relation;
  /** The change in one line, such as `memory limit of api: 512Mi → 64Mi`. */
  summary: string;
  /** The fields of an update: at most 20, and of a long text only the part around the difference. */
  changes: FieldDifference[];
  /** How many more fields changed. */
  omittedChanges?: number;
  /** The user in a few words, or else the field manager. Absent if neither is known. */
  author?: string;
  /** The Kubernetes field manager: a tool, not a person. */
  manager?: string;
  /** The release that made it, as `SET#NUMBER`. */
  release?: string;
  /** Nobody saw the change. It was deduced afterwards, and happened within this interval. */
  interval?: Interval;
  /** It is a Secret's change, and the caller may not read Secrets, so `changes` is empty. */
  withheld?: true;
}

/** A change that may have caused the trouble. It is a guess, never proof. */
export interface Suspect extends ObjectChange {
  /** `likely` is given only if the subject was unwell. An `unlikely` change is listed for completeness. */
  likelihood: 'likely' | 'possible' | 'unlikely';
  /** The rules that speak for and against it, each as a sentence. */
  reasons: string[];
  /** A shell command that puts the object back as it was before the change. Absent if there is none. */
  undo?: string;
}

/** Something that was wrong. Objects that had the same thing wrong share one symptom. */
export interface Symptom {
  /** Whether an object's status shows it, or a Kubernetes Event reported it. */
  source: 'status' | 'event';
  /** Such as `OOMKilled` or `FailedScheduling`. */
  reason: string;
  /** What the cluster said about one of the objects. It may be empty. */
  message: string;
  /** When it was first seen. */
  time: string;
  /** The first five objects that had it, and the number of all of them. */
  objects: ObjectName[];
  count: number;
  /** The symptom in a few words, such as `3 pods OOMKilled`. */
  summary: string;
}

/** A part of the story that is not known. A cause may lie in it. */
export interface BlindSpot {
  /**
   * - `outage`: the mirror was down or behind, or history was purged or damaged.
   * - `unrecorded`: no mirror recorded these paths then, or retention has dropped that history.
   * - `unreachable`: the history is in an archive that cannot be reached, or a record cannot be read.
   * - `forbidden`: the caller may not read these paths.
   * - `truncated`: there was too much to read, and some was left out.
   */
  type: 'outage' | 'unrecorded' | 'unreachable' | 'forbidden' | 'truncated';
  /** The collections or records concerned. The empty path stands for all. */
  paths: string[];
  from: string;
  /** Absent if it lasts to the end of the time that was examined. */
  to?: string;
  reason: string;
}

/** What `why` and `timeline` both say. */
export interface Examination {
  subject: ObjectName;
  /** The start and the end of the time that was examined. `at` is the moment that was asked about, by default now. */
  from: string;
  at: string;
  /** The revision at `at`. */
  rev: number;
  gaps: BlindSpot[];
}

/** When an object turned unwell, what was wrong, and which changes came before. */
export interface Why extends Examination {
  /** How the subject was doing at `at`, with its pods and Services taken into account. */
  health: ObjectHealth;
  /** When the trouble began. Null if none was found: the suspects are then the changes that came before `at`. */
  since: string | null;
  /** The trouble may have begun before `since`, in a time that was not examined or not recorded. */
  mayBeEarlier?: true;
  /** When the trouble ended, if it was over by `at`. */
  recovered?: string;
  /** When the subject was deleted, if it was gone by `at`. */
  deleted?: string;
  /** At most 10, the most telling first. */
  symptoms: Symptom[];
  /** At most 10, the likeliest first. Empty if nothing that the subject depends on is known to have changed. */
  suspects: Suspect[];
  /** The first 10 changes after the trouble began, such as attempts to mend it, oldest first. */
  later: ObjectChange[];
  /** For a namespace: what was unwell in it, at most 50 objects, the worst first. The first five are explained. */
  unwell?: { object: ObjectName; health: ObjectHealth }[];
}

/** A stretch of time in which an object's health stayed the same. */
export interface HealthSpan extends Interval, ObjectHealth {}

/** A Kubernetes Event on a lane. Its repeats are one mark. */
export interface EventMark {
  /** When it first happened within the timeline, and when it last did. */
  time: string;
  last: string;
  /** `Normal` or `Warning`. */
  type: string;
  reason: string;
  message: string;
  count: number;
}

/** One object's row in a timeline. */
export interface Lane {
  object: ObjectName;
  relation: Relation;
  /** Oldest first. No span covers a time in which the object did not exist. A kind without health has the level `none`. */
  spans: HealthSpan[];
  /** Oldest first. A pod's creation and deletion are the ends of its spans, and are not repeated here. */
  changes: ObjectChange[];
  /** Oldest first. The Events about a Deployment's ReplicaSets are on the Deployment's lane. */
  events: EventMark[];
  /** How many changes and Events were left out to keep the answer small. The newest are kept. */
  omittedMarks?: number;
  /** There were too many spans, so neighbours were joined. A joined span has the worst health of its parts. */
  coarse?: true;
}

/** The health and the changes of an object, its pods, and what it depends on, from `from` to `at`. */
export interface Timeline extends Examination {
  /** The subject first, then its workloads, then what it depends on, then its pods, the least well first. */
  lanes: Lane[];
  /** How many pods, and how many other objects, have no lane. Those that were well and unchanged are left out first. */
  omitted: { pods: number; others: number };
  /** The releases that changed any of these objects, each with the time of its first change, oldest first. */
  releases: { release: string; time: string }[];
}
