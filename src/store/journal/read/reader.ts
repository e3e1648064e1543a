import { setImmediate } from 'node:timers/promises';
import { abortable, backoff, pause } from '../../../async/index.ts';
import { AnnalsError, checkWhole, hasCode } from '../../../errors/index.ts';
import type { Cursor, Position } from '../../core/cursor.ts';
import { timelineEnded } from '../../core/errors.ts';
import { isFault, isTransientFault } from '../../core/etcd/errors.ts';
import type { ReadOptions } from '../../core/options.ts';
import type { Selector } from '../../core/selector.ts';
import { emptyRevision, isEmpty, type Revision, type RevisionRange, weightOf } from '../format/revision.ts';
import type { Segment } from '../format/segment.ts';
import { pastRetention } from '../format/state.ts';
import type { ChangeFilter } from './archived.ts';
import { isInFuture } from './dating.ts';
import { JournalChanged, type JournalView, oldestOf, retryIfJournalChanges } from './journal-store.ts';
import type { ReadParts } from './parts.ts';
import { positionAt } from './positions.ts';
import { deduceTail, readTail } from './tail.ts';

type Needs = Pick<
  ReadParts,
  'settings' | 'etcd' | 'layout' | 'codec' | 'clock' | 'journalStore' | 'archived' | 'sealThrough'
>;

/** The most unsealed history that is held in memory in order to give it newest first. */
const REVERSE_BYTES = 32 * 2 ** 20;

export const allChanges: ChangeFilter = { wanted: () => true };

export function changeFilterOf(selector: Selector): ChangeFilter {
  return { under: selector.stems, wanted: (path) => selector.match(path) !== undefined };
}

function narrowed(revisions: Revision[], { wanted }: ChangeFilter): Revision[] {
  return revisions.map((revision) => ({ ...revision, changes: revision.changes.filter(({ path }) => wanted(path)) }));
}

/** An inferred time is always sealed before it is given out, so that every reader gets the same time. */
function needsSealing({ own, changes }: Revision, { sealFirst, wanted }: ChangeFilter): boolean {
  if (changes[0]?.inferred) return true;
  return sealFirst === true && !own && changes.some(({ path }) => wanted(path));
}

