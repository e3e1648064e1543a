import { isStatusOnly } from './changes.ts';
import { EVENTS } from './cluster-events.ts';
import { labelsOfPath } from './names.ts';
import { textAt } from './values.ts';

/** The fields from which SQL takes an Event's `time`. Each is by the clock of whoever reported the Event. */
const EVENT_TIMES = [
  'series.lastObservedTime',
  'lastTimestamp',
  'firstTimestamp',
  'eventTime',
  'metadata.creationTimestamp',
];

function latestTimeIn(event: unknown): number {
  return Math.max(...EVENT_TIMES.map((field) => Date.parse(textAt(event, field)) || 0));
}

/** What the archive and SQL say of a built-in record. A value is undefined if it is absent, or cannot be read. */
export function labelsOfChange(
  path: string,
  value: unknown,
  previous: unknown,
): ReturnType<typeof labelsOfPath> & { uid: string | undefined; statusOnly: boolean; reportedAt: number | undefined } {
  const object = value ?? previous;
  const statusOnly = value !== undefined && previous !== undefined && isStatusOnly(path, previous, value);
  const reportedAt = path.startsWith(`${EVENTS}/`) ? latestTimeIn(value) : undefined;
  return { ...labelsOfPath(path, object), uid: textAt(object, 'metadata.uid') || undefined, statusOnly, reportedAt };
}
