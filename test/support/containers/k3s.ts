import { K3sContainer } from '@testcontainers/k3s';
import { Wait } from 'testcontainers';
import { parse } from 'yaml';
import { attachKubeletStandIn, grantAccess } from '../../../src/local/cluster/access.ts';
import { createAccounts, tokenTable } from '../../../src/local/cluster/credentials.ts';
import type { ControlPlane, ControlPlaneOptions } from '../../../src/local/cluster/types.ts';
import { workDirectory } from '../../../src/local/system/directory.ts';
import { Teardown } from '../../../src/local/system/teardown.ts';
import { skipForWantOf } from './processes-only.ts';

const IMAGE = 'rancher/k3s:v1.34.3-k3s1';
const TOKEN_FILE = '/etc/annals-tokens.csv';

/** k3s in a container, pared down to what the local control plane has, so that the same tests hold for both. */
export function startK3sContainer(options: ControlPlaneOptions): Promise<ControlPlane> {
  return Teardown.guarding(async (teardown) => {
    const accounts = createAccounts(options.users);
    const container = await new K3sContainer(IMAGE)
      .withCommand(['server', ...flags(options)])
      .withCopyContentToContainer([{ content: tokenTable(accounts), target: TOKEN_FILE }])
      .withWaitStrategy(Wait.forLogMessage('k3s is up and running'))
      .start();
    teardown.add(() => container.stop());
    const directory = await workDirectory(undefined, 'k3s');
    teardown.add(() => directory.release());

    const { cluster } = parse(container.getKubeConfig()).clusters[0];
    const ca = Buffer.from(cluster['certificate-authority-data'], 'base64').toString();
    const access = await grantAccess(directory.path, { server: cluster.server, ca }, accounts);
    if (options.kubeletStandIn !== false) await attachKubeletStandIn(access, teardown);
    return {
      ...access,
      hasControllerManager: options.controllerManager !== false,
      killApiServer: () => skipForWantOf('Killing the API server'),
      startApiServer: async () => {},
      stop: teardown.run,
      [Symbol.asyncDispose]: teardown.run,
    };
  });
}

function flags({ controllerManager, apiServerArgs = [] }: ControlPlaneOptions) {
  const forApiServer = [`token-auth-file=${TOKEN_FILE}`, 'disable-admission-plugins=ServiceAccount', ...apiServerArgs];
  return [
    '--disable=coredns,servicelb,traefik,local-storage,metrics-server',
    '--disable-agent',
    '--disable-scheduler',
    '--disable-cloud-controller',
    '--disable-helm-controller',
    ...forApiServer.map((flag) => `--kube-apiserver-arg=${flag.replace(/^--/, '')}`),
    controllerManager === false
      ? '--disable-controller-manager'
      : '--kube-controller-manager-arg=controllers=*,-nodelifecycle',
  ];
}
