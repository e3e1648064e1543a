import { retry } from '../../async/index.ts';
import { hasCode } from '../../errors/index.ts';
import type { Stored } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { anyHomeOf } from '../../kinds/index.ts';
import { stampingSets } from '../apply/attribution.ts';
import { describeObjectId, identityOf, isCrd, isNamespace, kindDefinedBy, objectIdOf } from '../apply/identity.ts';
import { mapConcurrently } from '../apply/order.ts';
import { whyClaimsProtect, whyProtected, whyTooWide } from '../apply/protection.ts';
import { clientFor } from '../apply/requests.ts';
import type { Credit } from './credit.ts';
import { deployerOf, isDefaultAccount, makerOf } from './makers.ts';
import { type Past, type PastObject, readPast } from './past.ts';
import type { RestoreRun } from './run.ts';
import { failed, findLive, refuseChanged, type Step } from './steps.ts';
import type { RestoredObject } from './types.ts';

// An extra is an object of the selection that was made after the point to return to.

/** A time of creation is cut down to a whole second, and comes from another clock. */
const SLACK_MS = 2000;
const MOST_ATTEMPTS = 8;

async function whyKept(
  run: RestoreRun,
  one: PastObject,
  live: Stored,
  kept: PastObject[],
): Promise<string | undefined> {
  if (!run.prune) return 'it was made since; --prune deletes it';
  const [set] = stampingSets(live);
  if (set) return `it was made since, but the set ${set} holds it`;
  const goesWithIt = (other: PastObject): boolean =>
    isCrd(one) ? groupKind(other) === kindDefinedBy(live) : isNamespace(one) && other.namespace === one.name;
  const survivor = kept.find(goesWithIt);
  return (
    whyProtected(run, live) ??
    whyTooWide(run, one) ??
    (survivor ? `${describeObjectId(survivor)} would go with it` : await whyClaimsProtect(run, live))
  );
}

/** Finds the extras, and decides which are deleted. Their stages are in the order of deleting. */
export async function planExtras(run: RestoreRun, past: Past): Promise<Step[][]> {
  const { registry, selection, where, at, signal } = run;
  const unread = new Set(past.summary.invalid.map(({ key }) => key));
  // An older object without a record was not recorded then.
  const isNew = (one: PastObject): boolean =>
    !past.present.has(identityOf(one)) &&
    !unread.has(one.key) &&
    !past.summary.unrecorded?.some(({ path }) => `${one.key}/`.startsWith(`${path}/`)) &&
    Date.parse(one.object.metadata.creationTimestamp ?? '') > at.getTime() - SLACK_MS &&
    groupKind(one) !== 'Node' &&
    !isDefaultAccount(one.object);
  const kept: PastObject[] = [];
  const plan = async (one: PastObject): Promise<Step[]> => {
    const homes = anyHomeOf(one.key);
    // It may have been filed under another Service then, and so outside the selection.
    if (homes && (await registry.list(homes, { rev: run.rev, limit: 1, signal })).items.length > 0) return [];
    const live = await findLive(run, one);
    if (!live || live.metadata.deletionTimestamp || makerOf(live)) return [];
    const note = await whyKept(run, one, live, kept);
    if (note) kept.push(one);
    const managedBy = note ? undefined : deployerOf(live);
    const outcome = note
      ? ({ action: 'kept', note } as const)
      : ({ action: 'pruned', ...(managedBy && { managedBy }) } as const);
    return [{ one, live, result: { ...objectIdOf(one), key: one.key, uid: live.metadata.uid, ...outcome } }];
  };
  const stages: Step[][] = [];
  for (const stage of (await readPast(registry, selection, { where, signal })).stages.reverse()) {
    const steps = await mapConcurrently(stage.filter(isNew), (one) =>
      plan(one).catch((error: unknown) => [{ one, result: failed(run, one, error) }]),
    );
    stages.push(steps.flat());
  }
  return stages;
}

async function deleteOnce(run: RestoreRun, step: Step, credit: Credit): Promise<void> {
  const { one } = step;
  const live = await findLive(run, one);
  if (!live || live.metadata.deletionTimestamp) return;
  refuseChanged(run, step, live);
  const { uid, resourceVersion } = live.metadata;
  await credit.track(one.key, 'delete', async () => {
    const preconditions = { uid, resourceVersion };
    await clientFor(run, one).delete(one.name, { preconditions, propagationPolicy: 'Background', signal: run.signal });
    return { object: live };
  });
}

/** Deletes an extra, if the plan says so. */
export async function deleteExtra(run: RestoreRun, step: Step, credit: Credit): Promise<RestoredObject> {
  if (step.result.action !== 'pruned') return step.result;
  try {
    await retry(() => deleteOnce(run, step, credit), {
      when: (error, failures) => hasCode(error, 'CONFLICT', 'NOT_FOUND') && failures < MOST_ATTEMPTS,
      delays: [0, 0],
    });
    return { ...step.result };
  } catch (error) {
    return failed(run, step.one, error);
  }
}
