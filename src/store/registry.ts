import { hostname } from 'node:os';
import type { Observable } from 'rxjs';
import type { Key, Selection, ValueOf } from '../keys/index.ts';
import { onAbort } from './abort.ts';
import { type CollectionInfo, isBuiltIn } from './catalog/catalog.ts';
import { formatCursor } from './cursor.ts';
import { deleteAll, deleteOne } from './delete.ts';
import { Engine } from './engine.ts';
import type { Entry, ListResult, Staleness, StateEvent, StreamEvent } from './events.ts';
import type { Journal } from './journal/journal.ts';
import type { Notes } from './notes.ts';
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
} from './options.ts';
import { campaign, type CampaignOptions, type Leadership } from './presence/election.ts';
import { LiveRegistration, type RegisterOptions, type Registration } from './presence/registration.ts';
import type { Session } from './presence/session.ts';
import { purge, type PurgeReport } from './purge.ts';
import { Selector } from './query/selector.ts';
import { readStaleness } from './read/freshness.ts';
import { get } from './read/get.ts';
import { list, type Scan, scan } from './read/list.ts';
import { Guarded } from './watch/guarded.ts';
import type { ConnectionStatus } from './watch/health.ts';
import { Watcher } from './watch/watcher.ts';
import { transact, type Transaction } from './write/transaction.ts';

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
  const engine = await Engine.open(options);
  const release = onAbort(options.signal, () => void engine.close());
  onAbort(engine.context.closing, release);
  return new Registry(engine);
}

/** One connection to the registry under one prefix. Wherever it takes a key or a selection, it also takes a path. */
export class Registry implements AsyncDisposable {
  /** The etcd prefix. */
  readonly prefix: string;
  /** Care of the history: its size, retention and sealing. */
  readonly journal: Journal;
  /** Bookkeeping that makes no events. */
  readonly notes: Notes;
  /** The current status, then each change. It turns stale within 10 s of a frozen member or a lost quorum. */
  readonly status$: Observable<ConnectionStatus>;
  readonly #parts: Engine;

  /** @internal */
  constructor(engine: Engine) {
    this.#parts = engine;
    this.prefix = engine.context.settings.prefix;
    this.journal = engine.care;
    this.notes = engine.notes;
    this.status$ = new Guarded(engine.context.logger, (subscriber) => engine.status$.subscribe(subscriber));
  }

  /** @internal */
  get engine(): Engine {
    this.#parts.context.closing.throwIfAborted();
    return this.#parts;
  }

  /** The record now, or as of `rev` or `at`. Linearizable. Fails if it is there but cannot be read. */
  async get<T = unknown>(key: Key<T, unknown> | string, options: ReadOptions = {}): Promise<Entry<T> | undefined> {
    const { context, snapshots } = this.engine;
    return (await get(context, snapshots, key, options)) as Entry<T> | undefined;
  }

  /** The selected records at one revision, in path order. One that cannot be read is named under `invalid`. */
  async list<S extends Selection>(
    selection: S,
    options: ListOptions<ValueOf<S>> = {},
  ): Promise<ListResult<ValueOf<S>>> {
    const { context, snapshots } = this.engine;
    return (await list(context, snapshots, selection, options as ListOptions)) as ListResult<ValueOf<S>>;
  }

  /** As `list`, streamed in bounded memory. */
  scan<S extends Selection>(selection: S, options: ScanOptions<ValueOf<S>> = {}): Scan<ValueOf<S>> {
    const { context, snapshots } = this.engine;
    return scan(context, snapshots, selection, options as ScanOptions) as Scan<ValueOf<S>>;
  }

  /** Writes a record that must be absent, or fails with `ALREADY_EXISTS`. */
  async create<T = unknown, Input = T>(
    key: Key<T, Input> | string,
    value: NoInfer<Input>,
    options: WriteOptions = {},
  ): Promise<Entry<T>> {
    return (await this.engine.changes.write('create', key, value, options)) as Entry<T>;
  }

  /** Writes a record that must exist, or fails with `NOT_FOUND`. */
  async replace<T = unknown, Input = T>(
    key: Key<T, Input> | string,
    value: NoInfer<Input>,
    options: WriteOptions = {},
  ): Promise<Entry<T>> {
    return (await this.engine.changes.write('replace', key, value, options)) as Entry<T>;
  }

  /** Writes a record. Like every write it is applied exactly once, and in call order with others to the same key. */
  async put<T = unknown, Input = T>(
    key: Key<T, Input> | string,
    value: NoInfer<Input>,
    options: WriteOptions = {},
  ): Promise<Entry<T>> {
    return (await this.engine.changes.write('put', key, value, options)) as Entry<T>;
  }

  /**
   * Maps a record's value under compare-and-set, calling `change` again if another writer got in between. It keeps the
   * TTL, and fields that this schema does not know. With `force`, an absent record is given as `undefined`.
   */
  update<T = unknown, Input = T>(
    key: Key<T, Input> | string,
    change: (value: NoInfer<T>) => NoInfer<Input> | Promise<NoInfer<Input>>,
    options?: WriteOptions & { force?: false },
  ): Promise<Entry<T>>;
  update<T = unknown, Input = T>(
    key: Key<T, Input> | string,
    change: (value: NoInfer<T> | undefined) => NoInfer<Input> | Promise<NoInfer<Input>>,
    options: WriteOptions,
  ): Promise<Entry<T>>;
  async update(key: Key | string, change: (value: unknown) => unknown, options: WriteOptions = {}): Promise<Entry> {
    return this.engine.changes.update(key, change, options);
  }

