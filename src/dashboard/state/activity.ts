import type { Activity, ReleaseMark, Selection } from '../../client/index.ts';
import { leftOutOf } from '../model/scope.ts';
import type { TimeWindow } from '../model/window.ts';
import { usePage } from './page.ts';
import { type Query, useQuery } from './query.ts';

/** Changes are stamped by their writers' clocks, so the most recent steps may still grow. */
const UNSETTLED_MS = 10_000;

/** A window that lacks the archive's changes is read again in full after this long. */
const ARCHIVE_RETRY_MS = 30_000;

/** `readAt` is when the whole window was read. */
type Counted = Activity & { until: number; readAt: number };

/** The activity in a window. A window that follows the present is read once, and then only its end is reread. */
export function useActivity(selection: Selection, { start, end, span, step, following }: TimeWindow): Query<Activity> {
  const { client } = usePage();

  async function load(signal: AbortSignal, last: Counted | undefined): Promise<Counted> {
    const previous = last?.archiveUnavailable && Date.now() - last.readAt > ARCHIVE_RETRY_MS ? undefined : last;
    const from = Math.max(start, previous ? previous.until - UNSETTLED_MS : 0);
    const since = new Date(Math.floor(from / step) * step);
    const until = following ? undefined : new Date(end);
    const fresh = await client.activity(selection, {
      since,
      until,
      step: step / 1000,
      except: leftOutOf(selection),
      signal,
    });
    if (!previous) return { ...fresh, until: end, readAt: Date.now() };

    const isSettled = (time: string | undefined): boolean =>
      time !== undefined && Date.parse(time) < since.getTime() && Date.parse(time) >= start - step;
    const releases = previous.releases.filter(({ time }) => isSettled(time));
    // A release may go on from the settled time into the time that was read again.
    const isKnown = ({ release, setCreateRev }: ReleaseMark): boolean =>
      releases.some((each) => each.release === release && (setCreateRev ?? each.setCreateRev) === each.setCreateRev);
    return {
      buckets: [...previous.buckets.filter(({ time }) => isSettled(time)), ...fresh.buckets],
      gaps: [...previous.gaps.filter(({ to }) => isSettled(to)), ...fresh.gaps],
      releases: [...releases, ...fresh.releases.filter((mark) => !isKnown(mark))],
      countedFrom: fresh.countedFrom ?? previous.countedFrom,
      archiveUnavailable: fresh.archiveUnavailable ?? previous.archiveUnavailable,
      until: end,
      readAt: previous.readAt,
    };
  }

  const subject = [client, JSON.stringify(selection), span, step, following || end];
  return useQuery(load, { subject, refresh: [end], pauseMs: 1000 });
}
