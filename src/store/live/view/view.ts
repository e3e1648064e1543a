import { firstValueFrom, type Observable, Subject } from 'rxjs';
import { abortable, backoff, childOf, deferred, keepRunning, onAbort, pause } from '../../../async/index.ts';
import { AnnalsError, checkWhole, messageOf } from '../../../errors/index.ts';
import type { InvalidRecord, Staleness, StateEvent } from '../../../events/index.ts';
import type { Key, Selection } from '../../../keys/index.ts';
import { parsePath } from '../../../keys/path.ts';
import type { QueryOptions } from '../../../query/index.ts';
import type { CallOptions } from '../../core/options.ts';
import { Selector } from '../../core/selector.ts';
import { stalenessWithin } from '../../core/sources.ts';
import { GuardedObservable } from '../guarded.ts';
import type { LiveParts } from '../parts.ts';
import type { DirectWatch, WatchSink } from '../watch/subscription.ts';
import { type Indexer, type IndexKey, type ViewChange, type ViewEntry, ViewTable } from './table.ts';

type Needs = Pick<LiveParts, 'settings' | 'catalog' | 'logger' | 'closing' | 'journalStore' | 'status$' | 'watch'>;

/** A write inside the selection arrives by itself. After this long, the watch is asked to pass one outside it. */
const ARRIVAL_MS = 50;

/** What `view` takes. Aborting the signal closes the view. */
export interface ViewOptions<T = unknown, Index extends string = string> extends CallOptions, QueryOptions<T> {
  /** Secondary indexes, by the names that `by` takes. */
  indexes?: Readonly<Record<Index, Indexer<T>>>;
  /** Include aliases even where the selection does not fix the Service. */
  aliases?: boolean;
}

function notReached(rev: number, wanted: number): AnnalsError {
  return new AnnalsError(
    'TIMEOUT',
    `The view is at revision ${rev}, and did not reach ${wanted} in time. ` +
      'Check that etcd answers, and that the revision is from this registry.',
  );
}

/** A live copy of a selection in memory. Its reads are synchronous, and always show the whole of one revision. */
export class View<T = unknown, Index extends string = string> implements Disposable {
  /** Each difference, sent once the view shows all of its revision. It completes when the view is closed. */
  readonly changes$: Observable<ViewChange<T>>;
  readonly #parts: Needs;
  readonly #options: ViewOptions;
  readonly #life: AbortController;
  readonly #changes = new Subject<ViewChange>();
  readonly #loaded = deferred();
  readonly #waiters = new Set<() => void>();
  #table: ViewTable;
  /** The state being read, which takes the place of `#table` at `synced`. */
  #loading: ViewTable | undefined;
  #watch: DirectWatch | undefined;
  #rev = 0;
  #connected = true;
  #stale: readonly Staleness[] = [];

