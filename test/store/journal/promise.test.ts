import { describe, expect, vi } from 'vitest';
import { startProxy } from '../../support/proxy.ts';
import { brief, record, test } from '../../support/registry.ts';
import { expectFoldToEqualState, history, noise, raw, stateOf } from './support.ts';

describe.for([{ keeper: false }, { keeper: true }])('with keeper: $keeper', ({ keeper }) => {
  test('every acknowledged write is in the history once, after a compaction to the head', async ({ open }) => {
    const [registry, other] = [await open({ keeper }), await open({ actor: 'other' })];
    const write = (n: number) => (n % 3 ? registry : other).put(`test/k${n % 40}`, n, { reason: `write ${n}` });
    const written = await Promise.all(Array.from({ length: 600 }, (_, n) => write(n)));
    const { rev } = (await other.delete('test/k7', { reason: 'done' }))!;
    await raw(registry).compact();

    const latest = new Map();
    const expected = written
      .sort((a, b) => a.rev - b.rev || (a.key < b.key ? -1 : 1))
      .map((entry) => {
        const previous = latest.get(entry.key);
        latest.set(entry.key, entry.value);
        return {
          ...entry,
          cause: 'write',
          ...(previous === undefined ? { type: 'create' } : { type: 'update', previous }),
        };
      });
    const deletion = {
      type: 'delete',
      key: 'test/k7',
      rev,
      actor: 'other',
      reason: 'done',
      previous: latest.get('test/k7'),
    };
    const events = await history(await open());
    expect(events).toMatchObject([...expected, deletion]);
    expect(events.filter(({ inferred }) => inferred)).toEqual([]);
    await expectFoldToEqualState(registry);
    expect(await registry.journal.status()).toMatchObject({ unsealed: 0, changes: 601 });
  });

  test('an expiry and etcdctl edits that etcd still has are all recorded', async ({ open, etcd, prefix }) => {
    const registry = await open({ keeper });
    const { rev } = await registry.put('test/a', 1, { reason: 'mine' });
    await etcd.etcdctl('put', `${prefix}/test/copy`, (await raw(registry).get('test/a')).value.toString());
    await etcd.etcdctl('put', `${prefix}/test/a`, '2');
    await etcd.etcdctl('del', `${prefix}/test/a`);
    await registry.put('test/brief', 1, { ttl: 1 });
    await expect.poll(() => registry.get('test/brief')).toBeUndefined();
    const outside = { cause: 'outside', actor: undefined };
    const expected = [
      { type: 'create', key: 'test/copy', value: 1, ...outside },
      { type: 'update', key: 'test/a', value: 2, previous: 1, ...outside },
      { type: 'delete', key: 'test/a', previous: 2, ...outside },
      { type: 'create', key: 'test/brief', cause: 'write', ttl: 1 },
      { type: 'delete', key: 'test/brief', previous: 1, cause: 'expiry', actor: undefined },
    ];
    expect(await history(registry, { since: rev })).toMatchObject(expected);
    await registry.journal.flush();
    await raw(registry).compact();
    const events = await history(registry, { since: rev });
    expect(events).toMatchObject(expected);
    expect(events.filter(({ reason }) => reason)).toEqual([]);
    await expectFoldToEqualState(registry);
  });
});

test('changes that nobody saw are inferred, within an interval that holds them', async ({ registry }) => {
  const etcd = raw(registry);
  for (const name of ['edited', 'deleted', 'recreated']) await registry.put(`test/${name}`, 'old');
  await registry.journal.flush();
  await registry.put('test/reborn', 'old', { ttl: 600 });
  const { rev: since } = await registry.put('test/expired', 'old', { ttl: 6000 });
  const before = Date.now();
  const edit = await etcd.put('test/edited', '"new"');
  await etcd.delete('test/deleted');
  await etcd.delete('test/recreated');
  await etcd.put('test/recreated', '"new"');
  await etcd.expire('test/expired');
  await etcd.expire('test/reborn');
  const after = Date.now();
  await registry.put('test/reborn', 'new');
  await etcd.compact();

  const events = await history(registry, { since });
  const of = (name: string) => events.filter((event) => event.name === name);
  const gone = { type: 'delete', previous: 'old', inferred: true };
  expect(of('edited')).toMatchObject([{ type: 'update', rev: edit, value: 'new', previous: 'old', inferred: true }]);
  expect(of('deleted')).toMatchObject([{ ...gone, cause: 'outside' }]);
  expect(of('recreated')).toMatchObject([gone, { type: 'create', value: 'new', inferred: true }]);
  expect(of('expired')).toMatchObject([{ ...gone, cause: 'expiry' }]);
  expect(of('reborn')).toMatchObject([
    { ...gone, cause: 'expiry' },
    { type: 'create', value: 'new', actor: 'tester' },
  ]);
  for (const { interval } of events.filter(({ inferred }) => inferred)) {
    expect(Date.parse(interval.from)).toBeLessThanOrEqual(before);
    expect(Date.parse(interval.from)).toBeGreaterThan(before - 600_000);
    expect(Date.parse(interval.to)).toBeGreaterThanOrEqual(after);
  }
  await expectFoldToEqualState(registry);
  expect(await history(registry, { since })).toEqual(events);
});

