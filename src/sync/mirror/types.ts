import type { KubeObject, LabelSelector } from '../../k8s/index.ts';
import type { CredentialOptions } from '../../kinds/index.ts';
import type { Logger, Staleness } from '../../store/index.ts';

/** Which part of the cluster is mirrored. */
export interface MirrorScope {
  /** Only these namespaces and their Namespace objects. Other cluster-wide kinds must then be named in `resources`. */
  namespaces?: readonly string[];
  /** Only objects with these labels. Every Service still counts for placement. */
  labels?: LabelSelector;
  /** Further kinds, as kubectl users type them. One that is not served yet is mirrored once it is. */
  resources?: readonly string[];
  /** Built-in kinds to leave out, such as `secrets`. */
  exclude?: readonly string[];
}

/** What a mirror and a check of it must agree on. */
export interface MirrorContentOptions extends MirrorScope {
  /** `encrypt` keeps the values of Secrets, under the registry's keyring. Default `withhold`. */
  secrets?: 'withhold' | 'encrypt';
  /**
   * Names to add to the rule that finds credentials outside Secrets, and names to exempt from it. A name that an
   * earlier mirror added stays added until one exempts it.
   */
  credentials?: CredentialOptions;
  /**
   * Maps each object to what is stored, or to `undefined` to leave it out. It may change its argument, and must give
   * the same result for the same object. Keys and placement follow the object as the cluster has it. It is given
   * credentials as they are, and the rule applies to its result.
   */
  transform?: (object: KubeObject) => KubeObject | undefined;
  /** The last segment of the cluster's own record. Default `default`. */
  clusterName?: string;
  signal?: AbortSignal;
}

/** What {@link startMirror} takes. */
export interface MirrorOptions extends MirrorContentOptions {
  /** For mirrored records that the scope no longer covers. With `keep` they read as stale. Default `refuse`. */
  outOfScope?: 'refuse' | 'delete' | 'keep';
  /** Stop once synced, as {@link mirrorOnce} does. */
  once?: boolean;
  /** Seconds after this replica's death until another takes over, and until its data reads as stale. Default 10. */
  ttl?: number;
  /** A connection to the cluster that says nothing for this many milliseconds is dead. Default 30,000; at least 2,000. */
  silenceTimeout?: number;
  /** Objects to a page of a list. Larger pages spare the API server requests, and take more memory. Default 100. */
  pageSize?: number;
  /** Each kind is listed and compared again at about this interval, in milliseconds. Default one hour. */
  verifyInterval?: number;
  logger?: Logger;
  /** Called as the first sync advances. */
  onProgress?: (progress: MirrorProgress) => void;
}

/** How far the first sync is. */
export interface MirrorProgress {
  /** Objects read from the cluster. */
  objects: number;
  /** Records written or deleted. */
  changes: number;
  /** The kinds that have yet to catch up. */
  pending: string[];
}

/** A record that the mirror cannot keep current. */
export interface MirrorProblem {
  key: string;
  message: string;
}

/** The outcome of the first sync. */
export interface MirrorReport extends Omit<MirrorProgress, 'pending'> {
  /** The collections that are not current, such as those of a forbidden kind. */
  stale: Staleness[];
  /** At most a hundred. */
  problems: MirrorProblem[];
}

/** A running replica of the mirror. */
export interface Mirror extends AsyncDisposable {
  /**
   * Resolves once this replica leads and every kind has caught up or been refused. A standby's stays pending. Rejects
   * as `done` does, or with `CLOSED` if the mirror is stopped first.
   */
  readonly synced: Promise<MirrorReport>;
  /** Resolves when the mirror has stopped. Rejects on what no retry can mend, such as the wrong cluster. */
  readonly done: Promise<void>;
  /** Finishes the write in progress and hands over leadership. Call it before closing the registry or the clients. */
  stop(): Promise<void>;
}
