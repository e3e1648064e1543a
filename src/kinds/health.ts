import type { Level, ObjectHealth } from '../events/index.ts';
import { fieldAt } from '../text/index.ts';
import { isEventPath } from './cluster-events.ts';
import { rootOf } from './names.ts';
import { hasFailingContainer, POD_FIELDS, summarizePod } from './pods.ts';
import { conditionAt, numberAt, textAt } from './values.ts';

/** From least to most in need of attention. */
export const LEVELS = ['none', 'ok', 'warn', 'bad'] as const;

const COMMON_FIELDS = [
  'metadata.deletionTimestamp',
  'status.phase',
  'status.conditions.type',
  'status.conditions.status',
];

const REPLICA_COUNTS = ['replicas', 'readyReplicas', 'updatedReplicas', 'numberReady', 'desiredNumberScheduled'];
const WORKLOAD_FIELDS = [
  ...COMMON_FIELDS,
  'kind',
  'spec.replicas',
  'spec.suspend',
  ...REPLICA_COUNTS.map((count) => `status.${count}`),
];

/** The rule for each collection that has its own, with the fields that the rule reads. */
const RULES = new Map<string, { judge: (value: unknown) => ObjectHealth; fields: string[] }>([
  ['pod', { judge: podHealth, fields: POD_FIELDS }],
  ['deployment', { judge: workloadHealth, fields: WORKLOAD_FIELDS }],
  ['resource', { judge: conditionHealth, fields: [...COMMON_FIELDS, 'status.conditions.reason'] }],
  ['node/info', { judge: nodeScheduling, fields: ['spec.unschedulable'] }],
  ['node/status', { judge: nodeReadiness, fields: ['conditions.type', 'conditions.status'] }],
]);

const TERMINATING: ObjectHealth = { level: 'warn', label: 'Terminating' };

const PHASES = new Map<string, Level>([
  ['Active', 'ok'],
  ['Bound', 'ok'],
  ['Pending', 'warn'],
  ['Lost', 'bad'],
  ['Failed', 'bad'],
]);

/** A Job is labelled by the first of these that applies. All but `Terminating` are conditions. */
const JOB_STATES: ObjectHealth[] = [
  { level: 'none', label: 'Complete' },
  { level: 'bad', label: 'Failed' },
  TERMINATING,
  { level: 'none', label: 'Suspended' },
  { level: 'bad', label: 'FailureTarget' },
  { level: 'ok', label: 'SuccessCriteriaMet' },
];

/** Conditions that should be true, and conditions that should not. Of each, the most telling comes first. */
const GOOD_CONDITIONS =
  'Ready Available Healthy Synced Established Programmed Accepted ScalingActive AbleToScale'.split(' ');
const BAD_CONDITIONS = 'Failed Stalled Degraded ReplicaFailure'.split(' ');

/** Of two levels, the level that needs more attention. */
export function worse(a: Level, b: Level): Level {
  return LEVELS.indexOf(a) > LEVELS.indexOf(b) ? a : b;
}

/** Whether a level asks for someone's attention. */
export function isUnwell(level: Level): boolean {
  return level === 'warn' || level === 'bad';
}

/**
 * The health of the value at a path. Each of a node's two records tells only half of its health, so pass the health
 * of the other record (see `companionOf`) where that is known.
 */
export function healthOf(path: string, value: unknown, companion?: ObjectHealth): ObjectHealth {
  if (isEventPath(path))
    return { level: textAt(value, 'type') === 'Warning' ? 'warn' : 'none', label: textAt(value, 'type') };
  const root = rootOf(path);
  const own = (RULES.get(root)?.judge ?? commonHealth)(value);
  if (!companion) return own;
  const labels = root === 'node/status' ? [own.label, companion.label] : [companion.label, own.label];
  return { level: worse(own.level, companion.level), label: labels.filter(Boolean).join(',') };
}

/** The fields that {@link healthOf} and {@link replicasOf} read in a collection, for readers that fetch no more. */
export function healthFields(root: string): string[] {
  return RULES.get(rootOf(root))?.fields ?? COMMON_FIELDS;
}

