import pLimit from 'p-limit';
import { describe } from 'vitest';
import { bindCluster } from '../../../src/sync/cluster-binding.ts';
import { checkMirror, mirrorStatus } from '../../../src/sync/index.ts';
import { startScript } from '../../support/cli.ts';
import { startProxy } from '../../support/proxy.ts';
import { faultyClients } from './api-proxy.ts';
import { configMap, only, type Place, pod, servers, service, test, useServers } from './support.ts';

useServers({ controllerManager: false, kubeletStandIn: false });

const REPLICA = new URL('replica.ts', import.meta.url);
const PODS = only('pods');
/** The time of an edit with etcdctl is inferred too, if it is first read seconds later. That is not the mirror's doing. */
const brief = ({ type, name, inferred, cause }: any) =>
  [type, name, inferred && cause !== 'outside' && 'inferred'].filter(Boolean).join(' ');

/** Deletes a, replaces b with a namesake, and leaves c. */
async function changeBehindItsBack(place: Place) {
  await place.of('pod').delete('a');
  await place.of('pod').delete('b');
  return (await place.create(pod('b')))[0]!.metadata.uid;
}

describe.concurrent('a restart', () => {
  test('on a quiet cluster adds no events, and in between everything reads as stale', async ({ place, expect }) => {
    await place.create(pod('a'), configMap('c'));
    const mirror = await place.mirror();
    const before = await place.now();
    expect((await place.history('')).filter(({ type, inferred }) => type !== 'create' || inferred)).toEqual([]);
    await mirror.stop();
    expect((await place.registry.list('pod')).stale).toMatchObject([
      { collection: 'pod', reason: 'the mirror is not running' },
    ]);
    expect(await place.history('pod', before)).toMatchObject([{ type: 'gap' }]);
    expect(await place.start().synced).toMatchObject({ changes: 0, stale: [] });
    expect(await place.history('', before)).toEqual([]);
  });

  test('replays each change that the cluster still has', async ({ place, expect }) => {
    await place.create(pod('a'), pod('b'), pod('c'));
    await place.once(PODS);
    const before = await place.now();
    await place.create(pod('brief'));
    await place.of('pod').patch('brief', { metadata: { labels: { seen: 'yes' } } });
    await place.of('pod').delete('brief');
    await changeBehindItsBack(place);
    await place.mirror(PODS);
    const events = await place.history('', before);
    const of = (name: string) => events.filter((event) => event.name === name).map(brief);
    // The API server marks a pod as deleted before it removes it.
    expect(of('brief')).toEqual(['create brief', 'update brief', 'update brief', 'delete brief']);
    expect(of('b')).toEqual(['update b', 'delete b', 'create b']);
    expect(of('c')).toEqual([]);
    expect(events.filter(({ type }) => type === 'gap')).toMatchObject([{ paths: [`pod/${place.ns}`] }]);
  });

  test.for(['all namespaces', 'one namespace'])(
    'that replays changes of %s leaves a warning on the time of the outage, for their kind alone',
    async (scope, { place, expect }) => {
      const namespaces = scope === 'one namespace' ? [place.ns] : [];
      const options = { ...only('pods', 'configmaps'), namespaces, labels: `place=${place.ns}` };
      await place.once(options);
      await place.create(pod('a', { place: place.ns }));
      const at = new Date();
      await place.mirror(options);
      expect(await place.registry.list('pod', { at })).toMatchObject({
        items: [],
        stale: [{ reason: expect.stringContaining('the mirror was away') }],
      });
      expect((await place.registry.list('config', { at })).stale).toEqual([]);
      expect(await place.registry.list('pod')).toMatchObject({ items: [{}], stale: [] });
    },
  );

  test('that is stopped during the replay leaves the gap to the next', async ({ place, expect }) => {
    await place.once(PODS);
    // The ConfigMap takes the cluster past the pod, so that the replay needs a second watch to know that it is done.
    await place.create(pod('a'), configMap('later'));
    const api = await faultyClients(place);
    let watches = 0;
    api.fault = ({ searchParams }) => (searchParams.has('watch') && ++watches > 1 ? 503 : undefined);
    const mirror = place.start(PODS, api.clients);
    await expect.poll(() => place.paths('pod')).toHaveLength(1);
    await mirror.stop();
    await place.once(PODS);
    await place.mirror(PODS);
    expect((await place.history('pod')).map(brief)).toEqual(['create a', 'gap']);
  });

  test('at a position too old to list at still misses nothing that a watch can tell', async ({ place, expect }) => {
    const api = await faultyClients(place);
    await place.create(configMap('stays'));
    await place.once(only('configmaps'));
    const before = await place.now();
    await place.create(configMap('brief'));
    await place.of('cm').delete('brief');
    api.fault = (url) => (url.searchParams.has('resourceVersionMatch') ? 410 : undefined);
    await place.mirror(only('configmaps'), api.clients);
    expect(api.failed).toBe(1);
    expect((await place.history('', before)).map(brief)).toEqual(['create brief', 'delete brief', 'gap']);
  });

  test('on a cluster that is behind the position lists again', async ({ place, expect }) => {
    await place.once(PODS);
    const position = { resourceVersion: '999999999', time: new Date().toISOString() };
    await place.registry.notes.set(`mirroring/position/pods/${place.ns}`, position);
    await place.create(pod('a'));
    await place.mirror(PODS);
    expect((await place.history('pod')).map(brief)).toEqual(['create a inferred', 'gap']);
  });

  test("that has lost the Services' changes shows the gap to those who follow pods", async ({ place, expect }) => {
    const options = only('pods', 'services');
    await place.create(pod('a', { app: 'web' }));
    await place.once(options);
    const before = await place.now();
    await place.create(service('web', { app: 'web' }));
    await place.of('service').delete('web');
    await place.registry.notes.set(`mirroring/position/services/${place.ns}`, { time: new Date().toISOString() });
    await place.mirror(options);
    expect(await place.history(`pod/${place.ns}/web`, before)).toMatchObject([{ type: 'gap' }]);
  });

  test('against another cluster is refused, and changes nothing', async ({ place, expect }) => {
    await place.registry.notes.set('cluster/binding', { uid: 'another', server: 'https://another.example' });
    await expect(place.once()).rejects.toMatchObject({ code: 'REFUSED', bound: { uid: 'another' } });
    await expect(checkMirror(place.registry, servers.clients)).rejects.toMatchObject({ code: 'REFUSED' });
    expect(await place.history('')).toEqual([]);
  });
});

