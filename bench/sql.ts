// SQL through the command line, as a script would use it. Each figure is of a whole command, from its start to its end.
import { rm } from 'node:fs/promises';
import { connect, defineCollection } from 'annals';
import { createClientSet } from 'annals/k8s';
import { mirrorOnce } from 'annals/sync';
import { startControlPlane } from 'annals/testing';
import * as z from 'zod';
import { archivedRig, AS_MIRROR, changePods, letShipperKeepUp, temporaryDirectory } from './archive-rig.ts';
import { type Measured, measureCommand } from './commands.ts';
import { pod, podKey } from './data.ts';
import {
  alternate,
  check,
  figure,
  inParallel,
  median,
  report,
  type Rig,
  rig,
  ROUNDS,
  spread,
  verdict,
} from './harness.ts';
import { populate } from './mirror-rig.ts';

const CHANGES = Number(process.env.BENCH_SQL_CHANGES ?? 10_000_000);
const PODS = Number(process.env.BENCH_SQL_PODS ?? 40_000);
const [DAYS, NAMESPACES, CLUSTERS] = [50, 50, 20];
const DAY_MS = 86_400_000;
const IMAGES = `SELECT image, namespace, count(DISTINCT key) AS pods, min(created) AS since
  FROM containers WHERE kind = 'Pod' AND phase = 'Running' AND role <> 'init' GROUP BY ALL ORDER BY ALL`;
const IMAGES_IN_JQ = `[.items[] | select(.status.phase == "Running") | .metadata as $m | .spec.containers[]
  | { image, namespace: $m.namespace, created: $m.creationTimestamp }] | group_by([.image, .namespace])
  | map({ image: .[0].image, namespace: .[0].namespace, pods: length, since: (map(.created) | min | sub("Z"; ".000Z")) })`;

const jobs = defineCollection('job', { segments: ['namespace', 'name'], schema: z.unknown() });

/** Runs `annals sql` with a cache of its own. */
async function sqlOn({ etcd }: Rig) {
  const cache = await temporaryDirectory();
  const ask = async (query: string, ...flags: string[]) => {
    const args = ['dist/bin/annals.js', 'sql', query, '-o', 'json', '--endpoints', etcd.endpoints.join(), ...flags];
    const measured = await measureCommand(process.execPath, args, { ANNALS_CACHE_DIR: cache.path });
    return { ...measured, rows: JSON.parse(measured.output) as Record<string, number>[] };
  };
  const askAfresh: typeof ask = async (...given) => {
    await rm(`${cache.path}/sql`, { recursive: true, force: true });
    return ask(...given);
  };
  return { ...cache, ask, askAfresh };
}

function describe(runs: readonly Measured[], goal?: number): string {
  const [times, peak] = [runs.map(({ seconds }) => seconds), Math.max(...runs.map(({ megabytes }) => megabytes))];
  const judged = goal ? `, ${verdict(median(times), { atMost: goal })}` : '';
  return `${spread(times)} s${judged}; at most ${figure(peak)} MB, ${verdict(peak, { atMost: 1000 })}`;
}

async function repeat<T>(run: () => Promise<T>): Promise<T[]> {
  const runs: T[] = [];
  while (runs.length < ROUNDS) runs.push(await run());
  return runs;
}

/** Fifty days of history. One change in fifty is to a pod, and the rest are to small records in fifty namespaces. */
async function writeHistory({ registry }: Rig): Promise<void> {
  const { clock } = registry.internals;
  const [start, aDay] = [Date.now() - DAYS * DAY_MS, CHANGES / DAYS];
  const podChanges = aDay / 50;
  await registry.journal.setRetention({ maxBytes: 40 * 2 ** 20 });
  for (let day = 0; day < DAYS; day++) {
    let done = 0;
    clock.now = () => Math.floor(start + (day + done / aDay) * DAY_MS);
    await changePods(registry, 2000, [day * podChanges, (day + 1) * podChanges]);
    await inParallel(aDay - podChanges, (at) => {
      done++;
      const key = jobs.key(`team-${at % NAMESPACES}`, `job-${at % 10_000}`);
      return registry.put(key, { state: at % 3 === 0 ? 'running' : 'waiting', attempt: day * aDay + at });
    });
    await letShipperKeepUp(registry);
    console.error(`  ${day + 1} of ${DAYS} days written`);
  }
  clock.now = () => Date.now();
  const { changes, bytes, files } = await registry.journal.archive();
  check(changes === CHANGES, 'the archive lacks changes');
  console.log(`${figure(changes)} changes, in ${files} files of ${figure(bytes / 1e6)} MB`);
}

