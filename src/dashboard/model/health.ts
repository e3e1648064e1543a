import { at, listAt, numberAt, textAt } from './value.ts';

/** From least to most in need of attention. */
export const LEVELS = ['none', 'ok', 'warn', 'bad'] as const;

/** How much something needs attention. */
export type Level = (typeof LEVELS)[number];

/** A record's condition, in kubectl's words where it has them. */
export interface Health {
  level: Level;
  label: string;
}

const STARTING = new Set(['', 'ContainerCreating', 'PodInitializing']);
const PHASES: Record<string, Level> = { Active: 'ok', Bound: 'ok', Pending: 'warn', Lost: 'bad', Failed: 'bad' };

/** The one of two levels that needs more attention. */
export function worse(a: Level, b: Level): Level {
  return LEVELS.indexOf(a) > LEVELS.indexOf(b) ? a : b;
}

/** Whether a level asks for someone's attention. */
export function isUnwell(level: Level): boolean {
  return level === 'warn' || level === 'bad';
}

/** The health of the value stored under `key`. */
export function healthOf(key: string, value: unknown): Health {
  if (textAt(value, 'metadata.deletionTimestamp')) return { level: 'warn', label: 'Terminating' };
  if (key.startsWith('pod/')) return podHealth(value);
  if (key.startsWith('deployment/')) return workloadHealth(value);
  const ready = condition(value, 'Ready');
  if (ready) return ready === 'True' ? { level: 'ok', label: 'Ready' } : { level: 'bad', label: 'Not ready' };
  const phase = textAt(value, 'status.phase');
  return { level: Object.hasOwn(PHASES, phase) ? (PHASES[phase] as Level) : 'none', label: phase };
}

/** How many of a workload's pods are ready, and how many it wants. */
export function replicasOf(workload: unknown): { ready: number; wanted: number } {
  return at(workload, 'status.desiredNumberScheduled') === undefined
    ? { ready: numberAt(workload, 'status.readyReplicas'), wanted: numberAt(workload, 'spec.replicas') }
    : { ready: numberAt(workload, 'status.numberReady'), wanted: numberAt(workload, 'status.desiredNumberScheduled') };
}

function condition(value: unknown, type: string): string {
  const conditions = [...listAt(value, 'status.conditions'), ...listAt(value, 'conditions')];
  const found = conditions.find((each) => textAt(each, 'type') === type);
  return textAt(found, 'status');
}

function podHealth(pod: unknown): Health {
  const phase = textAt(pod, 'status.phase');
  if (phase === 'Succeeded') return { level: 'none', label: 'Completed' };
  if (phase === 'Failed') return { level: 'bad', label: textAt(pod, 'status.reason') || phase };
  for (const container of [
    ...listAt(pod, 'status.initContainerStatuses'),
    ...listAt(pod, 'status.containerStatuses'),
  ]) {
    const waiting = textAt(container, 'state.waiting.reason');
    if (!STARTING.has(waiting)) return { level: 'bad', label: waiting };
    if (numberAt(container, 'state.terminated.exitCode') !== 0) {
      return { level: 'bad', label: textAt(container, 'state.terminated.reason') || 'Error' };
    }
  }
  if (phase !== 'Running') return { level: phase ? 'warn' : 'none', label: phase };
  return condition(pod, 'Ready') === 'False' ? { level: 'warn', label: 'Not ready' } : { level: 'ok', label: phase };
}

function workloadHealth(workload: unknown): Health {
  const kind = textAt(workload, 'kind');
  if (kind === 'CronJob') return { level: 'none', label: at(workload, 'spec.suspend') ? 'Suspended' : 'Scheduled' };
  if (kind === 'Job') {
    if (condition(workload, 'Failed') === 'True') return { level: 'bad', label: 'Failed' };
    return condition(workload, 'Complete') === 'True'
      ? { level: 'none', label: 'Complete' }
      : { level: 'ok', label: 'Running' };
  }
  const { ready, wanted } = replicasOf(workload);
  if (condition(workload, 'Progressing') === 'False') return { level: 'bad', label: 'Stalled' };
  if (wanted === 0) return { level: 'none', label: 'No replicas' };
  if (ready === 0) return { level: 'bad', label: 'Unavailable' };
  if (ready < wanted) return { level: 'warn', label: 'Degraded' };
  const updating =
    kind === 'Deployment' && numberAt(workload, 'status.replicas') > numberAt(workload, 'status.updatedReplicas');
  return updating ? { level: 'warn', label: 'Rolling out' } : { level: 'ok', label: 'Available' };
}
