import { hostname } from 'node:os';
import type { Observable } from 'rxjs';
import { abortable, onAbort } from '../async/index.ts';
import { AnnalsError } from '../errors/index.ts';
import type {
  Diff,
  Entry,
  Interval,
  ListResult,
  Staleness,
  StateEvent,
  StreamEvent,
  Unrecorded,
} from '../events/index.ts';
import type { Key, Selection, ValueOf } from '../keys/index.ts';
import { checkIntended } from '../query/index.ts';
import type { CompactOptions, CompactReport } from './admin/compact.ts';
import type { PurgeOptions, PurgeReport } from './admin/purge.ts';
import type { RegistryStatus } from './admin/status.ts';
import type {
  Export,
  ExportOptions,
  ExportSummary,
  ImportOptions,
  ImportSource,
  RecoverOptions,
  RecoveryReport,
  TransferSummary,
} from './admin/transfer/types.ts';
import type { VerifyOptions } from './admin/verify/inspect.ts';
import type { VerifyReport } from './admin/verify/verify.ts';
import { type CollectionInfo, isBuiltIn } from './core/catalog/catalog.ts';
import { formatCursor } from './core/cursor.ts';
import { campaign, type CampaignOptions, type Leadership } from './core/election/election.ts';
import type { Session } from './core/election/session.ts';
import type {
  CallOptions,
  ChangeOptions,
  ConnectOptions,
  DeleteAllOptions,
  DeleteOptions,
  Fence,
  HistoryOptions,
  ListOptions,
  ReadOptions,
  ScanOptions,
  TransactionOptions,
  WatchOptions,
  WriteOptions,
} from './core/options.ts';
import { Selector } from './core/selector.ts';
import { type Engine, type Internals, openEngine } from './engine.ts';
import type { Journal } from './journal/journal.ts';
import { consume, type ConsumeOptions, type Consumer, type Handler } from './live/consume/consumer.ts';
import type { Fold } from './live/consume/fold.ts';
import { project, type Projection, type ProjectOptions } from './live/consume/projection.ts';
import { type ConsumerStatus, consumerStatuses, removeConsumer } from './live/consume/status.ts';
import { startController } from './live/controller/controller.ts';
import { controllerStatuses, removeController } from './live/controller/state.ts';
import type { Controller, ControllerOptions, ControllerStatus, Reconcile } from './live/controller/types.ts';
import { GuardedObservable } from './live/guarded.ts';
import type { ConnectionStatus } from './live/health.ts';
import { LiveRegistration, type RegisterOptions, type Registration } from './live/registration.ts';
import { View, type ViewOptions } from './live/view/view.ts';
import { Watcher } from './live/watch/watcher.ts';
import type { DiffOptions } from './records/compare/diff.ts';
import type { RestoreOptions, RestoreReport } from './records/compare/restore.ts';
import type { Notes } from './records/notes.ts';
import { type Scan, scan } from './records/read/list.ts';
import { stalenessOf } from './records/read/outages.ts';
import { unnamedIn } from './records/read/unnamed.ts';
import { unrecordedIn, type UnrecordedOptions } from './records/read/unrecorded.ts';
import { deleteOne } from './records/write/delete.ts';
import type { Transaction } from './records/write/transaction.ts';

/** A record that was deleted, and the revision in which it was. */
export interface Deletion {
  key: string;
  rev: number;
}

/** What `campaign` and `lock` take for a record. */
export interface LeaderOptions<Input> extends CampaignOptions {
  /** What the record holds while this process leads. Default `{ hostname, pid }`. */
  value?: Input;
}

/** Connects to etcd. Fails within `connectTimeout` if none answers; it never starts one. */
export async function connect(options: ConnectOptions = {}): Promise<Registry> {
  const engine = await openEngine(options);
  const release = onAbort(options.signal, () => void engine.close());
  onAbort(engine.closing, release);
  return new Registry(engine);
}

/**
 * Imports a whole export into an empty prefix, or one made `after` a cursor into a prefix that has only been imported
 * into, up to that cursor. History keeps its revisions, so old cursors stay valid. The file is checked to its end before
 * anything is written. If it is interrupted, `connect` refuses the prefix until it has been run again.
 */
