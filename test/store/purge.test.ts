import { filter, generateKey } from 'annals';
import { expect } from 'vitest';
import { collect, test } from '../support/registry.ts';

const pod = (name: string, password: string, padding = '') => ({
  metadata: { name, labels: { app: name }, annotations: { padding } },
  spec: { containers: [{ name: 'main', env: [{ name: 'DB_PASSWORD', value: password }] }] },
});
const where = 'spec.containers.env.value=hunter2';
const exported = async (registry) => JSON.stringify(await collect(registry.history('*')));

test('a purge takes the values of a selection that meet a condition, from deleted records too', async ({
  registry,
}) => {
  const [gone, mended, running, elsewhere] = ['shop/web/web/a', 'shop/web/web/b', 'shop/-/-/c', 'blog/-/-/d'].map(
    (path) => `pod/${path}`,
  );
  const { rev: early } = await registry.put(gone, pod('a', 'harmless'));
  await registry.put(gone, pod('a', 'hunter2', 'x'.repeat(300_000)));
  await registry.delete(gone);
  await registry.put(mended, pod('b', 'hunter2'));
  await registry.put(mended, pod('b', 'rotated'));
  await registry.put(running, pod('c', 'hunter2'));
  for (const password of ['hunter2', 'rotated']) await registry.put(elsewhere, pod('d', password));
  const before = await exported(registry);

  const preview = await registry.purge(filter.inNamespace('shop'), { where, dryRun: true });
  expect(preview).toMatchObject({ dryRun: true, purged: 2, currentKept: true });
  expect(preview.records).toEqual([
    { key: running, purged: 0, currentKept: true, unreadable: 0 },
    { key: gone, purged: 1, currentKept: false, unreadable: 0 },
    { key: mended, purged: 1, currentKept: false, unreadable: 0 },
  ]);
  expect(await exported(registry)).toBe(before);

  expect(await registry.purge(filter.inNamespace('shop'), { where })).toEqual({ ...preview, dryRun: false });
  const events = await collect(registry.history('pod/shop/web'));
  expect(JSON.stringify(events)).not.toContain('hunter2');
  expect(events.at(-1)).toMatchObject({ type: 'gap', paths: [gone, mended] });
  expect((await registry.get(gone, { rev: early }))?.value).toEqual(pod('a', 'harmless'));
  expect((await registry.get(running))?.value).toEqual(pod('c', 'hunter2'));
  expect((await registry.purge('pod', { labels: 'app=d' })).records).toMatchObject([{ key: elsewhere, purged: 1 }]);
  expect((await registry.verify()).problems).toEqual([]);
});

test('a purge says which values it could not put its condition to', async ({ registry, open }) => {
  const keyed = await open({ keyring: generateKey() });
  for (const value of [{ a: 1 }, { a: 2 }]) await keyed.put('test/sealed', value, { encrypt: true });
  expect((await registry.purge('test', { where: 'a=1' })).records).toMatchObject([{ purged: 0, unreadable: 2 }]);
  expect((await keyed.purge('test', { where: 'a=1' })).records).toMatchObject([{ purged: 1, unreadable: 0 }]);
});

test('a purge of many records leaves one short gap', async ({ registry }) => {
  await Promise.all(
    Array.from({ length: 1200 }, (_, at) => registry.put(`pod/shop/web/web/p${at}`, pod('p', 'hunter2'))),
  );
  await registry.deleteAll('pod');
  expect(await registry.purge('pod/shop')).toMatchObject({ key: 'pod/shop', purged: 1200, currentKept: false });
  expect(await exported(registry)).not.toContain('hunter2');
  expect((await collect(registry.history('pod/shop/web/web/p7'))).at(-1)).toMatchObject({
    paths: ['pod/shop/web/web'],
  });
});
