import { createHash } from 'node:crypto';
import { defineCollection } from 'annals';
import { createGateway, type Permissions, serveGateway } from 'annals/gateway';
import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { caller, keyring, keysOf, pod, rawRequest, serve, useEtcd } from './support.ts';

const servers = useEtcd();
const token = 'a-token-for-these-tests';
const bearer = { authorization: `Bearer ${token}` };
const put = (value: unknown) => ({ method: 'PUT', body: JSON.stringify(value) });

/** A gateway, and requests to it with a token that has these permissions. */
async function setUp(permissions: Partial<Permissions>) {
  const all = await servers.setUp({ tokens: [{ name: 'team', token, ...permissions }] }, { keyring });
  return { ...all, ...caller(all.url, bearer), anonymous: all.call };
}

/** A response's text, with the paths inside its cursors spelled out. */
function spelledOut(text: string) {
  return (
    text + [...text.matchAll(/\d+\.[\w-]*\.[is]([\w-]+)/g)].map(([, path]) => Buffer.from(path, 'base64url')).join()
  );
}

describe('by default', () => {
  test('the gateway is on loopback and read-only', async () => {
    const { url, call, registry } = await servers.setUp();
    await registry.put('test/a', 1);
    expect(new URL(url).hostname).toBe('127.0.0.1');
    expect(await call('/v1/kv/test/a', put(2))).toMatchObject({ status: 403, body: { code: 'FORBIDDEN' } });
    expect((await call('/v1/kv/test/a', { method: 'DELETE' })).status).toBe(403);
    expect((await call('/v1/kv/test/a')).body.value).toBe(1);
  });

  test('other machines are not served', async () => {
    const { registry } = await servers.open();
    await expect(serveGateway({ registry, host: '0.0.0.0', port: 0 })).rejects.toMatchObject({ code: 'REFUSED' });
    const gateway = createGateway({ registry });
    const statusFor = async (remoteAddress: string) =>
      (await gateway.fetch(new Request('http://localhost/v1/list'), { incoming: { socket: { remoteAddress } } }))
        .status;
    expect([await statusFor('192.0.2.1'), await statusFor('::ffff:127.0.0.1'), await statusFor('::1')]).toEqual([
      403, 200, 200,
    ]);
    for (const socket of [{ localAddress: '192.0.2.2' }, { destroyed: true }]) {
      expect((await gateway.fetch(new Request('http://localhost/v1/list'), { incoming: { socket } })).status).toBe(403);
    }
    gateway.close();
  });
});

describe('tokens', () => {
  test('are needed on every route that tells anything, and a write is recorded under their name', async () => {
    const { call, anonymous } = await setUp({ access: 'write' });
    const routes = ['kv/test/a', 'list', 'history', 'diff?from=1', 'activity?since=1h', 'watch', 'status'];
    for (const path of ['/metrics', ...routes.flatMap((route) => [`/v1/${route}`, `/clusters/default/v1/${route}`])]) {
      const refused = await anonymous(path);
      expect([refused.status, refused.headers.get('www-authenticate')], path).toEqual([401, 'Bearer realm="annals"']);
      expect((await anonymous(path, { headers: { authorization: `Bearer ${token}x` } })).status, path).toBe(401);
    }
    for (const path of ['/healthz', '/readyz', '/openapi.json']) expect((await anonymous(path)).status).toBe(200);
    expect((await call('/v1/kv/test/a', put(1))).body.actor).toBe('team');
  });

  test('may be given as a digest, are read-only unless they say so, and keep to their clusters', async () => {
    const clusters = { prod: (await servers.open()).registry, staging: (await servers.open()).registry };
    const sha256 = createHash('sha256').update(token).digest('hex');
    const { url } = await serve({ clusters, tokens: [{ name: 'team', sha256, clusters: ['staging'] }] });
    const { call } = caller(url, bearer);
    expect((await call('/v1/status')).body).toMatchObject({ cluster: 'staging', clusters: ['staging'] });
    expect((await call('/clusters/prod/v1/list')).status).toBe(404);
    expect((await call('/v1/kv/test/a', put(1))).status).toBe(403);
  });

  test('stay out of URLs and logs', async () => {
    const lines: unknown[] = [];
    const log = (facts: object) => void lines.push(facts);
    const logger = { debug: log, info: log, warn: log, error: log };
    const { call } = await servers.setUp({ tokens: [{ name: 'team', token }], logger });
    expect((await call(`/v1/list?access_token=${token}`)).status).toBe(401);
    const refused = await call(`/v1/list/test?token=${token}`, { headers: bearer });
    expect(refused.body).toMatchObject({ status: 400, field: 'token' });
    expect(lines.at(-1)).toMatchObject({ method: 'GET', path: '/v1/list/test', status: 400, caller: 'team' });
    expect(JSON.stringify(lines) + refused.raw).not.toContain(token);
  });

  test('end their streams when they expire', async () => {
    const { call } = await servers.setUp({
      authenticate: () => ({ name: 'brief', expires: new Date(Date.now() + 3000) }),
    });
    expect(await call('/v1/watch/test')).toMatchObject({ status: 200, raw: expect.stringContaining('heartbeat') });
    expect((await (await setUp({ expires: new Date(0) })).call('/v1/list')).body.detail).toMatch(/expired/);
  });

  test.each([
    [[], /at least one/],
    [[{ name: 'a', token: 'short' }], /tokens.0.token: .*16 characters/],
    [[{ name: 'a', token, path: ['pod/shop'] }], /tokens.0.path: /],
    [[{ name: 'a', token, paths: [''] }], /tokens.0.paths.0: /],
    [[{ name: 'a', token, paths: ['pod/sh*'] }], /whole segment/],
    [
      [
        { name: 'a', token },
        { name: 'b', token },
      ],
      /same token/,
    ],
  ])('are refused when mistaken: %j', async (tokens, message) => {
    const { registry } = await servers.open();
    expect(() => createGateway({ registry, tokens })).toThrow(message);
  });
});

