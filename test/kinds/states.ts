import { object } from '../sync/mirror/support.ts';

/** An object to create, and how to put it into a state. */
export interface State {
  object: { apiVersion: string; kind: string; metadata: { name: string; finalizers?: string[] } };
  /** Merged in through the status subresource. */
  status?: object;
  /** The object is deleted afterwards. A finalizer keeps it in place. */
  deleted?: boolean;
}

const TIME = '2026-01-01T00:00:00Z';
const container = (name: string) => ({ name, image: `example.com:5000/shop/${name}:1` });
const holds = (type: string, status = 'True', reason?: string) => ({ type, status, reason });

function state(type: string, name: string, body: object = {}, status?: object, metadata?: object): State {
  const slash = type.lastIndexOf('/');
  return { object: object(type.slice(0, slash), type.slice(slash + 1), name, body, metadata), status };
}

function deleted({ object: original, status }: State): State {
  const metadata = { ...original.metadata, name: `${original.metadata.name}-deleted`, finalizers: ['example.com/x'] };
  return { object: { ...original, metadata }, status, deleted: true };
}

const CONTAINER_STATES = {
  ready: { ready: true, started: true, restartCount: 1, state: { running: {} } },
  unready: { started: true, state: { running: {} } },
  starting: { started: false, state: { running: {} } },
  creating: { state: { waiting: { reason: 'ContainerCreating' } } },
  initializing: { state: { waiting: { reason: 'PodInitializing' } } },
  crashing: { restartCount: 9, state: { waiting: { reason: 'CrashLoopBackOff' } } },
  completed: { restartCount: 2, state: { terminated: { exitCode: 0, reason: 'Completed' } } },
  oom: { state: { terminated: { exitCode: 137, reason: 'OOMKilled' } } },
  exited: { ready: true, state: { terminated: { exitCode: 3 } } },
  signalled: { state: { terminated: { exitCode: 137, signal: 9 } } },
};
type ContainerState = keyof typeof CONTAINER_STATES;
const EACH_STATE = Object.keys(CONTAINER_STATES) as ContainerState[];

type Containers = Partial<Record<'mains' | 'inits' | 'sidecars', ContainerState[]>>;

function pod(name: string, { mains, inits = [], sidecars = [] }: Containers, status: object = {}, spec = {}): State {
  const statuses = (prefix: string, states: ContainerState[]) =>
    states.map((each, index) => ({ name: prefix + index, ...CONTAINER_STATES[each] }));
  const containers = (mains ?? ['ready']).map((_, index) => container(`main${index}`));
  const initContainers = [
    ...sidecars.map((_, index) => ({ ...container(`sidecar${index}`), restartPolicy: 'Always' })),
    ...inits.map((_, index) => container(`init${index}`)),
  ];
  return state(
    'v1/Pod',
    name,
    { spec: { containers, initContainers, nodeName: 'ready', ...spec } },
    {
      phase: 'Running',
      containerStatuses: statuses('main', mains ?? []),
      initContainerStatuses: [...statuses('sidecar', sidecars), ...statuses('init', inits)],
      ...status,
    },
  );
}

const pending = { phase: 'Pending' };
const initialized = { conditions: [holds('Initialized')] };
const running = pod('running', { mains: ['ready'] }, { conditions: [holds('Ready')], podIP: '10.1.0.1' });
const killed = pod('killed', { mains: ['oom'] }, { phase: 'Failed' });
const succeeded = pod('succeeded', { mains: ['completed'] }, { phase: 'Succeeded' });
const lost = pod('lost', { mains: ['ready'] }, { reason: 'NodeLost' });

