import { describe, expect } from 'vitest';
import { test } from '../../support/registry.ts';

const writeMany = (registry, count: number) =>
  Promise.all(Array.from({ length: count }, (_, n) => registry.put(`test/many-${n}`, n)));

describe('where only short-lived writers ever run', () => {
  test.for([1, 250])('one that writes %i records seals a backlog as it closes', async (count, { registry, open }) => {
    for (let n = 0; n < 100; n++) await registry.put('test/a', n);
    const script = await open({ keeper: undefined });
    await writeMany(script, count);
    await script.close();
    expect(await registry.journal.status()).toMatchObject({ unsealed: 0, changes: 100 + count });
  });

  test('one that was briefly keeper applies retention as it closes', async ({ registry, open }) => {
    const old = await registry.put('test/a', 1);
    await registry.journal.setRetention({ maxBytes: 100 });
    const script = await open({ keeper: undefined });
    await writeMany(script, 250);
    await expect.poll(async () => (await registry.journal.status()).keeper).toBeDefined();
    await script.journal.flush();
    await script.close();
    expect((await registry.journal.status()).oldest.rev).toBeGreaterThanOrEqual(old.rev);
  });
});
