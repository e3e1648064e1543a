import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import type { ReleaseMark } from '../../client/index.ts';
import { describeRelease, placeFlags } from '../model/flags.ts';
import { formatTime } from '../model/time.ts';
import { useSize } from '../state/browser.ts';

interface Props {
  /** Oldest first. */
  releases: readonly ReleaseMark[];
  /** The time that the width stands for, in milliseconds. */
  start: number;
  span: number;
  onChoose: (release: ReleaseMark) => void;
}

/** A line and a flag for each release. Releases that are close together share a flag, which opens a list of them. */
export function ReleaseFlags({ releases, start, span, onChoose }: Props): VNode {
  const element = useRef<HTMLDivElement>(null);
  const { width: room } = useSize(element);
  const xOf = (time: string): number => Math.min(1, (Date.parse(time) - start) / span) * room;
  const inSight = room > 0 ? releases.filter(({ time }) => Date.parse(time) >= start) : [];
  const titleOf = (mark: ReleaseMark): string => `${describeRelease(mark)}, ${formatTime(mark.time)}`;
  const lines = new Set(inSight.map(({ time }) => Math.round(xOf(time))));
  return (
    <div ref={element} class="flags">
      {[...lines].map((left) => (
        <i key={left} style={{ left: `${left}px` }} />
      ))}
      {placeFlags(inSight, room, xOf).map(({ releases: group, label, left, width }) => {
        const first = group[0] as ReleaseMark;
        const key = `${first.release} ${first.time}`;
        const style = { left: `${left}px`, width: `${width}px` };
        return group.length === 1 ? (
          <button key={key} class="flag" style={style} title={titleOf(first)} onClick={() => onChoose(first)}>
            {label}
          </button>
        ) : (
          <select
            key={key}
            class="flag"
            style={style}
            aria-label={`${group.length} releases from ${formatTime(first.time)}`}
            onChange={({ currentTarget }) => {
              onChoose(group[currentTarget.selectedIndex - 1] ?? first);
              currentTarget.selectedIndex = 0;
            }}
          >
            <option hidden>{label}</option>
            {group.map((mark, index) => (
              <option key={index}>{titleOf(mark)}</option>
            ))}
          </select>
        );
      })}
    </div>
  );
}
