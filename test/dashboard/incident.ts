import type { Registry } from 'annals';
import { datedAt } from '../store/journal/support.ts';

interface Options {
  name?: string;
  pods?: number;
  /** What the cluster's Event says. */
  message?: string;
}

/**
 * Writes the history of an incident of the last quarter of an hour, as a mirror would have. A ConfigMap is edited, a
 * release lowers the deployment's memory limit, and its first two pods are then killed for memory.
 */
export async function recordIncident(
  registry: Registry,
  { name = 'api', pods = 3, message = 'Back-off' }: Options = {},
) {
  const start = Date.now() - 900_000;
  const timeAt = (seconds: number) => new Date(start + seconds * 1000).toISOString();
  const write = (seconds: number, origin: { manager: string; release?: string }, records: [string, object][]) =>
    datedAt(registry, start + seconds * 1000, () =>
      Promise.all(records.map(([key, value]) => registry.put(key, value, { origin: { cause: 'mirror', ...origin } }))),
    );
  const object = (apiVersion: string, kind: string, own: string, rest: object) => ({
    apiVersion,
    kind,
    metadata: {
      name: own,
      namespace: 'shop',
      uid: `${kind}-${own}`,
      labels: { app: name },
      creationTimestamp: timeAt(0),
    },
    ...rest,
  });
  const podSpec = (memory: string) => ({
    containers: [
      {
        name: 'main',
        image: 'example.com/api:1',
        envFrom: [{ configMapRef: { name: 'settings' } }],
        resources: { limits: { memory } },
      },
    ],
  });

  const key = `deployment/shop/${name}/${name}`;
  const deployment = (memory: string, readyReplicas: number): [string, object] => {
    const template = { metadata: { labels: { app: name } }, spec: podSpec(memory) };
    const spec = { replicas: pods, selector: { matchLabels: { app: name } }, template };
    return [
      key,
      object('apps/v1', 'Deployment', name, { spec, status: { replicas: pods, updatedReplicas: pods, readyReplicas } }),
    ];
  };
  const settings = (CURRENCY: string): [string, object] => [
    'config/shop/settings',
    object('v1', 'ConfigMap', 'settings', { data: { CURRENCY } }),
  ];
  const podName = (index: number) => `${name}-74f94cbffd-x${1000 + index}`;
  const pod = (index: number, isKilled: boolean): [string, object] => {
    const killed = {
      state: { waiting: { reason: 'CrashLoopBackOff' } },
      lastState: { terminated: { reason: 'OOMKilled', exitCode: 137 } },
      restartCount: 2,
    };
    const status = {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: isKilled ? 'False' : 'True' }],
      containerStatuses: [{ name: 'main', ready: !isKilled, ...(isKilled ? killed : { state: { running: {} } }) }],
    };
    return [
      `pod/shop/${name}/${name}/${podName(index)}`,
      object('v1', 'Pod', podName(index), { spec: podSpec(isKilled ? '64Mi' : '512Mi'), status }),
    ];
  };
  const involvedObject = { apiVersion: 'v1', kind: 'Pod', name: podName(0), namespace: 'shop' };
  const warning = { involvedObject, type: 'Warning', reason: 'BackOff', message, count: 1, lastTimestamp: timeAt(700) };

  await write(0, { manager: 'helm' }, [
    [
      'namespace/shop',
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' }, status: { phase: 'Active' } },
    ],
    settings('EUR'),
    deployment('512Mi', pods),
    ...Array.from({ length: pods }, (_, index) => pod(index, false)),
  ]);
  await write(500, { manager: 'kubectl-edit' }, [settings('USD')]);
  await write(600, { manager: 'kubectl-set', release: 'shop#7' }, [deployment('64Mi', pods)]);
  await write(640, { manager: 'kubelet' }, [pod(0, true), pod(1, true), deployment('64Mi', pods - 2)]);
  await write(700, { manager: 'kubelet' }, [
    ['resource/Event/shop/back-off', object('v1', 'Event', 'back-off', warning)],
  ]);
  const gap = { paths: ['config'], from: timeAt(520), to: timeAt(560), reason: 'the mirror was away' };
  await registry.transaction(async (tx) => tx.gap(gap));

  return {
    key,
    timeAt,
    /** Puts the limit back, upon which the pods recover. */
    mend: () => write(900, { manager: 'kubectl-set' }, [deployment('512Mi', pods), pod(0, false), pod(1, false)]),
  };
}
