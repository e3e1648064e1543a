import { importRegistry, recoverRegistry } from 'annals';
import { describe, expect } from 'vitest';
import { type ChangeFile, emptyManifest, type Manifest } from '../../../src/store/archive/files/manifest.ts';
import { planMerge } from '../../../src/store/archive/keep/merge.ts';
import { shipNext } from '../../../src/store/archive/keep/ship.ts';
import { planSnapshot } from '../../../src/store/archive/keep/snapshot.ts';
import { collect } from '../../support/registry.ts';
import { datedAt, HOUR, noise } from '../journal/support.ts';
import {
  damage,
  filesIn,
  foldersHolding,
  manifestOf,
  moveToArchive,
  putEach,
  markFull,
  test,
  upkeepOf,
  valuesIn,
} from './support.ts';

const [DAY_SECONDS, MiB] = [86_400, 2 ** 20];

describe('retention', () => {
  test('defaults to 400 days and 20 GiB, and keeps a limit that was chosen', async ({ registry, directory }) => {
    await registry.journal.setRetention({ maxBytes: MiB });
    await registry.journal.setArchive(directory);
    expect(await registry.journal.retention()).toEqual({
      maxAge: 400 * DAY_SECONDS,
      maxBytes: MiB,
      archiveMaxBytes: 20 * 1024 * MiB,
    });
    await registry.journal.abandonArchive();
    expect(await registry.journal.retention()).toEqual({ maxAge: 7 * DAY_SECONDS, maxBytes: MiB });
  });

  test('keeps shipped history in etcd no longer than it would without an archive', async ({ registry, directory }) => {
    for (const days of [30, 1])
      await datedAt(registry, Date.now() - days * 24 * HOUR, () => registry.put('test/a', days));
    await registry.journal.setArchive(directory);
    expect(await registry.journal.status()).toMatchObject({ changes: 1, oldest: { rev: 0 }, archive: { changes: 2 } });
    expect(await valuesIn(registry)).toEqual([30, 1]);
  });

  test('drops what is older than maxAge', async ({ registry, etcd, directory }) => {
    for (const hours of [72, 48, 12, 1])
      await datedAt(registry, Date.now() - hours * HOUR, () => registry.put('test/a', hours));
    await registry.journal.setArchive(directory);
    await moveToArchive(registry, etcd);
    await registry.journal.setRetention({ maxAge: DAY_SECONDS });
    await registry.journal.maintain();
    expect(await valuesIn(registry)).toEqual(['gap', 12, 1]);
    expect(await registry.get('test/a', { at: new Date(Date.now() - 20 * HOUR) })).toMatchObject({ value: 48 });
    await expect(registry.get('test/a', { at: new Date(Date.now() - 60 * HOUR) })).rejects.toMatchObject({
      code: 'HISTORY_GONE',
    });
  });

  test('drops the oldest history beyond archiveMaxBytes', async ({ registry, etcd, directory }) => {
    const values = Array.from({ length: 40 }, () => noise(20_000));
    await putEach(registry, 'test/a', values);
    const limit = (await registry.journal.setArchive(directory)).bytes / 2;
    await registry.journal.setRetention({ archiveMaxBytes: limit });
    await moveToArchive(registry, etcd);
    const { archive, oldest } = await registry.journal.status();
    expect(archive!.bytes).toBeLessThanOrEqual(limit);
    const kept = await valuesIn(registry, 'test', { since: oldest.rev });
    expect(kept.length).toBeGreaterThan(10);
    expect(kept).toEqual(values.slice(-kept.length));
    expect(await registry.get('test/a', { rev: oldest.rev })).toMatchObject({ value: values.at(-kept.length - 1) });
  });

  test('leaves the oldest point readable after a trim, in an export and a recovery too', async ({
    registry,
    open,
    etcd,
    directory,
    prefix,
  }) => {
    await registry.put('test/untouched', 0);
    await registry.put('test/deleted', 'x'.repeat(300_000));
    const [, cut] = await putEach(registry, 'test/a', ['dropped', 2, 3]);
    await registry.delete('test/deleted');
    await registry.put('test/later', 1);
    const expected = [await registry.list('', { rev: cut }), await collect(registry.history('', { since: cut }))];
    await registry.journal.setArchive(directory);
    await moveToArchive(registry, etcd);
    await registry.journal.trim(cut);
    expect(await foldersHolding(directory, 'dropped')).toEqual([]);

    await importRegistry(registry.export(), { endpoints: etcd.endpoints, prefix: `${prefix}-imported` });
    await recoverRegistry(directory, { endpoints: etcd.endpoints, prefix: `${prefix}-recovered` });
    for (const copy of ['', '-imported', '-recovered']) {
      const reader = await open({ prefix: prefix + copy });
      expect([await reader.list('', { rev: cut }), await collect(reader.history('', { since: cut }))], copy).toEqual(
        expected,
      );
      await expect(reader.list('', { rev: cut - 1 })).rejects.toMatchObject({ code: 'HISTORY_GONE', oldest: cut });
      expect((await reader.verify()).problems).toEqual([]);
    }
  });
});

