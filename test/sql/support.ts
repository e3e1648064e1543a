import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { query, type SqlOptions } from 'annals/sql';
import { test as base } from '../store/archive/support.ts';

type Clusters = Parameters<typeof query>[0];

interface Fixtures {
  /** A cache of this test's own. */
  cache: string;
  ask: (clusters: Clusters, text: string, options?: SqlOptions) => ReturnType<typeof query<any>>;
  /** As `ask`, but gives each row as the list of its cells. */
  cells: (clusters: Clusters, text: string, options?: SqlOptions) => Promise<any[][]>;
}

export const test = base.extend<Fixtures>({
  // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
  cache: async ({}, use) => {
    const path = await mkdtemp(join(tmpdir(), 'annals-sql-'));
    await use(path);
    await rm(path, { recursive: true, force: true });
  },
  ask: ({ cache }, use) =>
    use((clusters, text, options) => query(clusters, text, { cacheDirectory: cache, ...options })),
  cells: ({ ask }, use) => use(async (...given) => (await ask(...given)).rows.map((row) => Object.values(row))),
});

export const AS_MIRROR = { origin: { owner: 'mirror', cause: 'mirror' } } as const;

export function configMap(namespace: string, name: string, data: object = {}) {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace, uid: `${namespace}-${name}` }, data };
}

/** The paths of the files in a cache. */
export async function filesInCache(cache: string) {
  const entries = await readdir(cache, { recursive: true, withFileTypes: true });
  return entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
}
