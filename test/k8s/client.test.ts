import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { type AddressInfo, connect, createServer as createTcpServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CoreV1Api, NetworkingV1Api } from '@kubernetes/client-node';
import {
  createClientSet,
  createWaiter,
  type ListWatchEvent,
  type ResourceClient,
  type ListWatchOptions,
  UnknownResourceError,
} from 'annals/k8s';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { installed } from '../gateway/support.ts';
import { startProxy } from '../support/proxy.ts';
import { configMap, failure, times, useCluster } from './support.ts';

const folder = await mkdtemp(join(tmpdir(), 'annals-k8s-'));
afterAll(() => rm(folder, { recursive: true }));
const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=holder/O=system:masters -keyout user.key -out user.crt';
const hasCertificate = installed('openssl') !== undefined;
if (hasCertificate) execFileSync('openssl', request.split(' '), { cwd: folder, stdio: 'pipe' });
const cluster = useCluster({ apiServerArgs: hasCertificate ? [`--client-ca-file=${join(folder, 'user.crt')}`] : [] });

const connectWith = (settings: object) => {
  const { server, ca, token } = cluster.plane;
  return createClientSet({ restConfig: { server, ca, token, ...settings } });
};

/** Folds a list-then-watch loop into the names that exist, as a consumer would. */
function follow(resource: ResourceClient, options: ListWatchOptions = {}) {
  const stop = new AbortController();
  const events: ListWatchEvent[] = [];
  const names = new Set<string>();
  const running = (async () => {
    for await (const event of resource.listWatch({ ...options, signal: stop.signal })) {
      events.push(event);
      if (event.type === 'listing') names.clear();
      if (event.type === 'page') for (const item of event.items) names.add(item.metadata.name);
      if ('object' in event) names[event.type === 'deleted' ? 'delete' : 'add'](event.object.metadata.name);
    }
  })();
  const ended = failure(running);
  const count = (type: string) => events.filter((event) => event.type === type).length;
  return { events, names, count, ended, [Symbol.dispose]: () => stop.abort() };
}