/** How many of a workload's pods are ready, and how many it wants. Undefined for a Job or a CronJob. */
export function replicasOf(workload: unknown): { ready: number; wanted: number } | undefined {
  const kind = textAt(workload, 'kind');
  if (kind === 'Job' || kind === 'CronJob') return undefined;
  return kind === 'DaemonSet'
    ? { ready: numberAt(workload, 'status.numberReady'), wanted: numberAt(workload, 'status.desiredNumberScheduled') }
    : { ready: numberAt(workload, 'status.readyReplicas'), wanted: numberAt(workload, 'spec.replicas', 1) };
}

function isTerminating(value: unknown): boolean {
  return textAt(value, 'metadata.deletionTimestamp') !== '';
}

function commonHealth(value: unknown): ObjectHealth {
  if (isTerminating(value)) return TERMINATING;
  const ready = conditionAt(value, 'Ready');
  if (ready) return ready === 'True' ? { level: 'ok', label: 'Ready' } : { level: 'bad', label: 'NotReady' };
  const phase = textAt(value, 'status.phase');
  return { level: PHASES.get(phase) ?? 'none', label: phase };
}

/** Kinds without a rule of their own mostly follow the conventions for conditions. The label gives the reason. */
function conditionHealth(value: unknown): ObjectHealth {
  if (isTerminating(value)) return TERMINATING;
  const having = (types: string[], status: string): string | undefined =>
    types.find((type) => conditionAt(value, type) === status);
  const unwell = (level: Level, label: string, type: string): ObjectHealth => {
    const reason = conditionAt(value, type, 'reason');
    return { level, label: reason && reason !== label ? `${label}: ${reason}` : label };
  };
  const [failing, lacking] = [having(BAD_CONDITIONS, 'True'), having(GOOD_CONDITIONS, 'False')];
  if (failing) return unwell('bad', failing, failing);
  if (lacking) return unwell('bad', `Not${lacking}`, lacking);
  const [unsure, good] = [having(GOOD_CONDITIONS, 'Unknown'), having(GOOD_CONDITIONS, 'True')];
  if (unsure) return unwell('warn', 'Unknown', unsure);
  return good ? { level: 'ok', label: good } : commonHealth(value);
}

function nodeScheduling(info: unknown): ObjectHealth {
  const isCordoned = fieldAt(info, 'spec.unschedulable');
  return isCordoned ? { level: 'warn', label: 'SchedulingDisabled' } : { level: 'none', label: '' };
}

function nodeReadiness(status: unknown): ObjectHealth {
  return conditionAt(status, 'Ready') ? commonHealth(status) : { level: 'warn', label: 'Unknown' };
}

function podHealth(pod: unknown): ObjectHealth {
  return { level: podLevel(pod), label: summarizePod(pod).status };
}

function podLevel(pod: unknown): Level {
  const phase = textAt(pod, 'status.phase');
  if (phase === 'Succeeded') return 'none';
  if (phase === 'Failed') return 'bad';
  if (isTerminating(pod)) return 'warn';
  if (hasFailingContainer(pod)) return 'bad';
  if (phase !== 'Running') return phase ? 'warn' : 'none';
  return conditionAt(pod, 'Ready') === 'False' ? 'warn' : 'ok';
}

/** Among workloads, kubectl has a STATUS only for Jobs. The other labels are our own. */
function workloadHealth(workload: unknown): ObjectHealth {
  const kind = textAt(workload, 'kind');
  if (kind === 'Job') {
    const applies = (state: ObjectHealth): boolean =>
      state === TERMINATING ? isTerminating(workload) : conditionAt(workload, state.label) === 'True';
    return JOB_STATES.find(applies) ?? { level: 'ok', label: 'Running' };
  }
  if (isTerminating(workload)) return TERMINATING;
  const replicas = replicasOf(workload);
  if (!replicas) return { level: 'none', label: fieldAt(workload, 'spec.suspend') ? 'Suspended' : 'Scheduled' };
  if (conditionAt(workload, 'Progressing') === 'False') return { level: 'bad', label: 'Stalled' };
  if (replicas.wanted === 0) return { level: 'none', label: 'No replicas' };
  if (replicas.ready === 0) return { level: 'bad', label: 'Unavailable' };
  if (replicas.ready < replicas.wanted) return { level: 'warn', label: 'Degraded' };
  const updating =
    kind === 'Deployment' && numberAt(workload, 'status.replicas') > numberAt(workload, 'status.updatedReplicas');
  return updating ? { level: 'warn', label: 'Rolling out' } : { level: 'ok', label: 'Available' };
}
