import { hasCode } from '../../errors/index.ts';
import type { Stored } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { anyHomeOf, byId, keepLive, placeholdersIn, textAt } from '../../kinds/index.ts';
import { fieldAt, type Fields, isSameJson } from '../../text/index.ts';
import { isAutoscaled } from '../apply/autoscaling.ts';
import { identityOf } from '../apply/identity.ts';
import { someOf } from '../apply/plan.ts';
import { clientFor } from '../apply/requests.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import { bodyOf } from './body.ts';
import { type Binding, bindingOf } from './claims.ts';
import { isClaim } from './makers.ts';
import { isRetained, ownersToRestore, type PastObject } from './past.ts';
import type { RestoreRun } from './run.ts';

/** What a restore would write for one object, and what falls short. */
export interface Draft extends Pick<Binding, 'held' | 'lost'> {
  /** Absent if the object is left as it is. */
  body?: NamedObject;
  notes: string[];
  /** It names an owner that is still to be created. */
  awaitsOwner?: boolean;
}

function leftAlone({ object, isWithheld, hasRun }: PastObject, live: Stored | undefined): Draft | undefined {
  const kind = groupKind(object);
  const { uid, resourceVersion } = object.metadata;
  if (hasRun) return { notes: ['it has finished, and is not run again'] };
  if (textAt(object, 'type') === 'kubernetes.io/service-account-token') {
    return { notes: [], ...(live?.metadata.uid !== uid && { lost: 'its token, which the cluster no longer accepts' }) };
  }
  if (isWithheld) {
    const isSame = live?.metadata.uid === uid && live?.metadata.resourceVersion === resourceVersion;
    const state = live ? 'It has changed since' : 'It is gone';
    return isSame
      ? { notes: [] }
      : { notes: [], lost: `its values, which were withheld. ${state}: apply it from its source` };
  }
  if (live) return undefined;
  if (kind === 'Node') return { notes: [], lost: 'the machine. A node joins the cluster by itself' };
  return kind === 'PersistentVolume' && !isRetained(object)
    ? { notes: [], lost: 'its data, which was not retained' }
    : undefined;
}

/** Whether the live object's withheld credentials are those of then. Their placeholders count their changes. */
async function hasSameCredentials({ registry, signal }: RestoreRun, one: PastObject, live: Stored): Promise<boolean> {
  const { items, stale } = await registry.list(anyHomeOf(one.key) ?? one.key, { limit: 1, signal });
  const now = items[0]?.value;
  const uids = new Set([textAt(now, 'metadata.uid'), live.metadata.uid, one.object.metadata.uid]);
  if (stale.length > 0 || uids.size > 1) return false;
  const current = byId(placeholdersIn(now));
  return [...byId(placeholdersIn(bodyOf(one, undefined)))].every(([id, { value }]) => current.get(id)?.value === value);
}

/** A Service without a selector gets its endpoints from a person. The mirror keeps their addresses, but not the objects. */
async function lostEndpoints(
  { registry, rev, signal }: RestoreRun,
  one: PastObject,
  live: Stored | undefined,
): Promise<string | undefined> {
  if (groupKind(one) !== 'Service' || fieldAt(one.object, 'spec.selector')) return undefined;
  const path = one.key.replace(/^service/, 'endpoint');
  const [then, now] = await Promise.all([registry.get(path, { rev, signal }), live && registry.get(path, { signal })]);
  const isSame = !then || isSameJson(fieldAt(then.value, 'endpoints'), fieldAt(now?.value, 'endpoints'));
  return isSame
    ? undefined
    : `its endpoints, which were written by hand. \`annals get ${path} --rev ${rev}\` shows them`;
}

/** Points the body to its owners as they are now. With a UID that no object has, the cluster would delete it. */
async function nameOwners(run: RestoreRun, one: PastObject, live: Stored | undefined, draft: Draft): Promise<void> {
  const references =
    live && isClaim(live) ? (live.metadata.ownerReferences ?? []).filter(({ kind }) => kind === 'StatefulSet') : [];
  for (const owner of ownersToRestore(one)) {
    const ids = [one.namespace, undefined].map((namespace) => ({ ...owner, namespace }));
    const coming = ids.map(identityOf).find((id) => run.created.has(id));
    const found = async (): Promise<Stored | undefined> =>
      clientFor(run, ids[0]!)
        .find(owner.name, { signal: run.signal })
        .catch((error: unknown) => (hasCode(error, 'NOT_FOUND') ? undefined : Promise.reject(error)));
    const there = coming ? undefined : await found();
    const uid = coming
      ? (run.created.get(coming) ?? owner.uid)
      : !there?.metadata.deletionTimestamp && there?.metadata.uid;
    if (coming && uid === owner.uid) draft.awaitsOwner = true;
    if (uid) references.push({ ...owner, uid });
    else draft.notes.push(`its owner ${owner.kind} ${owner.name} is gone, so it is no longer named`);
  }
  if (references.length > 0) draft.body!.metadata.ownerReferences = references;
}

/** Works out what to write for an object, given its live state. No placeholder is ever part of that. */
export async function draftOf(run: RestoreRun, one: PastObject, live: Stored | undefined): Promise<Draft> {
  const alone = leftAlone(one, live);
  if (alone) return alone;
  const { object: body, kept, missing } = keepLive(bodyOf(one, live), live ?? {}, run.rule);
  if (missing.length > 0) {
    return {
      notes: [],
      lost: `all of it: the credential in ${someOf(missing)} was withheld, and the cluster has none there`,
    };
  }
  const draft: Draft = { body, notes: [], lost: await lostEndpoints(run, one, live) };
  if (live && kept.length > 0 && !(await hasSameCredentials(run, one, live))) {
    draft.lost = `the credential in ${someOf(kept)}, which was withheld and may have changed since. The live one stays`;
  }
  const spec = body.spec as Fields;
  if (live && textAt(body, 'spec.replicas') !== textAt(live, 'spec.replicas') && (await isAutoscaled(run, live))) {
    spec.replicas = (live.spec as Fields).replicas;
    draft.notes.push('its autoscaler keeps the count of replicas');
  }
  if (isClaim(body)) {
    const { volumeName, ...binding } = await bindingOf(run, one, live);
    Object.assign(draft, binding);
    if (volumeName) draft.notes.push(`it gets its volume ${volumeName} back`);
    if (!live && (volumeName || binding.lost)) spec.volumeName = volumeName;
  }
  await nameOwners(run, one, live, draft);
  return draft;
}
