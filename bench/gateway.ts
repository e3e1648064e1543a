// Streams changes through one gateway to many clients.
import { type ChildProcess, fork } from 'node:child_process';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { connect } from 'annals';
import { startEtcd } from 'annals/testing';
import type { Delivery } from './gateway-clients.ts';
import { addressOf, hear, startGateway } from './processes.ts';

const PREFIX = '/bench-gateway';
const TARGET = { p99Ms: 250, peakMb: 300 };

export interface GatewayLoad {
  clients: number;
  /** Changes a second. */
  rate: number;
  seconds: number;
  /** Of each value's JSON. An update carries the previous value as well. */
  bytes: number;
}

export interface GatewayResult extends GatewayLoad, Delivery {
  /** The gateway's highest resident memory. */
  peakMb: number;
  /** The share of one core that the gateway used while changes flowed. */
  cpu: number;
  met: boolean;
}

/**
 * Runs etcd, the gateway and the clients, each in a process of its own, and writes from this one. A delivery is timed
 * from the moment when its write was due, so a writer that falls behind counts against the result.
 */
export async function measureGateway(load: Partial<GatewayLoad> = {}): Promise<GatewayResult> {
  const { clients = 1000, rate = 50, seconds = 30, bytes = 1024 } = load;
  const changes = rate * seconds;
  const etcd = await startEtcd();
  const children: ChildProcess[] = [];
  const registry = await connect({ endpoints: etcd.endpoints, prefix: PREFIX, keeper: true });
  try {
    const server = startGateway(etcd.endpoints, PREFIX);
    children.push(server);
    const args = [await addressOf(server), String(clients), String(changes)];
    const readers = fork(new URL('gateway-clients.js', import.meta.url), args);
    children.push(readers);
    await hear(readers);

    const before = await hear<NodeJS.ResourceUsage>(server, 'usage');
    const started = Date.now();
    const writes: Promise<unknown>[] = [];
    for (let n = 0; n < changes; n++) {
      const due = Math.round(started + (n * 1000) / rate);
      await delay(Math.max(0, due - Date.now()));
      const padding = 'x'.repeat(bytes - JSON.stringify({ n, due, padding: '' }).length);
      writes.push(registry.put(`test/${n % 100}`, { n, due, padding }));
    }
    await Promise.all(writes);
    const delivery = await hear<Delivery>(readers, 'finish');
    const after = await hear<NodeJS.ResourceUsage>(server, 'usage');

    const cpuMs = (after.userCPUTime + after.systemCPUTime - before.userCPUTime - before.systemCPUTime) / 1000;
    const peakMb = Math.round((after.maxRSS * 1024) / 1e6);
    const met = delivery.lost + delivery.repeated === 0 && delivery.p99Ms < TARGET.p99Ms && peakMb < TARGET.peakMb;
    return { clients, rate, seconds, bytes, ...delivery, peakMb, cpu: cpuMs / (Date.now() - started), met };
  } finally {
    for (const child of children) child.kill();
    await registry.close();
    await etcd.stop();
  }
}

/** A result in words. */
export function describeGateway(result: GatewayResult): string {
  const { clients, rate, seconds, bytes, delivered, lost, repeated, p50Ms, p99Ms, maxMs, peakMb, cpu, met } = result;
  return [
    `${clients} clients, ${rate} changes a second of ${bytes} bytes, for ${seconds} s: ${met ? 'met' : 'MISSED'}`,
    `  delivered  ${delivered}, lost ${lost}, repeated ${repeated}`,
    `  delivery   p50 ${p50Ms} ms, p99 ${p99Ms} ms (target under ${TARGET.p99Ms}), longest ${maxMs} ms`,
    `  gateway    ${peakMb} MB at its peak (target under ${TARGET.peakMb}), ${Math.round(cpu * 100)}% of a core`,
  ].join('\n');
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [clients, seconds] = process.argv.slice(2).map(Number);
  const result = await measureGateway({ clients, seconds });
  console.log(describeGateway(result));
}