test('a cursor taken just before an unseen expiry still leads to it', async ({ registry }) => {
  const etcd = raw(registry);
  await registry.put('test/a', 1, { ttl: 600 });
  await etcd.put('/elsewhere', '1');
  const { cursor } = await registry.list('test');
  await etcd.expire('test/a');
  await etcd.compact();
  expect(await history(registry, { after: cursor })).toMatchObject([{ type: 'delete', inferred: true }]);
});

test('so does a cursor between an expiry and its inferred revision, beside a watcher that saw it live', async ({
  registry,
}) => {
  const etcd = raw(registry);
  const live = await record(registry.watch('test'));
  await registry.put('test/a', 1, { ttl: 600 });
  await etcd.expire('test/a');
  await registry.put('test/b', 1);
  await etcd.put('/elsewhere', '1');
  await registry.put('test/c', 1);
  await expect.poll(() => live).toHaveLength(4);
  await etcd.compact();
  const events = await history(registry);
  expect(brief(events)).toEqual(['create test/a', 'create test/b', 'delete test/a', 'create test/c']);
  const resumed = await record(registry.watch('test', { after: events[1].cursor }));
  await expect.poll(() => brief(resumed)).toEqual(['delete test/a', 'create test/c']);
});

test('a keeper that starts after a compaction seals what it missed', async ({ registry, open }) => {
  await registry.put('test/a', 1, { ttl: 600 });
  await raw(registry).expire('test/a');
  await raw(registry).compact();
  await registry.put('test/b', 1);
  await open({ keeper: true });
  await expect.poll(() => registry.journal.status()).toMatchObject({ changes: 3, unsealed: 0 });
  expect(brief(await history(registry))).toEqual(['create test/a', 'delete test/a', 'create test/b']);
});

test('a keeper that closes seals what it saw, so that it need not be inferred', async ({ registry, open }) => {
  const keeper = await open({ keeper: true });
  await registry.put('test/a', 1);
  await expect.poll(() => registry.journal.status()).toMatchObject({ changes: 1 });
  const taken = vi.spyOn(keeper.engine.ownCommits, 'isAloneAt');
  await raw(registry).put('test/fleeting', '1');
  const last = await raw(registry).delete('test/fleeting');
  await expect.poll(() => taken.mock.lastCall?.[0]).toBeGreaterThanOrEqual(last);
  await keeper.close();
  await raw(registry).compact();
  expect(brief(await history(registry, {}, 'test/fleeting'))).toEqual(['create test/fleeting', 'delete test/fleeting']);
});

test('a keeper that seals its own writes from memory misses nothing that comes between them', async ({
  open,
  etcd,
}) => {
  await using proxy = await startProxy(etcd.endpoints[0]);
  await using keeper = await open({ keeper: true, endpoints: [proxy.endpoint] });
  const other = await open();
  await expect.poll(() => other.notes.get('keeper')).toBeDefined();
  const watched = await record(other.watch('test'));
  const { ownCommits } = keeper.engine;
  const fromMemory = vi.spyOn(ownCommits, 'after');
  let count = 0;
  const interruptions = [
    () => keeper.put('test/brief', 1, { ttl: 600 }).then(() => raw(other).expire('test/brief')),
    () => raw(other).put('test/k1', '"outside"'),
    () => raw(other).delete('test/k2'),
    () => other.put('test/k3', 'other'),
    () => keeper.delete('test/k4', { reason: 'own' }),
    () => keeper.notes.set('bookkeeping', 1),
    () => keeper.journal.flush(),
    () => other.journal.flush(),
    async () => {
      proxy.dropReplies();
      const writing = keeper.put('test/k0', 'reply lost');
      await expect.poll(async () => (await other.get('test/k0'))?.value).toBe('reply lost');
      proxy.resume();
      await writing;
    },
  ];
  for (const interrupt of interruptions) {
    fromMemory.mockClear();
    for (let n = 0; n < 5 || fromMemory.mock.calls.length < 3; n++) await keeper.put(`test/k${n % 5}`, count++);
    await interrupt();
  }
  await keeper.put('test/last', 1);
  await expect.poll(() => watched.at(-1)?.name).toBe('last');
  await expect.poll(() => other.journal.status()).toMatchObject({ unsealed: 0 });
  await raw(other).compact();
  const timeless = (events) => events.map((event) => (event.actor ? event : { ...event, time: undefined }));
  expect(timeless(await history(other))).toEqual(timeless(watched));
  await expectFoldToEqualState(other);
});

