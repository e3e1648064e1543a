import { collection, connect, defineCollection, key } from 'annals';
import { startEtcd } from 'annals/testing';
import { describe, expect } from 'vitest';
import * as z from 'zod';
import { brief, collect } from '../support/registry.ts';
import { codeOf, item, leaderOf, leaseOf, test, times } from './faults.ts';

const [a, b, c] = ['a', 'b', 'c'].map(item);
const flags = defineCollection('flag', { segments: ['name'], schema: z.object({ on: z.boolean() }) });

describe('verbs', () => {
  // The outcome on an absent record, then on a present one.
  test.for([
    ['create', {}, 'ok', 'ALREADY_EXISTS'],
    ['create', { force: true }, 'ok', 'ok'],
    ['create', { rev: 'current' }, 'INVALID', 'INVALID'],
    ['replace', {}, 'NOT_FOUND', 'ok'],
    ['replace', { force: true }, 'ok', 'ok'],
    ['replace', { rev: 'current' }, 'CONFLICT', 'ok'],
    ['put', {}, 'ok', 'ok'],
    ['put', { rev: 0 }, 'ok', 'CONFLICT'],
    ['put', { rev: 'old' }, 'CONFLICT', 'CONFLICT'],
    ['put', { rev: 'current', force: true }, 'INVALID', 'INVALID'],
    ['update', {}, 'NOT_FOUND', 'ok'],
    ['update', { force: true }, 'ok', 'ok'],
    ['update', { rev: 'current' }, 'CONFLICT', 'ok'],
    ['update', { rev: 'old' }, 'CONFLICT', 'CONFLICT'],
    ['delete', {}, 'NOT_FOUND', 'ok'],
    ['delete', { force: true }, 'ok', 'ok'],
    ['delete', { rev: 'current' }, 'CONFLICT', 'ok'],
    ['delete', { rev: 'old' }, 'CONFLICT', 'CONFLICT'],
  ] as const)('%s %j gives %s, %s', async ([verb, given, ifAbsent, ifPresent]: any, { registry }) => {
    const revs = { old: (await registry.put(b, 'first')).rev, current: (await registry.put(b, 'before')).rev };
    const options = { ...given, rev: revs[given.rev] ?? given.rev };
    const call = (target) =>
      verb === 'delete'
        ? registry.delete(target, options)
        : registry[verb](target, verb === 'update' ? () => 'after' : 'after', options);
    expect([await codeOf(call(a)), await codeOf(call(b))]).toEqual([ifAbsent, ifPresent]);
    const after = verb === 'delete' ? undefined : 'after';
    expect((await registry.get(a))?.value).toBe(ifAbsent === 'ok' ? after : undefined);
    expect((await registry.get(b))?.value).toBe(ifPresent === 'ok' ? after : 'before');
  });

  test('a delete takes no neighbour, and one that finds nothing is no event', async ({ registry }) => {
    await Promise.all(['shop', 'shop-2', 'shop/x'].map((name) => registry.put(item(name), 1)));
    await registry.delete(item('shop'));
    await registry.delete(item('shop'), { force: true });
    expect((await registry.list('test')).items).toHaveLength(2);
    expect(brief(await collect(registry.history('test'))).slice(3)).toEqual(['delete test/shop']);
  });

  test('a value is stored as it was at the call', async ({ registry }) => {
    const value = { count: 1 };
    const writing = registry.put(a, value);
    value.count = 2;
    await writing;
    expect((await registry.get(a))?.value).toEqual({ count: 1 });
  });

  test('updates from several connections lose nothing', async ({ open }) => {
    const registries = await Promise.all(times(3, () => open()));
    const add = (count) => (count ?? 0) + 1;
    await Promise.all(times(90, (n) => registries[n % 3].update(a, add, { force: true })));
    expect((await registries[0].get(a))?.value).toBe(90);
  });

  test('update keeps the fields that its schema does not know', async ({ registry }) => {
    const schema = z.object({ on: z.boolean(), rules: z.array(z.object({ name: z.string() })) });
    const narrow = collection.test.withSchema(schema).key('a');
    await registry.put(a, {
      on: false,
      note: 'x',
      rules: [
        { name: 'p', weight: 1 },
        { name: 'q', weight: 2 },
      ],
    });
    await registry.update(narrow, ({ rules }) => ({ on: true, rules: rules.slice(1) }));
    expect((await registry.get(a))?.value).toEqual({ on: true, note: 'x', rules: [{ name: 'q', weight: 2 }] });
  });

  test('an update that awaits a write to its own key fails instead of hanging', async ({ open, registry }) => {
    await registry.put(a, 1);
    const hasty = await open({ timeout: 2000 });
    expect(await codeOf(hasty.update(a, async () => (await hasty.put(a, 2)).value))).toBe('TIMEOUT');
  });

  test("an owner's record is read-only to others, by every verb", async ({ registry }) => {
    const [owned, free] = [key.namespace('owned'), key.namespace('free')];
    const value = { metadata: { name: 'x' } };
    await registry.put(owned, value, { origin: { owner: 'mirror' } });
    const codes = await Promise.all(
      [
        registry.put(owned, value),
        registry.update(owned, () => value),
        registry.delete(owned, { force: true }),
        registry.delete(owned, { cascade: true }),
        registry.deleteAll(collection.namespace),
        registry.transaction((tx) => tx.put(owned, value)),
      ].map(codeOf),
    );
    expect(codes).toEqual(times(6, () => 'FORBIDDEN'));
    expect(await codeOf(registry.put(free, value))).toBe('ok');
  });
});

