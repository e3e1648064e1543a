import type { Subscriber } from 'rxjs';
import { childOf, onAbort } from '../../async/abort.ts';
import { deferred, type Deferred } from '../../async/promises.ts';
import type { Selection } from '../../keys/index.ts';
import type { StateEvent } from '../events.ts';
import type { WatchOptions } from '../options.ts';
import { GuardedObservable } from './guarded.ts';
import { type Sink, type Sources, Subscription } from './subscription.ts';

type Deliver = Sink['events'];

/** What a watcher and those derived from it share. */
interface Shared {
  sources: Sources;
  selection: Selection;
  options: WatchOptions;
  stop: AbortController;
  ready: Deferred<void>;
}

/** Runs one subscription. Resolves when it is stopped, and rejects when it fails. */
async function run(
  { sources, selection, options, stop, ready }: Shared,
  events: Deliver,
  own: AbortSignal,
): Promise<void> {
  const ending = childOf(sources.context.closing, options.signal, stop.signal, own);
  try {
    await new Subscription(sources, options, { events, ready: ready.resolve }, ending.signal).run(selection);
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
  readonly #shared: Shared;
  readonly #split: (events: readonly StateEvent[]) => readonly E[];

  /** @internal */
  static of(sources: Sources, selection: Selection, options: WatchOptions): Watcher<StateEvent> {
    return new Watcher(
      { sources, selection, options, stop: new AbortController(), ready: deferred() },
      (events) => events,
    );
  }

  private constructor(shared: Shared, split: (events: readonly StateEvent[]) => readonly E[]) {
    super(shared.sources.context.logger, (subscriber: Subscriber<E>) => {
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

  /** The same stream with each revision's events together. Initial state comes in pages, and `synced` and `reset` alone. */
  byRevision(): Watcher<readonly E[]> {
    return new Watcher(this.#shared, (events) => [Object.freeze([...this.#split(events)])]);
  }

  /** Subscribes at once, not at the first `next()`, so that `ready` can be awaited in between. */
  [Symbol.asyncIterator](): AsyncIterableIterator<E> {
    const { sources, options, stop } = this.#shared;
    const own = childOf(sources.context.closing, options.signal, stop.signal);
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
      // A generator would hold this back until the `next()` that is waiting has an event.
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
