import type { ClientSet } from '../../../k8s/index.ts';
import type { Registry } from '../../../store/index.ts';
import { bindCluster } from '../../cluster-binding.ts';
import { pathOf } from '../model/ids.ts';
import type { Part } from '../model/kinds.ts';
import type { ResolvedScope } from '../notes.ts';

/** The cluster's own record. Rejects if the prefix is bound to another cluster. */
export async function identify(
  registry: Registry,
  clients: ClientSet,
  { clusterName }: ResolvedScope,
  options: { checkOnly?: boolean; signal?: AbortSignal },
): Promise<Part> {
  const [{ uid }, { body }] = await Promise.all([
    bindCluster(registry, clients, options),
    clients.httpClient().request<{ gitVersion?: string }>({ path: '/version', signal: options.signal }),
  ]);
  return { id: pathOf('cluster', clusterName), value: { uid, version: body.gitVersion } };
}
