import type { Interval } from '../../../events/index.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';
import type { Position } from '../../core/cursor.ts';
import { compacted } from '../../core/etcd/errors.ts';
import { listOutbox, nextBatchTime, type OutboxEntry, readOutbox } from '../format/outbox.ts';
import { emptyRevision, type RecordChange, type Revision } from '../format/revision.ts';
import { CompactedRange } from './compacted-range.ts';
import { dateRevisions, likeliestTime } from './dating.ts';
import { type DeducedChange, Deduction, readRecordRevisions } from './deduce.ts';
import { foldRecords, foldRevisions } from './fold.ts';
import type { JournalView } from './journal-store.ts';
import type { ReadParts } from './parts.ts';

type Needs = Pick<ReadParts, 'etcd' | 'layout' | 'codec' | 'clock' | 'journalStore'>;

export interface Recovery {
  /** Ends with the revision that was asked for. */
  revisions: AsyncIterable<Revision>;
  /** Set if a revision was not made by a batch, so that a change may have come and gone unseen. */
  uncertain: Interval | undefined;
}

/**
 * The revisions from the sealed journal's end up to `through`, when etcd has compacted them. Batches come from the
 * outbox. Whatever else happened is deduced from how the records at `through` differ from what the batches leave.
 */
export async function recover(
  parts: Needs,
  view: JournalView,
  through: number,
  signal?: AbortSignal,
): Promise<Recovery> {
  await parts.clock.ready();
  // etcd is asked for the batch, because a damaged outbox entry may have been deleted.
  const batch = await parts.journalStore.batchAt(through);
  if (batch === undefined) throw compacted();
  const range = new CompactedRange(view, through, await listOutbox(parts, view.now.rev, signal), parts.clock);
  const entries = (): AsyncIterable<OutboxEntry> => readOutbox(parts, range.batches, view.now.rev, signal);
  let deduction: Deduction | undefined;
  if (range.lastForeignRevision(through) !== undefined) {
    range.nextTime = await nextBatchTime(parts, through, signal);
    const actual = await readRecordRevisions(parts, through, signal);
    deduction = new Deduction(range, await foldRevisions(parts, view, signal), actual);
  }

  // The outbox may not fit in memory, so it is read twice: to learn what changed, and to replay it.
  const paths = new Set<string>();
  for await (const entry of entries()) {
    range.note(entry);
    deduction?.follow(entry);
    for (const { path } of entry.writes) paths.add(path);
  }
  const deduced = (await deduction?.conclude(parts)) ?? [];
  for (const { path } of deduced) paths.add(path);
  const builder = new RevisionBuilder(
    view.sealed,
    range,
    await foldRecords(parts, view, paths, signal),
    deduced,
    deduction,
  );
  return {
    revisions: builder.revisions(entries(), { rev: through, batch }),
    uncertain: deduction && range.interval(range.after, through),
  };
}

/** Merges batches and deduced changes into revisions, giving each change its previous value. */
class RevisionBuilder {
  #position: Position;
  readonly #range: CompactedRange;
  readonly #records: Map<string, StoredRecord | undefined>;
  /** The deduced changes that are still to come, in reverse order. */
  readonly #deduced: DeducedChange[];
  readonly #deduction: Deduction | undefined;

  constructor(
    start: Position,
    range: CompactedRange,
    records: Map<string, StoredRecord | undefined>,
    deduced: readonly DeducedChange[],
    deduction: Deduction | undefined,
  ) {
    this.#position = start;
    this.#range = range;
    this.#records = records;
    this.#deduced = deduced.toReversed();
    this.#deduction = deduction;
  }

  async *revisions(entries: AsyncIterable<OutboxEntry>, end: Position): AsyncGenerator<Revision> {
    for await (const entry of entries) {
      yield* this.#deducedBefore(entry.rev);
      yield this.#batch(entry);
    }
    yield* this.#deducedBefore(end.rev);
    if (this.#position.rev === end.rev) return;
    this.#position = end;
    yield this.#deduced.length > 0 ? this.#inferred(end.rev) : emptyRevision(end);
  }

  *#deducedBefore(end: number): Generator<Revision> {
    for (let next; (next = this.#deduced.at(-1)) && next.rev < end;) yield this.#inferred(next.rev);
  }

  #inferred(rev: number): Revision {
    const around = this.#range.interval(rev, rev);
    const changes: RecordChange[] = [];
    while (this.#deduced.at(-1)?.rev === rev) {
      const { path, record, after } = this.#deduced.pop()!;
      changes.push({
        ...this.#change(path, record),
        inferred: { ...this.#range.interval(after, rev), to: around.to },
      });
    }
    const time = likeliestTime(changes, around);
    this.#position = { rev, batch: this.#position.batch };
    return { ...this.#position, own: false, time, clock: Date.parse(time), changes };
  }

  #batch({ rev, head, writes }: OutboxEntry): Revision {
    const changes = writes.map(({ path, bytes, leased }): RecordChange => {
      const createRev = this.#records.get(path)?.createRev ?? this.#deduction?.createRevOf(path, rev) ?? rev;
      return { ...this.#change(path, bytes && { path, bytes, rev, createRev, leased }), stamp: head.deletes?.[path] };
    });
    this.#position = { rev, batch: head.batch };
    const revision = { ...this.#position, own: true, time: head.time, clock: 0, changes, gaps: head.gaps };
    dateRevisions([revision], this.#range.clock);
    return revision;
  }

  #change(path: string, record: StoredRecord | undefined): RecordChange {
    const previous = this.#records.get(path);
    this.#records.set(path, record);
    return { path, record, previous };
  }
}
