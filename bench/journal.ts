import { collection } from 'annals';
import { item, items, pod, podKey } from './data.ts';
import {
  alternate,
  check,
  drain,
  figure,
  inParallel,
  job,
  median,
  report,
  rig,
  type Rig,
  seconds,
  spread,
  verdict,
} from './harness.ts';

const RECORDS = 10_000;
/** How often the record whose past is read changes, whatever the journal's size. */
const PROBE_CHANGES = 10;
const probe = items.key('probe');

/** A journal of `count` changes to 10,000 records, with etcd compacted behind it. Gives a revision in the middle. */
async function fill({ registry }: Rig, count: number): Promise<number> {
  await registry.journal.setRetention({ maxBytes: 4 * 2 ** 30 });
  const step = count / PROBE_CHANGES;
  let middle = 0;
  for (let part = 0; part < PROBE_CHANGES; part++) {
    const { rev } = await registry.put(probe, item(part));
    if (part === PROBE_CHANGES / 2) middle = rev;
    await inParallel(step - 1, (id) => registry.put(items.key(`k${id % RECORDS}`), item(part * step + id)));
    await registry.compact();
  }
  check((await registry.journal.status()).changes === count, 'the journal lacks changes');
  return middle;
}

/** etcd's own catch-up, at one 1 KiB event a revision. */
async function catchUp({ plain }: Rig): Promise<() => Promise<number>> {
  const count = 20_000;
  const { header } = await plain.put('/plain/start').value('');
  await inParallel(count, (id) => plain.put(`/plain/item/${id}`).value(JSON.stringify(item(id))));
  return async () => {
    const watcher = plain.watch().prefix('/plain/item/').startRevision(header.revision).watcher();
    let parsed = 0;
    const all = new Promise<void>((resolve) => {
      watcher.on('put', ({ value }) => JSON.parse(value.toString()) && ++parsed === count && resolve());
    });
    const took = await seconds(() => all);
    await watcher.cancel();
    return count / took;
  };
}

export async function journal(): Promise<void> {
  await using small = await rig();
  await using large = await rig();
  const middles = new Map([
    [small, await fill(small, 100_000)],
    [large, await fill(large, 1_000_000)],
  ]);
  const input = (servers: Rig) => ({
    endpoints: servers.etcd.endpoints,
    count: servers === small ? 100_000 : 1_000_000,
    rev: middles.get(servers),
  });

  for (const [name, what] of [
    ['keyHistory', "One key's history"],
    ['getAsOf', 'An as-of get'],
  ] as const) {
    const run = async (servers: Rig) => (await job<{ first: number; later: number }>(name, input(servers))).run();
    const { million, tenth } = await alternate({ million: () => run(large), tenth: () => run(small) }, false);
    for (const [which, when] of [
      ['later', 'on an open connection'],
      ['first', "as a connection's first call"],
    ] as const) {
      const [ours, theirs] = [million, tenth].map((runs) => runs.map((result) => result[which]));
      report(`${what} ${when}, a million events against 100,000`, 'ms', ours!, theirs!, { atMost: 2 });
    }
  }

  const memory: number[] = [];
  const replay = async (servers: Rig) => {
    const result = await (await job('replay', input(servers))).run();
    if (servers === large) memory.push(result.megabytes);
    return input(servers).count / result.seconds;
  };
  const rates = await alternate(
    { million: () => replay(large), tenth: () => replay(small), baseline: await catchUp(small) },
    false,
  );
  report("Replay of 100,000 events, against etcd's catch-up", 'a second', rates.tenth, rates.baseline);
  report("Replay of a million events, against etcd's catch-up", 'a second', rates.million, rates.baseline, {
    atLeast: 10,
  });
  console.log(`  peak memory: ${spread(memory)} MB, ${verdict(median(memory), { atMost: 200 })}`);
  const exported = await (await job('exportAll', input(large))).run();
  console.log(
    `Export of a million events, once: ${figure(exported.seconds)} s, ${figure(exported.megabytes)} MB, ${verdict(exported.megabytes, { atMost: 200 })}`,
  );
}

/** 10,000 pods, each changed ten times, so that no two versions of one pod share a segment. */
export async function compression(): Promise<void> {
  await using servers = await rig();
  const { registry } = servers;
  let json = 0;
  await inParallel(RECORDS * 11, (index) => {
    const value = pod(index % RECORDS, Math.floor(index / RECORDS));
    json += JSON.stringify(value).length;
    return registry.put(podKey(index % RECORDS), value);
  });
  await drain(registry);
  const { bytes, changes } = await registry.journal.status();
  check(
    (await registry.list(collection.pod, { limit: 1 })).items.length === 1 && changes === RECORDS * 11,
    'changes are missing',
  );
  const sizes = `${figure(json / changes)} bytes of JSON against ${figure(bytes / changes)} stored`;
  console.log(
    `A pod update in the journal: ${sizes}; ratio ${figure(json / bytes)}, ${verdict(json / bytes, { atLeast: 10 })}`,
  );
}