const pods = [
  ...[running, killed, succeeded, lost].flatMap((each) => [each, deleted(each)]),
  deleted(pod('lost-and-failed', {}, { phase: 'Failed', reason: 'NodeLost' })),
  state('v1/Pod', 'unscheduled', { spec: { containers: [container('main')] } }),
  state('v1/Pod', 'gated', { spec: { containers: [container('main')], schedulingGates: [{ name: 'quota' }] } }),
  pod('evicted', {}, { phase: 'Failed', reason: 'Evicted' }),
  pod('unknown', {}, { phase: 'Unknown' }),
  pod('creating', { mains: ['creating'] }, pending),
  pod('half-done', { mains: ['completed', 'ready'] }, { conditions: [holds('Ready')] }),
  pod('part-failed', { mains: ['completed', 'oom', 'ready'] }),
  pod('part-failed-but-ready', { mains: ['completed', 'oom', 'ready'] }, { conditions: [holds('Ready')] }),
  pod('failed-twice', { mains: ['completed', 'exited', 'oom'] }),
  ...EACH_STATE.flatMap((first) => [
    ...EACH_STATE.map((second) => pod(`${first}-and-${second}`, { mains: [first, second] })),
    pod(`init-${first}`, { inits: [first], mains: ['initializing'] }, pending),
    pod(`second-init-${first}`, { inits: ['completed', first, 'crashing'], mains: ['initializing'] }, pending),
    pod(`sidecar-${first}`, { sidecars: [first], inits: ['initializing'], mains: ['initializing'] }, pending),
    pod(`later-sidecar-${first}`, { sidecars: [first, 'ready'], inits: ['completed'], mains: ['ready'] }, initialized),
  ]),
];

function template(name: string, restartPolicy = 'Always') {
  return { metadata: { labels: { app: name } }, spec: { restartPolicy, containers: ['web', 'log'].map(container) } };
}

function app(kind: string, name: string, spec: object, status?: object): State {
  const body = { spec: { selector: { matchLabels: { app: name } }, template: template(name), ...spec } };
  return state(`apps/v1/${kind}`, name, body, status);
}

function job(name: string, spec: object, conditions: string[] = [], status: object = {}): State {
  const body = { spec: { template: template(name, 'Never'), ...spec } };
  return state('batch/v1/Job', name, body, { startTime: TIME, conditions: conditions.map((c) => holds(c)), ...status });
}

function cronJob(name: string, suspend: boolean): State {
  const jobTemplate = { spec: { template: template(name, 'Never') } };
  return state('batch/v1/CronJob', name, { spec: { schedule: '0 0 * * *', suspend, jobTemplate } });
}

const daemons = { desiredNumberScheduled: 3, currentNumberScheduled: 3, numberMisscheduled: 0 };
const jobs = [
  job('running', { completions: 3 }, [], { succeeded: 1 }),
  job('queue', { parallelism: 4 }),
  job('single', { parallelism: 1 }),
  job('suspended', { suspend: true }, ['Suspended']),
  job('failing', {}, ['FailureTarget']),
  job('failed', {}, ['FailureTarget', 'Failed']),
  job('finishing', {}, ['SuccessCriteriaMet'], { succeeded: 1 }),
  job('complete', {}, ['SuccessCriteriaMet', 'Complete'], { succeeded: 1, completionTime: TIME }),
];

const workloads = [
  ...['Deployment', 'StatefulSet'].flatMap((kind) => [
    app(kind, 'new', {}),
    app(kind, 'empty', { replicas: 0 }),
    app(kind, 'held-back', { replicas: 20 }, { replicas: 7, readyReplicas: 7 }),
    app(kind, 'surging', { replicas: 2 }, { replicas: 3, readyReplicas: 3, updatedReplicas: 1 }),
    deleted(app(kind, 'whole', { replicas: 2 }, { replicas: 2, readyReplicas: 2 })),
  ]),
  app('DaemonSet', 'new', {}),
  app('DaemonSet', 'partial', {}, { ...daemons, numberReady: 2 }),
  ...jobs.flatMap((each) => [each, deleted(each)]),
  job('resumed', {}, [], { conditions: [holds('Suspended', 'False')] }),
  cronJob('nightly', false),
  cronJob('paused', true),
];

const ports = [
  { name: 'web', port: 80 },
  { name: 'dns', port: 53, protocol: 'UDP' },
];
const service = (name: string, spec: object, status?: object) =>
  state('v1/Service', name, { spec: { ports, ...spec } }, status);
