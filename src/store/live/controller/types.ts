import type { Entry } from '../../../events/index.ts';
import type { Selection, ValueOf } from '../../../keys/index.ts';
import type { QueryOptions } from '../../../query/index.ts';
import type { CallOptions, Fence } from '../../core/options.ts';

/** What a reconcile function is told beside the entry. */
export interface ReconcileContext {
  /** The object's path, with a `*` for each segment that changes in a move. It stays the same for the object's life. */
  id: string;
  /** The object's path now, or the last path that it had. */
  key: string;
  /** The object still exists, but has moved out of a selection that names a Service. It is not called again. */
  movedAway: boolean;
  /** Aborts when this replica must give up the work. */
  signal: AbortSignal;
  /** Pass it to writes that only the active replica may make. */
  fence: Fence;
  /** 1, or more after calls for this object have failed in a row. */
  attempt: number;
  /** Asks for another call after this many milliseconds, even if the object does not change. */
  requeueAfter: (ms: number) => void;
}

/** Makes the world match one object. `entry` is undefined once the object is gone. If it throws, it is called again. */
export type Reconcile<T = unknown> = (entry: Entry<T> | undefined, context: ReconcileContext) => unknown;

/** Other records whose changes call for reconciling some of a controller's objects. */
export interface Related<S = Selection> extends QueryOptions<ValueOf<S>> {
  selection: S & Selection;
  /**
   * Names the objects that a record affects, by their keys, their ids or filters. It is called for the record as it was
   * before a change, and as it is after.
   */
  affects: (record: { key: string; value: ValueOf<S> }) => Selection | undefined | Promise<Selection | undefined>;
}

/** What `controller` takes. Aborting the signal stops the controller. */
export interface ControllerOptions<T = unknown, R extends readonly unknown[] = readonly Selection[]>
  extends CallOptions, QueryOptions<T> {
  /** The most calls at once, each for another object. Default 8. */
  concurrency?: number;
  /** The longest wait before an object that failed is tried again, in milliseconds. Default 300,000. */
  maxBackoff?: number;
  /** Milliseconds between calls for every object, changed or not. Default an hour. `Infinity` turns that off. */
  resyncInterval?: number;
  related?: { readonly [I in keyof R]: Related<R[I]> };
  /** Go on while the mirror is behind or dead. By default, the objects that it should keep current wait for it. */
  allowStale?: boolean;
  /** Seconds after the active replica's death until another takes over. Default 10, at least 2. */
  ttl?: number;
  /** Told of each failed call, with what was thrown. Failures are also logged, and shown by `annals status`. */
  onFailure?: (failure: ControllerFailure, error: unknown) => void;
}

/** One replica of a named controller. */
export interface Controller extends AsyncDisposable {
  readonly name: string;
  /** Whether this replica is the one that does the work. */
  readonly active: boolean;
  /** Aborts the calls under way, waits for them to end, and hands over to another replica. */
  stop(): Promise<void>;
}

/** The last failure of one object. */
export interface ControllerFailure {
  id: string;
  time: string;
  message: string;
  /** Calls in a row that have failed. */
  attempts: number;
}

/** What the active replica of a controller last said of its work. */
export interface ControllerReport {
  /** The objects that it knows, those that wait for a call, and those whose last call failed. */
  objects: number;
  waiting: number;
  failing: number;
  /** The five objects that have been failing for longest. */
  failures: ControllerFailure[];
  /** Why some or all objects are held back, such as a stale mirror. */
  paused?: string | undefined;
  /** What keeps the controller itself from working, or from finding the deletes that it missed. */
  fault?: string | undefined;
  /** Objects that were deleted between these times were not reconciled, because that history was `found` to be gone. */
  missed?: { from: string; to: string; found: string } | undefined;
}

/** How a controller is doing. */
export interface ControllerStatus extends ControllerReport {
  name: string;
  /** What it follows. */
  paths: string[];
  /** The actor of the active replica, if there is one. */
  leader?: string;
}
