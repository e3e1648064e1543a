import pLimit from 'p-limit';
import { sleep } from '../../async/index.ts';
import { listKinds } from '../../insight/kinds.ts';
import type { ClientSet } from '../../k8s/index.ts';
import { credentialRule } from '../../kinds/index.ts';
import type { Registry } from '../../store/index.ts';
import { identify } from './cluster/identity.ts';
import { ClusterReader, isClusterError } from './cluster/reader.ts';
import { ServedKinds } from './cluster/served-kinds.ts';
import { Concealer } from './model/concealer.ts';
import { resourceNameOf } from './model/kinds.ts';
import type { ObjectTracker } from './model/object-tracker.ts';
import { inTheWay, plan, type WantedRecord } from './model/plan.ts';
import type { WantedRecords } from './model/wanted-records.ts';
import { notes, type ResolvedScope, type SavedScope } from './notes.ts';
import { ExistingRecords } from './registry/existing-records.ts';
import { hasNewSelector, modelOf, takeInventory } from './registry/inventory.ts';
import { credentialNames, resolveScope } from './scope.ts';
import { checkExclusions, planTargets, targetFinder } from './targets.ts';
import type { MirrorContentOptions } from './types.ts';

/** How long a running mirror gets to store the changes that the first comparison found missing. */
const GRACE_MS = 1000;

/** One way in which the registry differs from the cluster. */
export interface MirrorDrift {
  key: string;
  /** `extra` means that the cluster has nothing for this key, and `blocked` that a user's record occupies it. */
  type: 'missing' | 'different' | 'extra' | 'blocked';
  /** The revision of the record at the key, or 0 if there is none. */
  rev: number;
}

/** What {@link checkMirror} found. */
export interface MirrorCheckResult {
  /** How many objects were compared. */
  objects: number;
  drift: MirrorDrift[];
  /** What could not be compared, such as a forbidden kind. */
  unchecked: { name: string; reason: string }[];
}

/** Options of {@link checkMirror}. Any part of the scope that is left out is taken from the last mirror. */
export interface MirrorCheckOptions extends MirrorContentOptions {
  /** Called with the number of objects read so far. */
  onProgress?: (progress: { objects: number }) => void;
}

/**
 * Compares the registry with the cluster, and writes nothing. A change that a running mirror is about to store does not
 * count as drift.
 */
export async function checkMirror(
  registry: Registry,
  clients: ClientSet,
  options: MirrorCheckOptions = {},
): Promise<MirrorCheckResult> {
  const { signal } = options;
  const saved = await registry.notes.get<SavedScope>(notes.scope, { signal });
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const scope = resolveScope({ ...saved, ...Object.fromEntries(given) });
  const compare = (): Promise<MirrorCheckResult> => compareOnce(registry, clients, scope, saved, options);
  const first = await compare();
  if (first.drift.length === 0 || !(await registry.notes.get(notes.lead, { signal }))) return first;
  await sleep(GRACE_MS, signal);
  const second = await compare();
  const suspected = new Set(first.drift.map(({ key, rev }) => `${key} ${rev}`));
  return { ...second, drift: second.drift.filter(({ key, rev }) => suspected.has(`${key} ${rev}`)) };
}

