import type { VNode } from 'preact';
import type { BlindSpot, Lane, ObjectChange } from '../../../client/index.ts';
import { describeBlindSpot } from '../../../kinds/index.ts';
import { formatDuration } from '../../../query/time.ts';
import {
  blindSpotsOn,
  type Happening,
  happeningsOf,
  type Mark,
  markName,
  marksOf,
  roomForLabel,
  type Stretch,
} from '../../model/lanes.ts';
import type { NameSplitter } from '../../model/names.ts';
import { count, formatTime } from '../../model/time.ts';
import { describeRelation } from '../../model/why.ts';
import { positionIn } from '../chart.tsx';
import { Name } from '../name.tsx';
import { Status } from '../notice.tsx';
import { WhyButton } from './button.tsx';
import { Byline, ChangedFields, HistoryLink } from './change.tsx';

/** About how many pixels a character of a span's label takes. */
const CHARACTER = 6.5;

/** What all the lanes of a timeline share. */
export interface Scale extends Stretch {
  span: number;
  /** The pixels that a millisecond takes. */
  pixels: number;
  split: NameSplitter;
  gaps: readonly BlindSpot[];
  /** The start of the trouble, and the first suspect. */
  since: string | null;
  suspect: ObjectChange | undefined;
}

interface Props {
  lane: Lane;
  scale: Scale;
  /** Set if the lane is open. With a time, it shows only the mark that holds what happened then. */
  open: { time: number | undefined } | undefined;
  isTabStop: boolean;
  onOpen: (name: string | undefined) => void;
}

function describeHappening(happening: Happening): string {
  if (happening.type === 'change') return happening.change.summary;
  return happening.type === 'event' ? happening.event.reason : happening.span.label;
}

/** One object's row: its health as colour, with marks for its changes and Events. It opens to tell them in words. */
export function LaneRow({ lane, scale, open, isTabStop, onOpen }: Props): VNode {
  const { object, relation, spans } = lane;
  const marks = marksOf(lane, scale.pixels);
  const openMark = marks.find(({ happenings }) => happenings.some(({ time }) => time === open?.time));
  const isWhollyOpen = open !== undefined && !openMark;

  function renderMark(mark: Mark): VNode {
    const { lead, happenings } = mark;
    const { suspect } = scale;
    const isSuspect = happenings.some(
      (each) => each.type === 'change' && each.change.rev === suspect?.rev && each.change.key === suspect.key,
    );
    const warns = happenings.some((each) => each.type === 'event' && each.event.type === 'Warning');
    const more = happenings.length > 1 ? `, and ${happenings.length - 1} more` : '';
    const label = `${isSuspect ? 'First suspect, ' : ''}${formatTime(lead.time)}: ${describeHappening(lead)}${more}`;
    return (
      <button
        key={lead.time}
        class={`mark ${isSuspect ? 'edit first' : lead.type === 'change' ? 'edit' : warns ? 'warning' : 'event'}`}
        style={{ left: positionIn(scale, lead.time).left }}
        title={label}
        aria-label={label}
        aria-expanded={mark === openMark}
        tabIndex={-1}
        onClick={() => onOpen(mark === openMark ? undefined : markName(lane, lead.time))}
      />
    );
  }

  const xOf = (time: number): number => Math.max(0, time - scale.start) * scale.pixels;
  const taken = marks.map(({ lead }) => xOf(lead.time));
  const toggle = (): void => onOpen(isWhollyOpen ? undefined : markName(lane));
  return (
    <li class={open ? 'lane open' : 'lane'}>
      <button
        class="lane-name"
        title={`${object.kind} ${object.name}\n${describeRelation(relation)}`}
        aria-expanded={isWhollyOpen}
        tabIndex={isTabStop ? 0 : -1}
        onClick={toggle}
      >
        <span class="kind">{object.kind}</span>{' '}
        <span class="name">
          <Name text={object.name} split={scale.split} />
        </span>
      </button>
      <div class="track">
        {spans.map(({ from, to, level, label }) => {
          const [start, end] = [Date.parse(from), Date.parse(to)];
          const labelAt = roomForLabel(xOf(start), xOf(end), label.length * CHARACTER, taken);
          return (
            <span
              key={from}
              class={`span level-${level}`}
              style={{ ...positionIn(scale, start, end), textIndent: `${(labelAt ?? 0) - xOf(start)}px` }}
              title={`${label || 'Existed'} from ${formatTime(from)} to ${formatTime(to)}`}
              onClick={toggle}
            >
              {labelAt !== undefined && label}
            </span>
          );
        })}
        {blindSpotsOn(lane, scale.gaps).map((gap, index) => (
          <span
            key={index}
            class="unseen"
            style={positionIn(scale, Date.parse(gap.from), gap.to ? Date.parse(gap.to) : scale.end)}
            title={describeBlindSpot(gap, formatTime)}
          />
        ))}
        {marks.map(renderMark)}
      </div>
      {open && <Story lane={lane} happenings={openMark?.happenings ?? happeningsOf(lane, true)} since={scale.since} />}
    </li>
  );
}

function Story({ lane, happenings, since }: { lane: Lane; happenings: Happening[]; since: string | null }): VNode {
  const { object, relation, spans, omittedMarks, coarse } = lane;
  return (
    <div class="story">
      <p class="actions">
        <span>
          {object.kind} {object.name} · {describeRelation(relation)}
        </span>
        <HistoryLink object={object} />
        {relation !== 'self' && <WhyButton path={object.key} level={spans.at(-1)?.level ?? 'none'} />}
      </p>
      {happenings.length === 0 && <p class="byline">Nothing is known to have happened to it in this time.</p>}
      <ol>
        {happenings.map((happening, index) => (
          <li key={index}>
            <time>{formatTime(happening.time)}</time>
            <div>{renderHappening(happening, since)}</div>
          </li>
        ))}
      </ol>
      {omittedMarks && <p class="byline">{count(omittedMarks, 'older mark')} did not fit. Zoom in to see them.</p>}
      {coarse && <p class="byline">Its health changed too often to show each time. Zoom in to see more.</p>}
    </div>
  );
}

function renderHappening(happening: Happening, since: string | null): VNode {
  if (happening.type === 'health') {
    const { from, to, level, label } = happening.span;
    return (
      <>
        <Status level={level} label={label} />{' '}
        <span class="hint">for {formatDuration(Date.parse(to) - Date.parse(from))}</span>
      </>
    );
  }
  if (happening.type === 'event') {
    const { type, reason, message, count: times, last } = happening.event;
    return (
      <>
        <strong class={type === 'Warning' ? 'warn' : undefined}>{reason}</strong> {message}{' '}
        {times > 1 && <span class="hint">{`${count(times, 'time')}, last at ${formatTime(last)}`}</span>}
      </>
    );
  }
  const { change } = happening;
  return (
    <>
      <strong>{change.summary}</strong>
      <Byline change={change} since={since} />
      <ChangedFields change={change} />
    </>
  );
}
