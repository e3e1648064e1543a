import { randomBytes } from 'node:crypto';
import { collection, connect, defineCollection, filter, generateKey, isChange, key } from 'annals';
import { startEtcd } from 'annals/testing';
import { describe, vi } from 'vitest';
import { z } from 'zod';
import { deferred } from '../../src/async/promises.ts';
import { parseCursor } from '../../src/store/core/cursor.ts';
import { notesOf } from '../../src/store/live/consume/bookmark.ts';
import { startScript } from '../support/cli.ts';
import { startProxy } from '../support/proxy.ts';
import { brief, collect, compact, test } from '../support/registry.ts';
import { raw } from './journal/support.ts';

const orders = defineCollection('order', {
  segments: ['id'],
  schema: z.object({ customer: z.string(), amount: z.number() }),
});
const totals = defineCollection('total', { segments: ['customer'], schema: z.number() });

async function sum(event, output) {
  if (!isChange<any>(event)) return;
  const total = totals.key((event.value ?? event.previous).customer);
  const change = (event.value?.amount ?? 0) - (event.previous?.amount ?? 0);
  output.put(total, ((await output.get(total))?.value ?? 0) + change);
}

const range = (length: number) => Array.from({ length }, (_, index) => index);
const valuesOf = async (registry, selection) =>
  Object.fromEntries((await registry.list(selection)).items.map((entry) => [entry.key, entry.value]));
const statusOf = async (registry) => (await registry.consumers())[0];

