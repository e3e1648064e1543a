import { fieldAt } from '../text/index.ts';
import { conditionAt, listAt, numberAt, textAt } from './values.ts';

/** What `kubectl get pods` says of a pod. */
export interface PodSummary {
  /** Such as `1/2`. */
  ready: string;
  status: string;
  restarts: number;
}

/** The fields that {@link summarizePod} and {@link hasFailingContainer} read. */
export const POD_FIELDS = [
  'metadata.deletionTimestamp',
  ...['containers.name', 'initContainers.name', 'initContainers.restartPolicy'].map((field) => `spec.${field}`),
  ...['phase', 'reason', 'conditions.type', 'conditions.status', 'conditions.reason'].map((field) => `status.${field}`),
  ...['ready', 'restartCount', 'state'].map((field) => `status.containerStatuses.${field}`),
  ...['name', 'started', 'ready', 'restartCount', 'state'].map((field) => `status.initContainerStatuses.${field}`),
];

/** The reasons for which a healthy container waits. */
const STARTING = new Set(['', 'ContainerCreating', 'PodInitializing']);

/** Why a container is not running. The empty string if it runs, or if it gives no reason. */
function reasonOf(container: unknown): string {
  const ended = fieldAt(container, 'state.terminated');
  if (!ended) return textAt(container, 'state.waiting.reason');
  const signal = numberAt(ended, 'signal');
  return textAt(ended, 'reason') || (signal ? `Signal:${signal}` : `ExitCode:${numberAt(ended, 'exitCode')}`);
}

const exitCodeIn = (container: unknown): unknown => fieldAt(container, 'state.terminated.exitCode');
const isReady = (container: unknown): boolean => fieldAt(container, 'ready') === true;

/** Whether a container of the pod has exited with an error, or cannot be started. */
export function hasFailingContainer(pod: unknown): boolean {
  return [...listAt(pod, 'status.initContainerStatuses'), ...listAt(pod, 'status.containerStatuses')].some(
    (container) => exitCodeIn(container) || !STARTING.has(textAt(container, 'state.waiting.reason')),
  );
}

/** Sums up a pod as kubectl does. Sidecars, which are init containers that keep running, count as containers. */
export function summarizePod(pod: unknown): PodSummary {
  const declared = listAt(pod, 'spec.initContainers');
  const sidecarNames = declared.flatMap((c) => (textAt(c, 'restartPolicy') === 'Always' ? textAt(c, 'name') : []));
  const isSidecar = (container: unknown): boolean => sidecarNames.includes(textAt(container, 'name'));
  const isUp = (container: unknown): boolean =>
    isSidecar(container) && fieldAt(container, 'started') === true && exitCodeIn(container) !== 0;

  // Init containers start in order. Those after the first unfinished container do not count yet.
  const inits = listAt(pod, 'status.initContainerStatuses');
  const step = inits.findIndex((container) => exitCodeIn(container) !== 0 && !isUp(container));
  const reached = step === -1 ? inits : inits.slice(0, step + 1);
  // A sidecar that crashes later is unfinished again, but the pod stays initialized.
  const initializing = step !== -1 && conditionAt(pod, 'Initialized') !== 'True';
  const mains = initializing ? [] : listAt(pod, 'status.containerStatuses');
  const running = mains.filter((container) => isReady(container) && !reasonOf(container));

  function status(): string {
    const [phase, reason] = [textAt(pod, 'status.phase'), textAt(pod, 'status.reason')];
    if (textAt(pod, 'metadata.deletionTimestamp')) {
      if (reason === 'NodeLost') return 'Unknown';
      if (phase !== 'Succeeded' && phase !== 'Failed') return 'Terminating';
    }
    const mainReason = mains.map(reasonOf).find(Boolean);
    if (mainReason === 'Completed' && running.length > 0) {
      return conditionAt(pod, 'Ready') === 'True' ? 'Running' : 'NotReady';
    }
    if (mainReason) return mainReason;
    if (step !== -1) {
      const initReason = reasonOf(inits[step]);
      return `Init:${initReason && initReason !== 'PodInitializing' ? initReason : `${step}/${declared.length}`}`;
    }
    return conditionAt(pod, 'PodScheduled', 'reason') === 'SchedulingGated' ? 'SchedulingGated' : reason || phase;
  }

  const ready = running.length + reached.filter(isUp).filter(isReady).length;
  const counted = initializing ? reached : [...reached.filter(isSidecar), ...mains];
  return {
    ready: `${ready}/${listAt(pod, 'spec.containers').length + sidecarNames.length}`,
    status: status(),
    restarts: counted.reduce((sum: number, container) => sum + numberAt(container, 'restartCount'), 0),
  };
}
