import type { Route } from '../state/route.ts';
import { localOffset } from './time.ts';

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

/** A length of the chart, with the width of its bars and the spacing of its axis marks, in milliseconds. */
interface Range {
  name: string;
  span: number;
  step: number;
  spacing: number;
}

const LONGEST: Range = { name: '30d', span: 30 * DAY, step: 6 * HOUR, spacing: 3 * DAY };

/** The lengths that the chart offers. */
export const RANGES: readonly Range[] = [
  { name: '2m', span: 2 * MINUTE, step: SECOND, spacing: 15 * SECOND },
  { name: '5m', span: 5 * MINUTE, step: 2 * SECOND, spacing: 30 * SECOND },
  { name: '10m', span: 10 * MINUTE, step: 5 * SECOND, spacing: MINUTE },
  { name: '15m', span: 15 * MINUTE, step: 5 * SECOND, spacing: 2 * MINUTE },
  { name: '30m', span: 30 * MINUTE, step: 15 * SECOND, spacing: 5 * MINUTE },
  { name: '1h', span: HOUR, step: 30 * SECOND, spacing: 10 * MINUTE },
  { name: '6h', span: 6 * HOUR, step: 3 * MINUTE, spacing: HOUR },
  { name: '24h', span: DAY, step: 10 * MINUTE, spacing: 3 * HOUR },
  { name: '7d', span: 7 * DAY, step: HOUR, spacing: DAY },
  LONGEST,
];

/** The span of time that the chart shows. */
export interface TimeWindow extends Range {
  start: number;
  end: number;
  /** The window ends now, and moves on with the clock. */
  following: boolean;
}

/**
 * Unless a range was chosen, the window fits the last hour of history and the chosen moments. If the range is too
 * short to reach from `at` to now, the window is centred on `at`. It then stays as `before` while `at` moves within it.
 */
export function windowOf(route: Route, oldest: number, now: number, before: TimeWindow | undefined): TimeWindow {
  const at = route.at === undefined ? now : Date.parse(route.at);
  const earliest = Math.min(Math.max(oldest, now - HOUR), at, route.from ? Date.parse(route.from) : now);
  // The window keeps its scale during a drag. Otherwise the moment under the pointer would move.
  const kept =
    route.at !== undefined && before?.following && earliest >= before.start - before.step ? before : undefined;
  const range =
    RANGES.find(({ name }) => name === route.range) ?? kept ?? RANGES.find(({ span }) => span >= now - earliest);
  const { name, span, step, spacing } = range ?? LONGEST;
  if (route.at !== undefined && before?.name === name && !before.following && at >= before.start && at <= before.end) {
    return before;
  }
  const following = at >= now - span - step - 5 * SECOND;
  const end = following ? now : at + span / 2;
  return { name, span, step, spacing, start: end - span, end, following };
}

const SPACINGS = [
  ...[1, 5, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  2 * MINUTE,
  ...[1, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 3, 7].map((count) => count * DAY),
].sort((a, b) => a - b);

/** The closest round spacing at which an axis of `span` milliseconds has at most `most` marks. */
export function spacingFor(span: number, most: number): number {
  return SPACINGS.find((spacing) => span / spacing <= most) ?? Math.ceil(span / most / DAY) * DAY;
}

/** The round local times to mark on the axis. */
export function ticksOf({ start, end, spacing }: Pick<TimeWindow, 'start' | 'end' | 'spacing'>): number[] {
  const offset = localOffset(end);
  const first = Math.ceil((start + offset) / spacing) * spacing - offset;
  return Array.from({ length: Math.floor((end - first) / spacing) + 1 }, (_, index) => first + index * spacing);
}
