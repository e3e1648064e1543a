import type { BlindSpot, FieldDifference, Relation, Suspect, Why } from '../../client/index.ts';
import {
  areTextFiles,
  changedLines,
  describeBlindSpot,
  isEventPath,
  isWithheldChange,
  rootOf,
} from '../../kinds/index.ts';
import { printYaml } from '../../text/yaml/index.ts';
import { type DiffLine, linesOf, withEdits } from './diff.ts';
import { formatTime } from './time.ts';

const EXPLAINED_ROOT = /^(namespace|service|deployment|pod|volume|route|resource|node\/.*)$/;

const RELATIONS: Record<Relation, string> = {
  self: 'The object in question',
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

/** The suspect that the answer leads with. Undefined if nothing went wrong, or if nothing points to any change. */
export function firstSuspectOf({ since, deleted, suspects: [first] }: Why): Suspect | undefined {
  return (since ?? deleted) && first?.likelihood !== 'unlikely' ? first : undefined;
}

/** One sentence for each part of the story that is not known. */
export function blindSpotSentences(gaps: readonly BlindSpot[]): string[] {
  return [...new Set(gaps.map((gap) => describeBlindSpot(gap, formatTime)))];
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
