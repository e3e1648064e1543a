import { hasCode } from '../../../errors/index.ts';
import type { Position } from '../../core/cursor.ts';
import { isFault } from '../../core/etcd/errors.ts';
import type { Check } from '../../core/etcd/types.ts';
import { clearOutbox, laneOf } from '../format/outbox.ts';
import { isEmpty, type Revision, weightOf } from '../format/revision.ts';
import { packSegments, SEGMENT_BYTES } from '../format/segment.ts';
import type { SegmentSummary } from '../format/summary.ts';
import { JournalChanged, type JournalView } from '../read/journal-store.ts';
import type { JournalEdit } from './editor.ts';
import type { JournalParts } from './parts.ts';

type Needs = Pick<JournalParts, 'layout' | 'meter' | 'journalStore' | 'editor'>;

/** A transaction may have 128 operations. Sealing takes one for each lane, and two for each segment. */
const MOST_LANES = 64;
export const MOST_MERGED = 24;
/** A backlog is sealed several segments at a time, or the round trips would let a busy writer outrun the keeper. */
const MOST_BYTES = 4 * SEGMENT_BYTES;

/** Collects consecutive revisions and seals them into segments, clearing their outbox entries in the same step. */
export class Sealer {
  /** The last revision taken in. */
  position: Position;
  /** Nothing is sealed once this check fails. */
  fence: Check | undefined;
  readonly #parts: Needs;
  /** The journal as this sealer last saw or left it. */
  #view: JournalView;
  #pending: Revision[] = [];
  #weight = 0;
  #oldest = 0;
  /** Each lane's last batch among the pending. */
  readonly #lanes = new Map<string, string>();

  constructor(parts: Needs, view: JournalView, fence?: Check) {
    this.#parts = parts;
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

  /** Fails with {@link JournalChanged} if another process has sealed meanwhile. */
  async seal(): Promise<void> {
    const { rev: through, batch } = this.position;
    const pending = this.#pending;
    const compose = async (view: JournalView): Promise<JournalEdit> => {
      let { clock } = view.state;
      for (const revision of pending) clock = revision.clock = Math.max(clock, revision.clock);
      const state = { completeThrough: Math.max(through, view.sealed.rev), batch, clock };
      if (pending.length === 0) return { state };
      const { merged, earlier } = await this.#mergeable(view);
      const span = { after: merged[0]?.after ?? view.state.last, through, batch };
      return {
        state: { ...state, last: through },
        remove: merged,
        add: await packSegments(span, [...earlier, ...pending]),
        also: Array.from(this.#lanes.values(), (last) => clearOutbox(this.#parts.layout, last)),
      };
    };
    const plan = async (view: JournalView): Promise<JournalEdit> => {
      if (!this.#adjoins(view)) throw new JournalChanged();
      const [edit, onTimeline] = await Promise.all([compose(view), this.#isOnTimeline()]);
      if (!onTimeline) throw new JournalChanged();
      return edit;
    };
    this.#view = await this.#parts.editor.edit(plan, this.fence, this.#view);
    this.#parts.meter.count(
      'sealed_changes',
      pending.reduce((sum, { changes }) => sum + changes.length, 0),
    );
    this.#pending = [];
    this.#weight = 0;
    this.#lanes.clear();
  }

  /** Whether the pending revisions follow directly on the journal's end. */
  #adjoins({ state, sealed }: JournalView): boolean {
    return state.last === this.#view.state.last && sealed.rev < (this.#pending[0]?.rev ?? Infinity);
  }

  /** False if etcd has been restored from a backup that is older than the pending revisions. */
  async #isOnTimeline(): Promise<boolean> {
    const { rev, batch } = this.position;
    try {
      return batch === ((await this.#parts.journalStore.batchAt(rev)) ?? batch);
    } catch (error) {
      if (isFault(error, 'future')) return false;
      throw error;
    }
  }

  /** The small segments at the journal's end, once there are enough of them to be worth rewriting as one. */
  async #mergeable({ index, state }: JournalView): Promise<{ merged: SegmentSummary[]; earlier: Revision[] }> {
    const merged: SegmentSummary[] = [];
    let bytes = this.#weight;
    for (const summary of index.listed({ after: state.horizon.rev, newestFirst: true })) {
      const adjoins = summary.through === (merged[0]?.after ?? state.last);
      if (!adjoins || merged.length === MOST_MERGED || summary.rawBytes >= SEGMENT_BYTES / 4) break;
      merged.unshift(summary);
      bytes += summary.rawBytes;
    }
    if (merged.length < MOST_MERGED && bytes < SEGMENT_BYTES / 2) return { merged: [], earlier: [] };
    try {
      const read = await Promise.all(
        merged.map(async (summary) => (await this.#parts.journalStore.open(summary)).revisions()),
      );
      return { merged, earlier: read.flat() };
    } catch (error) {
      // A damaged segment is for its readers to report. It must not stop new history from being sealed.
      if (error instanceof JournalChanged || hasCode(error, 'CORRUPT')) return { merged: [], earlier: [] };
      throw error;
    }
  }
}
