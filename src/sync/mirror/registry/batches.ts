import type { MirrorChange } from '../model/object-tracker.ts';
import type { PlannedWrite } from '../model/plan.ts';

/** This many writes, plus {@link MOST_NOTES} notes and a gap, fill one transaction. */
const MOST_WRITES = 100;
export const MOST_NOTES = 19;
/** How many notes a transaction takes that writes no records. */
export const MOST_NOTES_ALONE = 100;
/** A request carries each value twice. Above about this size the store uploads values first, which is slower. */
const MOST_BYTES = 512 * 1024;
/** The limit for one record and its aliases, when they have a transaction to themselves. */
const MOST_BYTES_ALONE = 4 * 2 ** 20;

/** A change and its next writes, which are stored in one revision. */
export interface PlannedChange {
  change: MirrorChange;
  writes: PlannedWrite[];
  /** An upper bound on the size of the written values. */
  bytes: number;
  /** True if the change needs more writes after these. */
  partial: boolean;
}

/** Keeps as many of a change's writes as fit into one transaction. */
export function withinLimits(change: MirrorChange, writes: PlannedWrite[]): PlannedChange {
  const each = change.wanted?.bytes ?? 0;
  const most = Math.min(writes.length, MOST_WRITES, Math.max(2, Math.floor(MOST_BYTES_ALONE / each)));
  const clearsTheWay = change.wanted !== undefined && writes.some(({ remove, cause }) => remove && cause === 'mirror');
  return { change, writes: writes.slice(0, most), bytes: most * each, partial: clearsTheWay || writes.length > most };
}

/** Divides planned changes among transactions, in order. */
export class TransactionBatches {
  readonly all: PlannedChange[][] = [];
  #writes = 0;
  #bytes = 0;

  constructor(planned: readonly PlannedChange[] = []) {
    for (const one of planned) this.add(one);
  }

  /** Whether all of these changes fit into the last transaction. */
  hasRoomFor(planned: readonly PlannedChange[]): boolean {
    const writes = planned.reduce((sum, { writes }) => sum + writes.length, this.#writes);
    const bytes = planned.reduce((sum, { bytes }) => sum + bytes, this.#bytes);
    return writes <= MOST_WRITES && bytes <= MOST_BYTES;
  }

  add(planned: PlannedChange): void {
    if (this.all.length === 0 || !this.hasRoomFor([planned])) {
      this.all.push([]);
      this.#writes = this.#bytes = 0;
    }
    this.all.at(-1)!.push(planned);
    this.#writes += planned.writes.length;
    this.#bytes += planned.bytes;
  }
}
