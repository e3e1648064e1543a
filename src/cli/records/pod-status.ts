import type { Pod } from '../../keys/index.ts';

interface ContainerState {
  running?: object;
  waiting?: { reason?: string };
  terminated?: { reason?: string; exitCode?: number; signal?: number };
}

interface ContainerStatus {
  name: string;
  ready?: boolean;
  started?: boolean;
  restartCount?: number;
  state?: ContainerState;
}

/** What `kubectl get pods` says of a pod. */
export interface PodSummary {
  ready: string;
  status: string;
  restarts: number;
}

function troubleOf({ waiting, terminated }: ContainerState = {}): string | undefined {
  if (!terminated) return waiting?.reason;
  return terminated.reason || (terminated.signal ? `Signal:${terminated.signal}` : `ExitCode:${terminated.exitCode}`);
}

/** Sidecars are init containers that keep running, and count among a pod's containers. */
export function summarizePod({ metadata, spec, status }: Pod): PodSummary {
  const inits = Array.isArray(status?.initContainerStatuses) ? (status.initContainerStatuses as ContainerStatus[]) : [];
  const mains = (status?.containerStatuses ?? []) as ContainerStatus[];
  const sidecars = new Set(spec?.initContainers?.flatMap((c) => (c.restartPolicy === 'Always' ? [c.name] : [])));
  const lasting = [...mains, ...inits.filter(({ name }) => sidecars.has(name))];
  const holds = (type: string): boolean =>
    status?.conditions?.some((condition) => condition.type === type && condition.status === 'True') ?? false;
  const step = inits.findIndex(({ name, state, started }) =>
    sidecars.has(name) ? !started : state?.terminated?.exitCode !== 0,
  );
  const initializing = step !== -1 && !holds('Initialized');

  function phase(): string {
    const finished = status?.phase === 'Succeeded' || status?.phase === 'Failed';
    if (metadata.deletionTimestamp && !finished) return status?.reason === 'NodeLost' ? 'Unknown' : 'Terminating';
    if (initializing) {
      const trouble = troubleOf(inits[step]?.state);
      return `Init:${trouble && trouble !== 'PodInitializing' ? trouble : `${step}/${inits.length}`}`;
    }
    const trouble = mains.map(({ state }) => troubleOf(state)).find(Boolean);
    if (trouble === 'Completed' && mains.some(({ ready }) => ready)) return holds('Ready') ? 'Running' : 'NotReady';
    if (status?.conditions?.some(({ reason }) => reason === 'SchedulingGated')) return 'SchedulingGated';
    return trouble ?? (typeof status?.reason === 'string' ? status.reason : (status?.phase ?? 'Unknown'));
  }

  return {
    ready: `${lasting.filter(({ ready }) => ready).length}/${(spec?.containers?.length ?? 0) + sidecars.size}`,
    status: phase(),
    restarts: (initializing ? inits : lasting).reduce((sum, { restartCount = 0 }) => sum + restartCount, 0),
  };
}
