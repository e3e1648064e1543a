import { hasCode } from '../../errors/index.ts';
import type { ResourceClient, Stored } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { managerOf, prunedNote } from './attribution.ts';
import { failureOf } from './failures.ts';
import { describe, identityOf, idOf, isCrd, isNamespace, kindDefinedBy } from './identity.ts';
import { inStages, mapConcurrently } from './order.ts';
import { otherSetOf, whyNotOwned } from './ownership.ts';
import { whyClaimsProtect, whyProtected } from './protection.ts';
import { type Member, readSets, type Release } from './releases.ts';
import type { Run } from './run.ts';
import { servedKinds } from './targets.ts';
import type { ObjectAction, ObjectResult } from './types.ts';
import { awaitDeleted } from './waiting.ts';

const MOST_ATTEMPTS = 8;
/** How many of a set's latest deletions stay on record for the mirror. It is what fits into one note. */
const MOST_REMEMBERED = 2500;

/** Why leftovers stay after a failure. */
export const AFTER_FAILURE = 'nothing is pruned while another object fails';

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

/** What must outlive a pruning. */
interface Needs {
  /** The objects that each stored set holds, this release's first. */
  holdings: [set: string, objects: Member[]][];
  /** Leftovers that are reported as kept. */
  kept: Member[];
}

function holderOf({ holdings }: Needs, holds: (member: Member) => boolean): string | undefined {
  return holdings.find(([, objects]) => objects.some(holds))?.[0];
}

/** Why a Namespace or a CRD, whose deletion takes other objects with it, must stay for now. */
function whyNeeded(run: Run, needs: Needs, member: Member, live: Stored): string | undefined {
  if (!isNamespace(member) && !isCrd(member)) return undefined;
  const goesWithIt = (other: Member): boolean =>
    isCrd(member) ? groupKind(other) === kindDefinedBy(live) : other.namespace === member.name;
  const user = holderOf(needs, goesWithIt);
  if (user) return `the set ${user} has objects ${isCrd(member) ? 'of its kind' : 'in it'}`;
  if (isCrd(member) && !run.pruneCrds) return 'deleting a CRD deletes every object of its kind, and takes --prune-crds';
  if (isNamespace(member) && !run.pruneNamespaces) {
    return 'deleting a Namespace deletes all that is in it, and takes --prune-namespaces';
  }
  const survivor = needs.kept.find(goesWithIt);
  return survivor && `${describe(survivor)} would go with it`;
}

async function pruneOne(run: Run, needs: Needs, member: Member, client: ResourceClient): Promise<Pruning> {
  const { set, signal, dryRun } = run;
  const live = await client.find(member.name, { signal });
  if (!live) return { member, settled: true };
  const { apiVersion, kind, metadata } = live;
  const { name, namespace, uid, resourceVersion } = metadata;

  const holder = holderOf(
    needs,
    (other) => other.name === name && (other.uid === uid || identityOf(other) === identityOf(member)),
  );
  // The set still holds it under another name, as when its kind turns out to have no namespaces.
  if (holder === set) return { member, settled: true };
  const foreign = whyNotOwned(set, member, live);
  if (foreign) return kept(member, foreign, true);
  const heir = otherSetOf(set, live);
  if (heir) {
    // Applying no fields gives up ours, which would otherwise contest the other set's next change.
    const nothing = { apiVersion, kind, metadata: { name, namespace, uid, resourceVersion } };
    await client.apply(nothing, { fieldManager: managerOf(set), dryRun, signal });
    return kept(member, `the set ${heir} applies it now`, true);
  }
  const needed = holder
    ? `the set ${holder} holds it`
    : (whyProtected(run, live) ?? whyNeeded(run, needs, member, live) ?? (await whyClaimsProtect(run, live)));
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

function resultsOf(prunings: readonly Pruning[], action: ObjectAction): ObjectResult[] {
  return prunings.flatMap(({ result }) => (result?.action === action ? result : []));
}

/**
 * Deletes those of `candidates` that the set still owns and nothing needs, and waits until they are gone. `spared` are
 * the other leftovers.
 */
export async function prune(
  run: Run,
  release: Release,
  candidates: readonly Member[],
  spared: readonly Pruning[],
): Promise<Pruning[]> {
  const { registry, clients, set, signal } = run;
  const served = await servedKinds(clients, signal);
  const others = [...(await readSets(registry, signal))].filter(([name]) => name !== set);
  const holdings: Needs['holdings'] = [[set, release] as const, ...others].map(([name, { objects }]) => [
    name,
    objects,
  ]);

  async function attempt(run: Run, needs: Needs, member: Member): Promise<Pruning> {
    // The version that it was applied at may be served no longer.
    const type = served.get(groupKind(member)) ?? { apiVersion: member.apiVersion, kind: member.kind };
    for (let attempts = 1; ; attempts++) {
      try {
        return await pruneOne(run, needs, member, clients.dynamic().resource(type, member.namespace));
      } catch (error) {
        if (hasCode(error, 'NOT_FOUND')) return { member, settled: true };
        if (hasCode(error, 'CONFLICT') && attempts < MOST_ATTEMPTS) continue;
        const result: ObjectResult = { ...idOf(member), action: 'failed', error: failureOf(member, error, signal) };
        return { member, result, settled: false };
      }
    }
  }

  async function sweep(run: Run): Promise<Pruning[]> {
    const deadline = performance.now() + run.timeout;
    let outcomes: Pruning[] = [];
    for (const stage of inStages(candidates).reverse()) {
      // What is still there may need the rest: a custom resource's finalizer needs its operator.
      const halted = outcomes.some(({ result }) => result?.error);
      const needs = { holdings, kept: resultsOf([...spared, ...outcomes], 'kept') };
      const done = halted
        ? stage.map((member) => kept(member, AFTER_FAILURE))
        : await mapConcurrently(stage, (member) => attempt(run, needs, member));
      if (!run.dryRun) await awaitDeleted(run, resultsOf(done, 'pruned'), Math.max(0, deadline - performance.now()));
      outcomes = [...outcomes, ...done.map((each) => (each.result?.error ? { ...each, settled: false } : each))];
    }
    return outcomes;
  }

  const previews = await sweep({ ...run, dryRun: true });
  if (run.dryRun) return previews;
  await announce(run, resultsOf(previews, 'pruned'), release.release);
  return sweep(run);
}
