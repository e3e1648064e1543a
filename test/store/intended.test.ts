import { collection, filter } from 'annals';
import { expect } from 'vitest';
import { collect, test } from '../support/registry.ts';

const EMPTY = [
  ...['', ' \t', [], [''], ['done=true', ''], {}, null, undefined, 'owner!=', 'a=1,age> '].map((where) => ({ where })),
  ...['', '  ', {}, null, undefined, 'app!=', 'app notin ()'].map((labels) => ({ labels })),
  { labels: 'app=web', where: '' },
  { labels: '', where: 'done=true' },
];

test('a destructive call refuses what an unset variable leaves of a query or a path', async ({ registry }) => {
  const { rev: to } = await registry.put('test/a', 1);
  await registry.put('test/a', { done: true, labels: { app: 'web' } });
  const before = await collect(registry.history('test'));
  const calls = [
    ...EMPTY.flatMap((query: any) => [() => registry.deleteAll('test', query), () => registry.purge('test', query)]),
    ...['', ' ', 'test/', 'test/ ', ['test/b', ''], []].flatMap((path) => [
      () => registry.deleteAll(path),
      () => registry.purge(path),
      () => registry.restore(path, { to }),
    ]),
    async () => registry.deleteAll(filter.inNamespace('')),
    () => registry.restore('test', { to, where: 'done=false' } as any),
    () => registry.delete('test/a', { where: 'done=false' } as any),
    () => registry.delete('test/a', { dryRun: true } as any),
    () => registry.deleteAll('test', { dryRun: true } as any),
  ];
  for (const call of calls) await expect(call()).rejects.toMatchObject({ code: 'INVALID' });
  expect(await collect(registry.history('test'))).toEqual(before);
});

test('a misspelt option is refused, where ignoring it would read or destroy too much', async ({ registry }) => {
  const { rev: to } = await registry.put('test/a', 1);
  await registry.put('test/a', 2);
  const before = await collect(registry.history('test'));
  const slips: [meant: string, options: any][] = [
    ['where', { wher: 'done=true' }],
    ['labels', { label: 'app=web' }],
    ['dryRun', { dry_run: true }],
  ];
  for (const [meant, options] of slips) {
    const calls = [
      () => registry.list('test', options),
      () => collect(registry.history('test', options)),
      () => registry.deleteAll('test', options),
      () => registry.purge('test', options),
      () => registry.restore('test', { to, ...options }),
    ];
    for (const call of calls) await expect(call()).rejects.toThrow(`Did you mean ${meant}?`);
  }
  expect(await collect(registry.history('test'))).toEqual(before);
});

test('everything, and the empty text, can still be asked for by name', async ({ registry }) => {
  for (const [name, owner] of Object.entries({ a: '', b: 'x!=', c: 'ann', d: 'bob' })) {
    await registry.put(collection.test.key(name), { owner });
  }
  expect((await registry.list('test/', { where: '', labels: '' })).items).toHaveLength(4);
  expect(await registry.deleteAll('test', { where: 'owner="x!="', labels: undefined })).toBe(1);
  expect(await registry.deleteAll('test', { where: 'owner!=""' })).toBe(2);
  expect(await registry.deleteAll('*')).toBe(1);
});
