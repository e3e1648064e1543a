import type { Stored } from '../codec/envelope.ts';
import type { Context } from '../context.ts';
import type { Kv } from '../etcd/types.ts';
import type { Interval } from '../events.ts';
import { foldRecords, foldRevisions } from './fold.ts';
import type { Log, LogView } from './log.ts';
import { listOutbox, type OutboxEntry, type OutboxRef, readOutbox } from './outbox.ts';
import { type Change, dateRevisions, progress, type Revision } from './revision.ts';

/** A change that no batch made. A delete has no `record`. */
interface Deduced {
  rev: number;
  path: string;
  record?: Stored;
  /** The last revision at which it had surely not happened yet. */
  after: number;
}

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
  const { sealed } = view;
  const refs = (await listOutbox(context, view.now.rev, signal)).filter(
    ({ rev }) => rev > sealed.rev && rev <= through,
  );
  const entries = (): AsyncIterable<OutboxEntry> => readOutbox(context, refs, view.now.rev, signal);
  const holes = new Holes(refs, view, through);
  const uncertain = holes.lastUpTo(through) > sealed.rev;

  const detective = uncertain ? await Detective.start(context, log, view, through, holes, signal) : undefined;
  const paths = new Set<string>();
  const times = new Timeline(view);
  for await (const entry of entries()) {
    times.note(entry);
    for (const write of entry.writes) {
      paths.add(write.path);
      detective?.follow(write.path, entry.rev, write.bytes !== undefined, write.fresh);
    }
  }
  const deduced = (await detective?.conclude()) ?? [];
  for (const { path } of deduced) paths.add(path);
  const records = await foldRecords(log, view, paths, signal);

  const change = (path: string, record: Stored | undefined): Change => {
    const previous = records.get(path);
    records.set(path, record);
    return { path, record, previous };
  };
  async function* revisions(): AsyncGenerator<Revision> {
    let position = sealed;
    let next = 0;
    function* deducedBefore(end: number): Generator<Revision> {
      while (next < deduced.length && deduced[next]!.rev < end) {
        const { rev } = deduced[next]!;
        const time = times.notBefore(rev);
        const changes: Change[] = [];
        for (; deduced[next]?.rev === rev; next++) {
          const { path, record, after } = deduced[next]!;
          changes.push({ ...change(path, record), inferred: { from: times.notAfter(after), to: time } });
        }
        position = { rev, batch: position.batch };
        yield { ...position, own: false, time, clock: Math.min(Date.parse(time), Date.now()), changes };
      }
    }
    for await (const { rev, head, writes } of entries()) {
      yield* deducedBefore(rev);
      const changes = writes.map(({ path, bytes, leased }): Change => {
        const createRev = records.get(path)?.createRev ?? detective?.createRevOf(path, rev) ?? rev;
        return { ...change(path, bytes && { path, bytes, rev, createRev, leased }), stamp: head.deletes?.[path] };
      });
      position = { rev, batch: head.batch };
      const revision = { ...position, own: true, time: head.time, clock: 0, changes, gaps: head.gaps };
      dateRevisions([revision]);
      yield revision;
    }
    yield* deducedBefore(Infinity);
    if (position.rev < through) yield progress({ rev: through, batch: position.batch });
  }
  const interval = { from: times.notAfter(sealed.rev), to: times.notBefore(through) };
  return { revisions: revisions(), uncertain: uncertain ? interval : undefined };
}

/** The revisions that are not known to be ours. Only these can hold an expiry or an outside edit. */
class Holes {
  /** For each revision of ours, the last hole before it. */
  readonly #before = new Map<number, number>();

  constructor(refs: readonly OutboxRef[], { stateRev }: LogView, through: number) {
    const ours = [...refs.map(({ rev }) => rev), stateRev].filter((rev) => rev <= through).sort((a, b) => a - b);
    for (const rev of ours) this.#before.set(rev, this.lastUpTo(rev - 1));
  }

  lastUpTo(rev: number): number {
    return this.#before.get(rev) ?? rev;
  }
}

