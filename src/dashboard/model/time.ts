const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const minutes = new Intl.DateTimeFormat(undefined, { timeStyle: 'short', hourCycle: 'h23' });
const day = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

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

/** A number in the browser's locale, with its noun, as in `3 pods` and `1 pod`. */
export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString()} ${noun}${amount === 1 ? '' : 's'}`;
}
