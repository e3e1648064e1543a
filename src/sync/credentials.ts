import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../k8s/index.ts';
import type { Key } from '../keys/index.ts';
import {
  builtInRule,
  type Credential,
  type CredentialRule,
  encrypted,
  findCredentials,
  isPlaceholder,
  replaceCredentials,
  withheld,
} from '../kinds/index.ts';
import { shownForm } from '../store/codec/concealed.ts';
import type { Keyring } from '../store/codec/keyring.ts';
import type { ChangeOptions, Entry, Registry } from '../store/index.ts';

/**
 * The placeholder of a credential that is stored encrypted. Its digest is keyed, and covers where the credential is:
 * otherwise one could write guesses into an object of one's own, and compare the placeholders.
 */
export function encryptedPlaceholder(keyring: Keyring, { kind, metadata }: KubeObject, credential: Credential): string {
  const { field, name, value } = credential;
  return encrypted(keyring.digest(JSON.stringify([kind, metadata.namespace, metadata.name, field, name, value])));
}

/**
 * Whether an object in which the rule found nothing must be stored as concealed all the same. Readers apply the
 * built-in rule to what is not, since release 0.1.0 may have stored it, and would so hide a value that is exempt.
 */
export function hasExemptValue(object: KubeObject, rule: CredentialRule): boolean {
  return rule.exempts && findCredentials(object, builtInRule).length > 0;
}

/**
 * Stores a manifest with its credentials encrypted, or withheld if there is no keyring. It writes nothing if `stored`,
 * the record that is there, is just that. Release 0.1.0 cannot read a manifest that has credentials, and so never
 * applies a placeholder.
 */
export async function storeManifest(
  registry: Registry,
  key: Key,
  object: KubeObject,
  rule: CredentialRule,
  stored: Entry | undefined,
  options: ChangeOptions,
): Promise<{ rev: number; /** The fields whose credentials were not stored. */ withheld: string[] }> {
  const { keyring } = registry.engine.context.codec;
  const found = findCredentials(object, rule);
  const shown = replaceCredentials(object, found, (credential) => {
    if (isPlaceholder(credential.value)) return credential.value;
    return keyring.isEmpty ? withheld(1) : encryptedPlaceholder(keyring, object, credential);
  });
  const value = keyring.isEmpty ? shown : object;
  const concealed = found.length > 0 || hasExemptValue(object, rule) ? { shown } : undefined;
  const lost = found.filter((credential) => keyring.isEmpty || isPlaceholder(credential.value));
  const result = { rev: stored?.rev ?? 0, withheld: [...new Set(lost.map(({ field }) => field))] };
  const isStored =
    stored &&
    !stored.encrypted &&
    isDeepStrictEqual([stored.value, shownForm(stored.value)], [value, concealed?.shown]);
  if (isStored) return result;
  const onCommit = (rev: number): number => (result.rev = rev);
  await registry.transaction((tx) => tx.put(key, value, { concealed }), { ...options, onCommit });
  return result;
}
