import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { operations } from '../../src/gateway/api/router.ts';
import { workloadSegment } from '../../src/kinds/index.ts';
import { caller } from '../gateway/support.ts';
import { start } from '../support/cli.ts';
import { binding, configMap, grant, group, object, rule, startCluster, user } from './cluster.ts';
import { probesOf } from './every-route.ts';
import { bearer } from './provider.ts';

let cluster: Awaited<ReturnType<typeof startCluster>>;
beforeAll(async () => void (cluster = await startCluster()));
afterAll(() => cluster?.stop());

/** The marks of what ada may not see: names and values, another namespace, a Secret's value, a node, and a kind. */
const HIDDEN = /hidden|bank|aGlkZGVu|node\/info\/stand-in|"ClusterRole"/g;
const json = { 'content-type': 'application/json' };

test(
  'no route shows a limited user any trace of what lies outside their rights',
  { timeout: 240_000 },
  async ({ expect }) => {
    const { as } = await cluster.serve();
    const [ada, root] = await Promise.all([as('ada'), as('root')]);
    const probes = probesOf(cluster.earlier);
    expect(Object.keys(probes).sort()).toEqual(operations.map(({ id }) => id).sort());

    for (const { id, method } of operations) {
      expect(probes[id].length, id).toBeGreaterThan(0);
      for (const { path, status = 200, own = '', isHarmless, body, base = '' } of probes[id]) {
        const init = { method, ...(body !== undefined && { body: JSON.stringify(body), headers: json }) };
        const label = `${method} ${path} ${init.body ?? ''}`;
        const answer = await ada.call(`${base}/v1/${path}`, init);
        expect.soft(answer.status, `${label}: ${answer.raw.slice(0, 300)}`).toBe(status);
        expect.soft(answer.raw, label).toContain(own);
        // A refusal may repeat what was asked for.
        const isEchoed = (mark: string) => status !== 200 && path.includes(mark);
        expect
          .soft(
            (answer.raw.match(HIDDEN) ?? []).filter((mark) => !isEchoed(mark)),
            label,
          )
          .toEqual([]);
        // The same request must find something hidden for a user who may see it, or the test would prove nothing.
        const whole = await root.call(`${base}/v1/${path}`, init);
        if (!isHarmless)
          expect.soft(whole.raw, `${label} as root`).toMatch(status === 200 ? HIDDEN : /^(?!.*FORBIDDEN)/);
        const elsewhere = await ada.call(`/clusters/hidden-cluster/v1/${path}`, init);
        expect.soft([elsewhere.status, elsewhere.body.field], label).toEqual([403, 'cluster']);
      }
    }
    expect((await ada.call('/metrics')).raw.match(/^\w.*/gm)).toEqual(['annals_gateway_live{cluster="main"} 1']);
    expect((await root.call('/metrics')).raw).toContain('hidden-cluster');
  },
);

test('the counts of changes are those of the history that the user may see', async () => {
  const ada = await (await cluster.serve()).as('ada');
  const { items } = (await ada.call('/v1/history/config')).body;
  const { buckets } = (await ada.call('/v1/activity/config?since=30m')).body;
  const counted = buckets.reduce((sum, bucket) => sum + bucket.create + bucket.update + bucket.delete, 0);
  expect(items.flatMap(({ key }) => key ?? []).sort()).toEqual([
    'config/shop/kube-root-ca.crt',
    'config/shop/settings',
  ]);
  expect(counted).toBe(2);
});

