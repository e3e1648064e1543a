import assert from 'node:assert';
import { inspect } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { defineCollection } from 'annals';
import fc from 'fast-check';
import { expect, vi } from 'vitest';
import * as z from 'zod';
import { pages } from '../../src/store/core/etcd/pages.ts';
import { collect, test } from '../support/registry.ts';

test("a replayed event's previous value is parsed when first read, and acts as any other field", async ({
  registry,
}) => {
  const check = vi.fn(() => true);
  const counters = defineCollection('counter', {
    segments: ['name'],
    schema: z.object({ text: z.string() }).refine(check),
  });
  const long = 'é'.repeat(20_000);
  for (const text of [`1${long}`, '2']) await registry.put(counters.key('a'), { text });
  await registry.journal.flush();
  check.mockClear();
  const [, event] = (await collect(registry.history(counters))) as any[];
  expect(check).toHaveBeenCalledTimes(2);
  expect(event.previous).toEqual({ text: `1${long}` });
  expect(event.previous).toBe(event.previous);
  expect(check).toHaveBeenCalledTimes(3);
  expect(inspect(event)).toContain('previous: {');
  expect(JSON.parse(JSON.stringify(event)).previous).toEqual(event.previous);
  assert.deepStrictEqual(event, structuredClone(event));
  assert.deepStrictEqual(event, { ...event });
  // As the reactive stores of user interfaces wrap what they are given.
  const wrapped = (value) =>
    value && typeof value === 'object'
      ? new Proxy(value, { get: (target, name, receiver) => wrapped(Reflect.get(target, name, receiver)) })
      : value;
  expect(wrapped(event).previous.text).toBe(`1${long}`);
  event.previous = 'redacted';
  expect({ ...event }.previous).toBe('redacted');
});

test("etcd's responses are freed without a full garbage collection", async ({ registry }) => {
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('gc');
  const { key } = await registry.put('test/a', 'x'.repeat(200_000));
  const { etcd, layout } = registry.engine;
  gc();
  const held: number[] = [];
  for (let count = 0; count < 50; count++) {
    await etcd.range({ get: layout.keyOf(key) });
    await new Promise(setImmediate);
    gc({ type: 'minor' });
    held.push(process.memoryUsage().arrayBuffers);
  }
  // Were each response held, this would be 20 MB.
  expect(Math.max(...held) - held[0]!).toBeLessThan(5_000_000);
});

/** Reads `keys` through the pager, and tells how many keys etcd would have had to count. */
async function paged(keys: string[], range = { start: 'a', end: 'z' }) {
  let counted = 0;
  const firstFrom = (key: string) => {
    let [low, high] = [0, keys.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (keys[middle]! < key) low = middle + 1;
      else high = middle;
    }
    return low;
  };
  const read = async ({ get, end, limit }: any): Promise<any> => {
    const [first, count] = [firstFrom(get), firstFrom(end) - firstFrom(get)];
    counted += count;
    const kvs = keys.slice(first, first + Math.min(limit, count)).map((key) => ({ key, value: 'x'.repeat(100) }));
    return { kvs, count, more: count > limit, rev: 1 };
  };
  const found = await collect(pages(read, range, { limit: 2, pageBytes: 300 }));
  return { keys: found.flat().map(({ key }) => key), counted };
}

test('pages give each key of a range once, whatever the keys', () => {
  const key = fc.string({ unit: fc.constantFrom('\0', '/', 'a', 'b', 'y', 'z', '\xff'), minLength: 1, maxLength: 6 });
  return fc.assert(
    fc.asyncProperty(fc.uniqueArray(key, { minLength: 200, maxLength: 600 }), async (keys) => {
      keys.sort();
      expect((await paged(keys)).keys).toEqual(keys.filter((one) => one >= 'a' && one < 'z'));
    }),
    { seed: 2, numRuns: 40 },
  );
});

test('ten times the keys do not make etcd count a hundred times as many', async () => {
  const counted = async (length: number) =>
    (await paged(Array.from({ length }, (_, id) => `pod/team-${id % 5}/app-${id % 25}/${id}`).sort())).counted;
  expect((await counted(20_000)) / (await counted(2000))).toBeLessThan(25);
});
