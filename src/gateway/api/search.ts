import { decodeSegment } from '../../keys/path.ts';
import {
  authorOf,
  changedFields,
  describeCascade,
  describeEvent,
  describeFieldBriefly,
  isEventPath,
  isFirstSeen,
  readEvent,
  summarizeUpdate,
} from '../../kinds/index.ts';
import { searchTest } from '../../query/index.ts';
import type { Event, StreamEvent } from '../../store/index.ts';
import { printJson } from '../../text/index.ts';

/** The words that tell what happened. For an update, they are its summary, and each changed field with its values. */
function whatHappened(event: Event): string[] {
  const { type, key, value, previous, cause } = event;
  if (cause === 'move') return ['moved'];
  if (type === 'delete') return [cause === 'expiry' ? 'expired' : 'deleted'];
  if (isEventPath(key)) return [describeEvent(readEvent(value))];
  if (type === 'create') return [isFirstSeen(event) ? 'first seen' : 'created'];
  if (previous === undefined) return ['changed'];
  const textOf = (side: unknown = ''): string => (typeof side === 'string' ? side : printJson(side));
  return [
    summarizeUpdate(key, previous, value, describeFieldBriefly).text,
    ...changedFields(previous, value).flatMap(({ field, before, after }) => [field, textOf(before), textOf(after)]),
  ];
}

/**
 * Makes a test of whether a search finds an event, by its path, its author, its reason, its release or what it changed.
 * Give it events as the caller may see them, or a search could find out a secret value. A gap may hide any change, so
 * every search finds it.
 */
export function eventSearch(search: string): (event: StreamEvent) => boolean {
  const found = searchTest(search);
  return (event) => {
    if (event.type === 'gap') return true;
    const path = event.key.split('/').map(decodeSegment).join('/');
    if (event.type === 'invalid') return found(path.toLowerCase());
    const { causedBy, reason, release, manager } = event;
    const facts = [
      path,
      authorOf(event),
      manager,
      causedBy && describeCascade(causedBy),
      reason,
      release && `release ${release}`,
    ];
    const known = facts.join('\n').toLowerCase();
    return found(known) || found(`${known}\n${whatHappened(event).join('\n').toLowerCase()}`);
  };
}
