import { deferred, type Deferred } from '../../../async/index.ts';
import type { Gap } from '../../../store/index.ts';
import type { MirrorChange } from '../model/object-tracker.ts';
import { MOST_NOTES, MOST_NOTES_ALONE, TransactionBatches } from './batches.ts';
import type { Bookkeeping, MirrorWriter } from './writer.ts';

/** When more steps than this are queued, `offer` makes its caller wait. */
const MOST_WAITING = 256;

/** One unit of work for the pipeline: the result of an event in the cluster, or a note of the mirror's. */
export interface PipelineStep {
  /** At most one change for each id. */
  changes?: readonly MirrorChange[];
  /** Paths to read again before the changes are planned. */
  refresh?: readonly string[];
  notes?: readonly (readonly [name: string, value: unknown])[];
  gap?: Gap | undefined;
}

interface Waiting {
  step: PipelineStep;
  stored: Deferred<boolean>;
  wrote: boolean;
}

/** Steps that are written together. */
class Round implements Bookkeeping {
  readonly steps: Waiting[] = [];
  readonly ids = new Set<string>();
  readonly batches = new TransactionBatches();
  readonly notes = new Map<string, unknown>();
  readonly gaps: Gap[] = [];
}

/**
 * Stores steps in the order given. Steps that are queued together share a transaction with their notes, so a saved
 * position is never ahead of the records or behind them. Each change of an object gets a revision of its own.
 */
export class Pipeline {
  readonly #writer: MirrorWriter;
  readonly #stop: AbortController;
  readonly #queue: Waiting[] = [];
  readonly #postponed = new Map<string, unknown>();
  #round = new Round();
  #draining: Promise<void> | undefined;

  /** A failure aborts `stop`. Once `stop` has aborted, the pipeline finishes the current round and writes no more. */
  constructor(writer: MirrorWriter, stop: AbortController) {
    this.#writer = writer;
    this.#stop = stop;
  }

  /** Resolves when the step is stored, with whether any record changed. The caller may ignore the promise. */
  submit(step: PipelineStep): Promise<boolean> {
    const stored = deferred<boolean>();
    for (const [name] of step.notes ?? []) this.#postponed.delete(name);
    this.#queue.push({ step, stored, wrote: false });
    this.#draining ??= this.#drain();
    return stored.promise;
  }

  /** Submits a step, and resolves as soon as there is room for another. */
  async offer(step: PipelineStep): Promise<void> {
    const stored = this.submit(step);
    if (this.#queue.length > MOST_WAITING) await stored;
  }

  /** Keeps a note until {@link takePostponed}, unless a step sets it first. Quiet kinds then share their revisions. */
  postpone(name: string, value: unknown): void {
    this.#postponed.set(name, value);
  }

  /** The postponed notes. Submit them at once, or a later value may be stored before them. */
  takePostponed(): [name: string, value: unknown][] {
    const notes = [...this.#postponed];
    this.#postponed.clear();
    return notes;
  }

  /** Resolves when nothing is being written. */
  async idle(): Promise<void> {
    await this.#draining;
  }

  async #drain(): Promise<void> {
    try {
      // This short wait lets all the events from one network read share a round.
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
    const room = changes.length + this.#round.ids.size > 0 ? MOST_NOTES : MOST_NOTES_ALONE;
    if (overlaps || this.#round.notes.size + notes.length > room) await this.#flush();
    if (refresh) await this.#writer.refresh(refresh);
    const planned = this.#writer.plan(changes);
    if (this.#round.batches.all.length > 1 || !this.#round.batches.hasRoomFor(planned)) await this.#flush();
    for (const one of planned) {
      this.#round.ids.add(one.change.id);
      this.#round.batches.add(one);
    }
    for (const [name, value] of notes) this.#round.notes.set(name, value);
    if (gap) this.#round.gaps.push(gap);
    waiting.wrote = planned.length > 0;
  }

  async #flush(): Promise<void> {
    const round = this.#round;
    await this.#writer.write(round.batches, round);
    this.#round = new Round();
    for (const { stored, wrote } of round.steps) stored.resolve(wrote);
  }
}
