import { type CredentialOptions, credentialRule, type CredentialRule } from '../../kinds/index.ts';
import { notes, type SavedScope } from '../mirror/notes.ts';
import type { Release } from './releases.ts';
import type { ClusterRun } from './run.ts';

/** A set's changes to the rule that finds credentials. The names given now override those of its last release. */
export function namesAfter(previous: Release | undefined, given: CredentialOptions = {}): Release['credentials'] {
  const { add = [], exempt = [] } = given;
  const over = (earlier: string[] = [], now: readonly string[], others: readonly string[]): string[] => [
    ...new Set([...earlier.filter((name) => !others.includes(name)), ...now]),
  ];
  const names = {
    add: over(previous?.credentials?.add, add, exempt),
    exempt: over(previous?.credentials?.exempt, exempt, add),
  };
  return names.add.length + names.exempt.length > 0 ? names : undefined;
}

/** The rule that finds credentials in a set. It includes the names that were added to the mirror's rule. */
export async function ruleFor(
  { registry, signal }: Pick<ClusterRun, 'registry' | 'signal'>,
  names: Release['credentials'],
): Promise<CredentialRule> {
  const mirrored = (await registry.notes.get<SavedScope>(notes.scope, { signal }))?.credentials?.add ?? [];
  return credentialRule({ add: [...mirrored, ...(names?.add ?? [])], exempt: names?.exempt });
}
