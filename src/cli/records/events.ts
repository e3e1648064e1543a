import { pairWithoutCredentials } from '../../gateway/access/credentials.ts';
import type { Event, Gap, GapMarker, StateEvent } from '../../store/index.ts';
import { differences } from '../../sync/manifests/differences.ts';
import { type Format, toJson, toYaml } from '../terminal/formats.ts';
import { print, warn, write } from '../terminal/output.ts';
import type { Style } from '../terminal/paint.ts';
import { type Cell, Table } from '../terminal/table.ts';
import { clip, safe } from '../terminal/text.ts';
import { formatInstant, formatTime, formatZone } from '../terminal/time.ts';
import { columnsOf } from './columns.ts';
import { preview, TABLE_BATCH } from './entries.ts';
import { changedFields, describeDifferences, isStatusOnly, isToldByColumns } from './fields.ts';

/** The formats that events have. */
export type EventFormat = Exclude<Format, 'manifest'>;

/** Prints events as they come. */
export interface EventPrinter {
  add(event: StateEvent): void | Promise<void>;
  /** Prints what was held back, such as a table's rows that are yet to be aligned. */
  flush?(): void;
}

const STYLES: Record<Event['type'], Style> = { create: 'green', update: 'yellow', delete: 'red' };
/** For a table that grows row by row, so that its columns seldom move. */
const LIVE_WIDTHS = [19, 5, 7, 36, 12];
/** How far apart the kinds of one mirror may have fallen behind, and caught up. */
const SAME_OUTAGE_MS = 10_000;
/** A whole collection, unlike the one record of a purge. */
const MIRRORED_KIND = /^((node|ingress|resource)\/)?[^/]+$/;

/** The printer of a format. With `live`, no end will come, so JSON is an event a line in place of an array. */
export function eventPrinter(format: EventFormat, live: boolean): EventPrinter {
  if (format === 'table') return tablePrinter(live);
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

/** Whether an event is an update that changed only an object's status. */
export function isStatusUpdate(event: StateEvent): boolean {
  if (event.type !== 'update' || event.previous === undefined) return false;
  return isStatusOnly(event.key, event.value, changedFields(event.previous, event.value));
}

/** A gap as a sentence. */
export function describeGap({ paths, from, to, reason, trimmed }: Gap): string {
  if (trimmed) return `Earlier changes, up to ${formatInstant(to!)}, are past retention.`;
  const interval = to ? `from ${formatTime(from)} to ${formatInstant(to)}` : `since ${formatInstant(from)}`;
  return `Changes to ${paths.map((path) => path || 'any record').join(', ')} ${interval} may be missing: ${reason}.`;
}

function timeOf(event: StateEvent): string | undefined {
  if (event.type === 'gap') return event.trimmed ? event.to : event.from;
  return 'time' in event ? event.time : undefined;
}

function printName(event: StateEvent): void {
  if ('key' in event) print(safe(event.key));
  else if (event.type === 'gap' && event.to) warn(describeGap(event));
}

function tablePrinter(live: boolean): EventPrinter {
  const zone = formatZone();
  const table = new Table([`TIME (${zone})`, 'REV', 'EVENT', 'KEY', 'BY', 'CHANGES'], live ? LIVE_WIDTHS : []);
  const addRow = (event: StateEvent): void => {
    const time = timeOf(event);
    // A row from the other side of a change of clocks says so.
    const shown = time && (formatZone(time) === zone ? formatTime(time) : formatInstant(time));
    table.add([shown, event.rev, ...cellsOf(event)]);
    if (table.pending >= TABLE_BATCH) table.flush();
  };
  // One outage of the mirror leaves a gap for each kind. They share a row.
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
  const onlyCollections = [gap, other].every((each) => each?.paths.every((path) => MIRRORED_KIND.test(path)));
  return onlyCollections && near(gap.from, other?.from) && near(gap.to, other?.to);
}

function joinGaps(gaps: readonly GapMarker[]): GapMarker {
  const last = gaps.at(-1)!;
  if (gaps.length === 1) return last;
  const paths = [...new Set(gaps.flatMap((gap) => gap.paths))].sort();
  return { ...last, paths, reason: `${last.reason}, and likewise for ${gaps.length - 1} more` };
}

function cellsOf(event: StateEvent): Cell[] {
  const marked = { text: event.type, style: 'cyan' } as const;
  switch (event.type) {
    case 'synced':
      return [marked, undefined, undefined, 'The state is complete. Changes follow.'];
    case 'reset':
      return [marked, undefined, undefined, `A whole new state follows: ${event.reason}`];
    case 'gap':
      return [marked, undefined, event.actor, describeGap(event)];
    case 'invalid':
      return [marked, event.key, event.actor, event.error];
    default:
      return [{ text: event.type, style: STYLES[event.type] }, event.key, authorOf(event), detailsOf(event)];
  }
}

/** The mirror is only the messenger, so a mirrored change is credited to its field manager, or to the cluster. */
function authorOf({ cause, actor, manager, release, owner }: Event): string {
  const author = manager ?? (owner !== undefined && cause !== 'apply' ? undefined : actor);
  const known = [author, release && `(${release})`].filter(Boolean).join(' ');
  return known || (cause === 'mirror' || cause === 'move' ? '(cluster)' : `(${cause})`);
}

function detailsOf(event: Event): string {
  const { reason, interval, movedFrom, movedTo } = event;
  const details = [
    movedFrom ? `moved from ${movedFrom}` : movedTo ? `moved to ${movedTo}` : changesOf(event),
    reason && `(${clip(reason, 200)})`,
    interval && `[inferred: between ${formatTime(interval.from)} and ${formatTime(interval.to)}]`,
  ];
  return details.filter(Boolean).join(' ');
}

function changesOf(event: Event): string {
  const { type, key, encrypted } = event;
  if (type === 'delete') return '';
  const [previous, value] = pairWithoutCredentials(key, event.previous, event.value);
  const columns = columnsOf(key, value);
  if (previous === undefined) {
    if (!columns) return preview(value, encrypted);
    const known = Object.entries(columns).filter(([, cell]) => cell !== undefined);
    return known.map(([heading, cell]) => `${heading.toLowerCase()} ${clip(`${cell}`, 60)}`).join(', ');
  }
  const fields = changedFields(previous, value);
  if (fields.length === 0) return 'no field changed';
  // How an object is doing reads better as its table's columns than as the many fields behind them.
  const summed = columns && isToldByColumns(key, value, fields) ? differences(columnsOf(key, previous), columns) : [];
  if (summed.length === 0) return describeDifferences(fields, encrypted);
  const cell = (side: unknown): string => clip(`${(side as string | number | undefined) ?? '-'}`, 60);
  return summed.map(({ field, before, after }) => `${field.toLowerCase()} ${cell(before)} → ${cell(after)}`).join(', ');
}
