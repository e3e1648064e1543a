import { cp, mkdir, rename, rm, truncate } from 'node:fs/promises';
import { basename } from 'node:path';
import type { Registry } from 'annals';
import { startEtcd } from 'annals/testing';
import { describe, expect } from 'vitest';
import { compact, type Etcd } from '../../support/registry.ts';
import { connectTo } from '../care.ts';
import { noise } from '../journal/support.ts';
import {
  damage,
  failure,
  filesIn,
  interrupt,
  moveToArchive,
  putEach,
  shipFile,
  shipFullFile,
  test,
  upkeepOf,
  valuesIn,
} from './support.ts';

/** Leaves the values 1 and 2 in the archive alone, and 3 and 4 in etcd alone. */
async function splitHistory(registry: Registry, etcd: Etcd, directory: string) {
  await registry.journal.setArchive(directory);
  await cp(directory, `${directory}-old`, { recursive: true });
  const archived = await putEach(registry, 'test/a', [1, 2]);
  await moveToArchive(registry, etcd);
  const revs = [...archived, ...(await putEach(registry, 'test/a', [3, 4]))];
  await registry.journal.flush();
  await compact(etcd);
  return revs;
}

describe('an archive that cannot be used', () => {
  test.for([
    ['gone', 'does not exist'],
    ['empty', 'has no file archive.json'],
    ["another registry's", 'another registry'],
    ['an older copy', 'lacks its newest files'],
  ])('because it is %s is named, and costs no history', async ([kind, why], { open, etcd, directory, prefix }) => {
    const writer = await open();
    const revs = await splitHistory(writer, etcd, directory);
    await rename(directory, `${directory}-real`);
    if (kind === 'empty') await mkdir(directory);
    if (kind === 'an older copy') await rename(`${directory}-old`, directory);
    if (kind === "another registry's") await (await open({ prefix: `${prefix}-other` })).journal.setArchive(directory);
    const files = await filesIn(directory).catch(() => []);
    const message = expect.stringMatching(new RegExp(`${directory}.*${why}`));

    const registry = await open();
    await registry.journal.setRetention({ maxBytes: 1, maxAge: 0.001 });
    for (const call of [
      () => valuesIn(registry),
      () => valuesIn(registry, 'test', { reverse: true }),
      () => registry.get('test/a', { rev: revs[0] }),
      () => registry.journal.archive(),
      () => registry.journal.maintain(),
      () => registry.journal.trim(revs[3]),
      () => writer.journal.archive(),
    ]) {
      await expect(call(), String(call)).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE', message });
    }
    await registry.journal.keep({});
    await registry.compact({ keepHistory: false });
    await registry.put('test/a', 5);
    expect(await registry.get('test/a', { rev: revs[2] })).toMatchObject({ value: 3 });
    expect(await valuesIn(registry, 'test', { since: revs[2] - 1 })).toEqual([3, 4, 5]);
    expect(await registry.status()).toMatchObject({
      warnings: [message],
      journal: { archive: { backlog: { changes: 2 } } },
    });
    expect(await registry.verify({ repair: true })).toMatchObject({
      ok: false,
      problems: [{ kind: 'archive', message }],
      repairs: [],
    });
    expect(await filesIn(directory).catch(() => [])).toEqual(files);

    await rm(directory, { recursive: true, force: true });
    await rename(`${directory}-real`, directory);
    await registry.journal.setRetention({ maxAge: 3600 });
    await moveToArchive(registry, etcd);
    expect(await valuesIn(registry)).toEqual([1, 2, 3, 4, 5]);
  });

  test('makes a consumer wait, and then go on from where it was', async ({ registry, etcd, directory }) => {
    await splitHistory(registry, etcd, directory);
    await rename(directory, `${directory}-real`);
    const seen: unknown[] = [];
    await registry.consume('mailer', 'test', (event: any) => seen.push(event.value ?? event.type), { maxBackoff: 100 });
    await expect
      .poll(async () => (await registry.status()).warnings)
      .toContainEqual(expect.stringMatching(/mailer is stuck.*does not exist/));
    expect(seen).toEqual([]);
    await rename(`${directory}-real`, directory);
    await expect.poll(() => seen).toEqual([1, 2, 3, 4]);
  });
});

