import { AnnalsError } from '../../../errors/index.ts';
import { dropChunks, piecesOf } from '../../core/codec/chunks.ts';
import { type Check, holds, jsonBytes, type Op, REQUEST_BYTES, under } from '../../core/etcd/types.ts';
import { padded } from '../../core/layout.ts';
import type { CallOptions } from '../../core/options.ts';
import type { Revision } from '../format/revision.ts';
import { type PackedSegment, packSegment } from '../format/segment.ts';
import type { JournalState } from '../format/state.ts';
import { digestOf, encodeSummary, type SegmentFacts, segmentFolder, type SegmentSummary } from '../format/summary.ts';
import { droppableThrough, JournalChanged, type JournalView, sealedBy } from '../read/journal-store.ts';
import type { JournalParts } from './parts.ts';

type Needs = Pick<JournalParts, 'etcd' | 'layout' | 'journalStore' | 'ownCommits'>;

/** One atomic change to the journal. */
export interface JournalEdit {
  state?: Partial<JournalState>;
  remove?: readonly SegmentFacts[];
  add?: readonly PackedSegment[];
  /** Other writes that land in the same transaction. */
  also?: readonly Op[];
  /** What must hold for those writes. The edit is planned again if it does not. */
  checks?: readonly Check[];
}

/** What every job that changes the journal takes. */
export interface EditOptions extends CallOptions {
  /** Nothing lands once this check fails. The keeper passes its leadership here. */
  fence?: Check | undefined;
}

/** Changes the journal. Every edit is a compare-and-set on the journal's state, so any process may make one. */
export class JournalEditor {
  readonly #parts: Needs;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /**
   * Applies the edit that `plan` makes of a fresh view, and plans again if the journal changed meanwhile. `plan` throws
   * {@link JournalChanged} when its premise no longer holds. The result is the journal as the edit left it. Pass that
   * as `known` to the next edit to save it a read.
   */
  async edit(
    plan: (view: JournalView) => JournalEdit | Promise<JournalEdit>,
    fence?: Check,
    known?: JournalView,
  ): Promise<JournalView> {
    const { etcd, layout, ownCommits, journalStore } = this.#parts;
    for (let view = known ?? (await journalStore.view()); ; view = await journalStore.view()) {
      if (view.stateRev === 0) throw new JournalChanged();
      const { state, remove = [], add = [], also = [], checks: others = [] } = await plan(view);
      if (!remove.every((summary) => view.index.has(summary))) throw new JournalChanged();

      const added = add.map(({ summary }) => summary);
      const digest = digestOf([...remove, ...added], view.state.digest);
      const next: JournalState = { ...view.state, completeThrough: view.sealed.rev, ...state, digest };
      // An archive may have been set since the edit was first planned.
      if (next.horizon.rev > Math.max(droppableThrough(view), view.state.horizon.rev)) throw new JournalChanged();
      const ops: Op[] = [{ put: layout.journal, value: jsonBytes(next) }, ...also];
      for (const old of remove) {
        const successor = added.find(({ through }) => through === old.through);
        const { start, end } = under(segmentFolder(layout, old));
        if (!successor) ops.push({ delete: layout.index + padded(old.through) });
        if (successor?.crc !== old.crc) ops.push({ delete: start, end });
      }
      const checks: Check[] = [
        { key: layout.journal, is: 'rev', value: view.stateRev },
        ...others,
        ...(fence ? [fence] : []),
      ];
      ops.push(...(await this.#stage(add, checks)));

      const { succeeded, rev, results } = await etcd.txn({
        checks,
        success: ops,
        failure: fence && [{ get: fence.key }],
      });
      if (succeeded) {
        ownCommits.add(rev);
        const index = view.index.edited(next, remove, added);
        return { ...view, stateRev: rev, state: next, sealed: sealedBy(next, rev), index };
      }
      if (fence && !holds(fence, results[0]!.kvs[0])) {
        throw new AnnalsError('FENCED', 'The journal was not changed: the leadership that asked for it has ended.');
      }
    }
  }

  /** Replaces a segment by one that covers the same range and holds these revisions. */
  async rewrite(summary: SegmentSummary, revisions: readonly Revision[], fence?: Check): Promise<void> {
    const { after, through, batch } = summary;
    const add = [await packSegment({ after, through, batch }, revisions)];
    await this.edit(() => ({ remove: [summary], add }), fence);
  }

  /** Deletes the large values that only these segments referred to. Call it once they have been replaced. */
  async releaseChunks(replaced: readonly SegmentSummary[], signal?: AbortSignal): Promise<void> {
    const { etcd, layout, journalStore } = this.#parts;
    const ids = new Set(replaced.flatMap(({ chunks }) => Object.keys(chunks)));
    if (ids.size === 0) return;
    const { index } = await journalStore.view(signal);
    for (const { chunks } of index.find({})) for (const id of Object.keys(chunks)) ids.delete(id);
    for (const id of ids) await dropChunks(etcd, layout, id);
  }

  /** Gives the puts that store the segments. The pieces that do not fit into one request are stored ahead. */
  async #stage(segments: readonly PackedSegment[], checks: Check[]): Promise<Op[]> {
    const { etcd, layout, ownCommits } = this.#parts;
    const puts = segments.map(({ summary }) => ({
      put: layout.index + padded(summary.through),
      value: encodeSummary(summary),
    }));
    let room = puts.reduce((left, { value }) => left - value.length, REQUEST_BYTES);
    for (const piece of segments.flatMap(({ summary, bytes }) => piecesOf(segmentFolder(layout, summary), bytes))) {
      if ((room -= piece.value.length) >= 0) puts.push(piece);
      else {
        const { succeeded, rev } = await etcd.txn({ checks, success: [piece] });
        if (succeeded) ownCommits.add(rev);
      }
    }
    return puts;
  }
}
