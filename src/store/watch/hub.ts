import type { Context } from '../context.ts';
import type { Position } from '../cursor.ts';
import { type Range, under } from '../etcd/types.ts';
import type { JournalReader } from '../journal/reader.ts';
import { CatchUp } from './catch-up.ts';
import { Upstream } from './upstream.ts';

/** Past this many etcd watches, a new one takes in its whole collection, so that later subscribers can share it. */
const NARROW_UPSTREAMS = 16;

/** Shares upstreams, and the reads that lead up to them, among a process's subscribers. */
export class Hub {
  readonly catchUp: CatchUp;
  readonly #context: Context;
  readonly #journal: JournalReader;
  readonly #upstreams = new Set<Upstream>();

  constructor(context: Context, journal: JournalReader) {
    this.#context = context;
    this.#journal = journal;
    this.catchUp = new CatchUp(context, journal);
  }

  /** A healthy upstream that takes in `range`, if there is one. */
  find({ start, end }: Range): Upstream | undefined {
    for (const upstream of this.#upstreams) {
      const { range, interrupted, failure } = upstream;
      if (range.start <= start && end <= range.end && !interrupted && failure === undefined) return upstream;
    }
    return undefined;
  }

  /** Joins an upstream for `range`. A new one begins at `start`. */
  join(range: Range, start: Position): Upstream {
    const upstream = this.find(range) ?? new Upstream(this.#context, this.#journal, this.#widened(range), start);
    this.#upstreams.add(upstream);
    upstream.subscribers++;
    return upstream;
  }

  leave(upstream: Upstream): void {
    if (--upstream.subscribers > 0) return;
    this.#upstreams.delete(upstream);
    upstream.close();
  }

  #widened(range: Range): Range {
    if (this.#upstreams.size < NARROW_UPSTREAMS) return range;
    const { layout } = this.#context;
    const whole = under(layout.keyOf(`${layout.pathOf(range.start).split('/')[0]}/`));
    return whole.start <= range.start && range.end <= whole.end ? whole : layout.records;
  }
}
