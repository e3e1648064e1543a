import { mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { decompress } from '@bokuweb/zstd-wasm';
import type { Registry } from 'annals';
import { parquetReadObjects } from 'hyparquet';
import { expect, onTestFinished, vi } from 'vitest';
import { startZstd } from '../../../src/store/archive/files/table.ts';
import type { ManifestEdit } from '../../../src/store/archive/keep/committer.ts';
import type { Upkeep } from '../../../src/store/archive/keep/upkeep.ts';
import { test as base, collect, compact, type Etcd } from '../../support/registry.ts';

/** The registry's fixtures, and `directory`: a path of this test's own for an archive, which does not exist yet. */
export const test = base.extend<{ directory: string }>({
  // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
  directory: async ({}, use) => {
    const parent = await mkdtemp(join(tmpdir(), 'annals-archive-'));
    await use(join(parent, 'archive'));
    await rm(parent, { recursive: true, force: true });
  },
});

/** Ships all history and removes it from etcd, so that only the archive can answer for it. */
export async function moveToArchive(registry: Registry, etcd: Etcd): Promise<void> {
  const { maxBytes } = await registry.journal.retention();
  await registry.journal.setRetention({ maxBytes: 1 });
  await registry.journal.archive();
  await registry.journal.setRetention({ maxBytes });
  await registry.journal.flush();
  await compact(etcd);
}

/** The paths of an archive's files, in order. With `folder`, such as `changes`, only of those in such a folder. */
export async function filesIn(directory: string, folder?: string): Promise<string[]> {
  const entries = await readdir(directory, { recursive: true, withFileTypes: true });
  return entries
    .filter((entry) => entry.isFile() && (!folder || entry.parentPath.endsWith(`/${folder}`)))
    .map((entry) => join(entry.parentPath, entry.name))
    .sort();
}

/** The parts of a connection that change the archive. */
export const upkeepOf = (registry: Registry) => registry.engine.upkeep() as Promise<Upkeep>;

export async function manifestOf(registry: Registry) {
  return (await upkeepOf(registry)).parts.committer.run({}, async ({ manifest }) => manifest);
}

async function editManifest(registry: Registry, edit: ManifestEdit) {
  const { committer } = (await upkeepOf(registry)).parts;
  await committer.run({}, (archive) => committer.commit(archive, edit, {}));
}

/** Ships what is new as one file, which is not merged with the others yet. */
export async function shipFile(registry: Registry) {
  await registry.journal.flush();
  await (await upkeepOf(registry)).shipSealed({});
}

export async function shipFullFile(registry: Registry) {
  await shipFile(registry);
  await markFull(registry);
}

/** Marks every file as full. Snapshots and pages then fall due as they would after gigabytes. */
export async function markFull(registry: Registry) {
  await editManifest(registry, (manifest) => ({
    ...manifest,
    files: manifest.files.map((file) => ({ ...file, isFull: true })),
  }));
}

/** Writes each value to a key in turn, and gives the revisions. */
export async function putEach(registry: Registry, key: string, values: readonly unknown[]) {
  const revs: number[] = [];
  for (const value of values) revs.push((await registry.put(key, value)).rev);
  return revs;
}

/** The values that history gives, with the type of each event that has none. */
export async function valuesIn(registry: Registry, selection = 'test', options = {}) {
  const events: any[] = await collect(registry.history(selection, options));
  return events.map(({ value, type }) => value ?? type);
}

/** Matches an error with this code whose message contains the text. */
export const failure = (code: string, text = '') => ({ code, message: expect.stringContaining(text) });

/** Flips the bits of some bytes near a file's start. It writes a new file, since timelines share files by hard links. */
export async function damage(path: string) {
  const bytes = await readFile(path);
  for (let at = 0; at < Math.min(bytes.length, 64); at++) bytes[at] ^= 0xff;
  await rm(path);
  await writeFile(path, bytes);
}

/** A Parquet file's rows, as another program reads them. */
export async function rowsIn(path: string) {
  await startZstd();
  const file = new Uint8Array(await readFile(path)).buffer;
  return parquetReadObjects({ file, utf8: false, compressors: { ZSTD: (page) => decompress(page) } });
}

/** All the text in one of the archive's files, with Parquet columns and notes unpacked. */
async function textIn(path: string) {
  const bytes = await readFile(path);
  if (path.includes('.parquet')) {
    const rows = await rowsIn(path);
    const cells = rows.flatMap((row) => Object.values(row));
    return cells.map((cell) => (cell instanceof Uint8Array ? Buffer.from(cell).toString() : String(cell))).join('\n');
  }
  if (!path.includes('/notes/')) return bytes.toString();
  return JSON.parse(bytes.toString())
    .map(([key, base64]) => `${key} ${Buffer.from(base64, 'base64').toString()}`)
    .join('\n');
}

/** The folders, such as `changes`, in which some file holds the text. */
export async function foldersHolding(directory: string, text: string) {
  const folders = new Set<string>();
  for (const path of await filesIn(directory))
    if ((await textIn(path)).includes(text)) folders.add(path.split('/').at(-2)!);
  return [...folders].sort();
}

/** Runs `meanwhile` once, just before or after the next call of a method that `when` accepts. */
export function interrupt(
  moment: 'before' | 'after',
  [target, method]: [object, string],
  when: (...args: any[]) => boolean,
  meanwhile: () => Promise<unknown>,
) {
  const original = target[method].bind(target);
  const spy = vi
    .spyOn(target as Record<string, (...args: unknown[]) => Promise<unknown>>, method)
    .mockImplementation(async (...args) => {
      if (!when(...args)) return original(...args);
      spy.mockRestore();
      isMet = true;
      if (moment === 'before') await meanwhile();
      const result = await original(...args);
      if (moment === 'after') await meanwhile();
      return result;
    });
  let isMet = false;
  onTestFinished(() => expect(isMet, `${method} was interrupted`).toBe(true));
}
