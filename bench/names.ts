// What it costs a reader that every change has a user: the same history, with its requests and without.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect, isChange, type Registry, type WriteRequest } from 'annals';
import { pod, podKey } from './data.ts';
import { alternate, check, report, rig, seconds } from './harness.ts';

const PODS = Number(process.env.BENCH_NAMES_PODS ?? 5000);
const [VERSIONS, TOGETHER] = [20, 50];

/** Stores changes of pods as the mirror does, and gives the request behind each. */
async function fill(registry: Registry): Promise<WriteRequest[]> {
  const requests: WriteRequest[] = [];
  for (let first = 0; first < PODS * VERSIONS; first += TOGETHER) {
    const now = Date.now();
    await registry.transaction((tx) => {
      for (let index = first; index < first + TOGETHER; index++) {
        const [id, version] = [index % PODS, Math.floor(index / PODS)];
        const value = pod(id, version);
        const { uid, namespace, name, resourceVersion: to } = value.metadata;
        const evidence = {
          verb: 'update',
          uid,
          from: String(Number(to) - 100_003),
          to,
          digest: 'abc',
          part: 'status',
        } as const;
        tx.put(podKey(id).path, value, { origin: { owner: 'mirror', cause: 'mirror', evidence } });
        const user = {
          name: `system:node:node-${id % 100}`,
          groups: ['system:nodes'],
          agent: 'kubelet',
          address: '192.0.2.1',
        };
        const subject = `pod/${namespace}/*/*/${name}`;
        requests.push({
          subject,
          began: now - 5,
          ended: now,
          source: 'audit',
          verb: 'update',
          part: 'status',
          uid,
          to,
          user,
        });
      }
    });
  }
  return requests;
}

export async function names(): Promise<void> {
  await using servers = await rig(1, { keeper: false });
  const { endpoints } = servers.etcd;
  const directory = await mkdtemp(join(tmpdir(), 'annals-bench-'));
  await using named = await connect({ endpoints, prefix: '/named', keeper: false, timeout: 60_000 });
  await using plain = await connect({ endpoints, prefix: '/plain', keeper: false, timeout: 60_000 });
  await named.internals.requests.add(await fill(named));
  await fill(plain);
  await Promise.all([named.journal.flush(), plain.journal.flush()]);

  /** Each read has a new connection, so that nothing is cached. */
  async function read(prefix: string, path: string, expected: number): Promise<number> {
    await using registry = await connect({ endpoints, prefix, readOnly: true });
    let [changes, users] = [0, 0];
    const took = await seconds(async () => {
      for await (const event of registry.history(path)) {
        changes += Number(isChange(event));
        users += Number(isChange(event) && event.user?.match === 'exact');
      }
    });
    check(changes === expected && users === (prefix === '/named' ? expected : 0), 'changes or users are missing');
    return took * 1000;
  }

  async function compare(place: string): Promise<void> {
    const reads = { 'all pods': ['pod', PODS * VERSIONS], 'one pod': [podKey(7).path, VERSIONS] } as const;
    for (const [name, [path, count]] of Object.entries(reads)) {
      const results = await alternate({
        named: () => read('/named', path, count),
        plain: () => read('/plain', path, count),
      });
      report(`History of ${name} from ${place}, with users and without`, 'ms', results.named, results.plain, {
        atMost: 1.33,
      });
    }
  }

  await compare('etcd');
  for (const registry of [named, plain]) {
    await registry.journal.setRetention({ maxBytes: 1 });
    await registry.journal.setArchive(join(directory, registry.prefix));
  }
  await compare('the archive');
  await rm(directory, { recursive: true });
}
