import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { createClient } from '../../../src/client/index.ts';
import { serveGateway } from '../../../src/gateway/index.ts';
import { generateKey, type Registry } from '../../../src/index.ts';
import { apply, importAuditLog, listReleases } from '../../../src/sync/index.ts';
import { run } from '../../support/cli.ts';
import { collect, record } from '../../support/registry.ts';
import { configMap, object, only, type Place, servers, test } from '../mirror/support.ts';
import { audit, loggedEvents, receiveAudit, receiveReviews, SECRET, useAuditedServers } from './support.ts';

useAuditedServers({ controllerManager: true, kubeletStandIn: true });

const as = (user: string) => ['--as', user, '--as-group', 'system:masters'];

async function changes(registry: Registry, path: string, options = {}): Promise<any[]> {
  return (await collect(registry.history(path, options))).filter(({ type }) => type !== 'gap');
}

async function lastUser(place: Place, path: string) {
  return (await changes(place.registry, path)).at(-1)?.user;
}

test('history, get, diff and --by show the assumed user and the impersonator', async ({ place }) => {
  await place.mirror();
  receiveAudit(place);
  const [path, account] = [`config/${place.ns}/settings`, `system:serviceaccount:${place.ns}:deployer`];
  await place.kubectl(['create', 'configmap', 'settings', '--from-literal=colour=red', ...as('user-a')]);
  await expect.poll(() => lastUser(place, path)).toBeDefined();
  const created = await place.now();
  await place.kubectl(['patch', 'configmap', 'settings', '-p', '{"data":{"colour":"blue"}}', ...as(account)]);
  await expect
    .poll(() => lastUser(place, path))
    .toEqual({
      name: account,
      groups: expect.arrayContaining(['system:masters']),
      impersonatedBy: 'admin',
      agent: expect.stringMatching(/^kubectl/),
      address: '127.0.0.1',
      match: 'exact',
    });
  expect((await changes(place.registry, path)).at(-1).manager).toBe('kubectl-patch');
  expect((await place.registry.get(path, { rev: created }))?.user?.name).toBe('user-a');

  const typesBy = async (by: string) => (await changes(place.registry, path, { by })).map(({ type }) => type);
  expect(await typesBy('user-a')).toEqual(['create']);
  expect(await typesBy('admin')).toEqual(['create', 'update']);
  expect(await typesBy(`${place.ns}/deployer`)).toEqual(['update']);
  expect(await typesBy('user-b')).toEqual([]);

  const annals = async (...args: string[]) => (await run([...args, '-n', place.ns], { env: place.env })).stdout;
  const shown = `service account ${place.ns}/deployer (via admin)`;
  expect(await annals('history', 'cm/settings', '--by', account)).toContain(shown);
  expect(await annals('get', 'cm/settings')).toContain(shown);
  expect(await annals('diff', 'cm/settings', '--from', String(created))).toContain(`by ${shown}`);
  expect(await annals('diff', '--from', String(created), '--by', account)).toContain('blue');
  expect(await annals('diff', '--from', String(created), '--by', 'user-a')).toBe('');

  await place.kubectl(['delete', 'configmap', 'settings', ...as('x'.repeat(400))]);
  await expect
    .poll(() => lastUser(place, path))
    .toMatchObject({ name: `${'x'.repeat(319)}…`, impersonatedBy: 'admin' });
  expect((await run(['get', path], { env: place.env })).stderr).toContain('x… (via admin). For its last value');
});

test.for(['audit', 'admission'])(
  "a cascade is the controller's, and points to its delete, through %s",
  async (source, { place }) => {
    await place.mirror();
    await (source === 'audit' ? receiveAudit(place) : receiveReviews(place));
    await place.kubectl(['create', 'deployment', 'web', '--image=web:1']);
    await expect
      .poll(async () => (await place.registry.list(`pod/${place.ns}`, { where: 'status.phase=Running' })).items)
      .toHaveLength(1);
    await place.kubectl(['delete', 'deployment', 'web', ...as('user-b')]);
    const deleteOf = async (path: string) =>
      (await changes(place.registry, path)).find(({ type }) => type === 'delete');
    const cascade = {
      user: { name: 'system:kube-controller-manager', match: 'exact' },
      causedBy: { key: `deployment/${place.ns}/*/web`, user: { name: 'user-b' } },
    };
    await expect.poll(() => deleteOf(`pod/${place.ns}`)).toMatchObject(cascade);
    await expect.poll(() => deleteOf(`resource/ReplicaSet.apps/${place.ns}`)).toMatchObject(cascade);
    const own = await deleteOf(`deployment/${place.ns}`);
    expect([own.user.name, own.causedBy]).toEqual(['user-b', undefined]);

    const tokens = [
      { name: 'all', token: 'a'.repeat(32) },
      { name: 'pods', token: 'p'.repeat(32), paths: ['pod'] },
    ];
    await using gateway = await serveGateway({ registry: place.registry, port: 0, tokens });
    const [toAll, toPods] = await Promise.all(
      tokens.map(async ({ token }) =>
        (
          await collect(
            createClient({ baseUrl: gateway.url, headers: { authorization: `Bearer ${token}` } }).history('pod'),
          )
        ).at(-1),
      ),
    );
    expect(toAll).toMatchObject(cascade);
    expect(toPods).toMatchObject({ user: cascade.user });
    expect(JSON.stringify(toPods)).not.toContain('user-b');

    await place.create(configMap('left'));
    await servers.cluster.kubectl(['delete', 'namespace', place.ns, '--wait=false', ...as('user-c')]);
    await expect
      .poll(() => deleteOf(`config/${place.ns}/left`), { timeout: 60_000 })
      .toMatchObject({ causedBy: { key: `namespace/${place.ns}`, user: { name: 'user-c' } } });
  },
);

