import { formatDuration } from '../../query/index.ts';

let clock: { now(): number } = Date;

/** Makes ages count from the registry's clock, which may differ from this machine's. */
export function followClock(given: { now(): number }): void {
  clock = given;
}

export function currentTime(): number {
  return clock.now();
}

/** A time in the local zone, as in `2026-03-01 14:05:09`. It can be typed back as a point in time. */
export function formatTime(time: string | Date): string {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return String(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace('T', ' ');
}

/** The local zone's offset at a time, as in `UTC` or `UTC+01:00`. */
export function formatZone(time: string | Date = new Date()): string {
  const minutes = -new Date(time).getTimezoneOffset();
  if (!minutes) return 'UTC';
  return `UTC${minutes < 0 ? '-' : '+'}${new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16)}`;
}

/** A local time with its zone. */
export function formatInstant(time: string | Date): string {
  return `${formatTime(time)} ${formatZone(time)}`;
}

/** How long before `now` something happened. */
export function formatAge(time: string | null | undefined, now: number = currentTime()): string | undefined {
  const then = Date.parse(time ?? '');
  return Number.isNaN(then) ? undefined : formatDuration(now - then);
}
