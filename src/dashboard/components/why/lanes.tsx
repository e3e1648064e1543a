import type { VNode } from 'preact';
import { useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import type { Timeline, Why } from '../../../client/index.ts';
import { markName, parseMarkName } from '../../model/lanes.ts';
import { nameSplitter } from '../../model/names.ts';
import { formatTick, formatTime } from '../../model/time.ts';
import { firstSuspectOf } from '../../model/why.ts';
import { spacingFor, ticksOf } from '../../model/window.ts';
import { useSize } from '../../state/browser.ts';
import { arrowKeysAmong } from '../../state/focus.ts';
import { usePage } from '../../state/page.ts';
import { explaining } from '../../state/route.ts';
import { positionIn } from '../chart.tsx';
import { ReleaseFlags } from '../flags.tsx';
import { LaneRow, type Scale } from './lane.tsx';

const TICK_WIDTH = 84;

/** Left and Right move along the names and marks. Up and Down move from lane to lane. */
function onKeyDown(event: KeyboardEvent): void {
  const lane = (event.target as HTMLElement).closest('.lane');
  const next = { ArrowUp: lane?.previousElementSibling, ArrowDown: lane?.nextElementSibling }[event.key];
  if (next === undefined) return arrowKeysAmong('.lane-name, .mark')(event);
  if (next) event.preventDefault();
  next?.querySelector('button')?.focus();
}

/** A lane for each object under one axis, crossed by the releases and by the start of the trouble. */
export function Lanes({ timeline, why }: { timeline: Timeline; why: Why }): VNode {
  const { route, navigate } = usePage();
  const axis = useRef<HTMLDivElement>(null);
  const { width } = useSize(axis);
  const first = firstSuspectOf(why);
  const scale = useMemo((): Scale => {
    const [start, end] = [Date.parse(timeline.from), Date.parse(timeline.at)];
    const span = Math.max(1, end - start);
    const split = nameSplitter(timeline.lanes.map(({ object }) => object.name));
    return { start, end, span, pixels: width / span, split, gaps: timeline.gaps, since: why.since, suspect: first };
  }, [timeline, width, why.since, first?.rev]);

  // There may be 2,000 lanes, so a lane is drawn again only if it is the one that is open.
  const onOpen = (mark: string | undefined): void => navigate({ mark }, { replace: true });
  const rowOf = (index: number, open?: { time: number | undefined }): VNode => {
    const lane = timeline.lanes[index]!;
    return <LaneRow key={markName(lane)} {...{ lane, scale, open, onOpen }} isTabStop={index === 0} />;
  };
  const closed = useMemo(() => timeline.lanes.map((_, index) => rowOf(index)), [scale]);
  const chosen = parseMarkName(route.mark);
  const openIndex = timeline.lanes.findIndex((lane) => markName(lane) === chosen.lane);
  const list = useRef<HTMLOListElement>(null);
  useLayoutEffect(() => {
    list.current?.querySelector('.open')?.scrollIntoView({ block: 'nearest' });
  }, [route.mark, openIndex >= 0, width > 0]);

  const spacing = spacingFor(scale.span, Math.max(2, width / TICK_WIDTH));
  const onset = Date.parse(why.since ?? '');
  const showRelease = ({ release }: { release: string }): void =>
    navigate({
      ...explaining(undefined),
      scope: why.subject.namespace,
      kind: undefined,
      tab: 'changes',
      q: `"${release}"`,
    });
  return (
    <div class="lanes">
      <div class={timeline.releases.length > 0 ? 'lanes-head flagged' : 'lanes-head'}>
        <div ref={axis} class="axis">
          <ReleaseFlags releases={timeline.releases} start={scale.start} span={scale.span} onChoose={showRelease} />
          {ticksOf({ ...scale, spacing }).map((time) => (
            <span key={time} style={{ left: positionIn(scale, time).left }}>
              {formatTick(time, spacing)}
            </span>
          ))}
        </div>
      </div>
      <div class="lanes-body">
        <div class="crossings">
          {timeline.releases.map(({ release, time }) => (
            <i key={`${release} ${time}`} style={{ left: positionIn(scale, Date.parse(time)).left }} />
          ))}
          {onset >= scale.start && onset <= scale.end && (
            <i
              class="onset"
              title={`The trouble began at ${formatTime(onset)}`}
              style={{ left: positionIn(scale, onset).left }}
            />
          )}
        </div>
        <ol ref={list} aria-label="Lanes" onKeyDown={onKeyDown}>
          {openIndex === -1 ? closed : closed.with(openIndex, rowOf(openIndex, chosen))}
        </ol>
      </div>
    </div>
  );
}
