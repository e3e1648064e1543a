import { expect } from 'vitest';
import { STANDARD_KINDS } from '../../../src/kinds/index.ts';
import { checkMirror, listKinds } from '../../../src/sync/index.ts';
import { cellsOf } from '../../cli/support.ts';
import { run } from '../../support/cli.ts';
import { released } from '../../support/release.ts';
import { faultyClients } from './api-proxy.ts';
import { definition, install } from './definitions.ts';
import { configMap, object, type Place, servers, test, useServers } from './support.ts';

useServers({ controllerManager: false, users: [{ name: 'upgraded' }] });

const EVERYTHING = { namespaces: undefined };
const HPA = 'resource/HorizontalPodAutoscaler.autoscaling';
const autoscaler = object('autoscaling/v2', 'HorizontalPodAutoscaler', 'web', {
  spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' }, maxReplicas: 5 },
});
const policy = object('networking.k8s.io/v1', 'NetworkPolicy', 'deny', { spec: { podSelector: {} } });

/** Runs a command with no cluster at hand. */
function annals(place: Place, ...args: string[]) {
  const { KUBECONFIG: _, ...env } = place.env;
  return run(args, { env });
}

async function whyUnrecorded(place: Place) {
  const kinds = (await listKinds(place.registry)).filter(({ unrecorded }) => unrecorded);
  return Object.fromEntries(kinds.map(({ name, unrecorded }) => [name, unrecorded]));
}

test('with no flags, every kind that can be listed and watched is recorded, but for heartbeats and copies', async ({
  place,
}) => {
  await place.create(autoscaler, policy);
  expect(await place.start(EVERYTHING).synced).toMatchObject({ stale: [], problems: [], unrecorded: [] });
  const watchable = (await place.kubectl(['api-resources', '--verbs=list,watch', '-o', 'name'])).trim().split('\n');
  const skipped = ['endpoints', 'events.events.k8s.io', 'leases.coordination.k8s.io'];
  const recorded = (await listKinds(place.registry)).filter(({ unrecorded }) => !unrecorded).map(({ name }) => name);
  expect(recorded.sort()).toEqual(watchable.filter((name) => !skipped.includes(name)).sort());
  expect(await checkMirror(place.registry, servers.clients)).toMatchObject({ drift: [], unchecked: [] });

  await place.kubectl(['patch', 'hpa', 'web', '-p', '{"spec":{"maxReplicas":2}}']);
  await expect.poll(() => place.history(`${HPA}/${place.ns}`)).toHaveLength(2);
  const { stdout, stderr } = await annals(place, 'history', '-n', place.ns, '--require-fresh');
  expect(stdout).toMatch(/first seen +resource\/NetworkPolicy/);
  expect(stdout).toMatch(/update +resource\/HorizontalPodAutoscaler.* kubectl-patch +spec.maxReplicas: 5 → 2/);
  expect(stderr).toBe('');
  expect(await annals(place, 'list', 'leases', '--require-fresh')).toMatchObject({
    code: 5,
    stderr: expect.stringContaining('skips heartbeats'),
  });
});

test('the standard kinds have the names that the API server gives them', async () => {
  const served = await servers.clients.restMapper().all();
  for (const { path: _, shortNames, ...names } of STANDARD_KINDS) {
    const found = served.find(({ kind, group }) => kind === names.kind && group === names.group);
    expect(found).toMatchObject(names);
    expect(found!.shortNames ?? []).toEqual(shortNames);
  }
});

test('a custom kind is followed as it comes, changes version, goes and returns', async ({ place }) => {
  const path = `resource/Gadget.follow.example/${place.ns}/one`;
  const gadget = (version: string) => object(`follow.example/${version}`, 'Gadget', 'one', { spec: { size: 1 } });
  await place.mirror(EVERYTHING);
  const before = await place.now();
  await install(definition('Gadget', 'follow.example'));
  await place.create(gadget('v1'));
  await expect.poll(() => place.value(path)).toMatchObject({ apiVersion: 'follow.example/v1' });

  const arrival = expect.objectContaining({ type: 'gap', reason: expect.stringContaining('began to serve gadgets') });
  await expect.poll(() => place.history(path)).toContainEqual(arrival);

  await install(definition('Gadget', 'follow.example', { versions: [{ name: 'v2' }, { name: 'v1', served: false }] }));
  await expect.poll(() => place.value(path)).toMatchObject({ apiVersion: 'follow.example/v2' });
  const changes = (await place.history(path)).filter(({ type }) => type !== 'gap');
  expect(changes).toMatchObject([{ type: 'create' }, { type: 'update', reason: 'read again as follow.example/v2' }]);
  expect(changes[1].manager).toBeUndefined();

  await servers.cluster.kubectl(['delete', 'crd', 'gadgets.follow.example']);
  await expect.poll(async () => (await listKinds(place.registry)).find(({ gone }) => gone)?.kind).toBe('Gadget');
  expect(await place.registry.unrecorded('resource/Gadget.follow.example', { since: before })).toEqual([]);
  expect(await place.value(path)).toBeUndefined();
  await expect.poll(() => place.stale()).toEqual([]);
  expect((await annals(place, 'history', 'gadget/one', '-n', place.ns)).stdout).toMatch(/delete +resource\/Gadget/);

  await install(definition('Gadget', 'follow.example'));
  await place.kubectl(['create', '-f', '-'], JSON.stringify(gadget('v1')));
  await expect.poll(() => place.value(path)).toMatchObject({ apiVersion: 'follow.example/v1' });
  await expect.poll(() => place.stale()).toEqual([]);
});

