import type { Entry } from '../../client/index.ts';
import { nameOf } from '../../keys/path.ts';
import { healthOf, isUnwell, labelsOf, LEVELS, type ObjectHealth, textAt } from '../../kinds/index.ts';
import type { Column } from './columns.ts';
import { memoize } from './memoize.ts';
import { readable } from './scope.ts';

/** What the table shows of one record. */
export interface Row {
  key: string;
  name: string;
  health: ObjectHealth;
  /** One text for each column. */
  cells: string[];
  labels: Map<string, string>;
  /** When the object was created, or else when the record was last written, in milliseconds. */
  created: number;
  /** The text that a search looks through, in lower case. */
  text: string;
}

/** A column that all tables have, or the index of one of the collection's own. */
export type SortKey = 'name' | 'status' | 'age' | number;

/** A record's row under these columns. For a node, `companion` is the health of its other record. */
export function rowOf(entry: Entry, columns: readonly Column[], companion?: ObjectHealth): Row {
  const { key, value, time } = entry;
  const health = healthOf(key, value, companion);
  const cells = columns.map((column) => column.text(entry, health));
  const labels = labelsOf(value);
  const words = [readable(key), health.label, ...cells, ...[...labels].map((pair) => pair.join('='))];
  return {
    key,
    name: nameOf(key),
    health,
    cells,
    labels,
    created: Date.parse(textAt(value, 'metadata.creationTimestamp') || (time ?? '')),
    text: words.join(' ').toLowerCase(),
  };
}

/** The default order: unwell rows, worst first, and then the other rows in their given order. */
export function unwellFirst(rows: readonly Row[]): Row[] {
  const unwell = rows.filter(({ health }) => isUnwell(health.level)).sort(comparing('status'));
  return unwell.concat(rows.filter(({ health }) => !isUnwell(health.level)));
}

/** Orders rows by one column. By status, the worst come first. */
export function comparing(by: SortKey): (a: Row, b: Row) => number {
  if (by === 'status') return (a, b) => LEVELS.indexOf(b.health.level) - LEVELS.indexOf(a.health.level);
  if (by === 'age') return (a, b) => (b.created || 0) - (a.created || 0);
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
