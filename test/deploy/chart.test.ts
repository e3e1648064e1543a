// One release's life, in order: installed with no values, upgraded with every option, uninstalled, and installed again.
import { createHash, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { chromium } from 'playwright-core';
import { Webhook } from 'standardwebhooks';
import { afterAll, beforeAll, beforeEach, expect, inject, onTestFinished, test, vi } from 'vitest';
import { bundleDashboard } from '../../scripts/bundle.js';
import { webhookConfiguration } from '../../src/sync/audit/configuration.ts';
import { CLIENT, startProvider, UserAgent } from '../access/provider.ts';
import { chromiumPath, names, openWindow } from '../dashboard/browser.ts';
import { ask, secret, startClusterForChart } from './cluster.ts';
import { CHART, render } from './helm.ts';
import { selects } from './network.ts';

vi.setConfig({ testTimeout: 400_000, hookTimeout: 300_000 });

const PASSWORD = 'a-password-in-a-config-map';
const KEPT_SECRETS = ['annals-keyring', 'annals-etcd-tls'];
const TEAM_TOKEN = 'a-token-that-a-value-adds';
const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');
const SIGNING_SECRET = `whsec_${btoa('a-secret-that-signs-notifications')}`;

const provider = await startProvider();
const posts: { body: string; headers: any }[] = [];
const receiver = createServer((request, response) => {
  void text(request).then((body) => response.end(() => posts.push({ body, headers: request.headers })));
});
await once(receiver.listen(0, '127.0.0.1'), 'listening');

let world: Awaited<ReturnType<typeof startClusterForChart>>;
let made: { token: string; secrets: object[] };

beforeAll(async () => {
  // The command line's bundle looks for the page beside itself.
  [world] = await Promise.all([
    startClusterForChart(),
    bundleDashboard(join(inject('runDirectory'), 'dist/dashboard')),
  ]);
});
beforeEach(({ onTestFailed }) => onTestFailed(() => world.pods.printLogs()));
afterAll(async () => {
  await world?.[Symbol.asyncDispose]();
  provider.stop();
  receiver.close();
});

const gateway = (path: string) => `http://${world.gateways()[0]}${path}`;
const annals = async (...args: string[]) => world.pods.exec(world.pods.of('gateway')[0], 'annals', ...args);
const status = async () => JSON.parse(await annals('status', '-o', 'json'));
const secrets = () => KEPT_SECRETS.map((name) => world.pods.secret(name));
const changesTo = async (name: string) =>
  (await ask(gateway(`/v1/history/config/shop/${name}`), made.token)).json?.items.filter(({ key }) => key) ?? [];
const storedPassword = async () =>
  JSON.parse(await annals('get', 'config/shop/settings', '-o', 'json')).value.data.DB_PASSWORD;

test('with no values, the chart gives three etcd members, a mirror, and a gateway that ships the archive', async () => {
  const { pods } = world;
  const notes = await world.deploy('install');
  const [, command, template] = /kubectl (.*annals-token -o) go-template='(.*)'/.exec(notes)!;
  const token = await world.kubectl(command!, `go-template=${template}`);
  made = { token, secrets: secrets() };
  expect(['etcd', 'mirror', 'gateway'].map((name) => pods.of(name).length)).toEqual([3, 2, 1]);
  expect([(await ask(gateway('/v1/status'))).status, (await ask(gateway('/v1/status'), token)).status]).toEqual([
    401, 200,
  ]);
  const byName = await ask(gateway('/v1/status'), token, { headers: { host: 'annals-gateway.annals.svc:8080' } });
  expect(byName.status).toBe(200);

  await world.kubectl('create configmap settings -n shop', `--from-literal=DB_PASSWORD=${PASSWORD}`);
  await expect.poll(() => changesTo('settings'), { timeout: 60_000 }).toHaveLength(1);
  expect(JSON.stringify(await changesTo('settings'))).not.toContain(PASSWORD);
  expect(await storedPassword(), 'the keyring decrypts it').toBe(PASSWORD);

  const shipped = async () => (await ask(gateway('/v1/status'), token)).json.archive;
  await expect.poll(shipped, { timeout: 60_000 }).toMatchObject({ shipper: { actor: expect.any(String) } });
  await expect.poll(status, { timeout: 120_000 }).toMatchObject({
    etcd: { members: Array(3).fill({ quotaBytes: 2 ** 31 }), compaction: 'automatic' },
    journal: {
      archive: { location: join(pods.volumeOf('annals-archive'), 'history') },
      retention: { archiveMaxBytes: 20 * 2 ** 30 },
    },
  });
});

test.skipIf(!chromiumPath)('a change in the cluster reaches the page', async () => {
  const browser = await chromium.launch({ executablePath: chromiumPath });
  onTestFinished(() => browser.close());
  const page = await openWindow(await browser.newContext(), gateway('/#kind=config'));
  await page.getByLabel('Token').fill(made.token);
  await page.keyboard.press('Enter');
  await expect.poll(names(page)).toContainEqual(expect.stringContaining('settings'));
  await world.kubectl('create configmap made-just-now -n shop');
  await expect.poll(names(page)).toContainEqual(expect.stringContaining('made-just-now'));
});

test('etcd admits only the release, and its certificate has the names that the pods use', async () => {
  const { network } = world.pods;
  const [member, mirror] = [world.pods.of('etcd')[0], world.pods.of('mirror')[0]];
  const stranger = { metadata: { namespace: 'annals', labels: { app: 'other' } } };
  expect([stranger, mirror].map((pod) => ['client', 'peer'].map((port) => network.admits(pod, member, port)))).toEqual([
    [false, false],
    [true, false],
  ]);
  expect(network.admits(stranger, mirror, 'metrics')).toBe(false);

  const {
    'ca.crt': ca,
    'server.crt': server,
    'client.crt': cert,
    'client.key': key,
  } = world.pods.secret('annals-etcd-tls');
  const version = `https://${network.addressOf(member, 'client')}/version`;
  expect((await ask(version, undefined, { ca, cert, key })).status).toBe(200);
  await expect(ask(version, undefined, { ca })).rejects.toThrow();
  // The local processes know each other by their loopback address, so they have not checked these names.
  const hosts = new Set(JSON.stringify([member.spec, mirror.spec]).match(/annals-etcd-\d[\w.-]+\.svc/g));
  expect([...hosts].filter((host) => new X509Certificate(server!).checkHost(host))).toHaveLength(3);
});

test('a member that has lost its volume is replaced as the manual says', async () => {
  const { pods } = world;
  const etcdctl = (...args: string[]) => pods.exec(pods.of('etcd')[0], 'etcdctl', ...args);
  const idOfLost = async () => /^(\w+), started, annals-etcd-2,/m.exec(await etcdctl('member', 'list'))?.[1];
  const lost = await idOfLost();
  const others = () =>
    pods
      .of('etcd')
      .slice(0, 2)
      .map(({ metadata }) => metadata.uid);
  const before = others();
  // etcd refuses both changes until its members have been connected for five seconds.
  await vi.waitFor(() => etcdctl('member', 'remove', lost!), { timeout: 30_000, interval: 500 });
  const add = ['member', 'add', 'annals-etcd-2', '--peer-urls=https://annals-etcd-2.annals-etcd.annals.svc:2380'];
  await vi.waitFor(() => etcdctl(...add), { timeout: 30_000, interval: 500 });
  await world.kubectl('delete -n annals statefulset/annals-etcd --cascade=orphan');
  await world.kubectl('delete -n annals pvc/data-annals-etcd-2 pod/annals-etcd-2');
  await world.deploy('upgrade', { etcd: { replacingMember: true } });
  expect(others()).toEqual(before);
  await expect.poll(idOfLost).toSatisfy((id) => id !== undefined && id !== lost);
  expect(await etcdctl('endpoint', 'health', '--cluster', '-w', 'json').then(JSON.parse)).toMatchObject(
    Array(3).fill({ health: true }),
  );
});

test('the cluster refuses a new keyring from a tool that renders the chart by itself', async () => {
  const keyring = (await render()).find(({ metadata }) => metadata.name === 'annals-keyring');
  await expect(world.apply(keyring)).rejects.toThrow('immutable');
});

const operatorKind = (kind: string) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.monitoring.coreos.com` },
  spec: {
    group: 'monitoring.coreos.com',
    scope: 'Namespaced',
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
});
const objectNamed = async (name: string) => JSON.parse(await world.kubectl(`get ${name} -n annals -o json`));

test('an upgrade turns on every option, and keeps the keys, the token and etcd as they are', async () => {
  const { pods } = world;
  const members = () => pods.of('etcd').map(({ metadata }) => metadata.uid);
  const before = members();
  await world.apply(
    operatorKind('ServiceMonitor'),
    operatorKind('PrometheusRule'),
    secret('client', { 'client-secret': CLIENT.clientSecret }),
    secret('hook', {
      url: `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`,
      'signing-secret': SIGNING_SECRET,
    }),
  );
  await world.kubectl('wait --for=condition=Established crd --all');
  await world.release(['upgrade', 'annals', CHART], {
    gateway: { tokens: [{ name: 'team', sha256: sha256(TEAM_TOKEN), namespaces: ['shop'] }] },
    ingress: { host: 'annals.example.com', tlsSecret: 'annals-example-com' },
    signIn: { issuer: provider.issuer, clientId: CLIENT.clientId, clientSecret: 'client' },
    notifications: { channels: { shop: { secret: 'hook', args: ['config', '-n', 'shop', '--wait', '1s'] } } },
    audit: { admission: true, url: 'https://127.0.0.1:8443', replicas: 1 },
    monitoring: { serviceMonitor: true, alerts: true, labels: { release: 'prometheus' } },
  });
  // No receiver runs yet. Writes must go on all the same, and the API server counts its failures for an alert.
  const failuresOfWebhook = async () => {
    await world.kubectl('annotate --overwrite namespace shop', `tried=${performance.now()}`);
    return (await world.kubectl('get --raw /metrics')).includes('fail_open_count{name="who.annals.invalid"');
  };
  await expect.poll(failuresOfWebhook, { interval: 500 }).toBe(true);
  await pods.sync();
  expect([secrets(), members()]).toEqual([made.secrets, before]);
  expect([(await changesTo('settings')).length, await storedPassword()]).toEqual([1, PASSWORD]);

  const { host, http } = (await objectNamed('ingress/annals-gateway')).spec.rules[0];
  const { name, port } = http.paths[0].backend.service;
  const behindIngress = `http://${pods.network.backends(name, port.name)[0]}/v1/kv/config/shop/settings`;
  expect((await ask(behindIngress, TEAM_TOKEN, { headers: { host } })).status).toBe(200);

  for (const pod of pods.all('Pod')) {
    const budgets = (await objectNamed('pdb')).items.filter(({ spec }) => selects(spec.selector.matchLabels, pod));
    expect(budgets, pod.metadata.name).toHaveLength(1);
  }
});

