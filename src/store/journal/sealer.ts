import { hasCode } from '../../errors/index.ts';
import type { Context } from '../context.ts';
import type { Position } from '../cursor.ts';
import { isFault } from '../etcd/errors.ts';
import type { Check } from '../etcd/types.ts';
import { type Edit, type Log, type LogView, Overtaken } from './log.ts';
import { clearOutbox, laneOf } from './outbox.ts';
import { isEmpty, type Revision, weightOf } from './revision.ts';
import { encodeSegments, SEGMENT_BYTES } from './segment.ts';
import type { Summary } from './summary.ts';

/** A transaction has 128 operations: one for each lane whose outbox it clears, two for each segment that it touches. */
const MOST_LANES = 64;
export const MOST_MERGED = 24;
/** A backlog is sealed several segments at a time, or the round trips would let a busy writer outrun the keeper. */
const MOST_BYTES = 4 * SEGMENT_BYTES;

/** Collects consecutive revisions and seals them into segments, clearing their outbox entries in the same step. */
export class Sealer {
  /** The last revision taken in. */
  position: Position;
  /** Nothing is sealed once this fails. */
  fence: Check | undefined;
  readonly #context: Context;
  readonly #log: Log;
  /** The journal as this sealer last saw or left it. */
  #view: LogView;
  #pending: Revision[] = [];
  #weight = 0;
  #oldest = 0;
  /** Each lane's last batch among the pending. */
  readonly #lanes = new Map<string, string>();

  constructor(context: Context, log: Log, view: LogView, fence?: Check) {
    this.#context = context;
    this.#log = log;
    this.fence = fence;
    this.position = view.sealed;
    this.#view = view;
  }

  /** Milliseconds for which a change has been waiting to be sealed. */
  get waited(): number {
    return this.#pending.length > 0 ? performance.now() - this.#oldest : 0;
  }

  /** Seals whenever a segment is full. */
  async add(revisions: Iterable<Revision> | AsyncIterable<Revision>): Promise<void> {
    for await (const revision of revisions) {
      this.position = revision;
      if (isEmpty(revision)) continue;
      if (this.#pending.push(revision) === 1) this.#oldest = performance.now();
      this.#weight += weightOf(revision);
      if (revision.own) this.#lanes.set(laneOf(revision.batch), revision.batch);
      if (this.#weight >= MOST_BYTES || this.#lanes.size === MOST_LANES) await this.seal();
    }
    if (this.#weight >= SEGMENT_BYTES) await this.seal();
  }

  /** Fails with {@link Overtaken} if another process has sealed meanwhile. */
  async seal(): Promise<void> {
    const { rev: through, batch } = this.position;
    const pending = this.#pending;
    const compose = async (view: LogView): Promise<Edit> => {
      let { clock } = view.state;
      for (const revision of pending) clock = revision.clock = Math.max(clock, revision.clock);
      const state = { completeThrough: Math.max(through, view.sealed.rev), batch, clock };
      if (pending.length === 0) return { state };
      const { merged, earlier } = await this.#mergeable(view);
      const span = { after: merged[0]?.after ?? view.state.last, through, batch };
      return {
        state: { ...state, last: through },
        remove: merged,
        add: await encodeSegments(span, [...earlier, ...pending]),
        also: Array.from(this.#lanes.values(), (last) => clearOutbox(this.#context.layout, last)),
      };
    };
    const plan = async (view: LogView): Promise<Edit> => {
      if (!this.#adjoins(view)) throw new Overtaken();
      const [edit, onTimeline] = await Promise.all([compose(view), this.#isOnTimeline()]);
      if (!onTimeline) throw new Overtaken();
      return edit;
    };
    this.#view = await this.#log.edit(plan, this.fence, this.#view);
    this.#context.meter.count(
      'sealed_changes',
      pending.reduce((sum, { changes }) => sum + changes.length, 0),
    );
    this.#pending = [];
    this.#weight = 0;
    this.#lanes.clear();
  }

  /** Whether what was taken in follows on from the journal's end. */
  #adjoins({ state, sealed }: LogView): boolean {
    return state.last === this.#view.state.last && sealed.rev < (this.#pending[0]?.rev ?? Infinity);
  }

  /** False if etcd has been restored to before what was taken in. */
  async #isOnTimeline(): Promise<boolean> {
    const { rev, batch } = this.position;
    try {
      return batch === ((await this.#log.batchAt(rev)) ?? batch);
    } catch (error) {
      if (isFault(error, 'future')) return false;
      throw error;
    }
  }

  /** The small segments at the journal's end, once there are enough of them to be worth rewriting as one. */
  async #mergeable({ segments, state }: LogView): Promise<{ merged: Summary[]; earlier: Revision[] }> {
    const merged: Summary[] = [];
    let bytes = this.#weight;
    for (let index = segments.length - 1; index >= 0 && merged.length < MOST_MERGED; index--) {
      const summary = segments[index]!;
      const adjoins = summary.through === (merged[0]?.after ?? state.last) && summary.through > state.horizon.rev;
      if (!adjoins || summary.rawBytes >= SEGMENT_BYTES / 4) break;
      merged.unshift(summary);
      bytes += summary.rawBytes;
    }
    if (merged.length < MOST_MERGED && bytes < SEGMENT_BYTES / 2) return { merged: [], earlier: [] };
    try {
      const read = await Promise.all(merged.map(async (summary) => (await this.#log.open(summary)).revisions()));
      return { merged, earlier: read.flat() };
    } catch (error) {
      // A damaged segment is for its readers to report. It must not stop new history from being sealed.
      if (error instanceof Overtaken || hasCode(error, 'CORRUPT')) return { merged: [], earlier: [] };
      throw error;
    }
  }
}
