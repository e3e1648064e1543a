// What it costs to record every kind: the first sync of a small cluster, and an idle cluster with many custom kinds.
import { setTimeout as sleep } from 'node:timers/promises';
import { createClientSet } from 'annals/k8s';
import { startControlPlane } from 'annals/testing';
import { check, figure, inParallel, median, plainClient, ROUNDS, spread, verdict } from './harness.ts';
import { sync } from './mirror-rig.ts';

const DEFINITIONS = 300;
const [WARM_UP_SECONDS, IDLE_SECONDS] = [30, 90];

await using cluster = await startControlPlane({ controllerManager: false, kubeletStandIn: false });
using clients = await createClientSet({ kubeconfig: cluster.kubeconfig });
const task = { side: 'annals', kubeconfig: cluster.kubeconfig } as const;

/** How many requests the API server's priority and fairness has turned away so far. */
async function rejected(): Promise<number> {
  const metrics = await cluster.kubectl(['get', '--raw', '/metrics']);
  const counts = metrics.matchAll(/^apiserver_flowcontrol_rejected_requests_total\S* (\d+)$/gm);
  return [...counts].reduce((sum, [, count]) => sum + Number(count), 0);
}

/** Installs a custom kind. Every second one gets an object. */
async function install(id: number): Promise<void> {
  const group = `group-${id % 30}.example.com`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1', served: true, storage: true, schema }];
  await clients.crd().ensure({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `thing${id}s.${group}` },
    spec: { group, scope: 'Namespaced', names: { kind: `Thing${id}`, plural: `thing${id}s` }, versions },
  });
  const object = { apiVersion: `${group}/v1`, kind: `Thing${id}`, metadata: { name: 'one', namespace: 'default' } };
  if (id % 2 === 0) await clients.dynamic().resourceOf(object).create(object);
}

const times: number[] = [];
while (times.length < ROUNDS) times.push((await sync(task, 0)).seconds);
console.log(`First sync of a new cluster with all kinds: ${spread(times)} s, ${verdict(median(times), { atMost: 5 })}`);
console.log(`  Requests that the API server turned away: ${await rejected()}`);

await inParallel(DEFINITIONS, install, 30);
const before = await rejected();
const { seconds } = await sync(task, 0, async (endpoints, ask) => {
  const plain = plainClient(endpoints);
  const sample = async () => ({ rev: Number((await plain.maintenance.status()).header.revision), ...(await ask()) });
  check((await plain.getAll().prefix('/annals/resource/Thing').count()) === DEFINITIONS / 2, 'objects are missing');
  await sleep(WARM_UP_SECONDS * 1000);
  const start = await sample();
  await sleep(IDLE_SECONDS * 1000);
  const end = await sample();
  plain.close();
  const [revisions, percent] = [
    (end.rev - start.rev) / IDLE_SECONDS,
    ((end.cpuSeconds - start.cpuSeconds) / IDLE_SECONDS) * 100,
  ];
  console.log(
    `Idle with ${DEFINITIONS} custom kinds: ${figure(revisions)} revisions a second, ${verdict(revisions, { atMost: 1 })}`,
  );
  console.log(
    `  ${figure(percent)}% of a core, ${verdict(percent, { atMost: 2 })}; peak memory ${figure(end.megabytes)} MB`,
  );
});
console.log(
  `  Its first sync took ${figure(seconds)} s, and the API server turned away ${(await rejected()) - before} requests`,
);
