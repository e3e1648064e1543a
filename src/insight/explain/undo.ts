import { shellWord } from '../../text/shell.ts';
import { allFactsOf } from '../read/traces.ts';
import type { Candidate } from './ranking.ts';

/** One record does not bring back a namespace's objects or a running pod. */
const BEYOND_ONE_RECORD = new Set(['Namespace', 'Pod']);

/** A shell command that puts an object back as it was before a change. Undefined if none is safe to suggest. */
export function undoOf({ change, restorable, trace, isConsequence }: Candidate, annals = 'annals'): string | undefined {
  const { type, rev, object, relation, release, changes } = change;
  const [, set, number] = /^(.+)#(\d+)$/.exec(release ?? '') ?? [];
  if (isConsequence) return undefined;
  if (Number(number) > 1) return `${annals} rollback ${shellWord(set!)} --release ${Number(number) - 1}`;
  const restore = (key: string): string => `${annals} restore ${shellWord(key)} --to ${rev - 1} --apply`;
  if (object.kind === 'Node') {
    const isCordoned = changes.some(({ field, after }) => field === 'spec.unschedulable' && after === true);
    return isCordoned ? restore(object.key) : undefined;
  }
  // An owner would make the change again.
  if (BEYOND_ONE_RECORD.has(object.kind) || allFactsOf([trace]).some(({ owners }) => owners.length > 0))
    return undefined;
  if (type !== 'create') return restorable && restore(restorable);
  const isRestriction = trace.versions.at(-1)!.facts && (relation === 'network-policy' || relation === 'quota');
  return isRestriction ? `${restore(object.key)} --prune` : undefined;
}
