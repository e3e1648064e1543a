import { collection, defineCollection, key } from 'annals';
import { expect } from 'vitest';
import { z } from 'zod';
import { brief, collect, record, test } from '../support/registry.ts';

const v1 = defineCollection('flag', { segments: ['name'], schema: z.object({ on: z.boolean() }) });
const v3 = defineCollection('flag', {
  segments: ['name'],
  schema: z.object({ percent: z.number().max(100), owner: z.string() }),
  version: 3,
  upgrades: { 2: (old) => ({ percent: old.on ? 100 : 0 }), 3: (old) => ({ ...old, owner: 'nobody' }) },
});
const [off, on] = [0, 100].map((percent) => ({ percent, owner: 'nobody' }));

test('upgrades apply to state, history, watches, views and queries', async ({ open }) => {
  const [old, registry] = [await open(), await open()];
  const first = await old.put(v1.key('a'), { on: false });
  const events = await record(registry.watch(v3, { initial: true }));
  await old.put(v1.key('a'), { on: true });

  expect((await registry.get(v3.key('a')))?.value).toEqual(on);
  expect((await registry.get(v3.key('a'), { rev: first.rev }))?.value).toEqual(off);
  expect((await registry.list(v3, { where: 'percent=100' })).items).toMatchObject([{ value: on }]);
  expect((await registry.view(v3)).get('flag/a')?.value).toEqual(on);
  await expect.poll(() => events).toMatchObject([{ value: off }, { type: 'synced' }, { previous: off, value: on }]);

  await registry.update(v3.key('a'), (flag) => ({ ...flag, percent: flag.percent / 2 }));
  await registry.journal.flush();
  expect(await collect(registry.history(v3))).toMatchObject([
    { value: off },
    { previous: off, value: on },
    { previous: on, value: { percent: 50 } },
  ]);
  expect(await registry.collections()).toContainEqual(expect.objectContaining({ root: 'flag', version: 3 }));
});

test('two versions watched in one process each get their own shape', async ({ registry }) => {
  const streams = [await record(registry.watch(v1)), await record(registry.watch(v3))];
  await registry.put(v1.key('a'), { on: true });
  await expect.poll(() => streams.map(([event]) => event?.value)).toEqual([{ on: true }, on]);
});

test('an older program is told that a record is newer than it, and does not overwrite it by update', async ({
  open,
}) => {
  const [old, registry] = [await open(), await open()];
  await registry.put(v3.key('new'), on);
  await old.put(v1.key('old'), { on: true });
  expect(await old.list(v1)).toMatchObject({
    items: [{ key: 'flag/old' }],
    invalid: [{ key: 'flag/new', error: expect.stringContaining('version 3') }],
  });
  await expect(old.update(v1.key('new'), (flag) => flag)).rejects.toMatchObject({ code: 'INVALID' });
  expect((await registry.list(v3)).items).toMatchObject([{ value: on }, { value: on }]);
});

test('an older program overwrites a newer record only by force', async ({ open }) => {
  const [old, registry] = [await open(), await open()];
  await old.put(v1.key('old'), { on: true });
  const { rev } = await registry.put(v3.key('new'), on);
  const [key, value] = [v1.key('new'), { on: false }];
  for (const write of [
    () => old.put(key, value),
    () => old.put(key, value, { rev }),
    () => old.replace(key, value),
    () => old.transaction((tx) => tx.put(key, value)),
  ]) {
    await expect(write()).rejects.toMatchObject({ code: 'REFUSED', message: expect.stringContaining('version 3') });
  }
  expect(await registry.get(v3.key('new'))).toMatchObject({ rev, value: on });

  await old.put(v1.key('old'), value);
  await old.put(key, value, { force: true });
  expect((await registry.list(v3)).items).toMatchObject([{ value: off }, { value: off }]);
});

test('an upgrade that throws costs one record, and its message is withheld', async ({ registry }) => {
  await registry.put(v1.key('a'), { on: true });
  await registry.put(v1.key('b'), { on: false });
  const upgrades = { 2: (old) => (old.on ? JSON.parse('hunter2') : old) };
  const v2 = defineCollection('flag', { segments: ['name'], schema: z.unknown(), version: 2, upgrades });
  expect(await registry.list(v2)).toMatchObject({
    items: [{ key: 'flag/b' }],
    invalid: [{ key: 'flag/a', error: 'its schema or upgrade threw SyntaxError' }],
  });
});

