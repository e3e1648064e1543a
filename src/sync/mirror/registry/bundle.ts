import type { Wanted, Write } from '../model/plan.ts';
import type { Change } from '../model/reflection.ts';

/** With {@link MOST_NOTES} and a gap, this fills a transaction. */
const MOST_WRITES = 100;
export const MOST_NOTES = 19;
/** Values go into a request twice. Past about this many bytes the store stages them first, which is slower. */
const MOST_BYTES = 512 * 1024;
/** What the copies of one record may weigh in a transaction of their own. */
const MOST_BYTES_ALONE = 4 * 2 ** 20;

/** A change with the writes that it takes next. They land in one revision. */
export interface Planned {
  change: Change;
  writes: Write[];
  /** No less than their values weigh. */
  bytes: number;
  /** These writes are not its last. */
  partial: boolean;
}

/** The strings that hold credentials are stored a second time, encrypted and in base64. */
function weightOf({ json, whole }: Wanted): number {
  return json.length + Math.ceil(((whole?.length ?? 0) * 4) / 3);
}

/** Cuts a change's writes down to what one transaction takes. */
export function withinLimits(change: Change, writes: Write[]): Planned {
  const each = change.wanted ? weightOf(change.wanted) : 0;
  const most = Math.min(writes.length, MOST_WRITES, Math.max(2, Math.floor(MOST_BYTES_ALONE / each)));
  const clearsTheWay = change.wanted !== undefined && writes.some(({ remove, cause }) => remove && cause === 'mirror');
  return { change, writes: writes.slice(0, most), bytes: most * each, partial: clearsTheWay || writes.length > most };
}

/** Divides planned changes among transactions, in order. */
export class Bundles {
  readonly all: Planned[][] = [];
  #writes = 0;
  #bytes = 0;

  constructor(planned: readonly Planned[] = []) {
    for (const one of planned) this.add(one);
  }

  /** Whether all of these would join the last transaction. */
  hasRoomFor(planned: readonly Planned[]): boolean {
    const writes = planned.reduce((sum, { writes }) => sum + writes.length, this.#writes);
    const bytes = planned.reduce((sum, { bytes }) => sum + bytes, this.#bytes);
    return writes <= MOST_WRITES && bytes <= MOST_BYTES;
  }

  add(planned: Planned): void {
    if (this.all.length === 0 || !this.hasRoomFor([planned])) {
      this.all.push([]);
      this.#writes = this.#bytes = 0;
    }
    this.all.at(-1)!.push(planned);
    this.#writes += planned.writes.length;
    this.#bytes += planned.bytes;
  }
}
