// A day of a cluster in an hour, with every part running as it is shipped. All that could grow must level off.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'annals';
import { createClient } from 'annals/client';
import { createClientSet } from 'annals/k8s';
import { startEtcd, startS3 } from 'annals/testing';
import { temporaryDirectory } from './archive-rig.ts';
import { Audience } from './day/audience.ts';
import { BucketObserver } from './day/bucket.ts';
import { Chores, eventually } from './day/chores.ts';
import * as find from './day/findings.ts';
import * as measure from './day/levels.ts';
import { ETCD, LOOK_BACK_MS, PODS, RETENTION, SECONDS, SPEED } from './day/scale.ts';
import { Service } from './day/service.ts';
import { environmentFor, startAuditedCluster, startAuditServer, useLocalS3 } from './day/system.ts';
import { Team } from './day/team.ts';
import { Ledger, startReceiver, watchPods } from './day/witnesses.ts';
import { check, figure, plainClient } from './harness.ts';

const [SAMPLE_EVERY_MS, SAMPLES_A_LINE] = [10_000, 6];

console.log(`Starting a cluster of ${PODS} pods, to live ${figure((SECONDS * SPEED) / 3600)} hours in ${SECONDS} s.`);
const crashes: string[] = [];
const onCrash = (error: Error): void => void crashes.push(error.message);
await using directory = await temporaryDirectory();
await using s3 = await startS3({ onCrash });
await using etcd = await startEtcd({ ...ETCD, onCrash });
useLocalS3(s3, directory.path);
const env = await environmentFor(etcd.endpoints, directory.path);
await using registry = await connect({ endpoints: etcd.endpoints, keeper: false, timeout: 60_000 });
await registry.journal.setArchive(`${s3.location}/day`);
await registry.journal.setRetention(RETENTION);

await using audit = startAuditServer(env, directory.path);
await using cluster = await startAuditedCluster(await audit.address(), env, directory.path);
env.KUBECONFIG = cluster.kubeconfig;
using team = await Team.join(cluster.kubeconfig);
await team.install();

// A busy machine may make a query slow, which is no fault here.
const serve = ['serve', '--listen=127.0.0.1:0', '--query-timeout=4m'];
await using mirror = new Service('mirror', ['mirror'], env);
await using firstGateway = new Service('gateway-1', serve, env);
await using secondGateway = new Service('gateway-2', serve, env);
const urls = await Promise.all([firstGateway.address(), secondGateway.address()]);
const isMirrored = async (): Promise<boolean> => (await find.commandFinding(['mirror', '--check'], env))[0];
check(await eventually(isMirrored), 'the mirror did not sync');
using receiver = await startReceiver();
await using notifier = new Service('notifier', ['notify', 'day', `--to=${receiver.url}`, '--max-per-minute=60'], env);
check(await eventually(async () => (await registry.status()).consumers.length > 0), 'the notifier did not start');
const services = [mirror, audit, firstGateway, secondGateway, notifier];

const start = await registry.resolve();
using clients = await createClientSet({ kubeconfig: cluster.kubeconfig });
using pods = await watchPods(clients);
using bucket = new BucketObserver(s3);
const gateways = urls.map((baseUrl) => createClient({ baseUrl }));
using audience = new Audience(gateways, start.cursor);
const [ledger, plain] = [new Ledger(registry, start.rev), plainClient(etcd.endpoints)];
const [started, cpuAtStart] = [Date.now(), measure.cpuSecondsOf(process.pid)];
const elapsed = (): number => (Date.now() - started) / 1000;
const cores = (): string => figure((measure.cpuSecondsOf(process.pid) - cpuAtStart) / elapsed());

const samples: { second: number; levels: measure.Levels }[] = [];
const drops = { age: 0, size: 0 };
let limit: keyof typeof drops = 'age';
let trims = 0;

