import type { Subscriber } from 'rxjs';
import { childOf, deferred, type Deferred, onAbort } from '../../../async/index.ts';
import type { StateEvent } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import type { WatchOptions } from '../../core/options.ts';
import { GuardedObservable } from '../guarded.ts';
import type { LiveParts } from '../parts.ts';
import type { WatchSink } from './subscription.ts';

type Needs = Pick<LiveParts, 'logger' | 'closing' | 'watch'>;

type Deliver = WatchSink['events'];

/** What a watcher and those derived from it share. */
interface WatcherState {
  parts: Needs;
  selection: Selection;
  options: WatchOptions;
  stop: AbortController;
  ready: Deferred<void>;
}

/** Runs one subscription. Resolves when it is stopped, and rejects when it fails. */
async function run(
  { parts, selection, options, stop, ready }: WatcherState,
  events: Deliver,
  own: AbortSignal,
): Promise<void> {
  const ending = childOf(parts.closing, options.signal, stop.signal, own);
  try {
    await parts.watch(selection, { ...options, signal: ending.signal }, { events, ready: ready.resolve }).ended;
  } catch (error) {
    if (ending.signal.aborted) return ready.resolve();
    ready.reject(error);
    throw error;
  } finally {
    ending.abort();
  }
}

/**
 * A cold stream of a selection's events: ordered, with no duplicate and no hole. Subscribe to it, or iterate it with
 * `for await`, which lets a slow consumer set the pace. It completes on `stop()`, on its signal and on `close()`.
 */
export class Watcher<E> extends GuardedObservable<E> implements AsyncIterable<E> {
  readonly #shared: WatcherState;
  readonly #split: (events: readonly StateEvent[]) => readonly E[];

  /** @internal */
  static of(parts: Needs, selection: Selection, options: WatchOptions): Watcher<StateEvent> {
    return new Watcher(
      { parts, selection, options, stop: new AbortController(), ready: deferred() },
      (events) => events,
    );
  }

  private constructor(shared: WatcherState, split: (events: readonly StateEvent[]) => readonly E[]) {
    super(shared.parts.logger, (subscriber: Subscriber<E>) => {
      const own = new AbortController();
      let stopped = false;
      subscriber.add(onAbort(shared.stop.signal, () => (stopped = true)));
      const deliver: Deliver = (events) => {
        for (const item of split(events)) if (!stopped) subscriber.next(item);
      };
      run(shared, deliver, own.signal).then(
        () => subscriber.complete(),
        (error: unknown) => subscriber.error(error),
      );
      return () => own.abort();
    });
    this.#shared = shared;
    this.#split = split;
  }

  /** Resolves once the first subscriber's starting point is fixed: whatever is written after that will reach it. */
  get ready(): Promise<void> {
    return this.#shared.ready.promise;
  }

  /** Completes all its subscribers. */
  stop(): void {
    this.#shared.stop.abort();
    this.#shared.ready.resolve();
  }

  /**
   * The same stream, with each revision's events in one array. The initial state comes in pages, and `synced` and
   * `reset` each come alone.
   */
  byRevision(): Watcher<readonly E[]> {
    return new Watcher(this.#shared, (events) => [Object.freeze([...this.#split(events)])]);
  }

  /** Subscribes at once, not at the first `next()`, so that `ready` can be awaited in between. */
  [Symbol.asyncIterator](): AsyncIterableIterator<E> {
    const { parts, options, stop } = this.#shared;
    const own = childOf(parts.closing, options.signal, stop.signal);
    let offered = deferred<readonly E[] | undefined>();
    let taken = deferred();
    const deliver: Deliver = (events) => {
      taken = deferred();
      offered.resolve(this.#split(events));
      return own.signal.aborted ? undefined : taken.promise;
    };
    onAbort(own.signal, () => taken.resolve());
    const finished = run(this.#shared, deliver, own.signal).finally(() => offered.resolve(undefined));
    finished.catch(() => {});
    async function* items(): AsyncGenerator<E> {
      try {
        for (let batch; !own.signal.aborted && (batch = await offered.promise); taken.resolve()) {
          offered = deferred();
          for (const item of batch) if (!own.signal.aborted) yield item;
        }
        await finished;
      } finally {
        own.abort();
      }
    }
    const generator = items();
    return {
      next: () => generator.next(),
      // A generator would delay `return` until a pending `next()` has its event.
      return: () => {
        own.abort();
        return generator.return(undefined);
      },
      [Symbol.asyncIterator](): AsyncIterableIterator<E> {
        return this;
      },
    };
  }
}
