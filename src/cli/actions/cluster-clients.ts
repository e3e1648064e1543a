import { type ClientSet, createClientSet } from '../../k8s/index.ts';
import type { Invocation } from '../invocation.ts';
import { note, warn } from '../terminal/output.ts';

/** Opens the cluster's clients, which close when the command ends. The server's warnings go to standard error. */
export async function connectCluster(cli: Invocation, options?: { isMirrored: boolean }): Promise<ClientSet> {
  const clients = await createClientSet({ ...(await cli.cluster(options)), onWarning: warn });
  cli.defer(() => clients.close());
  return clients;
}

/** Says on standard error which cluster is about to be changed. */
export function nameCluster(clients: ClientSet): void {
  const { context, server } = clients.restConfig();
  note(`Cluster ${context ? `${context} ` : ''}at ${server}`);
}
