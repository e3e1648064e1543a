import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { Registry } from 'annals';
import fc from 'fast-check';
import { describe, expect, vi } from 'vitest';
import { mergePages } from '../../src/async/index.ts';
import { collect, compact } from '../support/registry.ts';
import { moveToArchive, test } from './archive/support.ts';

const pod = (name: string, note = '') => ({ apiVersion: 'v1', kind: 'Pod', metadata: { name }, note });

/** Counts the segments that a connection opens, and the ranges that it fetches of the archive's change files. */
async function countReads(registry: Registry, directory: string) {
  const segments = vi.spyOn(registry.engine.journalStore, 'bytesOf');
  const fetched = vi.spyOn(await (await registry.engine.upkeep()).parts.buckets.open(directory), 'get');
  return {
    segments: () => segments.mock.calls.length,
    archivedBytes: () => fetched.mock.calls.reduce((sum, [, range]) => sum + (range ? range.end - range.start : 0), 0),
  };
}

describe.for(['etcd', 'the archive'])('history in %s', (place) => {
  test('a list of records that have all changed since holds a fraction of them, and its pages read history once', async ({
    open,
    etcd,
    directory,
  }) => {
    const [count, size] = [1500, 40_000];
    const writer = await open({ keeper: true });
    const names = Array.from({ length: count }, (_, id) => `test/${String((id * 7) % count).padStart(4, '0')}`);
    await Promise.all(names.map((name) => writer.put(name, name.padEnd(size, '.'))));
    const { rev } = await writer.resolve();
    await Promise.all(names.map((name, index) => (index % 10 === 0 ? writer.delete(name) : writer.put(name, 'later'))));
    await writer.put('test/0000-new', 'later');
    await writer.journal.flush();
    if (place === 'etcd') await compact(etcd);
    else await writer.journal.setArchive(directory).then(() => moveToArchive(writer, etcd));
    await writer.close();

    setFlagsFromString('--expose-gc');
    const gc = runInNewContext('gc');
    const held = () => {
      gc();
      gc();
      return process.memoryUsage().arrayBuffers;
    };
    const reader = await open({ readOnly: true });
    const reads = await countReads(reader, directory);
    const before = held();
    let page = await reader.list('test', { rev, limit: 100 });
    const listed = page.items.map(({ key, value }) => [key, (value as string).length]);
    // The records take 60 MB.
    expect(held() - before).toBeLessThan(20_000_000);
    const forFirstPage = reads.segments();
    while (page.next) {
      page = await reader.list('test', { after: page.next, limit: 100 });
      listed.push(...page.items.map(({ key, value }) => [key, (value as string).length]));
    }
    expect(listed).toEqual(names.toSorted().map((name) => [name, size]));
    // Each of the 14 later pages may open one segment, to check its cursor.
    expect(reads.segments() - forFirstPage).toBeLessThanOrEqual(14);
  });

  test("a pod's latest or first change is found without reading the rest of its history", async ({
    open,
    etcd,
    directory,
  }) => {
    const writer = await open();
    const [first, second] = ['pod/shop/-/web/web-1', 'pod/shop/web/web/web-1'];
    const busy = async (path: string) => {
      for (let round = 0; round < 10; round++) {
        for (let step = 0; step < 2; step++)
          await writer.put(path, pod('web-1', `${round} ${step}`.padEnd(200_000, '.')));
        await writer.journal.flush();
      }
    };
    await busy(first);
    await writer.transaction((tx) => {
      tx.delete(first, { origin: { cause: 'move', movedTo: second } });
      tx.put(second, pod('web-1'), { origin: { cause: 'move', movedFrom: first } });
    });
    await busy(second);
    expect((await writer.journal.status()).segments).toBeGreaterThanOrEqual(20);
    if (place !== 'etcd') await writer.journal.setArchive(directory).then(() => moveToArchive(writer, etcd));
    const latest = await writer.put(second, pod('web-1', 'latest'));
    await writer.journal.flush();

    const reader = await open({ readOnly: true });
    const reads = await countReads(reader, directory);
    expect(await collect(reader.history(second, { reverse: true, limit: 1 }))).toMatchObject([{ rev: latest.rev }]);
    expect(reads.segments()).toBeLessThanOrEqual(3);
    expect(reads.archivedBytes()).toBe(0);
    expect(await collect(reader.history(second, { limit: 1 }))).toMatchObject([{ type: 'create', key: first }]);
    expect(reads.segments()).toBeLessThanOrEqual(6);
    expect(await collect(reader.history(first, { reverse: true, limit: 1 }))).toMatchObject([{ rev: latest.rev }]);
    expect(await collect(reader.history(second, { reverse: true }))).toHaveLength(43);
  });
});

test('sorted sequences merge into one, however they are cut into pages', () => {
  const sequence = fc.array(fc.array(fc.nat(3), { maxLength: 4 }), { maxLength: 5 }).map((pages) => {
    let last = 0;
    return pages.map((steps) => steps.map((step) => (last += step)));
  });
  async function* paged(pages: number[][]) {
    yield* pages;
  }
  const ascending = (a: number, b: number) => a - b;
  return fc.assert(
    fc.asyncProperty(fc.array(sequence, { maxLength: 4 }), async (sequences) => {
      const merged = await collect(mergePages(sequences.map(paged), ascending));
      expect(merged.flat()).toEqual(sequences.flat(2).sort(ascending));
    }),
    { seed: 3, numRuns: 300 },
  );
});
