import { setTimeout as delay } from 'node:timers/promises';
import { hasCode } from '../../errors/index.ts';
import type { DynamicClient, KubeObject } from '../../k8s/index.ts';
import { MEMORY_ANNOTATION } from '../stand-in/kubelet.ts';
import { DEPLOYMENT, type StandInWorkload } from '../stand-in/objects.ts';

/** The sample application's namespace. */
export const NAMESPACE = 'shop';
/** The memory that each of its containers may use, and what the kubelet stand-in pretends that it needs. */
export const MEMORY = { resources: { limits: { memory: '512Mi' } }, annotations: { [MEMORY_ANNOTATION]: '200Mi' } };

const FRONT = 'web';
const SETTLE_MS = 15_000;
const POLL_INTERVAL_MS = 100;

/** What to name in commands that try out the sample application. */
export interface Sample {
  namespace: string;
  /** A Deployment, and the Service that selects its pods. */
  deployment: string;
  /** How many pods the Deployment asks for now. The user may have scaled it during an earlier run. */
  replicas: number;
}

function deployment(name: string, replicas: number, port: number): KubeObject {
  const labels = { app: name };
  const container = {
    name,
    image: `example.com/shop/${name}:1.0`,
    ports: [{ name: 'main', containerPort: port }],
    envFrom: [{ configMapRef: { name: 'settings' } }],
    resources: MEMORY.resources,
  };
  return {
    ...DEPLOYMENT,
    metadata: { name, namespace: NAMESPACE, labels },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: { metadata: { labels, annotations: MEMORY.annotations }, spec: { containers: [container] } },
    },
  };
}

function service(name: string, app: string, type = 'ClusterIP'): KubeObject {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name, namespace: NAMESPACE, labels: { app } },
    spec: { type, selector: { app }, ports: [{ name: 'main', port: 80, targetPort: 'main' }] },
  };
}

/** A shop whose front is selected by two Services, and whose mailer by none. Its images are never pulled. */
const OBJECTS: KubeObject[] = [
  { apiVersion: 'v1', kind: 'Namespace', metadata: { name: NAMESPACE } },
  {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'settings', namespace: NAMESPACE },
    data: { CURRENCY: 'EUR', ORDERS_URL: 'http://orders' },
  },
  service(FRONT, FRONT),
  service(`${FRONT}-public`, FRONT, 'NodePort'),
  service('orders', 'orders'),
  deployment(FRONT, 2, 8080),
  deployment('orders', 2, 9000),
  deployment('mailer', 1, 9100),
];

/**
 * Creates whatever is missing of the sample application, leaving the user's changes to the rest, and gives its pods
 * a little time to be ready. Returns undefined while its namespace is being deleted.
 */
export async function installSample(dynamic: DynamicClient, signal?: AbortSignal): Promise<Sample | undefined> {
  const namespace = await dynamic.resource({ apiVersion: 'v1', kind: 'Namespace' }).find(NAMESPACE, { signal });
  if (namespace?.metadata.deletionTimestamp) return undefined;
  for (const object of OBJECTS) {
    try {
      await dynamic.resourceOf(object).create(object, { signal });
    } catch (error) {
      if (!hasCode(error, 'ALREADY_EXISTS')) throw error;
    }
  }
  const deployments = dynamic.resource<StandInWorkload>(DEPLOYMENT, NAMESPACE);
  for (const deadline = Date.now() + SETTLE_MS; Date.now() < deadline; await delay(POLL_INTERVAL_MS)) {
    const { items } = await deployments.list({ signal });
    if (items.every(({ spec, status }) => Number(status?.readyReplicas ?? 0) >= spec.replicas)) break;
  }
  const { spec } = await deployments.get(FRONT, { signal });
  return { namespace: NAMESPACE, deployment: FRONT, replicas: spec.replicas };
}
