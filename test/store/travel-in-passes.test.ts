import fc from 'fast-check';
import { expect } from 'vitest';
import { Selector } from '../../src/store/core/selector.ts';
import { between } from '../../src/store/records/compare/between.ts';
import { collect, test } from '../support/registry.ts';

test('what was written between two points is the same however little is held at a time', async ({ registry }) => {
  const write = fc.record({ name: fc.nat(60), size: fc.option(fc.nat(3000), { freq: 4 }) });
  const points: number[] = [];
  for (const seed of [1, 2, 3]) {
    await Promise.all(
      fc
        .sample(write, { seed, numRuns: 150 })
        .map(({ name, size }) =>
          size === null
            ? registry.delete(`test/${name}`, { force: true })
            : registry.put(`test/${name}`, 'x'.repeat(size)),
        ),
    );
    points.push((await registry.resolve()).rev);
    if (seed === 2) await registry.journal.flush();
  }
  const { engine } = registry;
  const selector = await Selector.of(engine.catalog, 'test');
  const [from, , to] = await Promise.all(points.map(async (rev) => (await engine.reader.resolve({ rev })).position));
  const whole = await collect(between(engine, selector, [from, to], {}));
  expect(whole.length).toBeGreaterThan(40);
  for (const passBytes of [1, 20_000]) {
    expect(await collect(between(engine, selector, [from, to], { passBytes }))).toEqual(whole);
  }
  const bounded = between(engine, selector, [from, to], { passBytes: 10_000, maxBytes: 30_000 });
  await expect(collect(bounded)).rejects.toMatchObject({ code: 'TOO_LARGE' });
});

test('diff and restore hand their changes over in place of collecting them', async ({ registry }) => {
  const { rev } = await registry.put('test/a', 1);
  await Promise.all(Array.from({ length: 250 }, (_, at) => registry.put(`test/n${at}`, at)));
  const seen: unknown[] = [];
  const onChange = (change: unknown) => seen.push(change);
  const { changes } = await registry.diff('test', { from: rev });
  expect((await registry.diff('test', { from: rev, onChange })).changes).toEqual([]);
  expect(seen.splice(0)).toEqual(changes);
  const preview = await registry.restore('test', { to: rev, dryRun: true });
  expect((await registry.restore('test', { to: rev, onChange })).changes).toEqual([]);
  expect(seen).toEqual(preview.changes);
  expect((await registry.list('test')).items).toHaveLength(1);
});
