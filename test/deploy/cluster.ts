import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startControlPlane } from 'annals/testing';
import { rawRequest } from '../gateway/support.ts';
import { CHART, helm } from './helm.ts';
import { Network } from './network.ts';
import { Pods } from './pods.ts';

/** A control plane with the namespaces `shop` and `annals`. The second admits only pods of the restricted level. */
export async function startClusterForChart() {
  const directory = await mkdtemp(join(tmpdir(), 'annals-chart-'));
  const network = new Network();
  const egress = await network.serveApiServer(directory);
  const cluster = await startControlPlane({ controllerManager: true, apiServerArgs: [egress.flag] });
  const pods = new Pods(cluster, 'annals', directory, network);
  const kubectl = (line: string, ...more: string[]) => cluster.kubectl([...line.split(' '), ...more]);
  const apply = (...items: object[]) =>
    cluster.kubectl(['apply', '-f', '-'], { input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) });
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await apply(
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'annals', labels } },
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } },
  );
  const release = (args: string[], values?: object) =>
    helm([...args, '--namespace', 'annals'], { values, kubeconfig: cluster.kubeconfig });

  return {
    cluster,
    directory,
    pods,
    kubectl,
    apply,
    release,
    /** Installs or upgrades the release, and runs its pods. It gives what Helm printed. */
    async deploy(verb: 'install' | 'upgrade', values?: object) {
      const printed = await release([verb, 'annals', CHART], values);
      await pods.sync();
      return printed;
    },
    /** The addresses at which a caller outside the cluster finds the gateway's replicas. */
    gateways: () => network.backends('annals-gateway', 'web'),
    async [Symbol.asyncDispose]() {
      await pods[Symbol.asyncDispose]();
      await cluster.stop();
      egress.close();
      await rm(directory, { recursive: true, force: true });
    },
  };
}

export function secret(name: string, stringData: Record<string, string>) {
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace: 'annals' }, stringData };
}

/** A GET with a bearer token. `json` is the body of a success. */
export async function ask(url: string, token?: string, { headers = {}, ...options }: any = {}) {
  const { status, body } = await rawRequest(url, {
    ...options,
    headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers },
  });
  return { status, body, json: status === 200 && body.startsWith('{') ? JSON.parse(body) : undefined };
}
