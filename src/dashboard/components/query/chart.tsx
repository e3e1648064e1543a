import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import type { Series } from '../../model/sql.ts';
import { formatTime } from '../../model/time.ts';
import { useSize } from '../../state/browser.ts';

const [HEIGHT, LEFT, MARGIN, AXIS] = [170, 56, 10, 22];
/** With more points than this, only the lines are drawn. */
const MOST_DOTS = 1500;

const short = new Intl.NumberFormat(undefined, { notation: 'compact', maximumSignificantDigits: 3 });

function extentOf(numbers: readonly number[]): [least: number, most: number] {
  return [numbers.reduce((a, b) => Math.min(a, b)), numbers.reduce((a, b) => Math.max(a, b))];
}

/** A query's result as lines over time. A line breaks where it has no rows, since nothing is known of that time. */
export function SeriesChart({ series }: { series: readonly Series[] }): VNode {
  const element = useRef<HTMLElement>(null);
  const { width } = useSize(element);
  const points = series.flatMap((line) => line.points);
  const times = [...new Set(points.map(({ time }) => time))].sort((a, b) => a - b);
  const steps = times.slice(1).map((time, index) => time - times[index]!);
  const usualStep = steps.sort((a, b) => a - b)[steps.length >> 1]!;
  const [start, end] = extentOf(times);
  const [lowest, highest] = extentOf([0, ...points.map(({ value }) => value)]);
  const x = (time: number): number => LEFT + ((time - start) / (end - start)) * Math.max(0, width - LEFT - MARGIN);
  const y = (value: number): number =>
    MARGIN + ((highest - value) / (highest - lowest || 1)) * (HEIGHT - MARGIN - AXIS);
  const pathOf = (line: Series): string =>
    line.points
      .map(({ time, value }, index) => {
        const joins = time - (line.points[index - 1]?.time ?? -Infinity) <= usualStep * 1.5;
        return `${joins ? 'L' : 'M'}${x(time).toFixed(1)} ${y(value).toFixed(1)}h0`;
      })
      .join('');

  return (
    <figure class="query-chart" ref={element}>
      <svg width={width} height={HEIGHT} role="img" aria-label="The result over time">
        {[...new Set([lowest, (lowest + highest) / 2, highest])].map((value) => (
          <g key={value}>
            <line x1={LEFT} x2={x(end)} y1={y(value)} y2={y(value)} />
            <text x={LEFT - 8} y={y(value) + 4} text-anchor="end">
              {short.format(value)}
            </text>
          </g>
        ))}
        <text x={LEFT} y={HEIGHT - 4}>
          {formatTime(start)}
        </text>
        <text x={x(end)} y={HEIGHT - 4} text-anchor="end">
          {formatTime(end)}
        </text>
        {series.map((line, index) => (
          <g key={line.name} class={`series-${index}`}>
            <path d={pathOf(line)} />
            {points.length <= MOST_DOTS &&
              line.points.map(({ time, value }) => (
                <circle key={time} cx={x(time)} cy={y(value)} r={2.5}>
                  <title>{`${line.name}: ${value.toLocaleString()} at ${formatTime(time)}`}</title>
                </circle>
              ))}
          </g>
        ))}
      </svg>
      <figcaption>
        {series.map(({ name }, index) => (
          <span key={name}>
            <i class={`series-${index}`}>●</i> {name}
          </span>
        ))}
      </figcaption>
    </figure>
  );
}
