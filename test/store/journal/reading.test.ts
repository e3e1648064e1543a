import { filter, key } from 'annals';
import { describe, expect } from 'vitest';
import { startProxy } from '../../support/proxy.ts';
import { brief, record, test } from '../../support/registry.ts';
import { datedAt, history, HOUR, MINUTE, noise, raw, stateOf, withClock } from './support.ts';

/** Where the history lies when it is read. */
const places = {
  "in etcd's own history": async () => {},
  'in the outbox': (registry) => raw(registry).compact(),
  'in segments': (registry) => registry.journal.flush().then(() => raw(registry).compact()),
};

describe.for(Object.entries(places))('%s', ([, store]) => {
  test('history is narrowed by selection, revision and limit, in either direction', async ({ registry }) => {
    const pod = (namespace: string, name: string) => key.pod(namespace, 'web', 'web', name);
    const put = async (target, n) => (await registry.put(target, { metadata: { name: 'x', labels: { n } } })).rev;
    const revs = [await put(pod('shop', 'a'), '0'), await put(pod('shop-2', 'a'), '1')];
    revs.push(await put(pod('shop', 'b'), '2'), await put(pod('shop', 'a'), '3'), await put('test/a', '4'));
    await store(registry);
    const read = async (selection, options = {}) =>
      (await history(registry, options, selection)).map(({ rev }) => revs.indexOf(rev));
    expect(await read('')).toEqual([0, 1, 2, 3, 4]);
    expect(await read('pod')).toEqual([0, 1, 2, 3]);
    expect(await read(filter.pod.byNamespace('shop'))).toEqual([0, 2, 3]);
    expect(await read(pod('shop', 'a'))).toEqual([0, 3]);
    expect(await read('pod/*/*/*/a', { reverse: true })).toEqual([3, 1, 0]);
    expect(await read('', { since: revs[0], until: revs[3] })).toEqual([1, 2, 3]);
    expect(await read('', { since: revs[0], until: revs[3], reverse: true, limit: 2 })).toEqual([3, 2]);
    expect(await read('', { limit: 2 })).toEqual([0, 1]);
    expect(await read('', { since: revs[3], until: revs[1] })).toEqual([]);
    expect(await read('pod', { labels: 'n=2' })).toEqual([2]);
  });

  test('a cursor continues in both directions, from inside a revision too', async ({ registry }) => {
    await registry.put('test/z', 0);
    await registry.transaction((tx) => {
      for (const name of ['c', 'a', 'b']) tx.put(`test/${name}`, 1);
      tx.delete('test/z');
      tx.gap({ paths: ['test'], from: new Date().toISOString(), reason: 'trial' });
    });
    await registry.put('test/a', 2);
    const all = await history(registry);
    expect(brief(all).slice(1, 6)).toEqual(['delete test/z', 'create test/a', 'create test/b', 'create test/c', 'gap']);
    await store(registry);
    await Promise.all(
      all.map(async ({ cursor: after }, index) => {
        expect(await history(registry, { after })).toEqual(all.slice(index + 1));
        expect(await history(registry, { after, reverse: true })).toEqual(all.slice(0, index).reverse());
      }),
    );
  });

  test("a pod's history follows it through its moves", async ({ registry }) => {
    const homes = ['-', 'web', 'front'].map((service) => `pod/shop/${service}/web/one`);
    const value = { metadata: { name: 'one' } };
    await registry.put(homes[0], value);
    await registry.put('pod/shop/other/web/one', value);
    for (const [from, to] of [homes.slice(0, 2), homes.slice(1)]) {
      await registry.transaction((tx) => {
        tx.delete(from, { origin: { cause: 'move', movedTo: to } });
        tx.put(to, value, { origin: { cause: 'move', movedFrom: from } });
      });
    }
    await store(registry);
    const whole = homes.flatMap((home) => [`create ${home}`, `delete ${home}`]).slice(0, -1);
    for (const home of homes) expect(brief(await history(registry, {}, home))).toEqual(whole);
    expect(brief(await history(registry, { reverse: true }, homes[2]))).toEqual(whole.toReversed());
    expect(brief(await history(registry, { follow: false }, homes[2]))).toEqual(whole.slice(-1));
  });

  test('get and list as of a revision or a time give the entries as they were', async ({ registry }) => {
    const start = Date.now() - HOUR;
    const at = (minutes: number) => new Date(start + minutes * MINUTE);
    const first = await withClock(+at(0), () => registry.put('test/a', noise(400_000), { reason: 'first' }));
    const second = await withClock(+at(10), () => registry.put('test/b', 1));
    const third = await withClock(+at(20), () => registry.put('test/a', 2));
    await withClock(+at(30), () => registry.delete('test/b'));
    await store(registry);
    expect(await registry.get('test/a', { rev: first.rev - 1 })).toBeUndefined();
    expect(await registry.get('test/a', { rev: second.rev })).toEqual(first);
    expect(await registry.get('test/b', { at: at(29) })).toEqual(second);
    expect(await registry.get('test/b', { at: at(30) })).toBeUndefined();
    expect((await registry.list('test', { at: at(-1) })).items).toEqual([]);
    expect((await registry.list('test', { at: at(10) })).items).toEqual([first, second]);
    const page = await registry.list('test', { rev: third.rev, limit: 1 });
    expect([...page.items, ...(await registry.list('test', { after: page.next })).items]).toEqual([third, second]);
    expect((await history(registry, { since: at(10), until: at(20) })).map(({ rev }) => rev)).toEqual([
      second.rev,
      third.rev,
    ]);
    await expect(registry.list('test', { rev: third.rev + 1000 })).rejects.toMatchObject({ code: 'INVALID' });
  });

  test("a time gives a state that existed, and never an earlier one, however writers' clocks differ", async ({
    registry,
  }) => {
    const now = Date.now();
    for (const [n, minutes] of [-50, -40, -300, -20, -30, 600, -10].entries()) {
      await datedAt(registry, now + minutes * MINUTE, () => registry.put(`test/k${n}`, n));
    }
    await store(registry);
    const written = async (minutes: number) =>
      Object.values(await stateOf(registry, { at: new Date(now + minutes * MINUTE) }));
    expect(await Promise.all([-400, -60, -45, -35, -25, -15, -5, 60].map(written))).toEqual(
      [0, 0, 1, 3, 3, 5, 5, 7].map((length) => Array.from({ length }, (_, n) => n)),
    );
  });

  test('a watch from any point replays and joins the live feed with no hole or duplicate', async ({
    open,
    registry,
  }) => {
    const write = (n: number) => registry.put(`test/k${n % 7}`, n);
    for (let n = 0; n < 30; n++) await write(n);
    const past = await history(registry);
    await store(registry);
    const writing = (async () => {
      for (let n = 30; n < 150; n++)
        await (n % 40 === 0
          ? raw(registry)
              .compact()
              .then(() => write(n))
          : write(n));
    })();
    const watchers = await Promise.all(
      [0, 11, 29].flatMap((from) =>
        [{ rev: past[from].rev }, { after: past[from].cursor }].map(async (start) => ({
          from,
          events: await record((await open()).watch('test', start)),
        })),
      ),
    );
    await writing;
    const all = await history(registry);
    expect(all.map(({ value }) => value)).toEqual(Array.from({ length: 150 }, (_, n) => n));
    for (const { from, events } of watchers) await expect.poll(() => events).toEqual(all.slice(from + 1));
  });
});

