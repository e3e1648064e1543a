import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Registry } from 'annals';
import { item, items, pod, podKey } from './data.ts';
import { inParallel, rig, type Rig } from './harness.ts';

/** The mirror's writes are searched for credentials as they are shipped, so the pods are written as its own. */
export const AS_MIRROR = { origin: { owner: 'mirror', cause: 'mirror' } } as const;
const PORTION = 50_000;
const LONGEST_BACKLOG = 300_000;

export async function temporaryDirectory(): Promise<AsyncDisposable & { path: string }> {
  const path = await mkdtemp(join(tmpdir(), 'annals-bench-'));
  return { path, [Symbol.asyncDispose]: () => rm(path, { recursive: true }) };
}

/** A registry with an archive in a directory. Its own process seals and ships. */
export async function archivedRig(): Promise<Rig> {
  const [servers, directory] = [await rig(), await temporaryDirectory()];
  await servers.registry.journal.setArchive(directory.path);
  const dispose = async (): Promise<void> => {
    await servers[Symbol.asyncDispose]();
    await directory[Symbol.asyncDispose]();
  };
  return { ...servers, [Symbol.asyncDispose]: dispose };
}

/** Makes the changes numbered from `first` up to `end`. Pods change in turn, so no two versions of one share a segment. */
export async function changePods(registry: Registry, pods: number, [first, end]: [number, number]): Promise<void> {
  for (let start = first; start < end; start += PORTION) {
    await inParallel(Math.min(PORTION, end - start), (index) => {
      const id = (start + index) % pods;
      return registry.put(podKey(id), pod(id, Math.floor((start + index) / pods)), AS_MIRROR);
    });
    await letShipperKeepUp(registry);
  }
}

/** Makes the changes numbered from `first` up to `end`, to 10,000 records of 1 KiB. */
export async function changeItems(registry: Registry, [first, end]: [number, number]): Promise<void> {
  await inParallel(end - first, (index) => registry.put(items.key(`k${index % 10_000}`), item(first + index)));
  await letShipperKeepUp(registry);
}

/** A writer can outrun the shipper, and etcd would then have to hold the difference. */
export async function letShipperKeepUp({ journal }: Registry): Promise<void> {
  while (((await journal.status()).archive?.backlog.changes ?? 0) > LONGEST_BACKLOG) await sleep(500);
}