describe('the client set', () => {
  test('a NetworkPolicy keeps `from`, through the dynamic client and the typed one', async () => {
    const policies = await cluster.fresh('netpol');
    const ingress = [{ from: [{ podSelector: { matchLabels: { default: 'x' } } }] }];
    const policy = (name: string) => ({
      apiVersion: 'networking.k8s.io/v1',
      kind: 'NetworkPolicy',
      metadata: { name },
      spec: { podSelector: {}, ingress },
    });
    await policies.create(policy('dynamic'));
    const typed = await cluster.clients.kubernetes(NetworkingV1Api);
    await typed.createNamespacedNetworkPolicy({ namespace: policies.namespace!, body: policy('typed') as any });
    expect((await policies.list()).items.map(({ kind, spec }) => [kind, spec.ingress])).toEqual(
      times(2, () => ['NetworkPolicy', ingress]),
    );
  });

  test('kinds resolve as kubectl users type them, and a retired version names its successor', async () => {
    const mapper = cluster.clients.restMapper();
    for (const typed of ['deploy', 'Deployment', 'deployments', 'deployment.apps', 'deployments.v1.apps']) {
      expect(await mapper.resolve(typed)).toMatchObject({
        group: 'apps',
        version: 'v1',
        kind: 'Deployment',
        namespaced: true,
      });
    }
    await expect(mapper.resolve('deploymnt')).rejects.toThrow(UnknownResourceError);
    await expect(mapper.resolve({ apiVersion: 'policy/v1beta1', kind: 'PodDisruptionBudget' })).rejects.toThrow(
      'Use policy/v1 instead',
    );
  });

  test('impersonation of a user and of groups is held to RBAC, and keeps a replaced mapper', async () => {
    const maps = await cluster.fresh();
    const namespace = maps.namespace!;
    await cluster.plane.kubectl(['-n', namespace, 'create', 'role', 'r', '--verb=list', '--resource=configmaps']);
    await cluster.plane.kubectl(['-n', namespace, 'create', 'rolebinding', 'r', '--role=r', '--group=läsare']);
    using clients = await connectWith({});
    const real = clients.restMapper();
    clients.setRESTMapper({ resolve: () => real.resolve('cm'), all: () => real.all(), reset() {} });
    const reader = clients.withImpersonation({ user: 'u', groups: ['other', 'läsare'] });
    await expect.poll(() => reader.dynamic().resource('anything', namespace).list()).toMatchObject({ items: [] });
    const stranger = clients.withImpersonation('u');
    await expect(stranger.dynamic().resource('cm', namespace).list()).rejects.toMatchObject({ code: 'FORBIDDEN' });
    await expect((await stranger.kubernetes(CoreV1Api)).listNamespacedConfigMap({ namespace })).rejects.toMatchObject({
      code: 403,
    });
    expect(() => clients.withImpersonation('')).toThrow('Cannot impersonate');
    clients.restConfig().server = 'changed';
    expect(clients.restConfig()).toMatchObject({ server: cluster.plane.server });
  });

  test('an exec plugin runs once for many concurrent requests', async () => {
    const log = join(folder, 'runs');
    const script = `fs.appendFileSync(process.env.LOG, JSON.parse(process.env.KUBERNETES_EXEC_INFO).kind); console.log(JSON.stringify({ status: { token: process.env.TOKEN } }))`;
    const env = [
      { name: 'LOG', value: log },
      { name: 'TOKEN', value: cluster.plane.token },
    ];
    using clients = await connectWith({
      token: undefined,
      exec: { command: process.execPath, args: ['-e', script], env },
    });
    await Promise.all(times(10, () => clients.dynamic().resource('ns').list()));
    await clients.dynamic().resource('ns').list();
    expect(await readFile(log, 'utf8')).toBe('ExecCredential');
  });

  test('a plugin that waits for a login is blamed for the timeout', async () => {
    const exec = { command: process.execPath, args: ['-e', 'setTimeout(() => {}, 60_000)'] };
    using clients = await connectWith({ token: undefined, exec });
    await expect(clients.httpClient().request({ path: '/version', timeout: 50 })).rejects.toMatchObject({
      code: 'TIMEOUT',
      message: expect.stringContaining('credential plugin'),
    });
  });

  test("a pod's rotated token is picked up", async ({ onTestFinished }) => {
    onTestFinished(() => void vi.unstubAllEnvs());
    const { hostname, port } = new URL(cluster.plane.server);
    vi.stubEnv('KUBERNETES_SERVICE_HOST', hostname).stubEnv('KUBERNETES_SERVICE_PORT', port);
    await writeFile(join(folder, 'ca.crt'), cluster.plane.ca);
    await writeFile(join(folder, 'token'), 'expired');
    using clients = await createClientSet({ inCluster: { directory: folder } });
    const read = () => clients.httpClient().request({ path: '/api/v1/namespaces' });
    await expect(read()).rejects.toMatchObject({ code: 'FORBIDDEN', statusCode: 401 });
    await writeFile(join(folder, 'token'), `${cluster.plane.token}\n`);
    expect((await read()).status).toBe(200);
  });

  test('requests through an HTTP proxy share one tunnel, and may be compressed', async ({ onTestFinished }) => {
    const { hostname, port, host } = new URL(cluster.plane.server);
    const tunnels: unknown[] = [];
    const proxy = createServer().on('connect', (request, socket) => {
      tunnels.push(request.url);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      socket
        .on('error', () => {})
        .pipe(connect(Number(port), hostname).on('error', () => {}))
        .pipe(socket);
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void proxy.close());
    const maps = await cluster.fresh();
    await maps.create(configMap('big', { text: 'é'.repeat(200_000) }));
    using clients = await connectWith({
      proxyUrl: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`,
      compression: true,
    });
    for (let round = 0; round < 3; round++) {
      const { headers, text } = await clients
        .httpClient()
        .send({ path: `/api/v1/namespaces/${maps.namespace}/configmaps` });
      expect([headers['content-encoding'], JSON.parse(text).items[0].data.text.length]).toEqual(['gzip', 200_000]);
    }
    expect(tunnels).toEqual([host]);
  });

  test('requests go through a SOCKS proxy, on one connection', async ({ onTestFinished }) => {
    const { hostname, port } = new URL(cluster.plane.server);
    let connections = 0;
    const proxy = createTcpServer((socket) => {
      connections++;
      socket
        .on('error', () => {})
        .once('data', () => {
          socket.write(Buffer.from([5, 0]));
          socket.once('data', () => {
            socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
            socket.pipe(connect(Number(port), hostname).on('error', () => {})).pipe(socket);
          });
        });
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void proxy.close());
    using clients = await connectWith({ proxyUrl: `socks5://127.0.0.1:${(proxy.address() as AddressInfo).port}` });
    const core = await clients.kubernetes(CoreV1Api);
    for (const name of ['default', 'kube-system'])
      expect((await core.readNamespace({ name })).metadata?.name).toBe(name);
    expect(connections).toBe(1);
  });

  test('an older auth-provider is served by the library', async () => {
    const config = { 'access-token': cluster.plane.token };
    using clients = await connectWith({ token: undefined, authProvider: { name: 'gcp', config } });
    expect((await clients.dynamic().resource('ns').get('default')).metadata.name).toBe('default');
  });

  test.skipIf(!hasCertificate)("a kubeconfig's client certificate identifies its user", async () => {
    const base64 = (pem: string | Buffer) => Buffer.from(pem).toString('base64');
    const user = {
      'client-certificate': 'user.crt',
      'client-key-data': base64(await readFile(join(folder, 'user.key'))),
    };
    const settings = {
      clusters: [
        {
          name: 'c',
          cluster: { server: cluster.plane.server, 'certificate-authority-data': base64(cluster.plane.ca) },
        },
      ],
      users: [{ name: 'u', user }],
      contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
    };
    await writeFile(join(folder, 'kubeconfig'), JSON.stringify(settings));
    using clients = await createClientSet({ kubeconfig: join(folder, 'kubeconfig'), context: 'x' });
    const review = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview', metadata: {} };
    expect(await clients.dynamic().resourceOf(review).create(review)).toMatchObject({
      status: { userInfo: { username: 'holder' } },
    });
  });

  test('an untrusted certificate is refused', async () => {
    using clients = await connectWith({ ca: undefined });
    await expect(clients.httpClient().send({ path: '/version' })).rejects.toThrow('Check the certificates');
  });
});

describe('the dynamic client', () => {
  test('patches of each type, dry runs, warnings and delete preconditions', async () => {
    const maps = await cluster.fresh();
    const warnings: string[] = [];
    await maps.create({ ...configMap('a'), typo: 1 }, { dryRun: true, onWarning: (warning) => warnings.push(warning) });
    expect([warnings, await maps.find('a')]).toEqual([['unknown field "typo"'], undefined]);
    const { metadata } = await maps.create(configMap('a', { gone: '0' }));
    await maps.patch('a', { data: { gone: null, merge: '1' } });
    await maps.patch('a', [{ op: 'add', path: '/data/json', value: '2' }], { type: 'json' });
    expect((await maps.patch('a', { data: { strategic: '3' } }, { type: 'strategic' })).data).toEqual({
      merge: '1',
      json: '2',
      strategic: '3',
    });
    await expect(maps.delete('a', { preconditions: { uid: 'other' } })).rejects.toMatchObject({ code: 'CONFLICT' });
    for (const name of ['', '..', 'a/status'])
      await expect(maps.delete(name)).rejects.toMatchObject({ code: 'INVALID' });
    await maps.delete('a', { dryRun: true });
    await maps.delete('a', { preconditions: { uid: metadata.uid } });
    await expect(maps.get('a')).rejects.toMatchObject({ code: 'NOT_FOUND' });
  });

  test('server-side apply reports creation, conflicts and unknown fields', async () => {
    const maps = await cluster.fresh();
    expect((await maps.apply(configMap('a', { k: '1' }), { fieldManager: 'first' })).created).toBe(true);
    await expect(maps.apply(configMap('a', { k: '2' }))).rejects.toMatchObject({
      code: 'CONFLICT',
      causes: [{ field: '.data.k' }],
    });
    expect(await maps.apply(configMap('a', { k: '2' }), { force: true })).toMatchObject({
      created: false,
      object: { data: { k: '2' } },
    });
    await expect(maps.apply({ ...configMap('a'), typo: 1 })).rejects.toMatchObject({ code: 'INVALID' });
  });
});

describe('list, then watch', () => {
  test('pages come between markers, and a saved position resumes without a list', async () => {
    const maps = await cluster.fresh();
    for (const name of 'abcde') await maps.create(configMap(name));
    using first = follow(maps, { pageSize: 2 });
    await expect
      .poll(() => first.events.slice(0, 6).map(({ type }) => type))
      .toEqual(['listing', 'page', 'page', 'page', 'listed', 'watching']);
    await maps.create(configMap('f'));
    await maps.delete('a');
    using resumed = follow(maps, { resourceVersion: (first.events[4] as any).resourceVersion });
    await expect
      .poll(() =>
        resumed.events
          .map(({ type }) => type)
          .filter((type) => type !== 'bookmark')
          .slice(0, 3),
      )
      .toEqual(['watching', 'added', 'deleted']);
  });

  test('a position from the future, as after a restore, leads to a list', async () => {
    using loop = follow(await cluster.fresh(), { resourceVersion: '999999999' });
    await expect.poll(() => loop.events[0]).toEqual({ type: 'listing', reason: 'rewound' });
  });

  test('a silent connection is noticed five times over, with no storm and one watch left', async () => {
    const maps = await cluster.fresh();
    await using proxy = await startProxy(cluster.plane.server);
    using clients = await connectWith({ server: proxy.endpoint });
    using loop = follow(clients.dynamic().resource(await maps.mapping(), maps.namespace), { silenceTimeout: 2000 });
    await expect.poll(() => loop.count('watching')).toBeGreaterThan(0);
    for (let round = 0; round < 5; round++) {
      const before = loop.count('interrupted');
      proxy.stall();
      await maps.create(configMap(`during-${round}`));
      await expect.poll(() => loop.count('interrupted')).toBeGreaterThan(before);
      expect(loop.events.findLast(({ type }) => type === 'interrupted')).toMatchObject({
        error: { message: expect.stringContaining('sent nothing for 2 s') },
      });
      proxy.resume();
      await expect.poll(() => loop.names.size).toBe(round + 1);
    }
    expect([loop.count('added'), loop.count('listed')]).toEqual([5, 1]);
    // The watch, and the idle connection that checked its position.
    await expect.poll(() => proxy.openConnections).toBeLessThanOrEqual(2);
    expect(proxy.totalConnections).toBeLessThanOrEqual(2 + 2 * loop.count('interrupted'));
    expect(loop.count('interrupted')).toBeLessThan(15);
    clients.close();
    expect(await loop.ended).toMatchObject({ code: 'CLOSED' });
    await expect.poll(() => proxy.openConnections).toBe(0);
  });

  test('a wait outlasts an outage, and sees what happened during it', async () => {
    const maps = await cluster.fresh();
    const resources = await Promise.all(times(12, (index) => maps.create(configMap(`m${index}`))));
    await using proxy = await startProxy(cluster.plane.server);
    using clients = await connectWith({ server: proxy.endpoint });
    let seen = 0;
    const waiting = createWaiter(clients).wait({ resources, onProgress: () => seen++ });
    await expect.poll(() => seen).toBe(12);
    proxy.refuse();
    proxy.cut();
    await Promise.all(resources.map(({ metadata }) => maps.delete(metadata.name)));
    proxy.resume();
    expect((await waiting).map(({ state }) => state)).toEqual(times(12, () => 'met'));
  });

  test('after a restart of the API server, an expired position leads to a list and a live loop carries on', async () => {
    const maps = await cluster.fresh();
    const { resourceVersion } = (await maps.create(configMap('a'))).metadata;
    await maps.delete('a');
    using live = follow(maps, { backoff: { max: 500 } });
    await expect.poll(() => live.count('watching')).toBeGreaterThan(0);
    await cluster.plane.killApiServer();
    await cluster.plane.startApiServer();
    await maps.create(configMap('b'));
    using late = follow(maps, { resourceVersion });
    await expect.poll(() => [[...live.names], [...late.names]]).toEqual([['b'], ['b']]);
    expect(late.events).toContainEqual({ type: 'listing', reason: 'expired' });
  });
});
