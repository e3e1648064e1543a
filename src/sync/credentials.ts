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
import type { Concealment, Keyring } from '../store/internal.ts';
import { printJson } from '../text/index.ts';

/**
 * The placeholder for a credential that is stored encrypted. The digest is keyed, and covers the credential's location.
 * Otherwise an attacker could write guesses into another object and compare the placeholders.
 */
export function encryptedPlaceholder(keyring: Keyring, { kind, metadata }: KubeObject, credential: Credential): string {
  const { field, name, value } = credential;
  return encrypted(keyring.digest(printJson([kind, metadata.namespace, metadata.name, field, name, value])));
}

/**
 * Whether an object must be marked as concealed although the rule found no credential in it. Release 0.1.0 stored
 * credentials in the clear, so readers apply the built-in rule to unmarked records. That would hide an exempt value.
 */
export function hasExemptValue(object: KubeObject, rule: CredentialRule): boolean {
  return rule.exempts && findCredentials(object, builtInRule).length > 0;
}

/** A manifest as it is stored. */
export interface StoredManifest {
  value: KubeObject;
  concealed: Concealment | undefined;
  /** The fields whose credentials are missing from `value`. */
  lost: string[];
}

/**
 * Prepares a manifest's credentials to be encrypted, or withholds them if there is no keyring. Release 0.1.0 cannot
 * read a manifest that is stored this way, so it never applies a placeholder to a cluster.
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
    lost: [...new Set(lost.map(({ field }) => field))],
  };
}
