import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { item, items, pod, podKey } from './data.ts';
import { alternate, check, drain, inParallel, job, report, rig, seconds } from './harness.ts';

export async function gets(): Promise<void> {
  await using servers = await rig();
  const { registry, plain } = servers;
  const keys = Array.from({ length: 20_000 }, (_, id) => items.key(`k${id}`));
  await inParallel(keys.length, (id) => registry.put(keys[id]!, item(id)));
  await inParallel(keys.length, (id) => plain.put(`/plain/${keys[id]!.path}`).value(JSON.stringify(item(id))));
  await drain(registry);
  for (const count of [keys.length / 10, keys.length]) {
    const rate = async (read: (id: number) => Promise<number>) => {
      const took = await seconds(() =>
        inParallel(count, async (id) => check((await read(id)) === id, 'a get was wrong')),
      );
      return count / took;
    };
    const { annals, baseline } = await alternate({
      annals: () => rate(async (id) => (await registry.get(keys[id]!))!.value.id),
      baseline: () => rate(async (id) => ((await plain.get(`/plain/${keys[id]!.path}`).json()) as { id: number }).id),
    });
    report(
      `Gets, 256 callers, 1 KiB, ${count}`,
      'a second',
      annals,
      baseline,
      count === keys.length ? { atLeast: 8 } : undefined,
    );
  }
}

/** Both sides read the same keys, each in a fresh process. */
export async function scans(): Promise<void> {
  await using servers = await rig();
  const { registry, etcd } = servers;
  let stored = 0;
  for (const count of [10_000, 100_000]) {
    await inParallel(count - stored, (id) => registry.put(podKey(stored + id), pod(stored + id)));
    await drain(registry);
    stored = count;
    const run = async (name: string) => (await job(name, { endpoints: etcd.endpoints, count })).run();
    const { annals, baseline } = await alternate(
      { annals: () => run('scan'), baseline: () => run('plainScan') },
      false,
    );
    const full = count === 100_000;
    const [ourRates, theirRates] = [annals, baseline].map((runs) => runs.map((result) => count / result.seconds));
    const [ourMemory, theirMemory] = [annals, baseline].map((runs) => runs.map(({ megabytes }) => megabytes));
    report(`Scan of ${count} pods`, 'a second', ourRates!, theirRates!, full ? { atLeast: 1.5 } : undefined);
    report('  peak memory', 'MB', ourMemory!, theirMemory!, full ? { atMost: 0.2 } : undefined);
  }
}

/** From the first of 200 writes, made all at once or one after another, until every subscriber has parsed every one. */
export async function subscribers(): Promise<void> {
  await using servers = await rig();
  const { registry, plain } = servers;
  const values = Array.from({ length: 200 }, (_, id) => item(id));
  for (const [count, writers] of [
    [100, 200],
    [1000, 200],
    [1000, 1],
  ] as const) {
    const rate = async (
      subscribe: (take: (id: number) => void) => Promise<() => unknown>,
      write: (id: number) => PromiseLike<unknown>,
    ) => {
      let missing = count * values.length;
      let done!: () => void;
      const delivered = new Promise<void>((resolve) => (done = resolve));
      const stops = await Promise.all(
        Array.from({ length: count }, () => {
          const seen = new Uint8Array(values.length);
          return subscribe((id) => {
            check(seen[id]!++ === 0, 'an event came twice');
            if (--missing === 0) done();
          });
        }),
      );
      const took = await seconds(() => Promise.all([inParallel(values.length, write, writers), delivered]));
      await Promise.all(stops.map((stop) => stop()));
      return (count * values.length) / took;
    };
    const { annals, baseline } = await alternate({
      annals: (round) =>
        rate(
          async (take) => {
            const watcher = registry.watch(items);
            watcher.subscribe((event) => take(event.type === 'create' ? event.value.id : -1));
            await watcher.ready;
            return () => watcher.stop();
          },
          (id) => registry.put(items.key(`${count}-${writers}-${round}-${id}`), values[id]!),
        ),
      baseline: (round) =>
        rate(
          async (take) => {
            const watcher = await plain.watch().prefix('/plain/item/').create();
            watcher.on('put', ({ value }) => take((JSON.parse(value.toString()) as { id: number }).id));
            return () => watcher.cancel();
          },
          (id) => plain.put(`/plain/item/${count}-${writers}-${round}-${id}`).value(JSON.stringify(values[id])),
        ),
    });
    report(
      `${count} subscribers, writes ${writers > 1 ? 'all at once' : 'one after another'}`,
      'deliveries a second',
      annals,
      baseline,
      count === 1000 ? { atLeast: 20 } : undefined,
    );
  }
}

export async function command(): Promise<void> {
  await using servers = await rig();
  const { registry, etcd } = servers;
  await registry.put(podKey(1), pod(1));
  const [endpoint, { path }] = [etcd.endpoints[0]!, podKey(1)];
  const script = `
    const { Etcd3 } = require('etcd3');
    const client = new Etcd3({ hosts: '${endpoint}' });
    client.get('/annals/${path}').json().then((value) => console.log(JSON.stringify(value))).finally(() => client.close());`;
  const milliseconds = async (...args: string[]) => {
    const once = async () =>
      check((await promisify(execFile)(process.execPath, args)).stdout.includes('Running'), 'no pod');
    return (await seconds(() => inParallel(5, once, 1))) * 200;
  };
  const { annals, baseline } = await alternate({
    annals: () => milliseconds('dist/bin/annals.js', 'get', path, '--endpoints', endpoint, '-o', 'json'),
    baseline: () => milliseconds('-e', script),
  });
  report('annals get, whole process', 'ms', annals, baseline, { atMost: 1 });
}
