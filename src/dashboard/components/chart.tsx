import type { VNode } from 'preact';
import type { Activity, Bucket, ReleaseMark } from '../../client/index.ts';
import { describeOutage, outagesOf } from '../model/gaps.ts';
import { count, formatTick } from '../model/time.ts';
import { ticksOf, type TimeWindow } from '../model/window.ts';
import { usePage } from '../state/page.ts';
import { LIVE, moment } from '../state/route.ts';
import { ReleaseFlags } from './flags.tsx';
import { ARCHIVE_AWAY } from './notice.tsx';

const TYPES = ['delete', 'update', 'create'] as const;

interface Props {
  window: TimeWindow;
  activity: Activity | undefined;
  /** Where history begins. */
  oldest: number;
}

/** The CSS position, within the window, of the time between `from` and `to`. */
export function positionIn(
  { start, span }: Pick<TimeWindow, 'start' | 'span'>,
  from: number,
  to = from,
): { left: string; width: string } {
  const percent = (time: number): number => Math.max(0, Math.min(100, ((time - start) / span) * 100));
  return { left: `${percent(from)}%`, width: `${percent(to) - percent(from)}%` };
}

/** Changes over time as stacked bars, with gaps hatched and releases flagged. */
export function Chart({ window, activity, oldest }: Props): VNode {
  const { navigate } = usePage();
  const { start, end, step, spacing } = window;
  const { buckets = [], gaps = [], releases = [], countedFrom, archiveUnavailable } = activity ?? {};
  const whyUncounted = archiveUnavailable ? ARCHIVE_AWAY : 'Too many changes to count';
  const total = (bucket: Bucket): number => bucket.create + bucket.update + bucket.delete;
  const highest = Math.max(4, ...buckets.map(total));
  const known = countedFrom ? Date.parse(countedFrom) : oldest;
  const changes = buckets.reduce((sum, bucket) => sum + total(bucket), 0);

  /** Lists a release's changes. The list ends before any later release of the same name. */
  function showRelease(mark: ReleaseMark): void {
    const namesake = releases.slice(releases.indexOf(mark) + 1).find(({ release }) => release === mark.release);
    const until = namesake ? moment(Date.parse(namesake.time) - 1) : window.following ? {} : moment(end);
    navigate({ ...LIVE, ...until, range: window.name, tab: 'changes', q: `"${mark.release}"` });
  }
  return (
    <>
      <div class="bars" role="img" aria-label={`${count(changes, 'change')} in the last ${window.name}`}>
        {known > start && (
          <div class="unknown" style={positionIn(window, start, known)}>
            {countedFrom ? whyUncounted : 'No history'}
          </div>
        )}
        {outagesOf(gaps).map((gap, index) => (
          <div
            key={index}
            class="gap"
            title={describeOutage(gap)}
            style={positionIn(window, Date.parse(gap.from), gap.to ? Date.parse(gap.to) : end)}
          />
        ))}
        {buckets.map((bucket) => {
          const time = Date.parse(bucket.time);
          // A square root keeps one stray change visible beside a rollout of a thousand.
          const height = `${Math.sqrt(total(bucket) / highest) * 100}%`;
          return (
            <div key={time} class="bar" style={{ ...positionIn(window, time, time + step), height }}>
              {TYPES.map(
                (type) => bucket[type] > 0 && <i key={type} class={type} style={{ flexGrow: bucket[type] }} />,
              )}
            </div>
          );
        })}
      </div>
      <ReleaseFlags releases={releases} start={start} span={window.span} onChoose={showRelease} />
      <div class="axis" aria-hidden="true">
        {ticksOf(window).map((time) => (
          <span
            key={time}
            class={Math.floor(time / spacing) % 3 ? 'minor' : ''}
            style={{ left: positionIn(window, time).left }}
          >
            {formatTick(time, spacing)}
          </span>
        ))}
      </div>
    </>
  );
}
