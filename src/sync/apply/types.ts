import type { ErrorCode } from '../../errors/index.ts';
import type { KubeObject } from '../../k8s/index.ts';
import type { CredentialOptions } from '../../kinds/index.ts';
import type { Manifest } from '../manifests/manifest.ts';

/** Names an object in the cluster. */
export interface ObjectId {
  apiVersion: string;
  kind: string;
  /** Absent for a cluster-scoped object. */
  namespace?: string;
  name: string;
}

/** One field that differs. A Secret's values read `(withheld)`, and other credentials are placeholders. */
export interface FieldChange {
  /** Such as `spec.template.spec.containers[name=web].image`. */
  field: string;
  /** What the cluster has; absent for a field that is added. */
  before?: unknown;
  /** What the manifest leads to; absent for a field that is removed. */
  after?: unknown;
}

/** A field that the manifest sets, and that another manager has set to something else. */
export interface FieldConflict {
  field: string;
  manager: string;
}

/** Why one object failed. */
export interface ObjectFailure {
  code: ErrorCode;
  /** Begins with the file and line, where the manifest came from a file. */
  message: string;
  conflicts?: FieldConflict[];
}

/**
 * What became of an object, or in a dry run what would. `skipped` is a Secret whose values are unavailable. `kept` is
 * an object that has left the set and was not deleted.
 */
export type ObjectAction = 'created' | 'configured' | 'unchanged' | 'skipped' | 'pruned' | 'kept' | 'failed';

/** One object's line of the report. */
export interface ObjectResult extends ObjectId {
  action: ObjectAction;
  uid?: string;
  /** The fields that changed, if the action is `configured`. */
  changes?: FieldChange[];
  /** Why the object was skipped or kept, or anything else that the user should know. */
  note?: string;
  /** With `wait`, whether the object became ready. If this object ended the wait, `error` says why. */
  ready?: boolean;
  error?: ObjectFailure;
}

/** What `apply` and `rollback` return. */
export interface ApplyResult {
  set: string;
  /** This release's number; in a dry run, the number that it would get. */
  release: number;
  /** For a rollback, the release that it returned to. */
  rollbackTo?: number;
  dryRun: boolean;
  /** No object has an error. */
  ok: boolean;
  /** The set's objects in the order of the input, then those that have left it. */
  objects: ObjectResult[];
}

/** What happens during an apply, as it happens. */
export type ApplyProgress =
  | { type: 'queued'; set: string }
  | { type: 'planned'; done: number; total: number }
  | { type: 'object'; result: ObjectResult }
  | { type: 'waiting'; for: 'ready' | 'deleted'; object: ObjectId; met: boolean; message: string }
  | { type: 'warning'; message: string };

/** The options that `apply` and `rollback` share. */
export interface ReleaseOptions {
  /** The set's name: up to 63 letters, digits, `.`, `_` and `-`. */
  set: string;
  /** Report what would happen, and write nothing to the registry or the cluster. */
  dryRun?: boolean;
  /** Wait until every object is ready, and stop at the first that fails. */
  wait?: boolean;
  /** Milliseconds for each wait: for another apply of the set, a CRD, readiness or deletions. Default 300,000. */
  timeout?: number;
  /** Take fields that other managers own. */
  forceConflicts?: boolean;
  /** Apply a change to a CRD even if it can break stored objects or clients. */
  allowBreakingChanges?: boolean;
  /** Let pruning delete a Namespace, with everything in it. */
  pruneNamespaces?: boolean;
  /** Let pruning delete a CRD, with every object of its kind. */
  pruneCrds?: boolean;
  /** Let pruning delete a PersistentVolumeClaim or a PersistentVolume, or what would take a claim with it. */
  pruneVolumes?: boolean;
  reason?: string;
  actor?: string;
  onProgress?: (progress: ApplyProgress) => void;
  signal?: AbortSignal;
}

/** Options of `apply`. */
export interface ApplyOptions extends ReleaseOptions {
  /** From `readManifests` or `parseManifests`, or plain objects. */
  manifests: readonly (Manifest | KubeObject)[];
  /** The namespace for objects that name none. Default: the one that the set used last, else the context's. */
  namespace?: string;
  /** Delete what the set applied earlier, still owns, and no longer holds. */
  prune?: boolean;
  /** Accept an input without objects. With `prune`, that removes the whole set from the cluster. */
  allowEmpty?: boolean;
  /** Names to add to the rule that finds credentials outside Secrets, or to exempt from it. The set remembers them. */
  credentials?: CredentialOptions;
}
