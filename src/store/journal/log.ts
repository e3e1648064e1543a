import { abortable } from '../../async/abort.ts';
import { ahead, shareRuns } from '../../async/promises.ts';
import { AnnalsError } from '../../errors/index.ts';
import { parseOwn } from '../catalog/format.ts';
import { piecesOf, readPieces } from '../codec/chunks.ts';
import type { Context } from '../context.ts';
import type { Position } from '../cursor.ts';
import { isFault } from '../etcd/errors.ts';
import { type Check, holds, jsonBytes, type Kv, type Op, REQUEST_BYTES, under } from '../etcd/types.ts';
import { type Layout, padded } from '../layout.ts';
import type { Head } from './revision.ts';
import { damaged, type EncodedSegment, Segment } from './segment.ts';
import { emptyState, type JournalState } from './state.ts';
import { decodeSummary, encodeSummary, type Interest, type SegmentFacts, type Summary } from './summary.ts';

const READ_AHEAD = 3;
/** A consumer that takes this long over a segment gains little from reading ahead, and what waits for it swells the heap. */
const SLOW_MS = 20;

/** The journal as it stood at one revision. */
export interface LogView {
  /** That revision, and the last batch by then. */
  now: Position;
  /** The revisions of the last batch and of the last edit of the journal. 0 if there was none. */
  headRev: number;
  stateRev: number;
  state: JournalState;
  /** Segments hold every change up to here. */
  sealed: Position;
  /** In order. Those up to the horizon are the base: they hold only records that were still current when trimmed. */
  segments: readonly Summary[];
}

/** One atomic change to the journal. */
export interface Edit {
  state?: Partial<JournalState>;
  remove?: readonly SegmentFacts[];
  add?: readonly EncodedSegment[];
  also?: readonly Op[];
}

/** Another process changed the journal under us. Start over from a fresh view. */
export class Overtaken extends AnnalsError {
  constructor() {
    super('CONFLICT', 'Another process is changing the journal. Try again.');
  }
}

export function segmentFolder(layout: Layout, { through, crc }: Pick<SegmentFacts, 'through' | 'crc'>): string {
  return `${layout.segments}${padded(through)}-${crc.toString(16)}/`;
}

export function digestOf(segments: readonly SegmentFacts[], start = 0): number {
  return segments.reduce((digest, { crc }) => (digest ^ crc) >>> 0, start);
}

/** The batch that wrote this version of `head`. */
export function batchOf(head: Kv | undefined): string {
  return head ? parseOwn<Head>(head).batch : '';
}

/** The stored segments: finding them, reading them, and changing them atomically. */
export class Log {
  readonly #context: Context;
  readonly #view = shareRuns(() => this.#read());
  #segments: readonly Summary[] = [];

  constructor(context: Context) {
    this.#context = context;
  }

