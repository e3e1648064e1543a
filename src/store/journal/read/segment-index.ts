import { AnnalsError } from '../../../errors/index.ts';
import type { RevisionRange } from '../format/revision.ts';
import { damagedSegment } from '../format/segment.ts';
import type { JournalState } from '../format/state.ts';
import { digestOf, mayHold, mayHoldMove, type SegmentFacts, type SegmentSummary } from '../format/summary.ts';

/** Past this many paths, asking each summary costs more than reading each segment's table. */
const MOST_PATHS = 1000;

/** Chooses segments. With no range, it covers the base and all history. */
export interface SegmentQuery extends Partial<RevisionRange> {
  /** Skip the segments that hold no gap, and no change at or under any of these paths. */
  under?: readonly string[] | undefined;
  /** Only moves from or to those very paths are wanted. */
  onlyMoves?: boolean | undefined;
  newestFirst?: boolean;
}

/** What the segments of a range add up to. */
export interface SegmentTotals {
  segments: number;
  changes: number;
  /** What they take in etcd, with their summaries and the large values that they refer to. */
  bytes: number;
  rawBytes: number;
}

/**
 * Finds the journal's segments by range of revisions and by path. No caller holds the list itself, or knows a
 * segment's place in it. An index never changes: it describes the journal as it stood at one revision.
 */
export class SegmentIndex {
  readonly #summaries: readonly SegmentSummary[];
  readonly #state: JournalState;

  /** The summaries must be in the order of their revisions. */
  constructor(summaries: readonly SegmentSummary[], state: JournalState) {
    this.#summaries = summaries;
    this.#state = state;
  }

  /** The digest of the segments that are listed. It differs from the journal's own if a summary is lost. */
  get digest(): number {
    return digestOf(this.#summaries);
  }

  /** The journal's clock at the oldest point that etcd holds. Undefined if nothing is sealed yet. */
  get oldestClock(): number | undefined {
    return this.#state.horizon.clock || this.firstPast(0)?.firstClock;
  }

  /** The segments that hold revisions of the range. It fails with `CORRUPT` if one is missing. */
  find(query: SegmentQuery): Iterable<SegmentSummary> {
    const { dropping, digest, horizon } = this.#state;
    const includesBase = query.after === undefined;
    if (includesBase && dropping) throw unfinishedDrop();
    // The digest below is blamed on the base only if no history at all is missing.
    this.checkHistory(includesBase ? {} : query);
    if (includesBase && this.digest !== digest) throw damagedSegment({ after: 0, through: horizon.rev });
    return this.listed(query);
  }

  /** As {@link find}, but a missing segment is no error. This is for code that looks after the journal. */
  *listed({ after = 0, through = Infinity, under, onlyMoves, newestFirst }: SegmentQuery): Generator<SegmentSummary> {
    const isWanted = under && under.length <= MOST_PATHS ? (onlyMoves ? mayHoldMove : mayHold)(under) : undefined;
    for (const summary of newestFirst ? this.#summaries.toReversed() : this.#summaries) {
      if (summary.through > after && summary.after < through && (isWanted?.(summary) ?? true)) yield summary;
    }
  }

  /** Fails with `CORRUPT` if some history of the range is in no segment. The base may have holes. */
  checkHistory({ after = 0, through = Infinity }: Partial<RevisionRange>): void {
    const { horizon, last } = this.#state;
    let covered = Math.max(after, horizon.rev);
    for (const summary of this.#summaries) {
      if (covered >= through) return;
      if (summary.after > covered) throw damagedSegment({ after: covered, through: summary.after });
      covered = Math.max(covered, summary.through);
    }
    if (covered < Math.min(through, last)) throw damagedSegment({ after: covered, through: last });
  }

  /** The first segment that ends after a revision. */
  firstAfter(rev: number): SegmentSummary | undefined {
    return this.#summaries.find(({ through }) => through > rev);
  }

  /** The last segment that ends at or before a revision. */
  lastThrough(rev: number): SegmentSummary | undefined {
    return this.#summaries.findLast(({ through }) => through <= rev);
  }

  /** The segment whose range holds a revision. */
  at(rev: number): SegmentSummary | undefined {
    return this.#summaries.find(({ after, through }) => after < rev && rev <= through);
  }

  /** The first segment of history that holds a change later than a time. */
  firstPast(time: number): SegmentSummary | undefined {
    return this.#summaries.find(({ through, lastClock }) => through > this.#state.horizon.rev && lastClock > time);
  }

  has({ through, crc }: SegmentFacts): boolean {
    return this.#summaries.some((summary) => summary.through === through && summary.crc === crc);
  }

  totals(query: SegmentQuery): SegmentTotals {
    const totals = { changes: 0, segments: 0, bytes: 0, rawBytes: 0 };
    const chunkIds = new Set<string>();
    for (const summary of this.listed(query)) {
      totals.segments++;
      totals.changes += summary.changes;
      totals.rawBytes += summary.rawBytes;
      totals.bytes += bytesAddedBy(summary, chunkIds);
    }
    return totals;
  }

  /** The index as an edit of the journal leaves it. */
  edited(state: JournalState, removed: readonly SegmentFacts[], added: readonly SegmentSummary[]): SegmentIndex {
    const kept = this.#summaries.filter((summary) => !removed.some(({ through }) => through === summary.through));
    return new SegmentIndex(
      [...kept, ...added].sort((a, b) => a.through - b.through),
      state,
    );
  }
}

/** What a segment takes in etcd, beyond the large values that are in `counted` already. It adds its own to that set. */
export function bytesAddedBy({ bytes, terms, chunks }: SegmentSummary, counted: Set<string>): number {
  let total = bytes + terms.length;
  for (const [id, size] of Object.entries(chunks)) {
    if (!counted.has(id)) total += size;
    counted.add(id);
  }
  return total;
}

export function unfinishedDrop(): AnnalsError {
  return new AnnalsError('CORRUPT', '`annals compact` was cut short while it dropped history. Run it again to finish.');
}
