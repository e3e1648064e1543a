import { readFile } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { AnnalsError } from '../../errors/index.ts';
import { readKubeconfig, selectContext } from './kubeconfig.ts';
import type { RestConfig } from './rest-config.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Where to find the cluster. With none of these: `KUBECONFIG`, `~/.kube/config`, then the pod's service account. */
export interface ConfigSource {
  /** A kubeconfig file, or several joined as in `KUBECONFIG`. */
  kubeconfig?: string;
  /** A context other than the current one. */
  context?: string;
  /** Use the pod's service account, optionally mounted somewhere unusual. */
  inCluster?: boolean | { directory: string };
}

async function inClusterConfig(directory: string): Promise<RestConfig> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = process.env;
  if (!host) {
    throw new AnnalsError('INVALID', 'This is not a pod: KUBERNETES_SERVICE_HOST is not set. Use a kubeconfig.');
  }
  const namespace = await readFile(join(directory, 'namespace'), 'utf8').catch(() => undefined);
  return {
    server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
    namespace: namespace?.trim(),
    caFile: join(directory, 'ca.crt'),
    tokenFile: join(directory, 'token'),
  };
}

/** Finds the cluster's settings. Where there are none it says so; it never falls back to a default address. */
export async function loadRestConfig({ kubeconfig, context, inCluster }: ConfigSource = {}): Promise<RestConfig> {
  if (inCluster) return inClusterConfig(inCluster === true ? SERVICE_ACCOUNT : inCluster.directory);
  const named = kubeconfig || process.env.KUBECONFIG;
  const paths = named ? named.split(delimiter).filter(Boolean) : [join(homedir(), '.kube', 'config')];
  const files = (await Promise.all(paths.map(readKubeconfig))).filter((file) => file !== undefined);
  if (files.length > 0) return selectContext(files, context);
  // A mistyped path or context must not lead to whichever cluster this process happens to run in.
  if (!named && !context && inCluster !== false && process.env.KUBERNETES_SERVICE_HOST) {
    return inClusterConfig(SERVICE_ACCOUNT);
  }
  throw new AnnalsError(
    'INVALID',
    `No kubeconfig found at ${paths.join(' or ')}. Name one with --kubeconfig or KUBECONFIG.`,
  );
}
