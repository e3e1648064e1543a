import type { ApiServer } from '../../gateway/index.ts';
import type { ConfigSource } from '../../k8s/index.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';

/** The flags that say how to reach each served cluster's API server. */
export interface ClusterFlags {
  clusterKubeconfig?: string[];
  clusterContext?: string[];
}

/** Reads repeated `NAME=VALUE` flags, each of which must name a served cluster. */
function byCluster(flag: string, given: readonly string[] = [], names: readonly string[]): Map<string, string> {
  const values = new Map<string, string>();
  for (const text of given) {
    const [, name, value] = /^([^=]+)=(.+)$/.exec(text) ?? [];
    if (name === undefined) throw usageError(`${flag} takes a cluster's name, "=" and a value, not ${text}.`);
    if (!names.includes(name)) throw usageError(`${flag} names ${name}, but the clusters are: ${names.join(', ')}.`);
    if (values.has(name)) throw usageError(`${flag} names ${name} twice.`);
    values.set(name, value!);
  }
  return values;
}

/** Opens a client of each served cluster's API server, until the command ends. */
export async function apiServersOf(
  cli: Invocation,
  flags: ClusterFlags,
  names: readonly string[],
): Promise<Record<string, ApiServer>> {
  const files = byCluster('--cluster-kubeconfig', flags.clusterKubeconfig, names);
  const contexts = byCluster('--cluster-context', flags.clusterContext, names);
  if (cli.globals.context !== undefined && names.length > 1)
    throw usageError('--context cannot stand for several clusters. Give --cluster-context NAME=CONTEXT for each.');

  async function sourceOf(name: string): Promise<ConfigSource> {
    const [file, context] = [files.get(name), contexts.get(name)];
    if (file === 'in-cluster') return { inCluster: true };
    if ((file ?? context) !== undefined)
      return { kubeconfig: file ?? cli.globals.kubeconfig, context: context ?? cli.globals.context };
    if (names.length === 1) return cli.cluster({ isMirrored: true });
    throw usageError(
      `Say how to reach the cluster ${name}, with --cluster-kubeconfig ${name}=FILE or --cluster-context ${name}=CONTEXT.`,
    );
  }

  const { createClientSet } = await import('../../k8s/index.ts');
  const servers: Record<string, ApiServer> = {};
  for (const name of names) {
    const clients = await createClientSet(await sourceOf(name));
    cli.defer(() => clients.close());
    servers[name] = clients.httpClient();
  }
  return servers;
}
