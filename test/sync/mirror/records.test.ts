import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { describe } from 'vitest';
import { generateKey, key } from '../../../src/index.ts';
import { changedFields } from '../../../src/kinds/index.ts';
import { checkMirror, type MirrorOptions, mirrorStatus } from '../../../src/sync/index.ts';
import { crd } from '../apply/fixtures.ts';
import { configMap, object, only, pod, servers, service, test, useServers } from './support.ts';

useServers({ controllerManager: false, kubeletStandIn: false, users: [{ name: 'limited' }] });

const NETWORKING = 'networking.k8s.io/v1';
const brief = ({ type, key, cause }: any) => `${type} ${key.split('/').slice(2).join('/')} ${cause}`;

/** One test installs a custom kind while the others run, which leaves a gap for that kind in every registry. */
const ownEvents = (events: any[]) => events.filter(({ paths }) => !paths?.[0].startsWith('resource/Widget.'));

describe.concurrent('the table of keys', () => {
  test('a node is its info, its status and its subnet, and a heartbeat touches only the status', async ({
    place,
    expect,
  }) => {
    await place.create(object('v1', 'Node', 'worker', { spec: { podCIDR: '10.9.0.0/24' } }));
    await place.mirror({ resources: ['nodes', 'servicecidrs'] });
    expect(await place.value('node/info/worker')).toMatchObject({ kind: 'Node', spec: { podCIDR: '10.9.0.0/24' } });
    expect(await place.value('subnet/worker')).toEqual({ node: 'worker', cidrs: ['10.9.0.0/24'] });
    expect((await place.value('network/kubernetes')).spec.cidrs).toHaveLength(1);
    expect((await place.value(`namespace/${place.ns}`)).status).toEqual({ phase: 'Active' });
    const { uid } = (await place.of('ns').get('kube-system')).metadata;
    expect(await place.value('cluster/default')).toEqual({ uid, version: expect.stringMatching(/^v1\./) });

    const before = await place.now();
    const conditions = [{ type: 'Ready', status: 'True', lastHeartbeatTime: '2030-01-01T00:00:00Z' }];
    await place
      .of('node')
      .patch('worker', { status: { conditions } }, { subresource: 'status', fieldManager: 'kubelet' });
    await expect.poll(() => place.value('node/status/worker')).toMatchObject({ conditions });
    expect(ownEvents(await place.history('', before))).toMatchObject([
      { key: 'node/status/worker', manager: 'kubelet' },
    ]);
    await place.of('node').delete('worker');
    await expect.poll(async () => (await place.registry.list(['node', 'subnet'])).items).toEqual([]);
  });

  test("a Service's slices and a class's addresses are merged, and a restart changes neither", async ({
    place,
    expect,
  }) => {
    const slice = (name: string, ...ips: string[]) =>
      object(
        'discovery.k8s.io/v1',
        'EndpointSlice',
        name,
        { addressType: 'IPv4', endpoints: ips.map((ip) => ({ addresses: [ip] })), ports: [{ port: 80 }] },
        { labels: { 'kubernetes.io/service-name': 'web' } },
      );
    const spec = { ingressClassName: 'edge', defaultBackend: { service: { name: 'web', port: { number: 80 } } } };
    const storage = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await place.create(
      slice('web-1', '10.0.0.2', '10.0.0.1'),
      slice('web-2', '10.0.0.3', '10.0.0.2'),
      object(NETWORKING, 'IngressClass', 'edge', { spec: { controller: 'example.com/edge' } }),
      object(NETWORKING, 'Ingress', 'shop', { spec }),
      object('v1', 'PersistentVolumeClaim', 'data', { spec: storage }),
    );
    const status = { loadBalancer: { ingress: [{ ip: '192.0.2.7' }] } };
    await place.of('ingress').patch('shop', { status }, { subresource: 'status' });
    const options = { resources: ['ingressclasses'], exclude: ['mirror.example'] };
    await place.once(options);
    const addresses = async () =>
      (await place.value(`endpoint/${place.ns}/web`))?.endpoints.flatMap((one: any) => one.addresses);
    expect(await addresses()).toEqual(['10.0.0.1', '10.0.0.2', '10.0.0.3']);
    expect(await place.value('ingress/status/edge')).toEqual({ addresses: [{ ip: '192.0.2.7' }] });
    expect((await place.value('ingress/info/edge')).spec.controller).toBe('example.com/edge');
    expect([await place.paths('route'), await place.paths('volume')]).toEqual([['shop'], ['data']]);

    const before = await place.now();
    await place.mirror(options);
    expect(ownEvents(await place.history('', before))).toEqual([]);
    await place.of('endpointslice').delete('web-1');
    await expect.poll(addresses).toEqual(['10.0.0.2', '10.0.0.3']);
    await place.of('endpointslice').delete('web-2');
    await expect.poll(addresses).toBeUndefined();
    await place.of('ingress').delete('shop');
    await expect.poll(() => place.value('ingress/status/edge')).toEqual({ addresses: [] });
  });

  test('a ConfigMap of 1 MiB of random bytes is mirrored', async ({ place, expect }) => {
    const binaryData = { blob: randomBytes(2 ** 20 - 'blob'.length).toString('base64') };
    await place.mirror(only('configmaps'));
    await place.create(object('v1', 'ConfigMap', 'large', { binaryData }));
    await expect.poll(() => place.paths('config')).toEqual(['large']);
    expect((await place.value(`config/${place.ns}/large`)).binaryData.blob === binaryData.blob).toBe(true);
  });

  test('a custom kind is followed as its CRD comes and goes', async ({ place, expect }) => {
    const options = only('widgets.mirror.example');
    const widgets = async () => (await place.registry.list('resource')).items.map((entry) => entry.key);
    const install = async () => {
      await servers.clients.crd().ensure(crd('mirror.example') as never);
      await place.create(object('mirror.example/v1', 'Widget', 'one', { spec: { size: 1 } }));
      await expect.poll(widgets).toEqual([`resource/Widget.mirror.example/${place.ns}/one`]);
      await expect.poll(() => place.stale()).toEqual([]);
    };
    const uninstall = () => servers.cluster.kubectl(['delete', 'crd', 'widgets.mirror.example']);
    const mirror = place.start(options);
    expect((await mirror.synced).stale).toMatchObject([{ reason: expect.stringContaining('does not serve') }]);
    await install();
    await uninstall();
    await expect.poll(widgets).toEqual([]);
    await expect.poll(() => place.stale()).toEqual(['resource/Widget.mirror.example']);
    await install();

    await mirror.stop();
    await uninstall();
    await place.mirror(options);
    await expect.poll(widgets).toEqual([]);
  });
});