test('a watcher that saw an expiry is not given it again when the journal has to infer it', async ({
  registry,
  open,
  etcd,
}) => {
  await using proxy = await startProxy(etcd.endpoints[0]);
  await using away = await open({ endpoints: [proxy.endpoint] });
  const events = await record(away.watch('test'));
  await registry.put('test/a', 1, { ttl: 600 });
  await raw(registry).expire('test/a');
  await expect.poll(() => events).toHaveLength(2);
  proxy.refuse();
  proxy.cut();
  await raw(registry).put('/elsewhere', '1');
  await registry.put('test/b', 1);
  await raw(registry).compact();
  proxy.resume();
  await expect.poll(() => brief(events)).toEqual(['create test/a', 'delete test/a', 'create test/b']);
  expect((await history(registry))[1]).toMatchObject({ inferred: true, rev: events[1].rev + 1 });
});

test('nor is it given thousands again, however long they stay unsealed', async ({ registry, open, etcd }) => {
  await using proxy = await startProxy(etcd.endpoints[0]);
  await using away = await open({ endpoints: [proxy.endpoint] });
  const events = await record(away.watch('test'));
  for (const round of [1, 2, 3]) {
    await Promise.all(Array.from({ length: 1200 }, (_, n) => registry.put(`test/${round}-${n}`, n, { ttl: 1 })));
    await expect.poll(() => events.length).toBe(round * 2400);
    if (round === 1) await registry.journal.flush();
  }
  proxy.refuse();
  proxy.cut();
  await raw(registry).put('/elsewhere', '1');
  await raw(registry).compact();
  proxy.resume();
  await registry.put('test/last', 1);
  await expect.poll(() => events.at(-1).name).toBe('last');
  expect(events).toHaveLength(7201);
});

test('several processes that seal at once record each change once', async ({ registry, open }) => {
  const others = await Promise.all([open(), open(), open({ keeper: true })]);
  for (let round = 0; round < 4; round++) {
    await Promise.all(Array.from({ length: 20 }, (_, n) => registry.put(`test/k${n}`, noise(40_000))));
    if (round % 2) await raw(registry).compact();
    await Promise.all(others.map((other) => other.journal.flush()));
  }
  const events = await history(registry);
  expect(new Set(events.map(({ key, rev }) => `${key} ${rev}`)).size).toBe(80);
  expect(events).toHaveLength(80);
});

test('writes from more processes than one request can clear are sealed', async ({ registry, open }) => {
  for (let n = 0; n < 140; n++) {
    await using passing = await open();
    await passing.engine.writer.commit({
      intents: [],
      gaps: [{ paths: ['test'], from: '', reason: String(n) }],
      started: 0,
    });
  }
  await registry.journal.flush();
  expect(await registry.journal.status()).toMatchObject({ unsealed: 0 });
  expect(await history(registry)).toHaveLength(140);
});

describe('a read-only reader behind a compaction', () => {
  test('gets every write with no gap when only writes took revisions', async ({ registry, open }) => {
    await registry.put('test/a', 0);
    const since = await registry.journal.flush();
    const { rev } = await registry.put('test/a', 1);
    await registry.put('test/a', 2);
    await raw(registry).compact();
    const reader = await open({ readOnly: true });
    expect(await history(reader, { since })).toMatchObject([
      { value: 1, previous: 0 },
      { value: 2, previous: 1 },
    ]);
    expect(await stateOf(reader, { rev })).toEqual({ a: 1 });
  });

  test('places no expiry beyond the end of its read', async ({ registry, open }) => {
    const etcd = raw(registry);
    await registry.put('test/a', 1, { ttl: 600 });
    await etcd.put('/elsewhere', '1');
    await etcd.compact();
    const until = await etcd.expire('test/a');
    await etcd.put('/elsewhere', '2');
    const reader = await open({ readOnly: true });
    expect(brief(await history(reader, { until }))).toEqual(['create test/a', 'delete test/a', 'gap']);
  });

  test('deduces, says that there is a gap, and writes nothing', async ({ registry, open }) => {
    const etcd = raw(registry);
    await registry.put('test/a', 1, { ttl: 600 });
    await etcd.expire('test/a');
    await registry.put('test/b', 1);
    await etcd.compact();
    const last = await etcd.put('test/c', '1');
    const reader = await open({ readOnly: true });
    const events = await history(reader);
    expect(brief(events)).toEqual(['create test/a', 'delete test/a', 'create test/b', 'gap', 'create test/c']);
    expect(events.map(({ inferred }) => inferred)).toEqual([undefined, true, undefined, undefined, undefined]);
    expect(Date.parse(events[3].from)).toBeGreaterThan(Date.now() - 600_000);
    expect(brief(await history(reader, { reverse: true }))).toEqual(brief(events).reverse());
    const watched = await record(reader.watch('test', { rev: 0 }));
    await expect.poll(() => brief(watched)).toEqual(brief(events));
    expect(await etcd.now()).toBe(last);

    await registry.journal.flush();
    expect(brief(await history(reader, { after: events[1].cursor }))).toEqual(['create test/b', 'create test/c']);
  });

  test('reads past the last write when only other prefixes have changed since', async ({ registry, open }) => {
    await registry.put('test/a', 1);
    await raw(registry).put('/elsewhere', '1');
    await raw(registry).compact();
    await raw(registry).put('/elsewhere', '2');
    expect(brief(await history(await open({ readOnly: true })))).toEqual(['create test/a', 'gap']);
  });
});

