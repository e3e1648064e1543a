import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { test } from '../faults.ts';
import { noise, raw } from './support.ts';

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
