import { collection, type ConnectOptions, type Registry } from 'annals';
import { type FaultProxy, startProxy } from '../support/proxy.ts';
import { type Etcd, test as base } from '../support/registry.ts';

interface Fixtures {
  proxy: FaultProxy;
  /** Connects through the proxy, and writes once, so that the next request is the test's own. */
  openProxied: (options?: ConnectOptions) => Promise<Registry>;
}

export const test = base.extend<Fixtures>({
  proxy: async ({ etcd }, use) => {
    await using proxy = await startProxy(etcd.endpoints[0]);
    await use(proxy);
  },
  openProxied: ({ open, proxy }, use) =>
    use(async (options) => {
      const registry = await open({ endpoints: proxy.endpoint, ...options });
      await registry.notes.set('warm', true);
      return registry;
    }),
});

export const item = (name: string | number) => collection.test.key(String(name));

export const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, n) => make(n));

/** The code that a call fails with, or `ok`. */
export const codeOf = (call: Promise<unknown>): Promise<string> =>
  call.then(
    () => 'ok',
    (error) => error.code ?? error.name,
  );

/** The lease that a record is under, in hex as etcdctl takes it. */
export async function leaseOf(etcd: Etcd, key: string) {
  return BigInt(/"Lease" : (\d+)/.exec(await etcd.etcdctl('get', key, '-w', 'fields'))![1]).toString(16);
}

/** The member that leads the cluster. */
export async function leaderOf(etcd: Etcd) {
  const rows = (await etcd.etcdctl('endpoint', 'status')).split('\n').map((line) => line.split(', '));
  const endpoint = rows.find((row) => row[4] === 'true')![0];
  return etcd.members.find((member) => member.endpoint === endpoint)!;
}
