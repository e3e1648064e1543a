import type { VNode } from 'preact';
import type { Selection } from '../../client/index.ts';
import { formatTime } from '../model/time.ts';
import type { TimeWindow } from '../model/window.ts';
import { useActivity } from '../state/activity.ts';
import { usePage } from '../state/page.ts';
import { moment, type Route } from '../state/route.ts';
import { Chart, positionIn } from './chart.tsx';
import { ARCHIVE_AWAY } from './notice.tsx';
import { TimeControls } from './time-controls.tsx';

/** The activity chart, with the slider that chooses the moment which the whole page shows. */
export function TimeChart({ subject, oldest }: { subject: Selection; oldest: number }): VNode {
  const { route, navigate, timeWindow: window } = usePage();
  const { data, error } = useActivity(subject, window);
  const incomplete = data?.archiveUnavailable && `${ARCHIVE_AWAY}, so the chart lacks older changes`;
  const problem = error ? 'The chart is not current' : incomplete;
  const at = route.at ? Date.parse(route.at) : window.end;
  const from = route.from ? Date.parse(route.from) : undefined;

  const slide = (changes: Route): void => navigate(changes, { replace: true });
  function slideAt(time: number): void {
    if (window.following && time >= window.end) slide({ at: undefined, rev: undefined });
    else slide(moment(Math.max(time, oldest, from ?? 0)));
  }
  const slideFrom = (time: number): void =>
    slide({ from: new Date(Math.min(Math.max(time, oldest), at)).toISOString() });

  return (
    <section class={route.at ? 'time-chart past' : 'time-chart'} aria-label="Changes over time">
      <TimeControls subject={subject} window={window} oldest={oldest} problem={problem} />
      <div class="chart">
        <Chart window={window} activity={data} oldest={oldest} />
        <div class="overlay">
          {route.at && <div class="future" style={positionIn(window, at, window.end)} />}
          {from !== undefined && (
            <div class="compared" style={positionIn(window, Math.min(from, at), Math.max(from, at))} />
          )}
        </div>
        <Slider label="Moment" window={window} time={at} text={route.at ? formatTime(at) : 'now'} onSlide={slideAt} />
        {from !== undefined && (
          <Slider label="Compare from" window={window} time={from} text={formatTime(from)} onSlide={slideFrom} />
        )}
      </div>
    </section>
  );
}

interface SliderProps {
  label: string;
  window: TimeWindow;
  time: number;
  text: string;
  onSlide: (time: number) => void;
}

/** A native range input, for its keyboard and touch handling. A key press moves it by half a bar. */
function Slider({ label, window: { start, span, step }, time, text, onSlide }: SliderProps): VNode {
  const positions = (span / step) * 2;
  return (
    <input
      type="range"
      class="slider"
      aria-label={label}
      aria-valuetext={text}
      min={0}
      max={positions}
      value={Math.round(((time - start) / span) * positions)}
      onInput={({ currentTarget }) => onSlide(start + (currentTarget.valueAsNumber / positions) * span)}
    />
  );
}
