import { messageOf } from '../../../errors/index.ts';
import type { KubeObject, Stored } from '../../../k8s/index.ts';
import type { Origin } from '../../../store/index.ts';
import { parseJson, printJson } from '../../../text/index.ts';
import { releaseOf } from '../../apply/attribution.ts';
import type { MirrorContentOptions } from '../types.ts';
import type { Concealed, Concealer, Memory } from './concealer.ts';
import { contentOf, isSecret } from './content.ts';
import type { Desired } from './desired.ts';
import { type MirroredKind, nameOf, type Part, selectorOf } from './kinds.ts';
import { lastManaged, managerOf } from './manager.ts';
import type { Wanted } from './plan.ts';

/** What is known of why a record changes. */
export interface Attribution extends Pick<Origin, 'manager' | 'release' | 'inferred'> {
  reason?: string;
  /** The attribution is that of a create, and does not hold if the registry has this object already. */
  ifNew?: boolean;
}

/** A record's new state, on its way to the registry. */
export interface Change extends Attribution {
  id: string;
  wanted: Wanted | undefined;
  /** What `wanted` is the JSON of, if that is still at hand. It spares the writer a parse. */
  value?: unknown;
}

/** What the reflections of one mirror share. */
export interface Model {
  desired: Desired;
  options: MirrorContentOptions;
  concealer: Concealer;
  /** Whether the label selector admits these labels. */
  admits(labels: object | undefined): boolean;
  /** Reports an object that cannot be mirrored, or with no message, that it can again. */
  onUnfit(id: string, message: string | undefined): void;
}

/** What is remembered of an object. */
interface Seen {
  uid: string;
  resourceVersion: string;
  lastManaged: string;
  /** Its content, to compare the next with. The bytes are the record's own wherever that is the whole object. */
  json: Buffer | undefined;
  ids: string[];
  credentials: Memory | undefined;
  /** The last list that had it. */
  list: number;
  /** The record that is out of date because the object cannot be mirrored. */
  unfit?: string;
}

/** Turns one kind's objects, as lists and watches give them, into changes of the desired records. No I/O. */
export class Reflection {
  /** Records stored before this run. Those that the first complete list does not account for are deleted. */
  readonly inherited = new Set<string>();
  readonly #model: Model;
  readonly #kind: MirroredKind;
  readonly #seen = new Map<string, Seen>();
  /** Merged records with a changed share. A list holds them back, since its later pages may have more shares. */
  readonly #unmerged = new Set<string>();
  readonly #isService: boolean;
  #list = 0;

  constructor(model: Model, kind: MirroredKind) {
    this.#model = model;
    this.#kind = kind;
    this.#isService = nameOf(kind) === 'services';
  }

