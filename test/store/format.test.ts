import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { importRegistry } from 'annals';
import { startEtcd } from 'annals/testing';
import { expect } from 'vitest';
import { grantLease } from '../../src/store/etcd/leases.ts';
import { compact, test } from '../support/registry.ts';
import { connectTo, keyring, observe, rawOf } from './care.ts';

// If these tests fail, users' data can no longer be read. Mend the code, not the fixtures.
const fixture = (name: string) => fileURLToPath(new URL(`../fixtures/format-1/${name}`, import.meta.url));
const expected = JSON.parse(await readFile(fixture('expected.json'), 'utf8'));

/** Reads as it did when it was written, and goes on working. Later versions may add fields. */
async function expectWhole(registry) {
  expect(await observe(registry)).toMatchObject(expected);
  expect(await registry.get('test/secret')).toMatchObject({ value: { password: 'second' }, encrypted: true });
  expect(await registry.get('test/large')).toMatchObject({ value: 'in chunks' });
  expect(await registry.get('test/session')).toMatchObject({ ttl: 86_400 });
  expect(await registry.get('pod/shop/front/web/web-1')).toMatchObject({ aliasOf: 'pod/shop/web/web/web-1' });
  await expect(registry.get('test/trimmed', { rev: expected.oldest.rev - 1 })).rejects.toMatchObject({
    code: 'HISTORY_GONE',
  });
  expect(await registry.verify()).toMatchObject({ ok: true });
  await registry.journal.trim((await registry.put('flag/cart', { on: false })).rev);
  expect(await registry.verify()).toMatchObject({ ok: true });
}

test('an export of format 1 can be imported', async ({ etcd, prefix, open }) => {
  await importRegistry(fixture('export.jsonl'), { endpoints: etcd.endpoints, prefix, connectTimeout: 20_000 });
  await expectWhole(await open({ keyring }));
});

test('a raw dump of format 1 can be opened', async () => {
  const lines = (await readFile(fixture('dump.jsonl'), 'utf8')).trimEnd().split('\n');
  const dump = lines.map((line) => JSON.parse(line));
  const folders = new Set(dump.map(({ key }) => /~\/(\w+)\//.exec(key)?.[1]));
  expect([...folders]).toEqual(expect.arrayContaining(['collection', 'outbox', 'segment', 'summary', 'value']));

  // A fresh etcd is taken through the same revisions, so that each key is created and last written when it was.
  await using etcd = await startEtcd();
  await using loader = await connectTo(etcd, { prefix: '/loader' });
  const client = loader.engine.context.etcd;
  const lease = await grantLease(client, 86_400);
  for (let rev = 2; rev <= Math.max(...dump.map((kv) => kv.rev)); rev++) {
    const puts = dump
      .filter((kv) => kv.rev === rev || kv.createRev === rev)
      .map(({ key, base64, leased }) => ({
        put: key,
        value: Buffer.from(base64, 'base64'),
        lease: leased ? lease : '',
      }));
    expect((await client.txn({ success: [...puts, { put: 'filler', value: Buffer.alloc(0) }] })).rev).toBe(rev);
  }
  await compact(etcd);

  await using registry = await connectTo(etcd, { keyring });
  await expectWhole(registry);
});

test('a newer format is refused, and left as it is', async ({ registry, open, etcd, prefix }) => {
  await registry.put('test/a', 1);
  const raw = rawOf(registry);
  await raw.put('~/format', '{"version":2,"offset":0}');
  const before = await raw.list();
  const refusal = { code: 'UNSUPPORTED_FORMAT', message: expect.stringContaining('Upgrade Annals') };
  await expect(open()).rejects.toMatchObject(refusal);
  await expect(registry.put('test/a', 2)).rejects.toMatchObject(refusal);
  await expect(registry.verify({ repair: true })).rejects.toMatchObject(refusal);
  await expect(importRegistry(fixture('export.jsonl'), { endpoints: etcd.endpoints, prefix })).rejects.toMatchObject(
    refusal,
  );
  expect(await raw.list()).toEqual(before);
});
