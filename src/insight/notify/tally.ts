import { printJson } from '../../text/index.ts';
import type { NotifiedChange } from './types.ts';

/** Any number of changes in bounded space: the first few, and counts of them all. */
export interface Tally {
  first: NotifiedChange[];
  count: number;
  /** How many there were of each sort, such as `ConfigMap changed`, and by each author. */
  sorts: [string, number][];
  authors: [string, number][];
}

export const VERBS = { create: 'created', update: 'changed', delete: 'deleted' } as const;

const MOST_GROUPS = 10;
const MOST_BYTES = 8000;

export function emptyTally(): Tally {
  return { first: [], count: 0, sorts: [], authors: [] };
}

function countIn(groups: [string, number][], name: string, amount = 1): void {
  const group = groups.find(([known]) => known === name);
  if (group) group[1] += amount;
  else if (groups.length < MOST_GROUPS) groups.push([name, amount]);
}

/** Counts a change. It is kept too, without its fields, while there is room. Its summary tells the first few of those. */
export function addTo(tally: Tally, change: NotifiedChange): void {
  const { key, type, object, author = 'an unknown author', expired } = change;
  const isRoomLeft = tally.first.length === tally.count && printJson(tally.first).length < MOST_BYTES;
  if (isRoomLeft)
    tally.first.push({
      ...change,
      changes: [],
      omittedChanges: change.changes.length + (change.omittedChanges ?? 0) || undefined,
    });
  tally.count++;
  countIn(tally.sorts, `${object?.kind ?? key.split('/')[0]} ${expired ? 'expired' : VERBS[type]}`);
  if (!expired) countIn(tally.authors, author.slice(0, 200));
}

/** Adds the counts of one tally to another. */
export function mergeInto(tally: Tally, other: Tally): void {
  if (tally.count === 0) tally.first = other.first;
  tally.count += other.count;
  for (const [name, amount] of other.sorts) countIn(tally.sorts, name, amount);
  for (const [name, amount] of other.authors) countIn(tally.authors, name, amount);
}
