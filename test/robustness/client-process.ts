// One client: it works, watches, runs a replica of the projection and stands for keeper. SIGTERM ends only its work.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, isChange } from 'annals';
import { Random } from './random.ts';
import { lineWriter, readLines, seenOf, tallyOf } from './recording.ts';
import { collections, registers, SELECTIONS, tallies, Workload } from './workload.ts';

const WORKERS = 128;
const THINK_MS = 100;

const { name, slot, seed, endpoints, directory } = JSON.parse(process.argv[2]);
const done = new AbortController();
process.on('SIGTERM', () => done.abort());
console.log('started');

async function onceAvailable<T>(start: () => Promise<T>) {
  for (; ; await sleep(100)) {
    try {
      return await start();
    } catch (error: any) {
      if (!['UNAVAILABLE', 'OUTCOME_UNKNOWN'].includes(error.code)) throw error;
    }
  }
}

const registry = await onceAvailable(() => connect({ endpoints, actor: name, keeper: true, collections }));

async function watch() {
  const path = join(directory, `watch-${slot}`);
  const after = readLines(path).at(-1)?.cursor;
  const log = lineWriter(path);
  await onceAvailable(() => {
    const watcher = registry.watch(SELECTIONS[slot], after ? { after } : { rev: 0 });
    const events = watcher[Symbol.asyncIterator]();
    // Once it is ready a watcher must outlast every fault, so a failure ends the process.
    const consume = async () => {
      for await (const event of events) log({ ...seenOf(event), by: name });
    };
    return watcher.ready.then(() => void consume());
  });
}

function project() {
  const count = async (event, output) => {
    if (!isChange(event)) return;
    const tally = tallyOf(event.key);
    output.put(tally, ((await output.get(tally))?.value ?? 0) + 1);
  };
  return onceAvailable(() => registry.project('tally', registers, count, { into: tallies, ttl: 2, maxBackoff: 500 }));
}

async function work() {
  const workload = new Workload(name, registry, new Random(seed), lineWriter(join(directory, `operations-${slot}`)));
  const worker = async () => {
    for (; !done.signal.aborted; await sleep(THINK_MS)) await workload.step();
  };
  await Promise.all(Array.from({ length: WORKERS }, worker));
  console.log('drained');
}

await Promise.all([watch(), project(), work()]);
