import { messageOf } from '../../../errors/index.ts';
import type { KubeObject, Stored } from '../../../k8s/index.ts';
import { authoredFieldsOf } from '../../../kinds/index.ts';
import type { Origin } from '../../../store/index.ts';
import { parseJson, printJson } from '../../../text/index.ts';
import { releaseOf } from '../../apply/attribution.ts';
import type { MirrorContentOptions } from '../types.ts';
import type { Concealed, Concealer, CredentialMemory } from './concealer.ts';
import { contentOf, isCoreSecret } from './content.ts';
import {
  deletionOf,
  digestOf,
  digestOfWhole,
  evidenceOfRemoval,
  evidenceOfWrite,
  type LastSeen,
  partChanged,
  type WatchedEvent,
} from './evidence.ts';
import { type Contribution, type MirroredKind, resourceNameOf, selectorOf } from './kinds.ts';
import { lastManaged, managerOfChange } from './manager.ts';
import type { RecordContent, WantedRecord } from './plan.ts';
import { type ValueMemory, ValueVersions } from './value-versions.ts';
import type { WantedRecords } from './wanted-records.ts';

/** What is known about who changed a record, and why. */
export interface ChangeOrigin extends Pick<
  Origin,
  'manager' | 'release' | 'inferred' | 'firstSeen' | 'evidence' | 'authored'
> {
  reason?: string;
  /** The manager and release are the object's creator, so they do not apply if the registry already has the object. */
  ifNew?: boolean;
  /** Finds the manager, the release and the part, given the object's previous version, which the writer reads. */
  attribute?: ((previous: KubeObject) => Attribution) | undefined;
}

/** What a comparison with an object's previous version tells. */
interface Attribution extends Pick<Origin, 'manager' | 'release'> {
  part?: string | undefined;
}

/** A record's new state, on its way to the registry. */
export interface MirrorChange extends ChangeOrigin {
  id: string;
  wanted: WantedRecord | undefined;
  /** Absent if the value was stored earlier, as when a record only moves. */
  content?: RecordContent | undefined;
  /** The parsed form of `content.json`, if it is still in memory. The writer then need not parse the JSON. */
  value?: unknown;
}

/** What the trackers of one mirror share. */
export interface MirrorModel {
  wantedRecords: WantedRecords;
  options: MirrorContentOptions;
  concealer: Concealer;
  /** Whether the label selector matches these labels. */
  admits(labels: object | undefined): boolean;
  /** Reports that an object cannot be mirrored. A call without a message means that it can be mirrored again. */
  onUnmirrorable(id: string, message: string | undefined): void;
}

/** What is remembered of an object. */
interface TrackedObject extends LastSeen {
  lastManaged?: string;
  /** The object's JSON, to compare its next version with. It is kept only if a change can touch several records. */
  json?: Buffer | undefined;
  ids: string[];
  credentials?: CredentialMemory | undefined;
  values?: ValueMemory;
  /** The number of the last list that included the object. */
  list: number;
  /** The id of the record that is out of date, if the object cannot be mirrored. */
  unmirrorable?: string;
}

/** Turns the objects of one kind, from lists and watches, into changes to the wanted records. It does no I/O. */
export class ObjectTracker {
  /** The ids that earlier leaders stored. Any that the first complete list does not produce are deleted. */
  readonly inherited = new Set<string>();
  readonly valueVersions: ValueVersions = new ValueVersions();
  readonly #model: MirrorModel;
  readonly #kind: MirroredKind;
  readonly #seen = new Map<string, TrackedObject>();
  /** Merged records with a changed share. A list merges them at its end, since later pages may add more shares. */
  readonly #unmerged = new Set<string>();
  readonly #isService: boolean;
  #list = 0;

  constructor(model: MirrorModel, kind: MirroredKind) {
    this.#model = model;
    this.#kind = kind;
    this.#isService = resourceNameOf(kind) === 'services';
  }

  /** Places pods by a Service that is stored in the registry, until the cluster's Services have been listed. */
  assume(service: Stored): void {
    const { namespace = '', name, uid } = service.metadata;
    this.#model.wantedRecords.select(namespace, name, selectorOf(service));
    this.#seen.set(keyOf(service), { uid, resourceVersion: '', ids: [], list: 0 });
  }

