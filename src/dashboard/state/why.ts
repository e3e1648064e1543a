import { useState } from 'preact/hooks';
import type { Timeline, Why } from '../../client/index.ts';
import { type Stretch, storyStretch } from '../model/lanes.ts';
import { usePage } from './page.ts';
import { type Query, useQuery } from './query.ts';
import { momentOf, pointOf } from './route.ts';

/** How often the present is read again: as a rule, and while the timeline has a lane for every pod. */
const [REFRESH_MS, SLOW_REFRESH_MS] = [10_000, 30_000];
/** How many pods have a lane at first, and how many may have one. */
const [FIRST_PODS, MOST_PODS] = [50, 2000];

/** An object's explanation and its timeline. */
export interface Explanation {
  why: Query<Why>;
  timeline: Query<Timeline>;
  /** The time that the timeline is asked for, and the most that it can cover. Absent until the explanation is there. */
  stretch?: Stretch & { limits: Stretch };
  /** Present until every pod that can have a lane has been asked for. */
  showAllPods?: () => void;
}

/** Reads why an object is unwell at the route's moment, and then its timeline. Both follow the present. */
export function useExplanation(path: string): Explanation {
  const { client, status, route, now } = usePage();
  const { at, rev } = pointOf(route);
  const [pods, setPods] = useState(FIRST_PODS);
  const why = useQuery((signal) => client.why(path, { at: rev ?? at, signal }), {
    subject: [client, path, momentOf(route)],
    refresh: [route.at ?? Math.floor(now / (pods === FIRST_PODS ? REFRESH_MS : SLOW_REFRESH_MS))],
  });

  const stretch = why.data && stretchOf(why.data);
  function stretchOf(answer: Why): Explanation['stretch'] {
    const limits = { start: Date.parse(status.oldest?.time ?? '') || 0, end: Date.parse(answer.at) };
    const start = Date.parse(route.since ?? '');
    const end = Math.min(limits.end, Date.parse(route.until ?? answer.at));
    return { ...(start < end ? { start, end } : storyStretch(answer, limits.start)), limits };
  }
  const timeline = useQuery(
    async (signal) => {
      if (!stretch) return undefined;
      const end = stretch.end === stretch.limits.end ? rev : undefined;
      return client.timeline(path, { since: new Date(stretch.start), at: end ?? new Date(stretch.end), pods, signal });
    },
    {
      subject: [client, path, momentOf(route)],
      refresh: [stretch?.start, stretch?.end],
      moment: `${route.since} ${route.until} ${pods}`,
    },
  );
  return {
    why,
    timeline: timeline as Query<Timeline>,
    stretch,
    showAllPods: pods < MOST_PODS ? () => setPods(MOST_PODS) : undefined,
  };
}
