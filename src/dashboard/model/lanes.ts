import type { BlindSpot, EventMark, HealthSpan, Lane, ObjectChange, Why } from '../../client/index.ts';
import { matchesPattern } from '../../keys/path.ts';
import { recordIdOf } from '../../kinds/index.ts';

const SHORTEST_MS = 10_000;
const LEAST_MARGIN_MS = 20_000;
/** Marks that are fewer pixels apart than this are drawn as one. */
const MARK_WIDTH = 16;

/** A stretch of time, in milliseconds. */
export interface Stretch {
  start: number;
  end: number;
}

/** Something that happened on a lane. `time` is in milliseconds. */
export type Happening = { time: number } & (
  | { type: 'change'; change: ObjectChange }
  | { type: 'event'; event: EventMark }
  | { type: 'health'; span: HealthSpan }
);

/** Changes and Events that are too close together for a mark each. */
export interface Mark {
  /** The first change among them, or else the first Event. The mark stands at its time. */
  lead: Happening;
  happenings: Happening[];
}

/** The stretch that tells the story: from a little before the first suspect or the trouble, to a little after its end. */
export function storyStretch({ since, suspects, recovered, deleted, from, at }: Why, oldest: number): Stretch {
  const first = suspects.find(({ likelihood }) => likelihood !== 'unlikely');
  const start = Math.min(Date.parse(since ?? from), Date.parse(first?.time ?? at));
  const end = Date.parse((since && (recovered ?? deleted)) || at);
  const margin = Math.max(LEAST_MARGIN_MS, (end - start) / 2);
  const last = Math.min(Date.parse(at), end + margin);
  return { start: Math.min(Math.max(oldest, start - margin), last - SHORTEST_MS), end: last };
}

/** A stretch that is `factor` times as long, around `centre` as far as `limits` allow. */
export function zoomed({ start, end }: Stretch, factor: number, centre: number, limits: Stretch): Stretch {
  const length = Math.max(SHORTEST_MS, Math.min((end - start) * factor, limits.end - limits.start));
  const last = Math.min(limits.end, Math.max(centre + length / 2, limits.start + length));
  return { start: last - length, end: last };
}

/** A lane's changes and Events, oldest first. With `withHealth`, each change of its health too. */
export function happeningsOf({ changes, events, spans }: Lane, withHealth = false): Happening[] {
  const health = withHealth ? spans.filter(({ label }) => label) : [];
  return [
    ...changes.map((change): Happening => ({ type: 'change', time: Date.parse(change.time), change })),
    ...events.map((event): Happening => ({ type: 'event', time: Date.parse(event.time), event })),
    ...health.map((span): Happening => ({ type: 'health', time: Date.parse(span.from), span })),
  ].sort((a, b) => a.time - b.time);
}

/** A lane's marks, on a track on which a millisecond takes `scale` pixels. No mark covers another. */
export function marksOf(lane: Lane, scale: number): Mark[] {
  const marks: Mark[] = [];
  const isNear = (mark: Mark, time: number): boolean => Math.abs(time - mark.lead.time) * scale < MARK_WIDTH;
  const all = happeningsOf(lane);
  // Changes are placed first, so that an Event never pulls a change's mark away from its time.
  for (const happening of [
    ...all.filter(({ type }) => type === 'change'),
    ...all.filter(({ type }) => type === 'event'),
  ]) {
    const mark = marks.findLast((each) => isNear(each, happening.time));
    if (mark) mark.happenings.push(happening);
    else marks.push({ lead: happening, happenings: [happening] });
  }
  for (const { happenings } of marks) happenings.sort((a, b) => a.time - b.time);
  return marks.sort((a, b) => a.lead.time - b.lead.time);
}

/** The times in which an object's changes are not known. */
export function blindSpotsOn({ object }: Lane, gaps: readonly BlindSpot[]): BlindSpot[] {
  const covers = (path: string): boolean => path === '' || matchesPattern(path.split('/'), object.key);
  return gaps.filter(({ paths }) => paths.some(covers));
}

/** Where a label of `width` pixels can start between `left` and `right`, clear of the marks at `taken`, if anywhere. */
export function roomForLabel(left: number, right: number, width: number, taken: readonly number[]): number | undefined {
  let start = left + MARK_WIDTH / 2;
  for (const mark of taken) {
    if (mark + MARK_WIDTH / 2 > start && mark - MARK_WIDTH / 2 < start + width) start = mark + MARK_WIDTH * 0.75;
  }
  return start + width < right ? start : undefined;
}

/** How an address names a lane, or the mark on it that holds what happened at `time`. The name outlasts a move. */
export function markName({ object }: Pick<Lane, 'object'>, time?: number): string {
  return recordIdOf(object.key) + (time === undefined ? '' : `@${time}`);
}

/** The inverse of {@link markName}. */
export function parseMarkName(name = ''): { lane: string; time: number | undefined } {
  const [lane = '', time] = name.split('@');
  return { lane, time: Number(time) || undefined };
}
