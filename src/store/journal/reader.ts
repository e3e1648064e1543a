import { setImmediate } from 'node:timers/promises';
import { backoff, pause } from '../../async/timing.ts';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { Stored } from '../codec/envelope.ts';
import type { Context } from '../context.ts';
import type { Position } from '../cursor.ts';
import { checkWhole, HistoryGoneError, timelineEnded } from '../errors.ts';
import { type EtcdError, isFault, isTransient } from '../etcd/errors.ts';
import type { ReadOptions } from '../options.ts';
import { isInFuture } from './dating.ts';
import { type Log, type LogView, Overtaken, segmentsBetween, untilUnovertaken } from './log.ts';
import { listOutbox } from './outbox.ts';
import { isEmpty, progress, refuseLost, type Revision, weightOf } from './revision.ts';
import { detached, type Segment } from './segment.ts';
import { everything, type Interest } from './summary.ts';
import type { Tail } from './tail.ts';

/** Of unsealed revisions, held in order to give them newest first. */
const REVERSE_BYTES = 32 * 2 ** 20;
const PORTION_CHANGES = 64;

/** Which changes a reader wants. */
export interface Scope {
  interest: Interest;
  wanted: (path: string) => boolean;
  /** It keeps no version's bytes once it asks for more revisions, so they can be freed early. */
  borrows?: boolean;
}

export const wholeJournal: Scope = { interest: everything, wanted: () => true };

function narrowed(revisions: Revision[], { wanted }: Scope): Revision[] {
  return revisions.map((revision) => ({ ...revision, changes: revision.changes.filter(({ path }) => wanted(path)) }));
}

function checkRetained({ state: { horizon } }: LogView, rev: number): void {
  if (rev < horizon.rev) throw new HistoryGoneError(rev, horizon.rev, new Date(horizon.clock).toISOString());
}

/** Reads history as one sequence, wherever it lies: in segments, in etcd's own history, or in the outbox. */
export class JournalReader {
  readonly log: Log;
  readonly #context: Context;
  readonly #tail: Tail;

  constructor(context: Context, log: Log, tail: Tail) {
    this.#context = context;
    this.log = log;
    this.#tail = tail;
  }

