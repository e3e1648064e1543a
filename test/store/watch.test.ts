import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { collection, defineCollection, filter, isChange, key } from 'annals';
import { filter as only, firstValueFrom, tap } from 'rxjs';
import { expect, expectTypeOf } from 'vitest';
import { z } from 'zod';
import { notes as mirrorNotes } from '../../src/sync/mirror/notes.ts';
import { runScript } from '../support/cli.ts';
import { brief, collect, compact, record, test } from '../support/registry.ts';

const range = (length: number) => Array.from({ length }, (_, index) => index);
const object = (name: string, labels = {}) => ({ metadata: { name, labels } });

/** The first `count` events of a watch. */
async function take(watcher, count: number) {
  const events: any[] = [];
  for await (const event of watcher) if (events.push(event) === count) break;
  return events;
}

test('events carry the previous value, and look the same live, replayed and in history', async ({ registry }) => {
  const { cursor } = await registry.resolve();
  const live = await record(registry.watch(collection.test));
  const created = await registry.put('test/a b', 1, { reason: 'first' });
  await registry.put('test/a b', 2);
  await registry.delete('test/a b', { actor: 'janitor' });
  await expect.poll(() => live.length).toBe(3);

  expect(live).toMatchObject([
    { type: 'create', key: 'test/a~20b', name: 'a b', value: 1, rev: created.rev, reason: 'first', cause: 'write' },
    { type: 'update', value: 2, previous: 1, createRev: created.rev, actor: 'tester' },
    { type: 'delete', previous: 2, actor: 'janitor' },
  ]);
  expect(await collect(registry.history('test'))).toEqual(live);
  await registry.journal.flush();
  expect(await take(registry.watch('test', { after: cursor }), 3)).toEqual(live);
  expect(await take(registry.watch('test', { rev: 0 }), 3)).toEqual(live);
  expect(await take(registry.watch('test', { rev: created.rev }), 2)).toEqual(live.slice(1));
});

test('only a watch with initial has synced and reset among its types', ({ registry }) => {
  type TypesOf<W> = W extends AsyncIterable<{ type: infer Type }> ? Type : never;
  const [plain, initial] = [registry.watch('test'), registry.watch('test', { initial: true })];
  expectTypeOf<TypesOf<typeof plain>>().toEqualTypeOf<'create' | 'update' | 'delete' | 'invalid' | 'gap'>();
  expectTypeOf<Exclude<TypesOf<typeof initial>, TypesOf<typeof plain>>>().toEqualTypeOf<'synced' | 'reset'>();
  expect(plain).not.toBe(initial);
});

test('resumes from every cursor, those inside a revision and inside the initial state too', async ({ open, etcd }) => {
  const registry = await open();
  for (const name of ['m', 'n', 'z']) await registry.put(`test/${name}`, 0);
  const all = await record(registry.watch('test', { initial: true }));
  const time = new Date().toISOString();
  await registry.transaction((tx) => {
    tx.put('test/b', 1);
    tx.put('test/a', 1);
    tx.delete('test/z');
    tx.gap({ paths: ['test'], from: time, to: time, reason: 'one' });
    tx.gap({ paths: ['test'], from: time, to: time, reason: 'two' });
  });
  await registry.put('test/last', 1);
  await expect
    .poll(() => brief(all).join())
    .toBe(
      'create test/m,create test/n,create test/z,synced,delete test/z,create test/a,create test/b,gap,gap,create test/last',
    );

  const resumesEverywhere = async () => {
    const reader = await open();
    for (const [index, { cursor }] of all.slice(0, -1).entries()) {
      const rest = all.slice(index + 1);
      expect(await take(reader.watch('test', { after: cursor, initial: true }), rest.length)).toEqual(rest);
    }
  };
  await resumesEverywhere();
  await compact(etcd);
  await resumesEverywhere();
  const unmarked = all.slice(1).filter(({ type }) => type !== 'synced');
  expect(await take(registry.watch('test', { after: all[0].cursor }), unmarked.length)).toEqual(unmarked);
});

test('byRevision gives the events of one revision together', async ({ registry }) => {
  const batches = await record(registry.watch('test').byRevision());
  await registry.transaction((tx) => ['b', 'a'].forEach((name) => tx.put(`test/${name}`, 1)));
  await registry.put('test/c', 1);
  await expect.poll(() => batches.map(brief)).toEqual([['create test/a', 'create test/b'], ['create test/c']]);
});