async function sample(turn: number): Promise<void> {
  const { files, bytes } = await bucket.look();
  const levels: measure.Levels = {
    ...Object.fromEntries(services.map((service) => [service.name, measure.serviceLevels(service)])),
    etcd: measure.processLevels(etcd.members[0]!.pid!),
    ...(await measure.storeLevels(registry, plain)),
    bucket: { files, MB: bytes / 1e6 },
    'caches and temporary files': measure.folderLevels(env.ANNALS_CACHE_DIR!, env.TMPDIR!),
  };
  drops[limit] += bucket.drops - drops.age - drops.size;
  if (levels.journal!.changes! < (samples.at(-1)?.levels.journal!.changes ?? 0)) trims++;
  samples.push({ second: elapsed(), levels });
  if (turn % SAMPLES_A_LINE !== 0) return;
  const progress = `${audience.listeners[0]!.heard.length} changes, ${receiver.messages.length} messages`;
  console.log(`At ${Math.round(elapsed())} s: ${progress}, ${cores()} cores; ${upkeep()}`);
  console.log(`  ${measure.describeLevels(levels)}`);
}

function upkeep(): string {
  const dropped = `${drops.age} drops for age and ${drops.size} for size`;
  return `at least ${trims} trims in etcd, ${bucket.shipments} shipments, ${bucket.merges} merges, ${dropped}, ${bucket.sweeps} sweeps`;
}

/** Only the limit that is passed first applies, so once the archive is full, its age and its size take turns. */
async function switchLimit(turn: number): Promise<void> {
  limit = turn > 2 && turn % 2 === 1 ? 'size' : 'age';
  const { bytes } = (await registry.journal.status()).archive!;
  await registry.journal.setRetention({ archiveMaxBytes: limit === 'size' ? Math.round(bytes * 0.95) : 2 ** 40 });
}

async function readLedger(): Promise<void> {
  const at = new Date(Date.now() - LOOK_BACK_MS);
  if (at.getTime() > started) await ledger.readUntil((await registry.resolve({ at })).rev);
}

const [work, observation] = [new Chores(), new Chores()];
team.work(work);
audience.work(work);
work.every((RETENTION.maxAge * 1000) / 2, 'changes of retention', switchLimit);
observation.every(SAMPLE_EVERY_MS, 'samples', sample);
observation.every(30_000, 'reads of all history', readLedger);
await sleep(SECONDS * 1000);
console.log(`\nThe run took ${cores()} cores on average, its servers included; ${upkeep()}.`);
console.log('Means in the last third, against the middle third:');
measure.judgeLevels(samples);

audience.gather();
await work.stop();
await eventually(() => team.isSettled());
const matchesCluster = await find.commandFinding(['mirror', '--check'], env);
await observation.stop();
plain.close();
// A change's audit event comes about a second after it, and its message up to half a minute later.
const { rev: end } = await registry.resolve();
await sleep(10_000);
await ledger.readUntil(end);
const deliveries = (): find.Finding[] => [
  ...audience.listeners.map((listener) => find.streamFinding(ledger, listener, end)),
  ...find.messageFindings(ledger, team, receiver.messages),
];
await eventually(() => deliveries().every(([holds]) => holds), 45_000);

const chores = [...work.counts, ...observation.counts];
const findings: find.Finding[] = [
  matchesCluster,
  await find.commandFinding(['verify'], env),
  find.podFinding(ledger, pods.versions),
  find.gapFinding(ledger),
  ...deliveries(),
  ...find.nameFindings(ledger, team),
  find.sqlFinding(ledger, audience),
  ...chores.map(([name, { done, failed }]): find.Finding => [failed === 0, `${done} ${name}, and ${failed} failed`]),
  ...services.map(({ name, isRunning }): find.Finding => [isRunning, `${name} ran to the end`]),
  [crashes.length === 0, `No server crashed${crashes.map((message) => `; ${message}`).join('')}`],
];
console.log(`\nAfter ${ledger.changes.length} changes:`);
for (const [holds, text] of findings) console.log(`  ${holds ? 'ok' : 'FAILED'}: ${text}`);
if (findings.some(([holds]) => !holds)) process.exitCode = 1;
