import type { VNode } from 'preact';
import type { Activity, Bucket } from '../../client/index.ts';
import { describeGap } from '../model/changes.ts';
import { count, formatTick } from '../model/time.ts';
import { ticksOf, type TimeWindow } from '../model/window.ts';
import { usePage } from '../state/page.ts';
import { moment } from '../state/route.ts';
import { ARCHIVE_AWAY } from './notice.tsx';

const TYPES = ['delete', 'update', 'create'] as const;

interface Props {
  window: TimeWindow;
  activity: Activity | undefined;
  /** Where history begins. */
  oldest: number;
}

/** The CSS position, within the window, of the time between `from` and `to`. */
export function positionIn({ start, span }: TimeWindow, from: number, to = from): { left: string; width: string } {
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
  return (
    <>
      <div class="bars" role="img" aria-label={`${count(changes, 'change')} in the last ${window.name}`}>
        {known > start && (
          <div class="unknown" style={positionIn(window, start, known)}>
            {countedFrom ? whyUncounted : 'No history'}
          </div>
        )}
        {gaps.map((gap, index) => (
          <div
            key={index}
            class="gap"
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
      <div class="flags">
        {gaps.map((gap, index) => (
          <span
            key={index}
            class="flag gap-flag"
            title={describeGap(gap)}
            style={{ left: positionIn(window, Date.parse(gap.from)).left }}
          >
            gap
          </span>
        ))}
        {releases
          .filter(({ time }) => Date.parse(time) >= start)
          .map(({ release, time }) => (
            <button
              key={release}
              class="flag"
              title={`Show the moment before release ${release}`}
              style={{ left: positionIn(window, Date.parse(time)).left }}
              onClick={() => navigate({ ...moment(Date.parse(time) - 1), from: undefined })}
            >
              {release}
            </button>
          ))}
      </div>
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
