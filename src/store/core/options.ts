import type { Registry as MetricsRegistry } from 'prom-client';
import type { Cause, ChangeEvidence, Interval } from '../../events/index.ts';
import type { Filter } from '../../keys/index.ts';
import type { QueryOptions } from '../../query/index.ts';

/** Where the registry reports what it does. pino and `console` fit. Values are never logged. */
export type Logger = Record<'debug' | 'info' | 'warn' | 'error', (facts: object, message: string) => void>;

/** Each of the authority, the certificate and its key is given either as PEM text or as a file. */
export interface TlsOptions {
  ca?: string | Buffer;
  cert?: string | Buffer;
  key?: string | Buffer;
  /** Paths of PEM files. They are read again for each new connection to etcd. */
  caFile?: string;
  certFile?: string;
  keyFile?: string;
  /** The name to expect in the server's certificate, when it is not the endpoint's host. */
  serverName?: string;
}

/** What `connect` takes. A setting that is left out comes from the environment variable named beside it. */
export interface ConnectOptions {
  /** etcd's client URLs. `ANNALS_ENDPOINTS`, comma-separated. There is no default. */
  endpoints?: string | readonly string[];
  /** `ANNALS_PREFIX`. Default `/annals`. */
  prefix?: string;
  /** Recorded with each write. `ANNALS_ACTOR`. Default user@host. */
  actor?: string;
  /** `ANNALS_CA_FILE`, `ANNALS_CERT_FILE`, `ANNALS_KEY_FILE`. */
  tls?: TlsOptions;
  /** An etcd user. `ANNALS_USERNAME`, `ANNALS_PASSWORD`. */
  auth?: { username: string; password: string };
  /** Keys from `annals keygen`. The first encrypts; all decrypt. `ANNALS_KEYRING`, or `ANNALS_KEYRING_FILE`. */
  keyring?: string | readonly string[];
  /** Milliseconds that a call waits for etcd. `ANNALS_TIMEOUT`. Default 15,000. */
  timeout?: number;
  /** Milliseconds that `connect` itself waits. Default 3,000. */
  connectTimeout?: number;
  /**
   * Whether to stand for keeper of the journal. With true, the connection stands at once, and with false never. By
   * default it stands once it has been writing for a second, or has written a lot.
   */
  keeper?: boolean;
  /** Refuse writes, and write no bookkeeping either. */
  readOnly?: boolean;
  /** Collections whose own schemas and upgrades apply when a path or a selection across collections names them. */
  collections?: readonly Filter[];
  logger?: Logger;
  /** A prom-client registry to publish metrics in. */
  metrics?: MetricsRegistry;
  /** Aborting it closes the registry. */
  signal?: AbortSignal;
}

/** What every call takes. */
export interface CallOptions {
  signal?: AbortSignal;
}

/** A point in the past. Give at most one of the two. */
export interface ReadOptions extends CallOptions {
  /** Read as of this revision. */
  rev?: number;
  /** Read as of this time. */
  at?: Date;
}

/** What `scan` takes. */
export interface ScanOptions<T = unknown> extends ReadOptions, QueryOptions<T> {
  /** The `next` of the page before. */
  after?: string;
  /** Include aliases even where the selection does not fix the Service. */
  aliases?: boolean;
}

/** What `list` takes. */
export interface ListOptions<T = unknown> extends ScanOptions<T> {
  limit?: number;
}

/** What `watch` takes. With none of these it delivers what happens after `ready`. */
export interface WatchOptions<T = unknown> extends CallOptions, QueryOptions<T> {
  /** Begin with the current state. With `after`, do so only if that cursor cannot be continued, after a `reset`. */
  initial?: boolean;
  /** Continue from this cursor. */
  after?: string;
  /** Deliver everything after this revision. 0 is the start of history. */
  rev?: number;
  /** Include aliases even where the selection does not fix the Service. */
  aliases?: boolean;
}

/** What `history` takes. With no start it begins at the oldest change that is retained, after a gap if any was dropped. */
export interface HistoryOptions<T = unknown> extends CallOptions, QueryOptions<T> {
  /** Only changes after this revision, or from this time on. */
  since?: number | Date;
  /** Only changes up to this revision or time. */
  until?: number | Date;
  /** Continue from this cursor, in the direction of reading. */
  after?: string;
  /** Only changes by this user, impersonator, actor or Kubernetes field manager. */
  by?: string;
  /** Newest first. */
  reverse?: boolean;
  limit?: number;
  /** For one key: also give the changes under the paths that the record moved from and to. Default true. */
  follow?: boolean;
}

/** Proof of leadership. A write that carries it lands only while that leadership lasts. */
export interface Fence {
  /** Higher for each later leader, for fencing in other systems. */
  readonly token: number;
  readonly key: string;
  readonly lease: string;
}

/** For writers that copy from another system, as the mirror does. All of it shows on the event. */
export interface Origin {
  cause?: Exclude<Cause, 'expiry' | 'outside'>;
  /** Makes a record of a built-in collection read-only to writes that name no owner. */
  owner?: string;
  manager?: string;
  release?: string;
  /** The change was deduced, and happened within this interval. */
  inferred?: Interval;
  /** The record is new to the registry, but what it describes was there before. */
  firstSeen?: true;
  /** What is needed to find the request that made the change. It does not show on the event. */
  evidence?: ChangeEvidence;
  /** See `authored` of an entry. It does not show on the event. */
  authored?: string[];
  aliasOf?: string;
  movedFrom?: string;
  movedTo?: string;
  /** The value changed as it moved. This tells so even once the values are purged. It does not show on the event. */
  alsoChanged?: true;
}

/** Who changes something, and why. */
export interface Attribution {
  reason?: string;
  /** Recorded in place of the connection's actor. */
  actor?: string;
  origin?: Origin;
}

/** What every change takes. */
export interface ChangeOptions extends CallOptions, Attribution {
  /** Fail with `FENCED` unless this leadership still holds when the write commits. */
  fence?: Fence;
}

/** When a change may go ahead. */
export interface Conditions {
  /** Only if the entry is at this revision. 0 means absent. */
  rev?: number;
  /** Waive the checks that the record exists, or does not, and is of no newer version. Refused together with `rev`. */
  force?: boolean;
}

/** How a value is kept. */
export interface StorageOptions {
  /** Seconds that the record lives at least, from the call. A `put` without it clears it. */
  ttl?: number;
  /** Overrides the collection's setting. Only a write with an `origin.owner` may turn encryption off. */
  encrypt?: boolean;
}

/** What `create`, `replace`, `put` and `update` take. */
export interface WriteOptions extends ChangeOptions, Conditions, StorageOptions {}

/** What `delete` takes. */
export interface DeleteOptions extends ChangeOptions, Conditions {
  /** For a namespace, service or deployment: first delete everything under it. */
  cascade?: boolean;
}

/** What `deleteAll` takes. */
export interface DeleteAllOptions<T = unknown> extends ChangeOptions, QueryOptions<T> {
  /** Counts the records deleted so far. */
  onProgress?: (progress: { done: number }) => void;
}

/** What `transaction` takes. */
export interface TransactionOptions extends ChangeOptions {
  /** Told the revision in which the writes landed. */
  onCommit?: (rev: number) => void;
}
