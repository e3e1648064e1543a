import { AnnalsError } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import { parseEnvelope } from '../codec/envelope.ts';
import type { Context } from '../context.ts';
import { AFTER_ALL, type Cursor, formatCursor, parseCursor, type Position } from '../cursor.ts';
import { checkWhole } from '../errors.ts';
import { type Gap, isDoneBy, type StreamEvent } from '../events.ts';
import type { JournalReader } from '../journal/reader.ts';
import type { JournalState } from '../journal/state.ts';
import type { HistoryOptions } from '../options.ts';
import { Selector } from '../query/selector.ts';
import { compileQuery } from '../query/where.ts';
import { EventMaker, inPortions, placeOf } from './event-maker.ts';
import { gapsOpenAt } from './outages.ts';
import { scopeOf } from './snapshot.ts';

/** Only records of these collections move. */
const MOVABLE = /^(pod|deployment)\//;

/** The revisions that a history covers: those after `from`, up to `through`. */
interface Span {
  from: Position;
  through: Position;
  /** Set if all history was asked for, and retention has dropped its start. */
  horizon: JournalState['horizon'] | undefined;
}

/** The position from which to read in order to continue just past `cursor`. */
export async function resumeFrom(journal: JournalReader, cursor: Cursor, signal?: AbortSignal): Promise<Position> {
  await journal.verify(cursor, signal);
  if (cursor.inside === undefined) return { rev: cursor.rev, batch: cursor.batch };
  return (await journal.resolve({ rev: cursor.rev - 1, signal })).position;
}

/** Those of a revision's events that come after `cursor`. */
export function past(events: readonly StreamEvent[], cursor: Cursor | undefined): readonly StreamEvent[] {
  const inside = events[0]?.rev === cursor?.rev ? cursor?.inside : undefined;
  return inside === undefined ? events : events.filter((event, index) => placeOf(event, index) > inside);
}

/** Those of a revision's events that come before `cursor`, newest first. */
function short(events: StreamEvent[], cursor: Cursor | undefined): StreamEvent[] {
  if (!cursor || events[0]?.rev !== cursor.rev) return events.reverse();
  const { inside } = cursor;
  return events
    .filter((event, index) =>
      inside === undefined ? event.cursor !== events.at(-1)!.cursor : placeOf(event, index) < inside,
    )
    .reverse();
}

/** Says that the history up to the horizon is gone. When it began is gone with it, so the gap is from 1970. */
function trimmedGap({ clock }: JournalState['horizon']): Gap {
  const [from, to] = [new Date(0).toISOString(), new Date(clock).toISOString()];
  return { paths: [''], from, to, reason: 'the history before this time was dropped', trimmed: true };
}

/** The past changes of a selection. */
export class History {
  readonly #context: Context;
  readonly #journal: JournalReader;

  constructor(context: Context, journal: JournalReader) {
    this.#context = context;
    this.#journal = journal;
  }

  async *read(selection: Selection, options: HistoryOptions): AsyncGenerator<StreamEvent> {
    const { limit = Infinity, reverse, until, by, signal } = options;
    checkWhole('limit', options.limit, 1);
    if (by !== undefined && (typeof by !== 'string' || by === '')) {
      throw new AnnalsError('INVALID', 'by must be the name of an actor or a field manager.');
    }
    const query = compileQuery(options);
    const cursor = options.after === undefined ? undefined : parseCursor(options.after);
    if (cursor?.listed !== undefined) {
      throw new AnnalsError(
        'INVALID',
        'That cursor is inside a listing of state. Pass the cursor of a change or a list.',
      );
    }
    let selector = await Selector.of(this.#context, selection, { signal: options.signal });
    const { from, through, horizon } = await this.#span(options, cursor);
    if (options.follow !== false) selector = await this.#following(selector, signal);
    const maker = new EventMaker(this.#context, selector, query, false);

    // A mirror that is down has recorded nothing, which must not read as "nothing changed".
    const parts = { context: this.#context, journal: this.#journal };
    const gaps = typeof until === 'number' ? [] : await gapsOpenAt(parts, selector, { at: until, signal });
    const open = reverse && cursor ? [] : maker.gapMarkers(gaps, through);
    // Read backwards, a marker that comes first stands after all of the newest revision's events.
    if (reverse) yield* open.map((marker) => ({ ...marker, cursor: formatCursor({ ...through, inside: AFTER_ALL }) }));
    const trimmed = horizon ? maker.gapMarkers([trimmedGap(horizon)], horizon) : [];
    if (!reverse) yield* trimmed;
    let remaining = limit;
    const scope = { ...scopeOf(selector), borrows: true };
    const source = reverse
      ? this.#journal.readBackwards(from.rev, through.rev, scope, signal)
      : this.#journal.read(from, through.rev, scope, signal);
    for await (const revisions of inPortions(this.#context, source, signal)) {
      for (const revision of revisions) {
        const events = maker.eventsOf(revision);
        for (const event of reverse ? short(events, cursor) : past(events, cursor)) {
          if (by !== undefined && !isDoneBy(event, by)) continue;
          yield event;
          if (--remaining === 0) return;
        }
      }
    }
    yield* reverse ? trimmed : open;
  }

  async #span(options: HistoryOptions, cursor: Cursor | undefined): Promise<Span> {
    const { until, reverse, signal } = options;
    const since = options.since instanceof Date ? this.#context.clock.place(options.since) : options.since;
    const { now, state } = await this.#journal.log.view(signal);
    const resolve = async (point: number | Date): Promise<Position> => {
      const at = typeof point === 'number' ? { rev: Math.min(point, now.rev) } : { at: point };
      return (await this.#journal.resolve({ ...at, signal })).position;
    };
    const resumed = cursor && (await resumeFrom(this.#journal, cursor, signal));
    let through = until === undefined ? now : await resolve(until);
    if (cursor && reverse && cursor.rev < through.rev) through = cursor;
    let from: Position = state.horizon;
    if (resumed && !reverse) from = resumed;
    else if (since instanceof Date) {
      // A change made at the very time given counts as made since then. The oldest time available starts the history.
      if (since.getTime() !== state.horizon.clock) from = await resolve(new Date(since.getTime() - 1));
    } else if (since !== undefined) from = await resolve(since);
    const isFromStart = since === undefined && (!cursor || (reverse === true && cursor.rev > from.rev));
    const horizon = isFromStart && from.rev > 0 ? state.horizon : undefined;
    return { from, through: through.rev < from.rev ? from : through, horizon };
  }

  /** For one record that has moved, a selector of all the homes that it has had. */
  async #following(selector: Selector, signal: AbortSignal | undefined): Promise<Selector> {
    const path = selector.onlyPath;
    if (path === undefined || !MOVABLE.test(path)) return selector;
    const paths = new Set([path]);
    const { now, state } = await this.#journal.log.view(signal);
    for (let known = 0; known < paths.size;) {
      const latest = selector.at([...paths].slice(known));
      known = paths.size;
      for await (const revisions of this.#journal.read(state.horizon, now.rev, scopeOf(latest), signal)) {
        for (const { record, stamp } of revisions.flatMap(({ own, changes }) => (own ? changes : []))) {
          // Not from events: a move counts even if its value is large, purged or unreadable.
          const meta = record ? parseEnvelope(record.bytes)?.annals : stamp;
          for (const moved of [meta?.movedFrom, meta?.movedTo]) if (moved !== undefined) paths.add(moved);
        }
      }
    }
    return paths.size === 1 ? selector : selector.at([...paths]);
  }
}
