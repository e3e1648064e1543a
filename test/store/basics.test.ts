import { collection, defineCollection, filter, key } from 'annals';
import { expect } from 'vitest';
import * as z from 'zod';
import { brief, collect, compact, record, test } from '../support/registry.ts';

const flags = defineCollection('flag', { segments: ['namespace', 'name'], schema: z.object({ on: z.boolean() }) });
const [a, b, c] = ['a', 'b', 'c'].map((name) => collection.test.key(name));

test('a record is written, read, updated and deleted', async ({ registry }) => {
  const flag = flags.key('shop', 'cart');
  expect(await registry.get(flag)).toBeUndefined();
  const created = await registry.create(flag, { on: true }, { reason: 'trial' });
  expect(created).toMatchObject({ key: 'flag/shop/cart', value: { on: true }, actor: 'tester', reason: 'trial' });
  expect(await registry.get(flag)).toEqual(created);
  await expect(registry.create(flag, { on: true })).rejects.toMatchObject({ code: 'ALREADY_EXISTS' });
  const updated = await registry.update(flag, ({ on }) => ({ on: !on }));
  expect(updated).toMatchObject({ value: { on: false }, createRev: created.rev });
  await expect(registry.put(flag, { on: true }, { rev: created.rev })).rejects.toMatchObject({
    code: 'CONFLICT',
    actual: updated.rev,
  });
  expect(await registry.get('flag/shop/cart', { rev: created.rev })).toEqual(created);
  await registry.delete(flag);
  await expect(registry.delete(flag)).rejects.toMatchObject({ code: 'NOT_FOUND' });
  expect(await registry.delete(flag, { force: true })).toBeUndefined();
});

test('a list, then a watch from its cursor, miss nothing', async ({ registry }) => {
  await registry.put(key.pod('shop', 'web', 'web', 'one'), { metadata: { name: 'one' } });
  await registry.put(key.pod('shop-2', 'web', 'web', 'other'), { metadata: { name: 'other' } });
  const { items, cursor } = await registry.list(filter.pod.byNamespace('shop'));
  expect(items.map(({ value }) => value.metadata.name)).toEqual(['one']);
  await registry.delete(items[0].key, { reason: 'done' });
  const events = await record(registry.watch(collection.pod, { after: cursor }));
  await expect.poll(() => events).toMatchObject([{ type: 'delete', name: 'one', reason: 'done', cause: 'write' }]);
});

test('history looks the same live, unsealed, after a compaction and sealed', async ({ registry, etcd }) => {
  const live = await record(registry.watch(collection.test, { initial: true }));
  await Promise.all([registry.put(a, 1), registry.put(b, 1), registry.put(a, 2)]);
  await registry.transaction(async (tx) => {
    tx.put(c, (await tx.get(a))?.value);
    tx.delete(b);
  });
  const expected = ['create test/a', 'create test/b', 'update test/a', 'delete test/b', 'create test/c'];
  await expect.poll(() => brief(live)).toEqual(['synced', ...expected]);
  expect(await collect(registry.history(collection.test))).toEqual(live.slice(1));
  await compact(etcd);
  expect(await collect(registry.history(collection.test))).toEqual(live.slice(1));
  await registry.journal.flush();
  expect(await registry.journal.status()).toMatchObject({ unsealed: 0, changes: 5 });
  expect(await collect(registry.history(collection.test, { reverse: true }))).toEqual(live.slice(1).reverse());
  expect((await registry.list('test', { rev: live[1].rev })).items.map(({ value }) => value)).toEqual([1, 1]);
});

test('a keeper seals writes, expiries and outside edits, and trims them', async ({ open, etcd, prefix }) => {
  const registry = await open({ keeper: true });
  await Promise.all(
    Array.from({ length: 3000 }, (_, n) => registry.put(collection.test.key(`k${n % 500}`), 'x'.repeat(999))),
  );
  const { rev } = await registry.put(a, 'x'.repeat(2_000_000), { ttl: 1 });
  await etcd.etcdctl('put', `${prefix}/test/b`, '5');
  await expect.poll(async () => (await registry.journal.status()).changes).toBe(3003);
  await compact(etcd);
  const events = await collect(registry.history(collection.test, { since: rev }));
  expect(new Set(events.map((event) => event.cause))).toEqual(new Set(['expiry', 'outside']));
  expect((await registry.get(a, { rev }))?.value).toHaveLength(2_000_000);
  await registry.journal.trim(rev);
  await expect(registry.get(a, { rev: rev - 1 })).rejects.toMatchObject({ code: 'HISTORY_GONE', oldest: rev });
  expect((await registry.list('test', { rev })).items).toHaveLength(501);
});

test('a lock is held by one at a time, and its fence ends with it', async ({ registry, open }) => {
  const lead = key.process('scheduler', 'host', 1, true);
  const first = await registry.campaign(lead);
  const second = (await open()).campaign(lead);
  await registry.put(a, 1, { fence: first.fence });
  await first.resign();
  expect((await second).fence.token).toBeGreaterThan(first.fence.token);
  await expect(registry.put(a, 2, { fence: first.fence })).rejects.toMatchObject({ code: 'FENCED' });
});

test("reading backwards from a dead mirror's gap marker skips no change", async ({ registry }) => {
  const path = 'config/shop/a';
  await registry.notes.set('mirror/state/config', { state: 'synced', since: new Date().toISOString() });
  await registry.put(path, { metadata: { name: 'a' } });
  const [gap] = await collect(registry.history(path, { reverse: true }));
  expect(gap.type).toBe('gap');
  expect(brief(await collect(registry.history(path, { reverse: true, after: gap.cursor })))).toEqual([
    `create ${path}`,
  ]);
});
