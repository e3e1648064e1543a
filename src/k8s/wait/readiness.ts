import { fieldAt } from '../../text/index.ts';
import { groupKind, type KubeObjectBase, type StatusCondition } from '../objects.ts';
import { describeCondition, failed, findCondition, jobStatus, met, outdated, pending } from './status.ts';
import type { Verdict } from './types.ts';

const READY = met('ready');

const count = (object: KubeObjectBase, path: string, fallback = 0): number => Number(fieldAt(object, path) ?? fallback);

/** A pending verdict for the first of these status counters that is below `wanted`. */
function short(object: KubeObjectBase, wanted: number, counters: Record<string, string>): Verdict | undefined {
  for (const [field, meaning] of Object.entries(counters)) {
    const actual = count(object, `status.${field}`);
    if (actual < wanted) return pending(`${actual} of ${wanted} replicas ${meaning}`);
  }
  return undefined;
}

/** A pending verdict until a workload has exactly the replicas that it asks for, by each of these counters. */
function unsettled(workload: KubeObjectBase, counters: Record<string, string>): Verdict | undefined {
  const wanted = count(workload, 'spec.replicas', 1);
  const extra = count(workload, 'status.replicas') - wanted;
  return short(workload, wanted, counters) ?? (extra > 0 ? pending(`${extra} old replicas remain`) : undefined);
}

function unobserved(object: KubeObjectBase): Verdict | undefined {
  return count(object, 'status.observedGeneration') > 0 ? undefined : pending('its controller has not seen it yet');
}

/**
 * After a rollback, the controller reports the previous rollout's failure with the new generation until a replica
 * changes. Only the timestamps show that the failure belongs to an earlier spec.
 */
function predatesSpec({ metadata }: KubeObjectBase, { lastUpdateTime = '' }: StatusCondition): boolean {
  const { generation = 1, managedFields = [] } = metadata;
  const writes = managedFields.filter(({ subresource, fieldsV1 }) => !subresource && fieldsV1?.['f:spec']);
  return generation > 1 && writes.some(({ time = '' }) => Date.parse(time) >= Date.parse(lastUpdateTime));
}

function deployment(object: KubeObjectBase): Verdict {
  const progress = findCondition(object, 'Progressing');
  const stuck = progress?.reason === 'ProgressDeadlineExceeded' && !predatesSpec(object, progress);
  if (stuck) return failed(describeCondition(progress));
  const counters = { updatedReplicas: 'updated', availableReplicas: 'available', readyReplicas: 'ready' };
  const rolling = progress && !['NewReplicaSetAvailable', 'DeploymentPaused'].includes(progress.reason ?? '');
  const last = rolling ? pending(describeCondition(progress)) : READY;
  return unobserved(object) ?? unsettled(object, counters) ?? last;
}

function statefulSet(object: KubeObjectBase): Verdict {
  const waiting = unobserved(object) ?? unsettled(object, { readyReplicas: 'ready' });
  if (waiting || fieldAt(object, 'spec.updateStrategy.type') === 'OnDelete') return waiting ?? READY;
  const held = count(object, 'spec.updateStrategy.rollingUpdate.partition');
  const rolling = held === 0 && fieldAt(object, 'status.currentRevision') !== fieldAt(object, 'status.updateRevision');
  const last = rolling ? pending('its new revision is not current yet') : READY;
  return short(object, count(object, 'spec.replicas', 1) - held, { updatedReplicas: 'updated' }) ?? last;
}

function daemonSet(object: KubeObjectBase): Verdict {
  const rolls = fieldAt(object, 'spec.updateStrategy.type') !== 'OnDelete';
  const counters = {
    currentNumberScheduled: 'scheduled',
    ...(rolls && { updatedNumberScheduled: 'updated' }),
    numberAvailable: 'available',
    numberReady: 'ready',
  };
  return unobserved(object) ?? short(object, count(object, 'status.desiredNumberScheduled'), counters) ?? READY;
}

function replicaSet(object: KubeObjectBase): Verdict {
  const failure = findCondition(object, 'ReplicaFailure', 'True');
  if (failure) return pending(describeCondition(failure));
  return unobserved(object) ?? unsettled(object, { availableReplicas: 'available', readyReplicas: 'ready' }) ?? READY;
}

function pod(object: KubeObjectBase): Verdict {
  const status = (fieldAt(object, 'status') ?? {}) as PodStatus;
  const { phase = 'Pending', reason, initContainerStatuses = [], containerStatuses = [] } = status;
  if (phase === 'Succeeded') return met('succeeded');
  if (phase === 'Failed') return failed(`its phase is Failed${reason ? ` (${reason})` : ''}`);
  if (phase === 'Running' && findCondition(object, 'Ready', 'True')) return READY;
  const waiting = [...initContainerStatuses, ...containerStatuses].filter(({ state }) => state?.waiting?.reason);
  const crashing = waiting.find(({ state }) => state?.waiting?.reason === 'CrashLoopBackOff');
  if (crashing) return failed(`container ${crashing.name} is in CrashLoopBackOff`);
  const unscheduled = findCondition(object, 'PodScheduled', 'False');
  const why = unscheduled ? describeCondition(unscheduled) : (waiting[0]?.state?.waiting?.reason ?? 'not ready');
  return pending(`${phase}, ${why}`);
}

interface ContainerStatus {
  name: string;
  state?: { waiting?: { reason?: string } };
}

interface PodStatus {
  phase?: string;
  reason?: string;
  initContainerStatuses?: ContainerStatus[];
  containerStatuses?: ContainerStatus[];
}

function definition(object: KubeObjectBase): Verdict {
  const clash = findCondition(object, 'NamesAccepted', 'False');
  if (clash) return failed(describeCondition(clash));
  return findCondition(object, 'Established', 'True') ? met('established') : pending('not established');
}

/** Any other kind is ready unless its conditions say otherwise. */
function byConditions(object: KubeObjectBase): Verdict {
  const stalled = findCondition(object, 'Stalled', 'True');
  if (stalled) return outdated(object, stalled) ?? failed(describeCondition(stalled));
  const reconciling = findCondition(object, 'Reconciling', 'True');
  if (reconciling) return pending(describeCondition(reconciling));
  const ready = findCondition(object, 'Ready');
  if (!ready) return READY;
  return (
    outdated(object, ready) ?? (findCondition(object, 'Ready', 'True') ? READY : pending(describeCondition(ready)))
  );
}

const RULES: Record<string, (object: KubeObjectBase) => Verdict> = {
  'Deployment.apps': deployment,
  'StatefulSet.apps': statefulSet,
  'DaemonSet.apps': daemonSet,
  'ReplicaSet.apps': replicaSet,
  'Job.batch': jobStatus,
  Pod: pod,
  PersistentVolumeClaim: (claim) => (fieldAt(claim, 'status.phase') === 'Bound' ? READY : pending('not bound')),
  'PodDisruptionBudget.policy': (budget) => unobserved(budget) ?? READY,
  'CustomResourceDefinition.apiextensions.k8s.io': definition,
};

/** Whether an object has reached what its spec asks for, by the kstatus rules. */
export function readinessOf(object: KubeObjectBase): Verdict {
  if (object.metadata.deletionTimestamp) return pending('it is being deleted');
  const rule = RULES[groupKind(object)] ?? byConditions;
  return outdated(object) ?? rule(object);
}