test('a kind that went while the mirror was stopped loses its records, and stops nothing', async ({ place }) => {
  await install(definition('Relic', 'gone.example'));
  await place.create(object('gone.example/v1', 'Relic', 'one'));
  await place.once();
  expect(await place.paths('resource/Relic.gone.example')).toEqual(['one']);
  await servers.cluster.kubectl(['delete', 'crd', 'relics.gone.example']);
  expect(await place.once()).toMatchObject({ stale: [], unrecorded: [] });
  expect((await place.history('resource/Relic.gone.example')).slice(1, 2)).toMatchObject([
    { type: 'delete', inferred: true },
  ]);
});

test('a broken API holds up nothing else, and its records are kept', async ({ place }) => {
  await install(definition('Known', 'broken.example'));
  await place.create(object('broken.example/v1', 'Known', 'one'));
  await place.once();
  await install(definition('Unread', 'broken.example'));
  const service = { namespace: 'default', name: 'absent' };
  const spec = {
    group: 'dead.example',
    version: 'v1',
    service,
    groupPriorityMinimum: 100,
    versionPriority: 1,
    insecureSkipTLSVerify: true,
  };
  await place.create(object('apiregistration.k8s.io/v1', 'APIService', 'v1.dead.example', { spec }));
  place.defer(() => servers.cluster.kubectl(['delete', 'apiservice', 'v1.dead.example']));
  const api = await faultyClients(place);
  api.fault = ({ pathname }) => (pathname.startsWith('/apis/broken.example/') ? 503 : undefined);

  expect(await place.start({}, api.clients).synced).toMatchObject({
    stale: [{ collection: 'resource/Known.broken.example' }],
    unrecorded: [{ kind: `unreads.broken.example/${place.ns}`, reason: 'its API does not answer' }],
  });
  await place.create(configMap('later'));
  await expect.poll(() => place.paths('config')).toEqual(['later']);
  expect(await place.paths('resource/Known.broken.example')).toEqual(['one']);
  api.fault = undefined;
  await expect.poll(() => place.stale()).toEqual([]);
  await expect.poll(() => place.registry.unrecorded(`resource/Unread.broken.example/${place.ns}`)).toEqual([]);
});

test('a quiet discovered kind turns stale as soon as the cluster stops answering', async ({ place }) => {
  const api = await faultyClients(place);
  await place.mirror({}, api.clients);
  // The watches that are open stay open, and silent.
  api.fault = () => 503;
  await expect.poll(() => place.stale()).toContain(HPA);
  api.fault = undefined;
  await place.create(autoscaler);
  await expect.poll(() => place.paths(HPA)).toEqual(['web']);
});

test('any kind or group can be excluded, and a skipped kind brought back', async ({ place }) => {
  await place.create(autoscaler, policy, object('coordination.k8s.io/v1', 'Lease', 'lock'));
  await place.once({ exclude: ['hpa', 'networking.k8s.io', 'later.example.com'], resources: ['leases', 'netpol'] });
  const { items } = await place.registry.list('resource');
  expect(items.map(({ key }) => key.split(/[/.]/)[1])).toEqual(['Lease', 'NetworkPolicy']);
  const excluded = 'the mirror was told to exclude it';
  expect(await whyUnrecorded(place)).toMatchObject({
    'horizontalpodautoscalers.autoscaling': excluded,
    'ingresses.networking.k8s.io': excluded,
  });
  await expect(place.once({ exclude: ['secert'] })).rejects.toThrow('Cannot exclude "secert"');
});

