import type { Freshness, Point } from './types.ts';

/** Headers to send with every request. */
export type HeaderValues = Readonly<Record<string, string>> | Headers;

/** What `createClient` takes. */
export interface ClientOptions {
  /** The gateway's address, with any sub-path. In a browser it may be relative. */
  baseUrl: string | URL;
  /** One of several clusters that the gateway serves. Default: the first that the caller may read. */
  cluster?: string;
  /** A function is called before every request and every reconnection, so it can renew a token. */
  headers?: HeaderValues | (() => HeaderValues | Promise<HeaderValues>);
  /** Whether to send cookies, as for `fetch`. */
  credentials?: 'omit' | 'same-origin' | 'include';
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

/** What every call takes. */
export interface CallOptions {
  signal?: AbortSignal;
}

/** Asks for values that are safe to display. */
export interface MaskOptions {
  /** Where the caller is shown a credential, also give the value with a placeholder for it, under `masked`. */
  masked?: boolean;
}

/** Trims values. */
export interface FieldOptions extends MaskOptions {
  /** Return only these parts of each value, such as `status.phase`. The value's type does not show this. */
  fields?: readonly string[];
}

/** What `get` takes. Give at most one of `rev` and `at`. */
export interface GetOptions extends CallOptions, FieldOptions {
  /** Read as of this revision. */
  rev?: number;
  /** Read as of this time. */
  at?: Date;
}

/** Narrows a selection by path. */
export interface ExceptOptions {
  /** Paths whose records are left out, such as `resource/Event`. */
  except?: readonly string[];
}

/** Narrows a selection by value. */
export interface QueryOptions extends FieldOptions, ExceptOptions {
  /** A Kubernetes label selector. */
  labels?: string;
  /** Conditions such as `status.phase=Running`, all of which must hold. */
  where?: string | readonly string[];
}

/** What `view` takes. */
export interface ViewOptions extends QueryOptions {
  /** Include aliases even where the selection does not fix the Service. */
  aliases?: boolean;
}

/** What `list` takes. */
export interface ListOptions extends GetOptions, ViewOptions {
  /** Fetch one page of at most this many. Without it, all pages are fetched. */
  limit?: number;
  /** The `next` of the previous page. */
  after?: string;
}

/** What `history` takes. */
export interface HistoryOptions extends CallOptions, QueryOptions {
  /** Only changes after this revision, or from this time on. */
  since?: Point;
  until?: Point;
  /** Continue from this cursor, in the direction of reading. */
  after?: string;
  /** Only changes by this actor or Kubernetes field manager. */
  by?: string;
  /** Only changes with all these words in their path, author, reason, release or changed fields. Quotes are exact. */
  search?: string;
  /** Newest first. */
  reverse?: boolean;
  limit?: number;
  /** For one key: also give the changes under the paths that the record moved from and to. Default true. */
  follow?: boolean;
}

/** What `diff` takes. */
export interface DiffOptions extends CallOptions, Omit<QueryOptions, 'fields'> {
  from: Point;
  /** Default: now. */
  to?: Point;
}

/** What `resolve` takes. Give at most one of `rev` and `at`. */
export type ResolveOptions = Omit<GetOptions, keyof FieldOptions>;

/** What `coverage` takes: one moment, or an interval, or neither for the present. */
export interface CoverageOptions extends ResolveOptions {
  /** Only one of the kinds that share a collection, such as `jobs.batch`. */
  kind?: string;
  /** 0 stands for all that was recorded. */
  since?: Point;
  until?: Point;
}

/** What `activity` takes. */
export interface ActivityOptions extends CallOptions, ExceptOptions {
  since: Date;
  until?: Date;
  /** The seconds in a bucket. Default 60. */
  step?: number;
}

/** What `why` takes. */
export interface WhyOptions extends CallOptions {
  /** The moment to ask about. Default: now. */
  at?: Point;
  /** Examine everything from this point on. By default, that is from an hour before the trouble began. */
  since?: Point;
}

/** What `timeline` takes. */
export interface TimelineOptions extends CallOptions {
  /** Where the timeline ends. Default: now. */
  at?: Point;
  /** Where it starts. Default: an hour before its end. */
  since?: Point;
  /** The most pods that get a lane, up to 2,000. Default 50. */
  pods?: number;
}

/** Lets a watch or a view do without a lasting connection. */
export interface PollOptions {
  /**
   * Connect only to catch up, and wait this many milliseconds before doing so again. A function is asked several
   * times a second, and returns undefined to stay connected.
   */
  poll?: number | (() => number | undefined);
}

/** What `watch` takes. With none of `initial`, `after` and `rev` it delivers what happens once it is connected. */
export interface WatchOptions extends CallOptions, ViewOptions, PollOptions {
  /** Begin with the current state. With `after`, do so only if that cursor cannot be continued, after a `reset`. */
  initial?: boolean;
  /** Continue from this cursor. */
  after?: string;
  /** Deliver everything after this revision. */
  rev?: number;
  /** Called once connected, and whenever the stream turns live or stale. A lost connection is stale. */
  onStatus?: (status: Freshness) => void;
  /** Called between reads from the connection. While its promise is pending, no more events are read. */
  pace?: () => Promise<void> | undefined;
}

/** What every write takes. */
export interface WriteOptions extends CallOptions {
  /** Only if the entry is at this revision. 0 means absent. */
  rev?: number;
  reason?: string;
}

/** What `put` takes. */
export interface PutOptions extends WriteOptions {
  /** The record's minimum lifetime, in seconds. */
  ttl?: number;
}

/** What `delete` takes. */
export interface DeleteOptions extends WriteOptions {
  /** Succeed if the record is absent. Refused together with `rev`. */
  force?: boolean;
}

/** What `sql` takes. */
export interface SqlOptions extends CallOptions {
  /** Ask as of this point: `records` and `containers` are as they were then, and history ends there. */
  at?: Point | undefined;
  /** `changes`, `events` and `gaps` begin and end at these points. */
  since?: Point | undefined;
  until?: Point | undefined;
  /** The zone in which the query's dates and days are meant, such as `Europe/Paris`. Default `UTC`. */
  timeZone?: string | undefined;
  /** With false, secret values are null even if the caller may see them. */
  secrets?: boolean | undefined;
  /** Ask every cluster that the caller may use, even if the client names one. */
  everyCluster?: boolean | undefined;
}
