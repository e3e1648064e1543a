// Many clients that all want something of one gateway at once, as after its restart.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get, type IncomingMessage } from 'node:http';
import { createHistogram } from 'node:perf_hooks';
import { setTimeout as delay } from 'node:timers/promises';
import type { Registry } from 'annals';
import { alternate, check, figure, inParallel, report, rig, seconds, verdict } from './harness.ts';
import { addressOf, startGateway } from './processes.ts';

const RECORDS = 4000;
const VALUE_BYTES = 4250;
const CLIENTS = Number(process.env.BENCH_CLIENTS ?? 1000);
const UNREAD_STREAMS = 500;
/** If a server passes this, both are killed, before they can take the machine down. */
const MEMORY_CAP_MB = 1500;
const SYNCED = '"type":"synced"';

interface Scene {
  url: string;
  registry: Registry;
  /** The highest resident memory so far, in MB. */
  peaks: () => { etcd: number; gateway: number };
}

/** Linux only. */
function peakOf(pid: number): number {
  return (Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) * 1024) / 1e6;
}

/** Runs `work` against a fresh etcd that holds 17 MB of records, and a fresh gateway. */
async function withScene<T>(work: (scene: Scene) => Promise<T>): Promise<T> {
  await using servers = await rig();
  const { etcd, registry } = servers;
  await inParallel(RECORDS, (index) => registry.put(`test/${index}`, randomBytes(VALUE_BYTES / 2).toString('hex')));
  await registry.journal.flush();
  const gateway = startGateway(etcd.endpoints, registry.prefix);
  const pids = [etcd.members[0]!.pid!, gateway.pid!];
  const cap = setInterval(() => {
    if (pids.every((pid) => peakOf(pid) <= MEMORY_CAP_MB)) return;
    for (const pid of pids) process.kill(pid, 'SIGKILL');
    check(false, `a server took over ${MEMORY_CAP_MB} MB`);
  }, 100);
  try {
    const peaks = (): ReturnType<Scene['peaks']> => ({ etcd: peakOf(pids[0]!), gateway: peakOf(pids[1]!) });
    return await work({ url: await addressOf(gateway), registry, peaks });
  } finally {
    clearInterval(cap);
    gateway.kill('SIGKILL');
  }
}

/** Asks again after a 429, as late as the gateway says. */
async function request(url: string, onRefusal?: () => void): Promise<IncomingMessage> {
  for (;;) {
    const [response] = (await once(get(url, { agent: false }), 'response')) as [IncomingMessage];
    if (response.statusCode === 200) return response.on('error', () => {});
    check(response.statusCode === 429, `the gateway answered ${response.statusCode}`);
    response.resume();
    onRefusal?.();
    await delay(1000 * Number(response.headers['retry-after']));
  }
}

/** Gives the bytes of state that one client received. A thousand would not share a core, so none is parsed. */
async function watchUntilSynced(url: string, onRefusal: () => void): Promise<number> {
  let [bytes, tail] = [0, Buffer.alloc(0)];
  for await (const chunk of (await request(`${url}/v1/watch/test?initial=true`, onRefusal)) as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    tail = Buffer.concat([tail, chunk.subarray(-1024)]).subarray(-1024);
    if (tail.includes(SYNCED)) return bytes;
  }
  return 0;
}

async function listAllPages(url: string, onRefusal: () => void): Promise<number> {
  for (let [bytes, after] = [0, '']; ;) {
    let tail = Buffer.alloc(0);
    for await (const chunk of (await request(`${url}/v1/list/test${after}`, onRefusal)) as AsyncIterable<Buffer>) {
      bytes += chunk.length;
      tail = Buffer.concat([tail, chunk.subarray(-1024)]).subarray(-1024);
    }
    const next = /"next":"([^"]+)"/.exec(tail.toString())?.[1];
    if (!next) return bytes;
    after = `?after=${next}`;
  }
}

function stampede(name: string, client: typeof listAllPages): Promise<void> {
  return withScene(async ({ url, peaks }) => {
    let [served, refusals] = [0, 0];
    const one = async (): Promise<void> => {
      const bytes = await client(url, () => refusals++).catch((error: Error) => {
        console.log(`  A client failed: ${error.message}`);
        return 0;
      });
      if (bytes > RECORDS * VALUE_BYTES) served++;
    };
    const took = await seconds(() => Promise.all(Array.from({ length: CLIENTS }, one)));
    const failovers = /^annals_failovers_total.* (\d+)$/m.exec(await (await fetch(`${url}/metrics`)).text())?.[1];
    const { etcd, gateway } = peaks();
    console.log(
      `${name}: ${served} of ${CLIENTS} got the whole state in ${figure(took)} s, ${verdict(served, { atLeast: CLIENTS })}`,
    );
    console.log(`  ${refusals} answers of 429, ${failovers} failovers`);
    console.log(`  etcd ${figure(etcd)} MB, ${verdict(etcd, { atMost: 400 })}`);
    console.log(`  gateway ${figure(gateway)} MB, ${verdict(gateway, { atMost: 500 })}`);
  });
}

/** Writes 50 changes a second for ten seconds, and gives the p99 of their way to one client that reads its stream. */
async function healthyLatency({ url, registry }: Scene): Promise<number> {
  const latencies = createHistogram();
  const healthy = await request(`${url}/v1/watch/test/live`);
  healthy.on('data', (chunk: Buffer) => {
    for (const [, due] of chunk.toString('latin1').matchAll(/"value":{"due":([\d.]+)/g)) {
      latencies.record(Math.ceil((performance.now() - Number(due)) * 1000));
    }
  });
  const [writes, started] = [500, performance.now()];
  for (let index = 0; index < writes; index++) {
    await delay(started + index * 20 - performance.now());
    await registry.put('test/live', { due: performance.now(), padding: 'x'.repeat(1024) });
  }
  for (let tries = 0; latencies.count < writes && tries < 100; tries++) await delay(100);
  check(latencies.count === writes, 'the healthy client missed a change');
  healthy.destroy();
  return latencies.percentile(99) / 1000;
}

/** A healthy client's p99: alone, while streams that nobody reads all open at once, and once they are left so. */
async function besideUnread(scene: Scene): Promise<{ alone: number; opening: number; left: number }> {
  await healthyLatency(scene);
  const alone = await healthyLatency(scene);
  const streams = Array.from({ length: UNREAD_STREAMS }, () => request(`${scene.url}/v1/watch/test?initial=true`));
  const opening = await healthyLatency(scene);
  const unread = await Promise.all(streams);
  const left = await healthyLatency(scene);
  for (const { socket } of unread) socket.resetAndDestroy();
  return { alone, opening, left };
}

await stampede('Watches with initial', watchUntilSynced);
await stampede('Lists', listAllPages);
const { rounds } = await alternate({ rounds: () => withScene(besideUnread) }, false);
const column = (name: keyof (typeof rounds)[number]): number[] => rounds.map((round) => round[name]);
report(`A healthy client's p99 beside ${UNREAD_STREAMS} unread streams`, 'ms', column('left'), column('alone'), {
  atMost: 2,
});
report('The same in the ten seconds in which they all open', 'ms', column('opening'), column('alone'), { atMost: 2 });
