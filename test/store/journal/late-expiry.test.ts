import { setTimeout as sleep } from 'node:timers/promises';
import { expect, vi } from 'vitest';
import { test } from '../faults.ts';
import { datedAt, MINUTE, noise, raw } from './support.ts';

test('an expiry that a stalled keeper sees late does not make later writes look late', async ({
  registry,
  openProxied,
  proxy,
}) => {
  await openProxied({ keeper: true });
  await expect.poll(() => registry.notes.get('keeper')).toBeDefined();
  await registry.put('test/brief', 1, { ttl: 600 });
  await registry.journal.flush();
  proxy.stall();
  await raw(registry).expire('test/brief');
  // The writes are large, so that they reach the keeper later than the expiry does.
  let rev = 0;
  for (let count = 0; count < 5; count++) ({ rev } = await registry.put('test/a', noise(60_000)));
  const at = new Date(Date.now() + 500);
  // The time that passes is the fault under test.
  await sleep(4000);
  proxy.resume();
  await registry.journal.flush();
  expect((await registry.resolve({ at })).rev).toBeGreaterThanOrEqual(rev);
});

test('an expiry that is inferred after a compaction does not make later writes look late', async ({ registry }) => {
  await registry.put('test/brief', 1, { ttl: 600 });
  await registry.journal.flush();
  await raw(registry).expire('test/brief');
  await raw(registry).compact();
  const { rev } = await registry.put('test/a', 1);
  const at = new Date(Date.now() + 500);
  await sleep(1000);
  await registry.journal.flush();
  expect((await registry.resolve({ at })).rev).toBeGreaterThanOrEqual(rev);
});

test.for(['compacted', 'not compacted'])(
  'an expiry does not make writes look late that land while it is being dated (%s)',
  async (history, { registry, open }) => {
    const writer = await open();
    // The first write is old enough for the expiry's time to be in doubt.
    await datedAt(registry, Date.now() - MINUTE, () => registry.put('test/brief', 1, { ttl: 600 }));
    await registry.journal.flush();
    await raw(registry).expire('test/brief');
    if (history === 'compacted') await raw(registry).compact();
    const { etcd, layout } = registry.engine;
    const range = etcd.range.bind(etcd);
    let later: { rev: number; at: Date } | undefined;
    vi.spyOn(etcd, 'range').mockImplementation(async (op, timing) => {
      const result = await range(op, timing);
      if (later || op.get !== layout.head || !op.keysOnly) return result;
      // The answer says that no write has followed the expiry. It is held up, and is then no longer true.
      later = { rev: (await writer.put('test/a', 1)).rev, at: new Date(Date.now() + 200) };
      return sleep(500, result);
    });
    await registry.journal.flush();
    expect((await registry.resolve({ at: later!.at })).rev).toBeGreaterThanOrEqual(later!.rev);
  },
);
