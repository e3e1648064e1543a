import { inspect } from 'node:util';
import { collection, defineCollection, generateKey, key } from 'annals';
import { expect } from 'vitest';
import * as z from 'zod';
import { decompress } from '../../src/store/journal/format/frame.ts';
import { collect, compact, record } from '../support/registry.ts';
import { codeOf, test } from './faults.ts';

const PASSWORD = 'correct-horse-battery-staple';
const [oldKey, newKey] = [generateKey(), generateKey()];
const schema = z.object({ password: z.string(), pin: z.number().optional() });
const logins = defineCollection('login', { segments: ['name'], schema, encrypted: true });
const login = logins.key('db');
const secret = { metadata: { name: 'db' }, data: { password: PASSWORD } };

/** Every value under the prefix, and the content of those that are compressed as an outbox entry or a segment is. */
async function storedText(etcd, prefix) {
  const { kvs } = JSON.parse(await etcd.etcdctl('get', '--prefix', `${prefix}/`, '-w', 'json'));
  const values: Buffer[] = kvs.map(({ value = '' }) => Buffer.from(value, 'base64'));
  const opened = values.flatMap((bytes) =>
    [1, 4 + Buffer.concat([bytes], 4).readUInt32BE()].map((start) => decompress(bytes.subarray(start)).catch(() => '')),
  );
  return [...values, ...(await Promise.all(opened))].join('\n');
}

test('values are encrypted in state, outbox, chunks and segments', async ({ open, registry, etcd, prefix }) => {
  const holder = await open({ keyring: oldKey });
  const written: [any, any][] = [
    [collection.secret.key('shop', 'db'), secret],
    [collection.manifest.secret.key('db'), secret],
    [login, { password: PASSWORD }],
    [logins.key('large'), { password: PASSWORD.repeat(10_000) }],
  ];
  for (const [target, value] of written) await holder.put(target, value);
  // A program that has only the path must encrypt too.
  await (await open({ keyring: oldKey })).put('login/db', { password: `${PASSWORD}!` });
  await holder.put(key.namespace('control'), { metadata: { name: 'written-in-the-clear' } });
  await holder.delete(key.namespace('control'));
  const unsealed = await storedText(etcd, prefix);
  await registry.journal.flush();
  await compact(etcd);
  for (const text of [unsealed, await storedText(etcd, prefix)]) {
    expect(text.includes('written-in-the-clear')).toBe(true);
    expect(text.includes(PASSWORD)).toBe(false);
  }
  expect((await collect(holder.history(''))).slice(0, 4)).toMatchObject(
    written.map(([, value]) => ({ value, encrypted: true })),
  );
});

test('with no key a secret is refused, or named as unreadable, and can still be deleted', async ({
  open,
  registry,
}) => {
  const refusal = { code: 'NO_KEY', message: expect.stringContaining('annals keygen') };
  await expect(registry.put(collection.secret.key('shop', 'db'), secret)).rejects.toMatchObject(refusal);
  await expect(registry.transaction((tx) => tx.put(login, { password: PASSWORD }))).rejects.toMatchObject(refusal);
  await (await open({ keyring: oldKey })).put(login, { password: PASSWORD });
  expect(await codeOf(registry.get(login))).toBe('NO_KEY');
  expect(await registry.list(logins)).toMatchObject({ items: [], invalid: [{ key: 'login/db', code: 'NO_KEY' }] });
  expect(await codeOf(registry.delete(login))).toBe('ok');
});

test("only an owner's withheld Secret goes unencrypted", async ({ open, registry }) => {
  await (await open({ keyring: oldKey })).put(login, { password: PASSWORD });
  const plain = defineCollection('login', { segments: ['name'], schema });
  expect(await codeOf(registry.put(plain.key('db'), { password: PASSWORD }))).toBe('CONFLICT');
  const [target, withheld] = [collection.secret.key('shop', 'db'), { metadata: { name: 'db' } }];
  expect(await codeOf(registry.put(target, secret, { encrypt: false }))).toBe('INVALID');
  await registry.put(target, withheld, { encrypt: false, origin: { owner: 'mirror' } });
  expect((await registry.get(target))?.value).toEqual(withheld);
});