describe.concurrent('while running', () => {
  test('a list that fails at its second page deletes nothing, and is not called synced', async ({ place, expect }) => {
    const names = Array.from({ length: 1200 }, (_, index) => `p${String(index).padStart(4, '0')}`);
    const count = async () => (await place.paths('pod')).length;
    await place.create(pod('z-last'), pod('z-gone'));
    await place.once(PODS);
    await place.of('pod').delete('z-gone');
    await pLimit(16).map(names.slice(1), (name) => place.create(pod(name)));

    const api = await faultyClients(place);
    let status: number | undefined = 410;
    api.fault = ({ searchParams }) => {
      if (searchParams.has('continue')) return status;
      return status && searchParams.has('resourceVersion') ? 410 : undefined;
    };
    const mirror = place.start({ ...PODS, pageSize: 500 }, api.clients);
    for (status of [410, 429]) {
      await expect
        .poll(async () => (await place.registry.staleness('pod'))[0]?.reason, { timeout: 60_000 })
        .toContain(`${status}`);
      expect(await count()).toBe(502);
      expect(await Promise.race([mirror.synced, Promise.resolve('pending')])).toBe('pending');
    }
    status = undefined;
    expect((await mirror.synced).stale).toEqual([]);
    expect(await count()).toBe(1200);
    expect((await place.history('pod')).filter(({ type }) => type === 'delete').map(brief)).toEqual([
      'delete z-gone inferred',
    ]);
  }, 180_000);

  test('a silent connection to the cluster turns it stale, and it catches up', async ({ place, expect }) => {
    const proxy = await startProxy(servers.cluster.server);
    place.defer(() => proxy.close());
    await place.mirror({ ...PODS, silenceTimeout: 3000 }, await place.clients({ server: proxy.endpoint }));
    proxy.stall();
    await place.create(pod('a'));
    const changed = new Date().toISOString();
    await expect.poll(() => place.stale()).toContain('pod');
    expect((await place.registry.staleness('pod'))[0]!.since < changed).toBe(true);
    proxy.resume();
    await expect.poll(() => place.registry.list('pod')).toMatchObject({ items: [{}], stale: [] });
    expect((await place.history('pod')).map(brief)).toEqual(['create a', 'gap']);
  });

  test('another cluster at the same address ends the mirror before it lists', async ({ place, expect }) => {
    const api = await faultyClients(place);
    const mirror = await place.mirror(PODS, api.clients);
    await place.registry.notes.set('cluster/binding', { uid: 'another', server: 'https://another.example' });
    api.cut();
    await expect(mirror.done).rejects.toMatchObject({ code: 'REFUSED' });
  });

  test('an outage of etcd is outlasted, and loses nothing', async ({ place, expect }) => {
    const proxy = await startProxy(servers.etcd.endpoints[0]!);
    place.defer(() => proxy.close());
    const registry = await place.connect({ endpoints: proxy.endpoint, timeout: 3000, keeper: false });
    // A mirror does not retry its very first write, which binds the cluster. A busy disk can outlast the short timeout.
    await bindCluster(place.registry, servers.clients);
    await place.mirror({ ...PODS, ttl: 4 }, servers.clients, registry);
    proxy.dropReplies();
    await place.create(pod('a'), pod('b'));
    await expect.poll(() => place.stale()).toContain('pod');
    await place.create(pod('c'));
    proxy.resume();
    await expect
      .poll(() => place.registry.list('pod'), { timeout: 60_000 })
      .toMatchObject({ items: [{}, {}, {}], stale: [] });
    expect((await place.history('pod')).map(brief)).toEqual(['create a', 'create b', 'create c', 'gap']);
  });

  test('a record deleted with etcdctl before the first sync ends is put back, and a new one is left', async ({
    place,
    expect,
  }) => {
    const api = await faultyClients(place);
    api.fault = ({ pathname }) => (pathname.endsWith('/pods') ? 503 : undefined);
    await place.create(configMap('c'));
    const mirror = place.start(only('pods', 'configmaps'), api.clients);
    await expect.poll(() => place.paths('config')).toEqual(['c']);
    await servers.etcd.etcdctl('del', `${place.prefix}/config/${place.ns}/c`);
    await servers.etcd.etcdctl('put', `${place.prefix}/config/${place.ns}/a`, '{"metadata":{"name":"a"}}');
    api.fault = undefined;
    await mirror.synced;
    await expect
      .poll(async () => (await place.history('config')).map(brief))
      .toEqual(['create c', 'delete c', 'create a', 'create c']);
  });

  test('listing again at intervals writes nothing', async ({ place, expect }) => {
    const api = await faultyClients(place);
    let lists = 0;
    api.fault = (url) => void (lists += Number(url.searchParams.has('resourceVersionMatch')));
    await place.create(pod('a'));
    await place.mirror({ ...PODS, verifyInterval: 1000, silenceTimeout: 4000 }, api.clients);
    await expect.poll(() => lists).toBeGreaterThan(1);
    expect((await place.history('pod')).map(brief)).toEqual(['create a']);
  });

  test('a paused leader is replaced and writes nothing on waking, and a killed one leaves staleness', async ({
    place,
    expect,
  }) => {
    const leader = async () => (await mirrorStatus(place.registry))?.leader;
    await using first = startScript(REPLICA, [place.ns], { env: { ...place.env, ANNALS_ACTOR: 'first' } });
    await first.waitForLine('synced');
    const second = place.start(only('configmaps'), servers.clients, await place.connect({ actor: 'second' }));
    first.process.kill('SIGSTOP');
    try {
      await second.synced;
      await place.create(configMap('c'));
      await place.of('cm').delete('c');
      await expect.poll(() => place.history('config')).toHaveLength(2);
    } finally {
      first.process.kill('SIGCONT');
    }
    await first.waitForLine(/Standing by/);
    expect((await place.history('config')).map(({ actor }) => actor)).toEqual(['second', 'second']);
    await expect(place.once({ ...only('configmaps'), ttl: 2 })).rejects.toMatchObject({ code: 'REFUSED' });

    await second.stop();
    await expect.poll(leader).toBe('first');
    await expect.poll(() => place.stale()).toEqual([]);
    await first.stop('SIGKILL');
    await expect.poll(() => place.stale()).toContain('config');
  });
});

// Last and alone: the API server's restart makes it forget the changes that it had for every watch.
test('when the cluster has lost the changes, they are inferred and history shows the gap', async ({
  place,
  expect,
}) => {
  await place.create(pod('a'), pod('b'), pod('c'));
  await place.once(PODS);
  const [before, changed] = [await place.now(), new Date().toISOString()];
  const uid = await changeBehindItsBack(place);
  await servers.cluster.killApiServer();
  await servers.cluster.startApiServer();
  await place.mirror(PODS);

  const events = await place.history('pod', before);
  expect(events.map(brief).sort()).toEqual(['create b inferred', 'delete a inferred', 'delete b inferred', 'gap']);
  const [deleted, created] = events.filter(({ name }) => name === 'b');
  expect([deleted.type, created.value.metadata.uid]).toEqual(['delete', uid]);
  for (const { from, to } of [created.interval, events.at(-1)]) expect(from <= changed && changed < to).toBe(true);
});
