import type { ClientSet } from '../../../k8s/index.ts';
import type { Registry } from '../../../store/index.ts';
import { bindCluster } from '../../cluster-binding.ts';
import type { Contribution } from '../model/kinds.ts';
import { pathOf } from '../model/paths.ts';
import type { ResolvedScope } from '../notes.ts';

/** Returns the record that describes the cluster itself. Rejects if the prefix is bound to another cluster. */
export async function identify(
  registry: Registry,
  clients: ClientSet,
  { clusterName }: ResolvedScope,
  options: { checkOnly?: boolean; signal?: AbortSignal },
): Promise<Contribution> {
  const [{ uid }, { body }] = await Promise.all([
    bindCluster(registry, clients, options),
    clients.httpClient().request<{ gitVersion?: string }>({ path: '/version', signal: options.signal }),
  ]);
  return { id: pathOf('cluster', clusterName), value: { uid, version: body.gitVersion } };
}