describe('damage', () => {
  const threeSegments = async (registry) => {
    const ends: number[] = [];
    for (const name of ['a', 'b', 'c']) {
      await registry.put(`test/${name}`, name);
      ends.push(await registry.journal.flush());
    }
    await raw(registry).compact();
    return ends;
  };
  const flipped = (bytes: Buffer) => Buffer.from(bytes.map((byte, index) => (index === 20 ? byte ^ 1 : byte)));

  test.for(
    ['segment', 'summary'].flatMap((part) =>
      ['altered', 'deleted'].flatMap((how) => [0, 1, 2].map((index) => ({ part, how, index }))),
    ),
  )('$part $index $how is an error that names the segment', async ({ part, how, index }, { registry, open }) => {
    const etcd = raw(registry);
    const ends = await threeSegments(registry);
    const { key, value } = (await etcd.under(`~/${part}/`))[index];
    await (how === 'deleted' ? etcd.delete(key) : etcd.put(key, flipped(value)));
    const reader = await open();
    const error = { code: 'CORRUPT', message: expect.stringContaining(String(ends[index]).padStart(16, '0')) };
    await expect(history(reader)).rejects.toMatchObject(error);
    await expect(history(reader, { reverse: true })).rejects.toMatchObject(error);
    await expect(reader.list('test', { rev: 1 })).rejects.toMatchObject(error);
    const watched = await record(reader.watch('test', { rev: 0 }));
    await expect.poll(() => watched.at(-1)).toMatchObject(error);

    const { rev } = await reader.put('test/d', 'd');
    await reader.journal.flush();
    expect(brief(await history(reader, { since: rev - 1 }))).toEqual(['create test/d']);
  });

  test('a damaged outbox entry is named, and once deleted its changes are inferred', async ({ registry }) => {
    const etcd = raw(registry);
    await registry.put('test/a', 1);
    await registry.put('test/b', 1);
    const { key, value } = (await etcd.under('~/outbox/')).sort((a, b) => a.rev - b.rev)[1];
    await etcd.put(key, value.subarray(0, -3));
    await etcd.compact();
    await expect(history(registry)).rejects.toMatchObject({ code: 'CORRUPT', message: expect.stringContaining(key) });
    await etcd.delete(key);
    await registry.put('test/c', 1);
    expect(await history(registry)).toMatchObject([{ name: 'a' }, { name: 'b', inferred: true }, { name: 'c' }]);
    await expectFoldToEqualState(registry);
  });
});

test('a backlog is sealed into adjoining segments of a bounded size, several at a time', async ({ registry }) => {
  const written: { key: string; rev: number; value: unknown }[] = [];
  for (let index = 0; index < 60; index++) {
    const { key, rev, value } = await registry.put(`test/${index}`, noise(150_000));
    written.push({ key, rev, value });
  }
  await registry.journal.flush();
  await raw(registry).compact();
  const segments = [...(await registry.engine.journalStore.view()).index.find({})];
  expect(segments.length).toBeGreaterThanOrEqual(6);
  expect(Math.max(...segments.map(({ rawBytes }) => rawBytes))).toBeLessThan(2.2 * 2 ** 20);
  expect(segments.slice(1).map(({ after }) => after)).toEqual(segments.slice(0, -1).map(({ through }) => through));
  expect(await history(registry)).toMatchObject(written);
  expect(await registry.verify()).toMatchObject({ ok: true });
});
