import { type AwaitedResource, createWaiter, deletionWait, readinessWait, type WaitResult } from '../../k8s/index.ts';
import { apiVersionOf } from '../../k8s/objects.ts';
import { reportable } from './failures.ts';
import { describeObjectId, identityOf, objectIdOf } from './identity.ts';
import type { ClusterRun } from './run.ts';
import type { ObjectFailure, ObjectResult } from './types.ts';

type Goal = 'ready' | 'deleted';

function identityOfAwaited(resource: AwaitedResource): string {
  return identityOf({ ...resource, apiVersion: apiVersionOf(resource) });
}

function unwatched(result: ObjectResult, goal: Goal, { code, message }: ObjectFailure): ObjectFailure {
  const done =
    goal === 'ready'
      ? `${describeObjectId(result)} was applied`
      : `The deletion of ${describeObjectId(result)} has begun`;
  return { code, message: `${done}, but could not be awaited: ${message}` };
}

/** Waits on the objects together, and notes on each result how its wait ended. */
async function awaitAll(run: ClusterRun, results: ObjectResult[], goal: Goal, timeout: number): Promise<void> {
  const byIdentity = new Map(results.map((result) => [identityOf(result), result]));
  const latest = new Map<ObjectResult, WaitResult>();
  let broken: ObjectFailure | undefined;
  try {
    await createWaiter(run.clients).wait({
      resources: results.map(({ apiVersion, kind, ...location }) => ({ type: { apiVersion, kind }, ...location })),
      condition: goal === 'ready' ? readinessWait() : deletionWait(),
      // The wait goes on after a failure, because the set must remember every object whose deletion hangs.
      options: { timeout, allowFailure: goal === 'deleted' },
      signal: run.signal,
      onProgress: (progress) => {
        const result = byIdentity.get(identityOfAwaited(progress.resource));
        if (!result) return;
        latest.set(result, progress);
        const met = progress.state === 'met';
        run.onProgress?.({ type: 'waiting', for: goal, object: objectIdOf(result), met, message: progress.detail });
      },
    });
  } catch (error) {
    // The cluster has been changed by now, so even a wait that is forbidden must end in a report.
    const { code, message } = reportable(error, run.signal);
    if (![...latest.values()].some((seen) => seen.error === error)) broken = { code, message };
  }
  for (const result of results) {
    const { state, error: own } = latest.get(result) ?? {};
    const error = own ?? (broken && state !== 'met' ? unwatched(result, goal, broken) : undefined);
    if (goal === 'ready') result.ready = state === 'met';
    if (error) result.error = { code: error.code, message: error.message };
    if (error && goal === 'deleted') result.action = 'failed';
  }
}

/** Waits until all are ready or one fails, and sets `ready` and `error` on the results. */
export function awaitReady(run: ClusterRun, results: ObjectResult[]): Promise<void> {
  const applied = results.filter(({ action }) => action !== 'skipped');
  return awaitAll(run, applied, 'ready', run.timeout);
}

/** Waits until all are gone, and turns the result of any that stays into a failure. */
export function awaitDeleted(run: ClusterRun, results: ObjectResult[], timeout: number): Promise<void> {
  return awaitAll(run, results, 'deleted', timeout);
}