test.for([
  ['fails the schema', '{"on":"hunter2"}'],
  ['is not JSON', 'hunter2'],
  ['is empty', ''],
  ['has a broken envelope', '{"annals":5,"value":"hunter2"}'],
  ['refers to chunks that are not there', '{"annals":{},"chunks":{"id":"none","crc":1}}'],
])('one record that %s is named, and the other 99 are delivered', async ([, bytes], { registry, etcd, prefix }) => {
  await Promise.all(Array.from({ length: 99 }, (_, index) => registry.put(v1.key(`${100 + index}`), { on: true })));
  const live = await record(registry.watch(v1));
  await etcd.etcdctl('put', `${prefix}/flag/150x`, bytes);

  const { items, invalid } = await registry.list(v1);
  expect([items.length, invalid]).toMatchObject([99, [{ key: 'flag/150x' }]]);
  expect(JSON.stringify(invalid)).not.toContain('hunter2');
  const first = await registry.list(v1, { limit: 51 });
  expect([...first.invalid, ...(await registry.list(v1, { after: first.next })).invalid]).toEqual(invalid);
  await expect(registry.get(v1.key('150x'))).rejects.toThrow(/flag\/150x/);

  const initial = await record(registry.watch(v1, { initial: true }));
  await expect.poll(() => initial.at(-1)?.type).toBe('synced');
  expect([initial.length, brief(initial.filter(({ type }) => type !== 'create'))]).toEqual([
    101,
    ['invalid flag/150x', 'synced'],
  ]);

  await registry.put(v1.key('150x'), { on: false });
  await expect.poll(() => brief(live)).toEqual(['invalid flag/150x', 'update flag/150x']);
  expect(brief(await collect(registry.history(v1))).slice(99)).toEqual(brief(live));
});

test('a program without the definition validates against the stored one', async ({ open }) => {
  const [stranger, owner] = [await open(), await open()];
  await owner.put(v1.key('old'), { on: true });
  await expect(stranger.put('flag/a', { on: 'yes' })).rejects.toThrow(/fails its schema. on:/);
  await expect(stranger.put('flag/a/b', { on: true })).rejects.toThrow(/flag\/NAME/);
  await expect(stranger.list('flags')).rejects.toThrow(/Did you mean flag\?/);

  await owner.put(v3.key('new'), on);
  await stranger.put('flag/a', off);
  await expect(stranger.put('flag/a', { on: true })).rejects.toMatchObject({ code: 'INVALID' });
  expect((await owner.get(v3.key('a')))?.value).toEqual(off);
  expect((await stranger.get('flag/old'))?.value).toEqual({ on: true });
  expect((await (await open({ collections: [v3] })).get('flag/old'))?.value).toEqual(on);
});

test('a definition that clashes with the stored one is refused', async ({ registry }) => {
  await registry.put(v1.key('a'), { on: true });
  const retyped = defineCollection('flag', { segments: ['name'], schema: z.object({ on: z.string() }) });
  const deeper = defineCollection('flag', { segments: ['team', 'name'], schema: z.unknown() });
  await expect(registry.put(retyped.key('a'), { on: 'yes' })).rejects.toThrow(/Raise its version/);
  await expect(registry.put(deeper.key('t', 'a'), 1)).rejects.toMatchObject({ code: 'CONFLICT' });
});

test('a built-in collection can be read through a narrower schema', async ({ registry }) => {
  const strict = collection.config.withSchema(z.object({ data: z.object({ url: z.url() }) }));
  await registry.put(key.config('shop', 'good'), { metadata: { name: 'good' }, data: { url: 'http://localhost/' } });
  await registry.put(key.config('shop', 'other'), { metadata: { name: 'other' } });
  expect(await registry.list(strict)).toMatchObject({
    items: [{ key: 'config/shop/good' }],
    invalid: [{ key: 'config/shop/other' }],
  });
});

test('a schema judges the same once it has been used often enough to be compiled', async ({ registry }) => {
  const pod = (name: string, containers: unknown[]): any => ({
    metadata: { name, extra: 1 },
    spec: { containers, extra: 2 },
  });
  const at = (name: string) => collection.pod.key('shop', '-', '-', name);
  const names = Array.from({ length: 200 }, (_, index) => `p${index}`);
  await Promise.all(names.map((name) => registry.put(at(name), pod(name, [{ name, extra: 3 }]))));
  expect((await registry.get(at('p199')))?.value).toEqual(pod('p199', [{ name: 'p199', extra: 3 }]));
  await expect(registry.put(at('bad'), pod('bad', [{ name: 7 }]))).rejects.toMatchObject({
    code: 'INVALID',
    message: expect.stringContaining('spec.containers.0.name'),
  });
  // The same schema in a user's collection gives back its output, which must keep the open fields.
  const own = defineCollection('own', { segments: ['name'], schema: collection.pod.definition!.schema });
  const written = await Promise.all(names.map((name) => registry.put(own.key(name), pod(name, []))));
  expect(written.at(-1)!.value).toEqual(pod('p199', []));
});
