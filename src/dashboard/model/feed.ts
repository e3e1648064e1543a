import type { Coverage, Event, StreamEvent } from '../../client/index.ts';
import { foldHistory, type HistoryEntry, joinMoves } from '../../kinds/index.ts';
import { summarizeEvent } from './changes.ts';
import { describeOutage, outagesOf } from './gaps.ts';
import { formatTime } from './time.ts';

/** A rollout, with the changes that followed from it. */
export type Rollout = Extract<HistoryEntry, { type: 'rollout' }>;

/** A sentence among the changes. A `warning` says that changes may be missing, and a `remark` is less urgent. */
interface Note {
  type: 'warning' | 'remark';
  text: string;
}

/** A row of a list of changes. */
export type FeedRow = Event | Rollout | Note;

/** The change that a row stands for. Undefined for a note. */
export function changeOf(row: FeedRow): Event | undefined {
  return row.type === 'rollout' ? row.cause : 'key' in row ? row : undefined;
}

/** Whether a row is a status update that leaves its object's health as it was. */
export function isRoutineRow(row: FeedRow): boolean {
  return 'key' in row && summarizeEvent(row).weight === 'routine';
}

/** The rows for events that come newest first. A rollout, a move and an outage are one row each. */
export function feedOf(events: readonly StreamEvent[], { fold }: { fold: boolean }): FeedRow[] {
  const outages = new Map(
    outagesOf(events.filter((event) => event.type === 'gap')).map((each) => [each.gaps[0], each]),
  );
  const entries = fold ? foldHistory(events.toReversed()).reverse() : joinMoves(events);
  return entries.flatMap((entry): FeedRow | FeedRow[] => {
    if (entry.type === 'invalid') return { type: 'warning', text: `${entry.key} cannot be read: ${entry.error}` };
    if (entry.type !== 'gap') return entry;
    const outage = outages.get(entry);
    return outage ? { type: 'warning', text: describeOutage(outage) } : [];
  });
}

/** The rows, with one remark above the mirrored changes of each time in which no user names were received. */
export function withUnnamedTimes(rows: readonly FeedRow[], unnamed: Coverage['unnamed'] = []): FeedRow[] {
  const untold = new Set(unnamed);
  return rows.flatMap((row): FeedRow[] => {
    const change = changeOf(row);
    if (change?.cause !== 'mirror' || change.user) return [row];
    const time = Date.parse(change.time);
    const stretch = [...untold].find(({ from, to }) => Date.parse(from) <= time && time <= Date.parse(to));
    if (!stretch) return [row];
    untold.delete(stretch);
    const when = `from ${formatTime(stretch.from)} to ${formatTime(stretch.to)}`;
    return [{ type: 'remark', text: `Changes ${when} have no user names: nothing was receiving them then.` }, row];
  });
}
