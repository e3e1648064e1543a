import type { Position } from '../../core/cursor.ts';
import { type Range, under } from '../../core/etcd/types.ts';
import type { RecordParts } from '../../records/parts.ts';
import { CatchUp } from './catch-up.ts';
import { Upstream } from './upstream.ts';

type Needs = Pick<
  RecordParts,
  'etcd' | 'layout' | 'catalog' | 'codec' | 'clock' | 'closing' | 'journalStore' | 'reader' | 'snapshots' | 'authors'
>;

/** Past this many etcd watches, a new watch covers its whole collection, so that later subscribers can share it. */
const NARROW_UPSTREAMS = 16;

/** Shares upstreams, and the reads that lead up to them, among a process's subscribers. */
export class WatchHub {
  readonly catchUp: CatchUp;
  readonly #parts: Needs;
  readonly #upstreams = new Set<Upstream>();

  constructor(parts: Needs) {
    this.#parts = parts;
    this.catchUp = new CatchUp(parts);
  }

  /** A healthy upstream that covers the range, if there is one. */
  find({ start, end }: Range, sealFirst: boolean): Upstream | undefined {
    for (const upstream of this.#upstreams) {
      const { range, interrupted, failure } = upstream;
      if (upstream.sealFirst !== sealFirst) continue;
      if (range.start <= start && end <= range.end && !interrupted && failure === undefined) return upstream;
    }
    return undefined;
  }

  /** Joins an upstream for `range`. A new one begins at `start`. */
  join(range: Range, start: Position, sealFirst: boolean): Upstream {
    const upstream = this.find(range, sealFirst) ?? new Upstream(this.#parts, this.#widened(range), start, sealFirst);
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
    const { layout } = this.#parts;
    const whole = under(layout.keyOf(`${layout.pathOf(range.start).split('/')[0]}/`));
    return whole.start <= range.start && range.end <= whole.end ? whole : layout.records;
  }
}