test('the webhook leaves out noise, and while it is down kubectl works and the stretch has no names', async ({
  place,
}) => {
  await place.mirror();
  const { reviewed, stop } = await receiveReviews(place);
  const inOwn = (name: string, namespace: string) => configMap(name, {}, { namespace });
  await place.create(
    object('v1', 'Namespace', 'annals'),
    inOwn('quiet', 'annals'),
    inOwn('quiet', 'kube-system'),
    object('coordination.k8s.io/v1', 'Lease', 'lease'),
    object('v1', 'Event', 'event', { involvedObject: { namespace: place.ns } }),
    object('v1', 'Node', 'quiet-node'),
  );
  await servers.cluster.kubectl([
    'patch',
    'node',
    'quiet-node',
    '--subresource=status',
    '-p',
    '{"status":{"phase":"Running"}}',
  ]);
  await place.kubectl(['auth', 'can-i', 'get', 'pods']);
  await place.kubectl(['create', 'configmap', 'named', ...as('user-a')]);
  await expect
    .poll(() => lastUser(place, `config/${place.ns}/named`))
    .toMatchObject({ name: 'user-a', match: 'exact' });
  expect(reviewed).toContain('/nodes');
  expect(reviewed.filter((one) => /^(annals|kube-system)\/|leases|events|nodes\/status|reviews/.test(one))).toEqual([]);

  await stop();
  await place.kubectl(['create', 'configmap', 'unnamed', ...as('user-a')]);
  await expect.poll(() => changes(place.registry, `config/${place.ns}/unnamed`)).toHaveLength(1);
  const [{ user, time }] = await changes(place.registry, `config/${place.ns}/unnamed`);
  expect(user).toBeUndefined();
  const { from, to } = (await place.registry.unnamed())!.at(-1)!;
  expect([from <= time, time <= to]).toEqual([true, true]);
  expect((await place.registry.get(`config/${place.ns}/named`))!.time! < from).toBe(true);
  const { stderr } = await run(['history', '-n', place.ns, '--by', 'user-a'], { env: place.env });
  expect(stderr).toMatch(/may have no user names/);
});

test("neither a body nor the webhook's secret is stored, and a watch gets users in time", async ({ place }) => {
  const registry = await place.connect({ keyring: generateKey() });
  await place.mirror({ secrets: 'encrypt' }, servers.clients, registry);
  const whole = await place.connect({ prefix: `${place.prefix}-whole` });
  await receiveReviews(place, registry);
  await place.mirror({ namespaces: [], ...only('validatingwebhookconfigurations') }, servers.clients, whole);
  receiveAudit(place, registry);
  const seen = await record(registry.watch(`secret/${place.ns}`));
  await place.kubectl(['create', 'secret', 'generic', 'db', '--from-literal=key=value-of-the-secret', ...as('user-a')]);
  let serial = 0;
  const rotate = async () => {
    await place.kubectl([
      'patch',
      'secret',
      'db',
      '-p',
      `{"stringData":{"key":"value-of-the-secret-${++serial}"}}`,
      ...as('user-b'),
    ]);
    return seen.filter(({ type }) => type === 'update').at(-1)?.user;
  };
  await expect.poll(rotate).toMatchObject({ name: 'user-b', match: 'exact' });

  const configuration = await whole.get(
    'resource/ValidatingWebhookConfiguration.admissionregistration.k8s.io/-/annals',
  );
  expect(JSON.stringify(configuration)).toContain('/annals/admission/<withheld:');
  const archive = join(audit.directory, 'archive');
  await registry.journal.setArchive(archive);
  expect((await readdir(archive, { recursive: true })).some((name) => name.includes('/requests/'))).toBe(true);
  const exported = [...(await collect(registry.export())), ...(await collect(whole.export()))].join('');
  expect(exported).toContain('"requests":[');
  for (const secret of [SECRET, 'value-of-the-secret', btoa('value-of-the-secret').slice(0, 20)])
    expect(exported).not.toContain(secret);
});

