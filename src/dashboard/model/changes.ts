import type { Event } from '../../client/index.ts';
import { NONE } from '../../keys/path.ts';
import {
  authorOf,
  changedFields,
  type ChangeSummary,
  describeCascade,
  describeEvent,
  describeFieldBriefly,
  isEventPath,
  isFirstSeen,
  readEvent,
  summarizeUpdate,
} from '../../kinds/index.ts';
import { memoize } from './memoize.ts';
import { readable } from './scope.ts';

const UNNAMED_AUTHORS: Record<string, string> = {
  expiry: 'its TTL',
  outside: 'an edit outside Annals',
};

/** Tells in one line how a record changed. */
export function summarize(key: string, before: unknown, after: unknown): ChangeSummary {
  return summarizeUpdate(key, before, after, describeFieldBriefly);
}

/** As {@link summarize}, for an object that was filed under another Service before. */
export function summarizeMove(key: string, before: unknown, after: unknown): ChangeSummary {
  const service = readable(key.split('/')[2] ?? NONE);
  const move = service === NONE ? 'Moved: no Service selects it now' : `Moved under the Service ${service}`;
  if (before === undefined || changedFields(before, after).length === 0) return { text: move, weight: 'notable' };
  const { text, weight } = summarize(key, before, after);
  return { text: `${text} · ${move}`, weight: weight === 'edit' ? weight : 'notable' };
}

/** {@link summarize} for an event of any type. */
export const summarizeEvent = memoize((event: Event): ChangeSummary => {
  const plain = (text: string): ChangeSummary => ({ text, weight: 'notable' });
  if (event.movedFrom) return summarizeMove(event.key, event.previous, event.value);
  if (event.movedTo) return summarizeMove(event.movedTo, undefined, undefined);
  if (isEventPath(event.key))
    return event.value ? plain(describeEvent(readEvent(event.value))) : { text: 'Expired', weight: 'routine' };
  if (event.type === 'create') return plain(isFirstSeen(event) ? 'First seen' : 'Created');
  if (event.type === 'delete') return plain(event.cause === 'expiry' ? 'Expired' : 'Deleted');
  if (event.withheld) return { text: 'Changed; the values are withheld', weight: 'edit' };
  return event.previous === undefined ? plain('Changed') : summarize(event.key, event.previous, event.value);
});

/** Who made a change and why, as far as is known. */
export function attributionOf(event: Event): { who: string; why: string } {
  const who = authorOf(event) ?? UNNAMED_AUTHORS[event.cause] ?? 'unknown';
  const inferred = event.inferred && 'deduced afterwards';
  return {
    who,
    why: [
      event.causedBy && describeCascade(event.causedBy),
      event.reason,
      event.release && `release ${event.release}`,
      inferred,
    ]
      .filter(Boolean)
      .join(' · '),
  };
}
