import { expect, test } from 'vitest';
import { stalenessFrom } from '../../src/store/core/sources.ts';
import { caller, keysOf, pod, serve, useEtcd } from './support.ts';

const servers = useEtcd();
const token = 'a-token-for-these-tests';
const bearer = { authorization: `Bearer ${token}` };

async function gatewayFor(registry, paths?: string[]) {
  const { url } = await serve({ registry, tokens: [{ name: 'team', token, paths }], heartbeatInterval: 50 });
  return caller(url, bearer);
}

test("another namespace's trouble neither shows nor makes a token's own paths stale", async () => {
  const { registry } = await servers.open();
  await registry.put('pod/shop/-/-/one', pod('one'));
  await using _leading = await registry.notes.campaign('mirror/lead');
  const [since, reason] = [new Date().toISOString(), 'mirror-account may not list pods in payroll'];
  const { collection: _, ...staleness } = stalenessFrom('pod', [{ path: 'pod/payroll', since, reason }]);
  await registry.notes.set('mirror/state/pod', { state: 'stale', ...staleness });
  await registry.transaction((tx) => tx.gap({ paths: ['pod'], from: since, to: since, reason }));

  const routes = ['status', 'list/pod', 'history/pod', 'diff/pod?from=1h', 'activity/pod?since=10m'];
  const told = async ({ call }) =>
    (await Promise.all(routes.map((route) => call(`/v1/${route}`)))).map(({ raw }) => raw);
  for (const text of await told(await gatewayFor(registry))) expect(text).toContain('payroll');

  const shop = await gatewayFor(registry, ['pod/shop']);
  const watch = await shop.stream('/v1/watch/pod?rev=0');
  expect(await watch.events(2)).toMatchObject([{ type: 'create' }, { type: 'gap', paths: ['pod/shop'] }]);
  expect((await told(shop)).join() + JSON.stringify(watch.messages)).not.toMatch(/payroll|mirror-account/);
  expect((await shop.call('/v1/list/pod')).body.stale).toEqual([]);
  expect(watch.heartbeats().at(-1).state).toBe('live');
});

test.for([
  [['test/a', 'test/b'], ['test/a']],
  [['test/a'], ['test/a', 'test/b']],
  [undefined, ['test/a']],
  [['test/a'], undefined],
])('a stream of %j that is resumed for %j starts afresh', async ([before, after]) => {
  const { registry } = await servers.open();
  for (const path of ['test/a', 'test/b']) await registry.put(path, 1);
  const first = await (await gatewayFor(registry, before)).stream('/v1/watch/test?initial=true');
  await first.events((before?.length ?? 2) + 1);
  const resuming = { 'last-event-id': first.lastId() };

  const { stream, call } = await gatewayFor(registry, after);
  const paths = after ?? ['test/a', 'test/b'];
  const events = await (await stream('/v1/watch/test?initial=true', resuming)).events(paths.length + 2);
  expect([events[0].type, ...keysOf(events.slice(1, -1)), events.at(-1).type]).toEqual(['reset', ...paths, 'synced']);
  expect((await call('/v1/watch/test', { headers: resuming })).status).toBe(410);

  const same = await (await gatewayFor(registry, before)).stream('/v1/watch/test?initial=true', resuming);
  await registry.put('test/a', 2);
  expect((await same.events(1))[0].type).toBe('update');
});

test.for([
  { paths: [''] },
  { expires: 'next week' },
  { expires: new Date(NaN) },
  { path: ['test/b'] },
  { secrets: 'no' },
])('authenticate that returns %j lets nobody in', async (mistake) => {
  const { registry, call } = await servers.setUp({ authenticate: () => ({ name: 'user', ...mistake }) as never });
  await registry.put('test/a', 1);
  expect((await call('/v1/kv/test/a')).status).toBe(500);
});
