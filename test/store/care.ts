import { Readable } from 'node:stream';
import { connect, defineCollection, key, type Registry } from 'annals';
import * as z from 'zod';
import { stageChunks } from '../../src/store/core/codec/chunks.ts';
import { chunkedBody, envelopeBytes, openingOf, setTime } from '../../src/store/core/codec/envelope.ts';
import { under } from '../../src/store/core/etcd/types.ts';

/** Guards nothing: it encrypts only test data. */
export const keyring = Buffer.alloc(32, 'annals test data').toString('base64');

const flags = defineCollection('flag', { segments: ['name'], schema: z.object({ on: z.boolean() }) });

/** Reads and writes a registry's etcd keys directly, by their names under the prefix. */
export function rawOf(registry: Registry) {
  const { etcd } = registry.engine;
  const keyOf = (name: string) => `${registry.prefix}/${name}`;
  return {
    async list(folder = '') {
      const kvs = (await Readable.from(etcd.pages(under(keyOf(folder)), {})).toArray()).flat();
      return kvs.map((kv) => ({ ...kv, name: kv.key.slice(keyOf('').length) }));
    },
    put: (name: string, value: string | Buffer) =>
      etcd.txn({ success: [{ put: keyOf(name), value: Buffer.from(value) }] }),
    delete: (name: string) => etcd.txn({ success: [{ delete: keyOf(name) }] }),
  };
}

/** Writes some of everything: encrypted, chunked, TTL, aliased, outside, purged, trimmed, sealed and unsealed data. */
export async function populate(registry: Registry) {
  const raw = rawOf(registry);
  await registry.put('test/kept', 'from before the horizon');
  await registry.put('test/trimmed', 1);
  await registry.put(flags.key('cart'), { on: false }, { reason: 'trial' });
  await registry.journal.trim((await registry.delete('test/trimmed'))!.rev);

  await registry.put(flags.key('cart'), { on: true }, { actor: 'release-job' });
  await registry.put('test/secret', { password: 'first' }, { encrypt: true });
  await registry.put('test/purged', 'regretted');
  await registry.put('test/purged', 'harmless');
  await registry.purge('test/purged');
  await registry.transaction((tx) => {
    const pod = { metadata: { name: 'web-1', namespace: 'shop' } };
    const home = key.pod('shop', 'web', 'web', 'web-1');
    tx.put(home, pod, { origin: { owner: 'mirror', cause: 'mirror' } });
    tx.put(key.pod('shop', 'front', 'web', 'web-1'), pod, { origin: { owner: 'mirror', aliasOf: home.path } });
  });
  // Stored as a writer stores a value of over 256 KiB, which would make the fixtures large.
  const { etcd, layout } = registry.engine;
  const chunks = await stageChunks(etcd, layout, Buffer.from('{"value":"in chunks"}'));
  const envelope = envelopeBytes(openingOf({ actor: 'stager' }), chunkedBody(chunks));
  setTime(envelope, new Date().toISOString());
  await raw.put('test/large', envelope);
  await raw.put('test/bare', '{ "from": "etcdctl" }');
  await raw.put('test/broken', Buffer.of(0xff, 0));
  await registry.put('test/session', 'größe 🕰', { ttl: 86_400 });
  await registry.put('test/deleted', 1);
  await registry.notes.set('bookmark', { page: 7 });
  await registry.journal.flush();

  await registry.put('test/secret', { password: 'second' }, { encrypt: true });
  await registry.delete('test/deleted', { reason: 'done with' });
}

/** All that readers can learn: the history, and the state at each revision of it. */
export async function observe(registry: Registry) {
  const { oldest } = await registry.journal.status();
  const history = await Readable.from(registry.history('', { since: oldest.rev })).toArray();
  const states = {};
  for (const rev of new Set([oldest.rev, ...history.map((event) => event.rev)])) {
    const { items, invalid, cursor } = await registry.list('', { rev, aliases: true });
    states[rev] = { items, invalid: invalid.map((record) => [record.key, record.rev, record.code]), cursor };
  }
  const { items } = await registry.list('', { aliases: true });
  const collections = (await registry.collections()).filter(({ builtIn }) => !builtIn);
  const seen = { history, states, items, oldest, collections, note: await registry.notes.get('bookmark') };
  // Why a record cannot be read is prose, which may change.
  return JSON.parse(JSON.stringify(seen, (name, value) => (name === 'error' ? undefined : value)));
}

export function connectTo({ endpoints }, options = {}) {
  return connect({ endpoints, keeper: false, connectTimeout: 20_000, ...options });
}
