import { cp, mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Registry } from 'annals';
import { expect } from 'vitest';
import { prepareDevArchive } from '../../src/cli/actions/archive/dev.ts';
import { filesIn, moveToArchive, test } from '../store/archive/support.ts';
import { collect } from '../support/registry.ts';

const prepare = (registry: Registry, dataDir: string) =>
  prepareDevArchive(registry, dataDir, new AbortController().signal);

test('a registry with history gets an archive of 2 GiB, and a later limit stays', async ({ registry, directory }) => {
  await registry.put('test/a', 1);
  expect(await prepare(registry, dirname(directory))).toBe(directory);
  expect(await registry.journal.retention()).toMatchObject({ archiveMaxBytes: 2 * 2 ** 30 });
  expect(await registry.journal.archive()).toMatchObject({ changes: 1 });
  await registry.journal.setRetention({ archiveMaxBytes: 20 * 2 ** 30 });
  expect(await prepare(registry, dirname(directory))).toBe(directory);
  expect(await registry.journal.retention()).toMatchObject({ archiveMaxBytes: 20 * 2 ** 30 });
});

test('a limit that was set beforehand stays', async ({ registry, directory }) => {
  await registry.journal.setRetention({ archiveMaxBytes: 20 * 2 ** 30 });
  await prepare(registry, dirname(directory));
  expect(await registry.journal.retention()).toMatchObject({ archiveMaxBytes: 20 * 2 ** 30 });
});

test('the archive follows a home that is moved or copied', async ({ registry, etcd, directory }) => {
  const [first, moved, copied] = ['first', 'moved', 'copied'].map((name) => join(directory, name));
  await prepare(registry, first!);
  await registry.put('test/a', 1);
  await moveToArchive(registry, etcd);
  await rename(first!, moved!);
  expect(await prepare(registry, moved!)).toBe(join(moved!, 'archive'));
  await cp(moved!, copied!, { recursive: true });
  expect(await prepare(registry, copied!)).toBe(join(copied!, 'archive'));
  expect(await collect(registry.history('test'))).toMatchObject([{ value: 1 }]);
});

test('an archive that the user moved or abandoned is left so', async ({ registry, directory }) => {
  const [home, chosen] = [join(directory, 'home'), join(directory, 'chosen')];
  await cp((await prepare(registry, home))!, chosen, { recursive: true });
  await registry.journal.setArchive(chosen);
  expect(await prepare(registry, home)).toBe(chosen);
  expect(await prepare(registry, join(directory, 'moved'))).toBe(chosen);
  await registry.journal.abandonArchive();
  expect(await prepare(registry, home)).toBeUndefined();
});

test("a new registry leaves the last one's archive as it is", async ({ registry, open, prefix, directory }) => {
  await prepare(registry, dirname(directory));
  await registry.put('test/a', 1);
  await registry.journal.archive();
  const contents = async () => Promise.all((await filesIn(directory)).map((file) => readFile(file, 'base64')));
  const before = await contents();
  expect(await prepare(await open({ prefix: `${prefix}-new` }), dirname(directory))).toBe(`${directory}-2`);
  expect(await contents()).toEqual(before);
});

test('a broken archive does not stop the start, and is tried again at the next', async ({ registry, directory }) => {
  await mkdir(dirname(directory), { recursive: true });
  await writeFile(directory, 'in the way');
  expect(await prepare(registry, dirname(directory))).toBeUndefined();
  await rm(directory);
  expect(await prepare(registry, dirname(directory))).toBe(directory);
  await rm(directory, { recursive: true });
  expect(await prepare(registry, dirname(directory))).toBe(directory);
});