/** Reads history as one sequence, wherever it lies: in the archive, in segments, in etcd's own history, or in the outbox. */
export class JournalReader {
  readonly #parts: Needs;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** The position that `rev` or `at` names, or else the present. */
  async resolve({ rev, at, signal }: ReadOptions): Promise<{ position: Position; view: JournalView }> {
    checkWhole('rev', rev);
    if (at !== undefined && !(at instanceof Date && Number.isFinite(at.getTime()))) {
      throw new AnnalsError('INVALID', 'A time must be a valid Date.');
    }
    if (at && rev !== undefined) throw new AnnalsError('INVALID', 'Give either rev or at, not both.');
    return retryIfJournalChanges(async () => {
      const view = await this.#parts.journalStore.view(signal);
      const wanted = at ? await this.#revisionAt(view, at, signal) : (rev ?? view.now.rev);
      if (wanted > view.now.rev) {
        throw new AnnalsError('INVALID', `Revision ${wanted} is in the future: the registry is at ${view.now.rev}.`);
      }
      return { position: await positionAt(this.#parts, view, wanted, signal), view };
    });
  }

  /** Refuses a position that is past retention or from another timeline. */
  verify(position: Position, signal?: AbortSignal): Promise<JournalView> {
    return retryIfJournalChanges(async () => {
      const view = await this.#parts.journalStore.view(signal);
      if (position.rev > view.now.rev) throw timelineEnded(position.rev);
      const { batch } = await positionAt(this.#parts, view, position.rev, signal);
      if (batch !== position.batch) throw timelineEnded(position.rev);
      return view;
    });
  }

  /** The position from which to read in order to continue just past a cursor. */
  async resumeFrom(cursor: Cursor, signal?: AbortSignal): Promise<Position> {
    await this.verify(cursor, signal);
    if (cursor.inside === undefined) return { rev: cursor.rev, batch: cursor.batch };
    return (await this.resolve({ rev: cursor.rev - 1, signal })).position;
  }

  /**
   * Whether etcd has compacted past a revision. If so, the journal may record a delete after that revision although it
   * happened before. Whoever has read the journal that far must then read on, since no watch of etcd shows that delete.
   */
  async isCompacted(rev: number, signal?: AbortSignal): Promise<boolean> {
    const batch = await abortable(this.#parts.journalStore.batchAt(rev), signal).catch((error: unknown) => {
      throw isFault(error, 'future') ? timelineEnded(rev) : error;
    });
    return batch === undefined;
  }

  /** The revisions after `from`, in order, up to and ending with `through`. */
  async *read(from: Position, through: number, filter: ChangeFilter, signal?: AbortSignal): AsyncGenerator<Revision[]> {
    let position = from;
    let mayWrite = !this.#parts.settings.readOnly;
    let compactRev: number | undefined;
    let mustSeal = false;
    for (let failures = 0; position.rev < through;) {
      const view = await this.verify(position, signal);
      if (through > view.now.rev) throw timelineEnded(through);
      try {
        let source: AsyncIterable<Revision[]>;
        if (position.rev < view.state.horizon.rev) source = this.#archived(view, position, through, filter, signal);
        else if (position.rev < view.sealed.rev) source = this.#sealed(view, position, through, filter, signal);
        else if (compactRev === undefined && !(mustSeal && mayWrite))
          source = readTail(this.#parts, view, position, through, signal);
        else if (!mayWrite) source = deduceTail(this.#parts, view, position, through, compactRev!, signal);
        else {
          await this.#parts.sealThrough(through, signal).catch((error: unknown) => {
            if (filter.sealFirst || !hasCode(error, 'FORBIDDEN', 'NO_SPACE')) throw error;
            mayWrite = false;
          });
          continue;
        }
        const unsealed = position.rev >= view.sealed.rev;
        for await (const revisions of source) {
          mustSeal ||= unsealed && mayWrite && revisions.some((revision) => needsSealing(revision, filter));
          if (mustSeal && unsealed && mayWrite) break;
          yield unsealed ? narrowed(revisions, filter) : revisions;
          position = revisions.at(-1) ?? position;
          failures = 0;
        }
        compactRev = undefined;
      } catch (error) {
        // If etcd did not say how far it is compacted, it will say so to the next watch.
        if (isFault(error, 'compacted')) ({ compactRev } = error);
        else if (!(error instanceof JournalChanged) && !isTransientFault(error)) throw error;
        if (++failures > 20) throw error;
        if (failures > 1) await pause(backoff(failures, 5, 200), signal);
      }
    }
  }

  /** The same revisions as {@link read} gives, newest first, and without the empty ones. */
  async *readBackwards(
    after: number,
    through: number,
    filter: ChangeFilter,
    signal?: AbortSignal,
  ): AsyncGenerator<Revision[]> {
    for (let end = through; end > after;) {
      const view = await this.#parts.journalStore.view(signal);
      if (after < oldestOf(view).rev) throw pastRetention(after, oldestOf(view));
      if (end > view.sealed.rev) {
        const { start, revisions } = await this.#newest(Math.max(after, view.sealed.rev), end, filter, signal);
        yield revisions.reverse();
        end = start;
        continue;
      }
      try {
        for await (const [start, revisions] of this.#sealedBackwards(view, { after, through: end }, filter, signal)) {
          yield revisions;
          end = start;
        }
        return;
      } catch (error) {
        if (!(error instanceof JournalChanged)) throw error;
      }
    }
  }

  /** Gives portions of sealed history, newest first, each with the revision down to which all has then been given. */
  async *#sealedBackwards(
    view: JournalView,
    { after, through }: RevisionRange,
    filter: ChangeFilter,
    signal?: AbortSignal,
  ): AsyncGenerator<[start: number, Revision[]]> {
    const { horizon } = view.state;
    const query = { ...filter, newestFirst: true, signal };
    const start = Math.max(after, horizon.rev);
    const read = async (segment: Segment): Promise<[number, Revision[]]> => [
      segment.span.after,
      (await within(segment, start, through, filter)).reverse(),
    ];
    if (through > start) yield* this.#parts.journalStore.read(view, { ...query, after: start, through }, read);
    if (after >= horizon.rev) return;
    const archived = await this.#parts.archived();
    const older = { ...query, after, through: Math.min(through, horizon.rev) };
    for await (const revisions of archived.read(view.archive!, older)) yield [revisions.at(-1)!.rev - 1, revisions];
  }

  /** The newest revisions of a range, as many as may be held in memory. They all lie after `start`. */
  async #newest(
    after: number,
    through: number,
    filter: ChangeFilter,
    signal?: AbortSignal,
  ): Promise<{ start: number; revisions: Revision[] }> {
    const { position } = await this.resolve({ rev: after, signal });
    const revisions: Revision[] = [];
    let [start, bytes] = [after, 0];
    for await (const portion of this.read(position, through, { ...filter, reuseBuffers: false }, signal)) {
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

  /** The archive is read only up to the horizon. The rest is in etcd, and is served even while the archive is away. */
  async *#archived(
    view: JournalView,
    from: Position,
    through: number,
    filter: ChangeFilter,
    signal?: AbortSignal,
  ): AsyncGenerator<Revision[]> {
    const end = Math.min(through, view.state.horizon.rev);
    const query = { ...filter, after: from.rev, through: end, signal };
    let last = from;
    for await (const revisions of (await this.#parts.archived()).read(view.archive!, query)) {
      yield revisions;
      last = revisions.at(-1)!;
    }
    if (last.rev < end) yield [emptyRevision(await positionAt(this.#parts, view, end, signal))];
  }

  async *#sealed(
    view: JournalView,
    from: Position,
    through: number,
    filter: ChangeFilter,
    signal?: AbortSignal,
  ): AsyncGenerator<Revision[]> {
    const end = Math.min(through, view.sealed.rev);
    const query = { ...filter, after: from.rev, through: end, signal };
    let last = from;
    const read = (segment: Segment): Promise<Revision[]> => within(segment, from.rev, end, filter);
    for await (const revisions of this.#parts.journalStore.read(view, query, read)) {
      if (revisions.length === 0) continue;
      // The next segment loads only in turns of the event loop, and a busy consumer may not allow any.
      await setImmediate();
      yield revisions;
      last = revisions.at(-1)!;
    }
    if (last.rev < end) yield [emptyRevision(await positionAt(this.#parts, view, end, signal))];
  }

  /**
   * The revision just before the first one whose clock is past `at`. That is always a state that existed, and a later
   * time never gives an earlier one, however writers' clocks differ.
   */
  async #revisionAt(view: JournalView, at: Date, signal?: AbortSignal): Promise<number> {
    const { horizon } = view.state;
    const { clock } = this.#parts;
    await clock.ready();
    const time = clock.place(at).getTime();
    if (time > clock.ceiling()) return view.now.rev;
    const oldest = oldestOf(view);
    if (oldest.rev > 0 && time < oldest.clock) throw pastRetention(at, oldest);
    if (oldest !== horizon && time < horizon.clock) {
      const first = await (await this.#parts.archived()).firstPast(view.archive!, time, signal);
      return Math.min((first ?? Infinity) - 1, horizon.rev);
    }
    const summary = view.index.firstPast(time);
    if (summary) {
      view.index.checkHistory({ after: summary.after - 1, through: summary.through });
      const first = (await this.#parts.journalStore.open(summary, signal))
        .outline()
        .find((outline) => outline.clock > time)!;
      return isInFuture(first.clock, clock) ? this.#byWritersTimes(first.rev - 1, view, time, signal) : first.rev - 1;
    }
    view.index.checkHistory({ after: view.state.last - 1 });
    for await (const revisions of this.read(view.sealed, view.now.rev, allChanges, signal)) {
      const first = revisions.find((revision) => revision.clock > time && !isEmpty(revision));
      if (first) return first.rev - 1;
    }
    return view.now.rev;
  }

  /** A keeper with a fast clock leaves the journal's clock standing still. The writers' own times then tell more. */
  async #byWritersTimes(after: number, view: JournalView, time: number, signal?: AbortSignal): Promise<number> {
    for await (const revisions of this.readBackwards(after, view.now.rev, allChanges, signal)) {
      const last = revisions.find((revision) => Date.parse(revision.time) <= time);
      if (last) return last.rev;
    }
    return after;
  }
}

/** A segment's revisions after `after`, up to `through`, that hold something wanted. */
async function within(segment: Segment, after: number, through: number, filter: ChangeFilter): Promise<Revision[]> {
  const revisions = segment.concerns(filter.wanted) ? await segment.revisions(filter.wanted) : [];
  return revisions.filter((revision) => revision.rev > after && revision.rev <= through && !isEmpty(revision));
}