export async function importRegistry(source: ImportSource, options: ImportOptions = {}): Promise<TransferSummary> {
  if (options.readOnly) throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot import.');
  const { runImport } = await import('./admin/transfer/import.ts');
  const engine = await openEngine({ ...options, keeper: false }, true);
  return runImport(engine, source, options).finally(() => engine.close());
}

/**
 * Rebuilds a registry in an empty prefix from its archive alone: its records, collections and notes as they were at the
 * archive's end. Its history and old cursors work as before, and it goes on using the archive. If this is interrupted,
 * `connect` refuses the prefix until it has been run again.
 */
export async function recoverRegistry(location: string, options: RecoverOptions = {}): Promise<RecoveryReport> {
  if (options.readOnly) throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot recover a registry.');
  const { recover } = await import('./admin/transfer/recover.ts');
  const engine = await openEngine({ ...options, keeper: false }, true);
  return recover(engine, location, options).finally(() => engine.close());
}

/** One connection to the registry under one prefix. Wherever it takes a key or a selection, it also takes a path. */
export class Registry implements AsyncDisposable {
  /** The etcd prefix. */
  readonly prefix: string;
  /** Maintenance of the history: its size, retention and sealing. */
  readonly journal: Journal;
  /** Bookkeeping that makes no events. */
  readonly notes: Notes;
  /** The current status, then each change. It turns stale within 10 s of a frozen member or a lost quorum. */
  readonly status$: Observable<ConnectionStatus>;
  readonly #engine: Engine;

  /** @internal */
  constructor(engine: Engine) {
    this.#engine = engine;
    this.prefix = engine.settings.prefix;
    this.journal = engine.journal;
    this.notes = engine.notes;
    this.status$ = new GuardedObservable(engine.logger, (subscriber) => engine.status$.subscribe(subscriber));
  }

  /** @internal */
  get engine(): Engine {
    this.#engine.closing.throwIfAborted();
    return this.#engine;
  }

  /** @internal For the other layers of Annals. */
  get internals(): Internals {
    return this.engine;
  }

  /** The record now, or as of `rev` or `at`. Linearizable. Fails if it is there but cannot be read. */
  async get<T = unknown>(key: Key<T, unknown> | string, options: ReadOptions = {}): Promise<Entry<T> | undefined> {
    return (await this.engine.records.get(key, options, true)) as Entry<T> | undefined;
  }

  /** The selected records at one revision, in path order. A record that cannot be read is named under `invalid`. */
  async list<S extends Selection>(
    selection: S,
    options: ListOptions<ValueOf<S>> = {},
  ): Promise<ListResult<ValueOf<S>>> {
    return (await this.engine.list(selection, options as ListOptions)) as ListResult<ValueOf<S>>;
  }

  /** As `list`, streamed in bounded memory. */
  scan<S extends Selection>(selection: S, options: ScanOptions<ValueOf<S>> = {}): Scan<ValueOf<S>> {
    return scan(this.engine, selection, options as ScanOptions) as Scan<ValueOf<S>>;
  }

  /** Writes a record that must be absent, or fails with `ALREADY_EXISTS`. */
  async create<T = unknown, Input = T>(
    key: Key<T, Input> | string,
    value: NoInfer<Input>,
    options: WriteOptions = {},
  ): Promise<Entry<T>> {
    return (await this.engine.writes.write('create', key, value, options)) as Entry<T>;
  }

  /** Writes a record that must exist, or fails with `NOT_FOUND`. */
  async replace<T = unknown, Input = T>(
    key: Key<T, Input> | string,
    value: NoInfer<Input>,
    options: WriteOptions = {},
  ): Promise<Entry<T>> {
    return (await this.engine.writes.write('replace', key, value, options)) as Entry<T>;
  }

  /**
   * Writes a record. Like every write it is applied exactly once, and in call order with others to the same key. Without
   * `force`, it refuses to overwrite a record of a newer version of its collection.
   */
  async put<T = unknown, Input = T>(
    key: Key<T, Input> | string,
    value: NoInfer<Input>,
    options: WriteOptions = {},
  ): Promise<Entry<T>> {
    return (await this.engine.writes.write('put', key, value, options)) as Entry<T>;
  }

