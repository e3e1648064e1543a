import type { Observable } from 'rxjs';
import { hasCode } from '../errors/index.ts';
import { printJson } from '../text/index.ts';
import type {
  ActivityOptions,
  CallOptions,
  ClientOptions,
  CoverageOptions,
  DeleteOptions,
  DiffOptions,
  GetOptions,
  HistoryOptions,
  ListOptions,
  PollOptions,
  PutOptions,
  ResolveOptions,
  SqlOptions,
  TimelineOptions,
  ViewOptions,
  WatchOptions,
  WhyOptions,
} from './options.ts';
import type { Scope, Selection, Value } from './selection.ts';
import { GatewayTransport } from './transport.ts';
import type {
  Activity,
  Coverage,
  Diff,
  Entry,
  KindStatus,
  ListResult,
  MirrorSummary,
  Report,
  SqlResult,
  Staleness,
  StateEvent,
  Status,
  StreamEvent,
  Timeline,
  Why,
} from './types.ts';
import { createView, type View } from './view.ts';
import { watch } from './watch.ts';

const LIST_PAGE = 5000;
const HISTORY_PAGE = 500;

/**
 * Reads one registry through a gateway. Values of built-in collections are typed by their path; for your own, name
 * the type, as in `client.list<Flag>('flag/shop')`.
 */
export class Client {
  readonly #transport: GatewayTransport;

  /** @internal */
  constructor(options: ClientOptions) {
    this.#transport = new GatewayTransport(options);
  }

  /** One record, or undefined if there is none. */
  async get<T = never, const K extends string | Scope = string | Scope>(
    key: K,
    options?: GetOptions,
  ): Promise<Entry<Value<T, K>> | undefined> {
    return this.#transport.json<Entry<Value<T, K>>>({ route: 'kv', selection: key, options }).catch(absent);
  }

  /** The records of a selection, all at one revision. */
  async list<T = never, const S extends Selection = Selection>(
    selection: S,
    options: ListOptions = {},
  ): Promise<ListResult<Value<T, S>>> {
    const fetchPage = (page: ListOptions): Promise<ListResult<Value<T, S>>> =>
      this.#transport.json({ route: 'list', selection, options: { ...page, limit: options.limit ?? LIST_PAGE } });
    const result = await fetchPage(options);
    while (result.next !== undefined && options.limit === undefined) {
      const page = await fetchPage({ ...options, rev: undefined, at: undefined, after: result.next });
      result.items.push(...page.items);
      result.invalid.push(...page.invalid);
      result.next = page.next;
    }
    return result;
  }

