import type { Event } from '../../client/types.ts';
import { pairWithoutCredentials } from '../../insight/credentials.ts';
import { authorOf, describeCascade, isFirstSeen, isWithheldChange } from '../../kinds/index.ts';
import type { StateEvent } from '../../store/index.ts';
import { CsvTable } from '../terminal/csv.ts';
import { describeMarker, describeValue } from './event-text.ts';
import { fieldsToShow, preview } from './fields.ts';

const HEADINGS = ['TIME', 'REV', 'EVENT', 'KEY', 'BY', 'MANAGER', 'RELEASE', 'REASON', 'CHANGES'];

/** Every changed field, with both of its values in full. */
function changesOf(event: Event): string[] {
  if (event.type === 'delete') return [];
  const { key, previous, value } = event;
  if (previous === undefined) {
    return [describeValue(event, pairWithoutCredentials(key, previous, value)[1], Infinity)];
  }
  return fieldsToShow(event, previous, value).map((change) => {
    const { field, before, after } = change;
    const sides = [before, after].map((side) => preview(side, event, Infinity)).join(' → ');
    return isWithheldChange(change) ? `${field} changed (withheld)` : `${field && `${field}: `}${sides}`;
  });
}

function changeRow(event: Event): unknown[] {
  const { time, rev, type, key, manager, release, reason, movedFrom, movedTo, causedBy, interval } = event;
  const details = [
    movedFrom ? `moved from ${movedFrom}` : movedTo && `moved to ${movedTo}`,
    ...changesOf(event),
    event.cause === 'expiry' && 'expired',
    causedBy && describeCascade(causedBy),
    interval && `inferred: between ${interval.from} and ${interval.to}`,
  ];
  const what = (movedFrom ?? movedTo) ? 'move' : isFirstSeen(event) ? 'first seen' : type;
  return [time, rev, what, key, authorOf(event), manager, release, reason, details.filter(Boolean).join('; ')];
}

function rowOf(event: StateEvent): unknown[] {
  if ('cause' in event) return changeRow(event);
  const time = event.type === 'gap' ? event.from : 'time' in event ? event.time : undefined;
  const [key, actor] = ['key' in event ? event.key : undefined, 'actor' in event ? event.actor : undefined];
  return [time, event.rev, event.type, key, actor, undefined, undefined, undefined, describeMarker(event, String)];
}

/** Prints a row of CSV for each event. */
export function csvEventPrinter(): { add(event: StateEvent): void; flush(): void } {
  const table = new CsvTable(HEADINGS);
  return { add: (event) => table.add(rowOf(event)), flush: () => table.end() };
}
