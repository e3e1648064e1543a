import type { Event } from '../../client/types.ts';
import { isChange } from '../../events/index.ts';
import { pairWithoutCredentials } from '../../insight/credentials.ts';
import {
  authorOf,
  changedFields,
  describeCascade,
  describeEvent,
  describeField,
  describeOutcome,
  type HistoryEntry,
  joinMoves,
  gapSentence,
  isEventPath,
  isFirstSeen,
  isRoutine,
  listFields,
  readEvent,
  summarizeUpdate,
} from '../../kinds/index.ts';
import type { Gap, GapMarker, StateEvent, StreamEvent } from '../../store/index.ts';
import { type OutputFormat, toJson, toYaml } from '../terminal/formats.ts';
import { print, warn, write } from '../terminal/output.ts';
import type { Style } from '../terminal/paint.ts';
import { type Cell, TABLE_BATCH, TextTable } from '../terminal/table.ts';
import { clip, safe } from '../terminal/text.ts';
import { formatInstant, formatTime, formatZone } from '../terminal/time.ts';
import { csvEventPrinter } from './event-csv.ts';
import { describeMarker, describeValue } from './event-text.ts';

/** Prints events as they come. */
export interface EventPrinter {
  add(event: StateEvent): void | Promise<void>;
  /** Prints what was held back, such as a table's rows that are yet to be aligned. */
  flush?(): void;
}

/** What a table has a row for. */
export type Row = StateEvent | HistoryEntry;

/** Prints rows as they come. */
interface RowPrinter<T = Row> {
  add(row: T): void;
  flush(): void;
}

const STYLES: Record<Event['type'], Style> = { create: 'green', update: 'yellow', delete: 'red' };
/** The starting widths of a table that grows row by row. They are generous, so that its columns seldom move. */
const LIVE_WIDTHS = [19, 5, 7, 36, 12];
/** Two gaps belong to one outage if their starts, and their ends, are at most this far apart. */
const SAME_OUTAGE_MS = 10_000;
/** Matches the path of a whole collection. The gap that a purge leaves names a single record instead. */
const WHOLE_COLLECTION = /^((node|ingress|resource)\/)?[^/]+$/;

/** The printer of a format. A `live` stream never ends, so its JSON has one event on each line and no array. */
export function eventPrinter(format: Exclude<OutputFormat, 'manifest'> | 'csv', live: boolean): EventPrinter {
  if (format === 'csv') return joiningMoves(csvEventPrinter());
  if (format === 'table') return joiningMoves(tablePrinter(live));
  if (format === 'name') return { add: printName };
  if (format === 'yaml') return { add: async (event) => write(`---\n${await toYaml(event)}`) };
  if (format === 'jsonl' || live) return { add: (event) => print(toJson(event)) };
  let started = false;
  return {
    add(event) {
      write(`${started ? ',' : '['}\n${toJson(event, 2).replace(/^/gm, '  ')}`);
      started = true;
    },
    flush: () => print(started ? '\n]' : '[]'),
  };
}

/** Whether an event is an update of status that says nothing new about the object's health. */
export function isRoutineUpdate(event: Row): boolean {
  if (event.type !== 'update' || event.previous === undefined || event.movedFrom || 'withheld' in event) return false;
  return isRoutine(event.key, event.previous, event.value);
}

/** A gap as a sentence. */
export function describeGap(gap: Gap): string {
  return gapSentence(gap, formatInstant, formatTime);
}

function timeOf(event: Row): string | undefined {
  if (event.type === 'rollout') return event.cause.time;
  if (event.type === 'gap') return event.trimmed ? event.to : event.from;
  return 'time' in event ? event.time : undefined;
}

function printName(event: StateEvent): void {
  if ('key' in event) print(safe(event.key));
  else if (event.type === 'gap' && event.to) warn(describeGap(event));
}

/** Holds a revision's events from its first move on, so that the two halves of each move become one row. */
export function joiningMoves(printer: RowPrinter<StateEvent>): EventPrinter {
  let revision: StreamEvent[] = [];
  const pass = (): void => {
    for (const event of joinMoves(revision)) printer.add(event);
    revision = [];
  };
  return {
    add(event) {
      if (event.rev !== revision[0]?.rev || !isChange(event)) pass();
      if (isChange(event) && (revision.length > 0 || event.cause === 'move')) revision.push(event);
      else printer.add(event);
    },
    flush() {
      pass();
      printer.flush();
    },
  };
}

