import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { findProgram } from '../binaries/find.ts';
import { startEtcdProcesses } from '../etcd/start.ts';
import { workDirectory } from '../system/directory.ts';
import { run } from '../system/run.ts';
import { Teardown } from '../system/teardown.ts';
import { ApiServer } from './api-server.ts';
import { controllersAreWorking, spawnControllerManager } from './controller-manager.ts';
import { type Account, accountFor, writeKubeconfig } from './credentials.ts';
import type { ControlPlane, ControlPlaneOptions, Credentials } from './types.ts';

/** Starts a control plane, with an etcd of its own, as child processes on free loopback ports. */
export function startControlPlaneProcesses(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  const { signal, onCrash } = options;
  return Teardown.guarding(async (teardown) => {
    const program = await findProgram('kube-apiserver', options);
    const managerProgram =
      options.controllerManager === false ? undefined : await findProgram('kube-controller-manager', options);

    const directory = await workDirectory(options.dataDir, 'cluster');
    teardown.add(() => directory.release());
    const etcd = await startEtcdProcesses({ dataDir: join(directory.path, 'etcd'), signal, onCrash });
    teardown.add(() => etcd.stop());

    const admin = accountFor({ name: 'admin', groups: ['system:masters'] });
    const accounts = (options.users ?? []).map(accountFor);
    const apiServer = new ApiServer({
      ...options,
      program,
      directory: directory.path,
      etcdEndpoints: etcd.endpoints,
      admin,
      users: accounts,
    });
    teardown.add(() => apiServer.kill());
    await apiServer.launch(signal);

    const address = { server: apiServer.url, ca: await readFile(apiServer.caFile, 'utf8') };
    const credentialsOf = async (account: Account, file: string): Promise<Credentials> => {
      const kubeconfig = join(directory.path, file);
      await writeKubeconfig(kubeconfig, account, address);
      return { kubeconfig, token: account.token };
    };
    const { kubeconfig, token } = await credentialsOf(admin, 'kubeconfig');
    const users: Record<string, Credentials> = {};
    for (const [index, account] of accounts.entries()) {
      users[account.name] = await credentialsOf(account, `kubeconfig-${index}`);
    }

    if (managerProgram) {
      const manager = spawnControllerManager(managerProgram, apiServer, kubeconfig);
      teardown.add(() => manager.kill());
      await manager.waitUntil(() => controllersAreWorking(apiServer), signal);
      manager.onCrash(onCrash);
    }

    const kubectlFlags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${join(directory.path, 'kubectl-cache')}`];
    return {
      ...address,
      kubeconfig,
      token,
      users,
      hasControllerManager: managerProgram !== undefined,
      kubectl: async (args, how) => run(await findProgram('kubectl'), [...kubectlFlags, ...args], how),
      killApiServer: () => apiServer.kill(),
      startApiServer: () => apiServer.start(),
      stop: teardown.run,
      [Symbol.asyncDispose]: teardown.run,
    };
  });
}