/** Reads the registry and the cluster once, and compares them. */
async function compareOnce(
  registry: Registry,
  clients: ClientSet,
  scope: ResolvedScope,
  saved: SavedScope | undefined,
  options: MirrorCheckOptions,
): Promise<MirrorCheckResult> {
  const { signal, onProgress } = options;
  const unchecked: MirrorCheckResult['unchecked'] = [];
  const cluster = await identify(registry, clients, scope, { checkOnly: true, signal });
  const served = new ServedKinds(clients, signal);
  const [kinds] = await Promise.all([listKinds(registry, { signal }), served.refresh()]);
  const mappings = [...served.all, ...kinds];
  checkExclusions(scope, mappings);
  const { targets, named } = planTargets(scope, mappings);
  for (const name of scope.resources) {
    if (!Object.hasOwn(named, name)) unchecked.push({ name, reason: 'The cluster does not serve it.' });
  }
  const { keyring } = registry.internals.codec;
  const secrets = [...targets.values()].filter(({ kind }) => resourceNameOf(kind) === 'secrets');
  if (scope.secrets === 'encrypt' && keyring.isEmpty && secrets.length > 0) {
    for (const { name } of secrets) targets.delete(name);
    unchecked.push({ name: 'secrets', reason: "They are stored encrypted. Put the mirror's key in ANNALS_KEYRING." });
  }
  const recorded = new Set(kinds.filter(({ unrecorded }) => !unrecorded).map(({ name }) => name));
  const concealer = new Concealer(credentialRule(credentialNames(scope, saved)), keyring, true);
  const model = modelOf(scope, options, concealer, (name, reason) => reason && unchecked.push({ name, reason }));
  const existing = new ExistingRecords(registry);
  const inventory = await takeInventory(existing, model, targets, hasNewSelector(scope, saved), signal);
  const { wantedRecords } = model;
  wantedRecords.set(cluster);

  let objects = 0;
  const onObjects = (count: number): void => {
    objects += count;
    onProgress?.({ objects });
  };
  const unread = new Set<string>();
  const gone = await pLimit(8).map(inventory.trackers, ([target, tracker]) => {
    const reader = new ClusterReader(clients, served, target, { labels: scope.labels, signal });
    return listInto(tracker, reader, wantedRecords, onObjects).catch((error: unknown) => {
      if (!isClusterError(error)) throw error;
      // A mirror leaves out a discovered kind that it has never been able to read.
      const isExpected = target.isDiscovered && !recorded.has(resourceNameOf(target.kind));
      if (!isExpected) unchecked.push({ name: target.name, reason: error.message });
      unread.add(target.name);
      return [];
    });
  });
  const targetOf = targetFinder(targets);
  const ids = new Set([...wantedRecords.ids(), ...gone.flat(), ...inventory.clusters]);
  const differing = [...ids].filter(
    (id) => plan(wantedRecords.get(id), existing.of(id)).length > 0 && !unread.has(targetOf(id)?.name ?? ''),
  );
  const drift = await pLimit(100).map(differing, (id) => driftOf(existing, id, wantedRecords.get(id), signal));
  return { objects, drift: drift.flat().sort((a, b) => (a.key < b.key ? -1 : 1)), unchecked };
}

/** Lists one kind into the model. The returned ids include those of the stored records that the cluster lacks. */
async function listInto(
  tracker: ObjectTracker,
  reader: ClusterReader,
  wantedRecords: WantedRecords,
  onObjects: (count: number) => void,
): Promise<string[]> {
  tracker.beginList();
  try {
    for await (const { items } of reader.pages()) {
      for (const { id, content } of tracker.page(items)) wantedRecords.release(id, content);
      onObjects(items.length);
    }
  } catch (error) {
    if (!(await reader.isGone(error))) throw error;
  }
  return tracker.endList().map(({ id }) => id);
}

async function driftOf(
  existing: ExistingRecords,
  id: string,
  wanted: WantedRecord | undefined,
  signal: AbortSignal | undefined,
): Promise<MirrorDrift[]> {
  // Only the mirror's own records were loaded, so a key that looks free may hold someone else's.
  const free = wanted?.paths.filter((path) => !existing.of(id).some((record) => record.path === path)) ?? [];
  for (const path of free) await existing.refresh(path, signal);
  const records = existing.of(id);
  const drift: MirrorDrift[] = inTheWay(wanted, records).map(({ path, rev }) => ({ key: path, type: 'blocked', rev }));
  for (const { path, rev } of plan(wanted, records)) {
    drift.push({ key: path, type: rev === 0 ? 'missing' : wanted?.paths.includes(path) ? 'different' : 'extra', rev });
  }
  return drift;
}
