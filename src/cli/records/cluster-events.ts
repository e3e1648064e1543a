import { isChange } from '../../events/index.ts';
import { withoutCredentials } from '../../insight/credentials.ts';
import { encodeSegment } from '../../keys/index.ts';
import { type ClusterEvent, concerns, EventFolder, EVENTS, objectOfEvent, readEvent } from '../../kinds/index.ts';
import type { Gap, HistoryOptions } from '../../store/index.ts';
import { printCsv } from '../terminal/csv.ts';
import { printTable } from '../terminal/table.ts';
import { formatInstant, formatTime, formatZone } from '../terminal/time.ts';
import type { Reader } from './reader.ts';
import type { Subject } from './subject.ts';

/** Clusters keep an Event for an hour by default, and some for three. It cannot be stored later than that. */
const LONGEST_LIFE_MS = 3 * 3_600_000;

/** Which Events to find. Without a kind, those about any object. */
export interface EventSearch
  extends Pick<Subject, 'kind' | 'name'>, Pick<HistoryOptions, 'since' | 'until' | 'signal'> {
  namespace?: string | undefined;
  /** The most lines to give. They are the newest. */
  limit: number;
  onlyWarnings?: boolean | undefined;
  onProgress?: (rev: number) => void;
}

/** The Events that a search has found so far. */
export class FoundEvents {
  readonly folder = new EventFolder();
  readonly gaps: Gap[] = [];
  /** False until the search has reached the start of its interval. */
  isComplete = false;
}

/** The path of the Events that a search must read. Those about an object with no namespace may lie in any. */
export function eventsPathOf({ kind, namespace }: Pick<EventSearch, 'kind' | 'namespace'>): string {
  return namespace === undefined || kind?.namespaced === false ? EVENTS : `${EVENTS}/${encodeSegment(namespace)}`;
}

/** Reads Events from history, newest first, so it finds those that the cluster has dropped too. */
export async function findEvents(reader: Reader, search: EventSearch, found: FoundEvents): Promise<void> {
  const { kind, name, since, until, limit, onlyWarnings, signal } = search;
  // An Event is stored after it happened, and after an outage much later. Its own times, in whole seconds, decide.
  const [first, last] = [
    since instanceof Date ? since.getTime() - 999 : -Infinity,
    until instanceof Date ? until.getTime() : Infinity,
  ];
  const stored = { since, until: until instanceof Date ? new Date(last + LONGEST_LIFE_MS) : until };
  for await (const change of reader.history(eventsPathOf(search), { ...stored, reverse: true, signal })) {
    search.onProgress?.(change.rev);
    if (change.type === 'gap' && !change.trimmed && Date.parse(change.from) <= last) found.gaps.unshift(change);
    if (!isChange(change) || change.type === 'delete') continue;
    const event = readEvent(withoutCredentials(change.key, change.value));
    if ((kind && !concerns(event, kind, name)) || (onlyWarnings && event.type !== 'Warning')) continue;
    if (Date.parse(event.last) < first || Date.parse(change.type === 'create' ? event.first : event.last) > last)
      continue;
    if (!found.folder.add(change.key, event, limit)) return;
  }
  found.isComplete = true;
}

/** Prints a line for each Event. With `withNamespaces`, each line names its object's namespace. */
export function printEvents(events: readonly ClusterEvent[], withNamespaces: boolean): void {
  const zone = formatZone();
  const show = (time: string): string => (formatZone(time) === zone ? formatTime(time) : formatInstant(time));
  printTable(
    [`LAST SEEN (${zone})`, ...(withNamespaces ? ['NAMESPACE'] : []), 'TYPE', 'REASON', 'OBJECT', 'COUNT', 'MESSAGE'],
    events.map((event) => [
      event.last ? show(event.last) : undefined,
      ...(withNamespaces ? [event.object.namespace || undefined] : []),
      { text: event.type, style: event.type === 'Warning' ? 'yellow' : undefined },
      event.reason,
      objectOfEvent(event),
      event.count,
      event.message,
    ]),
  );
}

export function printEventsAsCsv(events: readonly ClusterEvent[]): void {
  printCsv(
    ['FIRST SEEN', 'LAST SEEN', 'NAMESPACE', 'TYPE', 'REASON', 'OBJECT', 'COUNT', 'MESSAGE'],
    events.map((event) => {
      const { first, last, object, type, reason, count, message } = event;
      return [first, last, object.namespace, type, reason, objectOfEvent(event), count, message];
    }),
  );
}
