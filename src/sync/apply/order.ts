import pLimit from 'p-limit';
import { parseApiVersion } from '../../k8s/objects.ts';
import { isCrd, isNamespace } from './identity.ts';
import type { ObjectId } from './types.ts';

const CONCURRENCY = 16;

/** Kinds that admission control looks up, or that a pod needs when it starts. */
const PREREQUISITES = new Set([
  'ClusterRole',
  'ConfigMap',
  'IngressClass',
  'LimitRange',
  'NetworkPolicy',
  'PersistentVolume',
  'PriorityClass',
  'ResourceQuota',
  'Role',
  'RuntimeClass',
  'Secret',
  'Service',
  'ServiceAccount',
  'StorageClass',
]);

/** The number of an object's stage. */
export function rankOf(id: ObjectId): number {
  const { group } = parseApiVersion(id.apiVersion);
  if (isNamespace(id)) return 0;
  if (isCrd(id)) return 1;
  // A webhook whose server is not up yet would refuse everything after it.
  if (group === 'admissionregistration.k8s.io') return 6;
  // Deletion runs in reverse order, so a custom resource goes while its operator can still remove its finalizers.
  if (group.includes('.') && !group.endsWith('.k8s.io')) return 5;
  // A claim needs its class, and must be there before a StatefulSet makes an empty one of that name.
  if (id.kind === 'PersistentVolumeClaim') return 3;
  return PREREQUISITES.has(id.kind) ? 2 : 4;
}

/** Groups objects into stages, in the order of applying. The objects of one stage do not depend on each other. */
export function inStages<T extends ObjectId>(objects: readonly T[], rank: (object: T) => number = rankOf): T[][] {
  const stages: T[][] = [];
  for (const object of objects) (stages[rank(object)] ??= []).push(object);
  return stages.filter(Boolean);
}

/** Maps with a bounded number of calls in flight. After a failure, running calls finish but no more begin. */
export async function mapConcurrently<T, R>(items: readonly T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const errors: unknown[] = [];
  const results = await pLimit(CONCURRENCY).map(items, async (item) =>
    errors.length > 0 ? undefined : work(item).catch((error: unknown) => void errors.push(error)),
  );
  if (errors.length > 0) throw errors[0];
  return results as R[];
}
