import { rename } from 'node:fs/promises';
import { describe, expect } from 'vitest';
import { collect } from '../../support/registry.ts';
import {
  failure,
  filesIn,
  foldersHolding,
  interrupt,
  moveToArchive,
  putEach,
  shipFile,
  shipFullFile,
  test,
  upkeepOf,
  valuesIn,
} from './support.ts';

const SECRET = 'hunter2';
const pod = (password: string) => ({ metadata: { name: 'web-1', namespace: 'shop' }, spec: { password } });

describe('a purge', () => {
  test('reaches changes, previous values, snapshots and large values; saved versions are never archived', async ({
    registry,
    open,
    etcd,
    directory,
  }) => {
    await registry.journal.setArchive(directory);
    await registry.put('test/large', SECRET.repeat(50_000));
    await shipFullFile(registry);
    const { rev } = await registry.put('test/small', SECRET);
    await registry.put('test/spared', 'harmless');
    const { saved, records } = registry.engine;
    await saved.save((await records.stored('test/small', {}))!, {});
    await shipFullFile(registry);
    await registry.put('test/small', 'rotated');
    await registry.delete('test/large');
    await moveToArchive(registry, etcd);
    const reader = await open({ readOnly: true });
    const served = async () => JSON.stringify([await collect(reader.history('')), await reader.list('', { rev })]);
    expect(await served()).toContain(SECRET);
    expect(await foldersHolding(directory, SECRET)).toEqual(['changes', 'snapshots']);
    expect(await foldersHolding(directory, 'note/saved/')).toEqual([]);

    const files = await filesIn(directory);
    const preview = await registry.purge('test', { dryRun: true });
    expect(preview.records).toMatchObject([
      { key: 'test/large', purged: 1 },
      { key: 'test/small', purged: 1 },
    ]);
    expect(await filesIn(directory)).toEqual(files);

    expect(await registry.purge('test')).toEqual({ ...preview, dryRun: false });
    expect(preview.beyondReach).toContainEqual(expect.stringContaining(directory));
    expect(await foldersHolding(directory, SECRET)).toEqual([]);
    expect(await served()).not.toContain(SECRET);
    expect(await reader.get('test/spared', { rev: rev + 1 })).toMatchObject({ value: 'harmless' });
    expect((await registry.verify()).problems).toEqual([]);
  });

  test('finds the copy of a value that a merge has joined to its purged copy', async ({
    registry,
    open,
    directory,
  }) => {
    await registry.journal.setArchive(directory);
    for (const value of [SECRET, 'rotated']) {
      await registry.put('test/a', value);
      await shipFile(registry);
    }
    let tables = 0;
    const { encoder } = (await upkeepOf(registry)).parts;
    const merger = await open();
    interrupt(
      'before',
      [encoder, 'run'],
      (job) => job === 'purge' && ++tables === 2,
      async () => expect(await merger.journal.archive()).toMatchObject({ files: 1 }),
    );
    await registry.purge('test/a');
    expect(await foldersHolding(directory, SECRET)).toEqual([]);
  });

  test('follows moves and aliases that only the archive knows, and heeds `where`', async ({
    registry,
    etcd,
    directory,
  }) => {
    const [former, home, alias] = ['old', 'new', 'front'].map((service) => `pod/shop/${service}/web/web-1`);
    await registry.journal.setArchive(directory);
    const [early] = await putEach(registry, former, [pod('harmless'), pod(SECRET)]);
    await registry.put(alias, pod(SECRET), { origin: { aliasOf: former } });
    await registry.transaction((tx) => {
      tx.delete(alias);
      tx.delete(former, { origin: { cause: 'move', movedTo: home } });
      tx.put(home, pod(SECRET), { origin: { cause: 'move', movedFrom: former } });
    });
    await registry.put(home, pod('rotated'));
    await moveToArchive(registry, etcd);
    const { records } = await registry.purge(home, { where: `spec.password=${SECRET}` });
    expect(records.map(({ key, purged }) => [key, purged])).toEqual([alias, home, former].map((key) => [key, 1]));
    expect(await foldersHolding(directory, SECRET)).toEqual([]);
    expect(await registry.get(former, { rev: early })).toMatchObject({ value: pod('harmless') });
  });

  test.for([
    ['ship', 'before'],
    ['ship', 'after'],
    ['rewrite', 'before'],
    ['rewrite', 'after'],
    ['snapshot', 'before'],
    ['snapshot', 'after'],
  ] as const)(
    "that overtakes a shipper's %s job %s its upload leaves no copy",
    async ([job, moment], { registry, open, etcd, directory }) => {
      const shipper = await upkeepOf(await open());
      await registry.journal.setArchive(directory);
      await shipper.round({ isAskedFor: false });
      await registry.put('test/a', SECRET);
      const files = { ship: 0, rewrite: 8, snapshot: 2 }[job];
      for (let count = 0; count < files; count++) {
        await registry.put('test/b', count);
        await (job === 'snapshot' ? shipFullFile : shipFile)(registry);
      }
      await registry.put('test/a', 'rotated');
      interrupt(
        moment,
        [shipper.parts.encoder, 'run'],
        (name) => name === job,
        () => registry.purge('test/a'),
      );
      await shipper.round({ isAskedFor: false });
      expect(await foldersHolding(directory, SECRET)).toEqual([]);
      await moveToArchive(registry, etcd);
      expect(await valuesIn(registry, 'test/a')).toEqual(['invalid', 'rotated', 'gap']);
      expect(await valuesIn(registry, 'test/b')).toHaveLength(files);
    },
  );

  test('follows a file that is merged under it', async ({ registry, open, etcd, directory }) => {
    const other = await open();
    await registry.journal.setArchive(directory);
    for (const value of [SECRET, 'rotated']) {
      await registry.put('test/a', value);
      await shipFile(registry);
    }
    interrupt(
      'after',
      [(await upkeepOf(registry)).parts.encoder, 'run'],
      (job) => job === 'purge',
      () => moveToArchive(other, etcd),
    );
    expect(await registry.purge('test/a')).toMatchObject({ purged: 1 });
    expect(await foldersHolding(directory, SECRET)).toEqual([]);
  });

  test('fails while the archive is away, and finishes when it is run again', async ({ registry, directory }) => {
    await putEach(registry, 'test/a', [SECRET, 'rotated']);
    await registry.journal.setArchive(directory);
    await rename(directory, `${directory}-real`);
    await expect(registry.purge('test/a')).rejects.toMatchObject(failure('ARCHIVE_UNAVAILABLE', 'purge them again'));
    expect(await valuesIn(registry)).not.toContain(SECRET);
    await rename(`${directory}-real`, directory);
    expect(await foldersHolding(directory, SECRET)).toEqual(['changes']);
    await registry.purge('test/a');
    expect(await foldersHolding(directory, SECRET)).toEqual([]);
  });
});
