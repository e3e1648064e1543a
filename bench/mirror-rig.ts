// What the mirror's benchmarks share: pods in a real API server, and contenders that sync them.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { extname } from 'node:path';
import type { ClientSet, KubeObject } from 'annals/k8s';
import { startEtcd } from 'annals/testing';
import { pod } from './data.ts';
import { inParallel, plainClient } from './harness.ts';
import type { Outcome, Task } from './mirror-contender.ts';

export const PODS_PER_SERVICE = 20;
const CONTENDER = new URL(`mirror-contender${extname(import.meta.url)}`, import.meta.url);

/** A running pod, and the Service that selects it along with nineteen others. */
export function podAndService(namespace: string, id: number): { pod: KubeObject; service: KubeObject } {
  const template = pod(id);
  const app = `app-${Math.floor(id / PODS_PER_SERVICE)}`;
  const { annotations, ownerReferences, labels } = template.metadata;
  const metadata = { name: `pod-${id}`, namespace, annotations, ownerReferences, labels: { ...labels, app } };
  const spec = { clusterIP: 'None', selector: { app, tier: labels.tier }, ports: [{ port: 80 }] };
  return {
    pod: { ...template, metadata },
    service: { apiVersion: 'v1', kind: 'Service', metadata: { name: app, namespace }, spec },
  };
}

/** Fills a namespace with running pods and their Services. */
export async function populate(clients: ClientSet, namespace: string, count: number): Promise<void> {
  const create = (object: KubeObject) => clients.dynamic().resourceOf(object).create(object);
  const pods = clients.dynamic().resource('pods', namespace);
  await create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  const createPod = async (id: number): Promise<void> => {
    const {
      pod: { status, ...pod },
      service,
    } = podAndService(namespace, id);
    if (id % PODS_PER_SERVICE === 0) await create(service);
    await create(pod);
    await pods.patch(pod.metadata.name!, { status }, { subresource: 'status' });
    if ((id + 1) % 2000 === 0) console.error(`Created ${id + 1} of ${count} pods`);
  };
  await inParallel(count, createPod, 32);
}

/** A contender's process ended before it had synced, or did not store every pod. */
export class ContenderFailed extends Error {}

async function outcomeOf(child: ChildProcess): Promise<Outcome> {
  const [outcome] = await Promise.race([once(child, 'message'), once(child, 'exit')]);
  if (typeof outcome !== 'object' || outcome === null)
    throw new ContenderFailed('A contender ended before it had synced.');
  return outcome as Outcome;
}

/**
 * Syncs a cluster into a fresh etcd, and checks that `count` pods arrived. `meanwhile` runs while the contender follows,
 * and can ask for the contender's figures so far.
 */
export async function sync(
  task: Omit<Task, 'endpoints' | 'prefix'>,
  count: number,
  meanwhile?: (endpoints: string[], ask: () => Promise<Outcome>) => Promise<void>,
): Promise<Outcome> {
  await using etcd = await startEtcd({ quotaBytes: 8 * 2 ** 30, args: ['--snapshot-count=1000'] });
  const { endpoints } = etcd;
  const child = fork(CONTENDER, [JSON.stringify({ ...task, endpoints, prefix: '/annals' } satisfies Task)]);
  const plain = plainClient(endpoints);
  const ask = (): Promise<Outcome> => {
    child.send('again');
    return outcomeOf(child);
  };
  try {
    await outcomeOf(child);
    const stored = await plain.getAll().prefix('/annals/pod/').count();
    if (stored !== count) throw new ContenderFailed(`${task.side} stored ${stored} of ${count} pods.`);
    await meanwhile?.(endpoints, ask);
    return await ask();
  } finally {
    plain.close();
    child.kill();
  }
}
