import type { Stored } from '../codec/envelope.ts';
import type { Context } from '../context.ts';
import type { Position } from '../cursor.ts';
import { compacted } from '../etcd/errors.ts';
import type { Interval } from '../events.ts';
import { dateRevisions, likeliestTime } from './dating.ts';
import { type Deduced, Detective, readVersions } from './deduce.ts';
import { foldRecords, foldRevisions } from './fold.ts';
import type { Log, LogView } from './log.ts';
import { listOutbox, type OutboxEntry, readOutbox } from './outbox.ts';
import { type Change, progress, type Revision } from './revision.ts';
import { Stretch } from './stretch.ts';

export interface Recovery {
  /** Ends with the revision that was asked for. */
  revisions: AsyncIterable<Revision>;
  /** Set if something other than a batch took a revision, so that a change may have come and gone unseen. */
  uncertain: Interval | undefined;
}

/**
 * The revisions from the sealed journal's end up to `through`, when etcd has compacted them. Batches come from the
 * outbox. Whatever else happened is deduced from how the records at `through` differ from what the batches leave.
 */
export async function recover(
  context: Context,
  log: Log,
  view: LogView,
  through: number,
  signal?: AbortSignal,
): Promise<Recovery> {
  await context.clock.ready();
  // Asked of etcd, as the outbox lacks an entry that was damaged and deleted.
  const batch = await log.batchAt(through);
  if (batch === undefined) throw compacted();
  const stretch = new Stretch(view, through, await listOutbox(context, view.now.rev, signal), context.clock);
  const entries = (): AsyncIterable<OutboxEntry> => readOutbox(context, stretch.batches, view.now.rev, signal);
  let detective: Detective | undefined;
  if (stretch.lastHole(through) !== undefined) {
    const actual = await readVersions(context, through, signal);
    detective = new Detective(stretch, await foldRevisions(log, view, signal), actual);
  }

  // The outbox may not fit in memory, so it is read twice: to learn what changed, and to replay it.
  const paths = new Set<string>();
  for await (const entry of entries()) {
    stretch.note(entry);
    detective?.follow(entry);
    for (const { path } of entry.writes) paths.add(path);
  }
  const deduced = (await detective?.conclude(context)) ?? [];
  for (const { path } of deduced) paths.add(path);
  const replay = new Replay(view.sealed, stretch, await foldRecords(log, view, paths, signal), deduced, detective);
  return {
    revisions: replay.revisions(entries(), { rev: through, batch }),
    uncertain: detective && stretch.interval(stretch.after, through),
  };
}

/** Merges batches and deduced changes into revisions, giving each change its previous value. */
class Replay {
  #position: Position;
  readonly #stretch: Stretch;
  readonly #records: Map<string, Stored | undefined>;
  /** What is still to come, the next one last. */
  readonly #deduced: Deduced[];
  readonly #detective: Detective | undefined;

  constructor(
    start: Position,
    stretch: Stretch,
    records: Map<string, Stored | undefined>,
    deduced: readonly Deduced[],
    detective: Detective | undefined,
  ) {
    this.#position = start;
    this.#stretch = stretch;
    this.#records = records;
    this.#deduced = deduced.toReversed();
    this.#detective = detective;
  }

  async *revisions(entries: AsyncIterable<OutboxEntry>, end: Position): AsyncGenerator<Revision> {
    for await (const entry of entries) {
      yield* this.#deducedBefore(entry.rev);
      yield this.#batch(entry);
    }
    yield* this.#deducedBefore(end.rev);
    if (this.#position.rev === end.rev) return;
    this.#position = end;
    yield this.#deduced.length > 0 ? this.#inferred(end.rev) : progress(end);
  }

  *#deducedBefore(end: number): Generator<Revision> {
    for (let next; (next = this.#deduced.at(-1)) && next.rev < end;) yield this.#inferred(next.rev);
  }

  #inferred(rev: number): Revision {
    const around = this.#stretch.interval(rev, rev);
    const changes: Change[] = [];
    while (this.#deduced.at(-1)?.rev === rev) {
      const { path, record, after } = this.#deduced.pop()!;
      changes.push({
        ...this.#change(path, record),
        inferred: { ...this.#stretch.interval(after, rev), to: around.to },
      });
    }
    const time = likeliestTime(changes, around);
    this.#position = { rev, batch: this.#position.batch };
    return { ...this.#position, own: false, time, clock: Date.parse(time), changes };
  }

  #batch({ rev, head, writes }: OutboxEntry): Revision {
    const changes = writes.map(({ path, bytes, leased }): Change => {
      const createRev = this.#records.get(path)?.createRev ?? this.#detective?.createRevOf(path, rev) ?? rev;
      return { ...this.#change(path, bytes && { path, bytes, rev, createRev, leased }), stamp: head.deletes?.[path] };
    });
    this.#position = { rev, batch: head.batch };
    const revision = { ...this.#position, own: true, time: head.time, clock: 0, changes, gaps: head.gaps };
    dateRevisions([revision], this.#stretch.clock);
    return revision;
  }

  #change(path: string, record: Stored | undefined): Change {
    const previous = this.#records.get(path);
    this.#records.set(path, record);
    return { path, record, previous };
  }
}
