import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Registry } from 'annals';
import { query } from 'annals/sql';
import { startEtcd, startS3 } from 'annals/testing';
import { expect, inject, vi } from 'vitest';
import { moveToArchive } from '../store/archive/support.ts';
import { skewedBy } from '../support/child.ts';
import { cliPath } from '../support/cli.ts';
import { startProxy } from '../support/proxy.ts';
import { collect, type Etcd } from '../support/registry.ts';
import { checkController } from './checker.ts';
import { type Client, Faults } from './faults.ts';
import { PeerNetwork } from './peers.ts';
import { bundle, Victim } from './processes.ts';
import { Random } from './random.ts';
import { lineWriter, now, operationsOf, readLines, type Recording, type Seen, seenOf } from './recording.ts';
import { collections, REGISTERS, registers, SELECTIONS, tallies, visitors, Workload } from './workload.ts';

const SETTLE_MS = 120_000;
/** The last purge rewrites the whole run's archive, while the projection catches up on the same cores. */
const DRAIN_MS = 600_000;
const DAY_MS = 86_400_000;
/** How far each client's clock is ahead. Every one of them is keeper at times. */
const SKEWS = [8 * DAY_MS, -8 * DAY_MS, 3_600_000, 0];

export interface Plan {
  seed: number;
  /** It goes on until both are reached. */
  faults: number;
  operations: number;
  /** Milliseconds between faults, on average. */
  pace: number;
  onProgress?: (faults: number, operations: number) => void;
}

/** Runs the clients against three members under faults, lets everything settle, and gathers what was recorded. */
export async function runScenario(plan: Plan) {
  const random = new Random(plan.seed);
  const directory = await mkdtemp(join(inject('runDirectory'), 'robustness-'));
  // The command's package.json goes beside the bundle, and then says where the encoder's thread is.
  await cliPath();
  const script = await bundle('client-process');
  await using peers = new PeerNetwork();
  await using etcd = await startEtcd({ members: 3, advertisePeer: peers.advertise });
  await using s3 = await startS3();
  await using archive = await startProxy(s3.endpoint);
  for (const [name, value] of Object.entries(s3.env)) vi.stubEnv(name, value);
  const { endpoints } = etcd;
  await using observer = await connect({
    endpoints,
    keeper: false,
    collections,
    connectTimeout: 30_000,
    timeout: 60_000,
  });
  const linesOf = (name: string) => readLines(join(directory, name));
  const linesOfAll = (name: string) => SELECTIONS.flatMap((_, slot) => linesOf(`${name}-${slot}`));
  const readOperations = () => operationsOf([...linesOfAll('operations'), ...linesOf('operations-last')]);

  await observer.put('test/first', 'by a right clock');
  // Whatever has been shipped leaves etcd at once, so that readers of the past need the archive.
  await observer.journal.setArchive(s3.location);
  await observer.journal.setRetention({ maxBytes: 1 });
  const clients: Client[] = [];
  try {
    for (const slot of SELECTIONS.keys()) {
      const proxies = await Promise.all(endpoints.map((_, index) => startProxy(endpoints[(slot + index) % 3])));
      const settings = (life: number) => ({
        name: `${slot}.${life}`,
        slot,
        seed: plan.seed + 1000 * life + slot,
        endpoints: proxies.map(({ endpoint }) => endpoint),
        directory,
      });
      const env = { ...skewedBy(SKEWS[slot % SKEWS.length]), ...s3.env, AWS_ENDPOINT_URL: archive.endpoint };
      clients.push({ victim: new Victim(script, settings, env), proxies });
    }
    await vi.waitUntil(() => observer.notes.get('keeper'), SETTLE_MS);

    const faults = new Faults(random, { etcd, peers, archive }, clients, observer);
    const crashes = () => clients.flatMap(({ victim }) => victim.crashes);
    for (let answered = 0; (faults.total < plan.faults || answered < plan.operations) && crashes().length === 0;) {
      await faults.next(plan.pace);
      if (faults.total % 20 > 0 && faults.total !== plan.faults) continue;
      answered = readOperations().filter(({ end }) => end).length;
      plan.onProgress?.(faults.total, answered);
    }
    await faults.heal();
    await expectMembersToAgree(etcd, observer);
    expect(peers.held, 'connections between members that a partition held back').toBeGreaterThan(0);
    expect(crashes()).toEqual([]);
    // Every earlier purge may have been cut short.
    await clients[0].victim.order('purge');
    await Promise.all(clients.map(({ victim }) => drain(victim)));

    await vi.waitUntil(async () => (await observer.list(visitors)).items.length === 0, SETTLE_MS);
    const lastWriter = new Workload('last', observer, random, lineWriter(join(directory, 'operations-last')));
    const last = await lastWriter.step('put', REGISTERS[0]);
    const [journal, state] = [await readJournal(observer), await readState(observer)];
    const readWatchers = () => SELECTIONS.map((selection, slot) => ({ selection, events: linesOf(`watch-${slot}`) }));
    const isReconciled = () => checkController({ calls: linesOfAll('calls'), state }).next().done;
    // A projection that is only behind is waited for. What has stopped short is for the checker to report.
    for (let [deadline, before] = [Date.now() + SETTLE_MS, 0]; Date.now() < deadline; await sleep(500)) {
      const counted = Object.values(await readTallies(observer)).reduce((sum, count) => sum + count, 0);
      if (counted > before) [deadline, before] = [Date.now() + SETTLE_MS, counted];
      const isWatched = () => readWatchers().every(({ events }) => events.at(-1)?.reason === last);
      if (counted >= journal.length && isWatched() && isReconciled()) break;
    }
    expect(crashes()).toEqual([]);
    const recording: Recording = {
      operations: readOperations(),
      journal,
      state,
      watchers: readWatchers(),
      tallies: await readTallies(observer),
      moments: await readMoments(observer),
      calls: linesOfAll('calls'),
      purged: linesOfAll('purged').map(({ key }) => key),
      ...(await readArchive(observer, etcd, journal, directory)),
    };
    return { recording, faults: faults.counts };
  } finally {
    for (const { victim, proxies } of clients) {
      await victim[Symbol.asyncDispose]();
      await Promise.all(proxies.map((proxy) => proxy.close()));
    }
  }
}

