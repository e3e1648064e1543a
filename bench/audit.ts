// `annals audit serve` in a process of its own: how many audit events it takes, and how fast it answers reviews.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { Agent, request } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClientSet } from 'annals/k8s';
import { mirrorOnce } from 'annals/sync';
import { startControlPlane } from 'annals/testing';
import { pod } from './data.ts';
import { alternate, check, figure, inParallel, median, report, rig, seconds, spread, verdict } from './harness.ts';

const [BATCH, BATCHES] = [400, 250];
const [REVIEWS_A_SECOND, REVIEW_SECONDS] = [200, 10];
const SECRET = 'the-secret-of-the-benchmark';
/** Answers as the webhook does, and keeps nothing. */
const BARE_WEBHOOK = `
  const [cert, key] = process.argv.slice(1).map((file) => require('fs').readFileSync(file));
  const server = require('https').createServer({ cert, key }, async (request, response) => {
    const { uid } = JSON.parse(Buffer.concat(await request.toArray())).request;
    response.end(JSON.stringify({ response: { uid, allowed: true } }));
  });
  server.listen(0, '127.0.0.1', () => console.log('https://127.0.0.1:' + server.address().port + '/'));`;

await using servers = await rig(1, { keeper: false });
const directory = await mkdtemp(join(tmpdir(), 'annals-bench-'));
const [cert, key] = [join(directory, 'cert'), join(directory, 'key')];
{
  // The cluster only tells the registry its kinds, and lends its certificate.
  await using cluster = await startControlPlane({ controllerManager: false, kubeletStandIn: false });
  using clients = await createClientSet({ kubeconfig: cluster.kubeconfig });
  await mirrorOnce(servers.registry, clients);
  await Promise.all([writeFile(cert, cluster.ca), writeFile(key, cluster.servingKey)]);
}
const agent = new Agent({ keepAlive: true, ca: await readFile(cert) });

async function serve(...args: string[]): Promise<{ child: ChildProcess; url: string }> {
  const env = { ...process.env, ANNALS_ENDPOINTS: servers.etcd.endpoints.join(), ANNALS_AUDIT_SECRET: SECRET };
  const child = spawn(process.execPath, args, { env, stdio: ['ignore', 'pipe', 'inherit'] });
  return { child, url: /https:\/\/[\d.:]+/.exec(String(await once(child.stdout, 'data')))![0] };
}

const serveAnnals = (): ReturnType<typeof serve> =>
  serve('dist/bin/annals.js', 'audit', 'serve', '--listen=127.0.0.1:0', `--tls-cert=${cert}`, `--tls-key=${key}`);

async function post(url: string, body: Buffer): Promise<void> {
  const [response] = await once(request(url, { method: 'POST', agent }).end(body), 'response');
  await response.toArray();
  check(response.statusCode === 200, `a request was answered with ${response.statusCode}`);
}

const user = (id: number) => ({ username: `user-${id % 40}`, groups: ['staff', 'system:authenticated'] });
const TIME_MARK = '2000-01-01T00:00:00.000Z';

/** A batch of status updates at level RequestResponse. It is sent many times, each with a time of its own. */
function batchOfEvents(first: number): Buffer {
  const items = Array.from({ length: BATCH }, (_, at) => {
    const object = pod(first + at, 1);
    const { name, namespace } = object.metadata;
    return {
      level: 'RequestResponse',
      stage: 'ResponseComplete',
      requestURI: `/api/v1/namespaces/${namespace}/pods/${name}/status`,
      verb: 'patch',
      user: user(at),
      sourceIPs: [`192.0.2.${at % 40}`],
      userAgent: 'kubelet/v1.34.3 (linux/amd64)',
      objectRef: { resource: 'pods', namespace, name, apiVersion: 'v1', subresource: 'status' },
      responseStatus: { code: 200 },
      requestObject: { status: { conditions: object.status.conditions } },
      responseObject: object,
      stageTimestamp: TIME_MARK,
    };
  });
  return Buffer.from(JSON.stringify({ kind: 'EventList', apiVersion: 'audit.k8s.io/v1', metadata: {}, items }));
}

