import { readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { recoverRegistry, type Registry } from 'annals';
import { describe, expect } from 'vitest';
import { replaceData } from '../../support/backup.ts';
import { collect, type Etcd } from '../../support/registry.ts';
import {
  damage,
  failure,
  filesIn,
  interrupt,
  moveToArchive,
  putEach,
  shipFile,
  test,
  upkeepOf,
  valuesIn,
} from './support.ts';

/** Backs etcd up, and gives the way to restore it. */
async function backUp(etcd: Etcd, path: string) {
  await etcd.etcdctl('snapshot', 'save', path);
  return () => replaceData(etcd, path);
}

const timelineOf = async (registry: Registry) => (await registry.journal.status()).archive!.timeline;

async function contentsOf(directory: string, timeline: string) {
  const paths = await filesIn(`${directory}/timelines/${timeline}`);
  return Promise.all(paths.map(async (path) => [path, await readFile(path, 'base64')]));
}

describe('after etcd is restored from a backup', () => {
  test('a new timeline starts, and either can be recovered', async ({ open, etcd, directory, prefix }) => {
    const before = await open();
    await before.journal.setArchive(directory);
    const [first] = await putEach(before, 'test/a', [1, 2]);
    await moveToArchive(before, etcd);
    await before.put('test/a', 3);
    const restore = await backUp(etcd, `${directory}.db`);
    await putEach(before, 'test/a', ['lost 4', 'lost 5']);
    const { cursor } = (await collect(before.history('test'))).at(-1)!;
    await moveToArchive(before, etcd);
    const earlier = await timelineOf(before);
    const files = await contentsOf(directory, earlier);
    await restore();

    const registry = await open();
    await putEach(registry, 'test/a', [4, 5, 6]);
    const expectOwnHistory = async (reader: Registry) => {
      expect(await valuesIn(reader)).toEqual([1, 2, 3, 4, 5, 6]);
      expect(await valuesIn(reader, 'test', { reverse: true })).toEqual([6, 5, 4, 3, 2, 1]);
      expect(await reader.get('test/a', { rev: first })).toMatchObject({ value: 1 });
      await expect(valuesIn(reader, 'test', { after: cursor })).rejects.toMatchObject({ code: 'TIMELINE_ENDED' });
    };
    await expectOwnHistory(await open({ readOnly: true }));
    expect((await registry.verify()).problems).toMatchObject([{ message: expect.stringContaining('ahead of etcd') }]);
    expect(await registry.verify({ repair: true })).toMatchObject({
      ok: true,
      repairs: [expect.stringContaining('new timeline')],
    });
    await moveToArchive(registry, etcd);
    await expectOwnHistory(registry);
    await expectOwnHistory(before);
    expect((await registry.purge('test/b')).beyondReach).toContainEqual(expect.stringContaining(earlier));
    expect(await contentsOf(directory, earlier)).toEqual(files);

    const recovered = async (name: string, timeline?: string) => {
      const report = await recoverRegistry(directory, { endpoints: etcd.endpoints, prefix: prefix + name, timeline });
      if (name !== '-past-damage') expect(report.warnings.join()).toContain('also has the timeline');
      expect(report.warnings.join().includes('--timeline NAME')).toBe(timeline === undefined);
      return valuesIn(await open({ prefix: prefix + name }));
    };
    expect(await recovered('-latest')).toEqual([1, 2, 3, 4, 5, 6]);
    expect(await recovered('-earlier', earlier)).toEqual([1, 2, 3, 'lost 4', 'lost 5']);
    await damage((await filesIn(`${directory}/timelines/${await timelineOf(registry)}`, 'commits')).at(-1)!);
    expect(await recovered('-past-damage', earlier)).toHaveLength(5);
  });

  test('a value that was purged later is current again, and can be recovered', async ({
    open,
    etcd,
    directory,
    prefix,
  }) => {
    const before = await open();
    await before.put('test/a', 'current at the backup');
    await before.journal.setArchive(directory);
    const restore = await backUp(etcd, `${directory}.db`);
    await before.put('test/a', 'later');
    await before.purge('test/a');
    await restore();
    await (await open()).journal.archive();
    await recoverRegistry(directory, { endpoints: etcd.endpoints, prefix: `${prefix}-copy` });
    expect(await (await open({ prefix: `${prefix}-copy` })).get('test/a')).toMatchObject({
      value: 'current at the backup',
    });
  });

  test('from before the archive was set, the archive is refused and left alone', async ({ open, etcd, directory }) => {
    const before = await open();
    await before.put('test/a', 1);
    const restore = await backUp(etcd, `${directory}.db`);
    await before.put('test/a', 'lost');
    const { timeline } = await before.journal.setArchive(directory);
    const files = await contentsOf(directory, timeline);
    await restore();
    const registry = await open();
    await expect(registry.journal.setArchive(directory)).rejects.toMatchObject(failure('REFUSED', 'another location'));
    await registry.journal.setArchive(`${directory}-new`);
    await moveToArchive(registry, etcd);
    expect(await valuesIn(registry)).toEqual([1]);
    expect(await contentsOf(directory, timeline)).toEqual(files);
  });

  test('from the middle of a change of timeline, that timeline is not joined', async ({ open, etcd, directory }) => {
    const first = await open();
    await first.put('test/a', 1);
    await first.journal.setArchive(directory);
    const restore = await backUp(etcd, `${directory}.db`);
    await first.put('test/a', 'lost');
    await first.journal.archive();
    await restore();

    const second = await open();
    let restoreAgain = restore;
    const bucket = await (await upkeepOf(second)).parts.buckets.open(directory);
    interrupt(
      'before',
      [bucket, 'create'],
      (name) => name.includes('/commits/'),
      async () => {
        restoreAgain = await backUp(etcd, `${directory}-2.db`);
      },
    );
    await second.journal.archive();
    await second.put('test/a', 'lost again');
    await second.journal.archive();
    await restoreAgain();

    const third = await open();
    await putEach(third, 'test/a', [2, 3]);
    await moveToArchive(third, etcd);
    expect(await valuesIn(third)).toEqual([1, 2, 3]);
  });
});

describe('a recovered copy beside its original', () => {
  /** Recovers a copy that shares the original's timeline, as one does that is recovered into another etcd. */
  async function recoverUnaware(etcd, directory: string, prefix: string) {
    await recoverRegistry(directory, { endpoints: etcd.endpoints, prefix });
    const link = JSON.parse(await etcd.etcdctl('get', `${prefix}/~/archive`, '--print-value-only'));
    await etcd.etcdctl('put', `${prefix}/~/archive`, JSON.stringify({ ...link, nextTimeline: undefined }));
  }

  test("in the same etcd, it never purges or trims the original's history", async ({
    open,
    etcd,
    directory,
    prefix,
  }) => {
    const original = await open();
    const [, second] = await putEach(original, 'test/a', [1, 2]);
    const { timeline } = await original.journal.setArchive(directory);
    await moveToArchive(original, etcd);
    const files = await contentsOf(directory, timeline);
    await recoverRegistry(directory, { endpoints: etcd.endpoints, prefix: `${prefix}-copy` });
    const copy = await open({ prefix: `${prefix}-copy` });
    expect(await copy.purge('test/a')).toMatchObject({ purged: 1 });
    await copy.journal.trim(second);
    expect(await contentsOf(directory, timeline)).toEqual(files);
    expect(await valuesIn(original)).toEqual([1, 2]);
  });

  async function twins({ open, etcd, directory, prefix }) {
    const original: Registry = await open();
    await original.journal.setArchive(directory);
    await putEach(original, 'test/a', [1, 2]);
    await moveToArchive(original, etcd);
    await recoverUnaware(etcd, directory, `${prefix}-copy`);
    const copy: Registry = await open({ prefix: `${prefix}-copy` });
    await copy.put('test/a', 'copy');
    await original.put('test/a', 'original');
    return {
      original,
      copy,
      bucket: await (await upkeepOf(copy)).parts.buckets.open(directory),
      expectApart: async (...more: unknown[]) => {
        for (const registry of [original, copy]) await moveToArchive(registry, etcd);
        expect(await valuesIn(await open())).toEqual([1, 2, 'original', ...more]);
        expect(await valuesIn(await open({ prefix: copy.prefix }))).toEqual([1, 2, 'copy']);
        expect(await timelineOf(copy)).not.toBe(await timelineOf(original));
        for (const registry of [original, copy]) expect((await registry.verify()).problems).toEqual([]);
      },
    };
  }

  test('keeps its history apart when both ship at once', async ({ open, etcd, directory, prefix }) => {
    const { original, copy, expectApart } = await twins({ open, etcd, directory, prefix });
    await Promise.all([original.journal.archive(), copy.journal.archive()]);
    await expectApart();
  });

  test('keeps it apart when the original has swept away the commit that the copy writes', async ({
    open,
    etcd,
    directory,
    prefix,
  }) => {
    const { original, copy, bucket, expectApart } = await twins({ open, etcd, directory, prefix });
    interrupt(
      'before',
      [bucket, 'create'],
      (name) => name.includes('/commits/'),
      () => original.journal.archive(),
    );
    await copy.journal.archive();
    await expectApart();
  });

  test('misses no file that the original replaces while it is copied', async ({ open, etcd, directory, prefix }) => {
    const { original, copy, bucket, expectApart } = await twins({ open, etcd, directory, prefix });
    await shipFile(original);
    interrupt(
      'before',
      [bucket, 'copy'],
      (name) => name.includes('/changes/'),
      async () => {
        await original.put('test/a', 'more');
        await original.journal.archive();
      },
    );
    await copy.journal.archive();
    await expectApart('more');
  });

  test('begins where etcd does, if the original has dropped all that they share', async ({
    open,
    etcd,
    directory,
    prefix,
  }) => {
    const original = await open();
    const [, second] = await putEach(original, 'test/a', [1, 2, 3]);
    await original.journal.setArchive(directory);
    await recoverUnaware(etcd, directory, `${prefix}-copy`);
    const copy = await open({ prefix: `${prefix}-copy` });
    await copy.journal.trim((await copy.put('test/a', 'copy')).rev);

    // The original's etcd drops history between the start of its empty timeline and the first shipment.
    const bucket = await (await upkeepOf(original)).parts.buckets.open(directory);
    interrupt(
      'before',
      [bucket, 'create'],
      (name) => basename(name) === '0000000000000001.json',
      async () => {
        await original.journal.setRetention({ maxBytes: 1 });
        await original.journal.keep({});
      },
    );
    await original.journal.archive();
    const [fourth] = await putEach(original, 'test/a', [4, 5]);
    await moveToArchive(original, etcd);
    expect(await valuesIn(original)).toEqual(['gap', 4, 5]);
    expect(await original.get('test/a', { rev: fourth - 1 })).toMatchObject({ value: 3 });
    await expect(original.get('test/a', { rev: second })).rejects.toMatchObject({ code: 'HISTORY_GONE' });
  });
});
