import { hasCode } from '../../errors/index.ts';
import { type ResourceClient, type Stored } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { managerOf, prunedNote } from './attribution.ts';
import { failureOf } from './failures.ts';
import { identityOf, idOf, isCrd, isNamespace, kindDefinedBy } from './identity.ts';
import { inStages, mapConcurrently } from './order.ts';
import { otherSetOf, whyNotOwned } from './ownership.ts';
import { type Member, readSets, type Release } from './releases.ts';
import type { Run } from './run.ts';
import { servedKinds } from './targets.ts';
import type { ObjectResult } from './types.ts';
import { awaitDeleted } from './waiting.ts';

const MOST_ATTEMPTS = 8;
/** How many of a set's latest deletions stay on record for the mirror. It is what fits into one note. */
const MOST_REMEMBERED = 2500;

/** What became of a leftover. It is `settled` once the set has nothing more to do with it. */
export interface Pruning {
  member: Member;
  /** Absent for an object that was gone already. */
  result?: ObjectResult;
  settled: boolean;
}

/** A leftover that stays in the cluster. */
export function kept(member: Member, note: string, settled = false): Pruning {
  return { member, result: { ...idOf(member), action: 'kept', uid: member.uid, note }, settled };
}

/** The objects that each stored set holds, this release's among them. */
type Holdings = [set: string, objects: Member[]][];

function holderOf(holdings: Holdings, holds: (member: Member) => boolean): string | undefined {
  return holdings.find(([, objects]) => objects.some(holds))?.[0];
}

/** Why an object that the set owns must stay for now. */
function whyNeeded(run: Run, holdings: Holdings, member: Member, live: Stored): string | undefined {
  const same = (other: Member): boolean =>
    other.name === member.name && (other.uid === live.metadata.uid || identityOf(other) === identityOf(member));
  const holder = holderOf(holdings, same);
  if (holder) return `the set ${holder} holds it`;
  if (isNamespace(member)) {
    const tenant = holderOf(holdings, ({ namespace }) => namespace === member.name);
    if (tenant) return `the set ${tenant} has objects in it`;
    if (!run.pruneNamespaces) return 'deleting a Namespace deletes all that is in it, and takes --prune-namespaces';
  }
  if (isCrd(member)) {
    const user = holderOf(holdings, (other) => groupKind(other) === kindDefinedBy(live));
    if (user) return `the set ${user} has objects of its kind`;
    if (!run.pruneCrds) return 'deleting a CRD deletes every object of its kind, and takes --prune-crds';
  }
  return undefined;
}

async function pruneOne(run: Run, holdings: Holdings, member: Member, client: ResourceClient): Promise<Pruning> {
  const { set, signal, dryRun } = run;
  const live = await client.find(member.name, { signal });
  if (!live) return { member, settled: true };
  const { apiVersion, kind, metadata } = live;
  const { name, namespace, uid, resourceVersion } = metadata;

  const foreign = whyNotOwned(set, member, live);
  if (foreign) return kept(member, foreign, true);
  const heir = otherSetOf(set, live);
  if (heir) {
    // Applying no fields gives up ours, which would otherwise contest the other set's next change.
    const nothing = { apiVersion, kind, metadata: { name, namespace, uid, resourceVersion } };
    await client.apply(nothing, { fieldManager: managerOf(set), dryRun, signal });
    return kept(member, `the set ${heir} applies it now`, true);
  }
  const needed = whyNeeded(run, holdings, member, live);
  if (needed) return kept(member, needed);

  // The version ties the deletion to the state whose ownership was just checked.
  await client.delete(name, {
    preconditions: { uid, resourceVersion },
    propagationPolicy: 'Background',
    dryRun,
    signal,
  });
  return { member, result: { ...idOf(member), apiVersion, action: 'pruned', uid }, settled: true };
}

async function announce({ registry, set, fence }: Run, members: Member[], release: number): Promise<void> {
  const earlier = Object.entries((await registry.notes.get<object>(prunedNote(set))) ?? {});
  const coming = members.flatMap(({ uid }) => (uid ? [[uid, release]] : []));
  await registry.notes.set(prunedNote(set), Object.fromEntries([...earlier, ...coming].slice(-MOST_REMEMBERED)), {
    fence,
  });
}

/** Deletes those of `candidates` that the set still owns and nothing needs, and waits until they are gone. */
export async function prune(run: Run, release: Release, candidates: readonly Member[]): Promise<Pruning[]> {
  const { registry, clients, set, signal } = run;
  const served = await servedKinds(clients, signal);
  const others = [...(await readSets(registry, signal))].filter(([name]) => name !== set);
  const holdings: Holdings = [
    [set, release.objects],
    ...others.map(([name, { objects }]): Holdings[0] => [name, objects]),
  ];

  async function attempt(run: Run, member: Member): Promise<Pruning> {
    // The version that it was applied at may be served no longer.
    const type = served.get(groupKind(member)) ?? { apiVersion: member.apiVersion, kind: member.kind };
    for (let attempts = 1; ; attempts++) {
      try {
        return await pruneOne(run, holdings, member, clients.dynamic().resource(type, member.namespace));
      } catch (error) {
        if (hasCode(error, 'NOT_FOUND')) return { member, settled: true };
        if (hasCode(error, 'CONFLICT') && attempts < MOST_ATTEMPTS) continue;
        return {
          member,
          result: { ...idOf(member), action: 'failed', error: failureOf(member, error, signal) },
          settled: false,
        };
      }
    }
  }

  const pruned = (all: Pruning[]): ObjectResult[] =>
    all.flatMap(({ result }) => (result?.action === 'pruned' ? result : []));
  const stages = inStages(candidates).reverse();
  const previews = await mapConcurrently(stages.flat(), (member) => attempt({ ...run, dryRun: true }, member));
  if (run.dryRun) return previews;

  await announce(run, pruned(previews), release.release);
  const deadline = performance.now() + run.timeout;
  const outcomes: Pruning[][] = [];
  for (const stage of stages) {
    const done = await mapConcurrently(stage, (member) => attempt(run, member));
    await awaitDeleted(run, pruned(done), Math.max(0, deadline - performance.now()));
    outcomes.push(done.map((each) => (each.result?.error ? { ...each, settled: false } : each)));
  }
  return outcomes.flat();
}