async function storedRequests(): Promise<number> {
  const keys = await servers.plain.getAll().prefix('/annals/~/request/').keys();
  return keys.reduce((sum, name) => sum + Number(name.split('-').at(-2)), 0);
}

{
  const batches = Array.from({ length: 25 }, (_, at) => batchOfEvents(at * BATCH));
  const { child, url } = await serveAnnals();
  const send = (at: number): Promise<void> => {
    const [body, time] = [Buffer.from(batches[at % batches.length]!), new Date().toISOString()];
    for (let mark = 0; (mark = body.indexOf(TIME_MARK, mark)) !== -1;) mark += body.write(time, mark);
    return post(`${url}/annals/audit/${SECRET}`, body);
  };
  await send(0);
  while ((await storedRequests()) < BATCH) await sleep(50);
  const total = BATCH * BATCHES;
  const took = await seconds(async () => {
    await inParallel(BATCHES, send, 2);
    while ((await storedRequests()) < total + BATCH) await sleep(50);
  });
  const megabytes = Number(/VmHWM:\s+(\d+)/.exec(await readFile(`/proc/${child.pid}/status`, 'utf8'))![1]) / 1000;
  const values = Object.values(await servers.plain.getAll().prefix('/annals/~/request/').buffers());
  const bytes = values.reduce((sum, value) => sum + value.length, 0) / total;
  console.log(
    `Audit events of ${figure(batches[0]!.length / BATCH / 1000)} KB, until all ${figure(total)} are stored:`,
  );
  console.log(`  ${figure(total / took)} a second, ${verdict(total / took, { atLeast: 5000 })}`);
  console.log(
    `  Peak memory ${figure(megabytes)} MB, ${verdict(megabytes, { atMost: 300 })}; ${figure(bytes)} bytes each in etcd`,
  );
  child.kill();
  await once(child, 'exit');
}

const reviews = Array.from({ length: REVIEWS_A_SECOND * REVIEW_SECONDS }, (_, id) => {
  const [oldObject, object] = [pod(id), pod(id, 1)];
  const { name, namespace } = object.metadata;
  const resource = { group: '', version: 'v1', resource: 'pods' };
  const review = {
    uid: `review-${id}`,
    resource,
    name,
    namespace,
    operation: 'UPDATE',
    userInfo: user(id),
    object,
    oldObject,
  };
  return Buffer.from(JSON.stringify({ kind: 'AdmissionReview', apiVersion: 'admission.k8s.io/v1', request: review }));
});

/** The milliseconds to each answer, in order of size. A review is sent on time, whether or not the last is answered. */
async function latencies(url: string): Promise<number[]> {
  const started = performance.now();
  const answers: Promise<number>[] = [];
  for (const [at, body] of reviews.entries()) {
    await sleep(Math.max(0, started + (at * 1000) / REVIEWS_A_SECOND - performance.now()));
    answers.push(seconds(() => post(`${url}/annals/admission/${SECRET}`, body)));
  }
  return (await Promise.all(answers)).map((took) => took * 1000).sort((a, b) => a - b);
}

const [ours, bare] = [await serveAnnals(), await serve('-e', BARE_WEBHOOK, cert, key)];
const results = await alternate({ ours: () => latencies(ours.url), bare: () => latencies(bare.url) });
const at = (share: number, rounds: number[][]): number[] =>
  rounds.map((sorted) => sorted[Math.floor(sorted.length * share)]!);
console.log(
  `Reviews of ${figure(reviews[0]!.length / 1000)} KB over TLS, ${REVIEWS_A_SECOND} a second, against a webhook that keeps nothing:`,
);
report('  p50', 'ms', at(0.5, results.ours), at(0.5, results.bare));
report('  p99', 'ms', at(0.99, results.ours), at(0.99, results.bare));
console.log(
  `  Our p99: ${spread(at(0.99, results.ours))} ms, ${verdict(median(at(0.99, results.ours)), { atMost: 5 })}`,
);
for (const { child } of [ours, bare]) child.kill();
agent.destroy();
await rm(directory, { recursive: true });
