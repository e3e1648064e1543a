import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { createClient } from 'annals/client';
import { createGateway } from 'annals/gateway';
import { firstValueFrom } from 'rxjs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startProxy } from '../support/proxy.ts';
import { collect } from '../support/registry.ts';
import { keysOf, metric, pod, serve, useEtcd } from './support.ts';

const servers = useEtcd();
const { setUp, open, compact } = servers;
const STREAMS = 'streams{cluster="default"}';

test("an event's data is the library's event, and its id the cursor", async () => {
  const { registry, stream } = await setUp();
  const { rev } = await registry.put('test/a', 'one\n\nid: 1');
  const watch = await stream('/v1/watch/test');
  await registry.put('test/a', 2);
  await watch.events(1);
  const [event] = await collect(registry.history('test', { since: rev }));
  expect(watch.messages.filter(({ name }) => !name)).toEqual([{ id: event.cursor, data: event }]);
});

test('several selections share a stream, which can begin with the state and trim values', async () => {
  const { registry, stream } = await setUp();
  await registry.put('pod/shop/web/web/a', pod('a'));
  const watch = await stream('/v1/watch/pod/shop?path=test&initial=true&fields=status.phase');
  await registry.put('config/shop/c', { metadata: { name: 'c' } });
  await registry.put('test/t', 1);
  await registry.delete('pod/shop/web/web/a');
  expect((await watch.events(4)).map(({ type, key, value, previous }) => [type, key, value ?? previous])).toEqual([
    ['create', 'pod/shop/web/web/a', { status: { phase: 'Running' } }],
    ['synced', undefined, undefined],
    ['create', 'test/t', {}],
    ['delete', 'pod/shop/web/web/a', { status: { phase: 'Running' } }],
  ]);
});

test('Last-Event-ID resumes on another gateway after a compaction, even inside a revision, whatever the query', async () => {
  const { registry, prefix, gateway, stream } = await setUp();
  const before = await stream('/v1/watch/test?rev=0');
  await registry.transaction(async (tx) => ['a', 'b', 'c'].forEach((name) => tx.put(`test/${name}`, 1)));
  const [first] = await before.events(3);
  await gateway.close();
  await before.ended;
  await registry.put('test/d', 1);
  await registry.delete('test/a');
  await compact();

  const replica = await serve({ registry: (await open({ prefix })).registry });
  for (const query of ['rev=0', 'initial']) {
    const after = await replica.stream(`/v1/watch/test?${query}`, { 'last-event-id': first.cursor });
    const changes = (await after.events(4)).filter(({ type }) => type !== 'synced');
    expect(changes.map(({ type, name }) => `${type} ${name}`)).toEqual([
      'create b',
      'create c',
      'create d',
      'delete a',
    ]);
  }
});

test('a client that lost its connection before any event still has a cursor', async () => {
  const { registry, stream } = await setUp();
  await registry.put('test/old', 1);
  const before = await stream('/v1/watch/test');
  await expect.poll(before.heartbeats).not.toEqual([]);
  before.close();
  await registry.put('test/missed', 1);
  const after = await stream('/v1/watch/test', { 'last-event-id': before.lastId() });
  expect(keysOf(await after.events(1))).toEqual(['test/missed']);
});

test("heartbeats move a quiet selection's cursor on, so that retention does not overtake it", async () => {
  const { registry, stream, call } = await setUp({ heartbeatInterval: 50 });
  await registry.put('test/busy', 0);
  const before = await stream('/v1/watch/config');
  await expect.poll(before.heartbeats).not.toEqual([]);
  const { rev } = await registry.put('test/busy', 1);
  await expect.poll(() => Number.parseInt(before.lastId())).toBeGreaterThanOrEqual(rev);
  before.close();
  await registry.journal.trim(rev);
  await registry.put('config/shop/a', { metadata: { name: 'a' } });

  const overtaken = await call('/v1/watch/config', { headers: { 'last-event-id': before.messages[0].id! } });
  expect(overtaken).toMatchObject({ status: 410, body: { code: 'HISTORY_GONE', oldest: rev } });
  const after = await stream('/v1/watch/config', { 'last-event-id': before.lastId() });
  expect(keysOf(await after.events(1))).toEqual(['config/shop/a']);
});