describe.concurrent('a consumer', () => {
  test('gets every event in order, and resumes after a stop with nothing repeated', async ({ expect, registry }) => {
    await Promise.all(range(250).map((index) => registry.put(`test/${index}`, index)));
    const events: any[] = [];
    let stopped: Promise<void> | undefined;
    const first = await registry.consume('audit', 'test', (event) => {
      if (events.push(event) === 130) stopped = first.stop();
    });
    await expect.poll(() => stopped !== undefined).toBe(true);
    await stopped;
    expect([events.length, first.active]).toEqual([130, false]);
    await registry.delete('test/0');
    expect(await statusOf(registry)).toMatchObject({
      name: 'audit',
      paths: ['test'],
      lag: { events: 121, more: false },
    });
    expect((await statusOf(registry)).leader).toBeUndefined();

    const second = await registry.consume('audit', 'test', (event) => events.push(event));
    await second.caughtUp();
    expect(events).toEqual(await collect(registry.history('test')));
    expect(await statusOf(registry)).toMatchObject({
      leader: 'tester',
      cursor: expect.stringMatching(/^\d+\./),
      lag: { events: 0, seconds: 0 },
    });
  });

  test.for([
    ['start', ['create test/a', 'update test/a', 'create test/b']],
    ['state', ['create test/a', 'create test/b']],
    ['now', ['create test/b']],
  ] as const)('begins from %s', async ([from, expected], { expect, registry }) => {
    await registry.put('test/a', 1);
    await registry.put('test/a', 2);
    const events: any[] = [];
    const consumer = await registry.consume('audit', 'test', (event) => events.push(event), { from });
    await consumer.caughtUp(await registry.put('test/b', 1));
    expect(brief(events)).toEqual(expected);
  });

  test('runs in one replica at a time, and hands over', async ({ expect, open }) => {
    const registries = [await open({ actor: 'r0' }), await open({ actor: 'r1' }), await open({ actor: 'r2' })];
    const handled: string[] = [];
    const replicas = await Promise.all(
      registries.map((registry, index) =>
        registry.consume('audit', 'test', (event: any) => handled.push(`r${index} ${event.key}`), { ttl: 60 }),
      ),
    );
    const writer = await open();
    const expected: string[] = [];
    for (const round of range(3)) {
      await expect.poll(() => replicas.filter(({ active }) => active).length).toBe(1);
      const leader = replicas.findIndex(({ active }) => active);
      await replicas[leader].caughtUp(await writer.put(`test/${round}`, 1));
      expect((await statusOf(writer)).leader).toBe(`r${leader}`);
      expected.push(`r${leader} test/${round}`);
      await (round === 0 ? replicas[leader].stop() : registries[leader].close());
    }
    expect(handled).toEqual(expected);
  });

  test('retries a failing event with backoff, reports it, and does not pass it', async ({ expect, open }) => {
    const logged: object[] = [];
    const ignore = () => {};
    const registry = await open({
      logger: { debug: ignore, info: ignore, warn: ignore, error: (facts) => logged.push(facts) },
    });
    await registry.transaction((tx) => ['a', 'b', 'c'].forEach((name) => tx.put(`test/${name}`, 1)));
    const tries: { key: string; attempt: number; at: number }[] = [];
    const errors: unknown[] = [];
    const boom = new Error('the mail server is down');
    const reported = deferred();
    const handler = async (event, { attempt }) => {
      tries.push({ key: event.key, attempt, at: performance.now() });
      if (event.key === 'test/b' && attempt < 5) throw boom;
      if (attempt === 5) await reported.promise;
    };
    const consumer = await registry.consume('mail', 'test', handler, { onFailure: (_, error) => errors.push(error) });
    await expect
      .poll(() => statusOf(registry))
      .toMatchObject({ lag: { events: 2 }, failure: { key: 'test/b', message: boom.message } });
    reported.resolve();
    await consumer.caughtUp();

    expect(tries.map((one) => one.key.at(-1)! + one.attempt)).toEqual(['a1', 'b1', 'b2', 'b3', 'b4', 'b5', 'c1']);
    expect(tries[5].at - tries[4].at).toBeGreaterThan(390);
    expect(errors).toEqual([boom, boom, boom, boom]);
    expect(logged[0]).toMatchObject({ consumer: 'mail', key: 'test/b', attempts: 1 });
    expect((await statusOf(registry)).failure).toBeUndefined();
  });

  test('can be told from another replica to pass over an event, or to start again', async ({ expect, open }) => {
    const [registry, other] = [await open(), await open()];
    const handled: string[] = [];
    let picky = true;
    const handler = (event) => {
      if (picky && event.key === 'test/bad') throw new Error('no');
      handled.push(event.key);
    };
    const leader = await registry.consume('audit', 'test', handler, { maxBackoff: 100 });
    await registry.put('test/bad', 1);
    await registry.put('test/good', 1);
    await expect.poll(async () => (await statusOf(other)).failure?.key).toBe('test/bad');
    const standby = await other.consume('audit', 'test', handler);
    await standby.seek({ after: (await statusOf(other)).failure.cursor });
    await standby.caughtUp();
    picky = false;
    await standby.seek('start');
    await standby.caughtUp();
    expect(handled).toEqual(['test/good', 'test/bad', 'test/good']);
    expect([leader.active, standby.active]).toEqual([true, false]);
  });

  test('does not repeat its work while etcd is too full to store the cursor', async ({ expect }) => {
    await using etcd = await startEtcd({ quotaBytes: 4 * 2 ** 20 });
    await using registry = await connect({ endpoints: etcd.endpoints, keeper: false, connectTimeout: 20_000 });
    const failures: string[] = [];
    let calls = 0;
    const fill = async () => {
      calls++;
      const write = () => registry.notes.set('filler', randomBytes(60_000).toString('hex'));
      while ((await write().catch(({ code }) => code)) !== 'NO_SPACE');
    };
    const onFailure = ({ attempts }, error) => failures.push(`${error.code} ${attempts}`);
    const consumer = await registry.consume('audit', 'test', fill, { onFailure, ttl: 60 });
    await registry.put('test/a', 1);
    await expect.poll(() => failures.slice(0, 3)).toEqual(['NO_SPACE 1', 'NO_SPACE 2', 'NO_SPACE 3']);
    await registry.compact();
    await consumer.caughtUp();
    expect(calls).toBe(1);
  });

  test('is handed records that cannot be read, and gaps', async ({ expect, registry, etcd, prefix }) => {
    const events: any[] = [];
    await registry.put(orders.key('1'), { customer: 'a', amount: 1 });
    const consumer = await registry.consume('audit', orders, (event) => events.push(event));
    await etcd.etcdctl('put', `${prefix}/order/2`, '{}');
    const time = new Date().toISOString();
    await registry.transaction((tx) => tx.gap({ paths: ['order'], from: time, to: time, reason: 'outage' }));
    await consumer.caughtUp();
    expect(brief(events)).toEqual(['create order/1', 'invalid order/2', 'gap']);
  });

  test('does not store or log what was thrown over an encrypted record', async ({ expect, open }) => {
    const registry = await open({ keyring: generateKey() });
    await registry.put(key.secret('shop', 'db'), { metadata: { name: 'db' }, stringData: { password: 'hunter2' } });
    await registry.consume('leaky', collection.secret, (event) => Promise.reject(new Error(JSON.stringify(event))));
    await expect.poll(async () => (await statusOf(registry)).failure?.key).toBe('secret/shop/db');
    expect(JSON.stringify([...(await registry.notes.list('consumer/'))])).not.toContain('hunter2');
  });

  test('keeps a quiet selection within retention', async ({ expect, registry }) => {
    const events: any[] = [];
    const start = () => registry.consume('quiet', orders, (event) => events.push(event), { checkpointInterval: 100 });
    const first = await start();
    const { rev } = await registry.put('test/elsewhere', 1);
    await expect.poll(async () => (await statusOf(registry)).rev).toBeGreaterThanOrEqual(rev);
    await first.stop();
    await registry.journal.trim(rev);
    await (await start()).caughtUp(await registry.put(orders.key('1'), { customer: 'a', amount: 1 }));
    expect(brief(events)).toEqual(['create order/1']);
  });

  test('that has fallen behind retention says so, and waits to be told where to go on', async ({
    expect,
    registry,
  }) => {
    const events: any[] = [];
    const failures: any[] = [];
    const onFailure = (_, error) => failures.push(error.code);
    const start = () => registry.consume('late', 'test', (event) => events.push(event), { onFailure });
    await (await start()).stop();
    await registry.put('test/a', 1);
    await registry.journal.trim((await registry.put('test/a', 2)).rev);
    await registry.put('test/b', 1);
    const stuck = { lag: undefined, failure: { message: expect.stringContaining('past retention') } };
    expect(await statusOf(registry)).toMatchObject(stuck);

    const consumer = await start();
    await expect.poll(() => failures.slice(0, 2)).toEqual(['HISTORY_GONE', 'HISTORY_GONE']);
    await expect(consumer.caughtUp()).rejects.toMatchObject({ code: 'HISTORY_GONE' });
    expect(events).toEqual([]);
    await consumer.seek('start');
    await consumer.caughtUp();
    expect(events).toMatchObject([
      { type: 'create', key: 'test/a', value: 2 },
      { type: 'create', key: 'test/b' },
    ]);
  });

  test('shows a lag that is counted up to a bound, and can be removed once stopped', async ({ expect, open }) => {
    const [registry, reader] = [await open(), await open({ readOnly: true })];
    const consumer = await registry.consume('audit', [filter.inNamespace('shop'), collection.test, orders], () => {});
    await expect.poll(() => consumer.active).toBe(true);
    await expect(registry.removeConsumer('audit')).rejects.toMatchObject({ code: 'REFUSED' });
    await consumer.stop();
    await Promise.all(range(1001).map((index) => registry.put(`test/${index}`, index)));
    const { paths, lag } = await statusOf(reader);
    expect([paths, lag.events, lag.more, lag.seconds > 0]).toEqual([['* in shop', 'test', 'order'], 1000, true, true]);

    await registry.removeConsumer('audit');
    expect(await reader.consumers()).toEqual([]);
    await expect(registry.removeConsumer('audit')).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await expect(reader.consume('audit', 'test', () => {})).rejects.toMatchObject({ code: 'FORBIDDEN' });
  });

  test('warns when its name last followed another selection', async ({ expect, open }) => {
    const warnings: string[] = [];
    const ignore = () => {};
    const registry = await open({
      logger: { debug: ignore, info: ignore, error: ignore, warn: (_, text) => warnings.push(text) },
    });
    for (const selection of ['test', collection.test])
      await (await registry.consume('audit', selection, ignore)).stop();
    expect(warnings).toEqual([]);
    await registry.consume('audit', 'config', ignore);
    expect(warnings).toEqual([expect.stringContaining('audit last followed another selection')]);
  });

  test('refuses bad arguments before it stores anything', async ({ expect, registry }) => {
    const calls = [
      () => registry.consume('a/b', 'test', () => {}),
      () => registry.consume('a', 'tests', () => {}),
      () => registry.consume('a', 'test', undefined as never),
      () => registry.consume('a', 'test', () => {}, { from: 'yesterday' as never }),
      () => registry.consume('a', 'test', () => {}, { from: { after: 'nonsense' } }),
      () => registry.consume('a', 'test', () => {}, { where: 'a b' }),
      () => registry.consume('a', 'test', () => {}, { maxBackoff: 0 }),
      () => registry.project('a', orders, sum, undefined as never),
      () => registry.project('a', orders, sum, { into: orders.key('1') }),
      () => registry.project('a', filter.all, sum, { into: totals }),
    ];
    for (const call of calls) await expect(call()).rejects.toMatchObject({ code: 'INVALID' });
    expect(await registry.consumers()).toEqual([]);
  });
});

