import type { CallOptions } from '../http/client.ts';
import type { KubeObject, KubeObjectBase, Stored } from '../objects.ts';
import type { LabelSelector } from './selector.ts';

/** Options of a call about one object. */
export interface GetOptions extends CallOptions {
  /** Such as `status` or `scale`. */
  subresource?: string;
}

/** Which objects of a type. */
export interface Selectors {
  labelSelector?: LabelSelector;
  fieldSelector?: string;
}

/** Options of a list. The deadline applies to each page. */
export interface ListOptions extends Selectors, CallOptions {
  /** Default 500. */
  pageSize?: number;
  /** List the objects as they were at this `resourceVersion`. Fails with `HISTORY_GONE` once that is compacted. */
  at?: string;
  /** Give up when the server sends nothing for this many milliseconds. */
  silenceTimeout?: number;
}

/** A list, or one page of it. All pages of a list show the cluster at the same `resourceVersion`. */
export interface ObjectList<T extends KubeObjectBase = KubeObject> {
  items: Stored<T>[];
  resourceVersion: string;
  /** The server's estimate of how many objects later pages hold, where it gives one. */
  remaining?: number;
}

/** Options of a create, replace or patch. */
export interface WriteOptions extends GetOptions {
  /** Run validation and admission, but store nothing. */
  dryRun?: boolean;
  /** Default: the client set's. */
  fieldManager?: string;
  /** What an unknown field causes. The server's default is `Warn`. */
  fieldValidation?: 'Strict' | 'Warn' | 'Ignore';
}

/** Options of a patch. */
export interface PatchOptions extends WriteOptions {
  /** Default `merge`. Custom resources do not take `strategic`. */
  type?: 'merge' | 'json' | 'strategic';
}

/** Options of a server-side apply. */
export interface ServerSideApplyOptions extends WriteOptions {
  /** Take fields that other managers own, instead of failing with `CONFLICT`. */
  force?: boolean;
}

/** Options of a delete. */
export interface DeleteOptions extends CallOptions {
  /** Fail with `CONFLICT` unless the object is still this one. */
  preconditions?: { uid?: string; resourceVersion?: string };
  propagationPolicy?: 'Background' | 'Foreground' | 'Orphan';
  gracePeriodSeconds?: number;
  dryRun?: boolean;
}

/** Options of a single watch request. */
export interface WatchOptions extends Selectors, Omit<CallOptions, 'timeout'> {
  /** Deliver what happened after this version, which a list or an earlier event gave. */
  resourceVersion: string;
  /** A connection that sends nothing for this many milliseconds is dead. Default 30,000; at least 2,000. */
  silenceTimeout?: number;
  /** Milliseconds, rounded down to seconds, until the server ends the watch. Keep it below `silenceTimeout`. */
  duration?: number;
}

/** What a watch delivers. Each event's `resourceVersion` is a position to resume from. */
export type WatchEvent<T extends KubeObjectBase = KubeObject> =
  /** The server accepted the watch. Changes since `resourceVersion` may still be on their way. */
  | { type: 'watching'; resourceVersion: string }
  | { type: 'added' | 'modified' | 'deleted'; object: Stored<T>; resourceVersion: string }
  /** Every change up to `resourceVersion` has been delivered. */
  | { type: 'bookmark'; resourceVersion: string };