test('a cursor of another timeline gets 410, or with initial a reset', async () => {
  const other = (await open()).registry;
  const { registry, call, stream } = await setUp();
  await registry.put('test/a', 1);
  await other.put('test/other', 1);
  const headers = { 'last-event-id': (await other.list('test')).cursor };
  expect(await call('/v1/watch/test', { headers })).toMatchObject({ status: 410, body: { code: 'TIMELINE_ENDED' } });
  const events = await (await stream('/v1/watch/test?initial', headers)).events(3);
  expect(events.map(({ type }) => type)).toEqual(['reset', 'create', 'synced']);
});

test('heartbeats, status and readiness turn stale while etcd is out of reach, and recover', async () => {
  const proxy = await startProxy(servers.etcd.endpoints[0]);
  onTestFinished(() => proxy.close());
  const { prefix, stream, call } = await setUp({}, { endpoints: proxy.endpoint });
  const watch = await stream('/v1/watch/test');
  await expect
    .poll(() => watch.heartbeats().at(-1))
    .toEqual({ type: 'heartbeat', state: 'live', stale: [], interval: 5000 });

  proxy.refuse();
  proxy.cut();
  await expect.poll(() => watch.heartbeats().at(-1)).toMatchObject({ state: 'stale', since: expect.any(String) });
  expect([(await call('/readyz')).status, (await call('/healthz')).status]).toEqual([503, 200]);
  expect((await call('/v1/status')).body.state).toBe('stale');
  await (await open({ prefix })).registry.put('test/meanwhile', 1);

  proxy.resume();
  await expect.poll(() => watch.heartbeats().at(-1).state).toBe('live');
  expect(keysOf(await watch.events(1))).toEqual(['test/meanwhile']);
  expect((await call('/readyz')).status).toBe(200);
});

test('a stream that retention overtakes ends with a problem, which fails a client, or with initial resets', async () => {
  const proxy = await startProxy(servers.etcd.endpoints[0]);
  onTestFinished(() => proxy.close());
  const { registry, prefix } = await open();
  await registry.put('test/a', 1);
  const { stream, url } = await serve({
    registry: (await open({ prefix, endpoints: proxy.endpoint, readOnly: true })).registry,
  });
  const [plain, initial] = [await stream('/v1/watch/test'), await stream('/v1/watch/test?initial')];
  await initial.events(2);
  const onStatus = vi.fn();
  const failure = firstValueFrom(createClient({ baseUrl: url }).watch('test', { onStatus })).catch((error) => error);
  await expect.poll(() => onStatus).toHaveBeenCalled();

  proxy.refuse();
  proxy.cut();
  await registry.put('test/a', 2);
  const { rev } = await registry.put('test/a', 3);
  await registry.journal.trim(rev);
  await compact();
  proxy.resume();

  await plain.ended;
  expect(await plain.events(0)).toEqual([]);
  const problem = { type: 'problem', status: 410, code: 'HISTORY_GONE', oldest: rev };
  expect(plain.messages.at(-1)).toEqual({ name: 'problem', id: undefined, data: expect.objectContaining(problem) });
  expect(await failure).toMatchObject({ code: 'HISTORY_GONE', status: 410 });
  expect((await initial.events(5)).slice(2)).toMatchObject([{ type: 'reset' }, { value: 3 }, { type: 'synced' }]);
  await expect.poll(() => metric(url, STREAMS)).toBe(1);
});

test('a dead mirror makes stale the streams of its collections, and no others', async () => {
  const { registry, stream, call } = await setUp({ heartbeatInterval: 50 });
  const [pods, tests] = [await stream('/v1/watch/pod/shop'), await stream('/v1/watch/test')];
  await registry.notes.set('mirror/state/pod', { state: 'synced', since: new Date().toISOString() });
  await expect.poll(() => pods.heartbeats().at(-1)).toMatchObject({ state: 'stale', stale: [{ collection: 'pod' }] });
  const seen = tests.heartbeats().length;
  await expect.poll(() => tests.heartbeats().length).toBeGreaterThan(seen + 1);
  expect(tests.heartbeats().at(-1).state).toBe('live');
  expect((await call('/readyz')).status).toBe(200);
});

test('an event is serialized once for all clients', async () => {
  const { registry, stream, url } = await setUp();
  await registry.put('test/a', 0);
  const watches = await Promise.all(Array.from({ length: 20 }, () => stream('/v1/watch/test')));
  for (const value of [1, 2, 3]) await registry.put('test/a', value);
  for (const watch of watches) expect((await watch.events(3)).map(({ value }) => value)).toEqual([1, 2, 3]);
  expect([await metric(url, 'events_sent_total'), await metric(url, 'events_serialized_total')]).toEqual([60, 3]);
});

