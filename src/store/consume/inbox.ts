import { ignoreElements } from 'rxjs';
import { onAbort } from '../../async/abort.ts';
import { deferred } from '../../async/promises.ts';
import type { Selection } from '../../keys/index.ts';
import type { Position } from '../cursor.ts';
import type { Engine } from '../engine.ts';
import type { StateEvent, StreamEvent } from '../events.ts';
import type { WatchOptions } from '../options.ts';
import { Subscription } from '../watch/subscription.ts';

/** The subscription waits while this many events do. */
const CAPACITY = 100;

/** The events after a cursor, read a little ahead so that several can be handled under one commit. */
export class Inbox {
  readonly #subscription: Subscription;
  readonly #signal: AbortSignal;
  readonly #events: StreamEvent[] = [];
  #reached: Position | undefined;
  #failure: { error: unknown } | undefined;
  #wake = (): void => {};
  #room = deferred();

  constructor(engine: Engine, selection: Selection, options: WatchOptions, signal: AbortSignal) {
    const { context, journal, snapshots, hub } = engine;
    // A gap that is still open has no place of its own in history, so it could not be delivered exactly once.
    const sources = { context, journal, snapshots, hub, status$: engine.status$.pipe(ignoreElements()) };
    const sink = {
      events: (events: readonly StateEvent[]) => this.#add(events as readonly StreamEvent[]),
      progress: (position: Position) => void (this.#reached = position),
    };
    this.#signal = signal;
    this.#subscription = new Subscription(sources, options, sink, signal);
    this.#subscription.run(selection).catch((error: unknown) => {
      this.#failure = { error };
      this.#wake();
    });
    onAbort(signal, () => this.#room.resolve());
  }

  /** A position up to which every event has been dropped, if one is known past the last of them. */
  get reached(): Position | undefined {
    return this.#events.length === 0 ? this.#reached : undefined;
  }

  /** The events that wait, or none after `patience` milliseconds. They stay until they are dropped. */
  async peek(patience: number): Promise<readonly StreamEvent[]> {
    if (this.#events.length === 0 && !this.#failure) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => (timer = setTimeout((this.#wake = resolve), patience)));
      clearTimeout(timer);
    }
    this.#signal.throwIfAborted();
    if (this.#events.length === 0 && this.#failure) throw this.#failure.error;
    return this.#events.slice(0, CAPACITY);
  }

  drop(count: number): void {
    this.#events.splice(0, count);
    if (this.#events.length < CAPACITY) this.#room.resolve();
  }

  /** Makes `reached` come to `rev`, even if nothing selected has changed by then. */
  advanceTo(rev: number): void {
    this.#subscription.advanceTo(rev);
  }

  #add(events: readonly StreamEvent[]): Promise<void> | undefined {
    for (const event of events) this.#events.push(event);
    this.#reached = undefined;
    this.#wake();
    if (this.#events.length < CAPACITY || this.#signal.aborted) return undefined;
    this.#room = deferred();
    return this.#room.promise;
  }
}
