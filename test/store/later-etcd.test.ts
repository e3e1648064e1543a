// etcd 3.6 and 3.7 are not run. A proxy in front of a real etcd imitates each way in which they answer differently.
import { status } from '@grpc/grpc-js';
import { startEtcd } from 'annals/testing';
import { describe, expect } from 'vitest';
import { type Imitation, startGrpcProxy } from '../support/grpc-proxy.ts';
import { brief, collect, record, test } from '../support/registry.ts';
import { connectTo } from './care.ts';
import { codeOf, item } from './faults.ts';

const [a, b, seat] = ['a', 'b', 'seat'].map(item);

describe('where a keys-only read has no lease, as on etcd 3.7', () => {
  function dropLeases(request, response) {
    if (request?.keys_only) for (const kv of response.kvs) delete kv.lease;
  }
  const imitation: Imitation = {
    rewrite(method, request, response) {
      if (method === 'KV/Range') dropLeases(request, response);
      if (method !== 'KV/Txn') return;
      const operations = response.succeeded ? request.success : request.failure;
      operations.forEach((op, n) => dropLeases(op.request_range, response.responses[n].response_range));
    },
  };

  test('a leader is elected and stays, and its fence holds until it resigns', async ({ etcd, open, prefix }) => {
    let renewals = 0;
    const refuse = (method: string) => void (renewals += Number(method === 'Lease/LeaseKeepAlive'));
    using proxy = await startGrpcProxy(etcd.endpoints[0], { ...imitation, refuse });
    await using registry = await open({ endpoints: proxy.endpoint });
    const leadership = await registry.campaign(seat, { ttl: 4, signal: AbortSignal.timeout(30_000) });
    const { fence } = leadership;
    const imitated = await registry.engine.etcd.get({ get: `${prefix}/${seat.path}`, keysOnly: true });
    expect(imitated.kv?.lease).toBe('');

    await registry.create(a, 1, { fence });
    expect(await codeOf(registry.create(a, 2, { fence }))).toBe('ALREADY_EXISTS');
    await expect.poll(() => renewals).toBeGreaterThan(1);
    expect(leadership.signal.aborted).toBe(false);
    await leadership.resign();
    expect(await codeOf(registry.put(a, 3, { fence }))).toBe('FENCED');
  });

  test('a registration stays registered until another process takes its key', async ({ etcd, open, registry }) => {
    let renewals = 0;
    const refuse = (method: string) => void (renewals += Number(method === 'Lease/LeaseKeepAlive'));
    using proxy = await startGrpcProxy(etcd.endpoints[0], { ...imitation, refuse });
    await using proxied = await open({ endpoints: proxy.endpoint });
    const registration = await proxied.register(a, 1, { ttl: 4 });
    await expect.poll(() => renewals).toBeGreaterThan(1);
    expect(registration.state).toBe('registered');
    await registry.register(a, 2);
    await expect.poll(() => registration.state).toBe('superseded');
  });

  test('a keeper is elected, and history is sealed and sound', async ({ etcd, open }) => {
    using proxy = await startGrpcProxy(etcd.endpoints[0], imitation);
    await using registry = await open({ endpoints: proxy.endpoint, keeper: true, actor: 'keeper-1' });
    await registry.put(a, 1, { ttl: 600 });
    await registry.update(a, () => 2);
    await expect.poll(async () => (await registry.journal.status()).unsealed).toBe(0);
    expect((await registry.journal.status()).keeper?.actor).toBe('keeper-1');
    expect(brief(await collect(registry.history(a)))).toEqual(['create test/a', 'update test/a']);
    expect((await registry.verify()).problems).toEqual([]);
  });
});

describe.for(['rpc not supported for learner', 'not capable'])('a member that says "%s", as on etcd 3.6', (words) => {
  const refusal = { code: status.FAILED_PRECONDITION, message: `etcdserver: ${words}` };

  test('is passed over when it is the first endpoint, and named when it is the only one', async ({ etcd, open }) => {
    using proxy = await startGrpcProxy(etcd.endpoints[0], { refuse: () => refusal });
    const auth = { username: 'unused', password: 'unused' };
    for (const options of [{}, { auth }]) {
      const registry = await open({ endpoints: [proxy.endpoint, ...etcd.endpoints], ...options });
      expect(await codeOf(registry.put(a, 1))).toBe('ok');
    }
    await expect(open({ endpoints: proxy.endpoint, connectTimeout: 1500 })).rejects.toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringMatching(`${proxy.endpoint} is (a learner|unavailable: etcdserver: not capable)`),
    });
  });

  test.for(['KV/Txn', 'Watch/Watch', 'Lease/LeaseGrant'])(
    'is left at its first refusal of %s',
    async (refused, { etcd, open }) => {
      let isRefusing = false;
      const refuse = (method: string) => (isRefusing && method === refused ? refusal : undefined);
      using proxy = await startGrpcProxy(etcd.endpoints[0], { refuse });
      await using registry = await open({ endpoints: [proxy.endpoint, ...etcd.endpoints] });
      await registry.put(a, 1);
      isRefusing = true;
      await registry.put(a, 2, { ttl: 600 });
      const events = await record(registry.watch(b));
      await registry.create(b, 1);
      await expect.poll(() => brief(events)).toEqual(['create test/b']);
      expect(await collect(registry.history(a))).toHaveLength(2);
      expect(registry.engine.etcd.endpoint).toBe(etcd.endpoints[0]);
    },
  );
});

describe('where only root may ask about the cluster', () => {
  const denying = (...methods: string[]): Imitation => ({
    refuse: (method) =>
      methods.includes(method)
        ? { code: status.PERMISSION_DENIED, message: 'etcdserver: permission denied' }
        : undefined,
  });

  test('the size is unknown and nothing is wrong, as on etcd 3.6.0 to 3.6.11', async ({ etcd, open }) => {
    using proxy = await startGrpcProxy(etcd.endpoints[0], denying('Maintenance/Status'));
    await using registry = await open({ endpoints: proxy.endpoint });
    await registry.put(a, 1);
    await registry.journal.flush();
    const { etcd: cluster, warnings } = await registry.status();
    expect(warnings).toEqual([]);
    expect(cluster.members).toMatchObject([{ name: etcd.members[0].name, endpoint: proxy.endpoint, leader: true }]);
    expect([cluster.dbBytes, cluster.members[0].dbBytes]).toEqual([undefined, undefined]);
  });

  test('the members are unknown too, and auto-compaction is still seen, as on etcd 3.6.9', async () => {
    await using etcd = await startEtcd({ autoCompaction: '5m' });
    const imitation = denying('Maintenance/Status', 'Maintenance/Alarm', 'Cluster/MemberList');
    using proxy = await startGrpcProxy(etcd.endpoints[0], imitation);
    await using registry = await connectTo({ endpoints: proxy.endpoint });
    await registry.put(a, 1);
    expect(await registry.status()).toMatchObject({ etcd: { members: [], compaction: 'automatic' }, warnings: [] });
  });
});