  /** The position that `rev` or `at` names, or else the present. */
  async resolve({ rev, at, signal }: ReadOptions): Promise<{ position: Position; view: LogView }> {
    checkWhole('rev', rev);
    if (at !== undefined && !(at instanceof Date && Number.isFinite(at.getTime()))) {
      throw new AnnalsError('INVALID', 'A time must be a valid Date.');
    }
    if (at && rev !== undefined) throw new AnnalsError('INVALID', 'Give either rev or at, not both.');
    return untilUnovertaken(async () => {
      const view = await this.log.view(signal);
      const wanted = at ? await this.#revisionAt(view, at, signal) : (rev ?? view.now.rev);
      if (wanted > view.now.rev) {
        throw new AnnalsError('INVALID', `Revision ${wanted} is in the future: the registry is at ${view.now.rev}.`);
      }
      return { position: await this.#positionAt(view, wanted, signal), view };
    });
  }

  /** Refuses a position that is past retention or from another timeline. */
  verify(position: Position, signal?: AbortSignal): Promise<LogView> {
    return untilUnovertaken(async () => {
      const view = await this.log.view(signal);
      if (position.rev > view.now.rev) throw timelineEnded(position.rev);
      const { batch } = await this.#positionAt(view, position.rev, signal);
      if (batch !== position.batch) throw timelineEnded(position.rev);
      return view;
    });
  }

  /** The revisions after `from`, in order, up to and ending with `through`. */
  async *read(from: Position, through: number, scope: Scope, signal?: AbortSignal): AsyncGenerator<Revision[]> {
    let position = from;
    let mayWrite = !this.#context.settings.readOnly;
    let compaction: EtcdError | undefined;
    // A time that had to be inferred is recorded before it is told, so that every reader is told the same.
    let hasGuessed = false;
    for (let failures = 0; position.rev < through;) {
      const view = await this.verify(position, signal);
      if (through > view.now.rev) throw timelineEnded(through);
      try {
        let source: AsyncIterable<Revision[]>;
        if (position.rev < view.sealed.rev) source = this.#sealed(view, position, through, scope, signal);
        else if (!compaction && !(hasGuessed && mayWrite)) source = this.#tail.read(view, position, through, signal);
        else if (!mayWrite) source = this.#tail.deduce(view, position, through, compaction?.compactRev, signal);
        else {
          await this.#tail.seal(through, signal).catch((error: unknown) => {
            if (!hasCode(error, 'FORBIDDEN', 'NO_SPACE')) throw error;
            mayWrite = false;
          });
          continue;
        }
        const unsealed = position.rev >= view.sealed.rev;
        for await (const revisions of source) {
          hasGuessed ||= unsealed && mayWrite && revisions.some(({ changes }) => changes[0]?.inferred);
          if (hasGuessed && unsealed && mayWrite) break;
          yield unsealed ? narrowed(revisions, scope) : revisions;
          position = revisions.at(-1) ?? position;
          failures = 0;
        }
        compaction = undefined;
      } catch (error) {
        if (isFault(error, 'compacted')) compaction = error;
        else if (!(error instanceof Overtaken) && !isTransient(error)) throw error;
        if (++failures > 20) throw error;
        if (failures > 1) await pause(backoff(failures, 5, 200), signal);
      }
    }
  }

  /** The same revisions as {@link read} gives, newest first, and without the empty ones. */
  async *readBackwards(after: number, through: number, scope: Scope, signal?: AbortSignal): AsyncGenerator<Revision[]> {
    for (let end = through; end > after;) {
      const view = await this.log.view(signal);
      checkRetained(view, after);
      if (end > view.sealed.rev) {
        const { start, revisions } = await this.#newest(Math.max(after, view.sealed.rev), end, scope, signal);
        yield revisions.reverse();
        end = start;
        continue;
      }
      try {
        const summaries = segmentsBetween(view, after, end, scope.interest).reverse();
        const read = async (segment: Segment): Promise<[number, Revision[]]> => [
          segment.span.after,
          [...(await within(segment, after, end, scope))].flat(),
        ];
        for await (const [start, revisions] of this.log.each(summaries, read, signal, scope.borrows)) {
          yield revisions.reverse();
          end = start;
        }
        return;
      } catch (error) {
        if (!(error instanceof Overtaken)) throw error;
      }
    }
  }

  /**
   * For each wanted record that changed after `from`, up to `through`: what it was at `from`. Laid over the state at
   * `through`, that gives the state at `from`. It stops early once it has `enough` records.
   */
  async undo(
    from: Position,
    through: number,
    { interest, wanted }: Scope,
    { enough = Infinity, signal }: { enough?: number; signal?: AbortSignal | undefined },
  ): Promise<Map<string, Stored | undefined>> {
    const before = new Map<string, Stored | undefined>();
    const scope = { interest, wanted: (path: string): boolean => !before.has(path) && wanted(path) };
    for await (const revisions of this.read(from, through, scope, signal)) {
      for (const revision of revisions) {
        if (before.size < enough) refuseLost(revision);
        for (const { path, previous } of revision.changes) if (!before.has(path)) before.set(path, detached(previous));
      }
      if (before.size >= enough) break;
    }
    return before;
  }

  /** The last of the revisions after `after`, up to `through`, as many as may be held. They are all after `start`. */
  async #newest(
    after: number,
    through: number,
    scope: Scope,
    signal?: AbortSignal,
  ): Promise<{ start: number; revisions: Revision[] }> {
    const { position } = await this.resolve({ rev: after, signal });
    const revisions: Revision[] = [];
    let [start, bytes] = [after, 0];
    for await (const portion of this.read(position, through, { ...scope, borrows: false }, signal)) {
      for (const revision of portion.filter((one) => !isEmpty(one))) {
        if (bytes > REVERSE_BYTES) {
          const dropped = revisions.splice(0, Math.ceil(revisions.length / 2));
          bytes -= dropped.reduce((sum, one) => sum + weightOf(one), 0);
          start = dropped.at(-1)!.rev;
        }
        revisions.push(revision);
        bytes += weightOf(revision);
      }
    }
    return { start, revisions };
  }

  async *#sealed(
    view: LogView,
    from: Position,
    through: number,
    scope: Scope,
    signal?: AbortSignal,
  ): AsyncGenerator<Revision[]> {
    const end = Math.min(through, view.sealed.rev);
    const summaries = segmentsBetween(view, from.rev, end, scope.interest);
    let last = from;
    const read = (segment: Segment): Promise<Iterable<Revision[]>> => within(segment, from.rev, end, scope);
    for await (const portions of this.log.each(summaries, read, signal, scope.borrows)) {
      for (const revisions of portions) {
        // The next segment is fetched and unpacked only in turns of the event loop, and the consumer may allow none.
        await setImmediate();
        yield revisions;
        last = revisions.at(-1)!;
      }
    }
    if (last.rev < end) yield [progress(await this.#positionAt(view, end, signal))];
  }

  async #positionAt(view: LogView, rev: number, signal?: AbortSignal): Promise<Position> {
    checkRetained(view, rev);
    const { state, sealed, segments } = view;
    if (rev >= view.headRev) return { rev, batch: view.now.batch };
    if (rev >= state.last && rev <= sealed.rev) return { rev, batch: sealed.batch };
    if (rev === state.horizon.rev) return { rev, batch: state.horizon.batch };
    const batch = rev >= state.floor ? await this.log.batchAt(rev) : undefined;
    if (batch !== undefined) return { rev, batch };
    if (rev > sealed.rev) {
      const refs = await listOutbox(this.#context, view.now.rev, signal).catch((error: unknown) => {
        throw isFault(error, 'compacted') ? new Overtaken() : error;
      });
      return { rev, batch: refs.findLast((ref) => ref.rev <= rev && ref.rev > sealed.rev)?.batch ?? sealed.batch };
    }
    const summary = segmentsBetween(view, rev - 1, rev, everything)[0]!;
    if (rev === summary.through) return { rev, batch: summary.batch };
    const found = (await this.log.open(summary, signal)).outline().findLast((revision) => revision.rev <= rev);
    const earlier = summary.after > state.horizon.rev ? segments[segments.indexOf(summary) - 1] : state.horizon;
    return { rev, batch: (found ?? earlier)?.batch ?? '' };
  }

  /**
   * The revision just before the first one whose clock is past `at`. That is always a state that existed, and a later
   * time never gives an earlier one, however writers' clocks differ.
   */
  async #revisionAt(view: LogView, at: Date, signal?: AbortSignal): Promise<number> {
    const { horizon } = view.state;
    const { clock } = this.#context;
    await clock.ready();
    const time = clock.place(at).getTime();
    if (time > clock.ceiling()) return view.now.rev;
    if (horizon.rev > 0 && time < horizon.clock) {
      throw new HistoryGoneError(at, horizon.rev, new Date(horizon.clock).toISOString());
    }
    const summary = view.segments.find(({ through, lastClock }) => through > horizon.rev && lastClock > time);
    if (summary) {
      segmentsBetween(view, summary.after - 1, summary.through, everything);
      const first = (await this.log.open(summary, signal)).outline().find((outline) => outline.clock > time)!;
      return isInFuture(first.clock, clock) ? this.#byWritersTimes(first.rev - 1, view, time, signal) : first.rev - 1;
    }
    segmentsBetween(view, view.state.last - 1, view.state.last, everything);
    for await (const revisions of this.read(view.sealed, view.now.rev, wholeJournal, signal)) {
      const first = revisions.find((revision) => revision.clock > time && !isEmpty(revision));
      if (first) return first.rev - 1;
    }
    return view.now.rev;
  }

  /** After a keeper whose clock was ahead, the journal's clock stands still. The writers' own times then tell more. */
  async #byWritersTimes(after: number, view: LogView, time: number, signal?: AbortSignal): Promise<number> {
    for await (const revisions of this.readBackwards(after, view.now.rev, wholeJournal, signal)) {
      const last = revisions.find((revision) => Date.parse(revision.time) <= time);
      if (last) return last.rev;
    }
    return after;
  }
}

/** A segment's revisions after `after`, up to `through`, in portions that are made as they are asked for. */
async function within(segment: Segment, after: number, through: number, scope: Scope): Promise<Iterable<Revision[]>> {
  if (!segment.concerns(scope.wanted)) return [];
  const revisions = await segment.unpack(scope.wanted);
  return (function* (): Generator<Revision[]> {
    let [portion, changes]: [Revision[], number] = [[], 0];
    for (const revision of revisions) {
      if (revision.rev <= after || revision.rev > through || isEmpty(revision)) continue;
      portion.push(revision);
      if ((changes += revision.changes.length) < PORTION_CHANGES) continue;
      yield portion;
      [portion, changes] = [[], 0];
    }
    if (portion.length > 0) yield portion;
  })();
}
