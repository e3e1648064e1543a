import { retry } from '../../async/index.ts';
import { hasCode } from '../../errors/index.ts';
import type { ResourceClient, Stored } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { managerOfSet, prunedNote } from './attribution.ts';
import { failureOf } from './failures.ts';
import { describeObjectId, identityOf, isCrd, isNamespace, kindDefinedBy, objectIdOf } from './identity.ts';
import { inStages, mapConcurrently } from './order.ts';
import { otherSetOf, whyNotOwned } from './ownership.ts';
import { whyClaimsProtect, whyProtected, whyTooWide } from './protection.ts';
import { readSets, type Release, type SetMember } from './releases.ts';
import type { ApplyRun } from './run.ts';
import { servedKinds } from './targets.ts';
import type { ObjectAction, ObjectResult } from './types.ts';
import { awaitDeleted } from './waiting.ts';

const MOST_ATTEMPTS = 8;
/** How many of a set's latest deletions are remembered for the mirror. This many fit into one note. */
const MOST_REMEMBERED = 2500;

/** Why leftovers stay after a failure. */
export const AFTER_FAILURE = 'nothing is pruned while another object fails';

/** What became of a leftover, which is an object that has left the set. Once `settled`, the set forgets the object. */
export interface Pruning {
  member: SetMember;
  /** Absent for an object that was gone already. */
  result?: ObjectResult;
  settled: boolean;
}

/** A leftover that stays in the cluster. */
export function kept(member: SetMember, note: string, settled = false): Pruning {
  return { member, result: { ...objectIdOf(member), action: 'kept', uid: member.uid, note }, settled };
}

/** The objects that pruning must not delete, even indirectly. */
interface Needs {
  /** The current release of each set. The set that is being pruned comes first. */
  sets: [name: string, release: Release][];
  /** Leftovers that are reported as kept. */
  kept: SetMember[];
}

function findSet({ sets }: Needs, matches: (member: SetMember) => boolean): string | undefined {
  return sets.find(([, { objects }]) => objects.some(matches))?.[0];
}

/** Why a Namespace or a CRD, whose deletion takes other objects with it, must stay for now. */
function whyNeeded(run: ApplyRun, needs: Needs, member: SetMember, live: Stored): string | undefined {
  if (!isNamespace(member) && !isCrd(member)) return undefined;
  const goesWithIt = (other: SetMember): boolean =>
    isCrd(member) ? groupKind(other) === kindDefinedBy(live) : other.namespace === member.name;
  const user = findSet(needs, goesWithIt);
  if (user) return `the set ${user} has objects ${isCrd(member) ? 'of its kind' : 'in it'}`;
  const flag = whyTooWide(run, member);
  if (flag) return flag;
  const survivor = needs.kept.find(goesWithIt);
  return survivor && `${describeObjectId(survivor)} would go with it`;
}

async function pruneOne(run: ApplyRun, needs: Needs, member: SetMember, client: ResourceClient): Promise<Pruning> {
  const { set, signal, dryRun } = run;
  const live = await client.find(member.name, { signal });
  if (!live) return { member, settled: true };
  const { apiVersion, kind, metadata } = live;
  const { name, namespace, uid, resourceVersion } = metadata;

  const listedBy = findSet(
    needs,
    (other) => other.name === name && (other.uid === uid || identityOf(other) === identityOf(member)),
  );
  // The set still has this object under another id, as happens when its kind turns out to be cluster-scoped.
  if (listedBy === set) return { member, settled: true };
  const foreign = whyNotOwned(set, member, live);
  if (foreign) return kept(member, foreign, true);
  const otherSet = otherSetOf(set, live);
  if (otherSet) {
    // Applying an empty object gives up our fields, which would otherwise conflict with the other set's next change.
    const nothing = { apiVersion, kind, metadata: { name, namespace, uid, resourceVersion } };
    await client.apply(nothing, { fieldManager: managerOfSet(set), dryRun, signal });
    return kept(member, `the set ${otherSet} applies it now`, true);
  }
  const needed = listedBy
    ? `the set ${listedBy} holds it`
    : (whyProtected(run, live) ?? whyNeeded(run, needs, member, live) ?? (await whyClaimsProtect(run, live)));
  if (needed) return kept(member, needed);

  // The version ties the deletion to the state whose ownership was just checked.
  await client.delete(name, {
    preconditions: { uid, resourceVersion },
    propagationPolicy: 'Background',
    dryRun,
    signal,
  });
  return { member, result: { ...objectIdOf(member), apiVersion, action: 'pruned', uid }, settled: true };
}

async function announce({ registry, set, fence }: ApplyRun, members: SetMember[], release: number): Promise<void> {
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
  run: ApplyRun,
  release: Release,
  candidates: readonly SetMember[],
  spared: readonly Pruning[],
): Promise<Pruning[]> {
  const { registry, clients, set, signal } = run;
  const served = await servedKinds(clients, signal);
  const others = [...(await readSets(registry, signal))].filter(([name]) => name !== set);
  const sets: Needs['sets'] = [[set, release], ...others];

  async function attempt(run: ApplyRun, needs: Needs, member: SetMember): Promise<Pruning> {
    // The cluster may no longer serve the API version at which the object was applied.
    const type = served.get(groupKind(member)) ?? { apiVersion: member.apiVersion, kind: member.kind };
    try {
      return await retry(() => pruneOne(run, needs, member, clients.dynamic().resource(type, member.namespace)), {
        when: (error, failures) => hasCode(error, 'CONFLICT') && failures < MOST_ATTEMPTS,
        delays: [0, 0],
      });
    } catch (error) {
      if (hasCode(error, 'NOT_FOUND')) return { member, settled: true };
      const result: ObjectResult = { ...objectIdOf(member), action: 'failed', error: failureOf(member, error, signal) };
      return { member, result, settled: false };
    }
  }

  async function sweep(run: ApplyRun): Promise<Pruning[]> {
    const deadline = performance.now() + run.timeout;
    let outcomes: Pruning[] = [];
    for (const stage of inStages(candidates).reverse()) {
      // An object that was not deleted may need the rest, as a custom resource's finalizer needs its operator.
      const halted = outcomes.some(({ result }) => result?.error);
      const needs = { sets, kept: resultsOf([...spared, ...outcomes], 'kept') };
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
