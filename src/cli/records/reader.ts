import { once } from '../../async/index.ts';
import type { Entry, Status } from '../../client/types.ts';
import type { Interval, KindStatus, MirrorSummary, MissingNamespace } from '../../events/index.ts';
import type { ExamineOptions, Timeline, Why, WhyOptions } from '../../insight/index.ts';
import { listKinds } from '../../insight/kinds.ts';
import { mirrorSummary } from '../../insight/mirror.ts';
import { missingNamespace } from '../../insight/namespaces.ts';
import type { Selection } from '../../keys/index.ts';
import type * as store from '../../store/index.ts';

/** A label selector and conditions. They are text, because a function could not be sent to a gateway. */
export interface TextQuery {
  labels?: string | undefined;
  where?: string[];
}

/** The options of one of the registry's reads, with a query that is text. */
export type Asked<Options> = Omit<Options, 'labels' | 'where'> & TextQuery;

/** What a watch reports beside its events. */
export interface WatchListener {
  /** The starting point is fixed, so no later change can be missed. */
  onReady(): void;
  /** The connection was lost, with when and why, or it is live again. It may be told the same state twice. */
  onConnection(loss: { since: string; reason: string | undefined } | undefined): void;
}

/** What is not known about a selection. */
interface Blindness {
  unrecorded: store.Unrecorded[];
  /** Set if the user may see only these paths of the selection. */
  visible?: string[] | undefined;
}

/** The operator's report, or for a user who may not see that, the gateway's status. */
type Report = { full: store.RegistryStatus; endpoints: readonly string[] } | { limited: Status };

/**
 * All that the reading commands ask of a registry. They get the same answers whether it is reached in etcd or through
 * a gateway, so each command is written once. A method without a comment is as the registry's of that name.
 */
export interface Reader {
  collections(): Promise<store.CollectionInfo[]>;
  /** Fails with `INVALID` unless the path is that of one record. */
  checkKey(path: string): Promise<unknown>;
  get(path: string, options: store.ReadOptions): Promise<Entry | undefined>;
  list(selection: Selection, options: Asked<store.ListOptions>): Promise<store.ListResult>;
  scan(selection: Selection, options: Asked<store.ScanOptions>): store.Scan;
  history(selection: Selection, options: Asked<store.HistoryOptions>): AsyncIterable<store.StreamEvent>;
  /** Gives each revision's events together, and reads no faster than they are taken. */
  watch(
    selection: Selection,
    options: Asked<store.WatchOptions>,
    listener: WatchListener,
  ): AsyncIterable<readonly store.StateEvent[]>;
  diff(selection: Selection, options: Asked<store.DiffOptions>): Promise<store.Diff>;
  resolve(options: store.ReadOptions): Promise<{ rev: number; cursor: string }>;
  staleness(selection: Selection, options?: store.CallOptions & { at?: Date }): Promise<store.Staleness[]>;
  coverage(selection: Selection, options: store.UnrecordedOptions): Promise<Blindness>;
  unnamed(options: Omit<store.UnrecordedOptions, 'at' | 'kind'>): Promise<Interval[] | undefined>;
  /** Undefined if the namespace was there, or may have been. */
  missingNamespace(name: string, options: Pick<ExamineOptions, 'at' | 'signal'>): Promise<MissingNamespace | undefined>;
  /** The kinds that the mirror has met. They are read only once. */
  kinds(): Promise<KindStatus[]>;
  mirror(): Promise<MirrorSummary>;
  report(): Promise<Report>;
  why(path: string, options: Omit<WhyOptions, 'access'>): Promise<Why>;
  timeline(path: string, options: Omit<ExamineOptions, 'access'>): Promise<Timeline>;
}

async function* watch(
  registry: store.Registry,
  ...[selection, options, listener]: Parameters<Reader['watch']>
): AsyncGenerator<readonly store.StateEvent[]> {
  const connection = registry.status$.subscribe(({ state, since, reason }) =>
    listener.onConnection(state === 'stale' ? { since, reason } : undefined),
  );
  const watcher = registry.watch(selection, options).byRevision();
  // A failure to start is ignored here, because the iteration throws the same error.
  watcher.ready.then(
    () => listener.onReady(),
    () => {},
  );
  try {
    yield* watcher;
  } finally {
    connection.unsubscribe();
  }
}

/** Reads a registry in etcd. `signal` ends the calls that take none of their own. */
export function readerOf(registry: store.Registry, signal: AbortSignal): Reader {
  const insight = (): Promise<typeof import('../../insight/index.ts')> => import('../../insight/index.ts');
  return {
    collections: () => registry.collections({ signal }),
    checkKey: (path) => registry.key(path, { signal }),
    get: (path, options) => registry.get(path, options),
    list: (selection, options) => registry.list(selection, options),
    scan: (selection, options) => registry.scan(selection, options),
    history: (selection, options) => registry.history(selection, options),
    watch: (...args) => watch(registry, ...args),
    diff: (selection, options) => registry.diff(selection, options),
    resolve: (options) => registry.resolve(options),
    staleness: (selection, options) => registry.staleness(selection, options),
    coverage: async (selection, options) => ({ unrecorded: await registry.unrecorded(selection, options) }),
    unnamed: (options) => registry.unnamed(options),
    missingNamespace: (name, options) => missingNamespace(registry, name, options),
    kinds: once(() => listKinds(registry, { signal })),
    mirror: () => mirrorSummary(registry, { signal }),
    report: async () => ({ full: await registry.status({ signal }), endpoints: registry.internals.endpoints }),
    why: async (path, options) => (await insight()).why(registry, path, options),
    timeline: async (path, options) => (await insight()).timeline(registry, path, options),
  };
}