export async function sqlOverHistory(): Promise<void> {
  await using servers = await archivedRig();
  await using sql = await sqlOn(servers);
  await writeHistory(servers);
  const grouped = (where: string): string =>
    `SELECT kind, namespace, type, count(*) AS n FROM changes WHERE ${where} GROUP BY ALL`;
  const cases = [
    ['One day', 'time BETWEEN now() - INTERVAL 21 DAY AND now() - INTERVAL 20 DAY', 1 / DAYS],
    ['One namespace', "namespace = 'team-30'", 0.98 / NAMESPACES],
    ['All changes', 'true', 1],
  ] as const;
  for (const [name, where, share] of cases) {
    const first = await sql.askAfresh(grouped(where));
    const counted = first.rows.reduce((sum, { n }) => sum + n!, 0);
    check(
      Math.abs(counted / (CHANGES * share) - 1) <= (name === 'One day' ? 0.05 : 1e-9),
      `${name} has ${counted} changes`,
    );
    console.log(`${name}, the first time, once: ${describe([first])}; read ${figure(first.readMegabytes)} MB`);
    console.log(`${name}, cached: ${describe(await repeat(() => sql.ask(grouped(where))), 2)}`);
  }
  const restarts = `SELECT sum(restarts_of(value) - restarts_of(previous)) AS n FROM changes WHERE kind = 'Pod'`;
  const first = await sql.ask(restarts);
  check(first.rows[0]!.n === CHANGES / 50 - 2000, 'the restarts are miscounted');
  console.log(`Restarts, from both values of every pod change, the first time, once: ${describe([first])}`);
  console.log(`The same, cached, once: ${describe([await sql.ask(restarts)])}`);
}

export async function sqlOverPods(): Promise<void> {
  await using cluster = await startControlPlane({ controllerManager: false, kubeletStandIn: false });
  await using servers = await rig();
  await using sql = await sqlOn(servers);
  const { kubeconfig } = cluster;
  using clients = await createClientSet({ kubeconfig });
  for (const namespace of ['east', 'west']) await populate(clients, namespace, PODS / 2);
  await mirrorOnce(servers.registry, clients);
  const pods = clients.dynamic().resource('pods', 'east');
  let changed = 0;
  await sql.ask(IMAGES);
  const { kubectl, first, cached } = await alternate(
    {
      kubectl: () =>
        measureCommand('bash', ['-o', 'pipefail', '-c', `kubectl get pods -A -o json | jq '${IMAGES_IN_JQ}'`], {
          KUBECONFIG: kubeconfig,
        }),
      first: () => sql.askAfresh(IMAGES),
      // A cluster does not stand still between two queries.
      async cached() {
        await inParallel(100, (id) => pods.patch(`pod-${id}`, { metadata: { labels: { step: `${++changed}` } } }), 8);
        await mirrorOnce(servers.registry, clients);
        return sql.ask(IMAGES);
      },
    },
    false,
  );
  const answers = [...kubectl, ...first, ...cached].map(({ output }) => JSON.stringify(JSON.parse(output)));
  check(new Set(answers).size === 1 && answers[0] !== '[]', 'SQL and jq disagree');
  const rates = (runs: Measured[]): number[] => runs.map(({ seconds }) => PODS / seconds);
  report('The images question the first time, against kubectl and jq', 'pods a second', rates(first), rates(kubectl), {
    atLeast: 1,
  });
  report('The same once cached, after 100 pods have changed', 'pods a second', rates(cached), rates(kubectl), {
    atLeast: 10,
  });
  console.log(`First: ${describe(first)}\nCached: ${describe(cached)}`);
  console.log(
    `kubectl and jq: ${spread(kubectl.map(({ seconds }) => seconds))} s, ${spread(kubectl.map(({ megabytes }) => megabytes))} MB`,
  );
}

export async function sqlOverFleet(): Promise<void> {
  await using servers = await rig();
  await using sql = await sqlOn(servers);
  const flags: string[] = [];
  for (let index = 0; index < CLUSTERS; index++) {
    await using registry = await connect({
      endpoints: servers.etcd.endpoints,
      prefix: `/fleet/c${index}`,
      timeout: 60_000,
    });
    await inParallel(PODS / CLUSTERS, (id) => registry.put(podKey(id), pod(id), AS_MIRROR));
    flags.push('--cluster', `c${index}=${registry.prefix}`);
  }
  const query = 'SELECT cluster, count(*) AS n FROM containers GROUP BY ALL';
  const first = await sql.ask(query, ...flags);
  check(first.rows.filter(({ n }) => n === PODS / CLUSTERS).length === CLUSTERS, 'a cluster is miscounted');
  console.log(`${CLUSTERS} clusters of ${figure(PODS / CLUSTERS)} pods, the first time, once: ${describe([first])}`);
  console.log(`The same, cached: ${describe(await repeat(() => sql.ask(query, ...flags)))}`);
}
