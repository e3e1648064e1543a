import { setTimeout as sleep } from 'node:timers/promises';
import { isChange, type Registry } from 'annals';
import { type ClientSet, createClientSet } from 'annals/k8s';
import { startControlPlane } from 'annals/testing';
import { expect } from 'vitest';
import { collect, compact, test } from '../support/registry.ts';
import { bundle, Victim } from './processes.ts';
import { Random } from './random.ts';
import { isLong, seed } from './settings.ts';

const namespace = 'churn';
const APPS = ['red', 'green', 'blue'];
const FAULTS = { killMirror: 2, freezeMirror: 1, killApiServer: 1, compact: 1 };
const FAULT_COUNT = isLong ? 25 : 5;

/** For each kind: its collection, what a new object needs, and a change that sets its app. */
const KINDS = {
  ConfigMap: { collection: 'config', body: {}, change: (app: string) => ({ data: { app } }) },
  Service: {
    collection: 'service',
    body: { spec: { clusterIP: 'None', selector: { app: APPS[0] } } },
    change: (app: string) => ({ spec: { selector: { app } } }),
  },
  Pod: {
    collection: 'pod',
    body: { spec: { containers: [{ name: 'main', image: 'main' }] } },
    change: (app: string) => ({ metadata: { labels: { app } } }),
  },
};

const resource = (clients: ClientSet, kind: string) =>
  clients.dynamic().resource<any>({ apiVersion: 'v1', kind }, namespace);

/** Creates, changes and deletes objects until told to stop. Changes of app move pods between Services. */
async function churn(clients: ClientSet, random: Random, signal: AbortSignal) {
  let changes = 0;
  for (const kinds = random.rounds({ ConfigMap: 2, Service: 1, Pod: 4 }); !signal.aborted; await sleep(15)) {
    const kind = kinds.next().value;
    const objects = resource(clients, kind);
    const name = `n${random.between(0, kind === 'Service' ? 5 : 25)}`;
    const change = KINDS[kind].change(random.pick(APPS));
    const create = () => objects.create({ apiVersion: 'v1', kind, metadata: { name }, ...KINDS[kind].body });
    const patch = () => objects.patch(name, change, { type: 'merge' });
    // Many fail: the object is there already, or is not, or the API server is down.
    await random
      .pick([create, create, patch, patch, patch, () => objects.delete(name)])()
      .then(
        () => changes++,
        () => {},
      );
  }
  return changes;
}

const identities = (objects: any[]) =>
  objects.map(({ metadata: { name, uid, resourceVersion } }) => `${name} ${uid} ${resourceVersion}`).sort();

/** The objects of each kind, and the pods under each Service: as the cluster has them, and as the registry does. */
async function bothSides(clients: ClientSet, registry: Registry) {
  const stored = async (path: string) => identities((await registry.list(path)).items.map(({ value }) => value));
  const [objects, cluster, mirrored]: Record<string, any>[] = [{}, {}, {}];
  for (const [kind, { collection }] of Object.entries(KINDS)) {
    objects[kind] = (await resource(clients, kind).list()).items;
    cluster[kind] = identities(objects[kind]);
    mirrored[kind] = await stored(`${collection}/${namespace}`);
  }
  for (const name of Array.from({ length: 5 }, (_, n) => `n${n}`)) {
    const app = objects.Service.find(({ metadata }) => metadata.name === name)?.spec.selector.app;
    cluster[name] = identities(objects.Pod.filter(({ metadata }) => app && metadata.labels?.app === app));
    mirrored[name] = await stored(`pod/${namespace}/${name}`);
  }
  return { cluster, mirrored };
}

test(
  `the registry ends equal to the cluster after the mirror and the API server are killed under churn (seed ${seed})`,
  { timeout: 1_200_000 },
  async ({ etcd, open }) => {
    const registry = await open({ prefix: '/annals' });
    await using plane = await startControlPlane({ controllerManager: false, kubeletStandIn: false });
    await plane.kubectl(['create', 'namespace', namespace]);
    const { kubeconfig } = plane;
    const script = await bundle('mirror-process');
    const settings = () => ({ endpoints: etcd.endpoints, kubeconfig, namespace });
    await using first = new Victim(script, settings);
    await using second = new Victim(script, settings);
    const stop = new AbortController();
    const clients = await createClientSet({ kubeconfig, qps: 1000, timeout: 5000 });
    const churning = churn(clients, new Random(seed + 1), stop.signal);
    try {
      const random = new Random(seed);
      const kinds = random.rounds(FAULTS);
      for (let count = 0; count < FAULT_COUNT; count++) {
        // Each fault strikes a mirror that is at work.
        const { rev: since } = await registry.resolve();
        const writes = () => collect(registry.history('pod', { since }));
        await expect.poll(async () => (await writes()).some(isChange), { timeout: 120_000, interval: 250 }).toBe(true);
        const { actor } = (await registry.notes.get<{ actor: string }>('mirror/lead')) ?? {};
        const leader = actor === String(second.child.pid) ? second : first;
        const length = random.between(2500, 4000);
        await {
          killMirror: () => leader.restart(),
          freezeMirror: () => sleep(length, leader.freeze()).then((thaw) => thaw()),
          killApiServer: () => plane.killApiServer().then(() => plane.startApiServer()),
          compact: () => compact(etcd),
        }[kinds.next().value]();
      }
      stop.abort();
      const changes = await churning;
      expect(changes).toBeGreaterThan(20);
      const settled = async () => {
        const { cluster, mirrored } = await bothSides(clients, registry);
        expect(mirrored).toEqual(cluster);
        expect(await registry.staleness()).toEqual([]);
        return true;
      };
      await expect.poll(settled, { timeout: 120_000, interval: 500 }).toBe(true);
      expect([...first.crashes, ...second.crashes]).toEqual([]);
      expect(await registry.verify()).toMatchObject({ ok: true });
      if (isLong) console.log(`seed ${seed}: ${FAULT_COUNT} faults, ${changes} changes to the cluster`);
    } finally {
      stop.abort();
      clients.close();
    }
  },
);