  view(signal?: AbortSignal): Promise<LogView> {
    return abortable(this.#view(), signal);
  }

  /** The present position, which costs less than a whole view. */
  async now(signal?: AbortSignal): Promise<Position> {
    const { points, layout, catalog } = this.#context;
    const [head, format] = await abortable(
      Promise.all([points.get({ get: layout.head }), points.get({ get: layout.format })]),
      signal,
    );
    return (await catalog.notice(format.kv)) ? this.now(signal) : { rev: head.rev, batch: batchOf(head.kv) };
  }

  /** The last batch at or before `rev`, if etcd still has that revision. */
  async batchAt(rev: number): Promise<string | undefined> {
    const { points, layout } = this.#context;
    try {
      return batchOf((await points.get({ get: layout.head, rev })).kv);
    } catch (error) {
      if (isFault(error, 'compacted')) return undefined;
      throw error;
    }
  }

  /** Fails with {@link Overtaken} if the segment has been replaced since it was listed. */
  async open(summary: Summary, signal?: AbortSignal): Promise<Segment> {
    const { etcd, layout } = this.#context;
    const bytes = await readPieces(etcd, segmentFolder(layout, summary), summary.crc, { signal });
    if (bytes) return new Segment(bytes, summary);
    throw includes(await this.view(signal), summary) ? damaged(summary) : new Overtaken();
  }

  /**
   * Reads each segment through `read`, in the order given, a few ahead of the consumer. One who `borrows` is done with
   * a segment's bytes when it asks for the next.
   */
  async *each<T>(
    summaries: readonly Summary[],
    read: (segment: Segment, summary: Summary) => T | Promise<T>,
    signal?: AbortSignal,
    borrows = false,
  ): AsyncGenerator<T> {
    const load = async (summary: Summary): Promise<[Segment, T]> => {
      const segment = await this.open(summary, signal);
      return [segment, await read(segment, summary)];
    };
    const started: Promise<[Segment, T]>[] = [];
    // Many readers want only the first, so reading ahead begins with the second.
    for (let next = 0, depth = 1; next < summaries.length || started.length > 0;) {
      while (started.length < depth && next < summaries.length) started.push(ahead(load(summaries[next++]!)));
      const [segment, result] = await started.shift()!;
      const given = performance.now();
      yield result;
      depth = performance.now() - given < SLOW_MS ? READ_AHEAD : 1;
      if (borrows) segment.release();
    }
  }

  /**
   * Applies the edit that `plan` makes of a fresh view, planning again if the journal changed meanwhile. `plan` throws
   * {@link Overtaken} when its premise no longer holds. With `fence`, nothing lands once that check fails.
   * Returns the journal as the edit left it. Given back as `known`, that saves the next edit its reads.
   */
  async edit(plan: (view: LogView) => Edit | Promise<Edit>, fence?: Check, known?: LogView): Promise<LogView> {
    const { etcd, layout, ownCommits } = this.#context;
    for (let view = known ?? (await this.view()); ; view = await this.view()) {
      if (view.stateRev === 0) throw new Overtaken();
      const { state, remove = [], add = [], also = [] } = await plan(view);
      if (!remove.every((summary) => includes(view, summary))) throw new Overtaken();
      const added = add.map(({ summary }) => summary);
      const next: JournalState = {
        ...view.state,
        completeThrough: view.sealed.rev,
        ...state,
        digest: digestOf([...remove, ...added], view.state.digest),
      };
      const ops: Op[] = [{ put: layout.journal, value: jsonBytes(next) }, ...also];
      for (const old of remove) {
        const successor = added.find(({ through }) => through === old.through);
        const { start, end } = under(segmentFolder(layout, old));
        if (!successor) ops.push({ delete: layout.index + padded(old.through) });
        if (successor?.crc !== old.crc) ops.push({ delete: start, end });
      }
      const guard: Check[] = [{ key: layout.journal, is: 'rev', value: view.stateRev }, ...(fence ? [fence] : [])];
      ops.push(...(await this.#stage(add, guard)));
      const reply = await etcd.txn({ checks: guard, success: ops, failure: fence && [{ get: fence.key }] });
      if (reply.succeeded) {
        ownCommits.add(reply.rev);
        const kept = view.segments.filter((summary) => !remove.some(({ through }) => through === summary.through));
        const segments = [...kept, ...added].sort((a, b) => a.through - b.through);
        return { ...view, stateRev: reply.rev, state: next, sealed: sealedBy(next, reply.rev), segments };
      }
      if (fence && !holds(fence, reply.results[0]!.kvs[0])) {
        throw new AnnalsError('FENCED', 'The journal was not changed: the leadership that asked for it has ended.');
      }
    }
  }

  /** Gives the puts that store `segments`, having stored ahead those pieces that one request has no room for. */
  async #stage(segments: readonly EncodedSegment[], checks: Check[]): Promise<Op[]> {
    const { etcd, layout, ownCommits } = this.#context;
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

  async #read(): Promise<LogView> {
    const { etcd, layout, catalog } = this.#context;
    const { rev, results } = await etcd.read([{ get: layout.journal }, { get: layout.head }, { get: layout.format }]);
    const [stored, head, format] = results.map(({ kvs }) => kvs[0]);
    if (await catalog.notice(format)) return this.#read();
    const state = stored ? parseOwn<JournalState>(stored) : stateWithoutKey(rev, head);
    const stateRev = stored?.rev ?? 0;
    try {
      // Sealing only changes the end of the list. After anything else it is read whole. A digest that differs even then
      // means damage, which readers report where they meet it.
      if (digestOf(this.#segments) !== state.digest) this.#segments = await this.#list(this.#segments, rev);
      if (digestOf(this.#segments) !== state.digest) this.#segments = await this.#list([], rev);
    } catch (error) {
      if (!isFault(error, 'compacted')) throw error;
      return this.#read();
    }
    return {
      now: { rev, batch: batchOf(head) },
      headRev: head?.rev ?? 0,
      stateRev,
      state,
      sealed: sealedBy(state, stateRev),
      segments: this.#segments,
    };
  }

  async #list(known: readonly Summary[], rev: number): Promise<Summary[]> {
    const { etcd, layout } = this.#context;
    const range = { ...under(layout.index), start: layout.index + padded(known.at(-1)?.through ?? 0) };
    const fresh: Summary[] = [];
    for await (const page of etcd.pages(range, { rev })) {
      fresh.push(...page.flatMap(({ value }) => decodeSummary(value) ?? []));
    }
    return [...known.filter(({ through }) => through <= (fresh[0]?.after ?? Infinity)), ...fresh];
  }
}

/** Before the first write there is no journal. Afterwards only `compact` deletes its key, to say that history is gone. */
function stateWithoutKey(rev: number, head: Kv | undefined): JournalState {
  if (!head) return emptyState(rev);
  const { batch, time } = parseOwn<Head>(head);
  const clock = Date.parse(time);
  return { ...emptyState(rev), batch, clock, last: rev, horizon: { rev, batch, clock }, floor: rev, dropping: true };
}

export function unfinishedDrop(): AnnalsError {
  return new AnnalsError('CORRUPT', '`annals compact` was cut short while it dropped history. Run it again to finish.');
}

/** An edit of the journal is no change itself, so if it came right after what is sealed, its revision is sealed too. */
function sealedBy({ completeThrough, batch }: JournalState, stateRev: number): Position {
  return { rev: stateRev === completeThrough + 1 ? stateRev : completeThrough, batch };
}

function includes({ segments }: LogView, { through, crc }: SegmentFacts): boolean {
  return segments.some((summary) => summary.through === through && summary.crc === crc);
}

/** The segments with revisions after `after`, up to `through`, that may be of interest. A hole among them is an error. */
export function segmentsBetween(view: LogView, after: number, through: number, interest: Interest): Summary[] {
  const found: Summary[] = [];
  let covered = Math.max(after, view.state.horizon.rev);
  for (const summary of view.segments) {
    if (covered >= through) break;
    if (summary.through <= covered) continue;
    if (summary.after > covered) throw damaged({ after: covered, through: summary.after });
    if (interest(summary)) found.push(summary);
    covered = summary.through;
  }
  if (covered < Math.min(through, view.state.last)) throw damaged({ after: covered, through: view.state.last });
  return found;
}

/** Base and history together: all that a fold needs. */
export function allSegments(view: LogView): readonly Summary[] {
  if (view.state.dropping) throw unfinishedDrop();
  segmentsBetween(view, 0, Infinity, () => false);
  if (digestOf(view.segments) !== view.state.digest) throw damaged({ after: 0, through: view.state.horizon.rev });
  return view.segments;
}

/** Runs `work` again while other processes overtake it. */
export async function untilUnovertaken<T>(work: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof Overtaken) || tries === 50) throw error;
    }
  }
}