test('the API server calls the webhook through its Service, and a change gets its user', async () => {
  const { 'ca.crt': ca, secret: pathSecret } = world.pods.secret('annals-audit');
  const printed = webhookConfiguration({ url: 'https://annals-audit.annals.svc:8443', ca, secret: pathSecret });
  expect(await objectNamed('validatingwebhookconfiguration/annals.annals')).toMatchObject({ ...printed, metadata: {} });

  expect(() => webhookConfiguration({ url: 'https://a.b.svc', secret: 'Refused_by_Kubernetes' })).toThrow(
    'small letters',
  );

  // A call that takes over a second is given up, as it may be on a busy machine.
  let tries = 0;
  const userOfNewChange = async () => {
    const name = `named-${++tries}`;
    await world.kubectl(`create configmap ${name} -n shop`);
    await expect.poll(() => changesTo(name)).toHaveLength(1);
    return (await changesTo(name))[0].user?.name;
  };
  await expect.poll(userOfNewChange, { timeout: 60_000, interval: 500 }).toBe('admin');
});

test('the notifier posts that change, signed and with a link to the page', async () => {
  await expect.poll(() => posts.find(({ body }) => body.includes('named-')), { timeout: 60_000 }).toBeDefined();
  const { body, headers } = posts.find((post) => post.body.includes('named-'))!;
  expect(JSON.stringify(new Webhook(SIGNING_SECRET).verify(body, headers))).toContain('https://annals.example.com/#');
});

