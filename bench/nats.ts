// NATS KV with history is what a user would pick instead of Annals. Both sides turn each value into JSON and back.
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type KV, Kvm } from '@nats-io/kv';
import { connect } from '@nats-io/transport-node';
import { freePorts, isListening, LOOPBACK } from '../src/local/system/ports.ts';
import { ServerProcess } from '../src/local/system/server-process.ts';
import { item, items } from './data.ts';
import { alternate, check, drain, inParallel, report, rig, seconds } from './harness.ts';

const KEYS = 20_000;
const LONE_WRITES = 3000;
/** The most versions of a key that NATS KV can keep. */
const HISTORY = 64;

interface Nats extends AsyncDisposable {
  bucket: KV;
  version: string;
}

/** Starts a server with a bucket on disk. Unless it `syncs` each write, it does so every two minutes. */
async function startNats({ syncs }: { syncs: boolean }): Promise<Nats> {
  const directory = await mkdtemp(join(tmpdir(), 'annals-nats-'));
  const [port] = (await freePorts(1)) as [number];
  const jetstream = { store_dir: directory, sync_interval: syncs ? 'always' : undefined };
  const settings = join(directory, 'nats.conf');
  await writeFile(settings, JSON.stringify({ host: LOOPBACK, port, jetstream }));
  const server = new ServerProcess(process.env.BENCH_NATS_SERVER ?? 'nats-server', ['--config', settings]);
  const remove = (): Promise<void> => server.stop().then(() => rm(directory, { recursive: true }));
  await server
    .waitUntil(() => isListening(port))
    .catch(async (cause: unknown) => {
      await remove();
      throw new Error('This benchmark needs nats-server 2.10 or later, on PATH or in BENCH_NATS_SERVER.', { cause });
    });
  const client = await connect({ servers: `${LOOPBACK}:${port}` });
  const bucket = await new Kvm(client).create('items', { history: HISTORY });
  return { bucket, version: client.info!.version, [Symbol.asyncDispose]: () => client.close().then(remove) };
}

export async function nats(): Promise<void> {
  await using synced = await startNats({ syncs: true });
  await using unsynced = await startNats({ syncs: false });
  await using servers = await rig();
  const { registry } = servers;
  console.log(`NATS ${synced.version}`);
  const values = Array.from({ length: KEYS }, (_, id) => item(id));
  const keys = values.map((_, id) => items.key(`k${id}`));
  const rate = async (count: number, work: () => Promise<unknown>) => count / (await seconds(work));

  /** The round that warms up creates the keys. Each later round gives every key another value. */
  const overwrite = (count: number, callers?: number) => {
    const valueOf = (id: number, round: number) => values[(id + round) % count]!;
    const theirs = (bucket: KV, round: number) =>
      rate(count, () => inParallel(count, (id) => bucket.put(`k${id}`, JSON.stringify(valueOf(id, round))), callers));
    return alternate({
      annals: (round) =>
        rate(count, () =>
          inParallel(count, (id) => registry.put(keys[id]!, valueOf(id, round)), callers).then(() => drain(registry)),
        ),
      synced: (round) => theirs(synced.bucket, round),
      unsynced: (round) => theirs(unsynced.bucket, round),
    });
  };
  const many = await overwrite(KEYS);
  report('Overwrites, 256 callers, 1 KiB, NATS syncing each', 'a second', many.annals, many.synced, { atLeast: 6 });
  report('  NATS at its default, which does not sync', 'a second', many.annals, many.unsynced, { atLeast: 1.2 });
  const lone = await overwrite(LONE_WRITES, 1);
  report('One write at a time, NATS syncing each', 'a second', lone.annals, lone.synced);
  report('  NATS at its default', 'a second', lone.annals, lone.unsynced);

  await inParallel(KEYS, (id) => registry.put(keys[id]!, values[id]!));
  await inParallel(KEYS, (id) => unsynced.bucket.put(`k${id}`, JSON.stringify(values[id])));
  await drain(registry);
  const readAll = (read: (id: number) => Promise<number>) =>
    rate(KEYS, () => inParallel(KEYS, async (id) => check((await read(id)) === id, 'a get was wrong')));
  const gets = await alternate({
    annals: () => readAll(async (id) => (await registry.get(keys[id]!))!.value.id),
    baseline: () => readAll(async (id) => (await unsynced.bucket.get(`k${id}`))!.json<{ id: number }>().id),
  });
  report('Gets, 256 callers, 1 KiB', 'a second', gets.annals, gets.baseline, { atLeast: 2.8 });
}