  /** Past changes, oldest first. Pages are fetched as they are consumed. */
  async *history<T = never, const S extends Selection = Selection>(
    selection: S,
    options: HistoryOptions = {},
  ): AsyncGenerator<StreamEvent<Value<T, S>>, void> {
    const query = { ...options };
    let wanted = options.limit ?? Infinity;
    while (wanted > 0) {
      const page = await this.#transport.json<{ items: StreamEvent<Value<T, S>>[]; next?: string }>({
        route: 'history',
        selection,
        options: { ...query, limit: Math.min(wanted, HISTORY_PAGE) },
      });
      yield* page.items;
      if (page.next === undefined) return;
      query.after = page.next;
      // A gap that is still open, or that marks the start of a trimmed history, does not count against the limit.
      wanted -= page.items.filter((event) => event.type !== 'gap' || (event.to !== undefined && !event.trimmed)).length;
    }
  }

  /**
   * Changes as they happen. The stream reconnects by cursor, and neither misses nor repeats an event. It fails only
   * when a retry cannot help, or with `ARCHIVE_UNAVAILABLE` if it must replay from an archive that cannot be reached.
   */
  watch<T = never, const S extends Selection = Selection>(
    selection: S,
    options?: WatchOptions & { initial?: false },
  ): Observable<StreamEvent<Value<T, S>>>;
  /** With `initial`, the stream also has the markers `synced` and `reset`. */
  watch<T = never, const S extends Selection = Selection>(
    selection: S,
    options: WatchOptions,
  ): Observable<StateEvent<Value<T, S>>>;
  watch(selection: Selection, options: WatchOptions = {}): Observable<StateEvent> {
    return watch(this.#transport, selection, options);
  }

  /** The records of a selection, kept current. */
  view<T = never, const S extends Selection = Selection>(
    selection: S,
    options?: ViewOptions & PollOptions,
  ): View<Value<T, S>> {
    return createView((resume) => watch(this.#transport, selection, { ...options, ...resume, initial: true }));
  }

  /** How a selection differs between two points. */
  diff<T = never, const S extends Selection = Selection>(
    selection: S,
    options: DiffOptions,
  ): Promise<Diff<Value<T, S>>> {
    return this.#transport.json({ route: 'diff', selection, options });
  }

  /** Counts of changes over time, with gaps and releases. */
  activity(selection: Selection, options: ActivityOptions): Promise<Activity> {
    return this.#transport.json({ route: 'activity', selection, options });
  }

  /** What is not known about a selection. Ask this before you take an empty answer to mean that there was nothing. */
  coverage(selection: Selection, options?: CoverageOptions): Promise<Coverage> {
    return this.#transport.json({ route: 'coverage', selection, options });
  }

  /** The mirrored collections of a selection whose mirror is behind or dead, or was at the time `at`. */
  async staleness(selection: Selection, options?: Omit<ResolveOptions, 'rev'>): Promise<Staleness[]> {
    return (await this.#transport.json<{ items: Staleness[] }>({ route: 'staleness', selection, options })).items;
  }

  /** The revision and cursor of `rev` or `at`, or else of the present. */
  resolve(options?: ResolveOptions): Promise<{ rev: number; cursor: string }> {
    return this.#transport.json({ route: 'position', options });
  }

  /**
   * When an object turned unwell, and which changes came before. `key` is any path that the object has had, in which a
   * `*` may stand for what it is filed under, or `namespace/NAME`. It fails with `NOT_FOUND` if history has no such object.
   */
  why(key: string | Scope, options?: WhyOptions): Promise<Why> {
    return this.#transport.json({ route: 'why', selection: key, options });
  }

  /** The health and the changes of an object, its pods and what it depends on, over time. `key` is as for `why`. */
  timeline(key: string | Scope, options?: TimelineOptions): Promise<Timeline> {
    return this.#transport.json({ route: 'timeline', selection: key, options });
  }

  /** Runs one SELECT over every cluster that the caller may use, or over this client's `cluster` if it names one. */
  sql<Row = Record<string, unknown>>(
    query: string,
    { secrets, everyCluster, ...options }: SqlOptions = {},
  ): Promise<SqlResult<Row>> {
    const headers = { 'content-type': 'application/json', ...(secrets === false && { 'annals-secrets': 'hide' }) };
    return this.#transport.json({
      route: 'sql',
      everyCluster,
      options,
      method: 'POST',
      body: printJson({ query }),
      headers,
    });
  }

  /** The Kubernetes kinds that the mirror has met, with their names and columns, and whether each is recorded. */
  async kinds(options?: CallOptions): Promise<KindStatus[]> {
    return (await this.#transport.json<{ items: KindStatus[] }>({ route: 'kinds', options })).items;
  }

  /** The registry's state and collections, and what this caller may do. */
  status(options?: CallOptions): Promise<Status> {
    return this.#transport.json({ route: 'status', options });
  }

  /** Whether a mirror has run, and what it records. */
  mirror(options?: CallOptions): Promise<MirrorSummary> {
    return this.#transport.json({ route: 'mirror', options });
  }

  /** The state of etcd, the journal and the consumers. It fails with `FORBIDDEN` unless the caller may read every path. */
  report(options?: CallOptions): Promise<Report> {
    return this.#transport.json({ route: 'report', options });
  }

  /** Writes one record. The request is never retried. */
  async put<T = never, const K extends string | Scope = string | Scope>(
    key: K,
    value: NoInfer<Value<T, K>>,
    options?: PutOptions,
  ): Promise<Entry<Value<T, K>>> {
    const [body, headers] = [printJson(value), { 'content-type': 'application/json' }];
    return this.#transport.json({ route: 'kv', selection: key, options, method: 'PUT', body, headers });
  }

  /** Deletes one record. An absent record gives `NOT_FOUND`, or undefined with `force`. It is never retried. */
  async delete(key: string | Scope, options?: DeleteOptions): Promise<{ key: string; rev: number } | undefined> {
    return this.#transport.json({ route: 'kv', selection: key, options, method: 'DELETE' });
  }
}

/** A 404 that names a field is about the request's cluster or route, not about the record. */
function absent(error: unknown): undefined {
  if (hasCode(error, 'NOT_FOUND') && !(error as { field?: string }).field) return undefined;
  throw error;
}

/** A client of the gateway at `baseUrl`. It connects only when asked for something. */
export function createClient(options: ClientOptions): Client {
  return new Client(options);
}
