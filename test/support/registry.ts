import { randomUUID } from 'node:crypto';
import { connect, type ConnectOptions, type Registry } from 'annals';
import { startEtcd } from 'annals/testing';
import { test as base } from 'vitest';

export type Etcd = Awaited<ReturnType<typeof startEtcd>>;

interface Fixtures {
  /** One for the whole file. A test that compacts or stops it must not run concurrently with others. */
  etcd: Etcd;
  /** A prefix of this test's own. */
  prefix: string;
  /** Connects to that prefix, with no keeper unless asked. Closed after the test. */
  open: (options?: ConnectOptions) => Promise<Registry>;
  registry: Registry;
}

export const test = base.extend<Fixtures>({
  etcd: [
    // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
    async ({}, use) => {
      await using etcd = await startEtcd();
      await use(etcd);
    },
    { scope: 'file' },
  ],
  // oxlint-disable-next-line no-empty-pattern -- as above
  prefix: ({}, use) => use(`/test-${randomUUID()}`),
  open: async ({ etcd, prefix }, use) => {
    const opened: Registry[] = [];
    await use(async (options) => {
      const defaults = { endpoints: etcd.endpoints, prefix, actor: 'tester', keeper: false, connectTimeout: 20_000 };
      opened.push(await connect({ ...defaults, ...options }));
      return opened.at(-1)!;
    });
    await Promise.all(opened.map((registry) => registry.close()));
  },
  registry: async ({ open }, use) => use(await open()),
});

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** Subscribes, and gives the growing list of what arrives. An error arrives as `{ type: 'error', code }`. */
export async function record(watcher): Promise<any[]> {
  const events: any[] = [];
  watcher.subscribe({
    next: (event) => events.push(event),
    error: (error) => events.push({ type: 'error', code: error.code, message: error.message }),
  });
  await watcher.ready.catch(() => {});
  return events;
}

/** Events as `create test/a`, for comparing at a glance. */
export function brief(events: readonly { type: string; key?: string; code?: string }[]): string[] {
  return events.map(({ type, key, code }) => [type, key ?? code].filter(Boolean).join(' '));
}

/** Compacts etcd to `rev`, or to its current revision. */
export async function compact(etcd: Etcd, rev?: number): Promise<void> {
  const current = JSON.parse(await etcd.etcdctl('get', 'any', '-w', 'json')).header.revision;
  await etcd.etcdctl('compact', '--physical', String(rev ?? current)).catch((error) => {
    if (!String(error).includes('has been compacted')) throw error;
  });
}
