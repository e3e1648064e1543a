import type { Entry } from '../../client/types.ts';
import { withoutCredentials } from '../../insight/credentials.ts';
import type { Selection } from '../../keys/index.ts';
import { ANY, nameOf, NONE } from '../../keys/path.ts';
import {
  authorOf,
  cellsOf,
  columnsOf,
  companionOf,
  healthOf,
  isKubeObject,
  rootOf,
  tableOf,
  textAt,
  wideColumnsOf,
} from '../../kinds/index.ts';
import type { CollectionInfo } from '../../store/index.ts';
import type { PrinterColumn } from '../../store/index.ts';
import type { Cell } from '../terminal/table.ts';
import { clip } from '../terminal/text.ts';
import { formatAge } from '../terminal/time.ts';
import { preview } from './fields.ts';

const CELL_LENGTH = 80;

/** What a record's row depends on, beside the record. */
export interface RowContext {
  /** The time up to which ages count, in milliseconds. */
  now: number;
  /** The value of a node's other record. */
  companion: unknown;
  /** The columns of the record's custom kind. */
  printer: PrinterColumn[] | undefined;
}

/** A record's value without credentials. A node gets its status back, which is stored in a record of its own. */
export function wholeValueOf({ key, value }: Entry, companion: unknown): unknown {
  const shown = withoutCredentials(key, value);
  return rootOf(key) === 'node/info' && isKubeObject(shown) ? { ...shown, status: companion } : shown;
}

/** The cells of a record's kind, by heading. Undefined if its collection has no columns. */
function kindCells(entry: Entry, context: RowContext, isWide: boolean): Record<string, string> | undefined {
  const { key, withheld } = entry;
  const { now, printer } = context;
  const value = withoutCredentials(key, entry.value);
  const companion = context.companion === undefined ? undefined : healthOf(companionOf(key)!, context.companion);
  const usual = cellsOf(key, value, { now, printer, companion });
  if (!usual) return undefined;
  const cells = isWide
    ? wideColumnsOf(tableOf(key), printer)!.map(({ heading, text }) => [
        heading,
        usual[heading] ?? text(wholeValueOf(entry, context.companion), healthOf(key, value, companion), now),
      ])
    : Object.entries(usual);
  // A withheld Secret comes without its keys, which does not mean that it has none.
  return Object.fromEntries(cells.map(([heading, cell]) => [heading, withheld && heading === 'DATA' ? '' : cell]));
}

/** A custom kind may have a column of its own that is named like one of ours. */
function apartFrom(ours: readonly string[], heading: string): string {
  return ours.includes(heading) ? `ITS ${heading}` : heading;
}

/** A record's row in a table, by heading. A wide row has more columns, and cuts no text off. */
export function rowOf(entry: Entry, context: RowContext, isWide: boolean): Record<string, Cell> {
  const { key, value, rev, time } = entry;
  const length = isWide ? Infinity : CELL_LENGTH;
  const cells = kindCells(entry, context, isWide);
  if (!cells) {
    const shown = preview(withoutCredentials(key, value), entry, length);
    return { KEY: key, REV: rev, CHANGED: formatAge(time, context.now), BY: authorOf(entry), VALUE: shown };
  }
  const named = Object.entries(cells).map(([heading, cell]) => [
    apartFrom(['KEY'], heading),
    clip(cell || '-', length),
  ]);
  const created = textAt(value, 'metadata.creationTimestamp') || time;
  return { KEY: key, ...(Object.fromEntries(named) as Record<string, Cell>), AGE: formatAge(created, context.now) };
}

/** The table that all of a selection lies in. Undefined if it may reach into several. */
export function onlyTableOf(selection: Selection): string | undefined {
  const table = tableOf(String(selection));
  const isSeveral = ['', 'node', 'ingress', 'resource'].includes(table) || table.split('/').includes(ANY);
  return isSeveral ? undefined : table;
}

/** The namespace that a record's path gives, if its collection has such a segment. */
function namespaceInPath(key: string, collections: readonly CollectionInfo[]): string | undefined {
  const { root = '', segments = [] } = collections.find((collection) => key.startsWith(`${collection.root}/`)) ?? {};
  const segment = key.slice(root.length + 1).split('/')[segments.indexOf('namespace')];
  return segment === undefined || segment === NONE ? undefined : nameOf(segment);
}

/** The columns of a list as CSV, and the function that gives a record's cells. */
interface CsvLayout {
  headings: string[];
  cellsOf(entry: Entry, context: RowContext): unknown[];
}

/**
 * A CSV file has one set of columns, which must not depend on what is found. One kind gets its wide columns, and a mix
 * of kinds gets what they have in common. `table` is as {@link onlyTableOf} gives it.
 */
export function csvLayoutOf(
  table: string | undefined,
  printer: PrinterColumn[] | undefined,
  collections: readonly CollectionInfo[],
): CsvLayout {
  const written = ['REV', 'CHANGED', 'BY'];
  const writtenOf = (entry: Entry): unknown[] => [entry.rev, entry.time, authorOf(entry)];
  const valueOf = (entry: Entry): string => preview(withoutCredentials(entry.key, entry.value), entry, Infinity);
  if (table !== undefined && !columnsOf(table)) {
    return {
      headings: ['KEY', ...written, 'VALUE'],
      cellsOf: (entry) => [entry.key, ...writtenOf(entry), valueOf(entry)],
    };
  }

  const own = table === undefined ? undefined : wideColumnsOf(table, printer)!.map(({ heading }) => heading);
  const [lead, tail] = [
    ['KEY', 'NAMESPACE', 'NAME'],
    ['CREATED', ...written],
  ];
  const middle = own?.map((heading) => apartFrom([...lead, ...tail], heading)) ?? ['KIND', 'STATUS'];
  return {
    headings: [...lead, ...middle, ...tail, ...(own ? [] : ['VALUE'])],
    cellsOf(entry, context) {
      const { key, value } = entry;
      // Before the beginning of time, no date has an age, so each is given whole.
      const cells = kindCells(entry, { ...context, now: -Infinity }, true);
      return [
        key,
        textAt(value, 'metadata.namespace') || namespaceInPath(key, collections),
        textAt(value, 'metadata.name') || nameOf(key),
        ...(own?.map((heading) => cells?.[heading]) ?? [
          (cells && textAt(value, 'kind')) || rootOf(key),
          cells?.HEALTH ?? cells?.STATUS,
        ]),
        textAt(value, 'metadata.creationTimestamp'),
        ...writtenOf(entry),
        ...(own ? [] : [cells ? undefined : valueOf(entry)]),
      ];
    },
  };
}