test('a person sees a kind in a namespace exactly when kubectl auth can-i list says yes', async ({ expect }) => {
  await cluster.apply(
    binding('bank/viewers', 'ClusterRole:view', group('oidc:auditors')),
    grant('nodes', group('oidc:auditors'), rule('', 'nodes'), rule('batch', 'jobs')),
    grant('shop/odd', user('bob'), rule('apps', '*'), rule('*', 'secrets', '*'), rule('', 'nodes')),
    grant(
      'shop/not-list',
      user('bob'),
      rule('', 'pods', 'get watch'),
      rule('', 'pods/log'),
      rule('batch', 'configmaps'),
    ),
    grant('shop/by-name', user('bob'), rule('', 'configmaps', 'list', { resourceNames: ['settings'] })),
    binding('shop/lost-role', 'Role:absent', user('bob')),
    binding('shop/no-prefix', 'ClusterRole:admin', group('auditors')),
    binding('shop/same-name', 'ClusterRole:admin', group('oidc:bob@example.com')),
  );
  const bob = await (await cluster.serve()).as('bob', 'auditors');
  const asBob = ['--as', 'oidc:bob@example.com', '--as-group', 'oidc:auditors'];
  const paths = (namespace: string) => ({
    pods: `pod/${namespace}/-/-/any`,
    configmaps: `config/${namespace}/any`,
    secrets: `secret/${namespace}/any`,
    'statefulsets.apps': `deployment/${namespace}/-/${workloadSegment('StatefulSet', 'any')}`,
    'jobs.batch': `deployment/${namespace}/-/${workloadSegment('Job', 'any')}`,
    'cronjobs.batch': `deployment/${namespace}/-/${workloadSegment('CronJob', 'any')}`,
    'replicasets.apps': `resource/ReplicaSet.apps/${namespace}/any`,
    'roles.rbac.authorization.k8s.io': `resource/Role.rbac.authorization.k8s.io/${namespace}/any`,
  });
  const questions = [
    ...['shop', 'bank'].flatMap((name) => Object.entries(paths(name)).map((pair) => [...pair, `--namespace=${name}`])),
    ['jobs.batch', paths('default')['jobs.batch'], '--namespace=default'],
    ['nodes', 'node/status/any', '--all-namespaces'],
    ['persistentvolumes', 'resource/PersistentVolume/-/any', '--all-namespaces'],
  ];
  const [kubectl, gateway] = [{}, {}];
  for (const [resource, path, where] of questions) {
    // kubectl exits 1 for "no".
    const said = await cluster.plane.kubectl(['auth', 'can-i', 'list', resource, where, ...asBob]).catch(() => 'no');
    kubectl[path] = said.trim();
    gateway[path] = { 404: 'yes', 403: 'no' }[(await bob.call(`/v1/kv/${path}`)).status];
  }
  expect(gateway).toEqual(kubectl);
  expect(Object.values(kubectl).filter((said) => said === 'yes')).toHaveLength(12);
});

test("a credential needs the right to list that namespace's Secrets, and the past needs it cluster-wide", async () => {
  await cluster.apply(
    grant('everywhere', user('cy'), rule('apps', 'deployments'), rule('', 'configmaps')),
    grant('shop/secrets', user('cy'), rule('', 'secrets')),
  );
  const { as } = await cluster.serve();
  const [cy, root] = await Promise.all([as('cy'), as('root')]);
  const text = async (path: string, who = cy, headers = {}) => (await who.call(`/v1/${path}`, { headers })).raw;
  expect(await text('kv/deployment/shop/web/web')).toContain('hidden-password');
  expect(await text('kv/secret/shop/login')).toContain(btoa('hidden-next'));
  expect(await text('list/deployment/bank')).toMatch(/DB_PASSWORD","value":"<encrypted:/);
  expect(await text('list', cy, { 'annals-secrets': 'hide' })).not.toMatch(/hidden-password|aGlkZGVu/);

  expect(await text('history/config')).toMatch(/hidden-gone[^]*hidden-old/);
  const history = await text('history/deployment/shop');
  expect([history.includes('hidden-earlier:1'), history.includes('old-token')]).toEqual([true, false]);
  expect(await text('history/deployment/shop', root)).toContain('old-token');
});

test("users' own collections are resources of collections.annals, and writes carry the person's name", async () => {
  const { as } = await cluster.serve();
  const [ada, root] = await Promise.all([as('ada'), as('root')]);
  const put = { method: 'PUT', body: '{"metadata":{"name":"a"}}', headers: json };
  expect((await ada.call('/v1/kv/flag/shop/new', put)).body.actor).toBe('ada@example.com');
  expect((await ada.call('/v1/kv/flag/shop/new', { method: 'DELETE' })).body.detail).toContain('may not delete');
  expect((await root.call('/v1/kv/flag/shop/new', { method: 'DELETE' })).status).toBe(200);
  expect((await root.call('/v1/kv/config/shop/by-hand', put)).status).toBe(403);

  const apiServers = { main: cluster.apiServer };
  const readOnly = await cluster.serve({
    clusters: { main: cluster.registry },
    kubernetes: { apiServers, authorize: true },
  });
  expect((await (await readOnly.as('root')).call('/v1/kv/flag/shop/new', put)).body.detail).toContain('--write');
});

test("the provider's system: groups count for nothing, even with no prefix", async () => {
  await cluster.apply(grant('shop/plain', group('plain'), rule('', 'pods')));
  const oidc = { issuer: cluster.provider.issuer, clientId: 'annals', groupsPrefix: '' };
  const { as } = await cluster.serve({ oidc });
  expect((await (await as('eve', 'system:masters', 'plain')).call('/v1/status')).body.caller.paths).toEqual([
    'pod/shop',
  ]);
  expect(await (await as('eve', 'system:masters')).call('/v1/list')).toMatchObject({
    status: 403,
    body: { detail: expect.stringContaining('the user oidc:eve@example.com, in the groups system:authenticated,') },
  });
});