test("a writer's clock that is ahead does not hide later changes from reads by time", async ({ registry }) => {
  await withClock(Date.now() + 24 * HOUR, () => registry.put('test/ahead', 1));
  await registry.journal.flush();
  await withClock(Date.now() + MINUTE, () => registry.put('test/later', 1));
  const time = Date.now() + 2 * MINUTE;
  expect(await withClock(time + MINUTE, () => stateOf(registry, { at: new Date(time) }))).toEqual({
    ahead: 1,
    later: 1,
  });
});

test('an unsealed history larger than is held at once is read backwards whole', async ({ registry }) => {
  const text = 'x'.repeat(250_000);
  for (let n = 0; n < 90; n++) await registry.put('test/a', [n, text]);
  const events = await history(registry, { reverse: true });
  expect(events.map(({ value }) => value[0])).toEqual(Array.from({ length: 90 }, (_, n) => 89 - n));
});

test('a cursor from another registry is refused', async ({ registry, open, prefix }) => {
  const other = await open({ prefix: `${prefix}-other` });
  await other.put('test/a', 1);
  await registry.put('test/a', 1);
  await expect(history(registry, { after: (await other.list('test')).cursor })).rejects.toMatchObject({
    code: 'TIMELINE_ENDED',
  });
});

describe.for([{ keeper: false }, { keeper: true }])(
  'compacted while a watcher is away, keeper: $keeper',
  ({ keeper }) => {
    test.for(['written', 'edited from outside', 'elsewhere'])('changes %s', async (how, { open, etcd }) => {
      const registry = await open({ keeper });
      await using proxy = await startProxy(etcd.endpoints[0]);
      await registry.put('test/a', 1);
      await registry.put('test/b', 1);
      await using away = await open({ endpoints: [proxy.endpoint] });
      const events = await record(away.watch('test', { initial: true }));
      await expect.poll(() => brief(events).at(-1)).toBe('synced');
      proxy.refuse();
      proxy.cut();
      if (how === 'written') await registry.put('test/a', 2).then(() => registry.delete('test/b'));
      else if (how === 'elsewhere') for (const value of ['1', '2']) await raw(registry).put('/elsewhere', value);
      else
        await raw(registry)
          .put('test/a', '2')
          .then(() => raw(registry).delete('test/b'));
      await raw(registry).compact();
      proxy.resume();
      await registry.put('test/c', 1);
      const missed = how === 'elsewhere' ? [] : ['update test/a', 'delete test/b'];
      await expect.poll(() => brief(events).slice(3)).toEqual([...missed, 'create test/c']);
    });
  },
);
