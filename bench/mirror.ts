// The mirror against a real control plane: its first sync beside the library's informer, and its lag.
// Arguments: the number of pods (default 10,000), and the seconds for which lag is measured (default 20).
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { extname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { collection, connect, isChange } from 'annals';
import { type ClientSet, createClientSet, type KubeObject } from 'annals/k8s';
import { startControlPlane, startEtcd } from 'annals/testing';
import { pod } from './data.ts';
import { alternate, check, figure, inParallel, plainClient, report, spread, verdict } from './harness.ts';
import type { Outcome, Task } from './mirror-contender.ts';

const PODS_PER_SERVICE = 20;
const CHANGES_PER_SECOND = 100;
const CONTENDER = new URL(`mirror-contender${extname(import.meta.url)}`, import.meta.url);

/** Fills a namespace with running pods, and a Service for every twenty. */
async function populate(clients: ClientSet, namespace: string, count: number): Promise<void> {
  const create = (object: KubeObject) => clients.dynamic().resourceOf(object).create(object);
  const pods = clients.dynamic().resource('pods', namespace);
  await create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  const createPod = async (id: number): Promise<void> => {
    const { status, ...template } = pod(id);
    const app = `app-${Math.floor(id / PODS_PER_SERVICE)}`;
    const { annotations, ownerReferences, labels } = template.metadata;
    const metadata = { name: `pod-${id}`, namespace, annotations, ownerReferences, labels: { ...labels, app } };
    if (id % PODS_PER_SERVICE === 0) {
      const spec = { clusterIP: 'None', selector: { app, tier: labels.tier }, ports: [{ port: 80 }] };
      await create({ apiVersion: 'v1', kind: 'Service', metadata: { name: app, namespace }, spec });
    }
    await create({ ...template, metadata });
    await pods.patch(metadata.name, { status }, { subresource: 'status' });
    if ((id + 1) % 2000 === 0) console.error(`Created ${id + 1} of ${count} pods`);
  };
  await inParallel(count, createPod, 32);
}

async function outcomeOf(child: ChildProcess): Promise<Outcome> {
  const [outcome] = await Promise.race([once(child, 'message'), once(child, 'exit')]);
  check(typeof outcome === 'object' && outcome !== null, 'a contender ended before it had synced');
  return outcome as Outcome;
}

/** Syncs a namespace into a fresh etcd, checks that all its pods arrived, and runs `meanwhile` while the contender follows. */
async function sync(
  side: Task['side'],
  kubeconfig: string,
  namespace: string,
  count: number,
  meanwhile?: (endpoints: string[]) => Promise<void>,
): Promise<Outcome> {
  await using etcd = await startEtcd();
  const { endpoints } = etcd;
  const child = fork(CONTENDER, [
    JSON.stringify({ side, kubeconfig, endpoints, prefix: '/annals', namespace } satisfies Task),
  ]);
  const plain = plainClient(endpoints);
  try {
    await outcomeOf(child);
    check((await plain.getAll().prefix('/annals/pod/').count()) === count, `${side} did not store ${count} pods`);
    await meanwhile?.(endpoints);
    child.send('again');
    return await outcomeOf(child);
  } finally {
    plain.close();
    child.kill();
  }
}

/** For each change, the milliseconds from its arrival at a direct watch to its arrival at a watch of the registry. */
async function lags(clients: ClientSet, endpoints: string[], count: number, seconds: number): Promise<number[]> {
  const pods = clients.dynamic().resource('pods', 'large');
  const changes = CHANGES_PER_SECOND * seconds;
  const [direct, mirrored] = [new Map<string, number>(), new Map<string, number>()];
  const signal = AbortSignal.timeout(seconds * 1000 + 120_000);
  await using registry = await connect({ endpoints, readOnly: true });
  const watcher = registry.watch(collection.pod, { signal });
  const resourceVersion = await pods.currentVersion();
  const watchRegistry = async (): Promise<void> => {
    for await (const event of watcher) {
      if (isChange(event)) mirrored.set(event.value!.metadata.resourceVersion!, performance.now());
      if (mirrored.size === changes) return;
    }
  };
  const watchCluster = async (): Promise<void> => {
    for await (const event of pods.listWatch({ resourceVersion, signal })) {
      if (event.type === 'modified') direct.set(event.resourceVersion, performance.now());
      if (direct.size === changes) return;
    }
  };
  const change = async (): Promise<void> => {
    await watcher.ready;
    const started = performance.now();
    const patchOnTime = async (index: number): Promise<void> => {
      await sleep(Math.max(0, started + (index * 1000) / CHANGES_PER_SECOND - performance.now()));
      await pods.patch(`pod-${index % count}`, { metadata: { annotations: { change: String(index) } } });
    };
    await inParallel(changes, patchOnTime, 32);
    check(
      performance.now() - started < seconds * 1100,
      `the cluster took fewer than ${CHANGES_PER_SECOND} changes a second`,
    );
  };
  await Promise.all([watchRegistry(), watchCluster(), change()]);
  check(
    [...direct.keys()].every((version) => mirrored.has(version)),
    'changes were lost',
  );
  return [...direct].map(([version, time]) => mirrored.get(version)! - time).sort((a, b) => a - b);
}

/** Measures and prints the mirror's figures. */
export async function measureMirror(count = 10_000, seconds = 20): Promise<void> {
  await using cluster = await startControlPlane({ controllerManager: false, kubeletStandIn: false });
  const { kubeconfig } = cluster;
  using clients = await createClientSet({ kubeconfig });
  const tenth = Math.ceil(count / 10);
  await populate(clients, 'small', tenth);
  await populate(clients, 'large', count);

  const { large, small, informer } = await alternate({
    large: () => sync('annals', kubeconfig, 'large', count),
    small: () => sync('annals', kubeconfig, 'small', tenth),
    informer: () => sync('informer', kubeconfig, 'large', count),
  });
  const times = (outcomes: Outcome[]): number[] => outcomes.map((outcome) => outcome.seconds);
  const rates = (outcomes: Outcome[]): number[] => times(outcomes).map((time) => count / time);
  const peaks = (outcomes: Outcome[]): number[] => outcomes.map(({ megabytes }) => megabytes);
  const pods = `${figure(count)} pods`;
  report(`First sync of ${pods}, against the informer`, 'pods a second', rates(large), rates(informer), { atLeast: 2 });
  report(`${pods} against ${figure(tenth)}`, 'seconds', times(large), times(small), { atMost: 12 });
  const memory = verdict(Math.max(...peaks(large)), { atMost: 300 });
  console.log(`Peak memory: ${spread(peaks(large))} MB, ${memory}; the informer's: ${spread(peaks(informer))} MB`);

  let sorted: number[] = [];
  const { megabytes } = await sync('annals', kubeconfig, 'large', count, async (endpoints) => {
    sorted = await lags(clients, endpoints, count, seconds);
  });
  const [p50, p99] = [0.5, 0.99].map((share) => sorted[Math.floor(sorted.length * share)]!) as [number, number];
  const lag = `p50 ${figure(p50)} ms, p99 ${figure(p99)} ms, ${verdict(p99, { atMost: 100 })}`;
  console.log(
    `Lag behind a direct watch at ${CHANGES_PER_SECOND} changes a second: ${lag}; peak ${figure(megabytes)} MB`,
  );
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await measureMirror(...process.argv.slice(2).map(Number));
