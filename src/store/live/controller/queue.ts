import { after } from '../../../async/index.ts';

/** While both lanes have ids, one in this many is taken from the routine lane, so that it never starves. */
const ROUTINE_TURN = 4;

/** Ids in the order of their arrival, each at most once. */
class Lane extends Set<string> {
  /** A new iterator would have to skip every deleted id. This one also sees the ids that are added later. */
  readonly #reader = this.values();

  take(): string | undefined {
    const id = this.size > 0 ? this.#reader.next().value : undefined;
    if (id !== undefined) this.delete(id);
    return id;
  }
}

/**
 * The objects that need a call. An id waits in it at most once, and is not handed out again until its call is done.
 * So the queue never holds more than its objects.
 */
export class WorkQueue {
  readonly #changed = new Lane();
  readonly #routine = new Lane();
  /** The ids that are handed out. The value says whether the id was added again meanwhile. */
  readonly #running = new Map<string, boolean>();
  /** The ids that wait for a time, each with the function that cancels its timer. */
  readonly #delayed = new Map<string, () => void>();
  readonly #held = new Set<string>();
  readonly #onReady: () => void;
  #turn = 0;

  /** `onReady` is called whenever an id can be taken. */
  constructor(onReady: () => void) {
    this.#onReady = onReady;
  }

  /** How many ids are due and have not been taken. */
  get depth(): number {
    return this.#changed.size + this.#routine.size + this.#held.size;
  }

  get running(): number {
    return this.#running.size;
  }

  /** Adds an object that has changed. That ends any delay. */
  add(id: string): void {
    this.#withdraw(id);
    if (this.#running.has(id)) return void this.#running.set(id, true);
    this.#changed.add(id);
    this.#onReady();
  }

  /** Adds an object behind those that have changed. An object that is in the queue keeps its place. */
  addRoutine(id: string): void {
    if (this.#running.has(id)) return void this.#running.set(id, true);
    if (this.#changed.has(id) || this.#routine.has(id)) return;
    this.#withdraw(id);
    this.#routine.add(id);
    this.#onReady();
  }

  /** Adds an object after `ms`, unless it is added before then. */
  addLater(id: string, ms: number): void {
    this.#withdraw(id);
    this.#changed.delete(id);
    if (this.#running.has(id)) this.#running.set(id, false);
    this.#delayed.set(
      id,
      after(ms, () => this.add(id)),
    );
  }

  /** The next id. Call {@link done} or {@link hold} for it. */
  take(): string | undefined {
    const isRoutinesTurn = ++this.#turn % ROUTINE_TURN === 0;
    const id = (isRoutinesTurn ? this.#routine.take() : undefined) ?? this.#changed.take() ?? this.#routine.take();
    if (id !== undefined) this.#running.set(id, false);
    return id;
  }

  /** Up to `count` of the ids that will be taken soon. */
  peek(count: number): string[] {
    const ids: string[] = [];
    for (const lane of [this.#changed, this.#routine]) {
      for (const id of lane) if (ids.push(id) >= count) return ids;
    }
    return ids;
  }

  /** Ends an id's call. The id comes again at once if it was added meanwhile, and otherwise after `delay`, if given. */
  done(id: string, delay: number | undefined): void {
    const wasAdded = this.#running.get(id);
    this.#running.delete(id);
    if (wasAdded) this.add(id);
    else if (delay !== undefined && !this.#delayed.has(id)) this.addLater(id, delay);
  }

  /** Sets a taken id aside until {@link release}. */
  hold(id: string): void {
    this.#running.delete(id);
    this.#held.add(id);
  }

  release(): void {
    for (const id of this.#held) this.addRoutine(id);
  }

  /** Cancels the timers. */
  close(): void {
    for (const cancel of this.#delayed.values()) cancel();
    this.#delayed.clear();
  }

  #withdraw(id: string): void {
    this.#delayed.get(id)?.();
    this.#delayed.delete(id);
    this.#routine.delete(id);
    this.#held.delete(id);
  }
}
