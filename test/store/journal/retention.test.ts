import { describe, expect } from 'vitest';
import { stageChunks } from '../../../src/store/core/codec/chunks.ts';
import { brief, record, test } from '../../support/registry.ts';
import { datedAt, expectFoldToEqualState, history, HOUR, noise, raw, stateOf, withClock } from './support.ts';

const chunkIds = async (registry) =>
  new Set((await raw(registry).under('~/value/')).map(({ key }) => key.split('/').at(-2)));

describe('retention', () => {
  test('is stored with the registry, and its defaults keep well inside the quota', async ({ registry, open }) => {
    expect(await registry.journal.retention()).toEqual({ maxAge: 7 * 86_400, maxBytes: 256 * 2 ** 20 });
    await registry.journal.setRetention({ maxAge: 60 });
    expect(await (await open()).journal.retention()).toEqual({ maxAge: 60, maxBytes: 256 * 2 ** 20 });
    for (const limits of [{ maxAge: 0 }, { maxBytes: NaN }, { maxAge: '5' }, { age: 5 }]) {
      await expect(registry.journal.setRetention(limits as never)).rejects.toMatchObject({ code: 'INVALID' });
    }
  });

  test('trimming does not revive a deleted record, nor lose one written once', async ({ registry }) => {
    const { rev: first } = await registry.put('test/a', 1);
    await registry.put('test/b', 1);
    await registry.journal.flush();
    const { rev: second } = await registry.put('test/a', 2);
    await registry.journal.trim(second);
    await registry.delete('test/a');
    const { rev } = await registry.put('test/c', 1);
    await registry.journal.trim(rev);
    await raw(registry).put('/elsewhere', '1');
    await raw(registry).compact();
    expect(await stateOf(registry, { rev })).toEqual({ b: 1, c: 1 });
    expect(await history(registry)).toMatchObject([{ type: 'gap', trimmed: true, rev }]);
    await expectFoldToEqualState(registry);
    await expect(registry.get('test/a', { rev: first })).rejects.toMatchObject({ code: 'HISTORY_GONE' });
  });

  test('by age drops what is older, and names the oldest point, which every read accepts', async ({ registry }) => {
    const now = Date.now();
    const revs: number[] = [];
    for (const hours of [4, 3, 1])
      revs.push((await datedAt(registry, now - hours * HOUR, () => registry.put('test/a', hours))).rev);
    const [{ cursor }] = await history(registry);
    await registry.journal.setRetention({ maxAge: 2 * 3600 });
    await registry.journal.maintain();

    const gone = { code: 'HISTORY_GONE', oldest: revs[1], oldestTime: new Date(now - 3 * HOUR).toISOString() };
    const early = new Date(now - 3.5 * HOUR);
    await expect(registry.get('test/a', { rev: revs[0] })).rejects.toMatchObject(gone);
    await expect(registry.list('test', { at: early })).rejects.toMatchObject(gone);
    for (const options of [{ since: revs[0] }, { since: early, reverse: true }, { after: cursor }]) {
      await expect(history(registry, options)).rejects.toMatchObject(gone);
    }
    const refused = await record(registry.watch('test', { rev: revs[0] }));
    await expect.poll(() => brief(refused)).toEqual(['error HISTORY_GONE']);
    const reset = await record(registry.watch('test', { after: cursor, initial: true }));
    await expect.poll(() => brief(reset)).toEqual(['reset', 'create test/a', 'synced']);

    await raw(registry).compact();
    const oldestTime = new Date(gone.oldestTime);
    expect(await stateOf(registry, { rev: gone.oldest })).toEqual({ a: 3 });
    expect(await stateOf(registry, { at: oldestTime })).toEqual({ a: 3 });
    for (const since of [gone.oldest, oldestTime]) {
      expect(await history(registry, { since })).toMatchObject([{ value: 1, previous: 3 }]);
    }
    expect((await registry.journal.status()).oldest).toEqual({ rev: gone.oldest, time: gone.oldestTime });
  });

  test('a history that begins after a trim says so, once, in either direction and on top of a limit', async ({
    registry,
  }) => {
    await registry.put('test/quiet', 1);
    const { rev, time } = await registry.put('test/a', 1);
    expect(brief(await history(registry, {}, 'test/quiet'))).toEqual(['create test/quiet']);
    await registry.journal.trim(rev);
    for (const value of [2, 3]) await registry.put('test/a', value);

    const [gap] = await history(registry, {}, 'test/quiet');
    expect(gap).toMatchObject({ type: 'gap', trimmed: true, rev, to: time });
    for (const reverse of [false, true]) {
      const seen: any[] = [];
      for (let page; (page = await history(registry, { reverse, limit: 1, after: seen.at(-1)?.cursor })).length > 0;) {
        seen.push(...page);
      }
      expect(seen).toEqual(await history(registry, { reverse }));
      expect((reverse ? seen.reverse() : seen).map(({ value }) => value)).toEqual([undefined, 2, 3]);
    }
  });

  test('by bytes is applied by the keeper, large values included', async ({ registry, open }) => {
    const maxBytes = 1_500_000;
    await registry.journal.setRetention({ maxBytes });
    const { value } = await registry.put('test/kept', noise(300_000));
    for (let n = 0; n < 12; n++) {
      await registry.put('test/large', noise(300_000));
      await registry.put('test/small', noise(100_000));
      await registry.journal.flush();
    }
    await open({ keeper: true });
    await expect.poll(async () => (await registry.journal.status()).bytes).toBeLessThan(maxBytes);
    await expect.poll(async () => (await chunkIds(registry)).size).toBeLessThan(7);
    const [, ...events] = await history(registry);
    expect(events.length).toBeGreaterThan(1);
    expect(events.filter(({ type, previous }) => type !== 'update' || !previous)).toEqual([]);
    expect((await registry.get('test/kept'))?.value).toBe(value);
    await expectFoldToEqualState(registry);
  });

  test('a reader that trimming overtakes gets an error, not a shorter history', async ({ registry }) => {
    let rev = 0;
    for (let n = 0; n < 6; n++) {
      await registry.put('test/a', n);
      rev = await registry.journal.flush();
    }
    const reading = registry.history('test')[Symbol.asyncIterator]();
    await reading.next();
    await registry.journal.trim(rev);
    await expect(reading.next()).rejects.toMatchObject({ code: 'HISTORY_GONE' });
  });

  test('a reader of large values that a trim or a purge overtakes is told so, and of no damage', async ({
    registry,
  }) => {
    const overtake = async (read: AsyncIterable<any>, take: () => Promise<unknown>) => {
      for (let n = 0; n < 6; n++) await registry.put('test/a', noise(300_000));
      await registry.journal.flush();
      const seen: any[] = [];
      for await (const item of read) if (seen.push(item) === 2) await take();
      return seen;
    };
    const trim = async () => registry.journal.trim(await registry.journal.flush());
    for (const read of [() => registry.history('test'), () => registry.export()]) {
      const late = { [Symbol.asyncIterator]: () => read()[Symbol.asyncIterator]() };
      await expect(overtake(late, trim)).rejects.toMatchObject({ code: 'HISTORY_GONE' });
    }
    await registry.delete('test/a');
    await trim();
    const late = { [Symbol.asyncIterator]: () => registry.history('test')[Symbol.asyncIterator]() };
    const events = await overtake(late, () => registry.purge('test/a'));
    expect(new Set(events.flatMap(({ code }) => code ?? []))).toEqual(new Set(['HISTORY_GONE']));
  });

  test('small segments are merged under a reader without its noticing', async ({ registry }) => {
    const write = (n: number) => registry.put('test/a', n).then(() => registry.journal.flush());
    for (let n = 0; n < 23; n++) await write(n);
    const values: unknown[] = [];
    for await (const event of registry.history('test')) {
      if (values.push((event as any).value) === 1) for (const n of [23, 24]) await write(n);
    }
    expect(values).toEqual(Array.from({ length: 23 }, (_, n) => n));
    expect(await registry.journal.status()).toMatchObject({ segments: 1, changes: 25 });
  });
});

