import type { Interval } from '../../../events/index.ts';
import type { Point } from '../../../query/index.ts';
import { oldestClockOf } from '../../journal/read/journal-store.ts';
import { unheardIn } from '../../requests/heard.ts';
import type { RecordParts } from '../parts.ts';
import type { UnrecordedOptions } from './unrecorded.ts';

type Needs = Pick<RecordParts, 'etcd' | 'layout' | 'logger' | 'clock' | 'journalStore' | 'history'>;

/** The times between two points in which no requests were received. Undefined if none ever were. */
export async function unnamedIn(parts: Needs, options: Omit<UnrecordedOptions, 'at'>): Promise<Interval[] | undefined> {
  const { since, until, signal } = options;
  if (!(await unheardIn(parts, { from: 0, to: 0 }, signal))) return undefined;
  /** For a revision, this is the time of the nearest change on the inner side of it. */
  const timeOf = async (point: Point, end: 'since' | 'until'): Promise<number | undefined> => {
    if (point instanceof Date) return parts.clock.place(point).getTime();
    for await (const event of parts.history.read('', { [end]: point, reverse: end === 'until', signal })) {
      if (event.type !== 'gap') return Date.parse(event.time);
    }
    return undefined;
  };
  const oldest = oldestClockOf(await parts.journalStore.view(signal));
  const from = since ? await timeOf(since, 'since') : (oldest ?? (await timeOf(0, 'since')));
  const to = until === undefined ? Infinity : await timeOf(until, 'until');
  if (from === undefined || to === undefined) return [];
  return unheardIn(parts, { from: Math.max(from, oldest ?? 0), to }, signal);
}
