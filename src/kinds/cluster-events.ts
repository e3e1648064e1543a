import type { KindNames } from '../query/kind-name.ts';
import { numberAt, textAt } from './values.ts';

// A Kubernetes Event is a notice about another object. It is recorded like any object, and the cluster deletes it after
// about an hour, so most Events are found only in history.

/** The path that Events lie under. */
export const EVENTS = 'resource/Event';

/** Whether a path is that of an Event, or selects only Events. */
export function isEventPath(path: string): boolean {
  return path === EVENTS || path.startsWith(`${EVENTS}/`);
}

/** What an Event says. */
export interface ClusterEvent {
  /** `Normal` or `Warning`. */
  type: string;
  reason: string;
  message: string;
  /** The object that it concerns. The namespace is empty for an object that has none. */
  object: { kind: string; group: string; namespace: string; name: string };
  /** How often it has happened, and when it first and last did, in RFC 3339. */
  count: number;
  first: string;
  last: string;
}

/** The fields that {@link readEvent} reads. */
export const EVENT_FIELDS = [
  ...'type reason message involvedObject count series firstTimestamp lastTimestamp eventTime'.split(' '),
  'metadata.creationTimestamp',
];

/** Reads an Event. Older and newer reporters put its count and its times into different fields. */
export function readEvent(value: unknown): ClusterEvent {
  const text = (...paths: string[]): string => paths.map((path) => textAt(value, path)).find(Boolean) ?? '';
  const first = text('firstTimestamp', 'eventTime', 'metadata.creationTimestamp');
  const [kind = '', namespace = '', name = ''] = ['kind', 'namespace', 'name'].map((field) =>
    text(`involvedObject.${field}`),
  );
  return {
    type: text('type'),
    reason: text('reason'),
    message: text('message').trim(),
    object: { kind, group: text('involvedObject.apiVersion').split('/').at(-2) ?? '', namespace, name },
    count: numberAt(value, 'series.count') || numberAt(value, 'count') || 1,
    first,
    last: text('series.lastObservedTime', 'lastTimestamp') || first,
  };
}

/** The object that an Event concerns, as kubectl prints it: `pod/web-1`. */
export function objectOfEvent({ object }: ClusterEvent): string {
  return `${object.kind.toLowerCase()}/${object.name}`;
}

/** An Event in one line. */
export function describeEvent(event: ClusterEvent): string {
  const { type, reason, message, count } = event;
  return `${type} ${reason} on ${objectOfEvent(event)}: ${message}${count > 1 ? ` (${count} times)` : ''}`;
}

/** Whether an Event concerns an object of this kind, and if `name` is given, of that name. */
export function concerns(
  { object }: ClusterEvent,
  { kind, group }: Pick<KindNames, 'kind' | 'group'>,
  name?: string,
): boolean {
  // Some reporters leave out the API version.
  return object.kind === kind && [group, ''].includes(object.group) && (name === undefined || object.name === name);
}

/** Folds the versions of Events into one line for each thing that was said about each object. */
export class EventFolder {
  readonly #seen = new Set<string>();
  readonly #lines = new Map<string, ClusterEvent>();

  /** The lines, by the time at which each last happened. */
  get lines(): ClusterEvent[] {
    return [...this.#lines.values()].sort((a, b) => Date.parse(a.last) - Date.parse(b.last));
  }

  /**
   * Adds a version of the Event at `key`. Give versions newest first, since a later count includes the earlier ones.
   * Returns false, and adds nothing, if the Event would make more than `limit` lines.
   */
  add(key: string, event: ClusterEvent, limit = Infinity): boolean {
    if (this.#seen.has(key)) return true;
    const said = JSON.stringify([event.object, event.type, event.reason, event.message]);
    const known = this.#lines.get(said);
    if (!known && this.#lines.size >= limit) return false;
    this.#seen.add(key);
    const [first = '', , , last = ''] = [event, known ?? event].flatMap((each) => [each.first, each.last]).sort();
    this.#lines.set(said, { ...event, count: event.count + (known?.count ?? 0), first, last });
    return true;
  }
}
