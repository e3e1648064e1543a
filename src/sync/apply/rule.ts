import { type CredentialOptions, credentialRule, type CredentialRule } from '../../kinds/index.ts';
import { notes, type SavedScope } from '../mirror/notes.ts';
import type { Release } from './releases.ts';
import type { Run } from './run.ts';

/** A set's own changes to the rule that finds credentials: those given now, laid over those of its last release. */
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

/** The rule for a set. What the registry's mirror was told to take for a credential is one in a manifest too. */
export async function ruleFor({ registry, signal }: Run, names: Release['credentials']): Promise<CredentialRule> {
  const mirrored = (await registry.notes.get<SavedScope>(notes.scope, { signal }))?.credentials?.add ?? [];
  return credentialRule({ add: [...mirrored, ...(names?.add ?? [])], exempt: names?.exempt });
}