  /** Takes a Service as the registry has it, for placement to go by until the cluster's are listed. */
  assume(service: Stored): void {
    const { namespace = '', name, uid } = service.metadata;
    this.#model.desired.select(namespace, name, selectorOf(service));
    this.#seen.set(keyOf(service), {
      uid,
      resourceVersion: '',
      lastManaged: '',
      json: undefined,
      ids: [],
      credentials: undefined,
      list: 0,
    });
  }

  beginList(): void {
    this.#list++;
  }

  /** One page of the list. */
  page(objects: readonly Stored[]): Change[] {
    return objects.flatMap((object) => this.#observe(object));
  }

  /** The list is complete: what it lacked is gone. */
  endList(): Change[] {
    const missing = [...this.#seen].filter(([, { list }]) => list !== this.#list);
    const changes = [...missing.flatMap(([key]) => this.#forget(key)), ...this.#merge()];
    const changed = new Set(changes.map(({ id }) => id));
    for (const id of this.inherited) {
      if (!changed.has(id) && !this.#model.desired.get(id)) changes.push({ id, wanted: undefined });
    }
    this.inherited.clear();
    return changes;
  }

  /** An object was added or modified. */
  update(object: Stored): Change[] {
    const changes = this.#observe(object);
    const manager = changes[0]?.manager ?? managerOf(object.metadata.managedFields ?? [], undefined, undefined);
    return [...changes, ...this.#merge({ manager })];
  }

  /** An object was deleted, or has left the label selector. */
  remove(object: Stored): Change[] {
    return [...this.#forget(keyOf(object)), ...this.#merge()];
  }

  #observe(object: Stored): Change[] {
    const key = keyOf(object);
    const { uid, resourceVersion, labels, managedFields = [] } = object.metadata;
    const old = this.#seen.get(key);
    if (old) old.list = this.#list;
    if (old?.uid === uid && old.resourceVersion === resourceVersion) return [];
    const moves = this.#select(key, object);
    const credentials = old?.uid === uid ? old.credentials : undefined;
    const seen: Seen = {
      uid,
      resourceVersion,
      lastManaged: '',
      json: undefined,
      ids: [],
      credentials,
      list: this.#list,
    };
    this.#seen.set(key, seen);
    try {
      const { options, concealer } = this.#model;
      const content = this.#model.admits(labels) ? contentOf(object, options, concealer.rule) : undefined;
      const encrypted = isSecret(object) && options.secrets === 'encrypt';
      const concealed = content && !encrypted ? concealer.conceal(content, credentials) : undefined;
      if (concealed) seen.credentials = concealed.memory;
      const value = concealed?.shown ?? content;
      const parts = value ? this.#partsOf(object, value, concealed) : [];
      const changed = this.#replace(key, old, parts, encrypted);
      const whole = parts.find((part) => part.value === value && !part.merge);
      seen.json = whole ? this.#model.desired.get(whole.id)!.json : value && Buffer.from(printJson(value));
      seen.ids = parts.map(({ id }) => id);
      seen.lastManaged = lastManaged(managedFields);
      const attribution = attribute(object, value, old?.uid === uid ? old : undefined);
      return [...changed, ...moves].map((id) => {
        const change = this.#change(id, attribution);
        if (id === whole?.id) change.value = value;
        return change;
      });
    } catch (error) {
      const why = error instanceof RangeError ? 'It is nested too deeply.' : messageOf(error);
      this.#leaveAsStored(object, seen, old, `The object cannot be mirrored. ${why}`);
      return moves.map((id) => this.#change(id));
    }
  }

  #partsOf(object: Stored, value: KubeObject, concealed: Concealed | undefined): Part[] {
    const parts = this.#kind.project(object, value);
    if (!concealed) return parts;
    const wholes = concealed.whole && this.#kind.project(object, concealed.whole);
    return parts.map((part, index) => ({ ...part, concealed: { whole: wholes?.[index]!.value } }));
  }

  #leaveAsStored(object: Stored, seen: Seen, old: Seen | undefined, message: string): void {
    const ids = this.#idsOf(object);
    for (const id of ids) this.inherited.delete(id);
    seen.ids = [...new Set([...(old?.ids ?? []), ...ids])];
    seen.unfit = old?.unfit ?? ids[0];
    if (seen.unfit) this.#model.onUnfit(seen.unfit, message);
  }

  /** One whose name is too long for a key goes by the name's start and its UID. */
  #idsOf(object: Stored): string[] {
    const { name, uid } = object.metadata;
    const idsAs = (as: string): string[] =>
      this.#kind.project({ ...object, metadata: { ...object.metadata, name: as } }, object).map(({ id }) => id);
    try {
      return idsAs(name);
    } catch {
      return idsAs(`${Array.from(name).slice(0, 40).join('')}...${uid}`);
    }
  }

  #forget(key: string): Change[] {
    const old = this.#seen.get(key);
    this.#seen.delete(key);
    return [...this.#replace(key, old, [], false), ...this.#select(key, undefined)].map((id) => this.#change(id));
  }

  /** Puts an object's new parts in place of its old ones. Returns the ids that changed, merged ones aside. */
  #replace(key: string, old: Seen | undefined, parts: Part[], encrypted: boolean): string[] {
    const { desired } = this.#model;
    const sharer = `${this.#kind.mapping.kind}/${key}`;
    const changed: string[] = [];
    for (const part of parts) {
      if (part.merge) {
        desired.share(sharer, part.id, part.value, part.merge);
        this.#unmerged.add(part.id);
      } else if (desired.set(part, encrypted)) changed.push(part.id);
    }
    for (const id of old?.ids ?? []) {
      if (parts.some((part) => part.id === id)) continue;
      if (desired.unshare(sharer, id)) this.#unmerged.add(id);
      else if (desired.set({ id, value: undefined }) || old?.unfit) changed.push(id);
    }
    if (old?.unfit) this.#model.onUnfit(old.unfit, undefined);
    return changed;
  }

  #select(key: string, service: Stored | undefined): string[] {
    if (!this.#isService) return [];
    const [namespace = '', name = ''] = key.split('/');
    return this.#model.desired.select(namespace, name, service && selectorOf(service));
  }

  #merge(attribution?: Attribution): Change[] {
    const changed = [...this.#unmerged].filter((id) => this.#model.desired.merge(id));
    this.#unmerged.clear();
    return changed.map((id) => this.#change(id, attribution));
  }

  #change(id: string, attribution?: Attribution): Change {
    return { id, wanted: this.#model.desired.get(id), ...attribution };
  }
}

function keyOf({ metadata: { namespace = '', name } }: Stored): string {
  return `${namespace}/${name}`;
}

function attribute(object: Stored, value: KubeObject | undefined, old: Seen | undefined): Attribution {
  const { managedFields = [] } = object.metadata;
  const previous =
    old?.json === undefined ? undefined : { ...old, value: parseJson(old.json.toString()) as KubeObject };
  // Stamps are compared as stored. Were a transform to drop them on one side only, each change would be a release.
  const stamped = { metadata: { annotations: (previous ? value : object)?.metadata.annotations, managedFields } };
  return {
    manager: managerOf(managedFields, value, previous),
    release: releaseOf(stamped, previous?.value),
    ifNew: !previous,
  };
}
