import { join } from 'node:path';
import { connect, type ConnectOptions } from 'annals';
import { startEtcd } from 'annals/testing';
import { describe } from 'vitest';
import { replaceData } from '../support/backup.ts';
import { startProxy } from '../support/proxy.ts';
import { brief, collect, compact, record, test } from '../support/registry.ts';

const range = (length: number) => Array.from({ length }, (_, index) => index);
const valuesOf = (events) => events.map(({ value, code }) => value ?? code);
const reach = (endpoints: string[], options?: ConnectOptions) =>
  connect({ endpoints, keeper: false, connectTimeout: 20_000, timeout: 40_000, ...options });

async function watchStreams(endpoint: string) {
  const metrics = await (await fetch(`${endpoint}/metrics`)).text();
  return Number(/^etcd_debugging_mvcc_watch_stream_total (\d+)/m.exec(metrics)![1]);
}

/** The states that status$ has been in, each with the moment that it began. */
function statesOf(registry) {
  const states: { state: string; at: number }[] = [];
  registry.status$.subscribe(({ state }) => states.push({ state, at: performance.now() }));
  return states;
}

describe.concurrent('a watch', () => {
  test('that is cut again and again during a replay delivers all of it once', async ({ expect, open, etcd }) => {
    await using proxy = await startProxy(etcd.endpoints[0]);
    const writer = await open();
    const { rev } = await writer.put('test/before', 0);
    for (const count of range(3000)) await writer.put(`test/${count % 50}`, count);
    const reader = await open({ endpoints: [proxy.endpoint] });
    const watcher = reader.watch('test', { rev });
    const events = await record(watcher);

    // Just past the acknowledgement, inside the first thousand revisions, and then past them.
    const delivered: number[] = [];
    for (const bytes of [2000, 100_000, 450_000]) {
      await proxy.cutAfterReplyBytes(bytes);
      delivered.push(events.length);
    }
    await expect.poll(() => events.length).toBeGreaterThanOrEqual(3000);
    expect(valuesOf(events)).toEqual(range(3000));
    expect(delivered[0]).toBe(0);
    expect(delivered[2]).toBeLessThan(3000);
    await reader.close();
  });

  test('on a connection that goes silent five times turns stale, catches up, and leaves one watch', async ({
    expect,
  }) => {
    await using etcd = await startEtcd();
    await using proxy = await startProxy(etcd.endpoints[0]);
    await using writer = await reach(etcd.endpoints);
    await using reader = await reach([proxy.endpoint]);
    const states = statesOf(reader);
    const events = await record(reader.watch('test'));
    for (const round of range(5)) {
      await expect.poll(() => states.at(-1)?.state).toBe('live');
      const stalled = performance.now();
      proxy.stall();
      await writer.put('test/a', 2 * round);
      await expect.poll(() => states.at(-1)!.state).toBe('stale');
      expect(states.at(-1)!.at - stalled).toBeLessThan(10_000);
      await writer.put('test/a', 2 * round + 1);
      proxy.resume();
      await expect.poll(() => valuesOf(events)).toEqual(range(2 * round + 2));
    }
    await expect.poll(() => watchStreams(etcd.endpoints[0])).toBe(1);
    await expect.poll(() => proxy.openConnections).toBe(1);
    expect(proxy.totalConnections).toBeLessThan(20);
  });

  test('leaves a frozen member for a healthy one, and turns stale without a quorum', async ({ expect }) => {
    await using etcd = await startEtcd({ members: 3 });
    const [first, second] = etcd.members;
    await using writer = await reach(etcd.endpoints.slice(2));
    await using reader = await reach(etcd.endpoints);
    const states = statesOf(reader);
    const events = await record(reader.watch('test'));
    await writer.put('test/a', 0);
    await expect.poll(() => valuesOf(events)).toEqual([0]);
    const counts = await Promise.all(etcd.endpoints.map(watchStreams));
    const watched = etcd.members[counts.findIndex((count) => count > 0)];
    const staleWithin = async (fault: () => unknown) => {
      await expect.poll(() => states.at(-1)?.state).toBe('live');
      const [known, began] = [states.length, performance.now()];
      await fault();
      await expect.poll(() => states[known]?.state).toBe('stale');
      return states[known].at - began;
    };

    expect(await staleWithin(() => watched.freeze())).toBeLessThan(10_000);
    await using other = await reach(etcd.endpoints.filter((endpoint) => endpoint !== watched.endpoint));
    await other.put('test/a', 1);
    await expect.poll(() => valuesOf(events)).toEqual([0, 1]);

    expect(await staleWithin(() => (watched === first ? second : first).freeze())).toBeLessThan(10_000);
    for (const member of etcd.members) member.thaw();
    await other.put('test/a', 2);
    await expect.poll(() => valuesOf(events)).toEqual([0, 1, 2]);
    await expect.poll(() => states.at(-1)!.state).toBe('live');
  });

  test('outlives a restart, and a compaction at a delete that it was away for', async ({ expect }) => {
    await using etcd = await startEtcd();
    await using proxy = await startProxy(etcd.endpoints[0]);
    await using writer = await reach(etcd.endpoints);
    await using reader = await reach([proxy.endpoint]);
    await writer.put('test/b', 0);
    const [events, quiet] = [await record(reader.watch('test')), await record(reader.watch('manifest/cluster'))];
    await etcd.restart();
    await writer.put('test/a', 1);
    await expect.poll(() => events.length).toBe(1);

    proxy.refuse();
    proxy.cut();
    await writer.put('test/a', 2);
    await compact(etcd, (await writer.delete('test/b'))!.rev);
    proxy.resume();
    await writer.put('manifest/cluster/x', {});
    await expect.poll(() => brief(events)).toEqual(['create test/a', 'update test/a', 'delete test/b']);
    await expect.poll(() => brief(quiet)).toEqual(['create manifest/cluster/x']);
    expect(events).toEqual(await collect(writer.history('test', { since: events[0].rev - 1 })));
  });

  test.for([
    ['restored, and is still behind', true, 1],
    ['restored, and has overtaken the old revision', true, 60],
    ['wiped, and is still behind', false, 1],
    ['wiped, and has overtaken the old revision', false, 120],
  ] as const)('never merges timelines when etcd was %s', async ([, restored, writes], { expect }) => {
    await using etcd = await startEtcd();
    await using proxy = await startProxy(etcd.endpoints[0]);
    await using writer = await reach(etcd.endpoints);
    await using reader = await reach([proxy.endpoint]);
    const handled: string[] = [];
    const consumer = await reader.consume('audit', 'test', (event: any) => handled.push(event.key), { ttl: 2 });
    for (const count of range(30)) await writer.put('test/kept', count);
    await consumer.caughtUp();
    const early = await writer.resolve();
    const snapshot = join(etcd.dataDir, 'snapshot.db');
    await etcd.etcdctl('snapshot', 'save', snapshot);

    const [plain, initial] = [
      await record(reader.watch('test')),
      await record(reader.watch('test', { initial: true })),
    ];
    using view = await reader.view('test');
    for (const count of range(30)) await writer.put('test/lost', count);
    await expect.poll(() => [plain.length, initial.length]).toEqual([30, 32]);
    await Promise.all([view.caughtUp(), consumer.caughtUp()]);
    const { cursor, rev } = plain.at(-1);
    const { next } = await writer.list('test', { limit: 1 });
    const changes: any[] = [];
    view.changes$.subscribe((change) => changes.push(change));

    proxy.refuse();
    proxy.cut();
    await replaceData(etcd, restored ? snapshot : undefined);
    for (const count of range(writes)) await writer.put('test/new', count);
    expect((await writer.resolve()).rev > rev).toBe(writes > 1);
    proxy.resume();

    const kept = restored ? ['create test/kept'] : [];
    await expect.poll(() => brief(plain.slice(30))).toEqual(['error TIMELINE_ENDED']);
    await expect.poll(() => brief(initial.slice(32))).toEqual(['reset', ...kept, 'create test/new', 'synced']);
    await expect.poll(() => brief(changes).slice(restored ? 0 : 1)).toEqual(['delete test/lost', 'create test/new']);
    expect(view.list()).toEqual((await writer.list('test')).items);
    await expect.poll(() => handled.slice(60)).toEqual(range(writes).map(() => 'test/new'));

    const ended = { code: 'TIMELINE_ENDED' };
    await expect(collect(writer.watch('test', { after: cursor }))).rejects.toMatchObject(ended);
    await expect(collect(writer.history('test', { after: cursor }))).rejects.toMatchObject(ended);
    await expect(writer.list('test', { after: next })).rejects.toMatchObject(ended);
    const sinceEarly = await collect(writer.history('test', { after: early.cursor })).then(
      valuesOf,
      ({ code }) => code,
    );
    expect(sinceEarly).toEqual(restored ? range(writes) : ended.code);
  });
});
