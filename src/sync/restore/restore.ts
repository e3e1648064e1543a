import { AnnalsError } from '../../errors/index.ts';
import type { ClientSet } from '../../k8s/index.ts';
import type { Registry } from '../../store/index.ts';
import { isNamespace } from '../apply/identity.ts';
import { mapConcurrently } from '../apply/order.ts';
import { Prerequisites } from '../apply/prerequisites.ts';
import { AFTER_FAILURE } from '../apply/prune.ts';
import { ruleFor } from '../apply/rule.ts';
import { DEFAULT_TIMEOUT } from '../apply/run.ts';
import { whoAmI } from '../apply/user.ts';
import { awaitDeleted, awaitReady } from '../apply/waiting.ts';
import { bindCluster } from '../cluster-binding.ts';
import { Credit } from './credit.ts';
import { deleteExtra, planExtras } from './extras.ts';
import { isPlainAccount } from './makers.ts';
import { type Past, readPast } from './past.ts';
import { refuseDoubtful, timeOf } from './point.ts';
import type { RestoreRun } from './run.ts';
import { planStep, type Step, writeStep } from './steps.ts';
import type { RestoredObject, RestoreObjectsOptions, RestoreObjectsResult } from './types.ts';

const LONGEST_REASON = 1024;

function reportOf({ rev, dryRun = false }: RestoreRun, past: Past, objects: RestoredObject[]): RestoreObjectsResult {
  const { invalid, unrecorded = [] } = past.summary;
  // A namespace that was deleted has also lost whatever was not recorded in it.
  const isPartial = unrecorded.length > 0 && objects.some((each) => isNamespace(each) && each.action === 'created');
  return {
    to: rev,
    dryRun,
    ok: !isPartial && invalid.length === 0 && objects.every(({ error, lost }) => !error && !lost),
    objects,
    leftToControllers: Object.fromEntries([...past.made].map(([kind, { count }]) => [kind, count])),
    unreadable: invalid.map(({ key, error }) => ({ key, error })),
    unrecorded,
    unmirrored: past.unmirrored,
  };
}

function nothingToRestore({ rev }: RestoreRun, { made }: Past): AnnalsError {
  const [[kind, { by }] = [undefined, {}]] = made;
  if (!kind) return new AnnalsError('NOT_FOUND', `The selection has no mirrored object, at revision ${rev} or now.`);
  const advice = by === 'the cluster' ? '' : ' Restore the workload or the resource that it comes from.';
  return new AnnalsError('REFUSED', `A ${kind} like this is made by ${by}, and is not put back by itself.${advice}`);
}

async function planAll(run: RestoreRun, { stages }: Past): Promise<Step[][]> {
  const prerequisites = new Prerequisites();
  const total = stages.flat().length;
  const planned: Step[][] = [];
  let done = 0;
  for (const stage of stages) {
    const steps = await mapConcurrently(stage, async (one) => {
      const step = await planStep(run, one, prerequisites);
      run.onProgress?.({ type: 'planned', done: ++done, total });
      return step;
    });
    planned.push(steps.filter(({ one, result }) => result.action !== 'unchanged' || !isPlainAccount(one.object)));
  }
  return planned;
}

async function carryOut(
  run: RestoreRun,
  stages: Step[][],
  extras: Step[][],
  credit: Credit,
): Promise<RestoredObject[]> {
  const results: RestoredObject[] = [];
  const isOk = (): boolean => results.every(({ error }) => !error);
  const runStage = async (stage: Step[], work: typeof writeStep): Promise<RestoredObject[]> => {
    const done = await mapConcurrently(stage, async (step) => {
      const result = await work(run, step, credit);
      run.onProgress?.({ type: 'object', result });
      return result;
    }).finally(() => credit.store());
    results.push(...done);
    return done;
  };
  for (const stage of stages) await runStage(stage, writeStep);
  if (run.wait && isOk()) await awaitReady(run, results);
  for (const stage of extras) {
    const spared = ({ result }: Step): RestoredObject =>
      result.action === 'pruned' ? { ...result, action: 'kept', note: AFTER_FAILURE } : result;
    const done = await runStage(isOk() ? stage : stage.map((step) => ({ ...step, result: spared(step) })), deleteExtra);
    const deleted = done.filter(({ action }) => action === 'pruned');
    await awaitDeleted(run, deleted, run.timeout);
  }
  return results;
}

/**
 * Puts mirrored objects back in their cluster, as they were at an earlier point.
 *
 * The wrong cluster, or a point inside a gap, makes the call reject before anything is written. If an object fails or
 * cannot be brought back, the others are still restored, and the result's `ok` is false. After an interruption, the same
 * call does what is left.
 */
export async function restore(
  registry: Registry,
  clients: ClientSet,
  options: RestoreObjectsOptions,
): Promise<RestoreObjectsResult> {
  const { selection, to, reason, signal, timeout = DEFAULT_TIMEOUT } = options;
  if (to === undefined) throw new AnnalsError('INVALID', 'Say which revision or time to restore to.');
  if (reason !== undefined && reason.length > LONGEST_REASON) {
    throw new AnnalsError('INVALID', `A reason may have up to ${LONGEST_REASON} characters.`);
  }
  await bindCluster(registry, clients, { checkOnly: true, signal });
  const { rev } = await registry.resolve({ ...(to instanceof Date ? { at: to } : { rev: to }), signal });
  const [at, rule] = [await timeOf(registry, to, signal), await ruleFor({ registry, signal }, undefined)];
  const where = options.kind ? [`kind=${options.kind}`] : [];
  const run: RestoreRun = { ...options, where, registry, clients, timeout, rule, rev, at, created: new Map() };
  const past = await readPast(registry, selection, { rev, where, signal });
  if (!options.force) await refuseDoubtful(registry, selection, past, { at, signal });

  const [stages, extras] = [await planAll(run, past), await planExtras(run, past)];
  const plan = reportOf(
    run,
    past,
    [...stages, ...extras].flat().map(({ result }) => result),
  );
  if (past.stages.length + plan.objects.length + plan.unreadable.length === 0) throw nothingToRestore(run, past);
  await options.onPlan?.(plan);
  if (options.dryRun) return plan;

  // A registry that may not be written should fail now, and not once the cluster has been changed.
  await registry.internals.requests.open({ signal });
  const user = (await whoAmI(run)) ?? registry.internals.actor;
  const credit = new Credit(registry, user, `restore to revision ${rev}${reason ? `: ${reason}` : ''}`);
  return reportOf(run, past, await carryOut(run, stages, extras, credit));
}
