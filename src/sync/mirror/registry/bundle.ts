import type { Wanted, Write } from '../model/plan.ts';
import type { Change } from '../model/reflection.ts';

/** With {@link MOST_NOTES} and a gap, this fills a transaction. */
const MOST_WRITES = 100;
export const MOST_NOTES = 19;
/** A transaction stores its values in place only while each is within an equal share of about this many bytes. */
const INLINE_BYTES = 400 * 1024;
/** What the copies of one record may weigh in a transaction of their own. */
const MOST_BYTES = 4 * 2 ** 20;

/** A change with the writes that it takes next. They land in one revision. */
export interface Planned {
  change: Change;
  writes: Write[];
  /** These writes are not its last. */
  partial: boolean;
}

function weightOf(wanted: Wanted | undefined): number {
  return wanted?.json.length ?? 0;
}

/** Cuts a change's writes down to what one transaction takes. */
export function withinLimits(change: Change, writes: Write[]): Planned {
  const most = Math.min(MOST_WRITES, Math.max(2, Math.floor(MOST_BYTES / weightOf(change.wanted))));
  const clearsTheWay = change.wanted !== undefined && writes.some(({ remove, cause }) => remove && cause === 'mirror');
  return { change, writes: writes.slice(0, most), partial: clearsTheWay || writes.length > most };
}

/** Divides planned changes among transactions, in order. */
export class Bundles {
  readonly all: Planned[][] = [];
  #writes = 0;
  #heaviest = 0;

  constructor(planned: readonly Planned[] = []) {
    for (const one of planned) this.add(one);
  }

  /** Whether all of these would join the last transaction. */
  hasRoomFor(planned: readonly Planned[]): boolean {
    const writes = planned.reduce((sum, { writes }) => sum + writes.length, this.#writes);
    const heaviest = planned.reduce((most, { change }) => Math.max(most, weightOf(change.wanted)), this.#heaviest);
    return writes <= MOST_WRITES && writes * heaviest <= INLINE_BYTES;
  }

  add(planned: Planned): void {
    if (this.all.length === 0 || !this.hasRoomFor([planned])) {
      this.all.push([]);
      this.#writes = this.#heaviest = 0;
    }
    this.all.at(-1)!.push(planned);
    this.#writes += planned.writes.length;
    this.#heaviest = Math.max(this.#heaviest, weightOf(planned.change.wanted));
  }
}