describe.concurrent('a projection', () => {
  test('folds past and new events, also when they touch more keys than a transaction may', async ({
    expect,
    registry,
  }) => {
    const wide = async (event, output) => {
      await sum(event, output);
      for (const copy of range(3)) output.put(totals.key(`${event.name}-${copy}`), 0);
    };
    await Promise.all(range(150).map((id) => registry.put(orders.key(`${id}`), { customer: `c${id % 2}`, amount: 2 })));
    const failures: unknown[] = [];
    const options = { into: totals, onFailure: (failure) => failures.push(failure) };
    const projection = await registry.project('totals', orders, wide, options);
    await registry.update(orders.key('0'), (order) => ({ ...order, amount: 12 }));
    await projection.caughtUp(await registry.delete(orders.key('1')));
    expect(await valuesOf(registry, totals)).toMatchObject({ 'total/c0': 160, 'total/c1': 148, 'total/149-2': 0 });
    expect(await registry.get(totals.key('c0'))).toMatchObject({ reason: 'projection totals' });
    expect(failures).toEqual([]);
    await expect(registry.consume('totals', orders, () => {})).rejects.toMatchObject({ code: 'CONFLICT' });
  });

  test('stops at the very event that fails, with none of its output', async ({ expect, registry }) => {
    for (const id of range(20)) await registry.put(orders.key(`${id}`), { customer: 'a', amount: 1 });
    let strays = true;
    const fold = async (event, output) => {
      await sum(event, output);
      if (strays && event.name === '13') output.put('test/stray', 1);
    };
    const projection = await registry.project('totals', orders, fold, { into: totals, maxBackoff: 100 });
    await expect
      .poll(async () => (await statusOf(registry)).failure)
      .toMatchObject({ key: 'order/13', message: expect.stringContaining('may not write test/stray') });
    expect(await valuesOf(registry, totals)).toEqual({ 'total/a': 13 });
    strays = false;
    await projection.caughtUp();
    expect(await valuesOf(registry, totals)).toEqual({ 'total/a': 20 });
  });

  test('reads the output of waiting events together', async ({ expect, registry }) => {
    await registry.transaction((tx) =>
      range(50).forEach((id) => tx.put(orders.key(`${id}`), { customer: `c${id % 25}`, amount: 1 })),
    );
    const requests = vi.spyOn(registry.engine.etcd, 'read');
    await (await registry.project('totals', orders, sum, { into: totals })).caughtUp();
    expect(
      requests.mock.calls.filter(([gets]) => gets.some(({ get }) => get.includes('/total/c'))).length,
    ).toBeLessThan(4);
    expect(Object.values(await valuesOf(registry, totals))).toEqual(range(25).map(() => 2));
  });

  test('whose fold reads its own writes in a loop comes to an end', async ({ expect, registry }) => {
    await registry.transaction((tx) =>
      [1, 2].forEach((amount) => tx.put(orders.key(`${amount}`), { customer: 'a', amount })),
    );
    const fold = async ({ name, value }: any, output) => {
      const total = totals.key(name);
      for (let n; (n = (await output.get(total))?.value ?? 0) < value.amount;) output.put(total, n + 1);
    };
    await (await registry.project('totals', orders, fold, { into: totals })).caughtUp();
    expect(await valuesOf(registry, totals)).toEqual({ 'total/1': 1, 'total/2': 2 });
  });

  test('whose fold catches errors loses nothing to the limits of a shared transaction', async ({
    expect,
    registry,
  }) => {
    await registry.transaction((tx) =>
      range(7).forEach((id) => tx.put(orders.key(`${id}`), { customer: 'a', amount: 1 })),
    );
    const fold = (event, output) => {
      try {
        output.put(`test/${event.name}`, 'x'.repeat(3_000_000));
      } catch {
        // As a fold does that passes over bad events.
      }
    };
    await (await registry.project('copies', orders, fold, { into: 'test' })).caughtUp();
    expect((await registry.list('test')).items).toHaveLength(7);
  });

  test('counts each event once through lost replies', async ({ expect, open, etcd }) => {
    await using proxy = await startProxy(etcd.endpoints[0]);
    const [registry, writer] = [await open({ endpoints: [proxy.endpoint] }), await open()];
    const fold = async (event, output) => {
      await sum(event, output);
      // The next request is the commit.
      if (dropped.length < Number(event.name)) dropped.push(proxy.dropReplies());
    };
    const dropped: unknown[] = [];
    const projection = await registry.project('totals', orders, fold, { into: totals, ttl: 60 });
    for (const id of range(4)) {
      const write = await writer.put(orders.key(`${id}`), { customer: 'a', amount: 1 });
      await expect.poll(() => valuesOf(writer, totals)).toEqual({ 'total/a': id + 1 });
      proxy.resume();
      await projection.caughtUp(write);
    }
    expect(dropped).toHaveLength(3);
    expect((await collect(writer.history(totals))).map((event: any) => event.value)).toEqual([1, 2, 3, 4]);
    await registry.close();
  });

  test('counts each event once when replicas are killed or paused as they work', async ({
    expect,
    registry,
    etcd,
    prefix,
  }) => {
    const env = { ANNALS_ENDPOINTS: etcd.endpoints[0], ANNALS_PREFIX: prefix };
    const start = (...args: string[]) => startScript('test/store/scripts/consumer-replica.ts', args, { env });
    const count = async () => (await registry.get<any>('manifest/cluster/total'))?.value.count;
    await Promise.all(range(600).map((index) => registry.put(`test/${index}`, index)));
    await using killed = start('SIGKILL');
    expect(await killed.exited).toMatchObject({ signal: 'SIGKILL' });
    await using paused = start('SIGSTOP');
    await paused.waitForLine('interrupted');
    expect(await count()).toBeLessThan(600);
    await using last = start();
    await expect.poll(count, { timeout: 60_000 }).toBe(600);

    paused.process.kill('SIGCONT');
    await last.stop('SIGKILL');
    await registry.put('test/one-more', 1);
    await expect.poll(async () => (await statusOf(registry)).lag.events).toBe(0);
    expect(await count()).toBe(601);
  });

  test('is rebuilt from the start, from any replica, and from the horizon once history is trimmed', async ({
    expect,
    open,
  }) => {
    const [registry, other] = [await open(), await open()];
    let fold = async (event, output) => output.put(totals.key(`wrong-${event.name}`), 1);
    const start = (from) => from.project('totals', orders, (event, output) => fold(event, output), { into: totals });
    for (const id of range(3)) await registry.put(orders.key(`${id}`), { customer: 'a', amount: 10 });
    const leader = await start(registry);
    await leader.caughtUp(await registry.delete(orders.key('0')));
    const standby = await start(other);

    fold = sum;
    await standby.rebuild();
    await standby.caughtUp();
    expect(await valuesOf(other, totals)).toEqual({ 'total/a': 20 });

    await registry.journal.trim((await registry.resolve()).rev - 3);
    await registry.put(orders.key('1'), { customer: 'a', amount: 15 });
    await leader.rebuild();
    await leader.caughtUp();
    expect(await valuesOf(other, totals)).toEqual({ 'total/a': 25 });
  });

  test('that is new refuses to add to records that are already there', async ({ expect, registry }) => {
    await registry.put(totals.key('a'), 5);
    await expect(registry.project('totals', orders, sum, { into: totals })).rejects.toMatchObject({ code: 'REFUSED' });
  });
});

