// One mirror of a cluster that grows to Kubernetes' own limit: its first sync, its memory and its lag. The arguments are
// the sizes to measure at, in pods. Each is run once, and the lag is measured at the first and the last.
//
// An API server on a small machine takes a few hundred writes a second. So the pods are written straight into its etcd,
// as copies of one that it has stored itself. It serves and watches them like any others.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { collection, connect, isChange } from 'annals';
import { createClientSet, type KubeObject } from 'annals/k8s';
import { startControlPlane, startEtcd } from 'annals/testing';
import { check, figure, inParallel, plainClient, verdict } from './harness.ts';
import { ContenderFailed, podAndService, PODS_PER_SERVICE, sync } from './mirror-rig.ts';

const SIZES = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [10_000, 40_000, 60_000, 80_000, 150_000];
const [CHANGES_A_SECOND, SECONDS] = [500, 40];
/** The informer lists all pods in one answer. Past this many, it would only keep the API server busy before failing. */
const MOST_FOR_INFORMER = 100_000;
const NAMESPACE = 'large';

await using podStore = await startEtcd({ quotaBytes: 8 * 2 ** 30, args: ['--snapshot-count=1000'] });
const apiServerArgs = [`--etcd-servers-overrides=/pods#${podStore.endpoints[0]}`];
await using cluster = await startControlPlane({ controllerManager: false, kubeletStandIn: false, apiServerArgs });
const { kubeconfig } = cluster;
using clients = await createClientSet({ kubeconfig, timeout: 300_000 });
const [pods, storage] = [clients.dynamic().resource('pods', NAMESPACE), plainClient(podStore.endpoints)];
const create = (object: KubeObject) => clients.dynamic().resourceOf(object).create(object);

await create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: NAMESPACE } });
const { status, ...first } = podAndService(NAMESPACE, 0).pod;
await create(first);
const { resourceVersion: _, ...stored } = (await pods.patch('pod-0', { status }, { subresource: 'status' })).metadata;
const uids: string[] = [];

async function storePod(id: number, annotations?: object): Promise<void> {
  const { pod } = podAndService(NAMESPACE, id);
  const metadata = { ...stored, ...pod.metadata, uid: (uids[id] ??= randomUUID()) };
  const value = { ...pod, metadata: { ...metadata, annotations: { ...metadata.annotations, ...annotations } } };
  await storage.put(`/registry/pods/${NAMESPACE}/${metadata.name}`).value(JSON.stringify(value));
}

async function grow(from: number, to: number): Promise<void> {
  const add = async (index: number): Promise<void> => {
    const id = from + index;
    if (id % PODS_PER_SERVICE === 0) await create(podAndService(NAMESPACE, id).service);
    await storePod(id);
  };
  await inParallel(to - from, add, 32);
  // A list waits until the API server has caught up with its etcd.
  while (!(await pods.currentVersion().catch(() => undefined))) await sleep(1000);
}

/**
 * For each change, the milliseconds from its arrival at a direct watch to its arrival at a watch of the registry.
 * `rate` is how many changes a second the cluster took.
 */
async function lags(endpoints: string[], count: number): Promise<{ sorted: number[]; rate: number }> {
  let rate = 0;
  const changes = CHANGES_A_SECOND * SECONDS;
  const [direct, mirrored] = [new Map<string, number>(), new Map<string, number>()];
  const signal = AbortSignal.timeout(SECONDS * 1000 + 120_000);
  await using registry = await connect({ endpoints, readOnly: true });
  // The first sync's history is sealed first, as it would long have been in a mirror that is following.
  while ((await registry.journal.status()).unsealed > 10) await sleep(500);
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
    const changeOnTime = async (index: number): Promise<void> => {
      await sleep(Math.max(0, started + (index * 1000) / CHANGES_A_SECOND - performance.now()));
      await storePod(index % count, { change: String(index) });
    };
    await inParallel(changes, changeOnTime, 32);
    rate = (changes * 1000) / (performance.now() - started);
  };
  await Promise.all([watchRegistry(), watchCluster(), change()]);
  check(
    [...direct.keys()].every((version) => mirrored.has(version)),
    'changes were lost',
  );
  return { sorted: [...direct].map(([version, time]) => mirrored.get(version)! - time).sort((a, b) => a - b), rate };
}

async function follow(endpoints: string[], count: number): Promise<void> {
  const plain = plainClient(endpoints);
  console.log(
    `  After the first sync, etcd takes ${figure(Number((await plain.maintenance.status()).dbSize) / 1e6)} MB`,
  );
  plain.close();
  const { sorted, rate } = await lags(endpoints, count);
  const [p50, p99] = [0.5, 0.99].map((share) => sorted[Math.floor(sorted.length * share)]!) as [number, number];
  const judged =
    rate >= CHANGES_A_SECOND * 0.95
      ? verdict(p99, { atMost: 100 })
      : `void: the goal is for ${CHANGES_A_SECOND} a second`;
  console.log(
    `  Lag behind a direct watch at ${figure(rate)} changes a second: p50 ${figure(p50)} ms, p99 ${figure(p99)} ms, ${judged}`,
  );
}

let isInformerAlive = true;
for (const [at, count] of SIZES.entries()) {
  await grow(SIZES[at - 1] ?? 0, count);
  console.log(`${figure(count)} pods`);
  const ours = await sync({ side: 'annals', kubeconfig }, count, async (endpoints, ask) => {
    const { seconds, megabytes } = await ask();
    console.log(`  First sync: ${figure(seconds)} s, at a peak of ${figure(megabytes)} MB`);
    if (at === 0 || at === SIZES.length - 1) await follow(endpoints, count);
  });
  console.log(`  Peak memory in all: ${figure(ours.megabytes)} MB, ${verdict(ours.megabytes, { atMost: 800 })}`);
  if (!isInformerAlive || count > MOST_FOR_INFORMER) continue;
  try {
    const theirs = await sync({ side: 'informer', kubeconfig, namespace: NAMESPACE }, count);
    const ratio = theirs.seconds / ours.seconds;
    console.log(
      `  The informer: ${figure(theirs.seconds)} s, ${figure(theirs.megabytes)} MB; ratio ${figure(ratio)}, ${verdict(ratio, { atLeast: 2.5 })}`,
    );
  } catch (error) {
    if (!(error instanceof ContenderFailed)) throw error;
    isInformerAlive = false;
    console.log(`  The informer does not survive: ${error.message}`);
  }
}
storage.close();
