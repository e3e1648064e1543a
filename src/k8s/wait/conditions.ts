import { groupKind, type Stored } from '../objects.ts';
import { readinessOf } from './readiness.ts';
import { describeCondition, failed, findCondition, jobStatus, met, outdated, pending } from './status.ts';
import type { ConditionFn, Verdict } from './types.ts';

const ABSENT = pending('it does not exist');

/** Awaits an object that is yet to be created, but gives up on one that is deleted. */
function whileItLives(judge: (object: Stored) => Verdict): ConditionFn {
  return (object, { deleted }) => {
    if (deleted) return failed('it was deleted');
    return object ? judge(object) : ABSENT;
  };
}

/** A deletion cannot be called off, however long finalizers delay it. */
function unlessDeleting(judge: (object: Stored) => Verdict): ConditionFn {
  return whileItLives((object) => {
    const verdict = judge(object);
    return verdict.state === 'pending' && object.metadata.deletionTimestamp ? failed('it was deleted') : verdict;
  });
}

/** Met when the object is absent, or another has taken its name. It deletes nothing. */
export function deletionWait(): ConditionFn {
  return (object, { deleted }) => {
    if (!object || deleted) return met('deleted');
    const { deletionTimestamp, finalizers } = object.metadata;
    if (!deletionTimestamp) return pending('it exists, and its deletion has not been asked for');
    return pending(`it is being deleted${finalizers?.length ? `, held by ${finalizers.join(', ')}` : ''}`);
  };
}

/** Met when a Job completes; fails when it fails or is deleted. Other kinds are skipped. */
export function completionWait(): ConditionFn {
  const judge = unlessDeleting(jobStatus);
  return (object, context) => {
    const { group, kind } = context.resource;
    return group === 'batch' && kind === 'Job'
      ? judge(object, context)
      : { state: 'skipped', detail: 'it is not a Job' };
  };
}

/** Met when {@link readinessOf} says so; fails when the object fails or is deleted. */
export function readinessWait(): ConditionFn {
  return unlessDeleting(readinessOf);
}

/** Met when the named condition has that status, for the object's current generation. Fails if a Job ends otherwise. */
export function conditionWait(type: string, status = 'True'): ConditionFn {
  return whileItLives((object) => {
    const wanted = findCondition(object, type, status);
    if (wanted) return outdated(object, wanted) ?? met(describeCondition(wanted));
    const job = groupKind(object) === 'Job.batch' ? jobStatus(object) : undefined;
    if (job?.state === 'failed') return job;
    if (job?.state === 'met') return failed(`it is complete, without ${type}=${status}`);
    const other = findCondition(object, type);
    if (!other) return pending(`it has no ${type} condition`);
    return outdated(object, other) ?? pending(describeCondition(other));
  });
}

function metadataWait(what: 'label' | 'annotation', key: string, value: string | undefined): ConditionFn {
  return (object) => {
    if (!object) return ABSENT;
    const entries = object.metadata[`${what}s`] ?? {};
    if (!Object.hasOwn(entries, key)) return pending(`it has no ${what} ${key}`);
    const verdict = value === undefined || entries[key] === value ? met : pending;
    return verdict(`${what} ${key} is ${JSON.stringify(entries[key])}`);
  };
}

/** Met when the object has the label, with that value if one is given. It outlasts deletion and re-creation. */
export function labelWait(key: string, value?: string): ConditionFn {
  return metadataWait('label', key, value);
}

/** As {@link labelWait}, for an annotation. */
export function annotationWait(key: string, value?: string): ConditionFn {
  return metadataWait('annotation', key, value);
}