  /** Starts a record's TTL, or the one given, afresh. Watchers see an update with the same value. */
  async touch<T = unknown>(
    key: Key<T, unknown> | string,
    options: ChangeOptions & { ttl?: number } = {},
  ): Promise<Entry<T>> {
    return (await this.engine.changes.update(key, (value) => value, options, true)) as Entry<T>;
  }

  /** Deletes one record. An absent one is `NOT_FOUND`, or with `force`, `undefined`. */
  async delete(key: Key | string, options: DeleteOptions = {}): Promise<Deletion | undefined> {
    const entry = await deleteOne(this.engine, key, options);
    return entry && { key: entry.key, rev: entry.rev };
  }

  /** Deletes the selected records, a hundred to a revision, each as an event. Returns how many. */
  async deleteAll<S extends Selection>(selection: S, options: DeleteAllOptions<ValueOf<S>> = {}): Promise<number> {
    return deleteAll(this.engine, selection, options as DeleteAllOptions);
  }

  /** Runs `work` serializably, and lands its writes in one revision. It is run again if what it read has changed. */
  async transaction<R>(work: (tx: Transaction) => R | Promise<R>, options: TransactionOptions = {}): Promise<R> {
    const { context, writer } = this.engine;
    return transact(context, writer, work, options);
  }

  /** The selection's changes as they happen. Nothing is read until someone subscribes or iterates. */
  watch<S extends Selection>(
    selection: S,
    options?: WatchOptions<ValueOf<S>> & { initial?: false },
  ): Watcher<StreamEvent<ValueOf<S>>>;
  watch<S extends Selection>(selection: S, options: WatchOptions<ValueOf<S>>): Watcher<StateEvent<ValueOf<S>>>;
  watch(selection: Selection, options: WatchOptions<never> = {}): Watcher<StateEvent> | Watcher<StreamEvent> {
    return Watcher.of(this.engine, selection, options as WatchOptions);
  }

  /** The selection's past changes, oldest first. */
  history<S extends Selection>(
    selection: S,
    options: HistoryOptions<ValueOf<S>> = {},
  ): AsyncIterable<StreamEvent<ValueOf<S>>> {
    return this.engine.history.read(selection, options as HistoryOptions) as AsyncIterable<StreamEvent<ValueOf<S>>>;
  }

  /** Removes a record's past values from all that the registry serves, and records that as a `gap`. */
  async purge(key: Key | string, options: ChangeOptions = {}): Promise<PurgeReport> {
    return purge(this.engine, await this.key(key), options);
  }

  /** Writes a record and keeps it for as long as this process lives, registering again after an outage. */
  async register<Input = unknown>(
    key: Key<unknown, Input> | string,
    value: NoInfer<Input>,
    options: RegisterOptions = {},
  ): Promise<Registration<Input>> {
    const { context, changes } = this.engine;
    return LiveRegistration.start(context, changes, await this.key(key), value, options);
  }

  /** Waits until this process is the one holder of a key, usually `key.process(kind, hostname, pid, true)`. */
  async campaign<Input = unknown>(
    key: Key<unknown, Input> | string,
    options: LeaderOptions<NoInfer<Input>> = {},
  ): Promise<Leadership> {
    const { context, changes } = this.engine;
    const seat = await this.key(key);
    const value = context.codec.validate(seat, options.value ?? { hostname: hostname(), pid: process.pid });
    const take = ({ lease, ttl }: Session): Promise<unknown> => changes.write('create', seat, value, { ttl }, lease);
    const leave = (fence: Fence, signal: AbortSignal): Promise<unknown> =>
      changes.write('delete', seat, undefined, { fence, signal });
    return campaign(context, { key: context.layout.keyOf(seat.path), take, leave }, options);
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
  async key(path: Key | string): Promise<Key> {
    return this.engine.context.catalog.keyOf(path);
  }

  /** The built-in collections, and those that users have written to. */
  async collections(): Promise<CollectionInfo[]> {
    const { catalog } = this.engine.context;
    await catalog.refresh();
    return catalog.definitions
      .map((definition) => {
        const { root, segments, version, encrypted } = definition;
        return { root, segments, version, encrypted, builtIn: isBuiltIn(definition) };
      })
      .sort((a, b) => (a.root < b.root ? -1 : 1));
  }

  /** The revision and cursor of `rev` or `at`, or else of the present. */
  async resolve(options: ReadOptions = {}): Promise<{ rev: number; cursor: string }> {
    const { position } = await this.engine.journal.resolve(options);
    return { rev: position.rev, cursor: formatCursor(position) };
  }

  /** The mirrored collections in the selection whose mirror is behind or dead. */
  async staleness(selection: Selection = '', { signal }: CallOptions = {}): Promise<Staleness[]> {
    const { context } = this.engine;
    const [selector, stale] = await Promise.all([Selector.of(context, selection), readStaleness(context, { signal })]);
    return stale.filter(({ collection }) => selector.touches(collection));
  }

  /** Ends watches, registrations and leaderships, lets pending writes finish, and disconnects. The process can then exit. */
  close(): Promise<void> {
    return this.#parts.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
