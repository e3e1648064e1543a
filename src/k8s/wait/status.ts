import { fieldAt } from '../../text/index.ts';
import type { KubeObjectBase, StatusCondition } from '../objects.ts';
import type { Verdict } from './types.ts';

/** The wait is over. */
export const met = (detail: string): Verdict => ({ state: 'met', detail });
/** The wait goes on. */
export const pending = (detail: string): Verdict => ({ state: 'pending', detail });
/** Waiting longer is pointless. */
export const failed = (detail: string): Verdict => ({ state: 'failed', detail });

const sameWord = (value: unknown, word: string): boolean => String(value).toLowerCase() === word.toLowerCase();

/** The condition of that type, and of that status if one is given, whatever their case. */
export function findCondition(object: KubeObjectBase, type: string, status?: string): StatusCondition | undefined {
  const conditions = fieldAt(object, 'status.conditions');
  if (!Array.isArray(conditions)) return undefined;
  return (conditions as (StatusCondition | undefined)[]).find(
    (each) => sameWord(each?.type, type) && (status === undefined || sameWord(each?.status, status)),
  );
}

/** `Ready=False (Reason: message)`. */
export function describeCondition({ type, status, reason, message }: StatusCondition): string {
  const why = [reason, message].filter(Boolean).join(': ');
  return `${type}=${status}${why && ` (${why})`}`;
}

/** A pending verdict if the status, or this condition of it, was written for an earlier spec. */
export function outdated(object: KubeObjectBase, condition?: StatusCondition): Verdict | undefined {
  const observed = Number(condition?.observedGeneration ?? fieldAt(object, 'status.observedGeneration'));
  const { generation = 0 } = object.metadata;
  return observed < generation ? pending(`its status is of generation ${observed}, not yet ${generation}`) : undefined;
}

/** Whether a Job has finished, and how. */
export function jobStatus(job: KubeObjectBase): Verdict {
  const failure = findCondition(job, 'Failed', 'True');
  if (failure) return failed(describeCondition(failure));
  if (findCondition(job, 'Complete', 'True')) return met('complete');
  const counts = ['active', 'succeeded', 'failed'].map(
    (name) => `${Number(fieldAt(job, `status.${name}`) ?? 0)} ${name}`,
  );
  return pending(counts.join(', '));
}
