import * as z from 'zod';
import { areSoundGaps, type JournalGap } from '../../journal/format/gap.ts';
import type { Revision } from '../../journal/format/revision.ts';
import type { Column } from './columns.ts';
import { check } from './counts.ts';
import { type FetchedGroup, jsonOf, type TableShape, textOf } from './table.ts';

// Each change file has a table of its revisions beside it, in their order. It holds what the changes of one revision
// share, and the gaps. Repeating that in rows that are sorted by key would cost several bytes a change.

/** A revision without its changes. */
export type RevisionRow = Omit<Revision, 'changes'>;

/** What is noted of each group of revisions. */
export interface RevisionFacts {
  firstRev: number;
  lastRev: number;
  lastClock: number;
  hasGaps: boolean;
}

function isoOf(clock: number): string {
  return new Date(clock).toISOString();
}

export const REVISION_COLUMNS: readonly Column<RevisionRow>[] = [
  { name: 'rev', type: 'integer', of: ({ rev }) => rev, isRequired: true, hasBounds: true, isRising: true },
  { name: 'clock', type: 'time', of: ({ clock }) => clock, isRequired: true, hasBounds: true, isRising: true },
  { name: 'time', type: 'text', of: ({ time, clock }) => (time === isoOf(clock) ? null : time) },
  { name: 'batch', type: 'text', of: ({ batch }) => batch, isRequired: true },
  { name: 'own', type: 'flag', of: ({ own }) => own },
  { name: 'gaps', type: 'text', of: ({ gaps }) => gaps && JSON.stringify(gaps) },
];

export const REVISION_TABLE: TableShape<RevisionFacts> = {
  columns: REVISION_COLUMNS,
  facts: z.object({ firstRev: z.number(), lastRev: z.number(), lastClock: z.number(), hasGaps: z.boolean() }),
};

function gapsIn(text: string): JournalGap[] {
  const gaps = jsonOf(text) as JournalGap[];
  check(areSoundGaps(gaps));
  return gaps;
}

/** The revisions of a group that are `wanted`. */
export async function revisionRowsOf(
  group: FetchedGroup,
  wanted: (rev: number, hasGaps: boolean) => boolean = () => true,
): Promise<RevisionRow[]> {
  const columns = await group(['rev', 'clock', 'time', 'batch', 'own', 'gaps']);
  const rows: RevisionRow[] = [];
  for (let index = 0; index < columns.rev.length; index++) {
    const [rev, gaps] = [Number(columns.rev[index]), textOf(columns.gaps[index])];
    if (!wanted(rev, gaps !== undefined)) continue;
    const clock = Number(columns.clock[index]);
    rows.push({
      rev,
      batch: textOf(columns.batch[index])!,
      own: columns.own[index] === true,
      time: textOf(columns.time[index]) ?? isoOf(clock),
      clock,
      gaps: gaps === undefined ? undefined : group.checked(() => gapsIn(gaps)),
    });
  }
  return rows;
}
