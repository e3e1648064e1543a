import { setTimeout as sleep } from 'node:timers/promises';
import { type ArchiveStatus, connect } from 'annals';
import { archivedRig, AS_MIRROR, changePods, temporaryDirectory } from './archive-rig.ts';
import { pod, podKey } from './data.ts';
import { check, figure, job, median, rig, type Rig, ROUNDS, seconds, spread, verdict } from './harness.ts';

const PODS = 10_000;
/** Long enough for a full file to be merged, which is the shipper's heaviest step. */
const [PACED_SECONDS, WRITES_A_SECOND] = [150, 1000];

function reportSize({ bytes, changes }: ArchiveStatus, count: number): void {
  check(changes === count, 'the archive lacks changes');
  const size = bytes / changes;
  console.log(`${figure(count)} changes to 10,000 pods: ${figure(size)} bytes each, ${verdict(size, { atMost: 100 })}`);
}

/** How fast a backlog is shipped and merged while nothing else runs, and what a pod's change takes in the archive. */
export async function shipping(): Promise<void> {
  await using servers = await rig();
  await using directory = await temporaryDirectory();
  const backlog = PODS * 11;
  await changePods(servers.registry, PODS, [0, backlog]);
  await servers.registry.compact();
  await servers.registry.close();

  const { endpoints } = servers.etcd;
  const runs: { seconds: number; megabytes: number }[] = [];
  while (runs.length < ROUNDS) runs.push(await (await job('ship', { endpoints, location: directory.path })).run());
  const rates = runs.map((run) => backlog / run.seconds);
  console.log(`Shipping and merging: ${spread(rates)} changes a second, ${verdict(median(rates), { atLeast: 5000 })}`);
  console.log(`  peak memory: ${spread(runs.map(({ megabytes }) => megabytes))} MB`);

  await using registry = await connect({ endpoints, timeout: 60_000, keeper: true });
  reportSize(await registry.journal.archive(), backlog);
  await changePods(registry, PODS, [backlog, 1_000_000]);
  reportSize(await registry.journal.archive(), 1_000_000);
}

/** How long each write takes at a steady rate, in milliseconds, in order. */
async function pacedWrites({ registry }: Rig): Promise<number[]> {
  await changePods(registry, PODS, [0, PODS]);
  const keys = Array.from({ length: PODS }, (_, id) => podKey(id));
  const writes: Promise<number>[] = [];
  for (const started = performance.now(); writes.length < PACED_SECONDS * WRITES_A_SECOND; await sleep(5)) {
    while (writes.length < ((performance.now() - started) * WRITES_A_SECOND) / 1000) {
      const id = writes.length % PODS;
      const value = pod(id, 1 + Math.floor(writes.length / PODS));
      writes.push(seconds(() => registry.put(keys[id]!, value, AS_MIRROR)));
    }
  }
  return (await Promise.all(writes)).map((took) => took * 1000).sort((a, b) => a - b);
}

/** What a shipper in the writer's own process costs its writes. */
export async function writesBesideShipper(): Promise<void> {
  const measure = async (start: () => Promise<Rig>): Promise<Record<string, number>> => {
    await using servers = await start();
    const times = await pacedWrites(servers);
    const { archive } = await servers.registry.journal.status();
    check(!archive || archive.backlog.seconds < 60, 'the shipper fell behind');
    const mean = times.reduce((sum, time) => sum + time, 0) / times.length;
    return { mean, p50: median(times), p99: times[Math.floor(times.length * 0.99)]! };
  };
  const [without, beside] = [await measure(rig), await measure(archivedRig)];
  for (const [name, time] of Object.entries(beside)) {
    const ratio = time / without[name]!;
    const times = `${figure(time)} against ${figure(without[name]!)} ms`;
    console.log(
      `A write at 1,000 a second, ${name}: ${times}; ratio ${figure(ratio)}, ${verdict(ratio, { atMost: 1.15 })}`,
    );
  }
}