test('bad input names its cause and writes nothing', async ({ registry, open, etcd, prefix }) => {
  const loose: any = registry;
  const cases: [() => Promise<unknown>, RegExp][] = [
    [() => loose.put(flags.key('x'), { on: 'yes' }), /flag\/x fails its schema\. on: .*expected boolean/],
    [() => registry.put('test//a', 1), /empty segment/],
    [() => registry.put('/test/a', 1), /starts with a slash/],
    [() => registry.put('test/a/b', 1), /has 1 segment/],
    [() => registry.delete('test/*'), /not one key/],
    [() => registry.put('pods/a/b/c/d', 1), /Did you mean pod\?/],
    [() => loose.put(undefined, 1), /No collection is known/],
    [() => registry.put(a, 1, { ttl: 0 }), /ttl must be/],
    [() => registry.put(a, 1, { ttl: Number.NaN }), /ttl must be/],
    [() => loose.put(a, 1, { ttl: '60' }), /ttl must be/],
    [() => registry.put(a, 1, { rev: 1.5 }), /rev must be a whole number/],
    [() => loose.put(a, 1, { reason: 5 }), /reason must be a string/],
    [() => loose.put(a, 1, { fence: { key: 'k', lease: 'none' } }), /fence must be/],
    [() => registry.delete(a, { cascade: true }), /cascade is for/],
    [() => registry.notes.set('two words', 1), /not a note's name/],
  ];
  for (const [call, message] of cases) {
    await expect(call()).rejects.toMatchObject({ code: 'INVALID', message: expect.stringMatching(message) });
  }
  expect(await codeOf((await open({ readOnly: true })).put(a, 1))).toBe('FORBIDDEN');
  await expect(registry.put(a, 1, { signal: AbortSignal.abort(new Error('enough')) })).rejects.toThrow('enough');
  expect(await etcd.etcdctl('get', '--prefix', prefix)).toBe('');
});

describe('group commit', () => {
  test('writes to one key commit in call order, whatever each must wait for', async ({ registry }) => {
    const large = 'x'.repeat(400_000);
    const writes = [
      (n) => registry.put(a, { n }),
      (n) => registry.put(a, { n }, { ttl: 100 + n * 50 }),
      (n) => registry.update(a, () => ({ n })),
      (n) => registry.put('test/a', n < 10 ? { n, large } : { n }),
      (n) => registry.transaction((tx) => tx.put(a, { n })),
    ];
    await Promise.all(times(60, (n) => Promise.all([writes[n % 5](n), registry.put(item(n), n)])));
    const events: any[] = await collect(registry.history(a));
    expect(events.map(({ value }) => value.n)).toEqual(times(60, (n) => n));
  });

  test('a conflict or an oversize value fails only its own caller', async ({ registry }) => {
    await registry.put(a, 1);
    const good = times(50, (n) => registry.put(item(n), n));
    const notes = (tx) => times(14, (n) => tx.note(`n${n}`, 'x'.repeat(120_000)));
    const bad = [
      registry.create(a, 2),
      registry.replace(b, 2),
      registry.put(c, 'x'.repeat(4e6)),
      registry.transaction(notes),
    ];
    expect(await Promise.all(bad.map(codeOf))).toEqual(['ALREADY_EXISTS', 'NOT_FOUND', 'TOO_LARGE', 'TOO_LARGE']);
    expect(new Set((await Promise.all(good)).map(({ rev }) => rev)).size).toBe(1);
    expect(await collect(registry.history('test'))).toHaveLength(51);
  });

  test('a shared lease that was revoked is replaced', async ({ registry, etcd, prefix }) => {
    await registry.put(a, 1, { ttl: 3600 });
    await etcd.etcdctl('lease', 'revoke', await leaseOf(etcd, `${prefix}/test/a`));
    await Promise.all([registry.put(b, 1, { ttl: 3600 }), registry.put(c, 1)]);
    expect((await registry.list('test')).items).toMatchObject([{ key: 'test/b', ttl: 3600 }, { key: 'test/c' }]);
  });

  test('a dead lease fails only its own caller', async ({ registry }) => {
    await registry.put(b, 0);
    const dead = registry.engine.writes.write('put', a, 1, {}, '12345');
    const others = [registry.put(b, 1), registry.put(c, 1)];
    expect(await dead).toBeUndefined();
    expect((await registry.list('test', { rev: (await Promise.all(others))[1].rev })).items).toMatchObject([
      { key: 'test/b', value: 1 },
      { key: 'test/c', value: 1 },
    ]);
  });

  test('concurrent gets share requests', async ({ registry, etcd }) => {
    const requests = async () => {
      const metrics = await (await fetch(`${etcd.endpoints[0]}/metrics`)).text();
      const counts = metrics.matchAll(/^grpc_server_started_total\{grpc_method="(?:Range|Txn)".* (\d+)$/gm);
      return [...counts].reduce((sum, [, count]) => sum + Number(count), 0);
    };
    await Promise.all(times(500, (n) => registry.put(item(n), n)));
    const before = await requests();
    const entries = await Promise.all(times(500, (n) => registry.get(item(n))));
    expect(entries.map((entry) => entry?.value)).toEqual(times(500, (n) => n));
    expect((await requests()) - before).toBe(4);
  });

  test('a get never returns less than a write that finished before it', async ({ registry, open }) => {
    const writer = await open();
    let written = (await writer.put(a, 0)).value as number;
    const read = async () => {
      for (let least; (least = written) < 100;) expect((await registry.get(a))?.value).toBeGreaterThanOrEqual(least);
    };
    const write = async () => {
      while (written < 100) written = (await writer.put(a, written + 1)).value as number;
    };
    await Promise.all([write(), ...times(8, read)]);
  });
});

describe.concurrent('writes happen once', () => {
  test('after a lost reply each write reports its true result', async ({ registry, openProxied, proxy, expect }) => {
    const [created] = await Promise.all([registry.put(b, 0), registry.put(c, 0), registry.put(item('taken'), 0)]);
    const client = await openProxied();
    proxy.dropReplies();
    const writing = Promise.all([client.create(a, 1), client.put(b, 1), client.delete(c)]);
    await expect.poll(() => registry.get(a)).toBeDefined();
    const refused = codeOf(client.create(item('taken'), 1));
    // What the lost reply would have said must survive later changes.
    const [first, second] = [await registry.get(a), await registry.get(b)];
    await registry.delete(b);
    proxy.resume();
    expect(await writing).toEqual([first, second, { key: 'test/c', rev: first!.rev }]);
    expect(second!.createRev).toBe(created.rev);
    expect(await refused).toBe('ALREADY_EXISTS');
    expect(await collect(registry.history('test', { since: created.rev }))).toHaveLength(4);
  });

  test('a lost reply is resolved after its batch was sealed', async ({ registry, openProxied, proxy, expect }) => {
    const client = await openProxied();
    proxy.dropReplies();
    const writing = client.put(a, 1);
    await expect.poll(() => registry.get(a)).toBeDefined();
    await registry.journal.flush();
    proxy.resume();
    expect(await writing).toEqual(await registry.get(a));
    expect(brief(await collect(registry.history(a)))).toEqual(['create test/a']);
  });

  test('a write held up on one member is made on the next, once', async ({
    registry,
    openProxied,
    proxy,
    etcd,
    expect,
  }) => {
    const client = await openProxied({ endpoints: [proxy.endpoint, ...etcd.endpoints] });
    proxy.stall();
    await Promise.all([client.put(a, 1), client.put(a, 2)]);
    proxy.resume();
    await expect.poll(() => proxy.openConnections).toBe(0);
    expect(await collect(registry.history(a))).toMatchObject([{ value: 1 }, { value: 2 }]);
  });

  test('only a write that was sent is left in doubt', async ({ registry, openProxied, proxy, expect }) => {
    const client = await openProxied({ timeout: 3000 });
    proxy.dropReplies();
    const codes = [client.put(a, 1), client.put(a, 2), ...times(40, () => client.update(a, () => 3))].map(codeOf);
    expect(await Promise.all(codes)).toEqual(['OUTCOME_UNKNOWN', ...times(41, () => 'UNAVAILABLE')]);
    proxy.resume();
    await expect.poll(() => codeOf(client.put(b, 1))).toBe('ok');
    expect(await collect(registry.history(a))).toMatchObject([{ value: 1 }]);
  });

  test('an abort leaves a sent write in doubt and withdraws a waiting one', async ({
    registry,
    openProxied,
    proxy,
    expect,
  }) => {
    const client = await openProxied();
    const stop = new AbortController();
    proxy.dropReplies();
    const codes = [1, 2].map((value) => codeOf(client.put(a, value, { signal: stop.signal })));
    await expect.poll(() => registry.get(a)).toBeDefined();
    stop.abort({ code: 'stopped' });
    expect(await Promise.all(codes)).toEqual(['OUTCOME_UNKNOWN', 'stopped']);
    proxy.resume();
    await client.put(a, 3);
    expect(await collect(registry.history(a))).toMatchObject([{ value: 1 }, { value: 3 }]);
  });

  test('a write to an etcd that cannot be reached is certainly not made', async ({ openProxied, proxy, expect }) => {
    const client = await openProxied({ timeout: 2000 });
    proxy.refuse();
    proxy.cut();
    expect(await codeOf(client.get(a))).toBe('UNAVAILABLE');
    expect(await codeOf(client.put(a, 1))).toBe('UNAVAILABLE');
    proxy.resume();
    await expect.poll(() => client.get(a).then((entry) => entry ?? 'absent')).toBe('absent');
  });

  test('connections cut again and again repeat and lose nothing', async ({ registry, openProxied, proxy, expect }) => {
    const client = await openProxied({ timeout: 60_000 });
    let cuts = 0;
    const cutting = async () => {
      for (; cuts < 25; cuts++) await proxy.cutAfterReplyBytes(1500 + ((cuts * 613) % 2000));
    };
    const count = async (n: number) => {
      let made = 0;
      while (cuts < 25)
        await client.update(item(n), (value: any) => (value ?? 0) + 1, { force: true }).then(() => made++);
      return made;
    };
    const [, ...made] = await Promise.all([cutting(), ...times(4, count)]);
    expect((await registry.list('test')).items.map(({ value }) => value)).toEqual(made);
    expect(await collect(registry.history('test'))).toHaveLength(made.reduce((sum, each) => sum + each));
  });

  test('writes and TTLs outlast the loss of one leader after another', async ({ expect }) => {
    await using cluster = await startEtcd({ members: 3 });
    await using registry = await connect({
      endpoints: cluster.endpoints,
      timeout: 60_000,
      connectTimeout: 20_000,
      keeper: true,
    });
    const asked = Date.now();
    await registry.put(flags.key('brief'), { on: true }, { ttl: 4 });
    const made: string[] = [];
    let going = true;
    const writers = times(4, async (writer) => {
      for (let n = 0; going; n++) made.push(`create ${(await registry.create(item(`${writer}-${n}`), n)).key}`);
    });
    const progress = (goal = made.length + 40) =>
      expect.poll(() => made.length, { timeout: 60_000 }).toBeGreaterThan(goal);
    await progress();
    const leader = await leaderOf(cluster);
    await leader.kill();
    await progress();
    await leader.start();
    const next = await leaderOf(cluster);
    next.freeze();
    await progress();
    next.thaw();
    going = false;
    await Promise.all(writers);
    expect(brief(await collect(registry.history('test'))).sort()).toEqual(made.sort());
    await expect.poll(() => registry.get(flags.key('brief'))).toBeUndefined();
    const events: any[] = await collect(registry.history(flags));
    expect(events).toMatchObject([{ type: 'create' }, { type: 'delete', cause: 'expiry' }]);
    expect(Date.parse(events[1].time) - asked).toBeGreaterThanOrEqual(4000);
  });
});