test("a person signs in, and SQL shows them what the cluster's RBAC does", async () => {
  provider.addPerson('ada', 'shop-team');
  await world.kubectl('create role reader -n shop --verb=list --resource=configmaps');
  await world.kubectl(
    'create rolebinding reader -n shop --role=reader --group=oidc:shop-team --serviceaccount=shop:default',
  );
  const account = (await world.kubectl('create token default -n shop')).trim();
  const ingress = 'https://annals.example.com';
  const browser = new UserAgent((url) => url.replace(ingress, gateway('')));
  await browser.visit(`${ingress}/auth/sign-in`, { login: 'ada' });
  const rowsFor = async (headers: Record<string, string>) => {
    const query = "select distinct namespace from records where kind = 'ConfigMap' order by all";
    const answer = await fetch(gateway('/v1/sql'), { method: 'POST', body: query, headers });
    return answer.ok ? ((await answer.json()) as any).rows : answer.text();
  };
  const session = { cookie: browser.cookieFor(ingress), 'sec-fetch-site': 'same-origin' };
  await expect.poll(() => rowsFor(session), { timeout: 60_000, interval: 500 }).toEqual([{ namespace: 'shop' }]);
  expect(await rowsFor({ authorization: `Bearer ${made.token}` })).toContainEqual({ namespace: 'kube-system' });

  expect((await ask(gateway('/v1/kv/config/shop/settings'), account)).status).toBe(200);
});

