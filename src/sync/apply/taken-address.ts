import { KubeApiError, type Stored } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { listAt, textAt } from '../../kinds/index.ts';
import type { ClusterRun } from './run.ts';
import type { Target } from './targets.ts';

const SERVICE = { apiVersion: 'v1', kind: 'Service' };

/** The node ports and the address that a Service has or asks for. */
function addressesOf(service: unknown): string[] {
  const ports = [
    ...listAt(service, 'spec.ports').map((port) => textAt(port, 'nodePort')),
    textAt(service, 'spec.healthCheckNodePort'),
  ];
  const address = textAt(service, 'spec.clusterIP');
  return [
    ...ports.filter(Boolean).map((port) => `node port ${port}`),
    ...(/\d/.test(address) ? [`address ${address}`] : []),
  ];
}

/** Whether the server refused a Service for its address or one of its node ports. */
export function concernsAddress(error: unknown): error is KubeApiError {
  return error instanceof KubeApiError && error.causes.some(({ field = '' }) => /clusterIP|nodePort/i.test(field));
}

/** If another Service holds what this one asks for, the error is made to name it. The server's message does not. */
export async function explainTakenAddress(
  { clients, signal }: ClusterRun,
  target: Target,
  error: unknown,
): Promise<unknown> {
  if (groupKind(target) !== 'Service' || !concernsAddress(error)) return error;
  const wanted = addressesOf(target.object);
  const list = async (namespace?: string): Promise<Stored[]> =>
    (await clients.dynamic().resource(SERVICE, namespace).list({ signal })).items;
  // The user may not be allowed to see every namespace.
  const services = await list().catch(() => list(target.namespace).catch(() => []));
  for (const service of services) {
    const { name, namespace } = service.metadata;
    const taken = addressesOf(service).find((each) => wanted.includes(each));
    if (!taken || (name === target.name && namespace === target.namespace)) continue;
    error.message =
      `The ${taken} belongs to the Service ${namespace}/${name}. Choose another, or first delete that Service with ` +
      `\`kubectl delete service ${name} -n ${namespace}\`. Pruning cannot, since it waits for the new one.`;
    break;
  }
  return error;
}
