// Writes, TTLs, watchers, retention and compaction together. Memory, leases and the database's size must level off.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'annals';
import { startEtcd } from 'annals/testing';
import { item, items } from './data.ts';
import { check, figure, inParallel, plainClient, verdict } from './harness.ts';

const SECONDS = Number(process.env.BENCH_SOAK_SECONDS ?? 600);
const WRITES_A_SECOND = 1000;
const SAMPLE_EVERY = 5;

await using etcd = await startEtcd({ autoCompaction: '30s' });
await using registry = await connect({ endpoints: etcd.endpoints, keeper: true });
await using observer = await connect({ endpoints: etcd.endpoints, readOnly: true });
const plain = plainClient(etcd.endpoints);
await registry.journal.setRetention({ maxBytes: 32 * 2 ** 20 });

let written = 0;
const seen = Array.from({ length: 50 }, () => 0);
for (const index of seen.keys()) {
  const watcher = observer.watch(items);
  watcher.subscribe((event) => {
    if (event.type === 'create' || event.type === 'update') seen[index]!++;
  });
  await watcher.ready;
}

/** Nine in ten writes replace one of 10,000 records. The tenth is a new record that expires. */
function write(id: number): Promise<unknown> {
  if (id % 10 === 0) return registry.put(items.key(`brief-${id}`), item(id), { ttl: 5 + (id % 30) });
  return registry.put(items.key(`k${id % 10_000}`), item(id));
}

const samples: Record<string, number>[] = [];
const started = performance.now();
for (let second = 1; second <= SECONDS; second++) {
  // A watcher that comes and goes, reading the state and then the feed.
  const visitor = observer.watch(items.key(`k${second}`), { initial: true }).subscribe(() => {});
  await inParallel(WRITES_A_SECOND, () => write(written++), 32);
  await sleep(Math.max(0, started + second * 1000 - performance.now()));
  visitor.unsubscribe();
  if (second % SAMPLE_EVERY !== 0) continue;
  const sample = {
    'process memory, MB': process.memoryUsage.rss() / 1e6,
    leases: (await plain.leaseClient.leaseLeases()).leases.length,
    "etcd's database, MB": Number((await plain.maintenance.status()).dbSize) / 1e6,
    'journal, MB': (await registry.journal.status()).bytes / 1e6,
  };
  samples.push(sample);
  if (second % 60 === 0)
    console.log(
      `  at ${second} s: ${Object.entries(sample)
        .map(([name, value]) => `${name} ${figure(value)}`)
        .join('; ')}`,
    );
}
for (let waited = 0; waited < 100 && seen.some((count) => count < written); waited++) await sleep(100);
plain.close();

check(
  seen.every((count) => count === written),
  'a watcher lost or repeated an event',
);
console.log(
  `${figure(written)} writes in ${figure((performance.now() - started) / 1000)} s; each of ${seen.length} watchers saw all.`,
);
for (const name of Object.keys(samples[0]!)) {
  const peakOfThird = (third: number): number =>
    Math.max(
      ...samples.slice((samples.length * third) / 3, (samples.length * (third + 1)) / 3).map((sample) => sample[name]!),
    );
  const [middle, last] = [peakOfThird(1), peakOfThird(2)];
  const peaks = `peak ${figure(last)} in the last third against ${figure(middle)} in the middle one`;
  console.log(`${name}: ${peaks}; ratio ${figure(last / middle)}, ${verdict(last / middle, { atMost: 1.1 })}`);
}
