import type { Interval } from '../../../events/index.ts';
import type { Clock } from '../../core/clock/clock.ts';
import type { OutboxEntry, OutboxRef } from '../format/outbox.ts';
import { believedTime } from './dating.ts';
import type { JournalView } from './journal-store.ts';

/** A range of unsealed revisions that etcd has compacted. It knows which were batches, and roughly their times. */
export class CompactedRange {
  readonly after: number;
  readonly through: number;
  /** Its batches, in order. */
  readonly batches: readonly OutboxRef[];
  readonly clock: Clock;
  /** The time of the first batch after `through`, or else a time at which there was none. Only a deduction needs it. */
  nextTime: string | undefined;
  /** For each revision that Annals made, the last earlier revision that Annals did not make. */
  readonly #holeBefore = new Map<number, number>();
  /** The journal's clock before the first batch, then at each batch noted so far. */
  readonly #clocks: number[];

  constructor({ sealed, state, stateRev }: JournalView, through: number, outbox: readonly OutboxRef[], clock: Clock) {
    this.clock = clock;
    this.after = sealed.rev;
    this.through = through;
    this.batches = outbox.filter(({ rev }) => rev > sealed.rev && rev <= through);
    this.#clocks = [state.clock];
    for (const rev of [...this.batches.map((batch) => batch.rev), stateRev].sort((a, b) => a - b)) {
      this.#holeBefore.set(rev, this.#holeBefore.get(rev - 1) ?? rev - 1);
    }
  }

  /** The last revision up to `rev` that Annals may not have made. Only those can hold an expiry or an outside edit. */
  lastForeignRevision(rev: number): number | undefined {
    const hole = this.#holeBefore.get(rev) ?? rev;
    return hole > this.after ? hole : undefined;
  }

  /** Takes in the time of the next batch. */
  note({ head }: OutboxEntry): void {
    this.#clocks.push(Math.max(this.#clocks.at(-1)!, believedTime(head.time, this.clock)));
  }

  /** Bounds the time of something that happened from revision `first` to `last`, by the batches around it. */
  interval(first: number, last: number): Interval {
    // Before its first change the journal has no clock.
    const from = this.#clocks[this.#batchesUpTo(first)] || (this.#clocks[1] ?? 0);
    const end = this.nextTime === undefined ? this.clock.now() : believedTime(this.nextTime, this.clock);
    const to = this.#clocks[this.#batchesUpTo(last) + 1] ?? Math.max(from, end);
    return { from: new Date(from).toISOString(), to: new Date(to).toISOString() };
  }

  #batchesUpTo(rev: number): number {
    let [low, high] = [0, this.batches.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.batches[middle]!.rev > rev) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