/** Bounds the time of a revision by the batches around it. */
class Timeline {
  readonly #revs: number[];
  readonly #times: string[];

  constructor({ state }: LogView) {
    this.#revs = [0];
    this.#times = [new Date(state.clock).toISOString()];
  }

  note({ rev, head }: OutboxEntry): void {
    this.#revs.push(rev);
    this.#times.push(head.time);
  }

  notAfter(rev: number): string {
    return this.#times[this.#firstPast(rev) - 1]!;
  }

  notBefore(rev: number): string {
    return this.#times[this.#firstPast(rev - 1)] ?? new Date().toISOString();
  }

  #firstPast(rev: number): number {
    let [low, high] = [0, this.#revs.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#revs[middle]! > rev) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}

/**
 * Deduces what no batch did. An edit that is still there has its true revision. A delete takes the latest revision at
 * which it can have happened, so that no consumer resumes past it without having seen it.
 */
class Detective {
  readonly #context: Context;
  readonly #holes: Holes;
  readonly #sealed: number;
  readonly #through: number;
  /** Each record's revision as the journal, and the batches followed so far, have it. */
  readonly #expected: Map<string, number>;
  readonly #actual: Map<string, Pick<Kv, 'rev' | 'createRev'>>;
  readonly #deduced: Deduced[] = [];

  static async start(
    context: Context,
    log: Log,
    view: LogView,
    through: number,
    holes: Holes,
    signal?: AbortSignal,
  ): Promise<Detective> {
    const { etcd, layout } = context;
    const actual = new Map<string, Pick<Kv, 'rev' | 'createRev'>>();
    for await (const page of etcd.pages(layout.records, { rev: through, keysOnly: true }, { signal })) {
      for (const { key, rev, createRev } of page) actual.set(layout.pathOf(key), { rev, createRev });
    }
    return new Detective(context, holes, view.sealed.rev, through, await foldRevisions(log, view, signal), actual);
  }

  private constructor(
    context: Context,
    holes: Holes,
    sealed: number,
    through: number,
    expected: Map<string, number>,
    actual: Map<string, Pick<Kv, 'rev' | 'createRev'>>,
  ) {
    this.#context = context;
    this.#holes = holes;
    this.#sealed = sealed;
    this.#through = through;
    this.#expected = expected;
    this.#actual = actual;
  }

  /** Takes in the next write, in order. One that created a record which we thought present reveals a delete. */
  follow(path: string, rev: number, isPut: boolean, fresh: boolean): void {
    const created = this.createRevOf(path, rev) ?? (fresh ? rev : 0);
    if (isPut && created > this.#sealed) this.#deduceDelete(path, created - 1);
    if (isPut) this.#expected.set(path, rev);
    else this.#expected.delete(path);
  }

  /** When the record that a put at `rev` belongs to was created, if it is still there to ask. */
  createRevOf(path: string, rev: number): number | undefined {
    const createRev = this.#actual.get(path)?.createRev;
    return createRev !== undefined && createRev <= rev ? createRev : undefined;
  }

  async conclude(): Promise<Deduced[]> {
    const { points, layout, codec } = this.#context;
    const edited: Promise<void>[] = [];
    for (const [path, { rev }] of this.#actual) {
      if (rev <= this.#sealed || this.#expected.get(path) === rev) continue;
      this.follow(path, rev, true, false);
      const read = points.get({ get: layout.keyOf(path), rev: this.#through });
      edited.push(read.then(({ kv }) => void this.#deduced.push({ rev, path, record: codec.stored(kv!), after: rev })));
    }
    await Promise.all(edited);
    for (const path of this.#expected.keys()) if (!this.#actual.has(path)) this.#deduceDelete(path, this.#through);
    return this.#deduced.sort((a, b) => a.rev - b.rev);
  }

  #deduceDelete(path: string, latest: number): void {
    const after = this.#expected.get(path);
    const rev = this.#holes.lastUpTo(latest);
    if (after !== undefined && rev > Math.max(after, this.#sealed)) this.#deduced.push({ rev, path, after });
  }
}
