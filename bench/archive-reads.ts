import { archivedRig, changeItems, changePods } from './archive-rig.ts';
import { item, items } from './data.ts';
import { alternate, check, figure, job, median, report, type Rig, spread, verdict } from './harness.ts';

const PODS = 40_000;
const [SMALL, LARGE] = [1_000_000, Number(process.env.BENCH_ARCHIVE_CHANGES ?? 10_000_000)];
/** How often the record whose past is read changes, whatever the archive's size. */
const PROBE_CHANGES = 10;
/** About 120,000 pod changes. The default would leave most of the smaller history in etcd, and out of these figures. */
const IN_ETCD_BYTES = 40 * 2 ** 20;
const STEP = 20_000;
/** After how many pod changes the past is listed. They fall at different distances from their snapshots. */
const POINTS = [240_000, 500_000, 760_000];

/** An archive of `count` changes. */
interface Filled extends Rig {
  count: number;
  /** The revisions at which the probe changed, spread over the first four fifths of the changes. */
  revs: number[];
  /** Revisions at which all the pods existed, spread over their changes. */
  points: number[];
}

/** The last million changes are to 40,000 pods. Any before them are to 10,000 records of 1 KiB, which are quicker to write. */
async function fill(servers: Rig, count: number): Promise<Filled> {
  const { registry, plain } = servers;
  await registry.journal.setRetention({ maxBytes: IN_ETCD_BYTES });
  const [revs, points]: [number[], number[]] = [[], []];
  const firstPodChange = count - SMALL;
  for (let done = 0; done < count;) {
    const inPods = done - firstPodChange;
    if (inPods >= 0) await changePods(registry, PODS, [inPods, inPods + STEP]);
    else await changeItems(registry, [done, done + STEP]);
    done += STEP;
    if (done % (count * 0.08) === 0 && revs.length < PROBE_CHANGES) {
      revs.push((await registry.put(items.key('probe'), item(done))).rev);
      console.error(`  ${figure(done)} of ${figure(count)} changes written`);
    }
    if (POINTS.includes(done - firstPodChange)) points.push((await registry.resolve()).rev);
  }
  const { bytes, changes, files } = await registry.journal.archive();
  check(changes === count + PROBE_CHANGES, 'the archive lacks changes');
  await registry.compact();
  const etcdBytes = Number((await plain.maintenance.status()).dbSize);
  const sizes = `${figure(bytes / changes)} bytes each in ${files} files; etcd takes ${figure(etcdBytes / 1e6)} MB`;
  console.log(`${figure(count)} changes: ${sizes}`);
  return { ...servers, count, revs, points };
}

async function run<T = { seconds: number }>(name: string, { etcd }: Rig, input: object) {
  return (await job<T>(name, { endpoints: etcd.endpoints, count: PODS, ...input })).run();
}

/** The last revision that only the archive holds. */
async function lastArchivedOnly({ registry }: Rig): Promise<number> {
  const { changes, rev } = await registry.journal.status();
  let start = rev;
  for await (const event of registry.history('', { reverse: true, limit: changes })) start = event.rev;
  return start;
}

async function lists(filled: Filled): Promise<void> {
  // The costliest point in etcd is its oldest.
  const points = {
    etcd: await lastArchivedOnly(filled),
    ...Object.fromEntries(filled.points.map((rev, at) => [`the archive, after ${figure(POINTS[at]!)} changes`, rev])),
  };
  for (const name of ['scan', 'pagedList']) {
    const sides = Object.entries({ present: undefined, ...points }).map(
      ([side, rev]) => [side, () => run(name, filled, { rev })] as const,
    );
    const { present, ...past } = await alternate(Object.fromEntries(sides), false);
    for (const [side, results] of Object.entries(past)) {
      const [ours, theirs] = [results, present!].map((runs) => runs.map(({ seconds }) => seconds));
      report(`${name} of 40,000 pods as of a point in ${side}, against the present`, 's', ours!, theirs!, {
        atMost: 3,
      });
      const memory = results.map(({ megabytes }) => megabytes);
      console.log(`  peak memory: ${spread(memory)} MB, ${verdict(median(memory), { atMost: 300 })}`);
    }
  }
}

async function replays(filled: Filled): Promise<void> {
  // Both sides replay as many changes as etcd holds, less its oldest batch.
  const count = (await filled.registry.journal.status()).changes - 1000;
  const replay = (rev: number) => () => run('replayPods', filled, { rev, count });
  const { archive, etcd } = await alternate(
    { archive: replay(filled.points[0]!), etcd: replay(await lastArchivedOnly(filled)) },
    false,
  );
  const [ours, theirs] = [archive, etcd].map((runs) => runs.map(({ seconds }) => count / seconds));
  report("Replay from the archive, against etcd's segments", 'a second', ours!, theirs!, { atLeast: 0.5 });
  const { megabytes } = await run('replayPods', filled, { rev: 0, count: SMALL });
  console.log(
    `  peak memory over a million changes, once: ${figure(megabytes)} MB, ${verdict(megabytes, { atMost: 400 })}`,
  );
}

export async function archiveReads(): Promise<void> {
  await using smallServers = await archivedRig();
  await using largeServers = await archivedRig();
  const [small, large] = await Promise.all([fill(smallServers, SMALL), fill(largeServers, LARGE)]);
  for (const [name, what] of [
    ['keyHistory', "One key's history"],
    ['getAsOf', 'An as-of get'],
  ] as const) {
    const first = (filled: Filled) => async () =>
      (await run<{ first: number }>(name, filled, { rev: filled.revs[5], calls: 1 })).first;
    const results = await alternate({ large: first(large), small: first(small) }, false);
    report(
      `${what} from a new process, ${figure(LARGE)} changes against a million`,
      'ms',
      results.large,
      results.small,
      { atMost: 2 },
    );
  }
  for (const filled of [small, large]) {
    console.log(`With ${figure(filled.count)} changes:`);
    await lists(filled);
    await replays(filled);
  }
}
