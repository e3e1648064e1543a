import type { FieldDifference } from '../../events/index.ts';
import { creditOf, describeFieldBriefly, PLACEHOLDER, WITHHELD } from '../../kinds/index.ts';
import { iso, MINUTE } from '../read/history-source.ts';
import type { Batch } from './batch.ts';
import type { Memory } from './memory.ts';
import type { Release } from './releases.ts';
import { type Tally, VERBS } from './tally.ts';
import type { NotifiedChange, NotifySettings } from './types.ts';
import { counted, type Draft, formatTime, nameOf } from './wording.ts';

const MOST_LISTED = 10;

/** Placeholders lose their tags in a message, so a text in which only a credential changed would read `A → A`. */
function describeField(difference: FieldDifference): string {
  const { field, before, after } = difference;
  const [old, next] = [before, after].map((side) => typeof side === 'string' && side.replaceAll(PLACEHOLDER, WITHHELD));
  if (!old || old !== next || before === after) return describeFieldBriefly(difference);
  // A question mark ends the tag if the mirror was down, and cannot tell whether the credential changed.
  const perhaps = (after as string).includes('?>') ? 'perhaps ' : '';
  return describeFieldBriefly({ field, before: 'a credential', after: `${perhaps}another (withheld)` });
}

function changeMessage(change: NotifiedChange): Draft {
  const { key, rev, time, type, changes, omittedChanges, summary, reason, rollout, expired, interval } = change;
  const what = expired ? 'expired' : `was ${VERBS[type]} ${creditOf({ ...change, interval: undefined })}`;
  const details = [
    ...(changes.length === 0 && type === 'update' ? [summary] : changes.map(describeField)),
    omittedChanges && `and ${counted(omittedChanges, 'more field')}`,
    rollout && 'This starts a rollout.',
    reason && `Reason: ${reason}`,
    interval && `The time is deduced: between ${formatTime(interval.from)} and ${formatTime(interval.to)}.`,
  ];
  return {
    type: 'change',
    identity: [key, rev, time],
    time,
    title: `${nameOf(change)} ${what}`,
    details: details.filter((line) => typeof line === 'string'),
    subject: key,
    changes: [change],
    route: { record: key, panel: 'history' },
  };
}

/** A line for each of the first changes, and one that counts the rest. */
function listed({ first, count }: Tally): string[] {
  const lines = first.slice(0, MOST_LISTED).map((change) => `${nameOf(change)}: ${change.summary}`);
  return count > lines.length ? [...lines, `and ${counted(count - lines.length, 'more change')}`] : lines;
}

function contentOf({ first, count }: Tally): Pick<Draft, 'changes' | 'omitted'> {
  return { changes: first, omitted: count - first.length };
}

/** The dashboard's comparison of the moment before the first of these changes with the moment after `last`. */
function routeOf({ first: [change] }: Tally, last: number): Draft['route'] {
  return { tab: 'changes', from: change && iso(Date.parse(change.time) - 1), at: iso(last + 1) };
}

function releaseMessage({ name, rev, last, status, actor, user, reason, changes }: Release): Draft {
  const author = user ?? actor;
  const by = author ? ` by ${author}` : '';
  const outcome = { failed: `${by} failed`, applying: `${by} has not ended` }[status ?? ''] ?? ` was applied${by}`;
  return {
    type: 'release',
    identity: [name, rev, last],
    time: iso(last),
    // Without a status, the release was told before the mirror had reported these changes, or began before the notifier.
    title: status
      ? `Release ${name}${outcome}, with ${counted(changes.count, 'change')}`
      : `Release ${name} made ${counted(changes.count, 'change')}`,
    details: [...(reason ? [`Reason: ${reason}`] : []), ...listed(changes)],
    release: { name, status },
    ...contentOf(changes),
    route: routeOf(changes, last),
  };
}

function summaryMessage({ tally, first, last }: Batch): Draft {
  const mostFirst = (groups: Tally['sorts']): Tally['sorts'] => groups.toSorted(([, a], [, b]) => b - a);
  const line = (groups: Tally['sorts']): string =>
    mostFirst(groups)
      .map(([name, count]) => `${name} (${count})`)
      .join(', ');
  const [earliest] = tally.first;
  return {
    type: 'summary',
    identity: [earliest?.key, earliest?.rev, earliest?.time, tally.count],
    time: iso(last),
    title: `${counted(tally.count, 'change')} from ${formatTime(first)} to ${formatTime(last)}`,
    details: [
      `What: ${line(tally.sorts)}`,
      ...(tally.authors.length > 0 ? [`By: ${line(tally.authors)}`] : []),
      ...listed(tally),
    ],
    ...contentOf(tally),
    route: routeOf(tally, last),
  };
}

/** A message for each release, and for each other change if the minute has room for them all, or else a summary. */
export function tellChanges(batch: Batch, memory: Memory, { maxPerMinute }: NotifySettings): Draft[] {
  const { changes, tally, releases } = batch;
  const room = maxPerMinute - memory.sent.filter((time) => time > memory.clock - MINUTE).length;
  const fits = tally.count === changes.length && changes.length <= Math.max(1, room);
  const messages = fits ? changes.map(changeMessage) : [summaryMessage(batch)];
  memory.sent.push(...messages.map(() => memory.clock));
  return [...messages, ...releases.map(releaseMessage)];
}
