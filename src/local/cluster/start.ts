import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { findProgram } from '../binaries/find.ts';
import { startEtcd } from '../etcd/start.ts';
import { workDirectory } from '../system/directory.ts';
import { Teardown } from '../system/teardown.ts';
import { attachKubeletStandIn, grantAccess } from './access.ts';
import { ApiServer } from './api-server.ts';
import { findControllerManager, spawnControllerManager } from './controller-manager.ts';
import { createAccounts, writeKubeconfig } from './credentials.ts';
import type { ControlPlane, ControlPlaneOptions } from './types.ts';

/**
 * Starts a Kubernetes control plane, with an etcd of its own, as child processes on free loopback ports. Programs that
 * are missing are installed first. The servers end with this process, even if it crashes.
 */
export function startControlPlane(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  const { signal, onCrash } = options;
  return Teardown.guarding(async (teardown) => {
    const program = await findProgram('kube-apiserver', { signal });
    const managerProgram = await findControllerManager(options);

    const directory = await workDirectory(options.dataDir, 'cluster');
    teardown.add(() => directory.release());
    const etcd = await startEtcd({ dataDir: join(directory.path, 'etcd'), signal, onCrash });
    teardown.add(() => etcd.stop());

    const accounts = createAccounts(options.users);
    const etcdEndpoints = etcd.endpoints;
    const apiServer = new ApiServer({ ...options, program, directory: directory.path, etcdEndpoints, accounts });
    teardown.add(() => apiServer.stop());
    await apiServer.launch(signal);
    const address = { server: apiServer.url, ca: await readFile(apiServer.caFile, 'utf8') };
    const access = await grantAccess(directory.path, address, accounts);

    if (managerProgram) {
      const kubeconfig = join(directory.path, 'kubeconfig-controllers');
      await writeKubeconfig(kubeconfig, accounts.controllers, address);
      const manager = spawnControllerManager(managerProgram, apiServer, kubeconfig);
      teardown.add(() => manager.kill());
      // The first sign that the controllers have started is that the default service account exists.
      await manager.waitUntil(() => apiServer.has('/api/v1/namespaces/default/serviceaccounts/default'), signal);
      manager.onCrash(onCrash);
    }
    if (options.kubeletStandIn !== false)
      await attachKubeletStandIn({ ...access, token: accounts.kubelet.token }, teardown);
    return {
      ...access,
      servingKey: await readFile(apiServer.keyFile, 'utf8'),
      hasControllerManager: managerProgram !== undefined,
      killApiServer: () => apiServer.kill(),
      startApiServer: () => apiServer.start(),
      stop: teardown.run,
      [Symbol.asyncDispose]: teardown.run,
    };
  });
}
