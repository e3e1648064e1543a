import { cp, readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { importRegistry, recoverRegistry } from 'annals';
import { startEtcd } from 'annals/testing';
import { expect } from 'vitest';
import { grantLease } from '../../src/store/core/etcd/leases.ts';
import { compact, type Etcd } from '../support/registry.ts';
import { moveToArchive, test } from './archive/support.ts';
import { connectTo, keyring, observe, rawOf } from './care.ts';

// If these tests fail, users' data can no longer be read. Mend the code, not the fixtures.
const fixture = (name: string, format = 1) =>
  fileURLToPath(new URL(`../fixtures/format-${format}/${name}`, import.meta.url));
const answersOf = async (format: number) => JSON.parse(await readFile(fixture('expected.json', format), 'utf8'));
const firstAnswers = await answersOf(1);

/** Reads as it did when it was written, and goes on working. Later versions may add fields. */
async function expectWhole(registry, expected = firstAnswers) {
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

/** Takes a fresh etcd through a dump's revisions, so that each key is created and last written when it was. */
async function load(etcd: Etcd, path: string, change = (_key: string, value: Buffer) => value) {
  const dump = (await readFile(path, 'utf8'))
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  await using loader = await connectTo(etcd, { prefix: '/loader' });
  const client = loader.engine.etcd;
  const lease = await grantLease(client, 86_400);
  for (let rev = 2; rev <= Math.max(...dump.map((kv) => kv.rev)); rev++) {
    const puts = dump
      .filter((kv) => kv.rev === rev || kv.createRev === rev)
      .map(({ key, base64, leased }) => ({
        put: key,
        value: change(key, Buffer.from(base64, 'base64')),
        lease: leased ? lease : '',
      }));
    expect((await client.txn({ success: [...puts, { put: 'filler', value: Buffer.alloc(0) }] })).rev).toBe(rev);
  }
  await compact(etcd);
  return dump;
}

test('a raw dump of format 1 can be opened', async () => {
  await using etcd = await startEtcd();
  const folders = new Set((await load(etcd, fixture('dump.jsonl'))).map(({ key }) => /~\/(\w+)\//.exec(key)?.[1]));
  expect([...folders]).toEqual(expect.arrayContaining(['collection', 'outbox', 'segment', 'summary', 'value']));
  await using registry = await connectTo(etcd, { keyring });
  await expectWhole(registry);
});

test('a registry of format 1 keeps all its history when it gets an archive', async ({ directory }) => {
  await using etcd = await startEtcd();
  await load(etcd, fixture('dump.jsonl'));
  await using registry = await connectTo(etcd, { keyring });
  // The fixtures grow older than any default, and their history must not be dropped for that.
  await registry.journal.setRetention({ maxAge: 1e10 });
  await registry.journal.setArchive(directory);
  await moveToArchive(registry, etcd);
  expect(await registry.journal.status()).toMatchObject({ changes: 0 });
  await expectWhole(registry);
});

test('a raw dump of format 2 can be opened with its archive', async ({ directory }) => {
  await cp(fixture('archive', 2), directory, { recursive: true });
  await using etcd = await startEtcd();
  await load(etcd, fixture('dump.jsonl', 2), (key, value) =>
    key.endsWith('/~/archive')
      ? Buffer.from(JSON.stringify({ ...JSON.parse(String(value)), location: directory }))
      : value,
  );
  await using registry = await connectTo(etcd, { keyring });
  await expectWhole(registry, await answersOf(2));
});

test('an archive of format 2 can be recovered', async ({ etcd, prefix, open, directory }) => {
  await cp(fixture('archive', 2), directory, { recursive: true });
  await recoverRegistry(directory, { endpoints: etcd.endpoints, prefix, connectTimeout: 20_000 });
  await expectWhole(await open({ keyring }), await answersOf(2));
});

test('a newer format is refused, and left as it is', async ({ registry, open, etcd, prefix }) => {
  await registry.put('test/a', 1);
  const raw = rawOf(registry);
  await raw.put('~/format', '{"version":3,"offset":0}');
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