  /**
   * Maps a record's value under compare-and-set, calling `change` again if another writer got in between. It keeps the
   * TTL, and fields that this schema does not know.
   */
  update<T = unknown, Input = T>(
    key: Key<T, Input> | string,
    change: (value: NoInfer<T>) => NoInfer<Input> | Promise<NoInfer<Input>>,
    options?: WriteOptions & { force?: false },
  ): Promise<Entry<T>>;
  /** With `force` the record may be absent, and `change` is then given undefined. */
  update<T = unknown, Input = T>(
    key: Key<T, Input> | string,
    change: (value: NoInfer<T> | undefined) => NoInfer<Input> | Promise<NoInfer<Input>>,
    options: WriteOptions,
  ): Promise<Entry<T>>;
  async update(key: Key | string, change: (value: unknown) => unknown, options: WriteOptions = {}): Promise<Entry> {
    return this.engine.writes.update(key, change, options);
  }

  /** Starts a record's TTL, or the `ttl` given in seconds, afresh. Watchers see an update with the same value. */
  async touch<T = unknown>(
    key: Key<T, unknown> | string,
    options: ChangeOptions & { ttl?: number } = {},
  ): Promise<Entry<T>> {
    return (await this.engine.writes.update(key, (value) => value, options, true)) as Entry<T>;
  }

  /** Deletes one record. If it is absent, the call fails with `NOT_FOUND`, or with `force` gives `undefined`. */
  async delete(key: Key | string, options: DeleteOptions = {}): Promise<Deletion | undefined> {
    const entry = await deleteOne(this.engine, key, options);
    return entry && { key: entry.key, rev: entry.rev };
  }

  /**
   * Deletes the selected records, a hundred to a revision, each as an event. Returns how many. Like `restore` and
   * `purge` it refuses an empty path, `where` or `labels`, which is what an unset variable gives. `'*'` is every record.
   */
  async deleteAll<S extends Selection>(selection: S, options: DeleteAllOptions<ValueOf<S>> = {}): Promise<number> {
    checkIntended(selection, options);
    return this.engine.deleteAll(selection, options as DeleteAllOptions);
  }

  /** Runs `work` serializably, and lands its writes in one revision. It is run again if what it read has changed. */
  async transaction<R>(work: (tx: Transaction) => R | Promise<R>, options: TransactionOptions = {}): Promise<R> {
    return this.engine.transact(work, options);
  }

  /** The selection's changes as they happen. Nothing is read until someone subscribes or iterates. */
  watch<S extends Selection>(
    selection: S,
    options?: WatchOptions<ValueOf<S>> & { initial?: false },
  ): Watcher<StreamEvent<ValueOf<S>>>;
  /** With `initial`, the stream also has the markers `synced` and `reset`. */
  watch<S extends Selection>(selection: S, options: WatchOptions<ValueOf<S>>): Watcher<StateEvent<ValueOf<S>>>;
  watch(selection: Selection, options: WatchOptions<never> = {}): Watcher<StateEvent> | Watcher<StreamEvent> {
    return Watcher.of(this.engine, selection, options as WatchOptions);
  }

  /** A live copy of the selection in memory, with synchronous reads. Resolves once it holds the current state. */
  async view<S extends Selection, Index extends string = never>(
    selection: S,
    options: ViewOptions<ValueOf<S>, Index> = {},
  ): Promise<View<ValueOf<S>, Index>> {
    return (await View.open(this.engine, selection, options as ViewOptions)) as View<ValueOf<S>, Index>;
  }

  /** Hands each event to `handler` at least once and in order, in one replica at a time, from a stored cursor. */
  async consume<S extends Selection>(
    name: string,
    selection: S,
    handler: Handler<ValueOf<S>>,
    options: ConsumeOptions<ValueOf<S>> = {},
  ): Promise<Consumer> {
    return consume(this.engine, name, selection, handler as Handler, options as ConsumeOptions);
  }

  /** Folds the selection's events into other records. Output and cursor commit together, so each counts exactly once. */
  async project<S extends Selection>(
    name: string,
    selection: S,
    fold: Fold<ValueOf<S>>,
    options: ProjectOptions<ValueOf<S>>,
  ): Promise<Projection> {
    return project(this.engine, name, selection, fold as Fold, options as ProjectOptions);
  }