const balanced = (...ingress: object[]) => ({ loadBalancer: { ingress } });
const twoAddresses = balanced({ hostname: 'lb.example.com' }, { ip: '192.0.2.9' });

function slice(name: string, addressType: string, addresses: string[]): State {
  const endpoints = addresses.map((address, index) => ({ addresses: [address], conditions: { ready: index === 0 } }));
  const labels = { 'kubernetes.io/service-name': name };
  return state('discovery.k8s.io/v1/EndpointSlice', name, { addressType, endpoints, ports }, undefined, { labels });
}

function claim(name: string, spec: object, status?: object, metadata?: object): State {
  const wish = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, ...spec };
  return state('v1/PersistentVolumeClaim', name, { spec: wish }, status, metadata);
}

function ingress(name: string, spec: object, status?: object): State {
  const defaultBackend = { service: { name: 'web', port: { number: 80 } } };
  return state('networking.k8s.io/v1/Ingress', name, { spec: { defaultBackend, ...spec } }, status);
}

const bound = claim(
  'bound',
  { volumeName: 'pv', storageClassName: 'fast' },
  { phase: 'Bound', capacity: { storage: '2Gi' } },
);
const addresses = [{ type: 'InternalIP', address: '192.0.2.1' }];
const nodes = Object.entries({ ready: 'True', unready: 'False', silent: 'Unknown', new: undefined }).flatMap(
  ([name, ready]) => {
    const status = ready ? { conditions: [holds('MemoryPressure', 'False'), holds('Ready', ready)], addresses } : {};
    return [
      state('v1/Node', name, {}, status),
      state('v1/Node', `${name}-cordoned`, { spec: { unschedulable: true } }, status),
      deleted(state('v1/Node', name, {}, status)),
    ];
  },
);

/** Objects of every built-in kind, in each state that the API server's tables tell apart. */
export const STATES: State[] = [
  ...pods,
  ...workloads,
  ...nodes,
  state('v1/Namespace', 'active'),
  deleted(state('v1/Namespace', 'old')),
  service('plain', {}),
  service('headless', { clusterIP: 'None', ports: [] }),
  service('external-ips', { externalIPs: ['192.0.2.2', '192.0.2.1'] }),
  service('node-port', { type: 'NodePort' }),
  service('awaiting', { type: 'LoadBalancer' }),
  service('balanced', { type: 'LoadBalancer', externalIPs: ['192.0.2.1'] }, twoAddresses),
  service('alias', { type: 'ExternalName', externalName: 'db.example.com' }),
  slice('four', 'IPv4', ['10.1.0.1', '10.1.0.2']),
  slice('six', 'IPv6', ['fd00::1']),
  slice('none', 'IPv4', []),
  state('v1/ConfigMap', 'empty'),
  state('v1/ConfigMap', 'mixed', { data: { a: '1', b: '2' }, binaryData: { c: 'AA==' } }),
  state('v1/Secret', 'empty'),
  state('v1/Secret', 'login', { type: 'kubernetes.io/basic-auth', stringData: { username: 'a', password: 'b' } }),
  claim('pending', {}),
  claim('annotated', {}, undefined, { annotations: { 'volume.beta.kubernetes.io/storage-class': 'old' } }),
  claim('lost', { volumeName: 'gone' }, { phase: 'Lost', capacity: { storage: '1Gi' } }),
  claim('reserved', { volumeName: 'later' }),
  bound,
  deleted(bound),
  ingress('bare', {}),
  ingress(
    'hosts',
    { ingressClassName: 'edge', rules: [{ host: 'b.example.com' }, {}, { host: 'a.example.com' }] },
    twoAddresses,
  ),
  state('networking.k8s.io/v1/IngressClass', 'edge', { spec: { controller: 'example.com/edge' } }),
  state('networking.k8s.io/v1/ServiceCIDR', 'extra', { spec: { cidrs: ['10.200.0.0/24', 'fd00:1::/112'] } }),
];