describe.concurrent('secrets', () => {
  const VALUE = 'correct-horse-battery';
  const secret = JSON.stringify(
    object('v1', 'Secret', 'db', { stringData: { password: VALUE } }, { annotations: { team: 'a' } }),
  );
  const stored = (prefix: string) => servers.etcd.etcdctl('get', '--prefix', `${prefix}/`);

  test('values are withheld everywhere, even when the kind is asked for by name', async ({ place, expect }) => {
    const logged: unknown[] = [];
    const log = (...args: unknown[]) => void logged.push(args);
    await place.kubectl(['apply', '-f', '-'], secret);
    await place.mirror({
      ...only('secrets'),
      resources: ['secrets.v1'],
      logger: { debug: log, info: log, warn: log, error: log },
    });
    await place.kubectl(['annotate', 'secret', 'db', `copy=password: ${VALUE}`]);
    await expect.poll(() => place.history('secret')).toHaveLength(2);
    const { data, metadata } = await place.value(`secret/${place.ns}/db`);
    expect([data, metadata.annotations]).toEqual([{ password: '<withheld>' }, { team: 'a' }]);
    const everything = JSON.stringify([
      logged,
      await place.history(''),
      await place.registry.diff('', { from: 1 }),
      await stored(place.prefix),
    ]);
    expect(everything).toContain('password');
    for (const spelling of [VALUE, btoa(VALUE)]) expect(everything).not.toContain(spelling);
  });

  test('values are kept only encrypted, and only when asked', async ({ place, expect }) => {
    const options = { ...only('secrets'), secrets: 'encrypt' } as const;
    await place.kubectl(['apply', '-f', '-'], secret);
    await expect(place.once(options)).rejects.toMatchObject({ code: 'NO_KEY' });
    const registry = await place.connect({ keyring: generateKey(), keeper: false });
    await place.mirror(options, servers.clients, registry);
    expect(await registry.get(key.secret(place.ns, 'db'))).toMatchObject({
      encrypted: true,
      value: { data: { password: btoa(VALUE) } },
    });
    expect(await stored(place.prefix)).not.toContain(btoa(VALUE));
  });

  test('a rotation names its key, also beside another edit and after a restart', async ({ place, expect }) => {
    const path = `secret/${place.ns}/db`;
    const stored = async () => (await place.registry.get<any>(path))?.value;
    await place.kubectl(['create', 'secret', 'generic', 'db', '--from-literal=user=a', '--from-literal=password=b']);
    const first = await place.mirror();
    const before = await stored();
    await place.kubectl([
      'patch',
      'secret',
      'db',
      '-p',
      '{"metadata":{"labels":{"a":"b"}},"stringData":{"password":"c"}}',
    ]);
    await expect
      .poll(async () => changedFields(before, await stored()).map(({ field }) => field))
      .toEqual(['metadata.labels.a', 'data.password']);
    const rotated = await place.registry.get(path);
    await first.stop();
    await place.mirror();
    expect(await place.registry.get(path)).toEqual(rotated);
  });

  test('an annotation that repeats a token from inside a value is withheld', async ({ place, expect }) => {
    const token = 'dummy-token-0123456789';
    const stringData = { config: JSON.stringify({ user: 'builder', password: token }) };
    await place.create(object('v1', 'Secret', 'pull', { stringData }, { annotations: { token, user: 'builder' } }));
    await place.once(only('secrets'));
    expect((await place.value(`secret/${place.ns}/pull`)).metadata.annotations).toEqual({ user: 'builder' });
  });

  test("without the key, the mirror still tells its own records from a user's", async ({ place, expect }) => {
    const keyed = await place.connect({ keyring: generateKey(), keeper: false });
    const create = (name: string) => place.create(object('v1', 'Secret', name, { stringData: { password: VALUE } }));
    await keyed.put(key.secret(place.ns, 'users'), { metadata: { name: 'from-a-user' } }, { encrypt: true });
    await Promise.all(['gone', 'stays', 'users'].map(create));
    await (await place.mirror({ ...only('secrets'), secrets: 'encrypt' }, servers.clients, keyed)).stop();
    const checked = await checkMirror(place.registry, servers.clients);
    expect(checked).toMatchObject({ drift: [], unchecked: [{ name: 'secrets' }] });

    await place.of('secret').delete('gone');
    await place.registry.notes.set(`mirroring/position/secrets/${place.ns}`, { time: new Date().toISOString() });
    expect((await place.once(only('secrets'))).problems).toMatchObject([{ key: `secret/${place.ns}/users` }]);
    expect((await keyed.list('secret')).items).toMatchObject([
      { key: `secret/${place.ns}/stays`, value: { data: { password: '<withheld>' } } },
      { value: { metadata: { name: 'from-a-user' } } },
    ]);
  });
});