describe('path prefixes', () => {
  const paths = ['pod/shop/public', 'config/*/open', 'flag/shop'];
  const [home, alias, moved] = ['pod/shop/hidden/web/a', 'pod/shop/public/web/a', 'pod/shop/public/web/b'];

  test('hold on every route: nothing outside them is ever named', async () => {
    const { call, stream, registry, prefix } = await setUp({ paths, access: 'write' });
    await registry.put(defineCollection('hidden', { segments: ['name'], schema: z.number() }).key('a'), 1);
    const { rev } = await registry.put('config/shop/open', { metadata: { name: 'open' } });
    const streams = [
      await stream('/v1/watch?initial'),
      await stream('/v1/watch/pod/*/*?aliases'),
      await stream('/v1/watch/*'),
    ];

    const move = (from: string, to: string) =>
      registry.transaction(async (tx) => {
        tx.delete(from, { origin: { cause: 'move', movedTo: to } });
        tx.put(to, pod('b'), { origin: { cause: 'move', movedFrom: from } });
      });
    await registry.put('config/shop/hidden', { metadata: { name: 'hidden' } });
    await registry.put('pod/shop/public-hidden/web/c', pod('hidden'));
    await registry.put(home, pod('a'));
    await registry.put(alias, pod('a'), { origin: { aliasOf: home } });
    await registry.put('pod/shop/hidden/web/b', pod('b', { was: 'hidden' }));
    await move('pod/shop/hidden/web/b', moved);
    await move(moved, 'pod/shop/hidden-too/web/b');
    await servers.etcd.etcdctl('put', `${prefix}/config/hidden/broken`, 'not JSON');
    await registry.notes.set('mirror/state/resource/Hidden.example.com', {
      state: 'stale',
      since: new Date().toISOString(),
    });
    const interval = { from: new Date().toISOString(), to: new Date().toISOString(), reason: 'away' };
    await registry.transaction(async (tx) => {
      tx.gap({ paths: ['config/shop/hidden'], ...interval });
      tx.gap({ paths: ['pod/hidden', 'pod/shop'], ...interval });
    });
    await registry.put('pod/shop/public/web/z', pod('z'));

    const direct = await registry.list('');
    expect([direct.invalid.length, direct.stale.length]).toEqual([1, 1]);
    const selections = [
      '',
      '/*',
      '/*/shop',
      '/pod',
      '/pod/*/*/web',
      `/${moved}`,
      `/${alias}`,
      '?namespace=shop',
      '?path=pod&path=config',
    ];
    const reads = [
      ['list', 'aliases'],
      ['list', 'limit=1'],
      ['history', 'limit=1'],
      ['history', 'reverse'],
      ['diff', `from=${rev}`],
      ['activity', 'since=1h'],
    ];
    for (const selection of selections) {
      for (const [route, query] of reads) {
        const path = `/v1/${route}${selection}${selection.includes('?') ? '&' : '?'}${query}`;
        for (let after = ''; ;) {
          const { status, raw, body } = await call(path + after);
          expect(status, path).toBe(200);
          expect(spelledOut(raw), path).not.toMatch(/hidden/i);
          if (!body.next) break;
          after = `&after=${body.next}`;
        }
      }
    }
    for (const path of ['/v1/status', `/v1/kv/${alias}`, '/v1/list/flag', '/v1/kv/flag/shop/a', '/metrics']) {
      expect((await call(path)).raw, path).not.toMatch(/hidden/i);
    }
    for (const each of streams) {
      await expect.poll(async () => keysOf(await each.events(1))).toContain('pod/shop/public/web/z');
      expect(spelledOut(JSON.stringify(each.messages))).not.toMatch(/hidden/i);
    }

    expect(keysOf((await call('/v1/list')).body.items)).toEqual(['config/shop/open', alias, 'pod/shop/public/web/z']);
    expect((await call(`/v1/history/${moved}`)).body.items).toMatchObject([
      { type: 'create', key: moved, cause: 'move' },
      { type: 'delete', key: moved, cause: 'move' },
      { type: 'gap', paths: ['pod/shop/public'] },
    ]);
    expect((await call('/v1/status')).body.collections.map(({ root }) => root).sort()).toEqual(['config', 'pod']);
  });

  test('refuse what lies wholly outside them, however it is spelled', async () => {
    const { call, registry, url } = await setUp({ paths, access: 'write' });
    await registry.put(home, pod('a'));
    const outside = [
      home,
      'pod/shop/public-2',
      'pod/other',
      'secret',
      '*/other/hidden',
      'pod/shop/~68idden',
      'pod%2Fshop%2Fhidden',
    ];
    for (const route of [
      'kv/PATH?',
      'list/PATH?',
      'history/PATH?',
      'watch/PATH?',
      'diff/PATH?from=1',
      'activity/PATH?since=1h',
      'list/config?path=PATH',
    ]) {
      for (const path of outside)
        expect((await call(`/v1/${route.replace('PATH', path)}`)).status, route + path).toBe(403);
    }
    for (const dots of ['..', '%2E%2E', '.%2e%2F.']) {
      const { status } = await rawRequest(url, {
        path: `/v1/kv/pod/shop/public/${dots}/hidden/web/a`,
        headers: bearer,
      });
      expect([400, 403], dots).toContain(status);
    }
    expect((await call('/v1/list/pod?namespace=other')).status).toBe(403);
    expect((await call(`/v1/kv/${home}`, put(pod('a')))).status).toBe(403);
    expect((await call(`/v1/kv/${home}`, { method: 'DELETE' })).status).toBe(403);
    expect((await call(`/v1/kv/${moved}`, put(pod('b')))).status).toBe(201);
  });

  test('let a stream see the first records of a collection that is defined later', async () => {
    const { stream, registry } = await setUp({ paths });
    const everything = await stream('/v1/watch');
    const flags = defineCollection('flag', { segments: ['namespace', 'name'], schema: z.boolean() });
    await registry.put(flags.key('other', 'a'), true);
    await registry.put(flags.key('shop', 'a'), true);
    expect(keysOf(await everything.events(1))).toEqual(['flag/shop/a']);
  });
});

