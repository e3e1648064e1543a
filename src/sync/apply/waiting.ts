import { AnnalsError } from '../../errors/index.ts';
import { type AwaitedResource, createWaiter, deletionWait, readinessWait, type WaitResult } from '../../k8s/index.ts';
import { apiVersionOf } from '../../k8s/objects.ts';
import { identityOf, idOf } from './identity.ts';
import type { Run } from './run.ts';
import type { ObjectResult } from './types.ts';

function identityOfAwaited(resource: AwaitedResource): string {
  return identityOf({ ...resource, apiVersion: apiVersionOf(resource) });
}

/** Waits on the objects together, and notes on each result how its wait ended. */
async function awaitAll(run: Run, results: ObjectResult[], goal: 'ready' | 'deleted', timeout: number): Promise<void> {
  const byIdentity = new Map(results.map((result) => [identityOf(result), result]));
  const latest = new Map<ObjectResult, WaitResult>();
  try {
    await createWaiter(run.clients).wait({
      resources: results.map(({ apiVersion, kind, ...location }) => ({ type: { apiVersion, kind }, ...location })),
      condition: goal === 'ready' ? readinessWait() : deletionWait(),
      // Every deletion that hangs must be known, so that the set remembers it.
      options: { timeout, allowFailure: goal === 'deleted' },
      signal: run.signal,
      onProgress: (progress) => {
        const result = byIdentity.get(identityOfAwaited(progress.resource));
        if (!result) return;
        latest.set(result, progress);
        const met = progress.state === 'met';
        run.onProgress?.({ type: 'waiting', for: goal, object: idOf(result), met, message: progress.detail });
      },
    });
  } catch (error) {
    if (!(error instanceof AnnalsError) || ![...latest.values()].some((seen) => seen.error === error)) throw error;
  }
  for (const result of results) {
    const { state, error } = latest.get(result) ?? {};
    if (goal === 'ready') result.ready = state === 'met';
    if (error) result.error = { code: error.code, message: error.message };
    if (error && goal === 'deleted') result.action = 'failed';
  }
}

/** Waits until all are ready or one fails, and sets `ready` and `error` on the results. */
export function awaitReady(run: Run, results: ObjectResult[]): Promise<void> {
  const applied = results.filter(({ action }) => action !== 'skipped');
  return awaitAll(run, applied, 'ready', run.timeout);
}

/** Waits until all are gone, and turns the result of any that stays into a failure. */
export function awaitDeleted(run: Run, results: ObjectResult[], timeout: number): Promise<void> {
  return awaitAll(run, results, 'deleted', timeout);
}