  /** Each consumer and projection, with its lag and what it is stuck on. */
  async consumers(options: CallOptions = {}): Promise<ConsumerStatus[]> {
    return consumerStatuses(this.engine, options);
  }

  /** Forgets the cursor of a consumer or projection that no longer runs. A projection's output stays. */
  async removeConsumer(name: string, options: CallOptions = {}): Promise<void> {
    return removeConsumer(this.engine, name, options);
  }

  /**
   * Calls `reconcile` with the current entry of each selected object, until the call succeeds: at the start, after each
   * change, and once the object is gone. A move is not a delete. One replica of a name is active at a time.
   */
  async controller<S extends Selection, const R extends readonly unknown[] = []>(
    name: string,
    selection: S,
    reconcile: Reconcile<ValueOf<S>>,
    options: ControllerOptions<ValueOf<S>, R> = {},
  ): Promise<Controller> {
    return startController(
      this.engine,
      name,
      selection,
      reconcile as Reconcile,
      options as unknown as ControllerOptions,
    );
  }

  /** Each controller, with the depth of its queue and the objects that it fails on. */
  async controllers(options: CallOptions = {}): Promise<ControllerStatus[]> {
    return controllerStatuses(this.engine, options);
  }

  /** Forgets a controller that no longer runs, along with the deletes that it has yet to reconcile. */
  async removeController(name: string, options: CallOptions = {}): Promise<void> {
    return removeController(this.engine, name, options);
  }

  /** The selection's past changes, oldest first. */
  history<S extends Selection>(
    selection: S,
    options: HistoryOptions<ValueOf<S>> = {},
  ): AsyncIterable<StreamEvent<ValueOf<S>>> {
    return this.engine.history.read(selection, options as HistoryOptions) as AsyncIterable<StreamEvent<ValueOf<S>>>;
  }

  /** The records added, removed and changed between two points, field by field. */
  async diff<S extends Selection>(selection: S, options: DiffOptions<ValueOf<S>>): Promise<Diff<ValueOf<S>>> {
    const { diff } = await import('./records/compare/diff.ts');
    return (await diff(this.engine, selection, options as DiffOptions)) as Diff<ValueOf<S>>;
  }

  /**
   * Returns the selected records to an earlier point, as new events, a hundred to a revision. It fails with `CONFLICT`
   * rather than overwrite a write made meanwhile, and can be run again. Mirrored records are `REFUSED`.
   */
  async restore<S extends Selection>(
    selection: S,
    options: RestoreOptions<ValueOf<S>>,
  ): Promise<RestoreReport<ValueOf<S>>> {
    const { restore } = await import('./records/compare/restore.ts');
    return (await restore(this.engine, selection, options as RestoreOptions)) as RestoreReport<ValueOf<S>>;
  }

  /**
   * Removes the selected records' past values from all that the registry serves, and records that as a `gap`. It
   * reaches deleted records too. With `labels` or `where`, it removes only the values that meet them.
   */
  async purge<S extends Selection>(selection: S, options: PurgeOptions<ValueOf<S>> = {}): Promise<PurgeReport> {
    return (await import('./admin/purge.ts')).purge(this.engine, selection, options as PurgeOptions);
  }

  /** Writes a record and keeps it for as long as this process lives, registering again after an outage. */
  async register<Input = unknown>(
    key: Key<unknown, Input> | string,
    value: NoInfer<Input>,
    options: RegisterOptions = {},
  ): Promise<Registration<Input>> {
    return LiveRegistration.start(this.engine, await this.key(key, options), value, options);
  }

  /** Waits until this process is the one holder of a key, usually `key.process(kind, hostname, pid, true)`. */
  async campaign<Input = unknown>(
    key: Key<unknown, Input> | string,
    options: LeaderOptions<NoInfer<Input>> = {},
  ): Promise<Leadership> {
    const { engine } = this;
    const seat = await this.key(key, options);
    const value = engine.codec.validate(seat, options.value ?? { hostname: hostname(), pid: process.pid });
    const take = ({ lease, ttl }: Session): Promise<unknown> =>
      engine.writes.write('create', seat, value, { ttl }, lease);
    const leave = (fence: Fence, signal: AbortSignal): Promise<unknown> =>
      engine.writes.write('delete', seat, undefined, { fence, signal });
    return campaign(engine, { key: engine.layout.keyOf(seat.path), take, leave }, options);
  }