test('names mean what they mean to kubectl, and a custom kind has the columns that kubectl prints', async ({
  place,
}) => {
  const columns = {
    Ready: ['string', '.status.conditions[?(@.type=="Ready")].status'],
    Issuer: ['string', '.metadata.labels.example\\.com/issuer'],
    First: ['string', '.spec.hosts[0]'],
    Hosts: ['string', '.spec.hosts'],
    Size: ['integer', '.spec.size'],
    Paused: ['boolean', ".spec['paused']"],
  };
  const additionalPrinterColumns = [
    ...Object.entries(columns).map(([name, [type, jsonPath]]) => ({ name, type, jsonPath })),
    { name: 'Wide', type: 'string', jsonPath: '.spec.size', priority: 1 },
  ];
  await install(definition('Permit', 'b.example', { names: { shortNames: ['pm'] } }));
  await install(definition('Permit', 'a.example', { versions: [{ name: 'v1', additionalPrinterColumns }] }));
  await install(definition('Service', 'a.example'));
  await install(definition('Cluster', 'a.example'));
  const conditions = [
    { type: 'Issuing', status: 'True' },
    { type: 'Ready', status: 'False', reason: 'Expired' },
  ];
  const body = { spec: { hosts: ['a', 'b'], size: 3, paused: false }, status: { conditions } };
  await place.create(
    autoscaler,
    policy,
    object('a.example/v1', 'Permit', 'web', body, { labels: { 'example.com/issuer': 'ca' } }),
    ...['b.example/v1 Permit', 'a.example/v1 Service', 'a.example/v1 Cluster'].map((type) =>
      object(...(type.split(' ') as [string, string]), 'web'),
    ),
  );
  await place.mirror();

  const names = [
    'hpa/web',
    'netpol/deny',
    'permit/web',
    'pm/web',
    'permits.b.example/web',
    'Permit.v1.b.example/web',
    'permits.b/web',
    'services.a.example/web',
    'cluster/web',
  ];
  for (const name of names) {
    const ours = JSON.parse((await annals(place, 'get', name, '-n', place.ns, '-o', 'json')).stdout).value;
    expect(ours.metadata.uid, name).toBe(await place.kubectl(['get', name, '-o', 'jsonpath={.metadata.uid}']));
  }
  const [theirHeadings, theirCells] = cellsOf(await place.kubectl(['get', 'permits.a.example']));
  const [headings, cells] = cellsOf((await annals(place, 'list', 'permits.a.example', '-n', place.ns)).stdout);
  expect(headings).toEqual(['KEY', ...theirHeadings!.slice(1), 'HEALTH', 'AGE']);
  expect(cells!.slice(1, -1)).toEqual([...theirCells!.slice(1), 'NotReady: Expired']);
});

test('a mirror that is upgraded under its old role goes on, and can be taken back', async ({ place, skip }) => {
  const old = await released(skip);
  const { cluster } = servers;
  const allow = async (name: string, verbs: string, resources: string) => {
    await cluster.kubectl(['create', 'clusterrole', name, `--verb=${verbs}`, `--resource=${resources}`]);
    await cluster.kubectl(['create', 'clusterrolebinding', name, `--clusterrole=${name}`, '--user=upgraded']);
  };
  const kinds =
    'namespaces,nodes,services,pods,configmaps,pvc,secrets,deploy,sts,ds,jobs,cronjobs,endpointslices,ingresses,ingressclasses,servicecidrs';
  await allow('old', 'get,list,watch', kinds.replace('services', 'svc'));
  await allow('only-list', 'list', 'networkpolicies');
  const env = { ...place.env, KUBECONFIG: cluster.users.upgraded!.kubeconfig };
  await place.create(autoscaler, configMap('settings'));
  await place.registry.put('test/before', 1);
  const before = await place.now();
  expect(await old.run(['mirror', '--once'], { env })).toMatchObject({ code: 0 });
  const recorded = await place.now();

  const checkCoverage = async () => {
    expect(await place.registry.unrecorded('config', { at: before })).toMatchObject([
      { reason: 'the mirror had not begun to record it' },
    ]);
    expect(await place.registry.unrecorded('config', { since: recorded })).toEqual([]);
    expect(await place.registry.unrecorded(HPA, { at: recorded })).toMatchObject([{ path: HPA }]);
  };
  await checkCoverage();
  const mirror = place.start(EVERYTHING, await place.clients({ token: cluster.users.upgraded!.token }));
  const { stale, changes, unrecorded } = await mirror.synced;
  expect({ stale, changes }).toEqual({ stale: [], changes: 0 });
  const reason = 'the mirror may not list and watch it';
  for (const kind of ['horizontalpodautoscalers.autoscaling', 'networkpolicies.networking.k8s.io'])
    expect(unrecorded).toContainEqual({ kind, reason });
  await checkCoverage();
  expect(await annals(place, 'history', '-n', place.ns, '--require-fresh')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining(`Not all was recorded: ${reason}`),
  });
  expect((await annals(place, 'kinds')).stdout).toMatch(
    /horizontalpodautoscalers.autoscaling +hpa +no: the mirror may not/,
  );

  await allow('wider', 'list,watch', 'hpa');
  await expect.poll(() => place.registry.unrecorded(HPA), { timeout: 70_000 }).toEqual([]);
  await expect.poll(() => place.history(`${HPA}/${place.ns}`)).toMatchObject([{ type: 'create', firstSeen: true }]);
  await mirror.stop();

  expect(await old.run(['mirror', '--once'], { env })).toMatchObject({
    code: 4,
    stderr: expect.stringContaining('--out-of-scope'),
  });
  expect(await old.run(['mirror', '--once', '--out-of-scope', 'delete'], { env })).toMatchObject({ code: 0 });
  expect(await place.registry.unrecorded(HPA)).toMatchObject([{ path: HPA }]);
}, 240_000);
