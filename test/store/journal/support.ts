import { randomBytes } from 'node:crypto';
import type { Registry } from 'annals';
import { expect, vi } from 'vitest';
import { under } from '../../../src/store/core/etcd/types.ts';
import { foldRevisions } from '../../../src/store/journal/read/fold.ts';
import { collect } from '../../support/registry.ts';

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;

/** Text that hardly compresses. */
export const noise = (length: number) => randomBytes(length).toString('base64').slice(0, length);

export const history = (registry: Registry, options = {}, selection: any = 'test'): Promise<any[]> =>
  collect(registry.history(selection, options));

/** The values of the `test` collection by name. */
export async function stateOf(registry: Registry, options = {}) {
  const { items, invalid } = await registry.list('test', options);
  expect(invalid).toEqual([]);
  return Object.fromEntries(items.map(({ key, value }) => [key.slice('test/'.length), value]));
}

/** etcd itself, as etcdctl would use it but without a process for each call. Keys are relative to the prefix. */
export function raw(registry: Registry) {
  const { etcd, layout } = registry.engine;
  const keyOf = (path: string) => (path.startsWith('/') ? path : layout.keyOf(path));
  const now = async () => (await etcd.range({ get: 'any' })).rev;
  return {
    now,
    get: async (path: string) => (await etcd.range({ get: keyOf(path) })).kvs[0],
    put: async (path: string, value: string | Buffer) =>
      (await etcd.txn({ success: [{ put: keyOf(path), value: Buffer.from(value) }] })).rev,
    delete: async (path: string) => (await etcd.txn({ success: [{ delete: keyOf(path) }] })).rev,
    under: async (folder: string) => (await collect(etcd.pages(under(keyOf(folder)), {}))).flat(),
    /** Ends a record's lease now, as its running out would. */
    async expire(path: string) {
      await etcd.call('Lease', 'leaseRevoke', { ID: (await this.get(path)).lease });
      return now();
    },
    async compact() {
      const revision = await now();
      await etcd.call('KV', 'compact', { revision, physical: true }).catch((error) => {
        if (error.fault !== 'compacted') throw error;
      });
      return revision;
    },
  };
}

/** Seals, and checks that the journal folds to exactly the records that etcd holds. */
export async function expectFoldToEqualState(registry: Registry) {
  await registry.journal.flush();
  const { engine } = registry;
  const { items } = await registry.list('');
  expect(await foldRevisions(engine, await engine.journalStore.view())).toEqual(
    new Map(items.map(({ key, rev }) => [key, rev])),
  );
}

/** Runs `work` with this process's clock stopped at `time`. */
export async function withClock<T>(time: number, work: () => Promise<T>) {
  vi.setSystemTime(time);
  try {
    return await work();
  } finally {
    vi.useRealTimers();
  }
}

/** Runs `work` with the registry's writes dated `time`, as by a writer that cannot check its clock against etcd's. */
export async function datedAt<T>(registry: Registry, time: number, work: () => Promise<T>) {
  const stamp = vi.spyOn(registry.engine.clock, 'iso').mockReturnValue(new Date(time).toISOString());
  return work().finally(() => stamp.mockRestore());
}