  /** @internal */
  static async open(parts: Needs, selection: Selection, options: ViewOptions): Promise<View> {
    const view = new View(parts, options);
    const { signal } = view.#life;
    try {
      const selector = await abortable(Selector.of(parts.catalog, selection), signal);
      const health = parts.status$.subscribe(({ state, stale }) => {
        view.#connected = state === 'live';
        view.#stale = Object.freeze(stalenessWithin(stale, (path) => selector.touches(path)));
      });
      onAbort(signal, () => health.unsubscribe());
      view.#follow(selection).catch(view.#loaded.reject);
      await abortable(Promise.all([view.#loaded.promise, firstValueFrom(parts.status$)]), signal);
      return view;
    } catch (error) {
      view.close();
      throw error;
    }
  }

  private constructor(parts: Needs, options: ViewOptions) {
    const { logger, closing } = parts;
    this.#parts = parts;
    this.#options = options;
    this.#table = this.#emptyTable();
    this.#life = childOf(closing, options.signal);
    this.changes$ = new GuardedObservable(logger, (subscriber) =>
      (this.#changes as Subject<ViewChange<T>>).subscribe(subscriber),
    );
    onAbort(this.#life.signal, () => this.#changes.complete());
  }

  /** The revision that it shows. */
  get rev(): number {
    return this.#rev;
  }

  /** `stale` while it may be behind: etcd is not answering, the state is being read again, or the view is closed. */
  get state(): 'live' | 'stale' {
    return this.#connected && !this.#loading && !this.#life.signal.aborted ? 'live' : 'stale';
  }

  /** The mirrored collections in the selection whose mirror is behind or dead. */
  get stale(): readonly Staleness[] {
    return this.#stale;
  }

  /** The selected records that cannot be read, whether or not the view holds an older value of them. */
  get invalid(): InvalidRecord[] {
    return this.#table.invalid;
  }

  get size(): number {
    return this.#table.size;
  }

  /** The record at this key, from memory, or undefined if the view has none. */
  get(key: Key<T, unknown> | string): ViewEntry<T> | undefined {
    const entry =
      typeof key === 'string'
        ? (this.#table.get(key) ?? this.#table.get(parsePath(key).join('/')))
        : this.#table.get(key.path);
    return entry as ViewEntry<T> | undefined;
  }

  /** All entries, in path order. */
  list(): readonly ViewEntry<T>[] {
    return this.#table.list() as readonly ViewEntry<T>[];
  }

  /** The entries that an index files under `key`, in path order. */
  by(index: Index, key: IndexKey): ViewEntry<T>[] {
    return this.#table.by(index, key) as ViewEntry<T>[];
  }

  /**
   * Resolves once the view shows a write or a revision. With neither, it waits for all that was written before the
   * call. The write need not be within the selection. It fails with `TIMEOUT` after the connection's `timeout`.
   */
  async caughtUp(write?: { rev: number } | number, options: CallOptions = {}): Promise<void> {
    const { settings, journalStore } = this.#parts;
    const given = typeof write === 'object' ? write.rev : write;
    checkWhole('rev', given);
    const waiting = childOf(this.#life.signal, options.signal);
    const { signal } = waiting;
    try {
      const rev = given ?? (await journalStore.now(signal)).rev;
      const deadline = performance.now() + settings.timeout;
      const hasArrived = (): boolean => !this.#loading && this.#rev >= rev;
      const check = (): void => (hasArrived() ? waiting.abort() : undefined);
      this.#waiters.add(check);
      onAbort(signal, () => this.#waiters.delete(check));
      for (let tries = 0; !hasArrived(); tries++) {
        signal.throwIfAborted();
        if (performance.now() > deadline) throw notReached(this.#rev, rev);
        if (tries > 0) this.#watch?.advanceTo(rev);
        await pause(backoff(tries, 2 * ARRIVAL_MS), signal);
      }
    } finally {
      waiting.abort();
    }
  }

  /** Stops following. Reads go on giving what it last held. */
  close(): void {
    this.#life.abort(new AnnalsError('CLOSED', 'The view is closed. Open another.'));
  }

  [Symbol.dispose](): void {
    this.close();
  }

  /** Once loaded, a view outlives any failure: it keeps what it has, as stale, and reads the state again. */
  async #follow(selection: Selection): Promise<void> {
    const { signal } = this.#life;
    const { labels, where, aliases } = this.#options;
    const sink: WatchSink = { events: (events) => this.#take(events), progress: ({ rev }) => this.#reach(rev) };
    const follow = (): Promise<never> => {
      this.#loading = this.#emptyTable();
      this.#watch = this.#parts.watch(selection, { labels, where, aliases, initial: true, signal }, sink);
      return this.#watch.ended;
    };
    const onFailure = (error: unknown): void => {
      if (this.#rev === 0) throw error;
      this.#loading = this.#emptyTable();
      this.#parts.logger.error({ error: messageOf(error) }, 'A view failed, and is stale until it reloads');
    };
    await keepRunning(follow, { signal, onFailure, delays: [250, 10_000] });
  }

  #take(events: readonly StateEvent[]): void {
    let changes: ViewChange[] = [];
    for (const event of events) {
      if (event.type === 'gap') continue;
      if (event.type === 'reset') this.#loading = this.#emptyTable();
      else if (event.type === 'synced') changes = this.#swap(event.rev);
      else if (this.#loading) this.#loading.apply(event);
      else {
        const change = this.#table.apply(event);
        if (change) changes.push(change);
        this.#rev = event.rev;
      }
    }
    for (const change of changes) this.#changes.next(Object.freeze(change));
  }

  #swap(rev: number): ViewChange[] {
    const changes = this.#rev === 0 ? [] : this.#loading!.takeOverFrom(this.#table);
    [this.#table, this.#loading, this.#rev] = [this.#loading!, undefined, rev];
    this.#loaded.resolve();
    return changes;
  }

  #reach(rev: number): void {
    this.#rev = rev;
    for (const check of this.#waiters) check();
  }

  #emptyTable(): ViewTable {
    return new ViewTable(this.#options.indexes ?? {});
  }
}
