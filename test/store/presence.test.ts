import { setTimeout as sleep } from 'node:timers/promises';
import { collection, key } from 'annals';
import { describe } from 'vitest';
import { startScript } from '../support/cli.ts';
import { brief, collect, record } from '../support/registry.ts';
import { codeOf, item, leaseOf, test, times } from './faults.ts';

const [a, b] = ['a', 'b'].map(item);
const lead = key.process('scheduler', 'host', 1, true);

describe('TTL under load', () => {
  const leasesUnder = async (etcd, prefix) => {
    const fields = await etcd.etcdctl('get', '--prefix', '--keys-only', `${prefix}/test/`, '-w', 'fields');
    return new Set(fields.match(/"Lease" : \d+/g)).size;
  };

  test('records with any TTLs share few leases', async ({ registry, etcd, prefix, expect }) => {
    await Promise.all(times(3000, (n) => registry.put(item(n), n, { ttl: 600 + ((n * 7919) % 3000) })));
    expect(await leasesUnder(etcd, prefix)).toBeLessThan(200);
  });

  test('rewriting one record does not pile leases up', async ({ registry, etcd, expect }) => {
    const count = async () => Number(/found (\d+)/.exec(await etcd.etcdctl('lease', 'list'))![1]);
    const before = await count();
    await Promise.all(times(1000, (n) => registry.put(a, n, { ttl: 600 })));
    expect((await count()) - before).toBeLessThan(5);
  });

  test('5,000 records expire together, and history has each once', async ({ open, expect }) => {
    const registry = await open({ keeper: true });
    await Promise.all(times(5000, (n) => registry.put(item(n), n, { ttl: 1 })));
    await expect.poll(async () => (await registry.list('test', { limit: 1 })).items).toEqual([]);
    await registry.journal.flush();
    const gone: any[] = (await collect(registry.history('test'))).filter(({ type }) => type !== 'create');
    expect(new Set(gone.map(({ cause }) => cause))).toEqual(new Set(['expiry']));
    expect(gone.map(({ previous }) => previous).sort((x, y) => x - y)).toEqual(times(5000, (n) => n));
  });
});