describe.concurrent('placement', () => {
  test('a change of home is one revision, an update for the Service that had an alias, and no cut in history', async ({
    place,
    expect,
  }) => {
    await place.create(service('b', { app: 'x' }), service('c', { app: 'x' }), pod('p', { app: 'x' }));
    await place.mirror(only('pods', 'services'));
    const before = await place.now();
    await place.of('service').delete('b');
    await expect.poll(() => place.paths('pod')).toEqual(['c/-/p']);
    const wide = await place.history('pod', before);
    expect(wide.map(brief)).toEqual(['delete b/-/p move', 'create c/-/p move']);
    expect(wide[0].rev).toBe(wide[1].rev);
    expect((await place.history(`pod/${place.ns}/c`, before)).map(brief)).toEqual(['update c/-/p move']);
    expect((await place.history(`pod/${place.ns}/c/-/p`)).map(brief)).toContain('create b/-/p mirror');
  });

  test('a pod under more Services than one transaction holds', async ({ place, expect }) => {
    await Promise.all(Array.from({ length: 130 }, (_, index) => place.create(service(`s${index}`, { app: 'x' }))));
    await place.create(pod('p', { app: 'x' }));
    await place.once(only('pods', 'services'));
    expect((await place.registry.list('pod', { aliases: true })).items).toHaveLength(130);
    expect(await place.paths('pod')).toEqual(['s0/-/p']);
  });

  test.for([1, 2, 3])(
    'after random changes and restarts each Service has what its selector gives (seed %i)',
    async (seed, { place, expect }) => {
      const labels = fc.dictionary(fc.constantFrom('app', 'tier'), fc.constantFrom('x', 'y'), {
        noNullPrototype: true,
      });
      const step = fc.record({
        kind: fc.constantFrom('pod', 'pod', 'service'),
        name: fc.constantFrom('a', 'a-2', 'b', 'c'),
        labels,
        remove: fc.nat(4).map((die) => die === 0),
        toggleMirror: fc.nat(19).map((die) => die === 0),
      });
      const options = only('pods', 'services');
      let mirror: ReturnType<typeof place.start> | undefined = place.start(options);
      for (const { kind, name, labels, remove, toggleMirror } of fc.sample(step, {
        seed,
        numRuns: 120,
        unbiased: true,
      })) {
        const client = place.of(kind);
        const patch = [{ op: 'add', path: kind === 'pod' ? '/metadata/labels' : '/spec/selector', value: labels }];
        if (!(await client.find(name))) await place.create(kind === 'pod' ? pod(name, labels) : service(name, labels));
        else await (remove ? client.delete(name) : client.patch(name, patch, { type: 'json' }));
        if (!toggleMirror) continue;
        await mirror?.stop();
        mirror = mirror ? undefined : await place.mirror(options);
      }
      await mirror?.stop();
      await place.once(options);

      const names = async (selector?: Record<string, string>) =>
        (await place.of('pod').list({ labelSelector: selector })).items.map(({ metadata }) => metadata.name);
      const found = async (rest: string) =>
        (await place.paths('pod', rest)).map((path) => path.split('/').at(-1)!).sort();
      for (const name of ['a', 'a-2', 'b', 'c']) {
        const selector = ((await place.of('service').find(name)) as any)?.spec.selector;
        expect(await found(name)).toEqual(selector ? await names(selector) : []);
      }
      expect(await found('')).toEqual(await names());
      expect((await checkMirror(place.registry, servers.clients)).drift).toEqual([]);
      expect((await place.history('pod')).filter(({ cause }) => cause === 'move').length).toBeGreaterThan(5);
    },
  );
});