/** No promise holds on an etcd whose members differ, so that is told apart from a fault of Annals. */
async function expectMembersToAgree(etcd: Etcd, registry: Registry) {
  const { rev } = await registry.put('test/last', 'on every member');
  const revisionsOnMembers = etcd.endpoints.map(async (endpoint) => {
    await using member = await connect({
      endpoints: [endpoint],
      readOnly: true,
      timeout: 60_000,
      connectTimeout: 60_000,
    });
    return (await member.get('test/last'))?.rev;
  });
  expect(await Promise.all(revisionsOnMembers), "the revision of one write on each of etcd's members").toEqual([
    rev,
    rev,
    rev,
  ]);
}

async function drain({ child }: Victim) {
  await child.waitForLine('started');
  child.process.kill('SIGTERM');
  await child.waitForLine('drained', { timeout: DRAIN_MS });
}

async function readJournal(registry: Registry) {
  const journal = [];
  for await (const event of registry.history([registers, visitors])) journal.push(seenOf(event));
  return journal;
}

async function readState(registry: Registry, at?: number) {
  const entries = await collect(registry.scan([registers, visitors], { rev: at }));
  return Object.fromEntries(entries.map(({ key, rev, value }) => [key, { rev, id: value.id }]));
}

/** Takes all history out of etcd, and reads it again. */
async function readArchive(registry: Registry, etcd: Etcd, journal: Seen[], cacheDirectory: string) {
  await moveToArchive(registry, etcd);
  const pasts: Recording['pasts'] = [];
  for (let tenth = 0; tenth < 10; tenth++) {
    const { rev } = journal[Math.floor((journal.length * tenth) / 10)];
    pasts.push({ rev, state: await readState(registry, rev) });
  }
  const ours = "kind IN ('register', 'visitor')";
  const { rows } = await query<{ name: string; n: number }>(
    registry,
    `SELECT kind || ' ' || type AS name, count(*) AS n FROM changes WHERE ${ours} GROUP BY ALL
     UNION ALL SELECT 'records', count(*) FROM records WHERE ${ours}`,
    { cacheDirectory },
  );
  const leaking = "SELECT key FROM changes WHERE kind = 'leak' AND contains(concat(value, previous), 'hunter')";
  const leaked = (await query<{ key: string }>(registry, leaking, { cacheDirectory })).rows.map(({ key }) => key);
  const counts = Object.fromEntries(rows.map(({ name, n }) => [name, n]));
  return { archived: await readJournal(registry), pasts, counts, leaked };
}

/** Fifty times from all over the run, with the revision that each maps to. */
async function readMoments(registry: Registry): Promise<Recording['moments']> {
  const [epoch, end] = [Date.now() - now() / 1000, Date.now()];
  const start = Date.parse((await registry.get('test/first'))!.time!);
  const times = Array.from({ length: 50 }, (_, index) => start + ((end - start) * index) / 50);
  return Promise.all(
    times.map(async (time) => ({
      at: (time - epoch) * 1000,
      rev: (await registry.resolve({ at: new Date(time) })).rev,
    })),
  );
}

async function readTallies(registry: Registry) {
  const { items } = await registry.list(tallies);
  return Object.fromEntries(items.map(({ key, value }) => [key, value]));
}
