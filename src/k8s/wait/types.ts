import type { AnnalsError } from '../../errors/index.ts';
import type { ResourceType } from '../dynamic/rest-mapper.ts';
import type { GroupVersionKind, KubeObjectBase, Stored } from '../objects.ts';

/** An object named by its type, as in `{ type: 'deploy', name: 'web' }`. */
export interface ObjectLocation {
  type: ResourceType;
  name: string;
  /** Default: the context's. */
  namespace?: string;
  /** Wait for the object with this UID, rather than for the first object seen with the name. */
  uid?: string;
}

/** What to wait on: a location, or an object or manifest. */
export type WaitTarget = ObjectLocation | KubeObjectBase;

/** An awaited object's identity. */
export interface AwaitedResource extends GroupVersionKind {
  resource: string;
  name: string;
  namespace?: string;
  uid?: string;
}

/** How long to wait, and what a failure means. */
export interface WaitOptions {
  /** Milliseconds from the start of the request. Default two hours; 0 checks once. */
  timeout?: number;
  /** Report a failure or timeout in the result instead of rejecting. Errors of the API still reject. */
  allowFailure?: boolean;
}

/** A condition's answer. `skipped` means that it does not apply to this kind. */
export interface Verdict {
  state: 'met' | 'pending' | 'failed' | 'skipped';
  detail?: string;
}

/** What a condition is told besides the object. */
export interface ConditionContext {
  resource: AwaitedResource;
  /** The awaited object is gone. If there is an object all the same, it is a replacement under the same name. */
  deleted: boolean;
  options: Required<WaitOptions>;
  signal: AbortSignal;
}

/** Judges an object, or its absence, at first and after each change. What it throws ends the whole wait. */
export type ConditionFn = (
  object: Stored | undefined,
  context: ConditionContext,
) => boolean | Verdict | Promise<boolean | Verdict>;

/** Where the wait on one resource stands. */
export interface WaitResult {
  resource: AwaitedResource;
  state: Verdict['state'] | 'timeout';
  detail: string;
  /** The object as last seen. */
  object?: Stored;
  error?: AnnalsError;
}

/** A change in one resource's state or detail, with the counts so far. */
export interface WaitProgress extends WaitResult {
  done: number;
  total: number;
}

/** Resources to await together. */
export interface WaitRequest {
  /** The objects to wait for. The wait for each begins as soon as it is yielded. */
  resources: Iterable<WaitTarget> | AsyncIterable<WaitTarget>;
  /** Default: deletion. */
  condition?: ConditionFn;
  options?: WaitOptions;
  /** Options for single objects, by UID. What an entry leaves unset comes from `options`. */
  resourceOptions?: Record<string, WaitOptions>;
  onProgress?: (progress: WaitProgress) => void;
  signal?: AbortSignal;
}

/** Waits on Kubernetes objects. */
export interface Waiter {
  /** Resolves with a result for each resource, in order, or rejects at the first failure that is not allowed. */
  wait(request: WaitRequest): Promise<WaitResult[]>;
}
