import { hash } from 'node:crypto';
import { readdir, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

// SQL's cache has a folder for each registry and epoch. Each running query has a folder too, with an empty file named
// after each registry's folder that it uses. The store knows this much, so that a purge can empty the cache.

/** The folder of the cache that holds a folder for each running query. */
export const RUNNING = 'running';
export const CACHE_FOLDER = /^[\da-f]{32}-\d+$/;

interface RegistryAddress {
  prefix: string;
  endpoints: readonly string[];
}

export function defaultCacheDirectory(): string {
  const { ANNALS_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  return resolve(ANNALS_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'annals'), 'sql');
}

function digestOf(value: unknown): string {
  return hash('sha256', JSON.stringify(value), 'hex').slice(0, 16);
}

/** How the names of a registry's folders begin. Its epoch follows. */
export function cacheStemOf({ prefix, endpoints }: RegistryAddress): string {
  return `${digestOf(prefix)}${digestOf(endpoints.toSorted())}-`;
}

async function namesIn(folder: string): Promise<string[]> {
  return readdir(folder).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT' && error.code !== 'ENOTDIR') throw error;
    return [];
  });
}

/** The registries' folders whose names begin with `stem`, and the folders of the queries that use such a one. */
async function findCached(root: string, stem: string): Promise<{ name: string; paths: string[] }[]> {
  const matching = async (folder: string): Promise<string[]> =>
    (await namesIn(folder)).filter((name) => name.startsWith(stem));
  const found = (await matching(root)).map((name) => ({ name, paths: [join(root, name)] }));
  for (const query of await namesIn(join(root, RUNNING))) {
    const own = join(root, RUNNING, query);
    // The empty file goes first, so that a query that misses any other file can tell why.
    for (const name of await matching(own)) found.push({ name, paths: [join(own, name), own] });
  }
  return found;
}

async function removeAll(found: readonly { paths: string[] }[]): Promise<void> {
  for (const path of found.flatMap(({ paths }) => paths)) {
    await rm(path, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** Drops what a cache has of a registry from other epochs. The epoch is asked for only if the cache has anything. */
export async function dropOutdated(root: string, stem: string, epochNow: () => Promise<number>): Promise<void> {
  const found = await findCached(root, stem);
  if (found.length === 0) return;
  const current = `${stem}${await epochNow()}`;
  await removeAll(found.filter(({ name }) => name !== current));
}

/** Drops what a cache has of every registry with this prefix, because one etcd may have been reached at many addresses. */
export async function dropCached(root: string, prefix: string): Promise<void> {
  await removeAll(await findCached(root, digestOf(prefix)));
}