describe('the sweep', () => {
  const maintainAfter = (registry, hours: number) =>
    withClock(Date.now() + hours * HOUR, () => registry.journal.maintain());
  const stage = async ({ engine }) => (await stageChunks(engine.etcd, engine.layout, Buffer.from('{}'))).id;

  test('collects idle lanes and unused chunks and pieces, and nothing in use', async ({ registry, open }) => {
    const etcd = raw(registry);
    const values = [noise(300_000), noise(1_000_000)];
    const idle = await open();
    for (const value of values) await idle.put('test/large', value);
    const inUse = await chunkIds(registry);
    await stage(registry);
    await etcd.put('~/segment/0000000000000001-abc/0000', 'left by a keeper that died');
    await maintainAfter(registry, 0);
    await maintainAfter(registry, 1.1);
    expect((await chunkIds(registry)).size).toBe(3);
    const recent = await stage(registry);
    await registry.put('test/busy', 1);
    await maintainAfter(registry, 2.2);

    expect(await chunkIds(registry)).toEqual(new Set([...inUse, recent]));
    expect(await etcd.under('~/lane/')).toHaveLength(1);
    expect(await etcd.get('~/segment/0000000000000001-abc/0000')).toBeUndefined();
    await idle.put('test/large', 'after its lane was collected');
    expect((await history(registry, {}, 'test/large')).map(({ value }) => value)).toEqual([
      ...values,
      'after its lane was collected',
    ]);
  });

  test('spares the chunks of a write that is not sealed yet', async ({ registry }) => {
    const { value } = await registry.put('test/large', noise(300_000));
    const { signal } = new AbortController();
    for (const hours of [0, 1.1, 2.2, 3.3]) {
      await withClock(Date.now() + hours * HOUR, () => registry.journal.keep({ signal }));
    }
    expect((await registry.get('test/large'))?.value).toBe(value);
  });

  test('is not hurried by keepers whose clocks differ', async ({ registry }) => {
    await registry.put('test/a', 1);
    const staged = await stage(registry);
    for (const hours of [0, 5, 0, 5, 0, 5]) await maintainAfter(registry, hours);
    expect(await chunkIds(registry)).toEqual(new Set([staged]));
  });
});

