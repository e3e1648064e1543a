const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['m', 60_000],
] as const;

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const minutes = new Intl.DateTimeFormat(undefined, { timeStyle: 'short', hourCycle: 'h23' });
const day = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

/** A duration in its largest unit, as `5m`. */
export function formatAge(ms: number): string {
  if (Number.isNaN(ms)) return '';
  const [unit, size] = UNITS.find(([, length]) => ms >= length) ?? ['s', 1000];
  return `${Math.max(0, Math.floor(ms / size))}${unit}`;
}

/** A local time, with its day unless that is today. */
export function formatTime(time: number | string): string {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return String(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? clock.format(date) : `${day.format(date)}, ${clock.format(date)}`;
}

/** The label of a mark on an axis whose marks are `spacing` apart. */
export function formatTick(time: number, spacing: number): string {
  if (spacing >= 86_400_000) return day.format(time);
  return (spacing >= 60_000 ? minutes : clock).format(time);
}

/** The milliseconds to add to a time so that its UTC fields are the local ones. */
export function localOffset(time: number): number {
  return -new Date(time).getTimezoneOffset() * 60_000;
}

/** `3 pods`, `1 pod`. */
export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString()} ${noun}${amount === 1 ? '' : 's'}`;
}
