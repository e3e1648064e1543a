import { fieldAt } from '../../text/index.ts';
import { groupKind, type KubeObjectBase, type StatusCondition } from '../objects.ts';
import { type Rule, STATUS_RULES } from './status-rules.ts';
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
  const refusal = findCondition(object, 'ReplicaFailure', 'True');
  const counters = { updatedReplicas: 'updated', availableReplicas: 'available', readyReplicas: 'ready' };
  const rolling = progress && !['NewReplicaSetAvailable', 'DeploymentPaused'].includes(progress.reason ?? '');
  const last = rolling ? pending(describeCondition(progress)) : READY;
  const waiting = unsettled(object, counters);
  const why = waiting && refusal ? pending(`${waiting.detail}: ${describeCondition(refusal)}`) : waiting;
  return unobserved(object) ?? heldByPause(object) ?? why ?? last;
}

/** A paused Deployment is still scaled, but gets no pod of a new template. */
function heldByPause(object: KubeObjectBase): Verdict | undefined {
  const [all, updated] = [count(object, 'status.replicas'), count(object, 'status.updatedReplicas')];
  const isHeld =
    fieldAt(object, 'spec.paused') && count(object, 'spec.replicas', 1) > 0 && (all > updated || all === 0);
  return isHeld ? failed('it is paused, so its rollout does not go on until spec.paused is removed') : undefined;
}

/** A queue such as Kueue suspends its Jobs, and resumes them by itself. */
function job(object: KubeObjectBase): Verdict {
  const verdict = jobStatus(object);
  const isHeld = fieldAt(object, 'spec.suspend') && !object.metadata.labels?.['kueue.x-k8s.io/queue-name'];
  return verdict.state === 'pending' && isHeld
    ? failed('it is suspended, and does not run until spec.suspend is removed')
    : verdict;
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

const RULES: Record<string, Rule> = {
  ...STATUS_RULES,
  'Deployment.apps': deployment,
  'StatefulSet.apps': statefulSet,
  'DaemonSet.apps': daemonSet,
  'ReplicaSet.apps': replicaSet,
  ReplicationController: replicaSet,
  'Job.batch': job,
  Pod: pod,
  'CustomResourceDefinition.apiextensions.k8s.io': definition,
};

/** Whether an object has reached what its spec asks for, as its own status tells. */
export function readinessOf(object: KubeObjectBase): Verdict {
  if (object.metadata.deletionTimestamp) return pending('it is being deleted');
  const rule = RULES[groupKind(object)] ?? byConditions;
  return outdated(object) ?? rule(object);
}
