import type { Clock } from '../clock/clock.ts';
import type { Interval } from '../events.ts';
import { believed } from './dating.ts';
import type { LogView } from './log.ts';
import type { OutboxEntry, OutboxRef } from './outbox.ts';

/** Unsealed revisions that etcd has compacted: which of them were ours, and roughly when each was made. */
export class Stretch {
  /** It holds the revisions after `after`, up to `through`. */
  readonly after: number;
  readonly through: number;
  /** Its batches, in order. */
  readonly batches: readonly OutboxRef[];
  readonly clock: Clock;
  /** For each revision of ours, the last one before it that is not. */
  readonly #holeBefore = new Map<number, number>();
  /** The journal's clock before the first batch, then at each batch noted so far. */
  readonly #clocks: number[];

  constructor({ sealed, state, stateRev }: LogView, through: number, outbox: readonly OutboxRef[], clock: Clock) {
    this.clock = clock;
    this.after = sealed.rev;
    this.through = through;
    this.batches = outbox.filter(({ rev }) => rev > sealed.rev && rev <= through);
    this.#clocks = [state.clock];
    for (const rev of [...this.batches.map((batch) => batch.rev), stateRev].sort((a, b) => a - b)) {
      this.#holeBefore.set(rev, this.#holeBefore.get(rev - 1) ?? rev - 1);
    }
  }

  /** The last revision up to `rev` that is not known to be ours. Only these can hold an expiry or an outside edit. */
  lastHole(rev: number): number | undefined {
    const hole = this.#holeBefore.get(rev) ?? rev;
    return hole > this.after ? hole : undefined;
  }

  /** Takes in the time of the next batch. */
  note({ head }: OutboxEntry): void {
    this.#clocks.push(Math.max(this.#clocks.at(-1)!, believed(head.time, this.clock)));
  }

  /** Bounds the time of something that happened from revision `first` to `last`, by the batches around it. */
  interval(first: number, last: number): Interval {
    // Before its first change the journal has no clock.
    const from = this.#clocks[this.#batchesUpTo(first)] || (this.#clocks[1] ?? 0);
    const to = this.#clocks[this.#batchesUpTo(last) + 1] ?? Math.max(from, this.clock.now());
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