  /** Runs `work` as the one holder of a key, and lets go when it ends. Pass the fence to the writes that it makes. */
  async lock<R, Input = unknown>(
    key: Key<unknown, Input> | string,
    work: (leadership: Leadership) => R | Promise<R>,
    options?: LeaderOptions<NoInfer<Input>>,
  ): Promise<R> {
    await using leadership = await this.campaign(key, options);
    return await work(leadership);
  }

  /** The key that a full path names, in a built-in or a stored collection. */
  async key(path: Key | string, { signal }: CallOptions = {}): Promise<Key> {
    return this.engine.catalog.keyOf(path, signal);
  }

  /** The built-in collections, and those that users have written to. */
  async collections({ signal }: CallOptions = {}): Promise<CollectionInfo[]> {
    const { catalog } = this.engine;
    await abortable(catalog.refresh(), signal);
    return catalog.definitions
      .map((definition) => {
        const { root, segments, version, encrypted } = definition;
        return { root, segments, version, encrypted, builtIn: isBuiltIn(definition) };
      })
      .sort((a, b) => (a.root < b.root ? -1 : 1));
  }

  /** The revision and cursor of `rev` or `at`, or else of the present. */
  async resolve(options: ReadOptions = {}): Promise<{ rev: number; cursor: string }> {
    const { position } = await this.engine.reader.resolve(options);
    return { rev: position.rev, cursor: formatCursor(position) };
  }

  /** The mirrored collections in the selection whose mirror is behind or dead, or was at the time `at`. */
  async staleness(selection: Selection = '', options: CallOptions & { at?: Date } = {}): Promise<Staleness[]> {
    const { engine } = this;
    return stalenessOf(engine, await Selector.of(engine.catalog, selection, { signal: options.signal }), options);
  }

  /**
   * The parts of the selection that no mirror recorded, now, `at` a point, or `since` one `until` another. Ask this
   * before you take an absent record or an empty history to mean that there was nothing.
   */
  async unrecorded(selection: Selection = '', options: UnrecordedOptions = {}): Promise<Unrecorded[]> {
    const { engine } = this;
    return unrecordedIn(engine, await Selector.of(engine.catalog, selection, { signal: options.signal }), options);
  }

  /**
   * The times, `since` one point `until` another, in which no audit event or admission review was received. Changes of
   * those times have no `user`. Undefined if none ever was received.
   */
  async unnamed(options: Omit<UnrecordedOptions, 'at'> = {}): Promise<Interval[] | undefined> {
    return unnamedIn(this.engine, options);
  }

  /** The state of etcd, the journal, the mirror and the consumers, with warnings. It works on a full etcd too. */
  async status(options: CallOptions = {}): Promise<RegistryStatus> {
    return (await import('./admin/status.ts')).status(this.engine, options);
  }

  /**
   * Seals the journal, compacts and defragments all of etcd, and clears its NOSPACE alarm. It drops history only with
   * `keepHistory: false`, and then only if etcd is full and the journal is the cause.
   */
  async compact(options: CompactOptions = {}): Promise<CompactReport> {
    return (await import('./admin/compact.ts')).compact(this.engine, options);
  }

  /** State and history at one revision, as JSON Lines for `importRegistry`. Encrypted values stay encrypted. */
  export(options: ExportOptions = {}): Export {
    const { engine } = this;
    const result = {
      summary: undefined as ExportSummary | undefined,
      async *[Symbol.asyncIterator](): AsyncGenerator<string> {
        const { Exporter } = await import('./admin/transfer/export.ts');
        result.summary = yield* new Exporter(engine, options).text();
      },
    };
    return result;
  }

  /** Checks every checksum, and replays the journal against the state. With `repair`, mends what it can. */
  async verify(options: VerifyOptions = {}): Promise<VerifyReport> {
    return (await import('./admin/verify/verify.ts')).verify(this.engine, options);
  }

  /** Ends watches, registrations and leaderships, lets pending writes finish, and disconnects. The process can then exit. */
  close(): Promise<void> {
    return this.#engine.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
