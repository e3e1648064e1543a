import type { ClientSet, KubeObject, LabelSelector } from '../../k8s/index.ts';
import type { CredentialOptions } from '../../kinds/index.ts';
import type { Logger, Registry, Staleness } from '../../store/index.ts';
import type { ResolvedScope } from './notes.ts';

/** Which part of the cluster is mirrored. */
export interface MirrorScope {
  /** Only these namespaces and their Namespace objects. Other cluster-wide kinds must then be named in `resources`. */
  namespaces?: readonly string[];
  /** Only objects with these labels. Every Service still affects the paths of the pods that it selects. */
  labels?: LabelSelector;
  /**
   * Kinds that must be recorded, as kubectl users type them: those that are skipped by default, such as `leases`, and
   * those that should count as stale while the cluster forbids them or does not serve them.
   */
  resources?: readonly string[];
  /** Kinds or API groups to leave out, such as `secrets` or `cert-manager.io`. `*` is all but `resources`. */
  exclude?: readonly string[];
}

/** The options that decide what is stored. A mirror and a check of that mirror must agree on them. */
export interface MirrorContentOptions extends MirrorScope {
  /** `encrypt` keeps the values of Secrets, under the registry's keyring. Default `withhold`. */
  secrets?: 'withhold' | 'encrypt';
  /**
   * Names to add to the rule that finds credentials outside Secrets, and names to exempt from it. A name that an
   * earlier mirror added stays added until a later mirror exempts it.
   */
  credentials?: CredentialOptions;
  /**
   * Maps each object to what is stored, or to `undefined` to leave the object out. The function may change its
   * argument, and must give the same result for the same object. Keys are made from the original object. The function
   * sees real credentials, which are concealed in its result.
   */
  transform?: (object: KubeObject) => KubeObject | undefined;
  /** The last segment of the cluster's own record. Default `default`. */
  clusterName?: string;
  signal?: AbortSignal;
}

/** Options of {@link startMirror}. */
export interface MirrorOptions extends MirrorContentOptions {
  /** What to do with records that the scope no longer covers. With `keep` they read as stale. Default `refuse`. */
  outOfScope?: 'refuse' | 'delete' | 'keep';
  /** Stop once synced, as {@link mirrorOnce} does. */
  once?: boolean;
  /** Seconds after this replica's death until another takes over, and until its data reads as stale. Default 10. */
  ttl?: number;
  /** Milliseconds of silence after which a connection to the cluster counts as dead. Default 30,000; at least 2,000. */
  silenceTimeout?: number;
  /** Objects in each page of a list. Larger pages mean fewer requests, but take more memory. Default 100. */
  pageSize?: number;
  /** Each kind is listed and compared again at about this interval, in milliseconds. Default one hour. */
  verifyInterval?: number;
  logger?: Logger;
  /** Called as the first sync advances. */
  onProgress?: (progress: MirrorProgress) => void;
}

/** The progress of the first sync. */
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
  /** When the problem began, in RFC 3339, UTC. */
  since?: string;
}

/** The outcome of the first sync. */
export interface MirrorReport extends Omit<MirrorProgress, 'pending'> {
  /** The collections that are not current, such as those of a forbidden kind. */
  stale: Staleness[];
  /** The first hundred records that cannot be kept current. */
  problems: MirrorProblem[];
  /** The kinds that the mirror found but could not begin to record, as when it may not read them. They are not stale. */
  unrecorded: { kind: string; reason: string }[];
}

/** A running replica of the mirror. */
export interface Mirror extends AsyncDisposable {
  /**
   * Resolves once this replica leads and every kind has caught up or been refused. It stays pending on a standby. It
   * rejects as `done` does, or with `CLOSED` if the mirror is stopped first.
   */
  readonly synced: Promise<MirrorReport>;
  /** Resolves when the mirror has stopped. Rejects if retrying cannot help, as when the cluster is the wrong one. */
  readonly done: Promise<void>;
  /** Finishes the write in progress and hands over leadership. Call it before closing the registry or the clients. */
  stop(): Promise<void>;
}

/** What a running mirror was started with. It stays the same from one period of leadership to the next. */
export interface MirrorSetup {
  registry: Registry;
  clients: ClientSet;
  scope: ResolvedScope;
  options: MirrorOptions;
  /** Aborts when the work is to stop. */
  signal: AbortSignal;
  onSynced(report: MirrorReport): void;
}
