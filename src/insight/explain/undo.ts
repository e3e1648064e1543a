import { describeObject } from '../../kinds/index.ts';
import { shellWord } from '../../text/shell.ts';
import type { WhyOptions } from '../options.ts';
import { allFactsOf } from '../read/traces.ts';
import type { Candidate } from './ranking.ts';

/** A manifest does not bring back a claim's data, a namespace's objects, a machine or a running pod. */
const BEYOND_A_MANIFEST = new Set(['PersistentVolumeClaim', 'Namespace', 'Node', 'Pod']);

/** A shell command that puts an object back as it was before a change. Undefined if none is safe to suggest. */
export function undoOf(
  { change, restorable, trace, isConsequence }: Candidate,
  { annals, kubectl }: WhyOptions['programs'] = { annals: 'annals', kubectl: 'kubectl' },
): string | undefined {
  const { type, rev, object, relation, release, changes } = change;
  const [, set, number] = /^(.+)#(\d+)$/.exec(release ?? '') ?? [];
  if (isConsequence) return undefined;
  if (Number(number) > 1) return `${annals} rollback ${shellWord(set!)} --release ${Number(number) - 1}`;
  if (changes.some(({ field, after }) => field === 'spec.unschedulable' && after === true)) {
    return `${kubectl} uncordon ${shellWord(object.name)}`;
  }
  // A manifest has no owner references, so it would cut an object loose from its owner.
  if (BEYOND_A_MANIFEST.has(object.kind) || allFactsOf([trace]).some(({ owners }) => owners.length > 0))
    return undefined;
  const exists = trace.versions.at(-1)!.facts !== undefined;
  if (type === 'create') {
    const isRestriction = exists && (relation === 'network-policy' || relation === 'quota');
    return isRestriction
      ? `${kubectl} delete ${shellWord(describeObject(object))} -n ${shellWord(object.namespace!)}`
      : undefined;
  }
  const manifest = restorable && `${annals} get ${shellWord(restorable)} --rev ${rev - 1} -o manifest`;
  return manifest && `${manifest} | ${kubectl} ${exists ? 'replace' : 'create'} -f -`;
}
