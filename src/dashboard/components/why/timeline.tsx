import type { VNode } from 'preact';
import type { Why } from '../../../client/index.ts';
import { blindSpotsOn, parseMarkName, zoomed } from '../../model/lanes.ts';
import { count, formatTime } from '../../model/time.ts';
import { blindSpotSentences } from '../../model/why.ts';
import { usePage } from '../../state/page.ts';
import type { Explanation } from '../../state/why.ts';
import { Failure, Loading } from '../notice.tsx';
import { Lanes } from './lanes.tsx';

const ZOOM = 3;

/** The timeline of an explanation, with the controls that choose its time, and a list of what it leaves out. */
export function TimelineSection({ why, explanation }: { why: Why; explanation: Explanation }): VNode {
  const { route, navigate } = usePage();
  const { timeline, stretch, showAllPods } = explanation;
  const { data, failure, behind } = timeline;

  /** Zooms around the open mark, or else the start of the trouble. */
  function zoom(factor: number): void {
    if (!stretch) return;
    const candidates = [parseMarkName(route.mark).time ?? NaN, Date.parse(why.since ?? '')];
    const centre = candidates.find((time) => time >= stretch.start && time <= stretch.end) ?? stretch.end;
    const { start, end } = zoomed(stretch, factor, centre, stretch.limits);
    const until = end < stretch.limits.end ? new Date(end).toISOString() : undefined;
    navigate({ since: new Date(start).toISOString(), until }, { replace: true });
  }

  const { pods = 0, others = 0 } = data?.omitted ?? {};
  const told = blindSpotSentences(why.gaps);
  const untold = blindSpotSentences(data?.gaps ?? []).filter((text) => !told.includes(text));
  const omitted = [pods > 0 && count(pods, 'more pod'), others > 0 && count(others, 'other object')].filter(Boolean);
  return (
    <section class="timeline" aria-label="Timeline">
      <div class="timeline-head">
        <h3>Timeline</h3>
        {data && (
          <span class="hint wide-only">
            {formatTime(data.from)} to {formatTime(data.at)}
          </span>
        )}
        {behind && <span class="hint loading">Loading…</span>}
        <span class="spacer" />
        <span class="key" aria-hidden="true">
          <span>
            <i class="mark edit" /> change
          </span>
          <span>
            <i class="mark warning" /> warning
          </span>
          <span>
            <i class="mark event" /> Event
          </span>
          {data?.lanes.some((lane) => blindSpotsOn(lane, data.gaps).length > 0) && (
            <span>
              <i class="unseen" /> not known
            </span>
          )}
        </span>
        <span class="steps">
          <button aria-label="Zoom out" title="Zoom out" onClick={() => zoom(ZOOM)}>
            −
          </button>
          <button aria-label="Zoom in" title="Zoom in" onClick={() => zoom(1 / ZOOM)}>
            +
          </button>
          <button
            disabled={!route.since}
            onClick={() => navigate({ since: undefined, until: undefined }, { replace: true })}
          >
            Fit
          </button>
        </span>
      </div>
      {failure ? <Failure error={failure} /> : data ? <Lanes timeline={data} why={why} /> : <Loading />}
      {omitted.length > 0 && (
        <p class="byline">
          Left out: {omitted.join(' and ')}. Those that were well and unchanged are left out first.{' '}
          {behind && 'Loading…'}
          {pods > 0 && showAllPods && (
            <button class="link" onClick={showAllPods}>
              Show more pods
            </button>
          )}
        </p>
      )}
      {untold.map((text) => (
        <p key={text} class="byline">
          {text}
        </p>
      ))}
    </section>
  );
}
