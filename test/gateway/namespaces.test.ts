import { defineCollection } from 'annals';
import { expect, test } from 'vitest';
import * as z from 'zod';
import { caller, useEtcd } from './support.ts';

const { setUp } = useEtcd();

const PATHS = [
  'config/shop/a',
  'config/shop-2/a',
  'namespace/shop',
  'resource/Node.example/-/shop',
  'resource/Role/bank/a',
  'resource/Role/shop/a',
];
const flags = defineCollection('flag', { segments: ['team', 'namespace', 'name'], schema: z.boolean() });

async function withToken(permissions: object) {
  const token = 'a-token-of-sixteen';
  const { registry, url } = await setUp({ tokens: [{ name: 'limited', token, ...permissions }] });
  for (const path of PATHS) await registry.put(path, { metadata: { name: 'a' } });
  const { call, stream } = caller(url, { authorization: `Bearer ${token}` });
  const keys = async (route: string) => (await call(route)).body.items.map(({ key }) => key);
  return { registry, call, stream, keys };
}

test.for([
  [{ namespaces: ['shop'] }, ['config/shop/a', 'namespace/shop', 'resource/Role/shop/a']],
  [{ namespaces: ['shop', 'bank'], paths: ['resource'] }, ['resource/Role/bank/a', 'resource/Role/shop/a']],
  [{ paths: ['*/shop'] }, ['config/shop/a', 'namespace/shop']],
] as const)('a token with %j sees %j', async ([permissions, expected]) => {
  const { call, keys } = await withToken(permissions);
  expect(await keys('/v1/list')).toEqual(expected);
  expect(await keys('/v1/history')).toEqual(expected);
  for (const path of PATHS)
    expect((await call(`/v1/kv/${path}`)).status, path).toBe(
      (expected as readonly string[]).includes(path) ? 200 : 403,
    );
});

test('a token writes only in its namespaces, and is told which those are', async () => {
  const { call } = await withToken({ namespaces: ['shop'], access: 'write' });
  const put = (path: string) =>
    call(`/v1/kv/${path}`, {
      method: 'PUT',
      body: '{"metadata":{"name":"b"}}',
      headers: { 'content-type': 'application/json' },
    });
  expect([
    (await put('config/shop/b')).status,
    (await put('config/bank/b')).status,
    (await put('test/b')).status,
  ]).toEqual([201, 403, 403]);
  expect(await call('/v1/coverage/pod?namespace=bank')).toMatchObject({
    status: 403,
    body: { detail: expect.stringContaining('in the namespaces shop') },
  });
});

test('a stream takes in a collection that is defined after it began', async () => {
  const { registry, stream } = await withToken({ namespaces: ['shop'] });
  const watch = await stream('/v1/watch');
  await expect.poll(() => watch.heartbeats().length).toBeGreaterThan(0);
  for (const [team, namespace] of [
    ['shop', 'bank'],
    ['a', 'shop'],
  ] as const)
    await registry.put(flags.key(team, namespace, 'on'), true);
  expect(await watch.events(1)).toMatchObject([{ key: 'flag/a/shop/on' }]);
});

test.for(['-', '*', ''])('the namespace "%s" is refused in a token', async (name) => {
  await expect(withToken({ namespaces: [name] })).rejects.toThrow('namespaces');
});

test('except leaves paths out, and an answer says what was not recorded', async () => {
  const { call, keys } = await withToken({});
  expect(await keys('/v1/history?except=resource&except=config/shop-2')).toEqual(['config/shop/a', 'namespace/shop']);
  const unrecorded = [{ path: 'pod/shop', reason: 'no mirror has run on this prefix' }];
  for (const route of ['list/pod/shop', 'history/pod/shop', 'diff/pod/shop?from=0', 'coverage/pod/shop']) {
    expect((await call(`/v1/${route}`)).body.unrecorded, route).toEqual(unrecorded);
  }
  expect(await call('/v1/kv/pod/shop/-/-/a')).toMatchObject({
    status: 404,
    body: { detail: expect.stringContaining('was not recorded') },
  });
});
