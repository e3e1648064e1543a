import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { AnnalsError } from '../../errors/index.ts';
import { findProgram } from '../binaries/find.ts';
import { LOCAL_CONTEXT } from '../cluster/credentials.ts';
import { run } from '../system/run.ts';
import { devRoot, findAllRunning } from './running.ts';
import { MEMORY, NAMESPACE } from './sample.ts';

/** The Deployment that the incident breaks. */
export const VICTIM = { namespace: NAMESPACE, name: 'orders' } as const;

const TOO_LITTLE_MEMORY = '64Mi';
const WAIT_MS = 60_000;
const POLL_INTERVAL_MS = 300;

/** The kubeconfig of the cluster that `annals dev` runs by itself. It fails if that cluster is not running. */
export async function findLocalKubeconfig(): Promise<string> {
  // A context's name proves nothing, since any kubeconfig may use it. Only our own file is ever used.
  const kubeconfig = join(devRoot(), 'local', 'cluster', 'kubeconfig');
  const running = await findAllRunning();
  if (running.some((dev) => dev.kubeconfig === kubeconfig)) return kubeconfig;
  const others =
    running.length > 0 ? ' The running annals dev mirrors a cluster of your own, which is never changed.' : '';
  throw new AnnalsError(
    'REFUSED',
    `The local cluster is not running.${others} Start it with npm start, or annals dev.`,
  );
}

/**
 * Makes three changes to the sample application, of which one leaves a Deployment too little memory, and waits until its
 * pods are killed. It first mends that Deployment if need be, so it can be run again.
 */
export async function stageIncident(
  kubeconfig: string,
  { onStep, signal }: { onStep: (step: string) => void; signal: AbortSignal },
): Promise<void> {
  const program = await findProgram('kubectl', { signal });
  const cache = join(dirname(kubeconfig), 'kubectl-cache');
  const flags = ['--kubeconfig', kubeconfig, '--context', LOCAL_CONTEXT, '--cache-dir', cache, '-n', NAMESPACE];
  const kubectl = (...args: string[]): Promise<string> => run(program, [...flags, ...args], { signal });
  const victim = `deployment/${VICTIM.name}`;
  const rolledOut = (): Promise<string> => kubectl('rollout', 'status', victim, `--timeout=${WAIT_MS}ms`);

  onStep(`Making sure that ${victim} is well`);
  const containers = [{ name: VICTIM.name, resources: MEMORY.resources }];
  const template = { metadata: { annotations: MEMORY.annotations }, spec: { containers } };
  await kubectl('patch', victim, '--patch', JSON.stringify({ spec: { template } }));
  await rolledOut();

  onStep('Making three changes, as a busy team would');
  const currency = await kubectl('get', 'configmap/settings', '--output=jsonpath={.data.CURRENCY}');
  await kubectl(
    'patch',
    'configmap/settings',
    '--patch',
    JSON.stringify({ data: { CURRENCY: currency === 'EUR' ? 'CHF' : 'EUR' } }),
  );
  await kubectl('set', 'resources', victim, `--limits=memory=${TOO_LITTLE_MEMORY}`);
  await kubectl('rollout', 'restart', 'deployment/mailer');

  onStep('Waiting for the trouble');
  const limit = '{.spec.containers[0].resources.limits.memory}';
  const states = `--output=jsonpath={range .items[*]}${limit}:{.status.containerStatuses[0].lastState.terminated.reason} {end}`;
  for (
    const deadline = Date.now() + WAIT_MS;
    Date.now() < deadline;
    await delay(POLL_INTERVAL_MS, undefined, { signal })
  ) {
    const pods = (await kubectl('get', 'pods', `--selector=app=${VICTIM.name}`, states)).split(' ');
    const starved = pods.filter((pod) => pod.startsWith(`${TOO_LITTLE_MEMORY}:`));
    if (starved.length > 0 && starved.every((pod) => pod.endsWith(':OOMKilled'))) return;
  }
  throw new AnnalsError('TIMEOUT', `No pod of ${victim} has failed. Check that it has pods, and is not paused.`);
}