test("a stream with conditions has the library's events, serialized once too", async () => {
  const { registry, stream, call, url } = await setUp();
  await registry.put('test/a', { labels: { app: 'web' }, on: false });
  const query = 'labels=app%3Dweb&where=on%3Dtrue';
  const watches = [await stream(`/v1/watch/test?${query}`), await stream(`/v1/watch/test?${query}`)];
  for (const on of [true, true, false, false, true]) {
    await registry.put('test/a', { labels: { app: 'web' }, on }, { ttl: 600 });
    await registry.put('test/b', { labels: { app: 'db' }, on });
  }
  await registry.delete('test/b');
  await registry.delete('test/a');
  const events = await collect(registry.history('test', { labels: 'app=web', where: 'on=true' }));
  expect(events.map(({ type }) => type)).toEqual(['create', 'update', 'delete', 'create', 'delete']);
  for (const watch of watches) expect(await watch.events(5)).toEqual(events);
  expect((await call(`/v1/history/test?${query}`)).body.items).toEqual(events);
  expect(await metric(url, 'events_serialized_total')).toBe(5);
});

test('a client that stops reading is sent no more, delays nobody, and later misses nothing', async () => {
  const { registry, stream, url } = await setUp();
  const count = 300;
  const [stalled] = (await once(get(`${url}/v1/watch/test`), 'response')) as [IncomingMessage];
  onTestFinished(() => void stalled.destroy());
  const reading = await stream('/v1/watch/test');
  for (let n = 0; n < count; n++) await registry.put(`test/${n}`, 'x'.repeat(100_000));
  await reading.events(count);
  // The sockets' own buffers take a few megabytes of the thirty.
  expect((await metric(url, 'events_sent_total')) - count).toBeLessThan(count / 2);

  await compact();
  let text = '';
  stalled.setEncoding('utf8').on('data', (chunk: string) => (text += chunk.replace(/x{100,}/g, '')));
  const names = () => [...text.matchAll(/"key":"test\/(\d+)"/g)].map(([, name]) => Number(name));
  await expect.poll(names).toEqual(Array.from({ length: count }, (_, n) => n));
});

test('a client that never reads is disconnected', async () => {
  const { registry } = await open();
  const gateway = createGateway({ registry, heartbeatInterval: 20, limits: { stallTimeout: 100 } });
  onTestFinished(gateway.close);
  const metrics = async () => (await gateway.fetch(new Request('http://localhost/metrics'))).text();
  await gateway.fetch(new Request('http://localhost/v1/watch/test'));
  await expect.poll(metrics).toContain('annals_gateway_stalled_streams_total 1');
  expect(await metrics()).toContain(`${STREAMS} 0`);
});

test('a stream past the limit gets 429, and every stream that ends gives up its place', async () => {
  const { stream, call, url } = await setUp({ limits: { streams: 2 } });
  expect((await call('/v1/watch/test', { method: 'HEAD' })).status).toBe(200);
  expect((await call('/v1/watch/nothing')).status).toBe(400);
  const [first] = [await stream('/v1/watch/test'), await stream('/v1/watch/test')];
  const refused = await call('/v1/watch/test');
  expect([refused.status, refused.headers.get('retry-after')]).toEqual([429, '1']);
  expect((await call('/v1/list/test')).status).toBe(200);
  first.close();
  await expect.poll(() => metric(url, STREAMS)).toBe(1);
  await stream('/v1/watch/test');
});

test('shutdown ends streams, and lets a write that is under way finish', async () => {
  const { gateway, registry, stream, call } = await setUp({
    authenticate: (request) => (request.method === 'PUT' && arrived(), { name: 'writer', access: 'write' }),
  });
  let arrived!: () => void;
  const underWay = new Promise<void>((resolve) => (arrived = resolve));
  const watch = await stream('/v1/watch/test');
  const { readable, writable } = new TransformStream();
  const writer = writable.getWriter();
  void writer.write(Buffer.from('4'));
  const write = call('/v1/kv/test/a', { method: 'PUT', body: readable, duplex: 'half' });
  await underWay;

  const closed = gateway.close();
  await watch.ended;
  await writer.write(Buffer.from('2'));
  await writer.close();
  expect((await write).status).toBe(201);
  await closed;
  expect((await registry.get('test/a'))?.value).toBe(42);
});