describe.concurrent('over time', () => {
  test('no record is gone early, whenever it joins a lease', async ({ registry, expect }) => {
    const due = new Map<string, number>();
    const margins: number[] = [];
    const watcher = registry.watch(collection.test);
    watcher.subscribe((event) => event.type === 'delete' && margins.push(performance.now() - due.get(event.key)!));
    await watcher.ready;
    for (let n = 0; n < 24; n++) {
      const ttl = [0.5, 2, 2.7][n % 3];
      due.set(item(n).path, performance.now() + ttl * 1000);
      await Promise.all([registry.put(item(n), n, { ttl }), sleep(90)]);
    }
    await expect.poll(() => margins).toHaveLength(24);
    expect(Math.min(...margins)).toBeGreaterThanOrEqual(0);
  });

  test('time spent waiting for etcd is not taken from a TTL', async ({ registry, openProxied, proxy, expect }) => {
    const client = await openProxied();
    await client.put(b, 0, { ttl: 3 });
    const events = await record(registry.watch(a));
    proxy.refuse();
    proxy.cut();
    const writing = client.put(a, 1, { ttl: 3 });
    await sleep(2000);
    const resumed = performance.now();
    proxy.resume();
    await writing;
    await expect
      .poll(() => events)
      .toMatchObject([{ type: 'create' }, { type: 'delete', cause: 'expiry', previous: 1 }]);
    expect(performance.now() - resumed).toBeGreaterThanOrEqual(3000);
  });

  test('update keeps a TTL, touch extends it and put clears it', async ({ registry, expect }) => {
    const names = ['cleared', 'touched', 'updated'].map(item);
    await Promise.all(names.map((each) => registry.put(each, 1, { ttl: 5 })));
    const [cleared, touched, updated] = names;
    await Promise.all([
      registry.put(cleared, 2),
      registry.touch(touched, { ttl: 600 }),
      registry.update(updated, () => 2),
    ]);
    expect(await codeOf(registry.touch(cleared))).toBe('INVALID');
    await expect.poll(() => registry.get(updated)).toBeUndefined();
    expect(await codeOf(registry.touch(updated))).toBe('NOT_FOUND');
    const { items } = await registry.list('test');
    expect(items.map(({ value, ttl }) => [value, ttl])).toEqual([
      [2, undefined],
      [1, 600],
    ]);
  });

  test('touch starts the same TTL afresh', async ({ registry, expect }) => {
    await registry.put(a, 1, { ttl: 6 });
    await sleep(2000);
    const touched = performance.now();
    await registry.touch(a);
    await expect.poll(() => registry.get(a)).toBeUndefined();
    expect(performance.now() - touched).toBeGreaterThanOrEqual(6000);
  });

  test('a registration outlives its TTL with no events, and leaves when closed', async ({ registry, expect }) => {
    const registration = await registry.register(a, 1, { ttl: 4 });
    await registry.put(b, 'clock', { ttl: 6 });
    await expect.poll(() => registry.get(b)).toBeUndefined();
    await registration.update(2);
    await registration.close();
    expect(registration.state).toBe('closed');
    expect(await collect(registry.history(a))).toMatchObject([
      { value: 1 },
      { value: 2 },
      { type: 'delete', previous: 2 },
    ]);
  });

  test('a stalled owner is warned before observers see one expiry, and comes back', async ({
    registry,
    openProxied,
    proxy,
    expect,
  }) => {
    const registration = await (await openProxied()).register(a, 'mine', { ttl: 5 });
    const seen: string[] = [];
    registration.state$.subscribe((state) => seen.push(state));
    const watcher = registry.watch(a);
    watcher.subscribe((event: any) => seen.push(`${event.cause} ${event.previous ?? event.value}`));
    await watcher.ready;
    proxy.stall();
    await expect.poll(() => seen).toEqual(['registered', 'uncertain', 'expiry mine']);
    proxy.resume();
    await expect.poll(() => seen.slice(3).sort()).toEqual(['registered', 'write mine']);
  });

  test('a returning owner leaves a newer one alone, until that one goes', async ({
    registry,
    openProxied,
    proxy,
    expect,
  }) => {
    const old = await (await openProxied()).register(a, 'old', { ttl: 3 });
    proxy.stall();
    await expect.poll(() => registry.get(a)).toBeUndefined();
    const newer = await registry.register(a, 'newer');
    proxy.resume();
    await expect.poll(() => old.state).toBe('superseded');
    await old.update('old, changed');
    expect(await codeOf(old.update('é'.repeat(2e6)))).toBe('TOO_LARGE');
    expect((await registry.get(a))?.value).toBe('newer');
    await newer.close();
    await expect.poll(async () => (await registry.get(a))?.value).toBe('old, changed');
  });

  test('a superseded registration takes nothing with it', async ({ registry, open, expect }) => {
    const old = await (await open()).register(a, 'old');
    await registry.register(a, 'newer');
    await old.close();
    expect((await registry.get(a))?.value).toBe('newer');
  });

  test('none of the writes of a leader paused past its TTL land', async ({ registry, etcd, prefix, expect }) => {
    const env = { ANNALS_ENDPOINTS: etcd.endpoints[0], ANNALS_PREFIX: prefix };
    await using child = startScript('test/store/scripts/paused-leader.ts', [], { env });
    await expect.poll(() => registry.get(item('owned')), { timeout: 60_000 }).toBeDefined();
    const { fence } = await registry.campaign(lead);
    await registry.put(item('owned'), 'rival', { fence });
    const { code, stdout, stderr } = await child.stop('SIGCONT');
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    expect(JSON.parse(stdout)).toEqual({ codes: times(8, () => 'FENCED'), aborted: true });
    expect(await collect(registry.history('test'))).toMatchObject([{ value: 'first leader' }, { value: 'rival' }]);
    expect(await registry.notes.get('late')).toBeUndefined();
    expect((await registry.get(lead))?.createRev).toBe(fence.token);
  });

  test('a leader that is cut off is told before a rival wins', async ({ registry, openProxied, proxy, expect }) => {
    const client = await openProxied();
    const first = await client.campaign(lead, { ttl: 4 });
    proxy.stall();
    const second = await registry.campaign(lead);
    expect(first.signal.reason).toMatchObject({ code: 'UNAVAILABLE' });
    proxy.resume();
    await first.resign();
    expect(await codeOf(client.put(a, 1, { fence: first.fence }))).toBe('FENCED');
    expect(await codeOf(registry.put(a, 1, { fence: second.fence }))).toBe('ok');
  });

  test('a leader outlasts cut connections and its TTL, but not its lease', async ({
    registry,
    openProxied,
    proxy,
    etcd,
    prefix,
    expect,
  }) => {
    const { signal } = await (await openProxied()).campaign(lead, { ttl: 5 });
    await registry.put(b, 'clock', { ttl: 6 });
    const cutAndLook = () => (proxy.cut(), registry.get(b));
    await expect.poll(cutAndLook, { interval: 1500 }).toBeUndefined();
    expect(signal.aborted).toBe(false);
    await etcd.etcdctl('lease', 'revoke', await leaseOf(etcd, `${prefix}/${lead.path}`));
    await expect.poll(() => signal.reason?.code).toBe('FENCED');
  });

  test('a candidate waits out an outage, and one that withdrew never wins', async ({
    registry,
    openProxied,
    proxy,
    expect,
  }) => {
    const first = await registry.campaign(lead);
    const stop = new AbortController();
    const withdrawn = codeOf(registry.campaign(lead, { signal: stop.signal }));
    const waiting = (await openProxied({ timeout: 2000 })).campaign(lead);
    proxy.stall();
    stop.abort({ code: 'withdrawn' });
    expect(await withdrawn).toBe('withdrawn');
    await first.resign();
    await expect.poll(() => proxy.totalConnections).toBeGreaterThan(2);
    expect(await registry.get(lead)).toBeUndefined();
    proxy.resume();
    expect((await waiting).fence.token).toBeGreaterThan(first.fence.token);
  });

  test('a lock has one holder at a time, and is let go after a throw', async ({ open, expect }) => {
    const registries = await Promise.all(times(3, () => open()));
    await registries[0].put(a, 0);
    const tokens: number[] = [];
    const add = (n: number, registry = registries[n % 3]) =>
      registry.lock(item('lock'), async ({ fence }) => {
        tokens.push(fence.token);
        await registry.put(a, ((await registry.get(a))!.value as number) + 1, { fence });
        if (n === 4) throw new RangeError('mine');
      });
    const codes = await Promise.all(times(9, (n) => codeOf(add(n))));
    expect(codes).toEqual(times(9, (n) => (n === 4 ? 'RangeError' : 'ok')));
    expect((await registries[0].get(a))?.value).toBe(9);
    expect(tokens).toEqual([...new Set(tokens)].sort((x, y) => x - y));
  });

  test('close gives up registrations, leaderships and candidacies', async ({ registry, open, expect }) => {
    const leaving = await open();
    await leaving.register(a, 1, { ttl: 600 });
    const { signal } = await leaving.campaign(lead, { ttl: 600 });
    const waiting = codeOf(leaving.campaign(lead));
    await leaving.close();
    expect([signal.reason.code, await waiting]).toEqual(['CLOSED', 'CLOSED']);
    expect(
      brief(await collect(registry.history('')))
        .slice(2)
        .sort(),
    ).toEqual([`delete ${lead.path}`, 'delete test/a']);
  });
});
