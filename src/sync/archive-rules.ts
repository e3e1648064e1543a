import { hash } from 'node:crypto';
import type { KubeObject } from '../k8s/index.ts';
import { mirrorSource } from '../keys/mirror-source.ts';
import {
  byId,
  type Credential,
  credentialRule,
  findCredentials,
  isKubeObject,
  isPlaceholder,
  labelsOfChange,
  replaceCredentials,
  textAt,
  withheld,
  withoutBookkeeping,
} from '../kinds/index.ts';
import type { BuiltInRules, ClearVersion, Concealer, Keyring } from '../store/internal.ts';
import { printJson } from '../text/index.ts';
import { encryptedPlaceholder } from './credentials.ts';
import type { SavedScope } from './mirror/notes.ts';

const MOST_REMEMBERED = 200_000;

/** The placeholders that were given without a keyring, by object, place and value. It lives only in this thread. */
const given = new Map<string, string>();

/** What the archive's files say of Kubernetes objects, and how credentials from before the rule are kept out of them. */
export const archiveRules: BuiltInRules = { labelsOf: labelsOfChange, fingerprintOf, concealerFor };

function fingerprintOf(value: unknown): string | undefined {
  if (!isKubeObject(value)) return undefined;
  return hash('sha1', printJson(withoutBookkeeping({ ...value, status: null })), 'base64');
}

/** Release 0.1.0 stored the credentials of mirrored objects and applied manifests in the clear. */
function concealerFor(settings: Readonly<Record<string, unknown>>, keyring: Keyring): Concealer {
  const rule = credentialRule((settings[mirrorSource.settingsNote] as SavedScope | undefined)?.credentials);
  return (version) => {
    const { meta, value } = version;
    const isFromCluster = meta.owner === mirrorSource.name || meta.cause === 'apply';
    // A Secret's values were always encrypted or withheld.
    if (!isFromCluster || !isKubeObject(value) || textAt(value, 'kind') === 'Secret') return undefined;
    const found = findCredentials(value, rule);
    if (found.length === 0) return undefined;
    const ids = new Map(Array.from(byId(found), ([id, credential]) => [credential, id]));
    const shown = replaceCredentials(value, found, (credential) => {
      if (isPlaceholder(credential.value)) return credential.value;
      if (!keyring.isEmpty) return encryptedPlaceholder(keyring, value as KubeObject, credential);
      return withheldPlaceholder(version, ids.get(credential)!, credential);
    });
    return { value: keyring.isEmpty ? shown : value, concealment: { shown } };
  };
}

/**
 * Numbers a withheld credential by the revision at which its value was first seen, so that a change always shows. If
 * that was not the record's first revision, an earlier shipper may have given the same value another number.
 */
function withheldPlaceholder(
  { path, rev, createRev, value: object }: ClearVersion,
  id: string,
  { value }: Credential,
): string {
  if (given.size >= MOST_REMEMBERED) given.clear();
  const place = JSON.stringify([textAt(object, 'metadata.uid') || path, id]);
  const placeholder = given.get(place + value) ?? withheld(rev, rev !== createRev && !given.has(place));
  given.set(place, '').set(place + value, placeholder);
  return placeholder;
}
