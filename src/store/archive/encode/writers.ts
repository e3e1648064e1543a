import { addPathTerms, moveTerm } from '../../journal/format/summary.ts';
import { buildFilter } from '../files/key-filter.ts';
import type { Coverage } from '../files/manifest.ts';
import { REVISION_COLUMNS, type RevisionFacts, type RevisionRow } from '../files/revisions.ts';
import { ROW_COLUMNS, type Row, type RowFacts, type RowTable, sharePrevious, sizeOf } from '../files/rows.ts';
import { TableWriter } from '../files/table-writer.ts';
import { MOST_ROWS_IN_A_GROUP, type TableRef } from '../files/table.ts';
import type { Timeline } from '../files/timeline.ts';

/** A file that will soon be merged has small groups, since a merge holds one of each input. Large ones compress better. */
const GROUP_BYTES = { quick: 2 * 2 ** 20, thorough: 8 * 2 ** 20 };
const MOST_REVISIONS_IN_A_GROUP = 4096;
/** A group also ends once its keys, stamps or gaps are this long, since a reader refuses a group that is far too large. */
const MOST_OTHER_TEXT = 4 * 2 ** 20;

export type Effort = keyof typeof GROUP_BYTES;

/** Adds what a key filter must know of one row. */
export function addRowTerms(terms: Set<string>, key: string, isMove: boolean): void {
  addPathTerms(terms, key);
  if (isMove) terms.add(moveTerm(key));
}

/** Writes rows, which must come sorted by key and revision, as one table. */
export async function writeRows(
  timeline: Timeline,
  name: string,
  pages: Iterable<Iterable<Row>> | AsyncIterable<Iterable<Row>>,
  effort: Effort,
): Promise<RowTable> {
  const table = await TableWriter.create<Row, RowFacts>(ROW_COLUMNS);
  const terms = new Set<string>();
  const totals = { rows: 0, rawBytes: 0, lastKey: '' };
  let [group, rawBytes, otherText]: [Row[], number, number] = [[], 0, 0];
  const endGroup = (): void => {
    const revs = group.map(({ rev }) => rev);
    const [firstKey, lastKey] = [group[0]!.key, group.at(-1)!.key];
    table.addGroup(group, { firstKey, lastKey, lowestRev: Math.min(...revs), highestRev: Math.max(...revs) });
    Object.assign(totals, { rows: totals.rows + group.length, rawBytes: totals.rawBytes + rawBytes, lastKey });
    [group, rawBytes, otherText] = [[], 0, 0];
  };
  for await (const page of pages) {
    for (const row of page) {
      sharePrevious(row, group.at(-1));
      addRowTerms(terms, row.key, Boolean(row.plain.moved_from ?? row.plain.moved_to));
      rawBytes += sizeOf(row);
      otherText += row.key.length + ((row.extra as string | Uint8Array | null | undefined)?.length ?? 0);
      const isFull = rawBytes >= GROUP_BYTES[effort] || otherText >= MOST_OTHER_TEXT;
      if (group.push(row) === MOST_ROWS_IN_A_GROUP || isFull) endGroup();
    }
  }
  if (group.length > 0) endGroup();
  const { bytes, blocks } = buildFilter(terms);
  const filter = { name, start: table.append(bytes), blocks };
  return { ...(await table.upload(timeline, name)), filter, ...totals };
}

/** Writes revisions, which must come in order, as one table. Both clocks are 0 if there are none. */
export async function writeRevisions(
  timeline: Timeline,
  name: string,
  pages: Iterable<readonly RevisionRow[]> | AsyncIterable<readonly RevisionRow[]>,
): Promise<{ revisions: TableRef } & Omit<Coverage, 'after' | 'through'>> {
  const table = await TableWriter.create<RevisionRow, RevisionFacts>(REVISION_COLUMNS);
  const covered = { firstClock: 0, lastClock: 0, hasGaps: false };
  let [group, otherText]: [RevisionRow[], number] = [[], 0];
  const endGroup = (): void => {
    const [first, last, hasGaps] = [group[0]!, group.at(-1)!, group.some(({ gaps }) => gaps)];
    table.addGroup(group, { firstRev: first.rev, lastRev: last.rev, lastClock: last.clock, hasGaps });
    covered.firstClock ||= first.clock;
    covered.lastClock = last.clock;
    covered.hasGaps ||= hasGaps;
    [group, otherText] = [[], 0];
  };
  for await (const page of pages) {
    for (const row of page) {
      group.push({ ...row, clock: Math.floor(row.clock) });
      if (row.gaps) otherText += JSON.stringify(row.gaps).length;
      if (group.length === MOST_REVISIONS_IN_A_GROUP || otherText >= MOST_OTHER_TEXT) endGroup();
    }
  }
  if (group.length > 0) endGroup();
  return { revisions: await table.upload(timeline, name), ...covered };
}
