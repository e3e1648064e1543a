import { type ControlPlane, startControlPlane, startEtcd } from 'annals/testing';
import { afterAll, test as base, beforeAll } from 'vitest';
import { type ClientSet, createClientSet } from '../../../src/k8s/index.ts';
import { connect } from '../../../src/store/index.ts';
import { apply, parseManifests, rollback } from '../../../src/sync/index.ts';
import { collect } from '../../support/registry.ts';
import { namespaceNamed, yaml } from './fixtures.ts';

// A file that imports this gets an etcd and an API server for all of its tests.

export let etcd: Awaited<ReturnType<typeof startEtcd>>;
export let cluster: ControlPlane;
export let clients: ClientSet;

beforeAll(async () => {
  [etcd, cluster] = await Promise.all([
    startEtcd(),
    startControlPlane({ controllerManager: false, kubeletStandIn: false }),
  ]);
  clients = await createClientSet({ kubeconfig: cluster.kubeconfig });
});

afterAll(async () => {
  clients?.close();
  await Promise.all([etcd?.stop(), cluster?.stop()]);
});

/** A prefix and a namespace of the test's own. */
async function createWorld(id: string) {
  const namespace = `world${id.replaceAll('_', '-')}`;
  const open = (options = {}) => connect({ endpoints: etcd.endpoints, prefix: `/${namespace}`, ...options });
  const registry = await open();
  await clients.dynamic().resource('ns').create(namespaceNamed(namespace));
  const api = (type: string) => clients.dynamic().resource<any>(type, namespace);
  const send = (objects: object[] | string, options = {}, through = registry) => {
    const manifests = parseManifests(typeof objects === 'string' ? objects : yaml(...objects), 'app.yaml');
    return apply(through, clients, { set: 'app', namespace, manifests, ...options });
  };
  const back = (options = {}, through = registry) => rollback(through, clients, { set: 'app', ...options });
  const configs = async () => (await api('cm').list()).items.map(({ metadata }) => metadata.name);
  const history = () => collect(registry.history('manifest'));
  return { namespace, open, registry, api, send, back, configs, history };
}

export const test = base.extend<{ world: Awaited<ReturnType<typeof createWorld>> }>({
  world: async ({ task }, use) => {
    const world = await createWorld(task.id);
    await use(world);
    await world.registry.close();
  },
});
