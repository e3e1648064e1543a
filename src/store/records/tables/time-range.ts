import { hasCode } from '../../../errors/index.ts';
import type { RevisionRange } from '../../journal/format/revision.ts';
import { AHEAD_MS, type TimeBounds, timesOf } from '../../journal/format/times.ts';
import type { JournalView } from '../../journal/read/journal-store.ts';
import type { ReadParts } from '../../journal/read/parts.ts';
import { allChanges } from '../../journal/read/reader.ts';
import { revisionsIn } from './change-sources.ts';

type Needs = Pick<ReadParts, 'reader' | 'archived'>;

/** Chooses the changes of a range by their times, in milliseconds since 1970. Both ends are included. */
export interface TimeQuery extends RevisionRange {
  from: number;
  to: number;
  /** The times that matter are in the values, as an Event's is. Only the archive has noted those. */
  isInValues: boolean;
}

/** A stretch of history, with the bounds of its changes' times if they are known. */
type Stretch = RevisionRange & { times?: TimeBounds | undefined };

/** The parts of a range, in order, that hold every change with a chosen time, however far its writer's clock was off. */
export async function rangesOfTimes(
  parts: Needs,
  view: JournalView,
  query: TimeQuery,
  signal: AbortSignal,
): Promise<RevisionRange[]> {
  const archived = await archivedStretches(parts, view, query, signal);
  const rest = { after: Math.max(query.after, archived.through), through: query.through };
  const inEtcd = query.isInValues ? rest : await rangeInEtcd(parts, view, { ...query, ...rest }, signal);
  const ranges: RevisionRange[] = [];
  for (const stretch of [...archived.stretches.filter((file) => mayHold(file, query)), inEtcd]) {
    const last = ranges.at(-1);
    const after = Math.max(stretch.after, last?.through ?? query.after);
    const through = Math.min(stretch.through, query.through);
    if (after >= through) continue;
    if (last?.through === after) last.through = through;
    else ranges.push({ after, through });
  }
  return ranges;
}

function mayHold({ times }: Pick<Stretch, 'times'>, { from, to }: TimeQuery): boolean {
  return !times || (times.earliest <= to && times.latest >= from);
}

/** The archive's files of a range, and the revision up to which no other stretch can hold a chosen change. */
async function archivedStretches(
  parts: Needs,
  { archive, state: { horizon } }: JournalView,
  query: TimeQuery,
  signal: AbortSignal,
): Promise<{ stretches: Stretch[]; through: number }> {
  const none = { stretches: [], through: horizon.rev };
  if (!archive || archive.current.horizon.rev > query.after) return none;
  const { times, through } = archive.current;
  const stretches: Stretch[] = [];
  if (query.after >= through.rev || !mayHold({ times }, query)) return { stretches, through: through.rev };
  // What etcd has dropped need not be looked at if all of it is dated before the chosen times.
  const isAllInEtcd =
    query.after >= horizon.rev || (times !== undefined && query.from > Math.max(horizon.clock + AHEAD_MS, times.ahead));
  if (isAllInEtcd && !query.isInValues) return none;
  try {
    const files = (await parts.archived()).changeFiles(archive, query, signal, (page) => mayHold(page, query));
    for await (const file of files) stretches.push(file);
    return { stretches, through: through.rev };
  } catch (error) {
    if (isAllInEtcd && hasCode(error, 'ARCHIVE_UNAVAILABLE')) return none;
    throw error;
  }
}

/** The range from the first to the last segment, or revision that is not sealed, that may hold a chosen change. */
async function rangeInEtcd(
  parts: Needs,
  { index, sealed }: JournalView,
  query: TimeQuery,
  signal: AbortSignal,
): Promise<RevisionRange> {
  const found = { after: query.through, through: query.after };
  if (query.after >= query.through) return found;
  const add = (stretch: Stretch): void => {
    if (!mayHold(stretch, query)) return;
    found.after = Math.max(query.after, Math.min(found.after, stretch.after));
    found.through = Math.max(found.through, stretch.through);
  };
  for (const segment of index.find({ after: query.after, through: query.through })) add(segment);
  const unsealed = { after: Math.max(query.after, sealed.rev), through: query.through };
  if (unsealed.after >= unsealed.through) return found;
  for await (const revisions of revisionsIn(parts, unsealed, allChanges, signal)) {
    for (const one of revisions) add({ after: one.rev - 1, through: one.rev, times: timesOf([one]) });
  }
  return found;
}
