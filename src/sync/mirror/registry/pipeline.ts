import { deferred, type Deferred } from '../../../async/promises.ts';
import type { Gap } from '../../../store/index.ts';
import type { Change } from '../model/reflection.ts';
import { Bundles, MOST_NOTES } from './bundle.ts';
import type { Trailer, Writer } from './writer.ts';

/** Past this many steps, those who feed the pipeline wait. */
const MOST_WAITING = 256;

/** One thing that happened in the cluster, or that the mirror has to say. */
export interface Step {
  /** No two for the same id. */
  changes?: readonly Change[];
  /** Paths to read again before the changes are planned. */
  refresh?: readonly string[];
  notes?: readonly (readonly [name: string, value: unknown])[];
  gap?: Gap | undefined;
}

interface Waiting {
  step: Step;
  stored: Deferred<boolean>;
  wrote: boolean;
}

/** Steps that are written together. */
class Round implements Trailer {
  readonly steps: Waiting[] = [];
  readonly ids = new Set<string>();
  readonly bundles = new Bundles();
  readonly notes = new Map<string, unknown>();
  readonly gaps: Gap[] = [];
}

/**
 * Stores steps in the order given. Those that wait together share a transaction with their notes, so a saved position
 * is neither ahead of the records nor behind them. Each change of an object gets a revision of its own.
 */
export class Pipeline {
  readonly #writer: Writer;
  readonly #stop: AbortController;
  readonly #queue: Waiting[] = [];
  #round = new Round();
  #draining: Promise<void> | undefined;

  /** A failure aborts `stop`. Once that is aborted, the round in progress is the last. */
  constructor(writer: Writer, stop: AbortController) {
    this.#writer = writer;
    this.#stop = stop;
  }

  /** Resolves when the step is stored, with whether any record changed. The promise may be ignored. */
  submit(step: Step): Promise<boolean> {
    const stored = deferred<boolean>();
    this.#queue.push({ step, stored, wrote: false });
    this.#draining ??= this.#drain();
    return stored.promise;
  }

  /** Submits a step, and resolves as soon as there is room for another. */
  async offer(step: Step): Promise<void> {
    const stored = this.submit(step);
    if (this.#queue.length > MOST_WAITING) await stored;
  }

  /** Resolves when nothing is being written. */
  async idle(): Promise<void> {
    await this.#draining;
  }

  async #drain(): Promise<void> {
    try {
      // What one read from the network brings goes into one round.
      await new Promise((resolve) => setImmediate(resolve));
      while (this.#queue.length > 0) {
        this.#stop.signal.throwIfAborted();
        await this.#admit(this.#queue[0]!);
        this.#round.steps.push(this.#queue.shift()!);
        if (this.#queue.length === 0) await this.#flush();
      }
    } catch (error) {
      this.#stop.abort(error);
      for (const { stored } of [...this.#round.steps, ...this.#queue.splice(0)])
        stored.reject(this.#stop.signal.reason);
      this.#round = new Round();
    }
    this.#draining = undefined;
  }

  async #admit(waiting: Waiting): Promise<void> {
    const { changes = [], refresh, notes = [], gap } = waiting.step;
    const overlaps = refresh !== undefined || changes.some(({ id }) => this.#round.ids.has(id));
    if (overlaps || this.#round.notes.size + notes.length > MOST_NOTES) await this.#flush();
    if (refresh) await this.#writer.refresh(refresh);
    const planned = this.#writer.plan(changes);
    if (this.#round.bundles.all.length > 1 || !this.#round.bundles.hasRoomFor(planned)) await this.#flush();
    for (const one of planned) {
      this.#round.ids.add(one.change.id);
      this.#round.bundles.add(one);
    }
    for (const [name, value] of notes) this.#round.notes.set(name, value);
    if (gap) this.#round.gaps.push(gap);
    waiting.wrote = planned.length > 0;
  }

  async #flush(): Promise<void> {
    const round = this.#round;
    await this.#writer.write(round.bundles, round);
    this.#round = new Round();
    for (const { stored, wrote } of round.steps) stored.resolve(wrote);
  }
}
