import { gzipSync } from 'node:zlib';
import { collection, filter, key } from 'annals';
import { createClient, type Freshness, path, type StateEvent } from 'annals/client';
import { build } from 'esbuild';
import { describe, expect, onTestFinished, test } from 'vitest';
import { keysOf, metric, pod, serve, useEtcd } from '../gateway/support.ts';
import { startProxy } from '../support/proxy.ts';
import { brief, collect } from '../support/registry.ts';

const { setUp, open, compact } = useEtcd();

/** Subscribes until the test ends, and waits until it is connected or has failed. */
async function follow(client: ReturnType<typeof createClient>, selection: string, options = {}) {
  const seen = { events: [] as StateEvent[], statuses: [] as Freshness[], error: undefined as unknown };
  const subscription = client
    .watch(selection, { ...options, onStatus: (status) => seen.statuses.push(status) })
    .subscribe({ next: (event) => seen.events.push(event), error: (error) => (seen.error = error) });
  onTestFinished(() => subscription.unsubscribe());
  await expect.poll(() => seen.statuses.length > 0 || seen.error !== undefined).toBe(true);
  return Object.assign(seen, { subscription, states: () => seen.statuses.map(({ state }) => state) });
}

describe('reads and writes', () => {
  test('take paths, and the keys and filters of the library', async () => {
    const { url, registry } = await setUp({ anonymous: { access: 'write' } });
    const client = createClient({ baseUrl: `${url}/` });
    const odd = '../a b?c#d%2F*ü';
    const written = await client.put(path('test', odd), 1, { reason: 'a&b=c' });
    expect(written).toEqual(await registry.get(collection.test.key(odd)));
    expect(await client.get(collection.test.key(odd))).toMatchObject({ value: 1, reason: 'a&b=c' });
    await expect(client.put(written.key, 2, { rev: 0 })).rejects.toMatchObject({ code: 'CONFLICT', status: 409 });
    expect(await client.delete(written.key)).toMatchObject({ key: written.key });
    expect(await client.get(written.key)).toBeUndefined();
    await expect(client.delete(written.key)).rejects.toMatchObject({ code: 'NOT_FOUND' });
    expect(await client.delete(written.key, { force: true })).toBeUndefined();
    expect((await client.get(written.key, { rev: written.rev }))?.value).toBe(1);

    await registry.put(key.pod('shop', 'web', 'web', 'a'), pod('a'));
    await registry.put(key.config('other', 'c'), { metadata: { name: 'c' } });
    expect(keysOf((await client.list(filter.inNamespace('other'))).items)).toEqual(['config/other/c']);
    expect((await client.list([filter.pod.byNamespace('shop'), 'config'])).items).toHaveLength(2);
    expect((await client.diff('pod', { from: written.rev })).changes).toMatchObject([{ type: 'added' }]);
  });

  test('list and history fetch every page', async () => {
    const { url, registry } = await setUp();
    const names = Array.from({ length: 5001 }, (_, n) => `test/${String(n).padStart(4, '0')}`);
    const written = await Promise.all(names.map((name) => registry.put(name, 0)));
    const rev = Math.max(...written.map((entry) => entry.rev));
    await registry.delete(names.at(-1)!);
    const client = createClient({ baseUrl: url });
    const all = await client.list('test', { rev });
    expect([keysOf(all.items), all.next]).toEqual([names, undefined]);
    expect(await client.list('test', { limit: 2 })).toMatchObject({ items: { length: 2 }, next: expect.any(String) });
    expect(keysOf(await collect(client.history('test', { until: rev }))).sort((a, b) => a!.localeCompare(b!))).toEqual(
      names,
    );
    const newest = await collect(client.history('test', { reverse: true, limit: 501 }));
    expect([newest.length, newest[0].type]).toEqual([501, 'delete']);
  });

  test('fail with a code, and never take a wrong address for an absent record', async () => {
    const { url, gateway } = await setUp();
    const client = createClient({ baseUrl: url });
    await expect(client.list('test', { labels: '(' })).rejects.toMatchObject({ code: 'INVALID', field: 'labels' });
    await expect(client.get('test/../secret')).rejects.toMatchObject({ code: 'INVALID' });
    await expect(client.get('test/a', { signal: AbortSignal.abort('enough') })).rejects.toBe('enough');
    await expect(createClient({ baseUrl: `${url}/wrong` }).get('test/a')).rejects.toMatchObject({ status: 404 });
    await expect(createClient({ baseUrl: url, cluster: 'wrong' }).get('test/a')).rejects.toMatchObject({
      field: 'cluster',
    });
    const loginPage = createClient({ baseUrl: url, fetch: async () => new Response('<h1>Sign in</h1>') });
    await expect(loginPage.get('test/a')).rejects.toMatchObject({ code: 'FAILED' });
    await gateway.close();
    await expect(client.get('test/a')).rejects.toMatchObject({ code: 'UNAVAILABLE' });
    await expect(client.put('test/a', 1)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  });
});

describe('a watch', () => {
  test('misses and repeats nothing across a restart and a compaction, and reconnects with fresh headers', async () => {
    const tokens = (token: string) => [{ name: 'page', token }];
    let token = 'the-token-before-the-restart';
    const { url, registry, gateway } = await setUp({ tokens: tokens(token) });
    const client = createClient({ baseUrl: url, headers: async () => ({ authorization: `Bearer ${token}` }) });
    const watch = await follow(client, 'test');
    await registry.put('test/a', 1);
    await expect.poll(() => watch.events).toHaveLength(1);

    await gateway.close();
    await registry.put('test/b', 1);
    await registry.delete('test/a');
    await compact();
    token = 'the-token-after-the-restart';
    await serve({ registry, port: gateway.port, tokens: tokens(token) });
    await registry.put('test/c', 1);
    await expect
      .poll(() => brief(watch.events))
      .toEqual(['create test/a', 'create test/b', 'delete test/a', 'create test/c']);
    expect(watch.states().join()).toMatch(/^live(,stale)+,live$/);
  });

  test('continues an initial state that was cut in the middle of an event', async () => {
    const { url, registry } = await setUp();
    const names = Array.from({ length: 200 }, (_, n) => `test/${100 + n}`);
    await Promise.all(names.map((name) => registry.put(name, 'ü'.repeat(1000))));
    const proxy = await startProxy(url);
    onTestFinished(() => proxy.close());
    const cut = proxy.cutAfterReplyBytes(150_001);
    const watch = await follow(createClient({ baseUrl: proxy.endpoint }), 'test', { initial: true });
    await cut;
    await expect.poll(() => brief(watch.events)).toEqual([...names.map((name) => `create ${name}`), 'synced']);
    expect(new Set(watch.events.map((event) => event.value))).toEqual(new Set(['ü'.repeat(1000), undefined]));
    expect(watch.states()).toContain('stale');
  });

  test('gives up a connection that has fallen silent', async () => {
    const { url, registry } = await setUp({ heartbeatInterval: 200 });
    const proxy = await startProxy(url);
    onTestFinished(() => proxy.close());
    const watch = await follow(createClient({ baseUrl: proxy.endpoint }), 'test');
    proxy.stall();
    await registry.put('test/a', 1);
    await expect
      .poll(() => watch.statuses.at(-1))
      .toMatchObject({ state: 'stale', reason: expect.stringMatching(/silent/) });
    proxy.resume();
    await expect.poll(() => brief(watch.events)).toEqual(['create test/a']);
  });

  test('ends with an error where a retry cannot help', async () => {
    const { url, registry } = await setUp({
      authenticate: ({ headers }) => (headers.has('x-user') ? { name: 'user' } : undefined),
    });
    const stranger = await follow(createClient({ baseUrl: url }), 'test');
    await expect.poll(() => stranger.error).toMatchObject({ code: 'FORBIDDEN', status: 401 });
    await registry.journal.trim((await registry.put('test/a', 1)).rev);
    const late = await follow(createClient({ baseUrl: url, headers: { 'x-user': 'a' } }), 'test', { rev: 1 });
    expect(late.error).toMatchObject({ code: 'HISTORY_GONE' });
  });

  test('polls without holding a connection, misses nothing, and stays live', async () => {
    const { url, registry } = await setUp();
    let connections = 0;
    const counting = (address: string, init: RequestInit) => (connections++, fetch(address, init));
    const wanted: { interval?: number } = {};
    await registry.put('test/0', 0);
    const options = { initial: true, poll: () => wanted.interval };
    const seen = await follow(createClient({ baseUrl: url, fetch: counting }), 'test', options);
    wanted.interval = 20;
    for (const name of ['test/1', 'config/shop/other', 'test/2']) {
      const before = connections;
      await registry.put(name, { metadata: { name } });
      await expect.poll(() => connections).toBeGreaterThan(before + 3);
    }
    expect(keysOf(seen.events.filter(({ type }) => type === 'create'))).toEqual(['test/0', 'test/1', 'test/2']);
    expect(seen.states()).toEqual(['live']);
  });

  test('hangs up when it is unsubscribed or aborted', async () => {
    const { url } = await setUp();
    const client = createClient({ baseUrl: url });
    const stop = new AbortController();
    const [first, second] = [await follow(client, 'test'), await follow(client, 'test', { signal: stop.signal })];
    expect(await metric(url, 'streams{cluster="default"}')).toBe(2);
    first.subscription.unsubscribe();
    stop.abort();
    await expect.poll(() => metric(url, 'streams{cluster="default"}')).toBe(0);
    expect([second.subscription.closed, second.error]).toEqual([true, undefined]);
  });
});

describe('a view', () => {
  test('gives the same snapshot until something changes, and continues after a pause', async () => {
    const { url, registry } = await setUp();
    for (const name of ['b', 'c']) await registry.put(`test/${name}`, 1);
    const { subscribe, getSnapshot } = createClient({ baseUrl: url }).view('test');
    expect(getSnapshot()).toMatchObject({ state: 'loading', loaded: false, items: [] });
    let notified = getSnapshot();
    const unsubscribe = subscribe(() => (notified = getSnapshot()));
    await expect.poll(() => notified.state).toBe('live');
    const first = notified;
    expect(getSnapshot()).toBe(first);

    await registry.put('test/a', 1);
    await expect.poll(() => keysOf(notified.items)).toEqual(['test/a', 'test/b', 'test/c']);
    expect(notified.items[1]).toBe(first.items[0]);
    expect(first.items).toHaveLength(2);

    unsubscribe();
    expect(getSnapshot().state).toBe('stale');
    await registry.delete('test/c');
    onTestFinished(subscribe(() => (notified = getSnapshot())));
    await expect.poll(() => keysOf(notified.items)).toEqual(['test/a', 'test/b']);
    expect(notified.items[1]).toBe(first.items[0]);
  });

  test('swaps its records whole when the registry is replaced', async () => {
    const { url, registry, gateway } = await setUp();
    await registry.put('test/old', 1);
    const replacement = (await open()).registry;
    await Promise.all(Array.from({ length: 300 }, (_, n) => replacement.put(`test/${n}`, 'x'.repeat(5000))));
    const view = createClient({ baseUrl: url }).view('test');
    const sizes = new Set<number>();
    onTestFinished(view.subscribe(() => view.getSnapshot().loaded && sizes.add(view.getSnapshot().items.length)));
    await expect.poll(() => view.getSnapshot().state).toBe('live');
    await gateway.close();
    await serve({ registry: replacement, port: gateway.port });
    await expect.poll(() => view.getSnapshot()).toMatchObject({ state: 'live', items: { length: 300 } });
    expect([...sizes]).toEqual([1, 300]);
  });

  test('says why it failed', async () => {
    const view = createClient({ baseUrl: (await setUp()).url }).view('nothing');
    onTestFinished(view.subscribe(() => {}));
    await expect.poll(view.getSnapshot).toMatchObject({ state: 'failed', error: { code: 'INVALID' } });
  });
});

test('the bundle for browsers is under 15 kB gzipped, with nothing of Node or zod', async () => {
  const { outputFiles, metafile } = await build({
    entryPoints: ['src/client/index.ts'],
    platform: 'browser',
    format: 'esm',
    bundle: true,
    minify: true,
    metafile: true,
    write: false,
  });
  expect(gzipSync(outputFiles[0].contents).length).toBeLessThan(15_000);
  expect(Object.keys(metafile.inputs).filter((name) => /zod|^node:|src\/store/.test(name))).toEqual([]);
});
