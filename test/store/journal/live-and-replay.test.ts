import { expect } from 'vitest';
import { brief, record, test } from '../../support/registry.ts';
import { expectFoldToEqualState, history, noise, raw } from './support.ts';

/** An expiry or an outside edit is dated by whoever notices it. */
const comparable = (events: any[]) => events.map((event) => ({ ...event, time: event.actor && event.time }));

test('what a busy keeper seals, from memory and from its watch, replays as it was seen live', async ({
  registry,
  open,
}) => {
  const keeper = await open({ keeper: true });
  await expect.poll(async () => (await registry.journal.status()).keeper).toBeDefined();
  const live = await record(registry.watch('test'));
  let count = 0;
  const burst = (length: number, size: number) =>
    Promise.all(Array.from({ length }, (_, n) => keeper.put(`test/${n}`, `${count++} é ${noise(size)}`)));
  const interruptions = [
    () => raw(registry).put('test/1', '"outside"'),
    () => raw(registry).expire('test/brief'),
    () => registry.delete('test/2'),
    () => raw(registry).put('/elsewhere', 'unrelated'),
  ];
  for (const interrupt of interruptions) {
    await keeper.put('test/brief', 1, { ttl: 600 });
    for (let n = 0; n < 12; n++) await burst(3, 10);
    await Promise.all([burst(300, 6000), burst(300, 6000), interrupt()]);
    await burst(1, 300_000);
  }
  const { rev } = await keeper.put('test/last', 0);
  await keeper.journal.flush();
  await expect.poll(() => live.at(-1)?.rev).toBe(rev);
  expect(live).toHaveLength(count + 8);
  expect((await registry.journal.status()).segments).toBeGreaterThan(10);

  const expected = comparable(live);
  expect(comparable(await history(registry))).toEqual(expected);
  expect(comparable(await history(registry, { reverse: true })).reverse()).toEqual(expected);
  await expectFoldToEqualState(registry);
});

test("a pod's history follows it to its former home, though its value is large or purged", async ({ registry }) => {
  const [old, home] = ['pod/shop/-/web/one', 'pod/shop/web/web/one'];
  const pod = { metadata: { name: 'one', annotations: { note: noise(300_000) } } };
  await registry.put(old, pod);
  await registry.transaction((tx) => {
    tx.delete(old, { origin: { cause: 'move', movedTo: home } });
    tx.put(home, pod, { origin: { cause: 'move', movedFrom: old } });
  });
  expect(brief(await history(registry, {}, home))).toEqual([`create ${old}`, `delete ${old}`, `create ${home}`]);
  await registry.delete(home);
  await registry.purge(home);
  expect(brief(await history(registry, { limit: 2 }, home))).toEqual([`invalid ${old}`, `delete ${old}`]);
});
