import type { KubeObject } from '../../../k8s/index.ts';
import {
  byId,
  countOf,
  type Credential,
  type CredentialRule,
  findCredentials,
  isPlaceholder,
  placeholdersIn,
  replaceCredentials,
  withheld,
} from '../../../kinds/index.ts';
import type { Keyring } from '../../../store/internal.ts';
import { encryptedPlaceholder, hasExemptValue } from '../../credentials.ts';

// Without a key, no digest of a credential is safe to store. A withheld credential gets a number instead, which rises
// when the mirror sees the value change. To see that, the mirror remembers the values, but only in memory.

/** What is remembered of one object's credentials. */
export interface CredentialMemory {
  /** The credentials by id. The value is unknown for a record that an earlier leader stored. */
  known: Map<string, { placeholder: string; value?: string }>;
  /** The highest number that a placeholder of the object has had. */
  count: number;
  /** For a record that an earlier leader stored, the version of the object in it. */
  stored?: Pick<KubeObject['metadata'], 'resourceVersion' | 'generation'>;
}

/** An object with placeholders in place of its credentials. */
export interface Concealed {
  shown: KubeObject;
  /** The object with its real credentials, if there is a keyring to encrypt them with. */
  whole: KubeObject | undefined;
  memory: CredentialMemory;
}

/** Whether a credential is certain to be the same as in the stored version of its object. */
function isUnchanged({ kind, metadata }: KubeObject, { stored }: CredentialMemory, { path }: Credential): boolean {
  const isSameGeneration = stored?.generation === metadata.generation;
  if (isSameGeneration && stored?.resourceVersion === metadata.resourceVersion) return true;
  return path[0] === 'spec' && (kind === 'Pod' || (isSameGeneration && metadata.generation !== undefined));
}

/** Replaces the credentials in objects with placeholders. */
export class Concealer {
  readonly rule: CredentialRule;
  readonly #keyring: Keyring;
  readonly #isChecking: boolean;
  /** What earlier leaders stored, by UID. An entry is removed when its object is first seen. */
  readonly #inherited = new Map<string, CredentialMemory>();

  /** `checkMirror` may lack the mirror's keyring, so with `isChecking` the stored placeholders are reused. */
  constructor(rule: CredentialRule, keyring: Keyring, isChecking: boolean) {
    this.rule = rule;
    this.#keyring = keyring;
    this.#isChecking = isChecking;
  }

  /** Remembers the placeholders in a record that an earlier leader stored. */
  inherit(shown: Partial<KubeObject>): void {
    const { uid, resourceVersion, generation } = shown.metadata ?? {};
    if (uid === undefined) return;
    const placeholders = [...byId(placeholdersIn(shown))];
    const known = new Map(placeholders.map(([id, { value }]) => [id, { placeholder: value }]));
    const count = placeholders.reduce((most, [, { value }]) => Math.max(most, countOf(value)), 0);
    this.#inherited.set(uid, { known, count, stored: { resourceVersion, generation } });
  }

  /** Returns undefined if the object can be stored as it is. `earlier` describes its previous version, if known. */
  conceal(object: KubeObject, earlier: CredentialMemory | undefined): Concealed | undefined {
    const found = findCredentials(object, this.rule);
    const { uid = '' } = object.metadata;
    earlier ??= this.#inherited.get(uid);
    this.#inherited.delete(uid);
    if (found.length === 0 && !hasExemptValue(object, this.rule)) return undefined;
    const memory: CredentialMemory = { known: new Map(), count: earlier?.count ?? 0 };
    const placeholders = new Map<Credential, string>();
    for (const [id, credential] of byId(found)) {
      const placeholder = this.#placeholderFor(object, id, credential, earlier);
      placeholders.set(credential, placeholder);
      memory.known.set(id, { placeholder, value: credential.value });
      memory.count = Math.max(memory.count, countOf(placeholder));
    }
    const shown = replaceCredentials(object, found, (credential) => placeholders.get(credential)!);
    return { shown, whole: this.#keyring.isEmpty ? undefined : object, memory };
  }

  #placeholderFor(
    object: KubeObject,
    id: string,
    credential: Credential,
    earlier: CredentialMemory | undefined,
  ): string {
    const old = earlier?.known.get(id);
    if (isPlaceholder(credential.value)) return credential.value;
    if (old && this.#isChecking) return old.placeholder;
    if (!this.#keyring.isEmpty) return encryptedPlaceholder(this.#keyring, object, credential);
    const next = (earlier?.count ?? 0) + 1;
    if (!old || countOf(old.placeholder) === 0) return withheld(next);
    if (old.value !== undefined) return old.value === credential.value ? old.placeholder : withheld(next);
    return isUnchanged(object, earlier!, credential) ? old.placeholder : withheld(next, true);
  }
}