describe.concurrent('scope', () => {
  test('a selector limits what is mirrored, while every Service places', async ({ place, expect }) => {
    await place.create(service('web', { app: 'x' }), pod('in', { app: 'x', team: 'a' }), pod('out', { app: 'x' }));
    await place.mirror({ ...only('pods', 'services'), labels: 'team=a' });
    expect([await place.paths('pod'), await place.paths('service')]).toEqual([['web/-/in'], []]);
    await place.of('pod').patch('in', { metadata: { labels: { team: 'b' } } });
    await expect.poll(() => place.paths('pod')).toEqual([]);
  });

  test.for<[string, MirrorOptions]>([
    ['namespace', { namespaces: ['default'] }],
    ['kind', only()],
    ['label', { labels: 'team=a' }],
  ])(
    'narrowing by %s is refused until the user keeps or deletes what it leaves out',
    async ([, narrowing], { place, expect }) => {
      const narrow = { ...only('configmaps'), ...narrowing };
      const path = `config/${place.ns}`;
      await place.create(configMap('left'));
      await place.once(only('configmaps'));
      const refusal = { code: 'REFUSED', outside: { [path]: 1 }, message: expect.stringContaining(`${path} (1)`) };
      await expect(place.once(narrow)).rejects.toMatchObject(refusal);

      const keeping = await place.mirror({ ...narrow, outOfScope: 'keep' });
      for (const selection of ['config', path, `${path}/left`]) {
        expect(await place.registry.list(selection)).toMatchObject({ items: [{}], stale: [{ collection: path }] });
      }
      await keeping.stop();
      await expect(place.once(narrow)).rejects.toMatchObject(refusal);

      await place.mirror({ ...narrow, outOfScope: 'delete' });
      expect(await place.registry.list(path)).toMatchObject({ items: [], stale: [] });
      expect((await place.history(`${path}/left`)).at(-1)).toMatchObject({
        type: 'delete',
        reason: "outside the mirror's scope",
      });
    },
  );

  test.for<[string, MirrorOptions]>([
    ['namespace', { namespaces: ['default'] }],
    ['label', { labels: 'team=a' }],
  ])(
    'widening again by %s leaves a gap from when the kept records turned stale',
    async ([, narrowing], { place, expect }) => {
      await place.create(configMap('left'));
      await place.once(only('configmaps'));
      await place.of('cm').patch('left', { data: { colour: 'blue' } });
      const changed = new Date().toISOString();
      await place.once({ ...only('configmaps'), ...narrowing, outOfScope: 'keep' });
      await place.mirror({ ...only('configmaps'), outOfScope: 'delete' });
      const [, update, gap] = await place.history(`config/${place.ns}`);
      expect([update.inferred, update.interval.from < changed, gap.from < changed]).toEqual([true, true, true]);
    },
  );

  test('a transform shapes and filters values without changing keys, and its failure is reported', async ({
    place,
    expect,
  }) => {
    const transform = (one: any) => {
      if (one.metadata.labels?.fail) throw new Error('no good');
      if (one.metadata.labels?.invalid) return { ...one, status: { phase: 5 } };
      return one.metadata.name === 'hidden'
        ? undefined
        : ({ kind: one.kind, metadata: { creationTimestamp: new Date(0) } } as any);
    };
    const relabel = (labels: object) => place.of('pod').patch('p', { metadata: { labels } });
    const problems = async () => (await mirrorStatus(place.registry))?.problems.map(({ message }) => message);
    await place.create(service('web', { app: 'x' }), pod('p', { app: 'x' }), pod('hidden'));
    await place.mirror({ ...only('pods', 'services'), transform });
    expect(await place.paths('pod')).toEqual(['web/-/p']);
    expect(Object.keys(await place.value(`pod/${place.ns}/web/-/p`))).toEqual(['kind', 'metadata']);

    await relabel({ fail: 'yes' });
    await expect.poll(problems).toEqual([expect.stringContaining('no good')]);
    expect(await place.stale()).toEqual(['pod']);
    await relabel({ fail: null, invalid: 'yes' });
    await expect.poll(problems).toEqual([expect.stringContaining('status.phase')]);
    await relabel({ invalid: null });
    await expect.poll(problems).toEqual([]);
    await expect.poll(() => place.stale()).toEqual([]);
    const gap = { type: 'gap', paths: [`pod/${place.ns}`], reason: expect.stringContaining('could not store') };
    expect(await place.history('pod')).toMatchObject([{ type: 'create' }, gap, gap]);
  });

  test('an object that no key or value can hold is reported, and stops no other', async ({ place, expect }) => {
    const long = 'x'.repeat(3000);
    const role = (name: string) => object('rbac.authorization.k8s.io/v1', 'Role', name);
    const owner = { apiVersion: 'batch/v1', kind: 'Job', name: long, uid: 'a', controller: true };
    const annotations = { 'kubernetes.io/ingress.class': '語'.repeat(250) };
    const spec = { defaultBackend: { service: { name: 'web', port: { number: 80 } } } };
    await place.create(pod('p', {}, { ownerReferences: [owner] }), role('short'), role(long), role(':'.repeat(2040)));
    await place.create(object(NETWORKING, 'Ingress', 'in', { spec }, { annotations }));
    const deep = `{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{"name":"deep"},"revision":1,"data":${'{"a":'.repeat(9000)}1${'}'.repeat(9000)}}`;
    const path = `/apis/apps/v1/namespaces/${place.ns}/controllerrevisions`;
    await servers.clients.httpClient().request({ method: 'POST', path, body: Buffer.from(deep) });

    await place.mirror(only('pods', 'ingresses', 'roles', 'controllerrevisions'));
    const roles = 'resource/Role.rbac.authorization.k8s.io';
    const stored = await Promise.all(['pod', 'route', roles].map((root) => place.paths(root)));
    expect(stored).toEqual([['-/-/p'], ['in'], ['short']]);
    expect(await place.stale()).toEqual(['resource/ControllerRevision.apps', roles]);
    const problems = (await mirrorStatus(place.registry))!.problems.map(({ message }) => message);
    expect(problems.filter((message) => message.includes('A path may have 2048 bytes'))).toHaveLength(2);
    expect(problems).toContainEqual(expect.stringContaining('nested too deeply'));
    expect((await checkMirror(place.registry, servers.clients)).unchecked).toHaveLength(3);

    await place.kubectl(['delete', 'roles,controllerrevisions', '--all', '--wait=false']);
    await expect.poll(() => place.stale()).toEqual([]);
  });

  test.for(['deploy', 'deployments.v1.apps'])(
    '%s cannot be both asked for and excluded',
    async (typed, { place, expect }) => {
      await expect(place.once({ resources: [typed], exclude: ['deployments'] })).rejects.toMatchObject({
        code: 'INVALID',
        message: expect.stringContaining('both'),
      });
    },
  );

  test('a forbidden kind is reported while the rest go on, and is mirrored once it is allowed', async ({
    place,
    expect,
  }) => {
    const allow = async (name: string, resources: string) => {
      await servers.cluster.kubectl([
        'create',
        'clusterrole',
        name,
        '--verb=get,list,watch',
        `--resource=${resources}`,
      ]);
      await servers.cluster.kubectl(['create', 'clusterrolebinding', name, `--clusterrole=${name}`, '--user=limited']);
    };
    const clients = await place.clients({ token: servers.cluster.users.limited!.token });
    await allow('some', 'namespaces,pods,services');
    await expect.poll(() => clients.dynamic().resource('ns').get('default')).toBeDefined();
    await place.create(pod('p'), configMap('c'));
    const { stale } = await place.start(only('pods', 'configmaps'), clients).synced;
    expect(stale).toMatchObject([{ collection: 'config', reason: expect.stringContaining('forbidden') }]);
    expect(await place.registry.list('pod')).toMatchObject({ items: [{}], stale: [] });
    expect(await place.registry.list('config')).toMatchObject({ items: [], stale });
    expect(await checkMirror(place.registry, clients)).toMatchObject({
      drift: [],
      unchecked: [{ name: `configmaps/${place.ns}` }],
    });
    await allow('more', 'configmaps');
    await expect.poll(() => place.registry.list('config')).toMatchObject({ items: [{}], stale: [] });
  });
});