test(
  "annals serve takes a service account's token, and by default ends its stream within a minute",
  { timeout: 180_000 },
  async () => {
    const account = { kind: 'ServiceAccount', name: 'reporter' };
    await cluster.apply(
      object('v1', 'ServiceAccount', 'shop/reporter'),
      grant('shop/reporter', account, rule('', 'configmaps')),
      grant('scraper', { ...account, namespace: 'shop' }, { nonResourceURLs: ['/metrics'], verbs: ['get'] }),
    );
    const target = ['--endpoints', cluster.etcd.endpoints.join(), '--kubeconfig', cluster.plane.kubeconfig];
    const child = await start(['serve', ...target, '--listen', '127.0.0.1:0', '--authorize', 'kubernetes']);
    onTestFinished(() => child[Symbol.asyncDispose]());
    const [url] = /http:\S+(?=\/ )/.exec(await child.waitForLine('Serving'))!;
    const withToken = async (...flags: string[]) =>
      caller(
        url,
        bearer((await cluster.plane.kubectl(['-n', 'shop', 'create', 'token', 'reporter', ...flags])).trim()),
      );

    const [reporter, narrow, foreign] = await Promise.all(
      [[], ['--audience=annals'], ['--audience=vault']].map((flags) => withToken(...flags)),
    );
    const shown = { name: 'system:serviceaccount:shop:reporter', paths: ['config/shop'] };
    for (const { call } of [reporter, narrow]) expect((await call('/v1/status')).body.caller).toMatchObject(shown);
    expect(await foreign.call('/v1/status')).toMatchObject({ status: 401, raw: expect.stringContaining('audiences') });
    expect((await caller(url, bearer(cluster.plane.token)).call('/v1/status')).status).toBe(401);
    expect((await reporter.call('/metrics')).raw).toContain('annals_gateway_requests_total');

    const watch = await reporter.stream('/v1/watch/config');
    await cluster.apply(configMap('shop/fresh', 'blue'));
    expect(await watch.events(1)).toMatchObject([{ key: 'config/shop/fresh' }]);
    await cluster.plane.kubectl(['-n', 'shop', 'delete', 'rolebinding', 'reporter']);
    let hasEnded = false;
    void watch.ended.then(() => (hasEnded = true));
    await expect.poll(() => hasEnded, { timeout: 60_000 }).toBe(true);
    expect((await reporter.call('/v1/watch/config')).status).toBe(403);
  },
);

test("a service account's token is shown only to the cluster that it is sent to, and ends with the account", async () => {
  await cluster.apply(
    object('v1', 'ServiceAccount', 'shop/brief'),
    grant('shop/brief', group('system:serviceaccounts:shop'), rule('', 'services')),
  );
  const asked: string[] = [];
  const second = { request: (request) => (asked.push(request.path), cluster.apiServer.request(request)) };
  const { url } = await cluster.serve({
    kubernetes: { apiServers: { main: cluster.apiServer, 'hidden-cluster': second }, authorize: true },
  });
  const token = (await cluster.plane.kubectl(['-n', 'shop', 'create', 'token', 'brief'])).trim();
  const { call } = caller(url, bearer(token));
  expect((await call('/v1/status')).body).toMatchObject({ clusters: ['main'], caller: { paths: ['service/shop'] } });
  expect(asked.join()).not.toContain('tokenreviews');
  await cluster.plane.kubectl(['-n', 'shop', 'delete', 'serviceaccount', 'brief']);
  await expect.poll(async () => (await call('/v1/status')).status).toBe(401);
});

test('a kubeconfig of another cluster than the mirrored one gives nobody anything', async () => {
  await cluster.other.notes.set('cluster/binding', { uid: 'another-cluster', server: 'https://example.com' });
  onTestFinished(() => cluster.other.notes.set('cluster/binding', undefined));
  const root = await (await cluster.serve()).as('root');
  expect(await root.call('/clusters/hidden-cluster/v1/list')).toMatchObject({
    status: 503,
    raw: expect.stringContaining('leads to another cluster'),
  });
  expect((await root.call('/v1/list/namespace')).status).toBe(200);
});

test('while the cluster cannot be asked, streams end and people are refused with the reason', async () => {
  const token = 'a-token-for-emergencies';
  const { url, as } = await cluster.serve({ tokens: [{ name: 'on-call', token }] });
  const root = await as('root');
  const watch = await root.stream('/v1/watch/test');
  await cluster.plane.killApiServer();
  await watch.ended;
  expect(await root.call('/v1/list/pod')).toMatchObject({
    status: 503,
    raw: expect.stringMatching(/the cluster main cannot be asked: .*127\.0\.0\.1/),
  });
  expect((await caller(url, bearer(token)).call('/v1/list/pod')).status).toBe(200);
});
