import type { KubeObject } from '../k8s/index.ts';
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
import type { Concealment } from '../store/codec/concealed.ts';
import type { Keyring } from '../store/codec/keyring.ts';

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

/** A manifest as it is stored. */
export interface StoredManifest {
  value: KubeObject;
  concealed: Concealment | undefined;
  /** The fields whose credentials are not in it. */
  withheld: string[];
}

/**
 * A manifest with its credentials encrypted, or withheld if there is no keyring. Release 0.1.0 cannot read one that
 * has credentials, and so never applies a placeholder.
 */
export function concealManifest(object: KubeObject, rule: CredentialRule, keyring: Keyring): StoredManifest {
  const found = findCredentials(object, rule);
  const shown = replaceCredentials(object, found, (credential) => {
    if (isPlaceholder(credential.value)) return credential.value;
    return keyring.isEmpty ? withheld(1) : encryptedPlaceholder(keyring, object, credential);
  });
  const lost = found.filter((credential) => keyring.isEmpty || isPlaceholder(credential.value));
  return {
    value: keyring.isEmpty ? shown : object,
    concealed: found.length > 0 || hasExemptValue(object, rule) ? { shown } : undefined,
    withheld: [...new Set(lost.map(({ field }) => field))],
  };
}
