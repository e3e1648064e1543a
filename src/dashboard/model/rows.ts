import type { Entry } from '../../client/index.ts';
import { nameOf } from '../../keys/path.ts';
import { healthOf, isUnwell, labelsOf, LEVELS, type ObjectHealth, textAt } from '../../kinds/index.ts';
import type { Column } from './columns.ts';
import { memoize } from './memoize.ts';
import { compareTexts, sortable } from './order.ts';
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
  /** The path, in a form that sorts numbers by their size. */
  order: string;
}

type Comparison = (a: Row, b: Row) => number;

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
    order: sortable(key),
  };
}

/** The default order: the unwell rows, grouped by status with the worst first, and then the other rows by path. */
export function unwellFirst(rows: readonly Row[]): Row[] {
  const unwell = rows.filter(({ health }) => isUnwell(health.level)).sort(comparing('status'));
  return unwell.concat(rows.filter(({ health }) => !isUnwell(health.level)).sort(byPath));
}

const byPath: Comparison = (a, b) => compareTexts(a.order, b.order);

/** Orders rows by one column, and then by path. By status, the worst come first, and equal statuses stay together. */
export function comparing(by: SortKey): Comparison {
  if (by === 'age') return (a, b) => (b.created || 0) - (a.created || 0) || byPath(a, b);
  const textOf = memoize(({ name, health, cells }: Row) => {
    if (by === 'status') return `${LEVELS.length - LEVELS.indexOf(health.level)} ${health.label}`;
    return sortable(by === 'name' ? name : (cells[by] ?? ''));
  });
  return (a, b) => compareTexts(textOf(a), textOf(b)) || byPath(a, b);
}