describe('secret values', () => {
  const secret = (password: string) => ({
    kind: 'Secret',
    metadata: { name: 'db', labels: { app: 'db' }, annotations: { applied: password } },
    stringData: { password },
  });

  test('reach only a caller with the permission for them', async () => {
    const { call, stream, registry, prefix } = await setUp({ access: 'write' });
    const vault = defineCollection('vault', { segments: ['name'], schema: z.unknown(), encrypted: true });
    await registry.put(vault.key('a'), { labels: { pin: 'swordfish-0' } });
    await registry.put('test/was', 'swordfish-1', { encrypt: true });
    await registry.put('test/gone', 'swordfish-2', { encrypt: true });
    const { rev } = await registry.put('secret/shop/db', secret('swordfish-3'));
    const live = await stream('/v1/watch?initial');
    await registry.put('secret/shop/db', secret('swordfish-4'));
    await registry.put('test/was', 'plain');
    await registry.delete('test/gone');
    await servers.etcd.etcdctl('put', `${prefix}/vault/bare`, '"swordfish-5"');
    await servers.etcd.etcdctl('put', `${prefix}/secret/shop/bare`, JSON.stringify(secret('swordfish-6')));

    const reads = [
      'kv/secret/shop/db',
      'kv/secret/shop/db?fields=stringData',
      'kv/vault/bare',
      `kv/test/was?rev=${rev}`,
    ];
    const trusted = await serve({ registry, anonymous: { secrets: true } });
    for (const path of [
      ...reads,
      'list',
      `list?rev=${rev}`,
      'history',
      'history/test/gone',
      `diff?from=${rev}`,
      `diff/test?from=${rev}`,
    ]) {
      expect((await call(`/v1/${path}`)).raw, path).toMatch(/^(?!.*swordfish).*"withheld":true/);
      expect((await trusted.call(`/v1/${path}`)).raw, path).toContain('swordfish');
    }
    await expect.poll(async () => keysOf(await live.events(1))).toContain('secret/shop/bare');
    expect(JSON.stringify(live.messages)).not.toContain('swordfish');
    expect((await call('/v1/kv/secret/shop/db')).body.value).toEqual({
      kind: 'Secret',
      metadata: { name: 'db', labels: { app: 'db' } },
    });
    expect((await call('/v1/kv/secret/shop/db', put(secret('mine')))).status).toBe(403);
  });

  test('in an ordinary collection cannot be replaced or deleted without that permission', async () => {
    const { call, registry, prefix } = await setUp({ access: 'write' });
    await registry.put('test/key', 'swordfish', { encrypt: true });
    const keyless = await serve({
      registry: (await servers.open({ prefix })).registry,
      anonymous: { access: 'write' },
    });
    for (const send of [call, keyless.call]) {
      for (const init of [put('mine'), { method: 'DELETE' }])
        expect((await send('/v1/kv/test/key', init)).status).toBe(403);
    }
    expect((await registry.get('test/key'))?.value).toBe('swordfish');
    await servers.etcd.etcdctl('put', `${prefix}/test/broken`, '{');
    expect((await call('/v1/kv/test/broken', put('mended'))).status).toBe(200);
  });

  test('cannot be guessed through conditions', async () => {
    const { call, registry } = await setUp({});
    await registry.put('secret/shop/db', secret('right'));
    await registry.put('secret/shop/db-2', secret('right'));
    await registry.put('test/a', { labels: { pin: 'right' } }, { encrypt: true });
    for (const query of [
      'list?limit=1&where=stringData.password%3D',
      'history?where=stringData.password%3D',
      'list?labels=pin%3D',
    ]) {
      const [right, wrong] = [(await call(`/v1/${query}right`)).body, (await call(`/v1/${query}wrong`)).body];
      expect([right.items, right.next], query).toEqual([wrong.items, wrong.next]);
    }
    expect((await call('/v1/list?labels=app%3Ddb')).body.items).toHaveLength(2);
  });

  test('cannot be guessed from the cursors of records that were written with them', async () => {
    const { call, stream, registry } = await setUp({});
    const { cursor } = await registry.resolve();
    await registry.transaction(async (tx) => {
      tx.put('config/shop/c', { metadata: { name: 'c' } });
      tx.put('secret/shop/db', secret('right'));
    });
    const whole = (await registry.list('')).cursor;
    async function seenWith(guess: string) {
      const where = `where=stringData.password!%3D${guess}`;
      return [
        (await call(`/v1/history?${where}`)).body,
        (await call(`/v1/history?${where}&reverse&after=${whole}`)).body,
        await (await stream(`/v1/watch?${where}&after=${cursor}`)).events(1),
      ];
    }
    expect(await seenWith('right')).toEqual(await seenWith('wrong'));
  });
});