test('a ciphertext opens only unaltered, and at its own path', async ({ open, etcd, prefix }) => {
  const registry = await open({ keyring: oldKey });
  await registry.put(login, { password: PASSWORD });
  const stored = JSON.parse(await etcd.etcdctl('get', `${prefix}/login/db`, '--print-value-only'));
  await etcd.etcdctl('put', `${prefix}/login/copy`, JSON.stringify(stored));
  const data = Buffer.from(stored.encrypted.data, 'base64');
  data[20] ^= 1;
  stored.encrypted.data = data.toString('base64');
  await etcd.etcdctl('put', `${prefix}/login/db`, JSON.stringify(stored));
  expect(await registry.list(logins)).toMatchObject({ items: [], invalid: [{ code: 'CORRUPT' }, { code: 'CORRUPT' }] });
});

test('keys rotate: the first encrypts, all decrypt, and only history needs the old one', async ({ open }) => {
  await (await open({ keyring: oldKey })).put(login, { password: PASSWORD });
  const [both, onlyNew] = [await open({ keyring: `${newKey},${oldKey}` }), await open({ keyring: [newKey] })];
  expect(await codeOf(onlyNew.get(login))).toBe('NO_KEY');
  for await (const entry of both.scan(logins)) await both.update(entry.key, (value) => value);
  expect((await onlyNew.get(login))?.value).toEqual({ password: PASSWORD });
  expect(await collect(both.history(login))).toMatchObject([{ type: 'create' }, { type: 'update' }]);
  expect(await collect(onlyNew.history(login))).toMatchObject([
    { type: 'invalid', code: 'NO_KEY' },
    { type: 'update' },
  ]);
});

test('values reach neither logs nor errors', async ({ openProxied, proxy, etcd, prefix }) => {
  const said: unknown[] = [];
  const log = (...facts) => void said.push(facts);
  const registry: any = await openProxied({
    keyring: oldKey,
    timeout: 3000,
    logger: { debug: log, info: log, warn: log, error: log },
  });
  await registry.put(login, { password: PASSWORD });
  await etcd.etcdctl('put', `${prefix}/login/broken`, `{"password": ${PASSWORD}`);
  await etcd.etcdctl('put', `${prefix}/login/unfit`, JSON.stringify({ password: '', pin: PASSWORD }));
  const upgrades = { 2: (value) => JSON.parse(value.password) };
  const next = defineCollection('login', { segments: ['name'], schema, encrypted: true, version: 2, upgrades });
  const parsing = logins.withSchema(z.object({ password: z.string().refine((text) => JSON.parse(text)) }));
  const markers = await record(registry.watch(next, { initial: true }));
  await expect.poll(() => markers).toHaveLength(4);
  said.push(markers, (await registry.list(next)).invalid);
  const fails = async (call) =>
    said.push(
      await call.then(
        () => expect.unreachable(),
        (error) => error,
      ),
    );
  await fails(registry.get(logins.key('broken')));
  await fails(registry.get(logins.key('unfit')));
  await fails(registry.get(next.key('db')));
  await fails(registry.put(login, { password: PASSWORD, pin: PASSWORD }));
  await fails(registry.put(login, { password: PASSWORD, pin: 1n }));
  await fails(registry.put(parsing.key('db'), { password: PASSWORD }));
  await fails(registry.put(login, { password: PASSWORD.repeat(200_000) }));
  await fails(registry.create(login, { password: PASSWORD }));
  proxy.stall();
  await fails(registry.put(collection.test.key('a'), PASSWORD));
  proxy.resume();
  const text = inspect(said, { depth: null, maxStringLength: null });
  expect(text).toContain('Lost the connection');
  expect(text).not.toContain(PASSWORD.slice(0, 8));
  expect(text).not.toContain(oldKey);
});
