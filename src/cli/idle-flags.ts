import { usageError } from './exit.ts';
import type { GlobalOptions } from './invocation.ts';

// Every command accepts the global flags, but few commands use all of them. If a flag were silently ignored, the user
// would get a confident answer to a different question.

const REACH_A_CLUSTER = ['dev', 'demo', 'mirror', 'apply', 'rollback', 'reconcile', 'restore', 'wait', 'crd', 'serve'];
const REACH_NO_REGISTRY = ['wait', 'crd', 'keygen', 'completion', 'login', 'logout'];
const WRITE = [
  'dev',
  'mirror',
  'serve',
  'notify',
  'put',
  'delete',
  'restore',
  'purge',
  'apply',
  'rollback',
  'reconcile',
  'verify',
  'import',
];
const READ_MIRRORED = ['get', 'list', 'watch', 'history', 'events', 'diff', 'why', 'sql', 'status'];
const USE_A_GATEWAY = [...READ_MIRRORED, 'kinds', 'retention', 'login', 'logout'];
const HAVE_ONE_FORMAT = ['dev', 'demo', 'serve', 'completion', 'login', 'logout'];

/** Says why a given flag has no effect on this command, and what to use instead. Undefined if all flags apply. */
function faultOf(command: string, flags: GlobalOptions, hasEndpoints: boolean): string | undefined {
  const hasRegistry = !REACH_NO_REGISTRY.includes(command);
  const hasCluster = REACH_A_CLUSTER.includes(command);
  const chooseRegistry = hasRegistry ? ' Choose the registry with --endpoints and --prefix.' : '';
  const chooseCluster = hasCluster ? ' Choose the cluster with --kubeconfig and --context.' : '';
  if (flags.actor !== undefined && !WRITE.includes(command)) {
    const meant = READ_MIRRORED.includes(command) ? " For one actor's changes, use history --by." : '';
    return `--actor says who is writing, and ${command} records nothing.${meant}`;
  }
  if (flags.kubeconfig !== undefined && !hasCluster) {
    return `--kubeconfig names a cluster, and ${command} does not reach one.${chooseRegistry}`;
  }
  // Without endpoints, a context picks the running `annals dev` that mirrors it.
  if (flags.context !== undefined && !hasCluster && (hasEndpoints || !hasRegistry)) {
    return `--context names a cluster, and ${command} does not reach one.${chooseRegistry}`;
  }
  if ((flags.endpoints ?? flags.prefix) !== undefined && !hasRegistry) {
    return `--endpoints and --prefix name a registry, and ${command} does not reach one.${chooseCluster}`;
  }
  if (flags.server !== undefined && !USE_A_GATEWAY.includes(command)) {
    return hasRegistry
      ? `${command} needs etcd, and cannot work through the gateway that --server names.${chooseRegistry}`
      : `--server names a gateway, and ${command} does not reach one.${chooseCluster}`;
  }
  if (flags.server !== undefined && (flags.endpoints ?? flags.prefix) !== undefined) {
    return '--server names a gateway, and --endpoints and --prefix name a registry in etcd. Give one or the other.';
  }
  if (flags.requireFresh && !READ_MIRRORED.includes(command)) {
    return `--require-fresh has no effect on ${command}. Run \`annals status --require-fresh\` before it.`;
  }
  if (flags.output !== undefined && HAVE_ONE_FORMAT.includes(command)) return `${command} has no -o.`;
  return undefined;
}

/** Refuses a global flag that can have no effect on the command. */
export function refuseIdleFlags(command: string, flags: GlobalOptions): void {
  const isNamed = flags.endpoints || flags.server || process.env.ANNALS_ENDPOINTS || process.env.ANNALS_SERVER;
  const fault = faultOf(command, flags, Boolean(isNamed));
  if (fault) throw usageError(fault);
}