describe('browsers', () => {
  test('a Host that the gateway was not told of is refused', async () => {
    const { url } = await servers.setUp({ hosts: ['Ops.example.com'] });
    const statusFor = async (host: string, path = '/v1/list') =>
      (await rawRequest(url + path, { headers: { host } })).status;
    for (const host of ['localhost:1', '[::1]:80', 'ops.example.com:8443'])
      expect(await statusFor(host), host).toBe(200);
    for (const host of ['other.example', 'localhost.other.example', '127.0.0.1.example'])
      expect(await statusFor(host), host).toBe(403);
    expect([await statusFor('other.example', '/'), await statusFor('other.example', '/healthz')]).toEqual([403, 200]);
  });

  test('Origin is checked for a request without a Host header too, as over HTTP/2', async () => {
    const gateway = createGateway({ registry: (await servers.open()).registry });
    const statusFor = async (origin: string) =>
      (await gateway.fetch(new Request('http://localhost:1/v1/list', { headers: { origin } }))).status;
    expect([await statusFor('null'), await statusFor('http://localhost:1')]).toEqual([403, 200]);
    gateway.close();
  });

  test('only listed origins get CORS, and others are refused before any write', async () => {
    const friend = 'https://ops.example.com';
    const { call, url, registry } = await servers.setUp({ origins: [`${friend}/`], anonymous: { access: 'write' } });
    for (const origin of ['https://other.example', 'null', `${friend}.other.example`, 'http://127.0.0.1:1']) {
      const refused = await call('/v1/kv/test/a', { ...put(1), headers: { origin } });
      expect([refused.status, refused.body.field, refused.headers.get('access-control-allow-origin')]).toEqual([
        403,
        'Origin',
        null,
      ]);
    }
    expect(await registry.get('test/a')).toBeUndefined();
    expect((await call('/v1/list', { headers: { origin: url } })).status).toBe(200);

    const headers = { origin: friend, 'access-control-request-headers': 'last-event-id' };
    const preflight = await call('/v1/watch', { method: 'OPTIONS', headers });
    expect([preflight.status, preflight.headers.get('access-control-allow-headers')]).toEqual([204, 'last-event-id']);
    expect((await call('/v1/kv/test/a', { headers })).headers.get('access-control-allow-origin')).toBe(friend);
    expect(() => createGateway({ registry, origins: ['*'] })).toThrow(/not an origin/);
  });
});
