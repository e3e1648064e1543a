import type { VNode } from 'preact';
import { formatDuration } from '../../query/time.ts';
import type { Column } from '../model/columns.ts';
import { type NameSplitter, nameSplitter } from '../model/names.ts';
import type { Row, SortKey } from '../model/rows.ts';
import { PEEK, type Width } from '../model/widths.ts';
import { LabelChips } from './labels.tsx';
import { Name } from './name.tsx';
import { Status } from './notice.tsx';
import { WhyButton } from './why/button.tsx';

/** About how many pixels a character takes. */
const CHARACTER = 7.4;
/** The pixels that a status needs beside its text, for its dot and its Why button. */
const STATUS_EXTRAS = 90;

/** A column as the table draws it. This includes the columns that all tables have. */
export interface Slot {
  title: string;
  width: Width;
  sortKey?: SortKey;
  /** `now` is the moment that the table shows. */
  render: (row: Row, now: number) => VNode | string;
}

/** What the columns need to know of all the rows. It is costly for a large table, so it is not made at each change. */
export interface Survey {
  /** How many characters the longest name has. */
  longestName: number;
  names: NameSplitter;
  cells: NameSplitter[];
  labels: NameSplitter;
}

export function surveyOf(rows: readonly Row[], columns: readonly Column[]): Survey {
  return {
    longestName: rows.reduce((most, { name }) => Math.max(most, name.length), 0),
    names: nameSplitter(rows.map(({ name }) => name)),
    cells: columns.map((_, index) => nameSplitter(rows.map(({ cells }) => cells[index] ?? ''))),
    labels: nameSplitter(rows.flatMap(({ labels }) => [...labels].map((pair) => pair.join('=')))),
  };
}

/** The columns of a table that is `room` pixels wide. The name and the status always fit. */
export function slotsOf(rows: readonly Row[], columns: readonly Column[], survey: Survey, room: number): Slot[] {
  const longestStatus = rows.reduce((most, { health }) => Math.max(most, health.label.length), 0);
  const statusWidth =
    longestStatus && Math.min(Math.max(longestStatus * CHARACTER + STATUS_EXTRAS, 150), 300, room * 0.42);
  const nameWidth = Math.min(Math.max(survey.longestName * CHARACTER + 30, 160), 360, room - statusWidth - PEEK);
  const name: Slot = {
    title: 'Name',
    width: [Math.floor(nameWidth), 3],
    sortKey: 'name',
    render: (row) => <Name text={row.name} split={survey.names} />,
  };
  const status: Slot = {
    title: 'Status',
    width: [Math.floor(statusWidth), 0],
    sortKey: 'status',
    render: ({ key, health }) => (
      <span class="status-cell">
        <Status {...health} />
        <WhyButton path={key} level={health.level} inRow />
      </span>
    ),
  };
  const age: Slot = {
    title: 'Age',
    width: [68, 0],
    sortKey: 'age',
    render: ({ created }, now) => (created ? formatDuration(now - created) : ''),
  };
  const own = columns.map(({ title, width }, index): Slot => {
    const split = survey.cells[index] as NameSplitter;
    return { title, width, sortKey: index, render: ({ cells }) => <Name text={cells[index] ?? ''} split={split} /> };
  });
  const labels: Slot = {
    title: 'Labels',
    width: [200, 3],
    render: (row) => <LabelChips labels={row.labels} split={survey.labels} />,
  };
  const hasLabels = rows.some((row) => row.labels.size > 0);
  return [name, ...(longestStatus > 0 ? [status] : []), age, ...own, ...(hasLabels ? [labels] : [])];
}
