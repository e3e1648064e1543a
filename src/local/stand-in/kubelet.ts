import type { ClientSet, DynamicClient, Stored } from '../../k8s/index.ts';
import { parseQuantity } from '../../query/quantity.ts';
import { Controller, type ControllerAction } from './controller.ts';
import { POD, type StandInPod } from './objects.ts';

const NODE_NAME = 'stand-in';
const NODE_ADDRESS = '192.0.2.1';
const POD_NETWORK = '10.244';
const POD_ADDRESSES = 65_534;

/** A pod whose annotation of this name is `pending` is never started, as if it could not be scheduled. */
const HOLD_ANNOTATION = 'annals/stand-in';
/** This annotation says how much memory a pod's first container needs. With a lower limit, it is soon killed. */
export const MEMORY_ANNOTATION = 'annals/stand-in-memory';
const RUNS_OUT_OF_MEMORY_MS = 5000;

/**
 * Stands in for scheduler and kubelet until `clients` is closed. It registers one node, binds pods to it, reports
 * them Running and Ready with an address, and finishes their deletion. No container runs. Once a pod has left
 * Pending its status is never touched, so a test may fail or complete it. The exception is {@link MEMORY_ANNOTATION}.
 */
export async function startKubeletStandIn(clients: ClientSet): Promise<void> {
  const dynamic = clients.dynamic();
  await registerNode(dynamic);
  let lastHost = 0;

  function unusedAddress(inUse: ReadonlySet<string | undefined>): string {
    for (let tries = 1; ; tries++) {
      lastHost = (lastHost % POD_ADDRESSES) + 1;
      const address = `${POD_NETWORK}.${lastHost >> 8}.${lastHost & 255}`;
      if (!inUse.has(address) || tries === POD_ADDRESSES) return address;
    }
  }

  function* plan(): Iterable<ControllerAction> {
    const inUse = new Set([...pods.values()].map((pod) => pod.status?.podIP));
    for (const pod of pods.values()) {
      if (pod.metadata.deletionTimestamp) {
        if (pod.metadata.deletionGracePeriodSeconds !== 0) yield () => finishDeletion(dynamic, pod);
      } else if (wantsToStart(pod)) {
        yield () => (pod.spec.nodeName ? reportRunning(dynamic, pod, unusedAddress(inUse)) : bind(dynamic, pod));
      } else if (lacksMemory(pod)) {
        const startedAt = pod.status?.containerStatuses?.[0]?.state?.running?.startedAt;
        const left = Date.parse(startedAt ?? '') + RUNS_OUT_OF_MEMORY_MS - Date.now();
        if (left > 0) controller.planAgainIn(left);
        else if (startedAt) yield () => reportKilled(dynamic, pod);
      }
    }
  }

  const controller = new Controller(clients, plan);
  const pods = controller.follow<StandInPod>(POD);
}

function lacksMemory({ metadata, spec }: StandInPod): boolean {
  const amounts = [metadata.annotations?.[MEMORY_ANNOTATION], spec.containers[0]?.resources?.limits?.memory];
  const [needed, limit] = amounts.map((amount) => parseQuantity(amount ?? '')?.nanos);
  return needed !== undefined && limit !== undefined && limit < needed;
}

function wantsToStart({ metadata, spec, status }: StandInPod): boolean {
  const held = metadata.annotations?.[HOLD_ANNOTATION] === 'pending' || Boolean(spec.schedulingGates?.length);
  return status?.phase === 'Pending' && !held;
}

async function registerNode(dynamic: DynamicClient): Promise<void> {
  const labels = { 'kubernetes.io/hostname': NODE_NAME, 'kubernetes.io/os': 'linux' };
  const spec = { podCIDR: `${POD_NETWORK}.0.0/16` };
  const node = { apiVersion: 'v1', kind: 'Node', metadata: { name: NODE_NAME, labels }, spec };
  const nodes = dynamic.resourceOf(node);
  await nodes.apply(node, { force: true });
  const status = {
    addresses: [{ type: 'InternalIP', address: NODE_ADDRESS }],
    conditions: [{ type: 'Ready', status: 'True', reason: 'StandIn', message: 'No container runs on this node.' }],
  };
  await nodes.patch(NODE_NAME, { status }, { subresource: 'status' });
  // The API server taints every new node as not ready.
  await nodes.patch(NODE_NAME, { spec: { taints: null } });
}

function bind(dynamic: DynamicClient, pod: Stored<StandInPod>): Promise<unknown> {
  const { name, namespace, uid } = pod.metadata;
  // This is how a DaemonSet names each pod's node.
  const affinity = pod.spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  const named = affinity?.nodeSelectorTerms[0]?.matchFields?.find(({ operator }) => operator === 'In')?.values?.[0];
  const target = { kind: 'Node', name: named ?? NODE_NAME };
  const binding = { apiVersion: 'v1', kind: 'Binding', metadata: { name, namespace, uid }, target };
  return dynamic.resource(POD, namespace).create(binding, { subresource: 'binding' });
}

function reportRunning(dynamic: DynamicClient, pod: Stored<StandInPod>, ip: string): Promise<unknown> {
  const now = new Date().toISOString();
  const conditions = ['PodScheduled', 'Initialized', 'ContainersReady', 'Ready'];
  const status = {
    phase: 'Running',
    startTime: now,
    hostIP: NODE_ADDRESS,
    podIP: ip,
    podIPs: [{ ip }],
    conditions: conditions.map((type) => ({ type, status: 'True', lastTransitionTime: now })),
    containerStatuses: pod.spec.containers.map(({ name, image }) => ({
      name,
      image,
      ready: true,
      started: true,
      restartCount: 0,
      state: { running: { startedAt: now } },
    })),
  };
  const { name, resourceVersion } = pod.metadata;
  return dynamic.resourceOf(pod).patch(name, { metadata: { resourceVersion }, status }, { subresource: 'status' });
}

function reportKilled(dynamic: DynamicClient, pod: Stored<StandInPod>): Promise<unknown> {
  const [first, ...others] = pod.status!.containerStatuses!;
  const now = new Date().toISOString();
  const killed = {
    ...first,
    ready: false,
    started: false,
    restartCount: 1,
    state: { waiting: { reason: 'CrashLoopBackOff' } },
    lastState: { terminated: { reason: 'OOMKilled', exitCode: 137, finishedAt: now } },
  };
  const conditions = pod.status!.conditions?.map((condition) =>
    condition.type.endsWith('Ready')
      ? { ...condition, status: 'False', reason: 'ContainersNotReady', lastTransitionTime: now }
      : condition,
  );
  const { name, resourceVersion } = pod.metadata;
  const status = { conditions, containerStatuses: [killed, ...others] };
  return dynamic.resourceOf(pod).patch(name, { metadata: { resourceVersion }, status }, { subresource: 'status' });
}

function finishDeletion(dynamic: DynamicClient, pod: Stored<StandInPod>): Promise<void> {
  const { name, uid } = pod.metadata;
  return dynamic.resourceOf(pod).delete(name, { gracePeriodSeconds: 0, preconditions: { uid } });
}