test(
  'pages are read, purged, dropped, copied to a new timeline and repaired',
  { timeout: 180_000 },
  async ({ registry, open, etcd, directory, prefix }) => {
    await registry.journal.setArchive(directory);
    const { parts } = await upkeepOf(registry);
    const revs: number[] = [];
    const values = Array.from({ length: 49 }, (_, count) => `value ${count}.`);
    for (const [count, value] of values.entries()) {
      if (count === 3) await putEach(registry, 'test/secret', ['hunter2', 'rotated']);
      revs.push((await registry.put('test/a', value)).rev);
      await registry.journal.flush();
      await parts.committer.run({}, (archive) => shipNext(parts, archive, {}));
    }
    await markFull(registry);
    await moveToArchive(registry, etcd);
    expect((await manifestOf(registry)).pages).toMatchObject([{ files: 32 }]);
    expect(await valuesIn(registry, 'test/a')).toEqual(values);
    expect(await valuesIn(registry, 'test/a', { reverse: true })).toEqual(values.toReversed());
    for (const at of [0, 31, 32, 48])
      expect(await registry.get('test/a', { rev: revs[at] })).toMatchObject({ value: values[at] });

    expect(await registry.purge('test/secret')).toMatchObject({ purged: 1 });
    expect(await foldersHolding(directory, 'hunter2')).toEqual([]);

    await recoverRegistry(directory, { endpoints: etcd.endpoints, prefix: `${prefix}-copy` });
    await registry.journal.trim(revs[10]);
    const copy = await open({ prefix: `${prefix}-copy` });
    await copy.put('test/a', 'copy');
    await moveToArchive(copy, etcd);
    expect(await valuesIn(copy, 'test/a')).toEqual(['gap', ...values.slice(11), 'copy']);
    expect(await copy.get('test/a', { rev: revs[12] })).toMatchObject({ value: values[12] });

    const folder = `${directory}/timelines/${(await copy.journal.status()).archive!.timeline}`;
    const [page] = (await manifestOf(copy)).pages;
    await damage(`${folder}/${page.filter.name}`);
    await damage((await filesIn(folder, 'changes'))[5]);
    expect(await copy.verify({ repair: true })).toMatchObject({
      ok: true,
      repairs: [expect.stringContaining('by a gap'), expect.stringContaining('Rebuilt')],
    });
    expect((await valuesIn(copy, 'test/a')).filter((value) => value !== 'gap')).toHaveLength(values.length - 11);

    await registry.journal.trim(revs[40]);
    expect((await manifestOf(registry)).pages).toEqual([]);
    expect(await valuesIn(registry, 'test/a')).toEqual(['gap', ...values.slice(41)]);
    expect((await registry.verify()).problems).toEqual([]);
  },
);

/** A change file of pods, as far as the plans look at one. */
function fileOf(rows: number, through = 0, isFull = false) {
  const changes = { rows, rawBytes: rows * 4000, bytes: rows * 100 };
  return { through, batch: `b${through}`, isFull, changes, revisions: { bytes: 1000 } } as ChangeFile;
}

describe('planMerge', () => {
  test('keeps a quiet year of one-minute files to a few dozen, and rewrites each change only a few times', () => {
    const [files, minutes, rowsAMinute] = [[] as ChangeFile[], 365 * 24 * 60, 2];
    let [most, rewritten] = [0, 0];
    for (let minute = 0; minute < minutes; minute++) {
      most = Math.max(most, files.push(fileOf(rowsAMinute)));
      for (let plan; (plan = planMerge(files, false));) {
        const rows = plan.files.reduce((sum, { changes }) => sum + changes.rows, 0);
        files.splice(files.indexOf(plan.files[0]), plan.files.length, fileOf(rows, 0, plan.isFull));
        rewritten += rows;
      }
    }
    expect(most).toBeLessThan(60);
    expect(rewritten / (minutes * rowsAMinute)).toBeLessThan(12);
  });

  test('leaves full files alone, and fills a file no further than its limit', () => {
    const files = [fileOf(130_000, 1, true), fileOf(60_000, 2), fileOf(60_000, 3), fileOf(60_000, 4)];
    expect(planMerge(files, false)).toEqual({ files: files.slice(1, 3), isFull: true });
    expect(planMerge(files.slice(0, 3), false)).toBeUndefined();
    expect(planMerge(files.slice(0, 3), true)).toEqual({ files: files.slice(1, 3), isFull: false });
    expect(planMerge([fileOf(60_000), fileOf(10)], true)).toBeUndefined();
  });
});

describe('planSnapshot', () => {
  const through = { rev: 99, batch: 'last', clock: 0 };
  const plan = (fullFiles: number, rest: Partial<Manifest> = {}) => {
    const files = Array.from({ length: fullFiles }, (_, at) => fileOf(130_000, 10 + at, true));
    return planSnapshot({
      ...emptyManifest({ rev: 0, batch: '', clock: 0 }),
      through,
      files: [...files, fileOf(5, 99)],
      ...rest,
    });
  };
  const snapshotOf = (rows: number) => ({ snapshots: [{ ...fileOf(rows).changes, rev: 5 }] }) as Partial<Manifest>;

  test.for([
    [100, 2],
    [100_000, 5],
    [10_000_000, 12],
  ])('follows a snapshot of %i records after %i full files', ([rows, files]) => {
    expect(plan(files - 1, snapshotOf(rows))).toBeUndefined();
    expect(plan(files, snapshotOf(rows))).toEqual({ rev: 9 + files, batch: `b${9 + files}` });
  });

  test('asks for one at once after history was lost', () => {
    expect(plan(0, { lost: [{ after: 1, through: 7 }], ...snapshotOf(1) })).toBe(through);
    expect(plan(0, { lost: [{ after: 1, through: 5 }], ...snapshotOf(1) })).toBeUndefined();
  });
});
