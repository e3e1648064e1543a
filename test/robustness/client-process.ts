// One client: it works, watches, runs a replica of the projection and of the controller, and stands for keeper and
// shipper. SIGTERM ends only its work. SIGUSR2 makes it ship and trim, and SIGHUP makes it leak a value and purge it.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, isChange } from 'annals';
import { Random } from './random.ts';
import { lineWriter, now, OUTAGES, readLines, seenOf, tallyOf } from './recording.ts';
import { collections, leaks, registers, SELECTIONS, tallies, visitors, Workload } from './workload.ts';

const WORKERS = 128;
const THINK_MS = 100;

const { name, slot, seed, endpoints, directory } = JSON.parse(process.argv[2]);
const done = new AbortController();
const jobs = new Set<Promise<unknown>>();
const begin = (job: () => Promise<unknown>) => void jobs.add(connected.then(() => runJob(job)));
process.on('SIGTERM', () => done.abort());
process.on('SIGUSR2', () => begin(ship));
process.on('SIGHUP', () => begin(leakAndPurge));
console.log('started');

async function onceAvailable<T>(start: () => Promise<T>) {
  for (; ; await sleep(100)) {
    try {
      return await start();
    } catch (error: any) {
      if (![...OUTAGES, 'OUTCOME_UNKNOWN'].includes(error.code)) throw error;
    }
  }
}

/** Says how each try of a job ended, so that a client which never drains shows why. */
async function runJob(job: () => Promise<unknown>) {
  const started = now();
  const tell = (what: string) => console.log(`${job.name} ${what} after ${Math.round((now() - started) / 1e6)} s`);
  tell('began');
  await onceAvailable(() => job().catch((error) => (tell(`failed (${error.message})`), Promise.reject(error))));
  tell('ended');
}

const connected = onceAvailable(() => connect({ endpoints, actor: name, keeper: true, collections }));
const registry = await connected;

async function watch() {
  const path = join(directory, `watch-${slot}`);
  let after = readLines(path).at(-1)?.cursor;
  const log = lineWriter(path);
  for (let life = 0; ; life++) {
    const events = await onceAvailable(async () => {
      const watcher = registry.watch(SELECTIONS[slot], after ? { after } : { rev: 0 });
      const iterator = watcher[Symbol.asyncIterator]();
      return watcher.ready.then(() => iterator);
    });
    try {
      for await (const event of events) {
        log({ ...seenOf(event), by: `${name}.${life}` });
        after = event.cursor;
      }
    } catch (error: any) {
      // Once it is ready a watcher must outlast every fault, unless it is so far behind that it needs the archive.
      if (error.code !== 'ARCHIVE_UNAVAILABLE') throw error;
    }
  }
}

function project() {
  const count = async (event, output) => {
    if (!isChange(event)) return;
    const tally = tallyOf(event.key);
    output.put(tally, ((await output.get(tally))?.value ?? 0) + 1);
  };
  const options = { into: tallies, ttl: 2, maxBackoff: 500 };
  return onceAvailable(() => registry.project('tally', [registers, visitors], count, options));
}

function control() {
  const log = lineWriter(join(directory, `calls-${slot}`));
  const note = async (entry, { id, fence }) => {
    const start = now();
    await sleep(1);
    log({ key: id, rev: entry?.rev ?? 0, by: name, token: fence.token, start, end: now() });
  };
  return onceAvailable(() => registry.controller('latest', [registers, visitors], note, { ttl: 2, concurrency: 64 }));
}

function ship() {
  return registry.journal.archive();
}

async function leakAndPurge() {
  const key = leaks.key(`${name}-${now()}`);
  await registry.put(key, `hunter ${key.path}`);
  await registry.put(key, 'clean');
  await registry.purge(key);
  lineWriter(join(directory, `purged-${slot}`))({ key: key.path });
}

async function work() {
  const workload = new Workload(name, registry, new Random(seed), lineWriter(join(directory, `operations-${slot}`)));
  const worker = async () => {
    for (; !done.signal.aborted; await sleep(THINK_MS)) await workload.step();
  };
  await Promise.all(Array.from({ length: WORKERS }, worker));
  await Promise.all(jobs);
  console.log('drained');
}

await Promise.all([watch(), project(), control(), work()]);
