import { type Revision, weightOf } from './revision.ts';
import { type PackedSegment, packSegment, SEGMENT_BYTES } from './segment.ts';

/** Packs revisions, given in order, into segments that adjoin. */
export class Segmenter {
  /** Where the last segment ended. */
  after: number;
  #pending: Revision[] = [];
  #weight = 0;

  constructor(after: number) {
    this.after = after;
  }

  /** Gives a segment once one is full. */
  async add(revision: Revision): Promise<PackedSegment | undefined> {
    this.#pending.push(revision);
    this.#weight += weightOf(revision);
    return this.#weight >= SEGMENT_BYTES ? this.flush() : undefined;
  }

  /** Gives what is pending as a segment, if anything is. */
  async flush(): Promise<PackedSegment | undefined> {
    const revisions = this.#pending;
    const last = revisions.at(-1);
    if (!last) return undefined;
    const span = { after: this.after, through: last.rev, batch: last.batch };
    [this.after, this.#pending, this.#weight] = [last.rev, [], 0];
    return packSegment(span, revisions);
  }
}
