import type { Entry } from '../../client/index.ts';
import type { Column } from './columns.ts';
import { type Health, healthOf, isUnwell, LEVELS } from './health.ts';
import { readable } from './scope.ts';
import { labelsOf, memoize, textAt } from './value.ts';

/** What the table shows of one record. */
export interface Row {
  key: string;
  name: string;
  health: Health;
  /** One text for each column. */
  cells: string[];
  labels: Map<string, string>;
  /** When it was created, or failing that last written, in milliseconds. */
  born: number;
  /** All that search looks through, in lower case. */
  text: string;
}

/** A column that all tables have, or the index of another. */
export type SortKey = 'name' | 'status' | 'age' | number;

/** A record's row under these columns. */
export function rowOf(entry: Entry, columns: readonly Column[]): Row {
  const { key, value, time } = entry;
  const health = healthOf(key, value);
  const cells = columns.map((column) => column.text(entry));
  const labels = labelsOf(value);
  const words = [readable(key), health.label, ...cells, ...[...labels].map((pair) => pair.join('='))];
  return {
    key,
    name: readable(key.slice(key.lastIndexOf('/') + 1)),
    health,
    cells,
    labels,
    born: Date.parse(textAt(value, 'metadata.creationTimestamp') || (time ?? '')),
    text: words.join(' ').toLowerCase(),
  };
}

/** The order before one is chosen: those that are unwell, worst first, and then the rest as they came. */
export function unwellFirst(rows: readonly Row[]): Row[] {
  const unwell = rows.filter(({ health }) => isUnwell(health.level)).sort(comparing('status'));
  return unwell.concat(rows.filter(({ health }) => !isUnwell(health.level)));
}

/** Orders rows by one column. By status, the worst come first. */
export function comparing(by: SortKey): (a: Row, b: Row) => number {
  if (by === 'status') return (a, b) => LEVELS.indexOf(b.health.level) - LEVELS.indexOf(a.health.level);
  if (by === 'age') return (a, b) => (b.born || 0) - (a.born || 0);
  // Padding puts web-9 before web-10, several times faster than a collator would.
  const textOf = memoize((row: Row) =>
    (by === 'name' ? row.name : (row.cells[by] ?? ''))
      .toLowerCase()
      .replaceAll(/\d+/g, (digits) => digits.padStart(12, '0')),
  );
  return (a, b) => {
    const [first, second] = [textOf(a), textOf(b)];
    return first < second ? -1 : Number(first > second);
  };
}
