import type { Lane, ObjectChange, ObjectName, Suspect, Timeline, Why } from '../../events/index.ts';
import { creditOf, describeBlindSpot, describeObject, headlineOf, timingOf, verdictOf } from './sentences.ts';

/** A line of the timeline. Lines with the same `id` tell of the same thing. */
interface Moment {
  id: string;
  time: string;
  text: string;
}

const MOST_MOMENTS = 200;
/** Control characters, line separators, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\u2028\u2029\u202A-\u202E\u2066-\u2069]+/gu;

function formatTime(time: string): string {
  return `${time.slice(0, 19).replace('T', ' ')} UTC`;
}

/** One of our sentences. It may hold names and reasons, so all that Markdown would act on is escaped. */
function prose(text: string): string {
  return text.replace(UNSAFE, ' ').replace(/[\\`*_[\]<>&~|#!@$]|:(?=\/\/)|(?<=www)\./gi, '\\$&');
}

/** A run of backticks that is longer than any in the text. */
function fenceFor(text: string, shortest: number): string {
  return '`'.repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), shortest));
}

/** Users' text as a code span, in which nothing becomes a link, a mention or HTML. */
function code(text: string): string {
  const fence = fenceFor(text, 1);
  const padding = fence.length > 1 ? ' ' : '';
  return text && fence + padding + text.replace(UNSAFE, ' ') + padding + fence;
}

function named(object: ObjectName): string {
  return code(describeObject(object));
}

function momentOf(change: ObjectChange): Moment {
  const text = `${named(change.object)}: ${code(change.summary)}, ${prose(creditOf(change))}`;
  return { id: `${change.rev} ${change.key}`, time: change.time, text };
}

/** A lane's changes and warnings, and for anything but a pod its changes of health. */
function momentsOn({ object, relation, spans, changes, events }: Lane): Moment[] {
  const turns = relation === 'pod' ? [] : spans.slice(1).filter(({ label }) => label !== '');
  const warnings = events.filter(({ type }) => type === 'Warning');
  return [
    ...changes.map(momentOf),
    ...turns.map(({ from, label }) => ({
      id: `${from} ${object.key}`,
      time: from,
      text: `${named(object)} turned ${code(label)}`,
    })),
    ...warnings.map(({ time, reason, message }) => ({
      id: `${time} ${object.key} ${reason}`,
      time,
      text: `${named(object)}: ${code(`${reason}: ${message}`)}`,
    })),
  ];
}

function momentsOf(why: Why, timeline: Timeline | undefined): string[] {
  const turn = (time: string | null | undefined, text: string): Moment[] => (time ? [{ id: text, time, text }] : []);
  const own = [
    ...[...why.suspects, ...why.later].map(momentOf),
    ...turn(why.since, why.mayBeEarlier ? '**The trouble had begun.**' : '**The trouble began.**'),
    ...why.symptoms.flatMap(({ time, summary, message }) => turn(time, `${code(summary)} ${code(message)}`.trim())),
    ...turn(why.recovered, '**It recovered.**'),
  ];
  // A symptom tells more than the change of health or the warning that a lane has for it.
  const told = new Set(
    why.symptoms.flatMap(({ time, objects: [first], reason }) => [
      `${time} ${first?.key}`,
      `${time} ${first?.key} ${reason}`,
    ]),
  );
  const others = timeline?.lanes.flatMap(momentsOn).filter(({ id }) => !told.has(id)) ?? [];
  const all = [...new Map([...own, ...others].map((moment) => [moment.id, moment])).values()];
  const lines = all
    .slice(0, MOST_MOMENTS)
    .sort((a, b) => Date.parse(a.time) - Date.parse(b.time))
    .map(({ time, text }) => `- ${formatTime(time)}: ${text}`);
  return all.length > MOST_MOMENTS ? [...lines, `- ${all.length - MOST_MOMENTS} more are left out.`] : lines;
}

function suspectLines(suspect: Suspect, index: number, why: Why): string[] {
  const when = [formatTime(suspect.time), timingOf(suspect, why)].filter(Boolean).join(', ');
  const undo = suspect.undo ? [`To put it back: ${code(suspect.undo)}`] : [];
  return [
    `${index + 1}. ${momentOf(suspect).text} (**${suspect.likelihood}**)`,
    ...[`${when}.`, ...suspect.reasons.map(prose), ...undo].map((line) => `    - ${line}`),
  ];
}

/**
 * An answer of `why` as Markdown for a post-mortem, with times in UTC. With a `timeline`, it also lists that timeline's
 * changes, warnings and changes of health. Text from the cluster stays text.
 */
export function markdownOf(why: Why, timeline?: Timeline): string {
  const section = (heading: string, lines: string[]): string[] =>
    lines.length > 0 ? [`## ${heading}`, lines.join('\n')] : [];
  const suspects = why.suspects.flatMap((suspect, index) => suspectLines(suspect, index, why));
  const gaps = [...why.gaps, ...(timeline?.gaps ?? [])].map((gap) => `- ${prose(describeBlindSpot(gap, formatTime))}`);
  const blocks = [
    `# What happened to ${named(why.subject)}`,
    prose(headlineOf(why, formatTime)),
    ...section('Unwell', why.unwell?.map(({ object, health }) => `- ${named(object)}: ${code(health.label)}`) ?? []),
    ...section('Timeline', momentsOf(why, timeline)),
    ...section('Suspects', [prose(verdictOf(why, formatTime)), ...(suspects.length > 0 ? ['', ...suspects] : [])]),
    ...section('Not known', [...new Set(gaps)]),
  ];
  return `${blocks.join('\n\n')}\n`;
}
