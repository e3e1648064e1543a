import type { Observable, Subscription } from 'rxjs';
import type { WatchOptions } from './options.ts';
import { GatewayError } from './transport.ts';
import type { Entry, Freshness, InvalidRecord, StateEvent } from './types.ts';

/** Changes within this time of a notification are announced together. */
const NOTIFY_INTERVAL_MS = 50;
/** Listeners go through all the items, so a larger view notifies less often: every 300 ms with 10,000 items. */
const NOTIFY_MS_PER_ITEM = 0.025;

/** A view's contents at one moment. A snapshot is immutable, and shares unchanged entries with the next snapshot. */
export interface Snapshot<T = unknown> extends Omit<Freshness, 'state'> {
  /** `loading` until the first complete state has arrived. `failed` is final, and `error` explains it. */
  state: 'loading' | 'live' | 'stale' | 'failed';
  /** Whether `items` holds a complete state, however old. */
  loaded: boolean;
  /** In path order. */
  items: readonly Entry<T>[];
  invalid: readonly InvalidRecord[];
  error?: Error;
}

/** A selection's records, kept current. Its functions need no `this`, and fit React's `useSyncExternalStore`. */
export interface View<T = unknown> {
  /** The view is connected while it has a listener, and later continues from where it stopped. */
  subscribe: (listener: () => void) => () => void;
  /** Returns the same object until something changes. */
  getSnapshot: () => Snapshot<T>;
}

type Open<T> = (options: Pick<WatchOptions, 'after' | 'onStatus'>) => Observable<StateEvent<T>>;

/** Folds the stream that `open` gives, which must begin with the initial state, into snapshots. */
export function createView<T>(open: Open<T>): View<T> {
  const listeners = new Set<{ notify: () => void }>();
  let records = new Records<T>();
  let snapshot: Snapshot<T> = { state: 'loading', loaded: false, items: [], invalid: [], stale: [] };
  let freshness: Freshness | undefined;
  let error: Error | undefined;
  let cursor: string | undefined;
  let connection: Subscription | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let notifiedAt = 0;

  function stateNow(): Snapshot['state'] {
    if (error) return 'failed';
    if (freshness?.state === 'live' && records.isComplete) return 'live';
    return freshness?.state === 'stale' || snapshot.loaded ? 'stale' : 'loading';
  }

  function publish(): void {
    clearTimeout(timer);
    timer = undefined;
    notifiedAt = performance.now();
    // An incomplete state is never shown: during a reset the old records stay.
    const { items, invalid } = records.isComplete ? records.contents() : snapshot;
    const loaded = snapshot.loaded || records.isComplete;
    snapshot = { stale: [], ...freshness, state: stateNow(), loaded, items, invalid, error };
    for (const { notify } of listeners) notify();
  }

  function changed(): void {
    const due = notifiedAt + NOTIFY_INTERVAL_MS + snapshot.items.length * NOTIFY_MS_PER_ITEM;
    timer ??= setTimeout(publish, Math.max(0, due - performance.now()));
  }

  function connect(): Subscription {
    error = undefined;
    const onStatus = (status: Freshness): void => {
      freshness = status;
      changed();
    };
    return open({ after: cursor, onStatus }).subscribe({
      next(event) {
        const wasComplete = records.isComplete;
        cursor = event.cursor;
        records.apply(event);
        if (wasComplete || records.isComplete) changed();
      },
      error(failure: Error) {
        error = failure;
        // Drop the records, or those that the caller may no longer see would stay on show without updates.
        if (failure instanceof GatewayError && failure.status === 403) {
          [records, cursor] = [new Records(), undefined];
          snapshot = { ...snapshot, loaded: false, items: [], invalid: [] };
        }
        changed();
      },
    });
  }

  function disconnect(): void {
    connection?.unsubscribe();
    connection = freshness = undefined;
    if (snapshot.loaded || timer) publish();
  }

  return {
    getSnapshot: () => snapshot,
    subscribe(notify) {
      const listener = { notify };
      listeners.add(listener);
      connection ??= connect();
      return () => {
        if (listeners.delete(listener) && listeners.size === 0) disconnect();
      };
    },
  };
}

type Contents<T> = Pick<Snapshot<T>, 'items' | 'invalid'>;

class Records<T> {
  isComplete = false;
  readonly #entries = new Map<string, Entry<T>>();
  readonly #invalid = new Map<string, InvalidRecord>();
  #contents: Contents<T> | undefined;

  apply(event: StateEvent<T>): void {
    if (event.type === 'gap') return;
    this.#contents = undefined;
    if (event.type === 'synced') {
      this.isComplete = true;
    } else if (event.type === 'reset') {
      this.isComplete = false;
      this.#entries.clear();
      this.#invalid.clear();
    } else if (event.type === 'invalid') {
      this.#entries.delete(event.key);
      this.#invalid.set(event.key, event);
    } else {
      this.#invalid.delete(event.key);
      const { type: _type, previous: _previous, cursor: _cursor, ...entry } = event;
      if (event.type === 'delete') this.#entries.delete(event.key);
      else this.#entries.set(event.key, entry as Entry<T>);
    }
  }

  contents(): Contents<T> {
    // The map holds the initial state in order, so there is little left to sort.
    return (this.#contents ??= {
      items: [...this.#entries.values()].sort((a, b) => (a.key < b.key ? -1 : 1)),
      invalid: [...this.#invalid.values()],
    });
  }
}
