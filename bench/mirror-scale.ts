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
/** The lag is measured at each of these changes a second. The goal is for the last. */
const RATES = [100, 250, 500];
const SECONDS = 20;
/** The informer lists all pods in one answer. Past this many, it would only keep the API server busy before failing. */
const MOST_FOR_INFORMER = 100_000;
/** How many pods the changes go round. */
const CHANGED_PODS = 2000;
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

const keyOf = (id: number): string => `/registry/pods/${NAMESPACE}/pod-${id}`;

async function storePod(id: number): Promise<void> {
  const { pod } = podAndService(NAMESPACE, id);
  const metadata = { ...stored, ...pod.metadata, uid: randomUUID() };
  await storage.put(keyOf(id)).value(JSON.stringify({ ...pod, metadata }));
}

/**
 * Gives a function that changes the next pod. The API server first writes each pod itself, so that the
 * changes reach it in its own binary form, as in a real cluster. Decoding JSON would take it most of a core.
 */
async function changeMaker(): Promise<() => Promise<unknown>> {
  const mark = (index: number): string => `change-${String(index).padStart(8, '0')}`;
  const written: Buffer[] = [];
  const rewrite = async (id: number): Promise<void> => {
    await pods.patch(`pod-${id}`, { metadata: { annotations: { change: mark(0) } } });
    written[id] = (await storage.get(keyOf(id)).buffer())!;
  };
  await inParallel(CHANGED_PODS, rewrite, 8);
  let made = 0;
  return () => {
    const index = made++;
    const bytes = Buffer.from(written[index % CHANGED_PODS]!);
    bytes.write(mark(index + 1), bytes.indexOf(mark(0)));
    return storage
      .put(keyOf(index % CHANGED_PODS))
      .value(bytes)
      .exec();
  };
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
 * `rate` is how many changes a second the direct watch received.
 */
async function lags(
  endpoints: string[],
  makeChange: () => Promise<unknown>,
  wanted: number,
): Promise<{ sorted: number[]; rate: number }> {
  const changes = wanted * SECONDS;
  const [direct, mirrored] = [new Map<string, number>(), new Map<string, number>()];
  const signal = AbortSignal.timeout(SECONDS * 1000 + 120_000);
  await using registry = await connect({ endpoints, readOnly: true });
  // The first sync's history is sealed first, as it would long have been in a mirror that is following.
  while ((await registry.journal.status()).unsealed > 10) await sleep(500);
  const watcher = registry.watch(collection.pod, { signal });
  const resourceVersion = await pods.currentVersion();
  const watchRegistry = async (): Promise<void> => {
    for await (const event of watcher) {
      const version = isChange(event) && event.value!.metadata.resourceVersion!;
      if (version && Number(version) > Number(resourceVersion)) mirrored.set(version, performance.now());
      if (mirrored.size === changes) return;
    }
  };
  const watchCluster = async (): Promise<void> => {
    // The lines are not parsed, which leaves more of the cores to the mirror, and can only make the lag look longer.
    const request = { path: `/api/v1/namespaces/${NAMESPACE}/pods`, query: { watch: true, resourceVersion }, signal };
    for await (const lines of clients.httpClient().lines(request)) {
      for (const line of lines) direct.set(/"resourceVersion":"(\d+)"/.exec(line)![1]!, performance.now());
      if (direct.size === changes) return;
    }
  };
  const change = async (): Promise<void> => {
    await watcher.ready;
    const started = performance.now();
    const changeOnTime = async (index: number): Promise<void> => {
      await sleep(Math.max(0, started + (index * 1000) / wanted - performance.now()));
      await makeChange();
    };
    await inParallel(changes, changeOnTime, 32);
  };
  await Promise.all([watchRegistry(), watchCluster(), change()]);
  check(
    [...direct.keys()].every((version) => mirrored.has(version)),
    'changes were lost',
  );
  const arrivals = [...direct.values()];
  const rate = (changes * 1000) / (arrivals.at(-1)! - arrivals[0]!);
  return { sorted: [...direct].map(([version, time]) => mirrored.get(version)! - time).sort((a, b) => a - b), rate };
}

async function follow(endpoints: string[]): Promise<void> {
  const plain = plainClient(endpoints);
  console.log(
    `  After the first sync, etcd takes ${figure(Number((await plain.maintenance.status()).dbSize) / 1e6)} MB`,
  );
  plain.close();
  const makeChange = await changeMaker();
  for (const wanted of RATES) {
    const { sorted, rate } = await lags(endpoints, makeChange, wanted);
    const [p50, p99] = [0.5, 0.99].map((share) => sorted[Math.floor(sorted.length * share)]!) as [number, number];
    const judged = rate >= wanted * 0.95 ? verdict(p99, { atMost: 100 }) : `void: the goal is for ${wanted} a second`;
    const lag = `p50 ${figure(p50)} ms, p99 ${figure(p99)} ms${wanted === RATES.at(-1) ? `, ${judged}` : ''}`;
    console.log(`  Lag behind a direct watch at ${figure(rate)} changes a second: ${lag}`);
  }
}

let isInformerAlive = true;
for (const [at, count] of SIZES.entries()) {
  await grow(SIZES[at - 1] ?? 0, count);
  console.log(`${figure(count)} pods`);
  const ours = await sync({ side: 'annals', kubeconfig }, count, async (endpoints, ask) => {
    const { seconds, megabytes } = await ask();
    console.log(`  First sync: ${figure(seconds)} s, at a peak of ${figure(megabytes)} MB`);
    if (at === 0 || at === SIZES.length - 1) await follow(endpoints);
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
