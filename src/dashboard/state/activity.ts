import type { Activity, Selection } from '../../client/index.ts';
import type { TimeWindow } from '../model/window.ts';
import { usePage } from './page.ts';
import { type Query, useQuery } from './query.ts';

/** Changes are stamped by their writers' clocks, so the most recent steps may still grow. */
const UNSETTLED_MS = 10_000;

type Counted = Activity & { until: number };

/** The activity in a window. One that follows the present is read once, and from then on only at its end. */
export function useActivity(selection: Selection, { start, end, step, following }: TimeWindow): Query<Activity> {
  const { client } = usePage();

  async function load(signal: AbortSignal, previous: Counted | undefined): Promise<Counted> {
    const from = Math.max(start, previous ? previous.until - UNSETTLED_MS : 0);
    const since = new Date(Math.floor(from / step) * step);
    const until = following ? undefined : new Date(end);
    const fresh = await client.activity(selection, { since, until, step: step / 1000, signal });
    if (!previous) return { ...fresh, until: end };

    const isSettled = (time: string | undefined): boolean =>
      time !== undefined && Date.parse(time) < since.getTime() && Date.parse(time) >= start - step;
    const releases = previous.releases.filter(({ time }) => isSettled(time));
    const known = new Set(releases.map(({ release }) => release));
    return {
      buckets: [...previous.buckets.filter(({ time }) => isSettled(time)), ...fresh.buckets],
      gaps: [...previous.gaps.filter(({ to }) => isSettled(to)), ...fresh.gaps],
      releases: [...releases, ...fresh.releases.filter(({ release }) => !known.has(release))],
      countedFrom: fresh.countedFrom ?? previous.countedFrom,
      until: end,
    };
  }

  const subject = [client, JSON.stringify(selection), step, following || end];
  return useQuery(load, { subject, refresh: [end], pauseMs: 1000 });
}