describe('purge', () => {
  /** All that etcd now holds under the prefix, segments unpacked. */
  async function everythingStored(registry) {
    const { journalStore } = registry.engine;
    const texts = (await raw(registry).under(`${registry.prefix}/`)).map(({ value }) => value.toString());
    for (const summary of (await journalStore.view()).index.find({})) {
      const segment = await journalStore.open(summary);
      for (const { changes } of await segment.revisions()) {
        texts.push(
          ...changes.map(({ record, previous }) => `${record?.bytes.toString()}${previous?.bytes.toString()}`),
        );
      }
    }
    return texts.join();
  }

  test('removes past values from all that is served and stored, and records that it did', async ({
    registry,
    open,
  }) => {
    const live = await record(registry.watch('test'));
    const first = await registry.put('test/a', 'secret in the base');
    await registry.put('test/b', 'neighbour');
    await registry.journal.trim(first.rev);
    const large = await registry.put('test/a', `secret ${noise(400_000)}`);
    await registry.journal.flush();
    const unsealed = await registry.put('test/a', 'secret in the outbox');
    await registry.put('test/a', 'current');
    await expect.poll(() => live).toHaveLength(5);
    const other = await open();
    expect(await history(other, { since: first.rev })).toHaveLength(4);

    const report = await registry.purge('test/a', { reason: 'leaked' });
    const replays = await Promise.all(
      [registry, other].map((reader) => record(reader.watch('test', { rev: first.rev }))),
    );
    expect(report).toMatchObject({ key: 'test/a', purged: 3, currentKept: true });
    expect(report.beyondReach.join()).toMatch(/etcd's own history.*log.*backups and exports/);
    const events = await history(other, { since: first.rev });
    expect(events).toMatchObject([
      { key: 'test/b', value: 'neighbour' },
      { type: 'invalid', code: 'HISTORY_GONE', rev: large.rev, actor: 'tester' },
      { type: 'invalid', code: 'HISTORY_GONE', rev: unsealed.rev },
      { type: 'update', value: 'current', previous: undefined },
      { type: 'gap', paths: ['test/a'], actor: 'tester', reason: 'past values were purged: leaked' },
    ]);
    for (const replay of replays) await expect.poll(() => replay).toEqual(events);
    await expect.poll(() => live.at(-1).type).toBe('gap');
    for (const { rev } of [first, large, unsealed]) {
      await expect(other.get('test/a', { rev })).rejects.toMatchObject({ code: 'HISTORY_GONE' });
      expect((await other.list('test', { rev })).invalid).toMatchObject([{ key: 'test/a', code: 'HISTORY_GONE' }]);
    }
    expect(await everythingStored(registry)).toContain('neighbour');
    expect(await everythingStored(registry)).not.toContain('secret');
    expect(await registry.purge('test/a')).toMatchObject({ purged: 0 });
    await expectFoldToEqualState(registry);
  });

  test('of a deleted record takes its last value too', async ({ registry }) => {
    await registry.put('test/a', 'secret');
    await registry.delete('test/a');
    expect(await registry.purge('test/a')).toMatchObject({ purged: 1, currentKept: false });
    expect(brief(await history(registry))).toEqual(['invalid test/a', 'delete test/a', 'gap']);
    expect(await everythingStored(registry)).not.toContain('secret');
  });

  test("reaches a pod's former homes and aliases, and no namesake", async ({ registry }) => {
    const [old, home, alias, namesake] = ['-', 'web', 'front', 'other'].map((service) => `pod/shop/${service}/web/one`);
    const pod = (note: string) => ({ metadata: { name: 'one', annotations: { note } } });
    await registry.put(old, pod('secret'));
    for (const note of ['unrelated', 'later']) await registry.put(namesake, pod(note));
    await registry.transaction((tx) => {
      tx.delete(old, { origin: { cause: 'move', movedTo: home } });
      tx.put(home, pod('secret'), { origin: { cause: 'move', movedFrom: old } });
      tx.put(alias, pod('secret'), { origin: { aliasOf: home } });
    });
    await registry.put(home, pod('current'));
    await registry.put(alias, pod('current'), { origin: { aliasOf: home } });
    expect(await registry.purge(home)).toMatchObject({ purged: 3 });
    expect(await everythingStored(registry)).toContain('unrelated');
    expect(await everythingStored(registry)).not.toContain('secret');
  });

  test('of a key that never existed leaves no trace', async ({ registry }) => {
    await registry.put('test/a', 1);
    expect(await registry.purge('test/typo')).toMatchObject({ purged: 0, currentKept: false });
    expect(brief(await history(registry))).toEqual(['create test/a']);
  });

  test('is refused to a read-only connection, and does nothing on an empty prefix', async ({ registry, open }) => {
    expect(await registry.purge('test/a')).toMatchObject({ purged: 0, currentKept: false });
    await registry.put('test/a', 1);
    await expect((await open({ readOnly: true })).purge('test/a')).rejects.toMatchObject({ code: 'FORBIDDEN' });
  });
});
