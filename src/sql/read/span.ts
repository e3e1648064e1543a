import { hasCode } from '../../errors/index.ts';
import type { Point } from '../../query/index.ts';
import type { Position, RevisionRange } from '../../store/internal.ts';
import type { RecordTable, RowLimits } from '../protocol.ts';
import type { Reading } from './source.ts';

/** A gap is recorded a little after it has ended. Gaps are looked for this far beyond the times that a query asks for. */
const GAP_SLACK_MS = 3_600_000;

/** The history that a query asks about, by the journal's clock. What the answer lacks is reported for it. */
export interface Span extends RevisionRange {
  /** Its ends as they were asked for, by the options or by the query's own conditions. Undefined where it is open. */
  since: Point | undefined;
  until: Point | undefined;
  /** The revisions that the options alone ask for. */
  asked: RevisionRange;
}

/** The position of `at`, or else the present. */
export function positionOf({ tables }: Reading, at: Point | undefined): Promise<Position> {
  return at === undefined ? Promise.resolve(tables.now) : tables.resolve(at);
}

/** The history that the options ask for, narrowed by the query's conditions on `time`. */
export async function spanOf(reading: Reading, { from, to }: RowLimits): Promise<Span> {
  const { tables, options } = reading;
  const until = options.until ?? options.at;
  const since = options.since instanceof Date ? reading.registry.internals.clock.place(options.since) : options.since;
  // A change that was made at the very time given counts as made since then.
  const start = since instanceof Date ? new Date(since.getTime() - 1) : since;
  const asked = {
    after: start === undefined ? tables.oldest : (await tables.resolve(start)).rev,
    through: (await positionOf(reading, until)).rev,
  };
  const [earliest, latest] = [dateOf(from), dateOf(to)];
  const revisionNear = async (time: Date, slack: number): Promise<number> => {
    try {
      return (await tables.resolve(new Date(time.getTime() + slack))).rev;
    } catch (error) {
      if (hasCode(error, 'HISTORY_GONE')) return tables.oldest;
      throw error;
    }
  };
  const after = Math.max(asked.after, earliest ? await revisionNear(earliest, -GAP_SLACK_MS) : 0);
  const through = Math.min(asked.through, latest ? await revisionNear(latest, GAP_SLACK_MS) : Infinity);
  const startsLater = earliest && (since === undefined || (since instanceof Date && earliest > since));
  const endsEarlier = latest && (until === undefined || (until instanceof Date && latest < until));
  return {
    after,
    through: Math.max(after, through),
    since: startsLater ? earliest : since,
    until: endsEarlier ? latest : until,
    asked,
  };
}

/** The revisions that a table is made from. They hold every row that the query's conditions on `time` can accept. */
export async function rangesOf(
  { tables }: Reading,
  table: RecordTable,
  { asked }: Span,
  { from = -Infinity, to = Infinity }: RowLimits,
): Promise<RevisionRange[]> {
  const range = { after: asked.after, through: Math.max(asked.after, asked.through) };
  if (from === -Infinity && to === Infinity) return [range];
  const found = await tables.rangesOfTimes({ ...range, from, to, isInValues: table === 'events' });
  // An Event's row is its last version, whatever time that gives.
  return table === 'events' && found[0] ? [{ after: found[0].after, through: range.through }] : found;
}

/** Undefined for a time that no history could reach. */
function dateOf(time: number | undefined): Date | undefined {
  return time !== undefined && Math.abs(time) < 1e15 ? new Date(time) : undefined;
}
