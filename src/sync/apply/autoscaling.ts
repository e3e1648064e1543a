import { hasCode } from '../../errors/index.ts';
import type { Stored } from '../../k8s/index.ts';
import { textAt } from '../../kinds/index.ts';
import type { ClusterRun } from './run.ts';

const AUTOSCALER = { apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler' };

/** Whether an autoscaler set an object's count of replicas, and is still there to set it again. */
export async function isAutoscaled({ clients, signal }: ClusterRun, { kind, metadata }: Stored): Promise<boolean> {
  const scalers = (metadata.managedFields ?? []).filter(({ subresource }) => subresource === 'scale');
  if (scalers.every(({ manager }) => manager?.startsWith('kubectl'))) return false;
  try {
    const { items } = await clients.dynamic().resource(AUTOSCALER, metadata.namespace).list({ signal });
    const targets = items.map((each) => ['kind', 'name'].map((field) => textAt(each, `spec.scaleTargetRef.${field}`)));
    return targets.some((target) => target[0] === kind && target[1] === metadata.name);
  } catch (error) {
    if (!hasCode(error, 'FORBIDDEN')) throw error;
    return scalers.some(({ manager }) => manager === 'kube-controller-manager');
  }
}