describe.for([
  ['missing', (path: string) => rm(path)],
  ['damaged', damage],
] as const)('a file that is %s', ([fault, spoil]) => {
  test.for(['changes', 'revisions'])(
    'in %s is named, and is repaired from etcd or by a gap',
    async (folder, { open, etcd, directory }) => {
      const writer = await open();
      await writer.journal.setArchive(directory);
      const [first] = await putEach(writer, 'test/a', [1, 2]);
      await moveToArchive(writer, etcd);
      await putEach(writer, 'test/a', [3, 4]);
      await shipFile(writer);
      const files = await filesIn(directory, folder);
      expect(files).toHaveLength(2);
      for (const path of files) await spoil(path);

      const registry = await open();
      const named = failure('CORRUPT', `${basename(files[0])} of the archive at ${directory} is ${fault}`);
      await expect(valuesIn(registry)).rejects.toMatchObject(named);
      await expect(valuesIn(registry, 'test', { reverse: true })).rejects.toMatchObject(named);
      await registry.put('test/a', 5);
      await expect(registry.journal.archive()).rejects.toMatchObject({ code: 'CORRUPT' });
      expect((await registry.journal.status()).archive).toMatchObject({ backlog: { changes: 0 } });
      expect((await registry.verify()).problems.map(({ subject }) => `${directory}/${subject}`)).toEqual(files);

      expect(await registry.verify({ repair: true })).toMatchObject({
        ok: true,
        repairs: [expect.stringContaining('by a gap'), expect.stringContaining('from etcd again')],
      });
      const [sixth] = await putEach(registry, 'test/a', [6, 7]);
      await moveToArchive(registry, etcd);
      expect(await valuesIn(registry)).toEqual(['gap', 3, 4, 5, 6, 7]);
      await expect(registry.list('test', { rev: first })).rejects.toMatchObject({ code: 'HISTORY_GONE' });
      expect(await registry.get('test/a', { rev: sixth })).toMatchObject({ value: 6 });
    },
  );

  test.for([
    ['snapshots', 'It held no history'],
    ['notes', 'copy of the notes'],
    ['commits', 'last commit again'],
  ])('in %s is repaired without loss', async ([folder, repair], { open, etcd, directory }) => {
    const writer = await open();
    await writer.journal.setArchive(directory);
    const revs: number[] = [];
    for (const value of [1, 2, 3]) {
      revs.push((await writer.put('test/a', value)).rev);
      await shipFullFile(writer);
    }
    await writer.put('test/a', 4);
    await moveToArchive(writer, etcd);
    await spoil((await filesIn(directory, folder)).at(-1)!);

    const registry = await open();
    if (folder === 'snapshots')
      await expect(registry.list('test', { rev: revs[2] })).rejects.toMatchObject(failure('CORRUPT', directory));
    expect(await registry.verify()).toMatchObject({
      ok: false,
      problems: [{ message: expect.stringContaining(directory) }],
    });
    expect(await registry.verify({ repair: true })).toMatchObject({
      ok: true,
      repairs: [expect.stringContaining(repair)],
    });
    await registry.put('test/a', 5);
    await moveToArchive(registry, etcd);
    expect(await valuesIn(registry)).toEqual([1, 2, 3, 4, 5]);
    expect(await registry.get('test/a', { rev: revs[2] })).toMatchObject({ value: 3 });
  });

  test.for(['manifests', 'archive'])(
    'in %s is named, and must be put back',
    async (folder, { open, etcd, directory }) => {
      await splitHistory(await open(), etcd, directory);
      const [path] = await filesIn(directory, folder);
      await cp(path, `${directory}-saved`);
      await spoil(path);
      const registry = await open();
      const message = expect.stringContaining(basename(path));
      if (folder === 'manifests') await expect(valuesIn(registry)).rejects.toMatchObject({ message });
      await expect(registry.journal.archive()).rejects.toMatchObject({ message });
      expect(await registry.verify({ repair: true })).toMatchObject({ problems: [{ message }], repairs: [] });
      await cp(`${directory}-saved`, path);
      expect(await valuesIn(registry)).toEqual([1, 2, 3, 4]);
    },
  );
});

