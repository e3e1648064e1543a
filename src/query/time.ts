import { AnnalsError } from '../errors/index.ts';

/** A revision, or a time. */
export type Point = number | Date;

const UNITS: Readonly<Record<string, number>> = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5 };
const LONGEST_TEXT = 64;
const PRINTED_UNITS = ['d', 'h', 'm', 's'] as const;
const DURATION_PART = /(\d+(?:\.\d+)?)(ms|[smhdw])/g;
const DURATION = new RegExp(`^(?:${DURATION_PART.source})+$`);
const DATE = /^(\d{4})-(\d\d)-(\d\d)(?:[T ](.+))?$/i;
const TIME_OF_DAY = /^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)? ?(Z|UTC|(?:UTC)?[+-][\d:]+)?$/i;
const ZONE = /^(?:UTC)?([+-])([01]\d|2[0-3])(?::?([0-5]\d))?$/i;

/** Year, month from 0, and day. */
type Day = readonly [number, number, number];

interface TimeOfDay {
  /** Hours, minutes, seconds and milliseconds. */
  time: readonly [number, number, number, number];
  /** Milliseconds ahead of UTC. Absent for the local time zone. */
  offset: number | undefined;
}

/** The text of each parsed time, and this machine's time then. If that clock is wrong, `10m` is wrong by as much. */
const typed = new WeakMap<Date, { text: string; now: number }>();

/** Reads a time from {@link parsePoint} again, in place, as if the clock had been `offset` milliseconds ahead. */
export function correctPoint(time: Date, offset: number): void {
  const { text, now = 0 } = typed.get(time) ?? {};
  if (text !== undefined) time.setTime(timeIn(text, new Date(now + offset))!.getTime());
}

/** The milliseconds in a duration such as `90s`, `1h30m` or `7d`. The units are ms, s, m, h, d and w. */
export function parseDuration(text: string): number {
  const milliseconds = durationIn(text.trim());
  if (milliseconds !== undefined) return milliseconds;
  throw invalid(text, 'is not a duration. Write it as 90s, 10m, 1h30m or 7d');
}

/**
 * Reads a point in time as people type it: a revision (`1234`), a duration before `now` (`10m`), the latest occurrence
 * of a time of day (`14:05`), or an ISO 8601 date with or without a time. Without an offset, a time is local.
 */
export function parsePoint(text: string, now: Date = new Date()): Point {
  const trimmed = text.trim();
  if (/^\d{1,15}$/.test(trimmed)) return Number(trimmed);
  const at = trimmed.length > LONGEST_TEXT ? undefined : timeIn(trimmed, now);
  if (at && !Number.isNaN(at.getTime())) {
    typed.set(at, { text: trimmed, now: now.getTime() });
    return at;
  }
  throw invalid(
    text,
    'is not a point in time. Write a revision (1234), a duration (10m, 1h30m), a time of day (14:05) ' +
      'or a date (2026-03-01, 2026-03-01T14:05:00Z)',
  );
}

/** Prints milliseconds in their largest unit or two, as in `45s`, `3m12s` or `12d`. */
export function formatDuration(milliseconds: number): string {
  const [unit, next] = PRINTED_UNITS.filter((name) => milliseconds >= UNITS[name]!);
  if (!unit) return '0s';
  const whole = Math.floor(milliseconds / UNITS[unit]!);
  const rest = next && whole < 10 ? Math.floor((milliseconds % UNITS[unit]!) / UNITS[next]!) : 0;
  return `${whole}${unit}${rest > 0 ? `${rest}${next}` : ''}`;
}

function invalid(text: string, why: string): AnnalsError {
  return new AnnalsError('INVALID', `${JSON.stringify(text.slice(0, LONGEST_TEXT))} ${why}.`);
}

function durationIn(text: string): number | undefined {
  if (text === '0') return 0;
  if (text.length > LONGEST_TEXT || !DURATION.test(text)) return undefined;
  let total = 0;
  for (const [, amount, unit = ''] of text.matchAll(DURATION_PART)) total += Number(amount) * (UNITS[unit] ?? 0);
  return total <= Number.MAX_SAFE_INTEGER ? Math.round(total) : undefined;
}

function timeIn(text: string, now: Date): Date | undefined {
  const ago = text === 'now' ? 0 : durationIn(text.replace(/^-| ago$/, ''));
  if (ago !== undefined) return new Date(now.getTime() - ago);

  const date = DATE.exec(text);
  const timeOfDay = timeOfDayIn(date ? (date[4] ?? '00:00') : text);
  if (!timeOfDay) return undefined;
  if (!date) return latestOccurrence(timeOfDay, now, text);

  const day: Day = [Number(date[1]), Number(date[2]) - 1, Number(date[3])];
  if (new Date(Date.UTC(...day)).toISOString().slice(0, 10) !== text.slice(0, 10)) {
    throw invalid(text, 'is not a day of the calendar. Write year, month and day, as in 2026-03-01');
  }
  // Where a change of clocks skips midnight, a day begins when the clocks resume.
  const instant = instantOf(day, timeOfDay);
  return date[4] === undefined ? instant : refuseSkipped(instant, timeOfDay, text);
}

function timeOfDayIn(text: string): TimeOfDay | undefined {
  const match = TIME_OF_DAY.exec(text);
  if (!match) return undefined;
  const [, hours, minutes, seconds = '0', fraction = '', zone] = match;
  const time = [Number(hours), Number(minutes), Number(seconds), Number(fraction.padEnd(3, '0').slice(0, 3))] as const;
  if (zone === undefined) return { time, offset: undefined };
  if (/^(Z|UTC)$/i.test(zone)) return { time, offset: 0 };
  const [, sign, zoneHours, zoneMinutes = '0'] = ZONE.exec(zone) ?? [];
  if (sign === undefined) return undefined;
  return { time, offset: Number(`${sign}1`) * (Number(zoneHours) * 60 + Number(zoneMinutes)) * 60_000 };
}

function instantOf(day: Day, { time, offset }: TimeOfDay): Date {
  return offset === undefined ? new Date(...day, ...time) : new Date(Date.UTC(...day, ...time) - offset);
}

function latestOccurrence(timeOfDay: TimeOfDay, now: Date, text: string): Date {
  const there = new Date(now.getTime() + (timeOfDay.offset ?? -now.getTimezoneOffset() * 60_000));
  const [year, month, day] = [there.getUTCFullYear(), there.getUTCMonth(), there.getUTCDate()];
  const today = instantOf([year, month, day], timeOfDay);
  return refuseSkipped(today <= now ? today : instantOf([year, month, day - 1], timeOfDay), timeOfDay, text);
}

function refuseSkipped(instant: Date, { time: [hours, minutes], offset }: TimeOfDay, text: string): Date {
  if (offset !== undefined || (instant.getHours() === hours && instant.getMinutes() === minutes)) return instant;
  throw invalid(text, 'was skipped here by a change of clocks. Add an offset, as in 02:30+01:00');
}
