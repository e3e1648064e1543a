import { isDeepStrictEqual } from 'node:util';
import { sleep } from '../../async/index.ts';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import { type ClientSet, isTransient } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import type { Registry } from '../../store/index.ts';
import { bindCluster } from '../cluster-binding.ts';
import { Convergence } from './converge.ts';
import { failureOf } from './failures.ts';
import { identityOf, objectIdOf } from './identity.ts';
import { mapConcurrently } from './order.ts';
import { keptNote, planObject, WithheldError } from './plan.ts';
import { withOutcomes } from './publish.ts';
import { noSuchSet, readRelease, readSets } from './releases.ts';
import { ruleFor } from './rule.ts';
import { type ApplyRun, checkSetName, withSetLock } from './run.ts';
import { LEFT_ALONE } from './secrets.ts';
import { loadTargets, saveRelease } from './storage.ts';
import type { Target } from './targets.ts';
import type { FieldChange, ObjectFailure, ObjectId, ReleaseOptions } from './types.ts';

/** Options of `reconcile`. */
export interface ReconcileOptions extends Pick<ReleaseOptions, 'timeout' | 'reason' | 'actor' | 'signal'> {
  /** Default: every stored set. */
  sets?: readonly string[];
  /** Undo the drift, taking each drifted field back from whoever changed it. */
  fix?: boolean;
}

/** How one object compares with its stored manifest. */
export interface ObjectDrift extends ObjectId {
  /** With `unknown`, `error` says why the comparison failed. `skipped` is a Secret whose values are unavailable. */
  state: 'in-sync' | 'drifted' | 'missing' | 'skipped' | 'unknown';
  /** `before` is what the cluster has, `after` what the set wants. */
  changes?: FieldChange[];
  fixed?: true;
  note?: string;
  error?: ObjectFailure;
}

/** How the cluster compares with one set. */
export interface SetDrift {
  set: string;
  release: number;
  objects: ObjectDrift[];
  /** The set's manifests could not be read. */
  error?: ObjectFailure;
}

/** What `reconcile` returns. */
export interface ReconcileResult {
  /** Everything could be compared, and no drift remains. */
  ok: boolean;
  sets: SetDrift[];
}

const FINISHED = 'it is gone, as its ttlSecondsAfterFinished allows';
const NEVER_APPLIED: ObjectFailure = {
  code: 'CONFLICT',
  message: 'The set has never applied this object, so it is left as it is. Apply the set again to see why.',
};

/** Whether this is a Job that the cluster deletes once it has finished. Creating it again would run it twice. */
function removesItself(target: Target): boolean {
  const spec = target.object?.spec as { ttlSecondsAfterFinished?: number } | undefined;
  return groupKind(target) === 'Job.batch' && spec?.ttlSecondsAfterFinished !== undefined;
}

async function compare(run: ApplyRun, target: Target, release: number, wasApplied: boolean): Promise<ObjectDrift> {
  const { object } = target;
  const id = objectIdOf(target);
  if (!object) return { ...id, state: 'skipped', note: LEFT_ALONE };
  try {
    const plan = await planObject(run, { ...target, object }, release);
    const [{ action, changes }, note] = [plan, keptNote(plan, 'are not compared')];
    if (action === 'created' && wasApplied && removesItself(target)) return { ...id, state: 'in-sync', note: FINISHED };
    if (action === 'created') return { ...id, state: 'missing' };
    return {
      ...id,
      ...(changes.length > 0 ? { state: 'drifted', changes } : { state: 'in-sync' }),
      ...(note && { note }),
    };
  } catch (error) {
    if (error instanceof WithheldError)
      return { ...id, state: error.exists ? 'drifted' : 'missing', note: error.message };
    // The object's namespace or CRD is gone too.
    if (hasCode(error, 'NOT_FOUND')) return { ...id, state: 'missing', note: error.message };
    return { ...id, state: 'unknown', error: failureOf(target, error, run.signal) };
  }
}

function hasDrifted({ state }: ObjectDrift): boolean {
  return state === 'drifted' || state === 'missing';
}