  /** Makes the next list store every object again, as after a move to another API version. */
  forgetVersions(): void {
    for (const seen of this.#seen.values()) seen.resourceVersion = '';
  }

  beginList(): void {
    this.#list++;
  }

  page(objects: readonly Stored[]): MirrorChange[] {
    return objects.flatMap((object) => this.#observe(object));
  }

  /** Ends a list. Every object that the list did not include counts as deleted. */
  endList(): MirrorChange[] {
    const missing = [...this.#seen].filter(([, { list }]) => list !== this.#list);
    const changes = [...missing.flatMap(([key]) => this.#forget(key)), ...this.#merge()];
    const changed = new Set(changes.map(({ id }) => id));
    for (const id of this.inherited) {
      if (!changed.has(id) && !this.#model.wantedRecords.get(id)) changes.push({ id, wanted: undefined });
    }
    this.inherited.clear();
    return changes;
  }

  /** Handles an object that was added or modified. */
  update(object: Stored, watched?: WatchedEvent): MirrorChange[] {
    const changes = this.#observe(object, watched);
    const manager = changes[0]?.manager ?? managerOfChange(object.metadata.managedFields ?? [], undefined, undefined);
    return [...changes, ...this.#merge({ manager })];
  }

  /** Handles an object that was deleted, or that no longer matches the label selector. */
  remove(object: Stored, watched?: WatchedEvent): MirrorChange[] {
    const key = keyOf(object);
    const old = this.#seen.get(key);
    const evidence = watched && evidenceOfRemoval(object, old, watched);
    const own = old?.ids ?? [];
    const changes = this.#forget(key).map((change) => (own.includes(change.id) ? { ...change, evidence } : change));
    return [...changes, ...this.#merge()];
  }

  #observe(object: Stored, watched?: WatchedEvent): MirrorChange[] {
    const key = keyOf(object);
    const { uid, resourceVersion, labels, managedFields = [] } = object.metadata;
    const old = this.#seen.get(key);
    if (old) old.list = this.#list;
    // An aggregated API may give its objects no UID, or no version.
    const same = old?.uid === uid ? old : undefined;
    if (resourceVersion && same?.resourceVersion === resourceVersion) return [];
    const moves = this.#select(key, object);
    const credentials = same?.credentials;
    const seen: TrackedObject = { uid, resourceVersion, ids: [], credentials, list: this.#list };
    this.#seen.set(key, seen);
    try {
      const { options, concealer } = this.#model;
      const content = this.#model.admits(labels) ? contentOf(object, options, concealer.rule) : undefined;
      const encrypted = isCoreSecret(object) && options.secrets === 'encrypt';
      if (content?.data && isCoreSecret(object) && !encrypted) {
        seen.values = this.valueVersions.track(object, same?.values);
        if (seen.values.versions) content.valueVersions = seen.values.versions;
      }
      const concealed = content && !encrypted ? concealer.conceal(content, credentials) : undefined;
      if (concealed) seen.credentials = concealed.memory;
      const value = concealed?.shown ?? content;
      const contributions = value ? this.#contributionsOf(object, value, concealed) : [];
      const changed = this.#replace(key, old, contributions, encrypted);
      const whole = contributions.find((contribution) => contribution.value === value && !contribution.merge);
      const isOneRecord = whole !== undefined && contributions.length === 1 && !this.#isService;
      if (value && !isOneRecord) seen.json = Buffer.from(printJson(value));
      seen.ids = contributions.map(({ id }) => id);
      seen.lastManaged = lastManaged(managedFields);
      const known = same?.resourceVersion ? same : undefined;
      const { part, ...origin } = originOf(object, value, known);
      const evidence = watched && { ...evidenceOfWrite(object, known, watched), part };
      // A transform may drop what must not be hashed, and the webhook could not apply it anyway.
      if (evidence?.verb === 'update' && value && !options.transform)
        evidence.digest = encrypted ? digestOfWhole(object, concealer.rule) : digestOf(value, managedFields);
      seen.deletion = deletionOf(object, known, evidence, watched);
      return [...changed, ...moves].map((id) => {
        const change = this.#change(id, origin);
        if (id === whole?.id) Object.assign(change, { value, authored: authoredFieldsOf(object) });
        if (evidence && changed.includes(id)) change.evidence = evidence;
        return change;
      });
    } catch (error) {
      const why = error instanceof RangeError ? 'It is nested too deeply.' : messageOf(error);
      this.#leaveAsStored(object, seen, old, `The object cannot be mirrored. ${why}`);
      return moves.map((id) => this.#change(id));
    }
  }

  #contributionsOf(object: Stored, value: KubeObject, concealed: Concealed | undefined): Contribution[] {
    const contributions = this.#kind.project(object, value);
    if (!concealed) return contributions;
    const wholes = concealed.whole && this.#kind.project(object, concealed.whole);
    return contributions.map((each, index) => ({ ...each, concealed: { whole: wholes?.[index]!.value } }));
  }

  #leaveAsStored(object: Stored, seen: TrackedObject, old: TrackedObject | undefined, message: string): void {
    const ids = this.#idsOf(object);
    for (const id of ids) this.inherited.delete(id);
    seen.ids = [...new Set([...(old?.ids ?? []), ...ids])];
    seen.unmirrorable = old?.unmirrorable ?? ids[0];
    if (seen.unmirrorable) this.#model.onUnmirrorable(seen.unmirrorable, message);
  }

  /** An object whose name is too long for a key is identified by the start of its name and its UID. */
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

  #forget(key: string): MirrorChange[] {
    const old = this.#seen.get(key);
    this.#seen.delete(key);
    return [...this.#replace(key, old, [], false), ...this.#select(key, undefined)].map((id) => this.#change(id));
  }

  /** Replaces an object's contributions. Returns the ids of the changed records, except for merged records. */
  #replace(key: string, old: TrackedObject | undefined, contributions: Contribution[], encrypted: boolean): string[] {
    const { wantedRecords } = this.#model;
    const contributor = `${this.#kind.mapping.kind}/${key}`;
    const changed: string[] = [];
    for (const contribution of contributions) {
      if (contribution.merge) {
        wantedRecords.share(contributor, contribution.id, contribution.value, contribution.merge);
        this.#unmerged.add(contribution.id);
      } else if (wantedRecords.set(contribution, encrypted)) changed.push(contribution.id);
    }
    for (const id of old?.ids ?? []) {
      if (contributions.some((contribution) => contribution.id === id)) continue;
      if (wantedRecords.unshare(contributor, id)) this.#unmerged.add(id);
      else if (wantedRecords.set({ id, value: undefined }) || old?.unmirrorable) changed.push(id);
    }
    if (old?.unmirrorable) this.#model.onUnmirrorable(old.unmirrorable, undefined);
    return changed;
  }

  #select(key: string, service: Stored | undefined): string[] {
    if (!this.#isService) return [];
    const [namespace = '', name = ''] = key.split('/');
    return this.#model.wantedRecords.select(namespace, name, service && selectorOf(service));
  }

  #merge(origin?: ChangeOrigin): MirrorChange[] {
    const changed = [...this.#unmerged].filter((id) => this.#model.wantedRecords.merge(id));
    this.#unmerged.clear();
    return changed.map((id) => this.#change(id, origin));
  }

  #change(id: string, origin?: ChangeOrigin): MirrorChange {
    const { wantedRecords } = this.#model;
    return { id, wanted: wantedRecords.get(id), content: wantedRecords.contentOf(id), ...origin };
  }
}

function keyOf({ metadata: { namespace = '', name } }: Stored): string {
  return `${namespace}/${name}`;
}

function originOf(
  object: Stored,
  value: KubeObject | undefined,
  old: TrackedObject | undefined,
): ChangeOrigin & Attribution {
  const { managedFields = [], annotations } = object.metadata;
  const attribute = (previous: KubeObject): Attribution => ({
    part: partChanged(previous, value),
    manager: managerOfChange(managedFields, value, { value: previous, lastManaged: old?.lastManaged }),
    // Both stamps come from the stored form. If a transform dropped only one, every change would look like a release.
    release: releaseOf({ metadata: { annotations: value?.metadata.annotations, managedFields } }, previous),
  });
  if (old?.json) return attribute(parseJson(old.json.toString()) as KubeObject);
  if (old && old.ids.length > 0 && !old.unmirrorable) return { attribute };
  return {
    manager: managerOfChange(managedFields, value, undefined),
    release: releaseOf({ metadata: { annotations, managedFields } }, undefined),
    ifNew: true,
  };
}