test("the notes' command prints an audit configuration that the receiver accepts", async () => {
  const [, command] = /exec deploy\/annals-audit -- (.*--print kubeconfig.*)/.exec(
    await world.release(['get', 'notes', 'annals']),
  )!;
  const printed = await world.pods.exec(world.pods.of('audit')[0], ...command!.split(' '), '-o', 'json');
  const { server, 'certificate-authority-data': ca } = JSON.parse(printed).clusters[0].cluster;
  const url = server.replace('127.0.0.1:8443', world.pods.network.backends('annals-audit', 8443)[0]);
  expect((await ask(url, undefined, { method: 'POST', ca: atob(ca) })).status).toBe(200);
});

test('the ServiceMonitor leads to every metric that the alerts use', async () => {
  const { pods } = world;
  const { spec } = await objectNamed('servicemonitor/annals');
  const prometheus = { metadata: { namespace: 'monitoring' } };
  const targets = pods
    .all('Service')
    .filter((service) => selects(spec.selector.matchLabels, service))
    .flatMap(({ metadata: { name: job } }) =>
      spec.endpoints.flatMap(({ port, authorization: { credentials } = {} as any }) =>
        pods.network
          .backends(job, port, prometheus)
          .map((address) => ({ job, address, token: credentials && pods.secret(credentials.name)[credentials.key] })),
      ),
    );
  expect(targets.map(({ job }) => job.replace('annals-', ''))).toEqual([
    'etcd',
    'etcd',
    'etcd',
    'gateway',
    'mirror',
    'mirror',
    'notify-shop',
  ]);
  const scrapes = await Promise.all(targets.map(({ address, token }) => ask(`http://${address}/metrics`, token)));
  expect(scrapes.filter((scrape) => scrape.status !== 200)).toEqual([]);

  const served = [...scrapes.map(({ body }) => body), await world.kubectl('get --raw /metrics')].join('\n');
  const rules = JSON.stringify((await objectNamed('prometheusrule/annals')).spec);
  const used = [...new Set(rules.match(/\b(annals|apiserver)_\w+/g))];
  expect(used.length).toBeGreaterThan(10);
  expect(used.filter((name) => !served.includes(`\n${name}{`))).toEqual([]);
  const scraper = pods.secret('annals-token')['metrics-token'];
  expect((await ask(gateway('/v1/kv/config/shop/settings'), scraper)).status).toBe(403);
});

test('uninstalling deletes no history and no key, and a new install goes on with them', async () => {
  const { pods } = world;
  const { timeline } = JSON.parse(await annals('archive', 'flush', '-o', 'json'));
  await world.release(['uninstall', 'annals']);
  await pods.sync();
  const left = (kind: string) => pods.all(kind).map(({ metadata }) => metadata.name);
  expect([left('Pod'), left('Service'), left('PersistentVolumeClaim'), left('Secret')]).toEqual([
    [],
    [],
    ['annals-archive', ...[0, 1, 2].map((member) => `data-annals-etcd-${member}`)],
    ['annals-audit', 'annals-etcd-tls', 'annals-keyring', 'annals-token', 'client', 'hook'],
  ]);
  expect(
    await world.kubectl('get clusterrole,clusterrolebinding,validatingwebhookconfiguration -o name'),
  ).not.toContain('annals');

  await world.deploy('install', { mirror: { replicas: 1 } });
  await annals('verify');
  expect(secrets()).toEqual(made.secrets);
  expect([(await changesTo('settings')).length, await storedPassword()]).toEqual([1, PASSWORD]);
  expect(await status()).toMatchObject({ journal: { archive: { timeline } }, consumers: [{ name: 'shop' }] });

  // These values have no notifier, and its lag would grow for ever.
  // If etcd stopped before the old notifier did, that one's lease has yet to run out.
  await expect.poll(async () => (await status()).consumers[0].leader).toBeUndefined();
  expect(await annals('forget', 'shop')).toContain('Forgot shop');
  expect((await status()).consumers).toEqual([]);
});
