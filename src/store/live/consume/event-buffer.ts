import { deferred, onAbort, Wakeup } from '../../../async/index.ts';
import type { StateEvent, StreamEvent } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import type { Position } from '../../core/cursor.ts';
import type { WatchOptions } from '../../core/options.ts';
import type { LiveParts } from '../parts.ts';
import type { DirectWatch } from '../watch/subscription.ts';

type Needs = Pick<LiveParts, 'watch'>;

/** The watch pauses while this many events are waiting. */
const CAPACITY = 100;

/** The events after a cursor, read a little ahead so that several can be handled under one commit. */
export class EventBuffer {
  readonly #watch: DirectWatch;
  readonly #signal: AbortSignal;
  readonly #events: StreamEvent[] = [];
  #reached: Position | undefined;
  #failure: { error: unknown } | undefined;
  readonly #arrival = new Wakeup();
  #room = deferred();

  constructor(parts: Needs, selection: Selection, options: WatchOptions, signal: AbortSignal) {
    const sink = {
      // An open gap has no place of its own in history, so it could not be delivered exactly once.
      skipOpenGaps: true,
      sealFirst: true,
      events: (events: readonly StateEvent[]) => this.#add(events as readonly StreamEvent[]),
      progress: (position: Position) => void (this.#reached = position),
    };
    this.#signal = signal;
    this.#watch = parts.watch(selection, { ...options, signal }, sink);
    this.#watch.ended.catch((error: unknown) => {
      this.#failure = { error };
      this.#arrival.wake();
    });
    onAbort(signal, () => this.#room.resolve());
  }

  /** How far the watch has come, once every event has been taken out. Undefined while events wait. */
  get reached(): Position | undefined {
    return this.#events.length === 0 ? this.#reached : undefined;
  }

  /** The events that wait, or none after `patience` milliseconds. They stay in the buffer until {@link drop}. */
  async peek(patience: number): Promise<readonly StreamEvent[]> {
    if (this.#events.length === 0 && !this.#failure) await this.#arrival.wait(patience);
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
    this.#watch.advanceTo(rev);
  }

  #add(events: readonly StreamEvent[]): Promise<void> | undefined {
    for (const event of events) this.#events.push(event);
    this.#reached = undefined;
    this.#arrival.wake();
    if (this.#events.length < CAPACITY || this.#signal.aborted) return undefined;
    this.#room = deferred();
    return this.#room.promise;
  }
}
