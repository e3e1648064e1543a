import { abortable, after, childOf } from '../../async/index.ts';
import { AnnalsError } from '../../errors/index.ts';
import { deletionWait } from './conditions.ts';
import { StatusFailedError, WaitSkippedError, WaitTimeoutError } from './errors.ts';
import type { Observer } from './observer.ts';
import type { AwaitedResource, Verdict, WaitOptions, WaitRequest, WaitResult } from './types.ts';

const DEFAULT_TIMEOUT = 2 * 3_600_000;
const EXPIRED = Symbol('expired');

/** What the waits of one request share. */
export interface WaitRun {
  request: WaitRequest;
  began: number;
  signal: AbortSignal;
  report(result: WaitResult): void;
}

/** The options for one object. Each comes from the object's own options, else the request's, else the defaults. */
export function waitOptionsFor({ options, resourceOptions }: WaitRequest, uid?: string): Required<WaitOptions> {
  const own = uid === undefined ? undefined : resourceOptions?.[uid];
  const timeout = own?.timeout ?? options?.timeout ?? DEFAULT_TIMEOUT;
  if (!(timeout >= 0)) throw new AnnalsError('INVALID', `A timeout must be 0 or more milliseconds, not ${timeout}.`);
  return { timeout, allowFailure: own?.allowFailure ?? options?.allowFailure ?? false };
}

function toVerdict(answer: boolean | Verdict, exists: boolean): Required<Verdict> {
  const verdict: Verdict = answer && answer !== true ? answer : { state: answer ? 'met' : 'pending' };
  const unmet = exists ? 'the condition is not met' : 'it does not exist';
  return { state: verdict.state, detail: verdict.detail ?? (verdict.state === 'met' ? 'the condition is met' : unmet) };
}

function settle(result: WaitResult): WaitResult {
  if (result.state === 'failed') return { ...result, error: new StatusFailedError(result) };
  return result.state === 'skipped' ? { ...result, error: new WaitSkippedError(result) } : result;
}

/** Follows one object until its condition is decided or its time is up. It rejects only for other errors. */
export async function awaitOne(run: WaitRun, observer: Observer, target: AwaitedResource): Promise<WaitResult> {
  const { condition = deletionWait() } = run.request;
  const scope = childOf(run.signal);
  const { signal } = scope;
  let options = waitOptionsFor(run.request, target.uid);
  let last: WaitResult = { resource: target, state: 'pending', detail: 'nothing yet' };
  let outage: AnnalsError | undefined;
  const startClock = (): (() => void) =>
    after(Math.max(0, run.began + (options.timeout || Infinity) - performance.now()), () => scope.abort(EXPIRED));
  let stopClock = startClock();
  try {
    for await (const observation of observer.follow(target.name, signal)) {
      outage = 'outage' in observation ? observation.outage : undefined;
      if (outage && options.timeout === 0) throw outage;
      if ('outage' in observation) continue;
      const { object } = observation;
      let { resource } = last;
      if (object && resource.uid === undefined) {
        // The first object seen under the name is the awaited one.
        resource = { ...resource, uid: object.metadata.uid };
        options = waitOptionsFor(run.request, resource.uid);
        stopClock();
        stopClock = startClock();
      }
      const deleted = resource.uid !== object?.metadata.uid;
      const answer = Promise.resolve(condition(object, { resource, deleted, options, signal }));
      const { state, detail } = toVerdict(await abortable(answer, signal), object !== undefined);
      const changed = detail !== last.detail;
      last = { resource, state, detail, object: object ?? last.object };
      if (state !== 'pending') return settle(last);
      if (changed) run.report(last);
      if (options.timeout === 0) break;
    }
  } catch (error) {
    if (error !== EXPIRED) throw error;
  } finally {
    stopClock();
    scope.abort();
  }
  return { ...last, state: 'timeout', error: new WaitTimeoutError(last, options.timeout, outage) };
}
