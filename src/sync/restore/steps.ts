import { retry } from '../../async/index.ts';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import { KubeApiError, type Stored, UnknownResourceError } from '../../k8s/index.ts';
import { changesBetween } from '../apply/changes.ts';
import { failureOf, lacksNamespace, refusalOf } from '../apply/failures.ts';
import { describeObjectId, identityOf, objectIdOf } from '../apply/identity.ts';
import type { Prerequisites } from '../apply/prerequisites.ts';
import { clientFor } from '../apply/requests.ts';
import { free } from './claims.ts';
import type { Credit } from './credit.ts';
import { type Draft, draftOf } from './draft.ts';
import { deployerOf, isDefaultAccount, isPlainAccount } from './makers.ts';
import { type PastObject, pathOfVolume } from './past.ts';
import type { RestoreRun } from './run.ts';
import { send } from './send.ts';
import type { RestoredObject } from './types.ts';

const MOST_ATTEMPTS = 8;

/** One object of a restore, with what the plan found. */
export interface Step {
  one: PastObject;
  live?: Stored | undefined;
  result: RestoredObject;
  /** The server could not check it, since it depends on an object that is written earlier. */
  isUnchecked?: boolean;
}

/** The live object. One of a kind that the cluster does not serve is not there. */
export function findLive(run: RestoreRun, one: PastObject): Promise<Stored | undefined> {
  return clientFor(run, one)
    .find(one.name, { signal: run.signal })
    .catch((error: unknown) => (hasCode(error, 'NOT_FOUND') ? undefined : Promise.reject(error)));
}

/** Refuses an object that is not as the plan saw it. A change to its status does not count. */
export function refuseChanged({ rule }: RestoreRun, { one, live: planned }: Step, live: Stored | undefined): void {
  if (planned && live ? changesBetween(planned, live, false, rule).length === 0 : planned === live) return;
  const what = !planned ? 'was created' : live ? 'was changed' : 'was deleted';
  throw new AnnalsError(
    'REFUSED',
    `${describeObjectId(one)} ${what} after the plan was made. Restore again for a new plan.`,
  );
}

export function failed(run: RestoreRun, one: PastObject, cause: unknown, isUpdate = false): RestoredObject {
  const error = failureOf(one, cause, run.signal);
  if (lacksNamespace(cause))
    error.message = `There is no namespace ${one.namespace}. Restore all of it, with -n alone.`;
  if (cause instanceof UnknownResourceError) error.message += ' If its CRD was deleted, first restore crd/NAME.';
  // The server took this object once, so what it refuses now is most likely the change from the live one.
  if (isUpdate && cause instanceof KubeApiError && cause.code === 'INVALID') {
    error.message = `${refusalOf(cause)} If the live object cannot take this change, delete it and restore again.`;
  }
  return { ...objectIdOf(one), key: one.key, action: 'failed', error };
}

function resultOf(
  one: PastObject,
  live: Stored | undefined,
  { notes, lost }: Draft,
  rest: Partial<RestoredObject>,
): RestoredObject {
  const { action = 'skipped' } = rest;
  const note = [...notes, rest.note].filter(Boolean).join('; ') || undefined;
  const managedBy = action === 'created' || action === 'configured' ? deployerOf(live ?? one.object) : undefined;
  const all = { ...objectIdOf(one), key: one.key, action, uid: live?.metadata.uid, ...rest, note, lost, managedBy };
  return Object.fromEntries(
    Object.entries(all).filter(([, value]) => value !== undefined),
  ) as unknown as RestoredObject;
}

async function planOnce(run: RestoreRun, one: PastObject, prerequisites: Prerequisites): Promise<Step> {
  const live = await findLive(run, one);
  if (live?.metadata.deletionTimestamp) {
    throw new AnnalsError('REFUSED', `${describeObjectId(one)} is being deleted. Restore again when it is gone.`);
  }
  const draft = await draftOf(run, one, live);
  const { body } = draft;
  if (!body || (!live && isPlainAccount(one.object))) {
    const action = draft.lost || draft.notes.length > 0 ? 'skipped' : 'unchanged';
    return { one, live, result: resultOf(one, live, draft, { action }) };
  }
  let preview = body as Stored;
  let note: string | undefined;
  let missing: string | undefined;
  try {
    ({ object: preview, note } = await send(run, one, { body, live, dryRun: true }));
  } catch (error) {
    missing = prerequisites.missingFor(one, error);
    if (!missing && hasCode(error, 'INVALID'))
      return { one, live, result: failed(run, one, error, live !== undefined) };
    if (!missing) throw error;
    preview = { ...preview, metadata: { creationTimestamp: live?.metadata.creationTimestamp, ...preview.metadata } };
  }
  const changes = live && changesBetween(live, preview, false, run.rule);
  const action = !changes ? 'created' : changes.length > 0 || draft.awaitsOwner ? 'configured' : 'unchanged';
  const rest = { action, note, changes: action === 'configured' ? changes : undefined } as const;
  return { one, live, result: resultOf(one, live, draft, rest), isUnchecked: missing !== undefined };
}

/** Asks the server, in a dry run, what putting an object back would change. */
export async function planStep(run: RestoreRun, one: PastObject, prerequisites: Prerequisites): Promise<Step> {
  const step = await retry(() => planOnce(run, one, prerequisites), {
    when: (error, failures) => hasCode(error, 'CONFLICT', 'ALREADY_EXISTS') && failures < MOST_ATTEMPTS,
    delays: [0, 0],
  }).catch((error: unknown): Step => ({ one, result: failed(run, one, error) }));
  prerequisites.add(one, step.result.action);
  if (step.result.action === 'created') run.created.set(identityOf(one), undefined);
  return step;
}

async function writeOnce(run: RestoreRun, step: Step, credit: Credit): Promise<RestoredObject> {
  const { one, result: planned } = step;
  const live = await findLive(run, one);
  // The cluster makes this account as soon as its namespace is there.
  if (step.live || !isDefaultAccount(one.object)) refuseChanged(run, step, live);
  const draft = await draftOf(run, one, live);
  const { body, held } = draft;
  if (!body) return resultOf(one, live, draft, {});
  if (held) {
    await credit.track(pathOfVolume(held.metadata.name), 'update', async () => ({ object: await free(run, held) }));
  }
  const { object, note } = await credit.track(one.key, live ? 'update' : 'create', () =>
    send(run, one, { body, live, dryRun: false }),
  );
  const { uid } = object.metadata;
  if (!live) run.created.set(identityOf(one), uid);
  return resultOf(one, live, draft, { action: planned.action, changes: planned.changes, uid, note });
}

/** Carries out one step of the plan. */
export async function writeStep(run: RestoreRun, step: Step, credit: Credit): Promise<RestoredObject> {
  const { one, result, isUnchecked } = step;
  if (result.action !== 'created' && result.action !== 'configured') return result;
  // The server takes a moment to act on a new Namespace, CRD or quota.
  const isEarly = (error: unknown): boolean =>
    isUnchecked === true && hasCode(error, 'FORBIDDEN', 'INVALID', 'NOT_FOUND');
  try {
    return await retry(() => writeOnce(run, step, credit), {
      when: (error, failures) =>
        failures < MOST_ATTEMPTS && (hasCode(error, 'CONFLICT', 'ALREADY_EXISTS') || isEarly(error)),
      delays: [50, 1600],
      signal: run.signal,
    });
  } catch (error) {
    run.created.delete(identityOf(one));
    return failed(run, one, error);
  }
}