test('changes from while the mirror was away get their users, but only where one user fits', async ({ place }) => {
  await place.create(configMap('edited'), configMap('shared'), configMap('deleted'));
  await place.once();
  const patch = (name: string, colour: string, user: string) =>
    place.kubectl(['patch', 'configmap', name, '-p', `{"data":{"colour":"${colour}"}}`, ...as(user)]);
  await patch('edited', 'blue', 'user-a');
  await patch('shared', 'blue', 'user-a');
  await patch('shared', 'green', 'user-b');
  await place.kubectl(['delete', 'configmap', 'deleted', ...as('user-c')]);
  // Without its position, the mirror cannot replay the changes, and must deduce them from a list.
  for (const [name, position] of await place.registry.notes.list<object>('mirroring/position/configmaps')) {
    await place.registry.notes.set(name, { ...position, resourceVersion: undefined });
  }
  await place.once();
  await expect
    .poll(async () => (await readFile(audit.file, 'utf8')).includes(`${place.ns}/configmaps/deleted"`))
    .toBe(true);
  await importAuditLog(place.registry, audit.file);
  const [edited, shared, deleted] = await Promise.all(
    ['edited', 'shared', 'deleted'].map(async (name) =>
      (await changes(place.registry, `config/${place.ns}/${name}`)).at(-1),
    ),
  );
  expect(edited).toMatchObject({ inferred: true, user: { name: 'user-a', match: 'probable' } });
  expect([shared.inferred, shared.user]).toEqual([true, undefined]);
  expect(deleted).toMatchObject({ inferred: true, user: { name: 'user-c', match: 'exact' } });
});

test("a request that changed nothing gets no credit, even if the author's request is missing", async ({ place }) => {
  await place.mirror();
  await place.create(configMap('settings'));
  const patch = ['patch', 'configmap', 'settings', '-p', '{"data":{"colour":"blue"}}'];
  await place.kubectl([...patch, ...as('user-a')]);
  await expect.poll(() => changes(place.registry, `config/${place.ns}/settings`)).toHaveLength(2);
  await place.kubectl([...patch, '--field-manager=idle', ...as('user-b')]);
  await place.kubectl(['label', 'configmap', 'settings', 'a=b', '--dry-run=server', ...as('user-b')]);
  const ofOther = async () =>
    (await loggedEvents()).filter(
      ({ objectRef, impersonatedUser }) => objectRef?.namespace === place.ns && impersonatedUser?.username === 'user-b',
    );
  await expect.poll(ofOther).toHaveLength(2);
  const text = (await ofOther()).map((event) => JSON.stringify(event)).join('\n');
  const { stdout } = await run(['audit', 'import', '-', '-o', 'json'], { env: place.env, input: text });
  expect(JSON.parse(stdout)).toMatchObject({ lines: 2, matched: 0, unmatched: 1, passedOver: 1 });
  expect(await lastUser(place, `config/${place.ns}/settings`)).toBeUndefined();
});

test('a release names who applied it', async ({ place }) => {
  const clients = await place.clients({ token: servers.cluster.users['user-d']!.token });
  await apply(place.registry, clients, { set: 'shop', manifests: [configMap('released')], namespace: place.ns });
  expect(await collect(listReleases(place.registry, 'shop'))).toMatchObject([{ release: 1, user: 'user-d' }]);
});

test('a patch of a nested field of a custom resource names its field manager', async ({ place }) => {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1', served: true, storage: true, schema }];
  const spec = { group: 'example.com', scope: 'Namespaced', names: { kind: 'Gadget', plural: 'gadgets' }, versions };
  await place.mirror();
  receiveAudit(place);
  // The kind is new, so its first requests arrive before the mirror has met it.
  await servers.clients
    .crd()
    .ensure(object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'gadgets.example.com', { spec }) as any);
  await place.create(object('example.com/v1', 'Gadget', 'one', { spec: { limits: { size: 1 }, list: [{ a: 1 }] } }));
  const path = `resource/Gadget.example.com/${place.ns}/one`;
  await expect.poll(() => place.value(path)).toBeDefined();
  for (const patch of [
    '{"spec":{"limits":{"size":2}}}',
    '{"spec":{"limits":{"size":3}}}',
    '{"spec":{"list":[{"a":2}]}}',
  ]) {
    await place.kubectl(['patch', 'gadget', 'one', '--type=merge', '-p', patch, ...as('user-a')]);
  }
  const authors = async () =>
    (await changes(place.registry, path)).slice(1).map(({ manager, user }) => `${manager} ${user?.name}`);
  await expect.poll(authors).toEqual(Array(3).fill('kubectl-patch user-a'));
});
