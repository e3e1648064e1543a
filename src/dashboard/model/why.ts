import type { BlindSpot, ObjectChange, Relation, Why } from '../../client/index.ts';
import {
  areTextFiles,
  changedLines,
  describeCascade,
  isEventPath,
  isWithheldChange,
  rootOf,
} from '../../kinds/index.ts';
import type { FieldDifference } from '../../kinds/index.ts';
import { formatDuration } from '../../query/time.ts';
import { listNames } from '../../text/index.ts';
import { printYaml } from '../../text/yaml/index.ts';
import { type DiffLine, linesOf, withEdits } from './diff.ts';
import { formatTime } from './time.ts';

const EXPLAINED_ROOT = /^(namespace|service|deployment|pod|volume|route|resource|node\/.*)$/;

const RELATIONS: Record<Relation, string> = {
  self: 'The subject itself',
  workload: 'Its workload',
  pod: 'Its pod',
  owner: 'Its owner',
  config: 'A ConfigMap that it reads',
  secret: 'A Secret that it reads',
  claim: 'A claim that it mounts',
  'service-account': 'Its service account',
  role: 'A permission of its service account',
  autoscaler: 'Its autoscaler',
  'disruption-budget': 'Its disruption budget',
  'network-policy': 'A network policy that applies to it',
  quota: 'A limit on its namespace',
  service: 'A Service in front of it',
  node: 'A node that it runs on',
};

/** Whether the record at a path is a Kubernetes object that can be unwell, so that Why can be asked about it. */
export function canExplain(path: string): boolean {
  return EXPLAINED_ROOT.test(rootOf(path)) && !isEventPath(path);
}

/** What an object is to the subject, in a few words. */
export function describeRelation(relation: Relation): string {
  return RELATIONS[relation];
}

/** When the trouble began and ended, as a heading. */
export function headlineOf({ since, recovered, deleted, mayBeEarlier, from, at }: Why): string {
  const end = deleted ? `; deleted at ${formatTime(deleted)}` : '';
  if (since === null) return `No trouble was found since ${formatTime(from)}${end}`;
  const start = formatTime(since) + (mayBeEarlier ? ' or earlier' : '');
  const length = formatDuration(Date.parse(recovered ?? deleted ?? at) - Date.parse(since));
  return `${recovered ? `Was unwell from ${start} to ${formatTime(recovered)}` : `Unwell since ${start}`}, for ${length}${end}`;
}

/** When a change was made, and how that lies to the start of the trouble. */
export function describeWhen({ time, interval }: ObjectChange, since: string | null): string {
  if (interval) return `between ${formatTime(interval.from)} and ${formatTime(interval.to)}, deduced afterwards`;
  if (since === null) return formatTime(time);
  const lead = Date.parse(since) - Date.parse(time);
  if (Math.abs(lead) < 1000) return `${formatTime(time)}, as the trouble began`;
  return `${formatTime(time)}, ${formatDuration(Math.abs(lead))} ${lead > 0 ? 'before' : 'after'} the trouble began`;
}

/** What is known about a change's author beyond the name: the tool, the address, the release and the first cause. */
export function describeCircumstances({ user, manager, release, causedBy }: ObjectChange): string[] {
  const tool = user && (user.agent ?? manager);
  return [
    tool && `with ${tool}`,
    user?.address && `from ${user.address}`,
    release && `release ${release}`,
    causedBy && describeCascade(causedBy),
  ].filter((part): part is string => Boolean(part));
}

/** A part of the story that is not known, as a sentence. */
export function describeBlindSpot({ paths, from, to, reason }: BlindSpot): string {
  const when = to ? `from ${formatTime(from)} to ${formatTime(to)}` : `since ${formatTime(from)}`;
  return `Not known ${when}: ${reason.replace(/\.$/, '')} (${listNames(paths.map((path) => path || 'all records'))}).`;
}

/** Changed fields as the lines of a diff: each field's name, and then its value before and after. */
export function fieldLines(changes: readonly FieldDifference[]): DiffLine[] {
  const side = (type: DiffLine['type'], value: unknown): DiffLine[] =>
    value === undefined ? [] : linesOf(type, (typeof value === 'string' ? value : printYaml(value)).replace(/\n$/, ''));
  function valueLines(change: FieldDifference): DiffLine[] {
    const { before, after } = change;
    if (isWithheldChange(change)) return linesOf('gap', 'The values are withheld.');
    if (areTextFiles(before, after)) return changedLines(before as string, after as string);
    return [...side('removed', before), ...side('added', after)];
  }
  return withEdits(changes.flatMap((change) => [...linesOf('same', change.field), ...valueLines(change)]));
}
