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
import type { Keyring } from '../../../store/codec/keyring.ts';
import { encryptedPlaceholder, hasExemptValue } from '../../credentials.ts';

// Without a key there is no digest that would be safe to store. A withheld credential gets a number instead, which
// rises when the mirror sees the value change. So the mirror remembers the values, and only in memory.

/** What is remembered of one object's credentials. */
export interface Memory {
  /** By id. A record from before this run tells no values. */
  known: Map<string, { placeholder: string; value?: string }>;
  /** The highest number that a placeholder of the object has had. */
  count: number;
  /** The version of the object that such a record is of. */
  stored?: Pick<KubeObject['metadata'], 'resourceVersion' | 'generation'>;
}

/** An object that is to be stored with placeholders. */
export interface Concealed {
  shown: KubeObject;
  /** With a keyring, the object as it is. */
  whole: KubeObject | undefined;
  memory: Memory;
}

/** Whether a credential is sure to be as it was in a stored version of its object. */
function isUnchanged({ kind, metadata }: KubeObject, { stored }: Memory, { path }: Credential): boolean {
  const isSameGeneration = stored?.generation === metadata.generation;
  if (isSameGeneration && stored?.resourceVersion === metadata.resourceVersion) return true;
  return path[0] === 'spec' && (kind === 'Pod' || (isSameGeneration && metadata.generation !== undefined));
}

/** Puts placeholders in the place of objects' credentials. */
export class Concealer {
  readonly rule: CredentialRule;
  readonly #keyring: Keyring;
  readonly #isChecking: boolean;
  /** By UID, until the object is first seen. */
  readonly #inherited = new Map<string, Memory>();

  /** A check may have another keyring than the mirror, or none, so it keeps the placeholders that are stored. */
  constructor(rule: CredentialRule, keyring: Keyring, isChecking: boolean) {
    this.rule = rule;
    this.#keyring = keyring;
    this.#isChecking = isChecking;
  }

  /** Takes note of the placeholders in a record from before this run. */
  inherit(shown: Partial<KubeObject>): void {
    const { uid, resourceVersion, generation } = shown.metadata ?? {};
    if (uid === undefined) return;
    const placeholders = [...byId(placeholdersIn(shown))];
    const known = new Map(placeholders.map(([id, { value }]) => [id, { placeholder: value }]));
    const count = placeholders.reduce((most, [, { value }]) => Math.max(most, countOf(value)), 0);
    this.#inherited.set(uid, { known, count, stored: { resourceVersion, generation } });
  }

  /** Undefined if the object can be stored as it is. `earlier` is from its last version, if that was seen. */
  conceal(object: KubeObject, earlier: Memory | undefined): Concealed | undefined {
    const found = findCredentials(object, this.rule);
    const { uid = '' } = object.metadata;
    earlier ??= this.#inherited.get(uid);
    this.#inherited.delete(uid);
    if (found.length === 0 && !hasExemptValue(object, this.rule)) return undefined;
    const memory: Memory = { known: new Map(), count: earlier?.count ?? 0 };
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

  #placeholderFor(object: KubeObject, id: string, credential: Credential, earlier: Memory | undefined): string {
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
