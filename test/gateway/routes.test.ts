import { once } from 'node:events';
import { connect } from 'node:net';
import { defineCollection } from 'annals';
import { createGateway } from 'annals/gateway';
import { describe, expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import { datedAt } from '../store/journal/support.ts';
import { trimWhenRead } from '../support/retention.ts';
import { keyring, keysOf, metric, pod, serve, useEtcd } from './support.ts';

const { setUp, open, compact } = useEtcd();
const writable = { anonymous: { access: 'write' as const } };
const put = (value: unknown, headers = {}) => ({ method: 'PUT', body: JSON.stringify(value), headers });

describe('one record', () => {
  test('is written, read, read as of the past, and deleted', async () => {
    const { call } = await setUp(writable);
    const created = await call('/v1/kv/test/a?reason=trial', put({ n: 1 }));
    expect(created).toMatchObject({
      status: 201,
      body: { key: 'test/a', value: { n: 1 }, actor: 'anonymous', reason: 'trial' },
    });
    const updated = await call('/v1/kv/test/a?ttl=600', put({ n: 2 }));
    expect(updated).toMatchObject({ status: 200, body: { ttl: 600 } });

    const read = await call('/v1/kv/test/a');
    expect(read.body).toEqual(updated.body);
    expect(read.headers.get('etag')).toBe(`"${updated.body.rev}"`);
    expect((await call('/v1/kv/test/a', { headers: { 'if-none-match': read.headers.get('etag')! } })).status).toBe(304);
    expect((await call(`/v1/kv/test/a?rev=${created.body.rev}`)).body.value).toEqual({ n: 1 });

    expect(await call('/v1/kv/test/a', { method: 'DELETE' })).toMatchObject({ status: 200, body: { key: 'test/a' } });
    const gone = await call('/v1/kv/test/a');
    expect(gone).toMatchObject({ status: 404, body: { code: 'NOT_FOUND', status: 404 } });
    expect(gone.headers.get('content-type')).toBe('application/problem+json');
    expect((await call('/v1/kv/test/a', { method: 'DELETE' })).status).toBe(404);
    expect((await call('/v1/kv/test/a?force', { method: 'DELETE' })).status).toBe(204);
  });

  test('changes only if its preconditions hold', async () => {
    const { call, registry } = await setUp(writable);
    expect((await call('/v1/kv/test/a', put(0, { 'if-match': '*' }))).status).toBe(412);
    const { rev } = (await call('/v1/kv/test/a', put(1, { 'if-none-match': '*' }))).body;
    expect((await call('/v1/kv/test/a', put(0, { 'if-none-match': '*' }))).status).toBe(412);
    const second = await call('/v1/kv/test/a', put(2, { 'if-match': `W/"${rev}"` }));

    const conflict = { code: 'CONFLICT', expected: rev, actual: second.body.rev };
    expect(await call('/v1/kv/test/a', put(0, { 'if-match': `"${rev}"` }))).toMatchObject({
      status: 412,
      body: conflict,
    });
    expect(await call(`/v1/kv/test/a?rev=${rev}`, put(0))).toMatchObject({ status: 409, body: conflict });
    expect((await call('/v1/kv/test/a', { method: 'DELETE', headers: { 'if-match': `"${rev}"` } })).status).toBe(412);
    expect((await registry.get('test/a'))?.value).toBe(2);
  });

  test("is checked against the stored schema of another program's collection", async () => {
    const { call, prefix } = await setUp(writable);
    const flags = defineCollection('flag', { segments: ['name'], schema: z.object({ on: z.boolean() }) });
    await (await open({ prefix })).registry.put(flags.key('ü/..'), { on: true });
    expect((await call(`/v1/kv/${flags.key('ü/..').path}`)).body.value).toEqual({ on: true });
    const refused = await call('/v1/kv/flag/b', put({ on: 'yes' }));
    expect(refused).toMatchObject({ status: 400, body: { field: 'body', detail: expect.stringMatching(/\bon: /) } });
  });
});

describe('lists', () => {
  test('come in pages of one revision, whatever is written meanwhile', async () => {
    const { call, registry } = await setUp();
    await Promise.all(['a', 'b', 'c', 'd', 'e'].map((name) => registry.put(`test/${name}`, name)));
    const first = (await call('/v1/list/test?limit=2')).body;
    await registry.delete('test/c');
    await registry.put('test/z', 'z');
    await compact();
    const second = (await call(`/v1/list/test?limit=3&after=${first.next}`)).body;
    expect(keysOf([...first.items, ...second.items])).toEqual(['test/a', 'test/b', 'test/c', 'test/d', 'test/e']);
    expect(second).toEqual({ items: second.items, rev: first.rev, cursor: first.cursor, invalid: [], stale: [] });
  });

  test('end a page early when its values are large', async () => {
    const { call, registry } = await setUp();
    for (const name of 'abcde') await registry.put(`test/${name}`, name.repeat(2.5 * 2 ** 20));
    const first = (await call('/v1/list/test')).body;
    expect(keysOf(first.items)).toEqual(['test/a', 'test/b', 'test/c', 'test/d']);
    expect(keysOf((await call(`/v1/list/test?after=${first.next}`)).body.items)).toEqual(['test/e']);
  });

  test('select by path, namespace, label and value, and return chosen fields', async () => {
    const { call, registry } = await setUp();
    await registry.put('pod/shop/web/web/a', pod('a'));
    await registry.put('pod/shop/db/db/b', { ...pod('b', { app: 'db' }), status: { phase: 'Pending' } });
    await registry.put('pod/shop-2/web/web/c', pod('c'));
    await registry.put('config/shop/d', { metadata: { name: 'd' } });
    const names = async (rest: string) =>
      (await call(`/v1/list${rest}`)).body.items.map(({ key }) => key.at(-1)).join('');
    expect(await names('')).toBe('dcba');
    expect(await names('/pod/shop/')).toBe('ba');
    expect(await names('/pod/*/web')).toBe('ca');
    expect(await names('?path=pod/shop-2&path=config')).toBe('dc');
    expect(await names('/?namespace=shop')).toBe('dba');
    expect(await names('/pod?labels=app%3Ddb')).toBe('b');
    expect(await names('/pod/shop?where=status.phase%3DRunning')).toBe('a');

    const { items } = (await call('/v1/list/pod/shop/web?fields=metadata.name,spec.containers.image&fields=no.such'))
      .body;
    expect(items[0].value).toEqual({ metadata: { name: 'a' }, spec: { containers: [{ image: 'example.com/web:1' }] } });
    for (const fields of ['status,status.phase', 'status.phase,status']) {
      const { value } = (await call(`/v1/kv/pod/shop/web/web/a?fields=${fields}`)).body;
      expect(value, fields).toEqual({ status: pod('a').status });
    }
  });

  test('are compressed for a client that accepts it', async () => {
    const { call, registry } = await setUp();
    await registry.put('test/a', 'a'.repeat(5000));
    const encodingFor = async (accepted: string) => {
      const { headers, body } = await call('/v1/list/test', { headers: { 'accept-encoding': accepted } });
      expect(body.items[0].value).toHaveLength(5000);
      return headers.get('content-encoding');
    };
    expect([await encodingFor('gzip'), await encodingFor('identity')]).toEqual(['gzip', null]);
  });
});

describe('the past', () => {
  test('history pages in both directions, and a diff gives a patch', async () => {
    const { call, registry } = await setUp();
    const { rev } = await registry.put('test/a', { n: 0 });
    for (const n of [1, 2, 3]) await registry.put('test/a', { n });
    const numbers = ({ items }) => items.map(({ value }) => value.n);
    for (const [query, expected] of [
      ['', [0, 1, 2, 3]],
      ['&reverse', [3, 2, 1, 0]],
    ] as const) {
      const first = (await call(`/v1/history/test?limit=3${query}`)).body;
      const second = (await call(`/v1/history/test?limit=3&after=${first.next}${query}`)).body;
      expect([...numbers(first), ...numbers(second), second.next]).toEqual([...expected, undefined]);
    }
    expect(numbers((await call(`/v1/history/test?since=${rev}`)).body)).toEqual([1, 2, 3]);
    expect(numbers((await call('/v1/history/test?since=1h')).body)).toEqual([0, 1, 2, 3]);
    expect((await call(`/v1/diff/test?from=${rev}`)).body.changes).toMatchObject([
      {
        type: 'changed',
        key: 'test/a',
        before: { n: 0 },
        after: { n: 3 },
        patch: [{ op: 'replace', path: '/n', value: 3 }],
      },
    ]);
  });

  test('the open gap of a dead mirror costs a page of history no change', async () => {
    const { call, registry } = await setUp();
    await registry.notes.set('mirror/state/pod', { state: 'synced', since: new Date().toISOString() });
    for (const name of ['a', 'b']) await registry.put(`pod/shop/web/web/${name}`, pod(name));
    const first = (await call('/v1/history/pod?reverse&limit=1')).body;
    const second = (await call(`/v1/history/pod?reverse&limit=1&after=${first.next}`)).body;
    expect([...first.items, ...second.items].map(({ type, name }) => name ?? type)).toEqual(['gap', 'b', 'a']);
  });

  test('activity counts changes, and marks gaps and releases', async () => {
    const { call, registry } = await setUp();
    await registry.put('test/a', 1);
    const released = await registry.put('test/a', 2, { origin: { release: 'shop#2' } });
    await registry.put('test/b', 1, { origin: { release: 'shop#2' } });
    await registry.delete('test/a');
    const gap = {
      paths: ['test'],
      from: new Date(Date.now() - 5000).toISOString(),
      to: new Date().toISOString(),
      reason: 'away',
    };
    await registry.transaction(async (tx) => tx.gap(gap));

    const { buckets, gaps, releases } = (await call('/v1/activity/test?since=10m&step=1')).body;
    const sums = ['create', 'update', 'delete'].map((type) => buckets.reduce((sum, bucket) => sum + bucket[type], 0));
    expect({ sums, gaps, releases }).toEqual({
      sums: [2, 1, 1],
      gaps: [gap],
      releases: [{ release: 'shop#2', time: released.time }],
    });
    const later = new Date(Date.now() + 1).toISOString();
    expect((await call(`/v1/activity/test?since=${later}`)).body).toEqual({ buckets: [], gaps: [], releases: [] });
  });

  test('history searches what changed, and never what the caller may not see', async () => {
    const { call, registry } = await setUp({}, { keyring });
    await registry.put('test/db-1', { size: 'small', kept: 'as before' });
    await registry.put('test/db-1', { size: 'large', kept: 'as before' }, { reason: 'more load' });
    await registry.put('test/db-10', { password: 'hunter-1' }, { encrypt: true });
    await registry.put('test/db-10', { password: 'hunter-2' }, { encrypt: true });
    const found = async (search: string) =>
      (await call(`/v1/history/test?search=${encodeURIComponent(search)}`)).body.items.map(
        ({ type, name }) => `${type} ${name}`,
      );
    expect(await found('LARGE load')).toEqual(['update db-1']);
    expect(await found('db-1 created')).toEqual(['create db-1', 'create db-10']);
    expect(await found('"db-1" created')).toEqual(['create db-1']);
    expect([await found('before'), await found('hunter')]).toEqual([[], []]);
  });

  test("activity counts past a writer's slow clock, and from a start beyond retention", async () => {
    const { call, registry } = await setUp();
    const creates = async () =>
      (await call('/v1/activity/test?since=10m')).body.buckets.reduce((sum, { create }) => sum + create, 0);
    const { rev } = await registry.put('test/a', 1);
    await registry.put('test/b', 1);
    await registry.journal.flush();
    const slow = await datedAt(registry, Date.now() - 3_600_000, () => registry.put('test/c', 1));
    expect(Date.parse(slow.time!)).toBeLessThan(Date.now() - 3_000_000);
    expect(await creates()).toBe(3);
    trimWhenRead(registry, rev);
    expect(await creates()).toBe(2);
    expect(await creates()).toBe(2);
  });
});

describe('bad input', () => {
  test('reads the offset of a time whose + was not escaped', async () => {
    const { call, registry } = await setUp(writable);
    await registry.put('test/a', 1);
    // Read as UTC, or as behind it, this time would lie after the write.
    const hourAgo = new Date(Date.now() + 4 * 3_600_000).toISOString().replace('Z', '+05:00');
    expect(await call(`/v1/history/test?since=${hourAgo}`)).toMatchObject({ body: { items: [{ key: 'test/a' }] } });
  });

  test('gets a 4xx that names the field, and writes nothing', async () => {
    const { call, registry } = await setUp(writable);
    const cases: [string, string, object?][] = [
      ['/v1/list/test?limit=0', 'limit'],
      ['/v1/list/test?limit=1e3', 'limit'],
      ['/v1/list/test?limit=1&limit=2', 'limit'],
      ['/v1/list/test?limt=1', 'limt'],
      ['/v1/list/test?rev=-1', 'rev'],
      ['/v1/list/test?rev=999999999', 'rev'],
      ['/v1/list/test?rev=1&at=5m', 'at'],
      ['/v1/list/test?at=whenever', 'at'],
      ['/v1/list/test?after=nonsense', 'after'],
      ['/v1/list/test?after=1.', 'after'],
      ['/v1/list/test?labels=a%20in%20(', 'labels'],
      ['/v1/list/test?where=%3D', 'where'],
      ['/v1/list/test?fields=a..b', 'fields'],
      ['/v1/list/test?namespace=', 'namespace'],
      ['/v1/list/pods', 'path'],
      ['/v1/list/pod//web', 'path'],
      ['/v1/list/test/a~ZZ', 'path'],
      ['/v1/list/test/a%00', 'path'],
      ['/v1/kv/pod/shop', 'path'],
      ['/v1/kv/test/*', 'path'],
      ['/v1/kv', 'path'],
      ['/v1/history/test?reverse=maybe', 'reverse'],
      ['/v1/diff/test', 'from'],
      ['/v1/diff/test?from=1&to=999999999', 'to'],
      ['/v1/diff/test?from=999999999&to=1', 'from'],
      ['/v1/kv/test/a?rev=999999999', 'rev'],
      ['/v1/watch/test?rev=999999999', 'rev'],
      ['/v1/list/test?after=1.0', 'after'],
      ['/v1/history/test?after=1.0.sYQ', 'after'],
      ['/v1/history/cursor?after=1.0', 'path'],
      ['/v1/activity?since=30d&step=1', 'step'],
      ['/v1/watch/nothing', 'path'],
      ['/v1/watch/test', 'Last-Event-ID', { headers: { 'last-event-id': 'x' } }],
      ['/v1/kv/test/a?ttl=0', 'ttl', put(1)],
      ['/v1/kv/test/a?rev=1&force=true', 'force', put(1)],
      ['/v1/kv/test/a?rev=0', 'rev', { method: 'DELETE' }],
      ['/v1/kv/test/a', 'If-None-Match', { method: 'DELETE', headers: { 'if-none-match': '*' } }],
      ['/v1/kv/test/a', 'If-Match', put(1, { 'if-match': 'abc' })],
      ['/v1/kv/test/a', 'body', { method: 'PUT', body: '{"a":' }],
      ['/v1/kv/test/a', 'body', { method: 'PUT' }],
      ['/v1/kv/test/a', 'body', { method: 'PUT', body: Buffer.from([0x22, 0xff, 0x22]) }],
      ['/v1/kv/pod/a/b/c/d', 'body', put({ metadata: 1 })],
    ];
    for (const [path, field, init] of cases) {
      expect.soft(await call(path, init), path).toMatchObject({ status: 400, body: { code: 'INVALID', field } });
    }
    const wrongMethod = await call('/v1/list/test', { method: 'POST' });
    expect([wrongMethod.status, wrongMethod.headers.get('allow')]).toEqual([405, 'GET']);
    expect(await call('/v2/list')).toMatchObject({ status: 404, body: { field: 'route' } });
    expect((await registry.list('')).items).toEqual([]);
  });

  test('a body past the limit gets 413, whether or not it states its length', async () => {
    const { call } = await setUp({ ...writable, limits: { bodyBytes: 1000 } });
    const body = JSON.stringify('x'.repeat(2000));
    for (const init of [{ body }, { body: new Blob([body]).stream(), duplex: 'half' as const }]) {
      expect(await call('/v1/kv/test/a', { method: 'PUT', ...init })).toMatchObject({
        status: 413,
        body: { code: 'TOO_LARGE' },
      });
    }
    expect((await call('/v1/kv/test/a', put('x'.repeat(998)))).status).toBe(201);
  });

  test('a request past the limit gets 429, until one under way has finished', async () => {
    const { call } = await setUp({ ...writable, limits: { requests: 1 } });
    const { readable, writable: upload } = new TransformStream();
    const writer = upload.getWriter();
    void writer.write(Buffer.from('1'));
    const slow = call('/v1/kv/test/a', { method: 'PUT', body: readable, duplex: 'half' });
    // This request is refused before any waiting, so it never holds the one place itself.
    await expect.poll(async () => (await call('/v1/activity?since=30d&step=1')).headers.get('retry-after')).toBe('1');
    expect((await call('/v1/list')).status).toBe(429);
    await writer.close();
    expect([(await slow).status, (await call('/v1/list')).status]).toEqual([201, 200]);
  });
});

test('a limit that is undefined keeps its default, and one that is no count is refused', async () => {
  const { call, registry } = await setUp({ ...writable, limits: { bodyBytes: undefined } });
  expect((await call('/v1/kv/test/a', put('x'.repeat(4_000_000)))).body.detail).toContain('3145728 bytes');
  expect(() => createGateway({ registry, limits: { streams: NaN } })).toThrow(/limits.streams must be/);
});

describe('large answers', () => {
  async function withMegabytes(count: number, limits = {}) {
    const all = await setUp({ limits });
    for (let n = 0; n < count; n++) await all.registry.put(`test/${n}`, 'x'.repeat(1_000_000));
    return all;
  }

  /** Sends requests on one connection, and reads no more than the start of the first answer. */
  async function askWithoutReading(port: number, paths: string[]) {
    const socket = connect(port, '127.0.0.1').on('error', () => {});
    onTestFinished(() => void socket.destroy());
    socket.write(paths.map((path) => `GET ${path} HTTP/1.1\r\nHost: localhost\r\n\r\n`).join(''));
    await once(socket, 'readable');
    return socket;
  }

  test('count as under way while unread, and all give up their places when the client leaves', async () => {
    const { call, gateway, url } = await withMegabytes(12, { requests: 2 });
    const socket = await askWithoutReading(gateway.port, ['/v1/diff?from=0', '/v1/diff?from=0']);
    await expect.poll(() => metric(url, 'requests_total{method="GET",route="diff",status="200"}')).toBe(2);
    expect((await call('/v1/status')).status).toBe(429);
    socket.destroy();
    await expect.poll(async () => (await call('/v1/status')).status).toBe(200);
    await askWithoutReading(gateway.port, ['/v1/diff?from=0']);
    expect((await call('/v1/status')).status).toBe(200);
  });

  test('are dropped when their client never reads them', async () => {
    const { call, gateway } = await withMegabytes(12, { requests: 1, stallTimeout: 200 });
    const socket = await askWithoutReading(gateway.port, ['/v1/diff?from=0']);
    await expect.poll(async () => (await call('/v1/status')).status).toBe(200);
    await once(socket.resume(), 'close');
    expect(socket.bytesRead).toBeLessThan(24_000_000);
  });

  test('are refused for a diff past 64 MiB', async () => {
    const { call } = await withMegabytes(34);
    expect(await call('/v1/diff?from=0')).toMatchObject({ status: 413, body: { code: 'TOO_LARGE', field: 'path' } });
    expect((await call('/v1/diff/test/0?from=0')).body.changes).toHaveLength(1);
  });
});

test('each cluster has its own routes, and plain /v1 is the first', async () => {
  const [prod, staging] = [(await open()).registry, (await open()).registry];
  await prod.put('test/a', 'prod');
  await staging.put('test/a', 'staging');
  const { call } = await serve({ clusters: { prod, staging } });
  const read = async (base: string) => (await call(`${base}/v1/kv/test/a`)).body.value;
  expect([await read(''), await read('/clusters/prod'), await read('/clusters/staging')]).toEqual([
    'prod',
    'prod',
    'staging',
  ]);
  expect((await call('/clusters/staging/v1/status')).body).toMatchObject({
    cluster: 'staging',
    clusters: ['prod', 'staging'],
  });
  expect(await call('/clusters/other/v1/status')).toMatchObject({ status: 404, body: { field: 'cluster' } });
});

test('responses have the shapes that the OpenAPI document gives them', async () => {
  const { call, registry, url } = await setUp(writable);
  const { rev } = await registry.put('test/a', 1);
  const { paths, components } = (await call('/openapi.json')).body;
  const requests = [
    ['put', 'kv', '/test/a', put(2)],
    ['get', 'kv', '/test/a'],
    ['get', 'list', '/test'],
    ['get', 'diff', `/test?from=${rev}`],
    ['delete', 'kv', '/test/a', { method: 'DELETE' }],
    ['get', 'history', '/test'],
    ['get', 'activity', '/test?since=1h'],
    ['get', 'status', ''],
  ] as const;
  const $defs = JSON.parse(JSON.stringify(components.schemas).replaceAll('components/schemas', '$defs'));
  for (const [method, route, rest, init] of requests) {
    const { $ref } =
      paths[`/v1/${route}${rest && '/{path}'}`][method].responses['2XX'].content['application/json'].schema;
    const schema = z.fromJSONSchema({ ...$defs[$ref.split('/').at(-1)], $defs });
    expect(schema.safeParse((await call(`/v1/${route}${rest}`, init)).body).error, route).toBeUndefined();
    expect(schema.safeParse({}).success).toBe(false);
  }
  expect(paths['/v1/list/{path}'].get.parameters).toContainEqual(
    expect.objectContaining({
      name: 'limit',
      in: 'query',
      schema: expect.objectContaining({ type: 'integer', maximum: 10_000 }),
    }),
  );
  expect(await metric(url, 'requests_total{method="GET",route="list",status="200"}')).toBe(1);
});
