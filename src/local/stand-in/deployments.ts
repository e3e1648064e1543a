import { createHash } from 'node:crypto';
import type { ClientSet, DynamicClient, KubeObjectBase, OwnerReference, Stored } from '../../k8s/index.ts';
import { printJson } from '../../text/index.ts';
import { Controller, type ControllerAction, namespacedName } from './controller.ts';
import { DEPLOYMENT, POD, REPLICA_SET, type StandInPod, type StandInWorkload } from './objects.ts';

const MAX_PODS_PER_DEPLOYMENT = 500;

/**
 * Stands in for a missing controller manager until `clients` is closed. Each Deployment gets a ReplicaSet and as many
 * pods as it asks for, and a changed template replaces all the pods at once. Names are never random, so acting twice on
 * a stale copy creates no duplicates.
 */
export function startDeploymentStandIn(clients: ClientSet): void {
  const dynamic = clients.dynamic();
  const controller = new Controller(clients, plan);
  const deployments = controller.follow<StandInWorkload>(DEPLOYMENT);
  const replicaSets = controller.follow<StandInWorkload>(REPLICA_SET);
  const pods = controller.follow<StandInPod>(POD);

  function* plan(): Iterable<ControllerAction> {
    const wanted = new Set<KubeObjectBase | undefined>();
    for (const deployment of deployments.values()) {
      const desired = replicaSetOf(deployment);
      const replicaSet = replicaSets.get(namespacedName(desired));
      wanted.add(replicaSet);
      if (replicaSet?.spec.replicas !== desired.spec.replicas) {
        yield () => dynamic.resourceOf(desired).apply(desired, { force: true });
      }
      if (!replicaSet) continue;
      let ready = 0;
      for (const pod of podsOf(replicaSet)) {
        const existing = pods.get(namespacedName(pod));
        wanted.add(existing);
        if (!existing) yield () => dynamic.resourceOf(pod).create(pod);
        else if (existing.status?.phase === 'Running' && existing.status.containerStatuses?.[0]?.ready !== false)
          ready++;
      }
      yield* reportStatus(dynamic, deployment, ready);
    }
    yield* removeUnwanted(dynamic, replicaSets.values(), DEPLOYMENT.kind, wanted);
    yield* removeUnwanted(dynamic, pods.values(), REPLICA_SET.kind, wanted);
  }
}

function replicaSetOf(deployment: Stored<StandInWorkload>): StandInWorkload {
  const { name, namespace, uid } = deployment.metadata;
  const { replicas, selector, template } = deployment.spec;
  const hashLabel = { 'pod-template-hash': digest([uid, template], 10) };
  const labels = { ...template.metadata.labels, ...hashLabel };
  return {
    ...REPLICA_SET,
    metadata: { name: `${name}-${hashLabel['pod-template-hash']}`, namespace, labels, ...ownedBy(deployment) },
    spec: {
      replicas,
      selector: { ...selector, matchLabels: { ...selector.matchLabels, ...hashLabel } },
      template: { ...template, metadata: { ...template.metadata, labels } },
    },
  };
}

function podsOf(replicaSet: Stored<StandInWorkload>): StandInPod[] {
  const { name, namespace } = replicaSet.metadata;
  const { replicas, template } = replicaSet.spec;
  return Array.from({ length: Math.min(replicas, MAX_PODS_PER_DEPLOYMENT) }, (_, index) => ({
    ...POD,
    metadata: { ...template.metadata, name: `${name}-${digest([name, index], 8)}`, namespace, ...ownedBy(replicaSet) },
    spec: template.spec,
  }));
}

function* reportStatus(
  dynamic: DynamicClient,
  deployment: Stored<StandInWorkload>,
  ready: number,
): Iterable<ControllerAction> {
  const { replicas } = deployment.spec;
  const counts = {
    observedGeneration: deployment.metadata.generation,
    replicas,
    updatedReplicas: replicas,
    readyReplicas: ready,
    availableReplicas: ready,
  };
  if (Object.entries(counts).every(([field, count]) => (deployment.status?.[field] ?? 0) === count)) return;
  const status = { ...counts, conditions: [{ type: 'Available', status: ready >= replicas ? 'True' : 'False' }] };
  yield () => dynamic.resourceOf(deployment).patch(deployment.metadata.name, { status }, { subresource: 'status' });
}

function* removeUnwanted(
  dynamic: DynamicClient,
  objects: Iterable<Stored<KubeObjectBase>>,
  ownerKind: string,
  wanted: ReadonlySet<unknown>,
): Iterable<ControllerAction> {
  for (const object of objects) {
    const { name, uid, deletionTimestamp, ownerReferences } = object.metadata;
    if (wanted.has(object) || deletionTimestamp || !ownerReferences?.some(({ kind }) => kind === ownerKind)) continue;
    yield () => dynamic.resourceOf(object).delete(name, { preconditions: { uid } });
  }
}

function ownedBy({ apiVersion, kind, metadata }: Stored<StandInWorkload>): { ownerReferences: OwnerReference[] } {
  return { ownerReferences: [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }] };
}

function digest(value: unknown, length: number): string {
  return createHash('sha256').update(printJson(value)).digest('hex').slice(0, length);
}