/** A table with a row for each thing that it is given. */
export function tablePrinter(live: boolean): RowPrinter {
  const zone = formatZone();
  const table = new TextTable([`TIME (${zone})`, 'REV', 'EVENT', 'KEY', 'BY', 'CHANGES'], live ? LIVE_WIDTHS : []);
  const addRow = (event: Row): void => {
    const time = timeOf(event);
    // A time names its own zone if daylight saving makes that differ from the heading's.
    const shown = time && (formatZone(time) === zone ? formatTime(time) : formatInstant(time));
    table.add([shown, (event.type === 'rollout' ? event.cause : event).rev, ...eventCells(event)]);
    if (table.pending >= TABLE_BATCH) table.flush();
  };
  // One outage of the mirror leaves a gap for each kind. Those gaps share a row.
  let gaps: GapMarker[] = [];
  const addGaps = (): void => {
    if (gaps.length > 0) addRow(joinGaps(gaps));
    gaps = [];
  };
  return {
    add(event) {
      if (event.type !== 'gap' || !isSameOutage(event, gaps[0])) addGaps();
      if (event.type === 'gap') gaps.push(event);
      else addRow(event);
    },
    flush() {
      addGaps();
      table.flush();
    },
  };
}

function isSameOutage(gap: Gap, other: Gap | undefined): boolean {
  const near = (a: string | undefined, b: string | undefined): boolean =>
    Math.abs(Date.parse(a ?? '') - Date.parse(b ?? '')) < SAME_OUTAGE_MS;
  const onlyCollections = [gap, other].every((each) => each?.paths.every((path) => WHOLE_COLLECTION.test(path)));
  return onlyCollections && near(gap.from, other?.from) && near(gap.to, other?.to);
}

function joinGaps(gaps: readonly GapMarker[]): GapMarker {
  const last = gaps.at(-1)!;
  if (gaps.length === 1) return last;
  const paths = [...new Set(gaps.flatMap((gap) => gap.paths))].sort();
  return { ...last, paths, reason: `${last.reason}, and likewise for ${gaps.length - 1} more` };
}

function eventCells(event: Row): Cell[] {
  const marked = { text: event.type, style: 'cyan' } as const;
  switch (event.type) {
    case 'synced':
    case 'reset':
      return [marked, undefined, undefined, describeMarker(event, formatInstant)];
    case 'gap':
      return [marked, undefined, event.actor, describeGap(event)];
    case 'invalid':
      return [marked, event.key, event.actor, event.error];
    case 'rollout':
      return [marked, event.cause.key, creditFor(event.cause), `${detailsOf(event.cause)} [${describeOutcome(event)}]`];
    default:
      if (event.movedFrom ?? event.movedTo)
        return [{ text: 'move', style: 'cyan' }, event.key, creditFor(event), detailsOf(event)];
      if (isFirstSeen(event))
        return [{ text: 'first seen', style: 'cyan' }, event.key, creditFor(event), detailsOf(event)];
      return [{ text: event.type, style: STYLES[event.type] }, event.key, creditFor(event), detailsOf(event)];
  }
}

function creditFor(event: Event): string {
  const { cause, release, user, manager } = event;
  const author = authorOf(event) ?? (cause === 'mirror' || cause === 'move' ? '(unknown)' : `(${cause})`);
  // A person may use many tools, while a controller is its own tool.
  const tool = user && manager && !user.name.startsWith('system:') && `with ${manager}`;
  return [author, tool, release && `(${release})`].filter(Boolean).join(' ');
}

function detailsOf(event: Event): string {
  const { reason, interval, movedFrom, movedTo, causedBy } = event;
  const details = [
    movedFrom ? `moved from ${movedFrom}` : movedTo && `moved to ${movedTo}`,
    isOnlyMove(event) ? '' : `${movedFrom ? 'with ' : ''}${changesOf(event)}`,
    causedBy && describeCascade(causedBy),
    reason && `(${clip(reason, 200)})`,
    interval && `[inferred: between ${formatTime(interval.from)} and ${formatTime(interval.to)}]`,
  ];
  return details.filter(Boolean).join(' ');
}

function isOnlyMove({ movedFrom, previous, value }: Event): boolean {
  return movedFrom !== undefined && (previous === undefined || changedFields(previous, value).length === 0);
}

function changesOf(event: Event): string {
  const { type, key, encrypted } = event;
  if (type === 'delete') return '';
  const [previous, value] = pairWithoutCredentials(key, event.previous, event.value);
  if (isEventPath(key)) return describeEvent(readEvent(value));
  if (previous === undefined || event.withheld) return describeValue(event, value);
  if (encrypted) return listFields(changedFields(previous, value), ({ field }) => `${field} (encrypted)`.trim());
  return summarizeUpdate(key, previous, value, describeField).text;
}