/** Resolves with undefined if there is no such set. */
async function reconcileSet(baseRun: ApplyRun): Promise<SetDrift | undefined> {
  const { registry, set, signal } = baseRun;
  const current = await readRelease(registry, set, { signal });
  if (!current) return undefined;
  const { release } = current;
  const run = { ...baseRun, isReconciling: true, rule: await ruleFor(baseRun, current.credentials) };
  let targets: Target[];
  try {
    targets = await loadTargets(run, current);
  } catch (error) {
    if (!hasCode(error, 'HISTORY_GONE', 'CORRUPT', 'INVALID')) throw error;
    return { set, release, objects: [], error: { code: error.code, message: error.message } };
  }
  const applied = new Set(current.objects.filter(({ uid }) => uid).map(identityOf));
  const found = await mapConcurrently(targets, async (target) => ({
    target,
    drift: await compare(run, target, release, applied.has(identityOf(target))),
  }));
  if (run.dryRun) return { set, release, objects: found.map(({ drift }) => drift) };

  // A fix takes fields by force, so it must skip an object that the cluster never let this set apply.
  const isForeign = (drift: ObjectDrift): boolean => drift.state === 'drifted' && !applied.has(identityOf(drift));
  const drifted = found.filter(({ drift }) => hasDrifted(drift) && !isForeign(drift)).map(({ target }) => target);
  const convergence = new Convergence(run, drifted, release);
  await convergence.plan();
  await convergence.apply();
  const updated = withOutcomes(current, convergence.results.values());
  // Pruning identifies objects by UID, and an object that was created again has a new UID.
  if (!isDeepStrictEqual(updated, current)) await saveRelease(run, updated);
  const objects = found.map(({ target, drift }): ObjectDrift => {
    const result = convergence.results.get(target);
    if (!result) return isForeign(drift) ? { ...drift, error: NEVER_APPLIED } : drift;
    return result.error
      ? { ...drift, error: result.error }
      : { ...drift, note: result.action === 'created' ? undefined : drift.note, fixed: true };
  });
  return { set, release, objects };
}

/**
 * Compares the cluster with the stored sets. Drift is a missing object, or a manifest's field that has another value.
 * Fields that others have added are not drift. Nothing is written without `fix`, and even a fix never deletes an object
 * or makes a release.
 */
export async function reconcile(
  registry: Registry,
  clients: ClientSet,
  options: ReconcileOptions = {},
): Promise<ReconcileResult> {
  const { signal, fix } = options;
  options.sets?.forEach(checkSetName);
  await bindCluster(registry, clients, { checkOnly: true, signal });
  const sets: SetDrift[] = [];
  for (const set of options.sets ?? (await readSets(registry, signal)).keys()) {
    const settings = { ...options, set, forceConflicts: true };
    const seen = await withSetLock(registry, clients, { ...settings, dryRun: true }, reconcileSet);
    // The fix compares again while it holds the set's lock, so that it never undoes an apply that is under way.
    const outcome =
      fix && seen?.objects.some(hasDrifted) ? await withSetLock(registry, clients, settings, reconcileSet) : seen;
    // A set that the caller did not name may have been deleted since the sets were listed.
    if (outcome) sets.push(outcome);
    else if (options.sets) throw noSuchSet(set);
  }
  const settled = (drift: ObjectDrift): boolean => !drift.error && (!hasDrifted(drift) || drift.fixed === true);
  return { ok: sets.every(({ error, objects }) => !error && objects.every(settled)), sets };
}

/**
 * Reconciles again and again, `interval` milliseconds apart (default 30,000), until the signal aborts or the consumer
 * stops. If etcd or the cluster is unavailable, the round's error is yielded and the rounds go on.
 */
export async function* reconcileContinuously(
  registry: Registry,
  clients: ClientSet,
  options: ReconcileOptions & { interval?: number } = {},
): AsyncGenerator<ReconcileResult | AnnalsError> {
  const { interval = 30_000, signal } = options;
  if (!(interval > 0)) throw new AnnalsError('INVALID', 'The interval between two rounds must be more than zero.');
  try {
    for (;;) {
      yield await reconcile(registry, clients, options).catch((error: unknown) =>
        isTransient(error) || hasCode(error, 'FENCED', 'OUTCOME_UNKNOWN')
          ? (error as AnnalsError)
          : Promise.reject(error),
      );
      await sleep(interval, signal);
    }
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
}
