import { randomBytes } from 'node:crypto';
import { collection, connect, generateKey, limits } from 'annals';
import { startEtcd } from 'annals/testing';
import { expect } from 'vitest';
import { collect, compact, record } from '../support/registry.ts';
import { codeOf, item, test, times } from './faults.ts';

const [a, b] = ['a', 'b'].map(item);
const noise = (bytes: number) => randomBytes(bytes).toString('base64');
const nested = (depth: number) => times(depth, () => 0).reduce<unknown>((inner) => [inner], 1);

test('2 MiB of noise works in state, watch and history, encrypted or not', async ({ open, etcd }) => {
  const registry = await open({ keyring: generateKey() });
  const values = [noise(2 * 2 ** 20), noise(2 * 2 ** 20)];
  const which = (value) => values.indexOf(value);
  const live = await record(registry.watch(a));
  await registry.put(a, values[0]);
  await registry.put(a, values[1], { encrypt: true });
  expect(which((await registry.get(a))?.value)).toBe(1);
  expect((await registry.list('test')).items.map(({ value }) => which(value))).toEqual([1]);
  await registry.delete(a);
  await expect.poll(() => live.length).toBe(3);
  await registry.journal.flush();
  await compact(etcd);
  for (const events of [live, await collect<any>(registry.history(a))]) {
    expect(events.map(({ previous, value }) => [which(previous), which(value)])).toEqual([
      [-1, 0],
      [0, 1],
      [1, -1],
    ]);
  }
});

test('values around the size at which chunks begin can be written together', async ({ registry }) => {
  const values = times(12, (n) => noise(190_000 + n * 1000));
  await Promise.all(values.map((value, n) => registry.put(item(n + 10), value)));
  expect((await registry.list('test')).items.map(({ value }, n) => value === values[n])).toEqual(times(12, () => true));
});

test('a large value that is refused leaves no chunks', async ({ registry, etcd, prefix }) => {
  await registry.put(a, 1);
  expect(await codeOf(registry.create(a, noise(1_000_000)))).toBe('ALREADY_EXISTS');
  await expect.poll(() => etcd.etcdctl('get', '--prefix', '--keys-only', `${prefix}/~/value/`)).toBe('');
});

test.for<[string, (registry: any, over: number) => Promise<unknown>]>([
  ['value bytes', (registry, over) => registry.put(a, 'x'.repeat(limits.valueBytes - 2 + over))],
  ['value bytes, not characters', (registry, over) => registry.put(a, 'é'.repeat(limits.valueBytes / 2 - 1 + over))],
  ['depth', (registry, over) => registry.put(a, nested(limits.depth + over))],
  ['path', (registry, over) => registry.put('test/'.padEnd(2048 + over, 'k'), 1)],
  ['reason', (registry, over) => registry.put(a, 1, { reason: 'r'.repeat(limits.textLength + over) })],
  ['ttl', (registry, over) => registry.put(a, 1, { ttl: limits.ttl + over })],
  ['note', (registry, over) => registry.notes.set('n', 'x'.repeat(128 * 1024 - 2 + over))],
  [
    'transaction keys',
    (registry, over) => registry.transaction((tx) => times(limits.transactionKeys + over, (n) => tx.put(item(n), n))),
  ],
  [
    'transaction bytes',
    (registry, over) =>
      registry.transaction((tx) =>
        times(8, (n) => tx.put(item(n), 'é'.repeat(limits.transactionBytes / 16 - 1 + over))),
      ),
  ],
])('the limit on %s is exact, and is kept without asking etcd', async ([, write], { openProxied, proxy, registry }) => {
  const client = await openProxied();
  proxy.stall();
  expect(await codeOf(write(client, 1))).toBe('TOO_LARGE');
  proxy.resume();
  expect(await codeOf(write(registry, 0))).toBe('ok');
});

test('a value too vast to serialize is refused', async ({ registry }) => {
  const doubling = times(100, () => 0).reduce<unknown>((inner) => [inner, inner], 1);
  const repeating = times(1000, () => 0).fill('x'.repeat(2 ** 20) as never);
  for (const value of [doubling, repeating, nested(100_000)])
    expect(await codeOf(registry.put(a, value))).toBe('TOO_LARGE');
});

test('what JSON would change is refused, by its place', async ({ registry }) => {
  const cycle: any = {};
  cycle.self = cycle;
  const flaws = [
    Number.NaN,
    Infinity,
    10n ** 400n,
    cycle,
    [undefined],
    () => 1,
    Symbol('s'),
    new Date(),
    new Map(),
    Buffer.of(1),
    { toJSON: () => 1 },
  ];
  for (const flaw of flaws) {
    const failure = { code: 'INVALID', message: expect.stringContaining('value.list.0') };
    await expect(registry.put(a, { list: [flaw] })).rejects.toMatchObject(failure);
  }
  expect(await codeOf(registry.put(a, undefined))).toBe('INVALID');
  expect(await registry.get(a)).toBeUndefined();
});

test('whatever JSON holds comes back the same', async ({ registry }) => {
  const lookalike = { annals: { purged: true }, chunks: { id: 'x', bytes: 1, crc: 1 }, chunked: true };
  const values = [null, false, 0, '', '\u0000\ud800😀', 1e308, JSON.parse('{"__proto__":{"x":1}}'), lookalike];
  for (const value of values) {
    await registry.put(a, value);
    expect(JSON.stringify((await registry.get(a))?.value)).toBe(JSON.stringify(value));
  }
});

test('a full etcd refuses writes truthfully, with the remedy, and reads go on', async () => {
  await using etcd = await startEtcd({ quotaBytes: 4 * 2 ** 20, args: ['--backend-batch-limit=1'] });
  const open = () => connect({ endpoints: etcd.endpoints, keeper: false, connectTimeout: 20_000 });
  const writers = await Promise.all(times(8, open));
  const written = [(await writers[0].put(a, 1)).key];
  const fill = async (registry, writer: number) => {
    for (let n = 0; ; n++) written.push((await registry.create(item(`${writer}-${n}`), noise(60_000))).key);
  };
  const failures = await Promise.all(writers.map((registry, n) => fill(registry, n).catch((error) => error)));
  await Promise.all(writers.map((registry) => registry.close()));
  expect(failures).toMatchObject(
    times(8, () => ({ code: 'NO_SPACE', message: expect.stringContaining('annals compact') })),
  );

  await using registry = await open();
  expect((await registry.list('test')).items.map(({ key }) => key)).toEqual(written.sort());
  expect(await Promise.all([registry.get(a), registry.get(b)])).toMatchObject([{ value: 1 }, undefined]);
  expect(await collect(registry.history('test'))).toHaveLength(written.length);
  const events = await record(registry.watch(collection.test, { initial: true }));
  await expect.poll(() => events.at(-1)?.type).toBe('synced');
  const writes = [
    registry.put(b, 1),
    registry.put(item('ttl'), 1, { ttl: 5 }),
    registry.delete(a),
    registry.campaign(item('lock')),
  ];
  expect(await Promise.all(writes.map(codeOf))).toEqual(times(4, () => 'NO_SPACE'));
});
