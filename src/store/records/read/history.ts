import { AnnalsError, checkWhole } from '../../../errors/index.ts';
import { isDoneBy, type StreamEvent } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import { compileQuery } from '../../../query/index.ts';
import { AFTER_ALL, type Cursor, formatCursor, parseCursor, type Position } from '../../core/cursor.ts';
import type { HistoryOptions } from '../../core/options.ts';
import { Selector } from '../../core/selector.ts';
import type { Revision, RevisionRange } from '../../journal/format/revision.ts';
import { type Horizon, trimmedGap } from '../../journal/format/state.ts';
import type { ChangeFilter } from '../../journal/read/archived.ts';
import { oldestOf } from '../../journal/read/journal-store.ts';
import type { ReadParts } from '../../journal/read/parts.ts';
import { changeFilterOf } from '../../journal/read/reader.ts';
import type { Authors } from '../../requests/authors.ts';
import { EventMaker, inPortions, placeOf } from './event-maker.ts';
import { withOtherHomes } from './moves.ts';
import { gapsOpenAt } from './outages.ts';

type Needs = Pick<ReadParts, 'etcd' | 'layout' | 'catalog' | 'codec' | 'clock' | 'journalStore' | 'reader'> & {
  authors: Authors;
};

/** What the store's own readers may ask for beside what users may. */
export type InternalHistoryOptions = HistoryOptions & Pick<ChangeFilter, 'sealFirst'>;

/** The revisions that a history covers: those after `from`, up to `through`. */
interface HistoryBounds {
  from: Position;
  through: Position;
  /** Set if all history was asked for, and retention has dropped its start. */
  horizon: Horizon | undefined;
  /** The revisions up to this one are only in the archive. */
  archivedThrough: number;
}

/** Those of a revision's events that come after `cursor`. */
export function eventsAfter(events: readonly StreamEvent[], cursor: Cursor | undefined): readonly StreamEvent[] {
  const inside = events[0]?.rev === cursor?.rev ? cursor?.inside : undefined;
  return inside === undefined ? events : events.filter((event, index) => placeOf(event, index) > inside);
}

/** Those of a revision's events that come before `cursor`, newest first. */
function eventsBefore(events: StreamEvent[], cursor: Cursor | undefined): StreamEvent[] {
  if (!cursor || events[0]?.rev !== cursor.rev) return events.reverse();
  const { inside } = cursor;
  return events
    .filter((event, index) =>
      inside === undefined ? event.cursor !== events.at(-1)!.cursor : placeOf(event, index) < inside,
    )
    .reverse();
}

/** The past changes of a selection. */
export class HistoryReader {
  readonly #parts: Needs;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  async *read(selection: Selection, options: InternalHistoryOptions): AsyncGenerator<StreamEvent> {
    const { limit = Infinity, reverse, until, by, signal } = options;
    checkWhole('limit', options.limit, 1);
    if (by !== undefined && (typeof by !== 'string' || by === '')) {
      throw new AnnalsError('INVALID', 'by must be the name of a user, an actor or a field manager.');
    }
    const query = compileQuery(options);
    const cursor = options.after === undefined ? undefined : parseCursor(options.after);
    if (cursor?.listed !== undefined) {
      throw new AnnalsError(
        'INVALID',
        'That cursor is inside a listing of state. Pass the cursor of a change or a list.',
      );
    }
    const selector = await Selector.of(this.#parts.catalog, selection, { signal: options.signal });
    const bounds = await this.#span(options, cursor);
    const { through, horizon } = bounds;
    const maker = new EventMaker(this.#parts, selector, query, false);

    // A mirror that is down has recorded nothing, which must not read as "nothing changed".
    const gaps = typeof until === 'number' ? [] : await gapsOpenAt(this.#parts, selector, { at: until, signal });
    const open = reverse && cursor ? [] : maker.gapMarkers(gaps, through);
    // In reverse, these markers come first, so their cursor lies after all of the newest revision's events.
    if (reverse) yield* open.map((marker) => ({ ...marker, cursor: formatCursor({ ...through, inside: AFTER_ALL }) }));
    const trimmed = horizon ? maker.gapMarkers([trimmedGap(horizon)], horizon) : [];
    if (!reverse) yield* trimmed;
    let remaining = limit;
    const requests = this.#parts.authors.search({ isLong: true, needsAll: by !== undefined, signal });
    for await (const part of this.#partsOf(selector, bounds, options)) {
      const partMaker = new EventMaker(this.#parts, part.selector, query, false);
      for await (const revisions of inPortions(this.#parts, part.revisions, signal)) {
        await this.#parts.authors.name(revisions, requests);
        for (const revision of revisions) {
          const events = partMaker.eventsOf(revision);
          for (const event of reverse ? eventsBefore(events, cursor) : eventsAfter(events, cursor)) {
            if (by !== undefined && !isDoneBy(event, by)) continue;
            yield event;
            if (--remaining === 0) return;
          }
        }
      }
    }
    yield* reverse ? trimmed : open;
  }

  /**
   * The revisions to read, and the selector to read them with, which follows a record's moves. Newest first, the archive
   * is a part of its own, so that a reader who stops early does not need it.
   */
  async *#partsOf(
    selector: Selector,
    { from, through, archivedThrough }: HistoryBounds,
    { reverse, follow, sealFirst, signal }: InternalHistoryOptions,
  ): AsyncGenerator<{ selector: Selector; revisions: AsyncIterable<Revision[]> }> {
    const { reader } = this.#parts;
    const split = reverse ? Math.min(Math.max(from.rev, archivedThrough), through.rev) : from.rev;
    const ranges: RevisionRange[] = [
      { after: split, through: through.rev },
      { after: from.rev, through: split },
    ];
    for (const range of ranges.filter(({ after, through: end }) => after < end)) {
      const homes = follow === false ? selector : await withOtherHomes(this.#parts, selector, range.after, signal);
      const filter = { ...changeFilterOf(homes), reuseBuffers: true, sealFirst };
      const revisions = reverse
        ? reader.readBackwards(range.after, range.through, filter, signal)
        : reader.read(from, range.through, filter, signal);
      yield { selector: homes, revisions };
    }
  }

  async #span(options: HistoryOptions, cursor: Cursor | undefined): Promise<HistoryBounds> {
    const { until, reverse, signal } = options;
    const since = options.since instanceof Date ? this.#parts.clock.place(options.since) : options.since;
    const view = await this.#parts.journalStore.view(signal);
    const [{ now, state }, oldest] = [view, oldestOf(view)];
    const resolve = async (point: number | Date): Promise<Position> => {
      const at = typeof point === 'number' ? { rev: Math.min(point, now.rev) } : { at: point };
      return (await this.#parts.reader.resolve({ ...at, signal })).position;
    };
    const resumed = cursor && (await this.#parts.reader.resumeFrom(cursor, signal));
    let through = until === undefined ? now : await resolve(until);
    if (cursor && reverse && cursor.rev < through.rev) through = cursor;
    let from: Position = oldest;
    if (resumed && !reverse) from = resumed;
    else if (since instanceof Date) {
      // A change made at the very time given counts as made since then. The oldest time available starts the history.
      if (since.getTime() !== oldest.clock) from = await resolve(new Date(since.getTime() - 1));
    } else if (since !== undefined) from = await resolve(since);
    const isFromStart = since === undefined && (!cursor || (reverse === true && cursor.rev > from.rev));
    const horizon = isFromStart && from.rev > 0 ? oldest : undefined;
    return { from, through: through.rev < from.rev ? from : through, horizon, archivedThrough: state.horizon.rev };
  }
}
