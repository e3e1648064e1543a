import { type ControlPlane, startControlPlane, startEtcd } from 'annals/testing';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type ClientSet, clusterUID, createClientSet } from '../../../src/k8s/index.ts';
import { connect, type Registry } from '../../../src/store/index.ts';
import { apply, reconcile, rollback } from '../../../src/sync/index.ts';
import { actions, configMap, deployment, namespaceNamed, service } from './fixtures.ts';

let etcd: Awaited<ReturnType<typeof startEtcd>>;
let cluster: ControlPlane;
let clients: ClientSet;
let registry: Registry;
let earlierUID: string;

const open = (prefix: string) => connect({ endpoints: etcd.endpoints, prefix });

/** Applies two releases to a cluster that then goes away, and returns its UID. */
async function useEarlierCluster() {
  await using earlier = await startControlPlane({ controllerManager: false, kubeletStandIn: false });
  using its = await createClientSet({ kubeconfig: earlier.kubeconfig });
  await using bound = await open('/earlier');
  for (const name of ['a', 'b']) await apply(bound, its, { set: 'app', manifests: [configMap(name)] });
  return await clusterUID(its.dynamic());
}

beforeAll(async () => {
  etcd = await startEtcd();
  earlierUID = await useEarlierCluster();
  cluster = await startControlPlane();
  clients = await createClientSet({ kubeconfig: cluster.kubeconfig });
  registry = await open('/controllers');
}, 360_000);

afterAll(async () => {
  clients?.close();
  await registry?.close();
  await Promise.all([etcd?.stop(), cluster?.stop()]);
});

test('apply, rollback and reconcile refuse another cluster', async () => {
  await using bound = await open('/earlier');
  const refusal = { code: 'REFUSED', bound: { uid: earlierUID }, found: { uid: await clusterUID(clients.dynamic()) } };
  for (const call of [
    () => apply(bound, clients, { set: 'app', manifests: [configMap('a')] }),
    () => apply(bound, clients, { set: 'app', manifests: [configMap('a')], dryRun: true }),
    () => rollback(bound, clients, { set: 'app' }),
    () => reconcile(bound, clients),
    () => reconcile(bound, clients, { fix: true }),
  ]) {
    await expect(call()).rejects.toMatchObject(refusal);
  }
  const maps = clients.dynamic().resource('cm', 'default');
  expect([await maps.find('a'), await maps.find('b')]).toEqual([undefined, undefined]);
});

/** A set that waits, in a namespace of the same name. */
function place(set: string) {
  const options = { set, wait: true, timeout: 80_000 };
  const api = (type: string) => clients.dynamic().resource<any>(type, set);
  return {
    api,
    send: (objects: any[], more = {}) =>
      apply(registry, clients, { ...options, namespace: set, manifests: [namespaceNamed(set), ...objects], ...more }),
    back: () => rollback(registry, clients, options),
    readyImages: async () =>
      (await api('pods').list()).items
        .filter(({ metadata, status }) => !metadata.deletionTimestamp && status.phase === 'Running')
        .map(({ spec }) => spec.containers[0].image),
  };
}

describe.concurrent('with the real controllers, a wait', () => {
  test.for([
    ['Deployment', { replicas: 2 }, 2],
    ['StatefulSet', { replicas: 2, serviceName: 'web' }, 2],
    ['DaemonSet', {}, 1],
  ] as const)('lasts until every pod of a %s is of the new release', async ([kind, spec, pods], { expect }) => {
    const { send, readyImages } = place(kind.toLowerCase());
    for (const image of ['web:1', 'web:2']) {
      expect(await send([{ ...deployment(spec, image), kind }, service('web')])).toMatchObject({ ok: true });
      expect(await readyImages()).toEqual(Array(pods).fill(image));
    }
  });

  test('fails with a rollout that is stuck, but not with the rollback from it', async ({ expect }) => {
    const { send, back, readyImages } = place('stuck');
    expect((await send([deployment()])).ok).toBe(true);
    const stuck: any = deployment({ progressDeadlineSeconds: 2 }, 'web:2');
    stuck.spec.template.metadata.annotations = { 'annals/stand-in': 'pending' };
    const { error } = (await send([stuck])).objects[1];
    expect(error).toMatchObject({ code: 'FAILED', message: expect.stringContaining('ProgressDeadlineExceeded') });
    expect((await back()).objects[1]).toEqual(expect.objectContaining({ action: 'configured', ready: true }));
    expect(await readyImages()).toEqual(['web:1']);
  });

  test('for a pruned Namespace lasts until it is gone', async ({ expect }) => {
    const { send, api } = place('pruning');
    await send([namespaceNamed('leaving'), configMap('a', {}, { namespace: 'leaving' })]);
    expect(actions(await send([], { prune: true, pruneNamespaces: true }))).toMatchObject({
      'Namespace/leaving': 'pruned',
      'ConfigMap/a': 'pruned',
    });
    expect(await api('ns').find('leaving')).toBeUndefined();
  });
});