test('a consumer that was away while etcd was compacted misses nothing', async ({ expect, registry, etcd }) => {
  const events: any[] = [];
  const start = () => registry.consume('audit', 'test', (event) => events.push(event));
  await (await start()).stop();
  await registry.put('test/a', 1);
  await registry.put('test/a', 2);
  await registry.delete('test/a');
  await compact(etcd);
  await (await start()).caughtUp();
  expect(brief(events)).toEqual(['create test/a', 'update test/a', 'delete test/a']);
});

describe('with no keeper, and etcd compacted between two runs,', () => {
  /** Starts a consumer that notes its events, and a projection that counts them by type. */
  async function startBoth(registry, events: any[], options = {}) {
    const count = async ({ type }, output) =>
      output.put(totals.key(type), ((await output.get(totals.key(type)))?.value ?? 0) + 1);
    const replicas = await Promise.all([
      registry.consume('audit', 'test', (event) => events.push(event), options),
      registry.project('counts', 'test', count, { into: totals, ...options }),
    ]);
    // `caughtUp` would read history, and that may seal it.
    const reach = (rev: number) =>
      vi.waitUntil(async () => {
        const bookmarks = await Promise.all(
          ['audit', 'counts'].map((name) => registry.notes.get(notesOf(name).bookmark)),
        );
        return bookmarks.every(({ cursor }) => parseCursor(cursor).rev >= rev);
      }, 20_000);
    return { reach, stop: () => Promise.all(replicas.map((replica) => replica.stop())) };
  }

  /** Compacts etcd and runs both again. They must end with one create and one delete of `test/a`. */
  async function expectEachOnce(expect, registry, events: any[]) {
    await raw(registry).put('/elsewhere', '1');
    await raw(registry).compact();
    const again = await startBoth(registry, events);
    await again.reach((await registry.put('test/last', 1)).rev);
    expect(brief(events)).toEqual(['create test/a', 'delete test/a', 'create test/last']);
    expect(await valuesOf(registry, totals)).toEqual({ 'total/create': 2, 'total/delete': 1 });
  }

  test.for(['expire', 'delete'] as const)(
    'a record that was seen to %s goes once',
    async (go, { expect, registry }) => {
      const events: any[] = [];
      const first = await startBoth(registry, events);
      await first.reach((await registry.put('test/a', 1, { ttl: 600 })).rev);
      await first.reach(await raw(registry)[go]('test/a'));
      await first.stop();
      await expectEachOnce(expect, registry, events);
    },
  );

  test('an outside record that was seen to come is also seen to go', async ({ expect, registry }) => {
    const events: any[] = [];
    const first = await startBoth(registry, events);
    await first.reach(await raw(registry).put('test/a', '1'));
    await first.stop();
    await raw(registry).delete('test/a');
    await expectEachOnce(expect, registry, events);
  });

  test('an expiry that a full etcd could not store comes once', async ({ expect, registry, open, etcd }) => {
    const alarm = (action: string) =>
      registry.engine.etcd.call('Maintenance', 'alarm', { action, memberID: '1', alarm: 'Nospace' });
    await using proxy = await startProxy(etcd.endpoints[0]);
    await using away = await open({ endpoints: [proxy.endpoint] });
    const [events, failures]: [any[], string[]] = [[], []];
    const first = await startBoth(away, events, { ttl: 60, onFailure: (_, { code }) => failures.push(code) });
    await first.reach((await registry.put('test/a', 1, { ttl: 600 })).rev);
    proxy.refuse();
    proxy.cut();
    const rev = await raw(registry).expire('test/a');
    await raw(registry).put('/elsewhere', '1');
    await raw(registry).compact();
    await alarm('Activate');
    try {
      proxy.resume();
      await expect.poll(() => failures.filter((code) => code === 'NO_SPACE').length).toBeGreaterThan(2);
    } finally {
      await alarm('Deactivate');
    }
    await first.reach(rev);
    await first.stop();
    await expectEachOnce(expect, registry, events);
  });

  test('a record that had expired before the starting state does not expire after it', async ({ expect, registry }) => {
    const events: any[] = [];
    await registry.put('test/a', 1, { ttl: 600 });
    await raw(registry).expire('test/a');
    const start = () => registry.consume('audit', 'test', (event) => events.push(event), { from: 'state' });
    const first = await start();
    await first.caughtUp();
    await first.stop();
    await raw(registry).put('/elsewhere', '1');
    await raw(registry).compact();
    await (await start()).caughtUp(await registry.put('test/last', 1));
    expect(brief(events)).toEqual(['create test/last']);
  });
});