test('watches that start amid writes get state, synced, then each later change once', async ({ open }) => {
  const [writer, reader] = [await open(), await open()];
  const watches: Promise<any[]>[] = [];
  await Promise.all(
    range(4).map(async (lane) => {
      for (const step of range(60)) {
        if (lane === 0 && step % 5 === 0) watches.push(record(reader.watch('test', { initial: true })));
        const path = `test/${lane}-${step % 7}`;
        await (step % 3 === 2 ? writer.delete(path, { force: true }) : writer.put(path, step));
      }
    }),
  );
  const streams = await Promise.all(watches);
  await writer.put('test/end', 1);
  const history = await collect(writer.history('test'));
  for (const events of streams) {
    await expect.poll(() => events.at(-1)?.key).toBe('test/end');
    const at = events.findIndex(({ type }) => type === 'synced');
    const { items } = await writer.list('test', { rev: events[at].rev });
    expect(events.slice(0, at)).toMatchObject(
      items.map(({ key: path, value }) => ({ type: 'create', key: path, value })),
    );
    expect(events.slice(at + 1)).toEqual(history.filter(({ rev }) => rev > events[at].rev));
  }
});

test('several selections keep one order, and a name is not a prefix of its neighbour', async ({ registry }) => {
  const events = await record(registry.watch([filter.service.byNamespace('shop'), 'config/shop/a', 'test']));
  const paths = ['test/x', 'service/shop-2/a', 'config/shop/ab', 'config/shop/a', 'route/shop/a', 'service/shop/a'];
  for (const path of paths) await registry.put(path, object('a'));
  await expect.poll(() => brief(events)).toEqual(['create test/x', 'create config/shop/a', 'create service/shop/a']);
});

test('a namespace across collections takes in those defined after the watch began', async ({ open }) => {
  const [registry, other] = [await open(), await open()];
  const events = await record(registry.watch(filter.inNamespace('shop')));
  const flags = defineCollection('flag', { segments: ['namespace', 'name'], schema: z.boolean() });
  await other.put(flags.key('bank', 'a'), true);
  await other.put(flags.key('shop', 'a'), true);
  await expect.poll(() => brief(events)).toEqual(['create flag/shop/a']);
});

test('under a query, a record that comes to match is a create, and one that ceases to a delete', async ({
  registry,
}) => {
  const events = await record(registry.watch('config', { labels: 'tier=web' }));
  for (const tier of ['db', 'web', 'web', 'db', 'db'])
    await registry.put(key.config('shop', 'a'), object('a', { tier }));
  await registry.delete(key.config('shop', 'a'));
  await registry.put(key.config('shop', 'b'), object('b', { tier: 'web' }));
  await expect.poll(() => events.map(({ type }) => type)).toEqual(['create', 'update', 'delete', 'create']);
});

test('subscribers share etcd watches, and release them', async ({ registry, etcd }) => {
  const watchers = async () => {
    const metrics = await (await fetch(`${etcd.endpoints[0]}/metrics`)).text();
    return Number(/^etcd_debugging_mvcc_watch_stream_total (\d+)/m.exec(metrics)![1]);
  };
  await expect.poll(watchers).toBe(0);
  const all = range(200).map((index) => registry.watch(`test/${index}`));
  const streams = await Promise.all(all.map(record));
  await Promise.all(range(200).map((index) => registry.put(`test/${index}`, index)));
  await expect
    .poll(() => streams.map((events) => events.map(({ value }) => value)))
    .toEqual(range(200).map((n) => [n]));
  expect(await watchers()).toBeLessThan(20);
  for (const watcher of all) watcher.stop();
  await expect.poll(watchers).toBe(0);
});

test('a subscriber that throws, or changes what it was handed, harms no other', async ({ registry }) => {
  const errors: Error[] = [];
  const vandals = [
    () => JSON.parse('{'),
    () => Promise.reject(new RangeError('later')),
    (event) => (event.key = 'other'),
    (event) => event.value.list.push(2),
    (event) => event.type === 'gap' && event.paths.pop(),
  ];
  for (const next of vandals) {
    const watcher = registry.watch('test');
    watcher.subscribe({ next, error: (error) => errors.push(error) });
    await watcher.ready;
  }
  registry.status$.subscribe({ next: (status) => (status.state = 'stale'), error: (error) => errors.push(error) });
  const events = await record(registry.watch('test'));
  await registry.put('test/a', { list: [1] });
  await registry.transaction((tx) => tx.gap({ paths: ['test'], from: new Date().toISOString(), reason: 'outage' }));
  await registry.put('test/b', 1);

  await expect.poll(() => events).toMatchObject([{ key: 'test/a', value: { list: [1] } }, { paths: ['test'] }, {}]);
  await expect.poll(() => errors.length).toBe(vandals.length + 1);
  expect(await firstValueFrom(registry.status$)).toMatchObject({ state: 'live' });
});

