// The clients' process. It says when all are connected, and when told to finish reports what they received.
import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { createHistogram } from 'node:perf_hooks';
import { setTimeout as delay } from 'node:timers/promises';

const LAST_WAIT_MS = 15_000;
/** A thousand real clients would not share a core, so these pick out two numbers rather than parse all the JSON. */
const VALUE = /"value":\{"n":(\d+),"due":(\d+)/g;

export interface Delivery {
  delivered: number;
  lost: number;
  repeated: number;
  p50Ms: number;
  p99Ms: number;
  maxMs: number;
}

const [url, clients, changes] = [process.argv[2], Number(process.argv[3]), Number(process.argv[4])];
const latencies = createHistogram();
let repeated = 0;

async function listen(): Promise<void> {
  const [response] = (await once(get(`${url}/v1/watch/test`, { agent: false }), 'response')) as [IncomingMessage];
  if (response.statusCode !== 200) throw new Error(`The gateway answered ${response.statusCode}.`);
  const seen = new Uint8Array(changes);
  let unfinished = '';
  response.on('data', (chunk: Buffer) => {
    const text = unfinished + chunk.toString('latin1');
    const end = text.lastIndexOf('\n') + 1;
    unfinished = text.slice(end);
    for (const [, n, due] of text.slice(0, end).matchAll(VALUE)) {
      if (seen[Number(n)]) repeated += 1;
      else latencies.record(Math.max(1, Date.now() - Number(due)));
      seen[Number(n)] = 1;
    }
  });
}

process.on('disconnect', () => process.exit());
await Promise.all(Array.from({ length: clients }, listen));
process.send?.('connected');
await once(process, 'message');
for (const deadline = Date.now() + LAST_WAIT_MS; latencies.count < clients * changes && Date.now() < deadline;) {
  await delay(20);
}
process.send?.({
  delivered: latencies.count,
  lost: clients * changes - latencies.count,
  repeated,
  p50Ms: latencies.percentile(50),
  p99Ms: latencies.percentile(99),
  maxMs: latencies.max,
} satisfies Delivery);
