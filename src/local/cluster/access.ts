import { join } from 'node:path';
import type { ClientSet } from '../../k8s/index.ts';
import { findProgram } from '../binaries/find.ts';
import { startKubeletStandIn } from '../stand-in/kubelet.ts';
import { run } from '../system/run.ts';
import type { Teardown } from '../system/teardown.ts';
import { type Account, type Accounts, writeKubeconfig } from './credentials.ts';
import type { ControlPlane, UserAccess } from './types.ts';

/** The address of an API server, and the credentials for it. */
export type Access = Pick<ControlPlane, 'server' | 'ca' | 'kubeconfig' | 'token' | 'users' | 'kubectl'>;

/** Writes a kubeconfig for each account into `directory`. */
export async function grantAccess(
  directory: string,
  address: Pick<Access, 'server' | 'ca'>,
  { admin, others }: Accounts,
): Promise<Access> {
  const credentialsOf = async (account: Account, file: string): Promise<UserAccess> => {
    const kubeconfig = join(directory, file);
    await writeKubeconfig(kubeconfig, account, address);
    return { kubeconfig, token: account.token };
  };
  const credentials = await credentialsOf(admin, 'kubeconfig');
  const users: Record<string, UserAccess> = {};
  for (const [index, account] of others.entries()) {
    users[account.name] = await credentialsOf(account, `kubeconfig-${index}`);
  }
  const flags = [`--kubeconfig=${credentials.kubeconfig}`, `--cache-dir=${join(directory, 'kubectl-cache')}`];
  return {
    ...address,
    ...credentials,
    users,
    kubectl: async (args, options) => run(await findProgram('kubectl'), [...flags, ...args], options),
  };
}

/** The administrator's clients, whose writes are recorded under the name `fieldManager`. */
export async function adminClients({ server, ca, token }: Access, fieldManager: string): Promise<ClientSet> {
  // The import is late, so that tests which need only etcd do not load the Kubernetes client.
  const { createClientSet } = await import('../../k8s/index.ts');
  return createClientSet({ restConfig: { server, ca, token }, fieldManager });
}

/** Runs the kubelet stand-in against the cluster until the teardown. */
export async function attachKubeletStandIn(access: Access, teardown: Teardown): Promise<void> {
  const clients = await adminClients(access, 'kubelet-stand-in');
  teardown.add(() => clients.close());
  await startKubeletStandIn(clients);
}