describe('a location', () => {
  test('cannot serve two registries', async ({ registry, open, prefix, directory }) => {
    await registry.journal.setArchive(directory);
    const other = await open({ prefix: `${prefix}-other` });
    await expect(other.journal.setArchive(directory)).rejects.toMatchObject(failure('REFUSED', prefix));
    expect((await other.journal.status()).archive).toBeUndefined();
  });

  test('changes only to a whole copy', async ({ registry, open, etcd, directory }) => {
    await splitHistory(registry, etcd, directory);
    const copy = `${directory}-new`;
    const refused = (why: string, to = copy) =>
      expect(registry.journal.setArchive(to)).rejects.toMatchObject(failure('REFUSED', why));
    await refused('cannot be read');
    await refused('lacks its newest files', `${directory}-old`);
    await cp(directory, copy, { recursive: true });
    const [file] = await filesIn(copy, 'changes');
    await truncate(file, 100);
    await refused('only a part of the file');
    await rm(file);
    await refused('lacks the file');

    await cp(directory, copy, { recursive: true });
    await registry.journal.setArchive(copy);
    await rm(directory, { recursive: true });
    await moveToArchive(registry, etcd);
    expect(await valuesIn(await open())).toEqual([1, 2, 3, 4]);
  });

  test('that changes during an upload gets that upload too', async ({ registry, open, etcd, directory }) => {
    await splitHistory(registry, etcd, directory);
    const copy = `${directory}-new`;
    await cp(directory, copy, { recursive: true });
    const mover = await upkeepOf(await open());
    interrupt(
      'after',
      [(await upkeepOf(registry)).parts.encoder, 'run'],
      (job) => job === 'ship',
      () => mover.link(copy),
    );
    await moveToArchive(registry, etcd);
    await rm(directory, { recursive: true });
    expect(await valuesIn(await open())).toEqual([1, 2, 3, 4]);
  });
});

describe('an etcd that fills while the archive is away', () => {
  /** Writes until etcd refuses. Each value holds its place in `written`. */
  async function fill(registry: Registry, written: number[], bytes: number, sealsEvery = Infinity) {
    while (written.length < 1000) {
      try {
        await registry.put('test/a', { count: written.length, text: noise(bytes) });
      } catch (error) {
        return error;
      }
      written.push(written.length);
      // etcd counts only what it has committed, so it would otherwise overshoot its quota by far.
      await registry.engine.etcd.call('Maintenance', 'hash', {});
      if (written.length % sealsEvery === 0) await registry.journal.flush().catch(() => {});
    }
    throw new Error('etcd did not fill up');
  }

  test.for([
    ['large values', 300_000, 4],
    ['more than it can seal', 100_000, Infinity],
  ] as const)(
    'with %s keeps all history, and recovers when the archive is back',
    async ([, bytes, sealsEvery], { directory }) => {
      await using etcd = await startEtcd({ quotaBytes: 8 * 2 ** 20 });
      await using registry = await connectTo(etcd);
      await registry.journal.setArchive(directory);
      await rename(directory, `${directory}-real`);
      const written: number[] = [];
      let outcome = '';
      for (let before = -1; before < written.length;) {
        before = written.length;
        expect(await fill(registry, written, bytes, sealsEvery)).toMatchObject(failure('NO_SPACE', directory));
        outcome = await registry.compact({ keepHistory: false }).then(({ warnings }) => warnings.join(), String);
      }
      expect(outcome).toContain(`the archive at ${directory} lacks`);

      await fill(registry, written, bytes, sealsEvery);
      await rename(`${directory}-real`, directory);
      const report = await registry.compact();
      expect(report.historyDroppedThrough).toBeUndefined();
      expect(report.bytesAfter, report.warnings.join()).toBeLessThan(report.bytesBefore * 0.75);
      await registry.put('test/b', 1);
      expect((await valuesIn(registry, 'test/a')).map(({ count }) => count)).toEqual(written);
      expect((await registry.verify()).problems).toEqual([]);
    },
  );

  test('can give the archive up', async ({ directory }) => {
    await using etcd = await startEtcd({ quotaBytes: 8 * 2 ** 20 });
    await using registry = await connectTo(etcd);
    await registry.journal.setArchive(directory);
    await rm(directory, { recursive: true });
    await fill(registry, [], 300_000, 4);
    await registry.journal.abandonArchive();
    expect((await registry.compact({ keepHistory: false })).historyDroppedThrough).toBeGreaterThan(0);
    await registry.put('test/b', 1);
    expect((await registry.journal.status()).archive).toBeUndefined();
  });
});
