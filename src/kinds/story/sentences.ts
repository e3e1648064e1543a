import type { BlindSpot, ObjectChange, ObjectName, Why } from '../../events/index.ts';
import { formatDuration } from '../../query/time.ts';
import { listNames } from '../../text/index.ts';
import { describeCascade } from '../authors.ts';

// The terminal, the page and Markdown tell an answer of `why` in these same words.

type FormatTime = (time: string) => string;

const BLIND_SPOTS: Record<BlindSpot['type'], string> = {
  outage: 'Changes may be missing',
  unrecorded: 'Not recorded',
  unreachable: 'Could not be read',
  forbidden: 'You may not see this',
  truncated: 'Not all was read',
};

/** An object as kubectl names it, such as `deployment/api`. */
export function describeObject({ kind, name }: ObjectName): string {
  return `${kind.toLowerCase()}/${name}`;
}

/** The answer's first sentences: how the subject is doing, and since when. */
export function headlineOf(why: Why, format: FormatTime): string {
  const { subject, health, since, mayBeEarlier, recovered, deleted, unwell } = why;
  const name = describeObject(subject) + (subject.namespace ? ` in ${subject.namespace}` : '');
  const state = health.label && ` (${health.label})`;
  const start = since && `${format(since)}${mayBeEarlier ? ' or earlier' : ''}`;
  if (deleted) return `${name} was deleted at ${format(deleted)}.${start ? ` It had been unwell since ${start}.` : ''}`;
  if (recovered) return `${name} was unwell from ${start} to ${format(recovered)}, and has recovered${state}.`;
  if (start) return `${name} has been unwell since ${start}${state}.`;
  const judged = unwell || health.level === 'ok';
  return `${name} ${judged ? 'looks well to Kubernetes' : 'reports no trouble'} at ${format(why.at)}${state}.`;
}

/** What stands above the suspects, or in their place. */
export function verdictOf({ suspects, since, deleted, from, at, gaps }: Why, format: FormatTime): string {
  if (suspects.some(({ likelihood }) => likelihood !== 'unlikely')) {
    return (since ?? deleted)
      ? 'Suspects, the likeliest first. They are ranked by rules, and are not proof.'
      : 'If something is wrong all the same, these changes could matter. They are ranked by rules, and are not proof.';
  }
  const searched = `No suspect among the changes to it and to what it depends on, from ${format(from)} to ${format(since ?? deleted ?? at)}.`;
  const elsewhere = gaps.length > 0 ? 'in what is not known, or outside Kubernetes' : 'earlier, or outside Kubernetes';
  return since ? `${searched} The cause may lie ${elsewhere}.` : searched;
}

/** When a change came, counted from the start of the trouble, as in `40s before`. Empty if there was no trouble. */
export function timingOf({ time }: ObjectChange, { since }: Pick<Why, 'since'>): string {
  if (!since) return '';
  const lead = Date.parse(since) - Date.parse(time);
  if (Math.abs(lead) < 1000) return 'within a second of the trouble';
  return `${formatDuration(Math.abs(lead))} ${lead > 0 ? 'before' : 'after'} the trouble began`;
}

/** Who made a change, as in `by dev-1 with kubectl-edit, in release shop#4`. */
export function creditOf({
  author,
  user,
  manager,
  release,
  causedBy,
  interval,
}: Omit<ObjectChange, 'object' | 'relation'>): string {
  const tool = manager ? ` with ${manager}` : '';
  return [
    user ? `by ${author}${tool}` : manager ? `by an unknown user${tool}` : `by ${author ?? 'an unknown author'}`,
    release && `in release ${release}`,
    causedBy && describeCascade(causedBy),
    interval && 'at a deduced time',
  ]
    .filter(Boolean)
    .join(', ');
}

/** A part of the story that is not known, as a sentence. */
export function describeBlindSpot({ type, paths, from, to, reason }: BlindSpot, format: FormatTime): string {
  const when = type === 'forbidden' ? '' : to ? ` from ${format(from)} to ${format(to)}` : ` since ${format(from)}`;
  return `${BLIND_SPOTS[type]}${when}: ${reason} (${listNames(paths.map((path) => path || 'all records'))}).`;
}
