import type { Unrecorded } from './coverage.ts';
import { type Authorship, isNamed } from './users.ts';

/** Why a record changed. */
export type Cause = 'write' | 'expiry' | 'mirror' | 'move' | 'apply' | 'outside';

/** When a change that nobody saw must have happened. Times are RFC 3339, UTC. */
export interface Interval {
  from: string;
  to: string;
}

/** What entries and events say of the write behind them, beyond who and when. */
export interface Provenance extends Authorship {
  reason?: string;
  /** The Kubernetes field manager that made a mirrored change: a tool, not a person. */
  manager?: string;
  /** The release that caused it, as `SET#NUMBER`. */
  release?: string;
  /** The record is read-only to everyone but this writer. */
  owner?: string;
  /** The record is a copy, under a second Service, of the one at this path. */
  aliasOf?: string;
  /** The value is stored encrypted. */
  encrypted?: true;
}

/** A record as read or written. */
export interface Entry<T = unknown> extends Provenance {
  /** The record's path. */
  key: string;
  value: T;
  /** The revision of its last change. */
  rev: number;
  createRev: number;
  /** When it was written, in RFC 3339, UTC. Absent when a bare value was put straight into etcd. */
  time: string | undefined;
  actor: string | undefined;
  /** The TTL that it was written with, in seconds. */
  ttl?: number;
  /** Of the fields of a mirrored spec that the cluster may assign, such as node ports, those that the author set. */
  authored?: string[];
}

/** A place in a stream. Pass `cursor` as `after` to continue just past it. */
export interface StreamPosition {
  rev: number;
  cursor: string;
}

/** What every {@link Event} has, whatever its type. */
export interface EventFields extends StreamPosition, Provenance {
  /** The record's path. */
  key: string;
  /** The path's last segment. */
  name: string;
  createRev: number;
  /** RFC 3339, UTC. When the write was sent; for an expiry or an outside edit, when it was seen or is thought to have happened. */
  time: string;
  /** Absent for an expiry or an outside edit. */
  actor: string | undefined;
  cause: Cause;
  /** Nobody saw this change: it was deduced afterwards, and happened within `interval`. */
  inferred?: true;
  interval?: Interval;
  /** For a `create`: the mirror found the object when it began to record its kind. The object may be much older. */
  firstSeen?: true;
  /** With the cause `move`: the path that a created record had before. */
  movedFrom?: string;
  /** With the cause `move`: the path that a deleted record has now. */
  movedTo?: string;
  /** The TTL that it was written with, in seconds. */
  ttl?: number;
}

/** A change to one record. `previous` is absent when that value was purged or cannot be read. */
export type Event<T = unknown> = Readonly<
  EventFields &
    (
      | { type: 'create'; value: T; previous?: undefined }
      | { type: 'update'; value: T; previous: T | undefined }
      | { type: 'delete'; value?: undefined; previous: T | undefined }
    )
>;

/** A stored record that cannot be read. */
export interface InvalidRecord {
  key: string;
  rev: number;
  /** Why not. Never holds the value. */
  error: string;
  /** `NO_KEY`: the keyring lacks its key. `HISTORY_GONE`: it was purged. */
  code: 'INVALID' | 'NO_KEY' | 'HISTORY_GONE' | 'CORRUPT';
}

/** A record was written that cannot be read. */
export interface InvalidMarker extends Readonly<StreamPosition & InvalidRecord> {
  readonly type: 'invalid';
  readonly time: string;
  readonly actor: string | undefined;
}

/** An interval in which changes may be missing. Times are RFC 3339, UTC. */
export interface Gap {
  /** The collections or records concerned, as paths. */
  paths: string[];
  from: string;
  /** Absent while the gap lasts. */
  to?: string;
  reason: string;
  actor?: string;
  /** The journal's own record of the interval was destroyed, so no earlier state can be worked out across it. */
  lost?: true;
  /** Retention has dropped all history up to here. Such a gap opens a history that was asked for from its start. */
  trimmed?: true;
}

/** Changes in this interval may be missing. */
export interface GapMarker extends Readonly<StreamPosition & Gap> {
  readonly type: 'gap';
}

/** The initial state is complete. */
export interface SyncedMarker extends Readonly<StreamPosition> {
  readonly type: 'synced';
}

/** Forget what you hold: a whole new state follows, up to the next `synced`. */
export interface ResetMarker extends Readonly<StreamPosition> {
  readonly type: 'reset';
  readonly reason: string;
}

/** What `history`, and `watch` without `initial`, deliver. */
export type StreamEvent<T = unknown> = Event<T> | InvalidMarker | GapMarker;

/** What `watch` delivers with `initial`. */
export type StateEvent<T = unknown> = StreamEvent<T> | SyncedMarker | ResetMarker;

/** Whether this is a change to a record rather than a marker. */
export function isChange<T>(event: StateEvent<T>): event is Event<T> {
  return event.type === 'create' || event.type === 'update' || event.type === 'delete';
}

/** Whether an event is of this user, actor or field manager. A gap may hide anyone's changes, so it counts for all. */
export function isDoneBy(event: StreamEvent, name: string): boolean {
  if (event.type === 'gap' || event.actor === name) return true;
  return event.type !== 'invalid' && (event.manager === name || isNamed(event.user, name));
}

/**
 * Whether the mirror made a change by itself, so that nothing happened in the cluster. It does so when it undoes an outside
 * edit, or drops what has left its scope. Only then does it give a reason for a change that it did not deduce.
 */
export function isMirrorsOwn({ cause, reason, user, inferred }: Event): boolean {
  return cause === 'mirror' && reason !== undefined && !user && !inferred;
}

/** A gap that still lasts, or the one that opens a trimmed history. Neither counts towards a limit. */
export function isBesideHistory(event: Entry | StreamEvent): boolean {
  return 'type' in event && event.type === 'gap' && (event.to === undefined || event.trimmed === true);
}

/** A mirrored collection whose mirror is behind or dead. */
export interface Staleness {
  /** The collection's path, such as `pod` or `resource/Widget.example.com`. */
  collection: string;
  /** RFC 3339, UTC. */
  since: string;
  reason: string;
  /** Set where the cause lies in only some of the collection, such as one namespace. */
  parts?: StalePart[];
}

/** A path that is stale, such as `pod/payroll`, with its own cause. */
export interface StalePart {
  path: string;
  /** RFC 3339, UTC. */
  since: string;
  reason: string;
}

/** What `list` gives beside the entries. */
export interface ListSummary {
  /** The revision that was read. */
  rev: number;
  /** Watch `after` it to get every later change. */
  cursor: string;
  invalid: InvalidRecord[];
  stale: Staleness[];
  /** Set if a mirror did not record all of the selection at that revision. */
  unrecorded?: Unrecorded[];
}

/** The records of a selection at one revision, in path order. */
export interface ListResult<T = unknown> extends ListSummary {
  items: Entry<T>[];
  /** Set when `limit` cut the list short. List `after` it for more of the same revision. */
  next?: string;
}
