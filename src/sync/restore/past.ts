import { AnnalsError } from '../../errors/index.ts';
import type { KubeObject } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { encodeSegment, NONE, type Selection } from '../../keys/index.ts';
import { mirrorSource } from '../../keys/mirror-source.ts';
import { anyHomeOf, isKubeObject, pathOfKind, textAt } from '../../kinds/index.ts';
import {
  type Entry,
  isChange,
  type ListSummary,
  type ReadOptions,
  type Scan,
  type StreamEvent,
} from '../../store/index.ts';
import { identityOf, objectIdOf } from '../apply/identity.ts';
import { inStages, mapConcurrently, rankOf } from '../apply/order.ts';
import type { ObjectId } from '../apply/types.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import { hasFinished, isClaim, makerOf, runsOnce } from './makers.ts';

// Reads from the registry which objects there were at a revision. It does not reach the cluster.

/** A restore holds its objects in memory. */
const MOST_OBJECTS = 20_000;
/** The longest chain of owners that is put in order. */
const MOST_OWNERS = 16;
/** These records hold a part of an object, or are merged from several. */
const DERIVED = /^(endpoint|node\/status|subnet|cluster|ingress\/status|resource\/Event)\//;

/** The reads that finding the past takes. A registry has them. */
export interface PastSource {
  get(path: string, options: ReadOptions): Promise<Entry | undefined>;
  scan(selection: Selection, options: ReadOptions & { labels?: string; where?: string[] }): Scan;
  history(path: string, options: { since: number; signal?: AbortSignal }): AsyncIterable<StreamEvent>;
}

/** An object as a record has it. */
export interface PastObject extends ObjectId, Pick<Entry, 'authored'> {
  key: string;
  object: NamedObject;
  /** It is a Secret whose values were not stored, or were kept back by a gateway. */
  isWithheld: boolean;
  /** It runs once, and has ended, then or since. */
  hasRun: boolean;
}

/** The objects of a selection at a revision. */
export interface Past {
  /** The objects that people made, in the stages of writing them. */
  stages: PastObject[][];
  /** The identities of all objects, whoever made them. */
  present: Set<string>;
  /** For each kind, how many objects a controller made, and the controller of one. */
  made: Map<string, { count: number; by: string }>;
  unmirrored: number;
  summary: ListSummary;
}

/** The object in a record. Undefined if the record is not a whole mirrored object. */
export function pastObjectOf({
  key,
  value,
  owner,
  encrypted,
  authored,
  withheld,
}: Entry & { withheld?: true }): PastObject | undefined {
  if (owner !== mirrorSource.name || DERIVED.test(key) || !isKubeObject(value)) return undefined;
  const object = value as NamedObject;
  const id = objectIdOf({ ...object.metadata, apiVersion: object.apiVersion, kind: object.kind });
  const isWithheld = withheld ?? (groupKind(id) === 'Secret' && !encrypted && object.data !== undefined);
  return { ...id, key, object, authored, isWithheld, hasRun: hasFinished(object) };
}

export async function readPast(
  registry: PastSource,
  selection: Selection,
  options: {
    rev?: number | undefined;
    labels?: string | undefined;
    where?: string[];
    signal?: AbortSignal | undefined;
  },
): Promise<Past> {
  const objects: PastObject[] = [];
  const past: Omit<Past, 'stages' | 'summary'> = { present: new Set(), made: new Map(), unmirrored: 0 };
  const scan = registry.scan(selection, options);
  for await (const entry of scan) {
    if (entry.owner === undefined) past.unmirrored++;
    const one = pastObjectOf(entry);
    if (!one) continue;
    const by = makerOf(one.object);
    if (by) past.made.set(one.kind, { count: (past.made.get(one.kind)?.count ?? 0) + 1, by });
    else if (!one.object.metadata.deletionTimestamp) objects.push(one);
    if (!by || one.kind !== 'Pod') past.present.add(identityOf(one));
    if (objects.length > MOST_OBJECTS) {
      throw new AnnalsError('TOO_LARGE', `That is more than ${MOST_OBJECTS} objects. Take one namespace at a time.`);
    }
  }
  const summary = scan.summary!;
  const running = objects.filter(({ object, hasRun }) => !hasRun && runsOnce(object));
  await mapConcurrently(running, async (one) => {
    one.hasRun = await hasFinishedSince(registry, one, summary.rev, options.signal);
  });
  return { ...past, stages: inOwnersOrder(objects), summary };
}

async function hasFinishedSince(
  registry: PastSource,
  one: PastObject,
  since: number,
  signal?: AbortSignal,
): Promise<boolean> {
  for await (const event of registry.history(anyHomeOf(one.key) ?? one.key, { since, signal })) {
    const object = isChange(event) ? (event.value as KubeObject | undefined) : undefined;
    // A pod that is being deleted is stopped, and then reads as failed.
    if (object && !object.metadata.deletionTimestamp && hasFinished(object)) return true;
  }
  return false;
}

/** The owners that an object is to name again. A StatefulSet names itself in its claims, which come before it. */
export function ownersToRestore({ object }: PastObject): NonNullable<KubeObject['metadata']['ownerReferences']> {
  return (object.metadata.ownerReferences ?? []).filter(({ kind }) => !(isClaim(object) && kind === 'StatefulSet'));
}

/** The stages of an apply, except that an object comes after its owners, whose new UIDs it must name. */
function inOwnersOrder(objects: readonly PastObject[]): PastObject[][] {
  let ranks = new Map(objects.map((one) => [one.object.metadata.uid, rankOf(one) * MOST_OWNERS]));
  const dependents = objects.filter((one) => ownersToRestore(one).length > 0);
  for (let depth = 1; depth < MOST_OWNERS; depth++) {
    const earlier = ranks;
    ranks = new Map(earlier);
    for (const one of dependents) {
      const { uid } = one.object.metadata;
      const afterOwners = ownersToRestore(one).map((owner) => (earlier.get(owner.uid) ?? -1) + 1);
      ranks.set(uid, Math.max(earlier.get(uid)!, ...afterOwners));
    }
  }
  return inStages(objects, ({ object }) => ranks.get(object.metadata.uid)!);
}

/** The volume that a claim was bound to, as the registry has it at a revision. */
export async function volumeOf(
  registry: PastSource,
  claim: KubeObject,
  options: { rev: number | undefined; signal?: AbortSignal | undefined },
): Promise<KubeObject | undefined> {
  const name = isClaim(claim) && textAt(claim, 'spec.volumeName');
  return name ? ((await registry.get(pathOfVolume(name), options))?.value as KubeObject | undefined) : undefined;
}

export function pathOfVolume(name: string): string {
  return `${pathOfKind({ kind: 'PersistentVolume', group: '' })}/${NONE}/${encodeSegment(name)}`;
}

/** Whether a volume keeps its data when its claim is deleted. */
export function isRetained(volume: KubeObject | undefined): boolean {
  return textAt(volume, 'spec.persistentVolumeReclaimPolicy') === 'Retain';
}