test.for([
  ['a subscriber', (watcher) => watcher.subscribe(() => JSON.parse('{'))],
  ['an operator', (watcher) => watcher.pipe(tap(() => JSON.parse('{'))).subscribe()],
] as const)(
  '%s that throws with no error callback draws a warning, not a crash',
  async ([, subscribe], { registry }) => {
    const watcher = registry.watch('test');
    const subscription = subscribe(watcher);
    await watcher.ready;
    const warned = once(process, 'warning');
    await registry.put('test/a', 1);
    expect((await warned)[0].name).toBe('AnnalsWarning');
    expect(subscription.closed).toBe(true);
  },
);

test('a consumer that stands still costs bounded memory, and then misses nothing', async ({ open, etcd, prefix }) => {
  const env = { ANNALS_ENDPOINTS: etcd.endpoints[0], ANNALS_PREFIX: prefix, NODE_OPTIONS: '--expose-gc' };
  const writer = await open();
  const child = runScript('test/store/scripts/watch-slowly.ts', [], { env });
  await expect.poll(() => writer.notes.get('watching'), { timeout: 60_000 }).toBe(true);
  // With their previous values these weigh 100 MB.
  const filler = randomBytes(5000).toString('hex').repeat(10);
  for (const count of range(500)) await writer.put('test/a', { count, filler });
  await writer.put('test/end', { count: 500 });

  const { code, stdout, stderr } = await child;
  expect(code, stderr).toBe(0);
  const { megabytes, counts } = JSON.parse(stdout);
  expect(counts).toEqual(range(501));
  expect(megabytes).toBeLessThan(35);
});

test('large values arrive whole', async ({ registry }) => {
  const events = await record(registry.watch('test'));
  const values = range(2).map(() => randomBytes(1.5 * 2 ** 20).toString('base64'));
  for (const value of values) await registry.put('test/big', value);
  await expect.poll(() => events.length).toBe(2);
  expect([events[1].previous === values[0], events[1].value === values[1]]).toEqual([true, true]);
});

test('a cursor past retention is refused, or with initial, reset', async ({ registry }) => {
  await registry.put('test/a', 1);
  const { cursor } = await registry.resolve();
  await registry.journal.trim((await registry.put('test/a', 2)).rev);
  expect(brief(await record(registry.watch('test', { after: cursor })))).toEqual(['error HISTORY_GONE']);

  const watcher = registry.watch('test', { after: cursor, initial: true });
  const events = watcher[Symbol.asyncIterator]();
  await watcher.ready;
  expect(brief(await take(events, 3))).toEqual(['reset', 'create test/a', 'synced']);
});

test('a stale mirror is an open gap, whose cursor repeats nothing', async ({ registry }) => {
  await registry.notes.set(`${mirrorNotes.state}config`, { state: 'synced', since: new Date().toISOString() });
  await registry.transaction((tx) => ['a', 'b'].forEach((name) => tx.put(key.config('shop', name), object(name))));
  const [first] = await collect(registry.history('config'));
  // A subscriber keeps the status known, so that the gap is there to be reported from the start.
  const status = registry.status$.subscribe();
  await firstValueFrom(registry.status$);
  const events = await take(registry.watch('config', { after: first.cursor }), 2);
  status.unsubscribe();
  expect(events).toMatchObject([{ key: 'config/shop/b' }, { type: 'gap', reason: 'the mirror is not running' }]);
  expect(events[1].rev).toBeGreaterThanOrEqual(events[0].rev);
});

test('ends on stop, on its signal and on close, even while a reader waits', async ({ open }) => {
  const registry = await open();
  const controller = new AbortController();
  const watchers = [
    registry.watch('test'),
    registry.watch('test', { signal: controller.signal }),
    registry.watch('test'),
  ];
  const readers = watchers.map(collect);
  const piped = firstValueFrom(watchers[2].pipe(only(isChange)), { defaultValue: 'completed' });
  await Promise.all(watchers.map(({ ready }) => ready));
  watchers[0].stop();
  expect(await readers[0]).toEqual([]);
  controller.abort();
  expect(await readers[1]).toEqual([]);
  await registry.close();
  expect([await readers[2], await piped]).toEqual([[], 'completed']);
});

test.for([{ rev: -1 }, { rev: 1e12 }, { rev: 1, initial: true }, { after: 'x' }, { labels: '=' }])(
  'refuses the options %o',
  async (options, { registry }) => {
    const watcher = registry.watch('test', options);
    await expect(collect(watcher)).rejects.toMatchObject({ code: 'INVALID' });
    await expect(watcher.ready).rejects.toMatchObject({ code: 'INVALID' });
  },
);