describe.concurrent('other writers', () => {
  test("a user's record is left alone, and reported while it is in the way", async ({ place, expect }) => {
    const [mine, contested] = [key.config(place.ns, 'mine'), key.config(place.ns, 'contested')];
    for (const one of [mine, contested]) await place.registry.put(one, { metadata: { name: 'from-a-user' } });
    await place.create(configMap('contested'), configMap('free'));
    const { problems } = await place.start(only('configmaps')).synced;
    expect(problems).toMatchObject([{ key: contested.path }]);
    expect((await mirrorStatus(place.registry))?.problems).toEqual(problems);
    expect((await checkMirror(place.registry, servers.clients)).drift).toMatchObject([
      { key: contested.path, type: 'blocked' },
    ]);
    expect(await place.value(contested.path)).toEqual({ metadata: { name: 'from-a-user' } });
    await expect(place.registry.delete(key.config(place.ns, 'free'))).rejects.toMatchObject({ code: 'FORBIDDEN' });

    await place.registry.delete(contested);
    await expect
      .poll(() => place.registry.get(contested))
      .toMatchObject({ owner: 'mirror', value: { data: { colour: 'red' } } });
    await expect.poll(async () => (await mirrorStatus(place.registry))?.problems).toEqual([]);
    expect(await place.paths('config')).toEqual(['contested', 'free', 'mine']);
  });

  test.for(['running', 'stopped'])(
    'what etcdctl does while the mirror is %s is mended',
    async (state, { place, expect }) => {
      const etcdctl = (...args: string[]) => servers.etcd.etcdctl(...args);
      const names = ['bare', 'deleted', 'edited', 'garbled'];
      await place.create(...names.map((name) => configMap(name)));
      const mirror = await place.mirror(only('configmaps'));
      const contents = async () =>
        (await place.registry.list('config')).items.map(({ key, value, owner }) => ({ key, value, owner }));
      const right = await contents();
      if (state === 'stopped') await mirror.stop();

      const keys = (await etcdctl('get', '--prefix', '--keys-only', `${place.prefix}/`)).split('\n');
      const [bare, deleted, edited, garbled] = names.map((name) =>
        keys.find((one) => one.endsWith(`config/${place.ns}/${name}`))!,
      );
      const envelope = (await etcdctl('get', '--print-value-only', edited!)).trim();
      await etcdctl('put', bare!, '{"metadata":{"name":"bare"}}');
      await etcdctl('del', deleted!);
      await etcdctl('put', edited!, envelope.replace('"red"', '"green"'));
      await etcdctl('put', garbled!, 'not JSON');
      await etcdctl('put', edited!.replace(/edited$/, 'invented'), envelope);
      if (state === 'stopped') {
        const { drift } = await checkMirror(place.registry, servers.clients);
        expect(drift.map(({ type }) => type)).toEqual(['different', 'missing', 'different', 'different', 'extra']);
        await place.once(only('configmaps'));
      }
      await expect.poll(contents).toEqual(right);
    },
  );
});
