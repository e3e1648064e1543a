import { expect, vi } from 'vitest';
import { putEach, test, upkeepOf, valuesIn } from './support.ts';

test('the elected shipper ships with no call, and another takes over', async ({ registry, open, directory }) => {
  const status = async () => (await registry.journal.status()).archive!;
  await registry.journal.setArchive(directory);
  await registry.put('test/a', 1);
  const first = await open({ keeper: true, actor: 'first' });
  await expect.poll(status).toMatchObject({ shipper: { actor: 'first' }, changes: 1 });

  await open({ keeper: true, actor: 'second' });
  await registry.put('test/a', 2);
  await first.close();
  await expect.poll(status).toMatchObject({ shipper: { actor: 'second' }, changes: 2 });

  // Once history presses on etcd's limit, the shipper does not wait for its next round.
  await registry.journal.setRetention({ maxBytes: 1 });
  await registry.put('test/a', 3);
  await expect.poll(status).toMatchObject({ changes: 3, backlog: { changes: 0 } });
  expect(await valuesIn(registry)).toEqual([1, 2, 3]);
});

test('two rounds in one process write each file once', async ({ registry, directory }) => {
  await registry.journal.setArchive(directory);
  await putEach(registry, 'test/a', [1, 2, 3]);
  const run = vi.spyOn((await upkeepOf(registry)).parts.encoder, 'run');
  await Promise.all([registry.journal.archive(), registry.journal.archive()]);
  expect(run.mock.calls.filter(([job]) => job === 'ship')).toHaveLength(1);
});
