import { createHash } from 'node:crypto';
import { describe } from 'vitest';
import { generateKey, type Registry } from '../../src/index.ts';
import { checkMirror, mirrorOnce } from '../../src/sync/index.ts';
import { serve } from '../gateway/support.ts';
import { run } from '../support/cli.ts';
import { collect } from '../support/registry.ts';
import { released } from '../support/release.ts';
import { configMap, object, type Place, servers, service, test, useServers } from './mirror/support.ts';

useServers({ controllerManager: false, kubeletStandIn: false });

const keyring = generateKey();
/** Every password in this file holds this. */
const SECRET = /hunter/;
const PASSWORD = 'spec.template.spec.containers.env.value';

function deployment(password: string, image = 'web:1') {
  const env = [
    { name: 'DB_PASSWORD', value: password },
    { name: 'DB_URL', value: 'postgres://app:hunter-url@db/shop' },
    { name: 'DB_HOST', value: 'db' },
  ];
  const template = { metadata: { labels: { app: 'web' } }, spec: { containers: [{ name: 'main', image, env }] } };
  return object('apps/v1', 'Deployment', 'web', { spec: { selector: { matchLabels: { app: 'web' } }, template } });
}

const envOf = (value: any) => value.spec.template.spec.containers[0].env.map((one: any) => one.value);
/** Client-side apply, which repeats the object in an annotation. */
const applyWithKubectl = (place: Place, body: object) => place.kubectl(['apply', '-f', '-'], JSON.stringify(body));
const pathOf = (place: Place) => `deployment/${place.ns}/-/web`;
const mirrorWith = (place: Place, registry: Registry, options = {}) =>
  mirrorOnce(registry, servers.clients, { namespaces: [place.ns], ...options });

/** All that is stored: etcd's keys as they are, and the history unpacked. */
async function everything(place: Place) {
  const exported = await collect(place.registry.export());
  return (await servers.etcd.etcdctl('get', '--prefix', `${place.prefix}/`)) + exported.join('');
}

describe('without a keyring', () => {
  test('no credential is stored, nor a hash of one, and each change shows', async ({ place, expect }) => {
    await applyWithKubectl(place, deployment('hunter-1'));
    await applyWithKubectl(place, configMap('app', { 'app.yaml': 'host: db\npassword: hunter-file\n' }));
    await place.once();
    const env = async () => envOf(await place.value(pathOf(place)));
    expect(await env()).toEqual(['<withheld:1>', 'postgres://app:<withheld:1>@db/shop', 'db']);
    expect((await place.value(`config/${place.ns}/app`)).data['app.yaml']).toBe('host: db\npassword: <withheld:1>\n');
    expect((await place.once()).changes).toBe(0);

    await applyWithKubectl(place, deployment('hunter-2'));
    await applyWithKubectl(place, deployment('hunter-2', 'web:2'));
    await place.once();
    expect(await env()).toEqual(['<withheld:2>', 'postgres://app:<withheld:1>@db/shop', 'db']);
    const { stdout } = await run(['history', pathOf(place)], { env: place.env });
    expect(stdout.match(/DB_PASSWORD.*: "<withheld:1>" → "<withheld:2>"/g)).toHaveLength(1);
    expect((await place.once()).changes).toBe(0);
    expect((await checkMirror(place.registry, servers.clients)).drift).toEqual([]);

    const stored = await everything(place);
    expect(stored).toContain('DB_PASSWORD');
    expect(stored).not.toMatch(SECRET);
    for (const algorithm of ['md5', 'sha1', 'sha256']) {
      expect(stored).not.toContain(createHash(algorithm).update('hunter-2').digest('hex').slice(0, 8));
    }
    const refusal = await run(['get', pathOf(place), '-o', 'manifest'], { env: place.env });
    expect(refusal).toMatchObject({ code: 4, stdout: '', stderr: expect.stringContaining('env[DB_PASSWORD]') });
    const listed = await run(['list', `config/${place.ns}`, '-o', 'manifest'], { env: place.env });
    expect(listed).toMatchObject({ stdout: '', stderr: expect.stringContaining('Left out') });
  });

  test('a credential that may have changed unseen says so', async ({ place, expect }) => {
    await place.create(deployment('hunter-1'), configMap('app', { TOKEN: 'hunter-1' }));
    await place.once();
    await place.kubectl(['label', 'deployment/web', 'configmap/app', 'seen=no']);
    for (const name of (await place.registry.notes.list('mirroring/position/')).keys()) {
      await place.registry.notes.set(name, undefined);
    }
    await place.once();
    expect((await place.value(`config/${place.ns}/app`)).data).toEqual({ TOKEN: '<withheld:2?>' });
    // Its generation is the same, and so is its spec.
    expect(envOf(await place.value(pathOf(place)))[0]).toBe('<withheld:1>');
  });

  test("an added name stays added, an exempt one is served, and a transform's failure tells nothing", async ({
    place,
    expect,
  }) => {
    await place.create(
      configMap('app', { LOGIN: 'hunter-which-an-error-quotes-in-part' }),
      configMap('demo', { DEMO_TOKEN: 'plain' }),
    );
    const mirror = (...flags: string[]) => run(['mirror', '--once', '-n', place.ns, ...flags], { env: place.env });
    expect((await mirror('--credential', 'login', '--not-credential', 'DEMO_*')).code).toBe(0);
    const { call } = await serve({ registry: place.registry });
    expect((await call(`/v1/kv/config/${place.ns}/demo`)).body.value.data).toEqual({ DEMO_TOKEN: 'plain' });
    expect((await checkMirror(place.registry, servers.clients)).drift).toEqual([]);
    expect((await mirror()).code).toBe(0);
    expect((await place.value(`config/${place.ns}/demo`)).data).toEqual({ DEMO_TOKEN: '<withheld:1>' });

    const transform = (value: any) => (value.data?.LOGIN ? JSON.parse(value.data.LOGIN) : value);
    expect((await place.once({ transform })).problems).toHaveLength(1);
    expect(await everything(place)).not.toMatch(SECRET);
  });
});

describe.concurrent('with a keyring', () => {
  test('an object can be put back, and the rest of it is read without the key', async ({ place, expect }) => {
    const keyed = await place.connect({ keyring });
    const large = `${'# filler\n'.repeat(60_000)}password: hunter-large\n`;
    await applyWithKubectl(place, deployment('hunter-1'));
    await place.create(configMap('large', { 'app.yaml': large }));
    await mirrorWith(place, keyed);
    const [rev, before] = [await place.now(), envOf(await place.value(pathOf(place)))];
    expect(before).toEqual([expect.stringMatching(/^<encrypted:\w+>$/), expect.stringMatching(/>@db\/shop$/), 'db']);
    expect(((await keyed.get(`config/${place.ns}/large`))!.value as any).data['app.yaml']).toBe(large);
    expect((await mirrorWith(place, keyed)).changes).toBe(0);
    const stranger = await place.connect({ keyring: generateKey() });
    for (const registry of [keyed, stranger, place.registry]) {
      expect((await checkMirror(registry, servers.clients)).drift).toEqual([]);
    }

    // The record moves, and gains an alias.
    await applyWithKubectl(place, deployment('hunter-2'));
    await place.create(service('web', { app: 'web' }), service('other', { app: 'web' }));
    await mirrorWith(place, keyed);
    expect(envOf((await keyed.get(`deployment/${place.ns}/other/web`))!.value)[0]).toBe('hunter-2');
    const after = envOf(await place.value(`deployment/${place.ns}/web/web`));
    expect(after.map((value: string, index: number) => value === before[index])).toEqual([false, true, true]);
    expect(await everything(place)).not.toMatch(SECRET);

    const env = { ...place.env, ANNALS_KEYRING: keyring };
    for (const command of [['history'], ['diff', '--from', String(rev)]]) {
      const { stdout } = await run([...command, '-n', place.ns], { env });
      expect(stdout, command[0]).toMatch(/DB_PASSWORD.*<encrypted:/);
      expect(stdout, command[0]).not.toMatch(SECRET);
    }
    const manifest = ['get', pathOf(place), '--rev', String(rev), '-o', 'manifest'];
    expect(await run(manifest, { env: place.env })).toMatchObject({ code: 4, stdout: '' });
    await place.kubectl(['apply', '-f', '-'], (await run(manifest, { env })).stdout);
    expect(envOf(await place.of('deployments').get('web'))).toEqual(envOf(deployment('hunter-1')));
  });

  test('a mirror with a new first key, or with none, writes the records anew', async ({ place, expect }) => {
    await place.create(deployment('hunter-1'));
    await mirrorWith(place, await place.connect({ keyring }));
    const next = generateKey();
    await mirrorWith(place, await place.connect({ keyring: [next, keyring] }));
    const reader = await place.connect({ keyring: next });
    expect(envOf((await reader.get(pathOf(place)))!.value)[0]).toBe('hunter-1');
    await place.once();
    expect(envOf((await reader.get(pathOf(place)))!.value)[0]).toBe('<withheld:1>');
  });
});

test('a token without secrets learns no credential by any route, even of those that 0.1.0 stored', async ({
  place,
  expect,
  skip,
}) => {
  const old = await released(skip);
  const registry = await place.connect({ keyring });
  await applyWithKubectl(place, deployment('hunter-1'));
  expect(await old.run(['mirror', '--once', '-n', place.ns], { env: place.env })).toMatchObject({ code: 0 });
  const clear = await place.now();
  await applyWithKubectl(place, deployment('hunter-2'));
  expect(await old.run(['mirror', '--once', '-n', place.ns], { env: place.env })).toMatchObject({ code: 0 });
  expect(envOf(await place.value(pathOf(place)))[0]).toBe('hunter-2');
  const changed = await place.now();

  // The upgraded mirror rewrites the record, though the cluster is as it was.
  await mirrorWith(place, registry, { credentials: { add: ['DB_HOST'] } });
  expect(await servers.etcd.etcdctl('get', '--prefix', `${place.prefix}/deployment/`)).not.toMatch(SECRET);
  await applyWithKubectl(place, deployment('hunter-3'));
  await mirrorWith(place, registry);

  const [plain, trusted] = [await serve({ registry }), await serve({ registry, anonymous: { secrets: true } })];
  const where = (value: string) => `where=${encodeURIComponent(`${PASSWORD}=${value}`)}`;
  const routes = [
    `kv/${pathOf(place)}`,
    `kv/${pathOf(place)}?rev=${clear}`,
    `kv/${pathOf(place)}?fields=${PASSWORD}`,
    'list/deployment',
    `list/deployment?rev=${clear}`,
    'history/deployment',
    'history/deployment?reverse=true',
    `diff/deployment?from=${clear}`,
    `diff/deployment?from=${clear}&to=${changed}`,
  ];
  for (const route of routes) {
    const { raw } = await plain.call(`/v1/${route}`);
    expect(raw, route).toMatch(/<(withheld|encrypted):/);
    expect(raw, route).not.toMatch(SECRET);
    expect((await trusted.call(`/v1/${route}`)).raw, route).toMatch(SECRET);
    expect((await trusted.call(`/v1/${route}`, { headers: { 'annals-secrets': 'hide' } })).raw).not.toMatch(SECRET);
  }
  for (const route of [`list/deployment?${where('hunter-3')}`, `history/deployment?${where('hunter-1')}`]) {
    const changes = async ({ call }: typeof plain) =>
      (await call(`/v1/${route}`)).body.items.filter(({ key }: any) => key);
    expect(await changes(plain), route).toEqual([]);
    expect(await changes(trusted), route).not.toEqual([]);
  }
  expect((await plain.call(`/v1/list/deployment?${where('db')}`)).body.items).toEqual([]);
  expect((await plain.call('/v1/list/deployment?where=spec.replicas=1')).body.items).toHaveLength(1);
  for (const query of ['initial=true', `rev=${clear}`]) {
    const events = await (await plain.stream(`/v1/watch/deployment?${query}`)).events(2);
    expect(JSON.stringify(events)).toContain('DB_PASSWORD');
    expect(JSON.stringify(events)).not.toMatch(SECRET);
  }
});

describe.concurrent.for([
  ['withheld', undefined],
  ['encrypted', keyring],
] as const)('release 0.1.0, where credentials are %s,', ([, key]) => {
  test('lists mirrored objects, and makes no manifest of them', async ({ place, expect, skip }) => {
    const old = await released(skip);
    const env = { ...place.env, ANNALS_KEYRING: key };
    await place.create(deployment('hunter-1'));
    await mirrorWith(place, await place.connect({ keyring: key }));
    expect((await old.run(['list', 'deployment'], { env })).stdout).toContain('web:1');
    expect((await old.run(['verify'], { env })).code).toBe(0);
    expect(await old.run(['get', pathOf(place), '-o', 'manifest'], { env })).toMatchObject({ code: 2, stdout: '' });
    expect(await old.run(['list', 'deployment', '-o', 'manifest'], { env })).toMatchObject({
      code: 0,
      stdout: '',
      stderr: expect.stringContaining('Left out'),
    });
    const { value } = JSON.parse((await old.run(['get', pathOf(place), '-o', 'json'], { env })).stdout);
    await expect(applyWithKubectl(place, value)).rejects.toThrow(/no matches for kind/);
  });

  test('sends nothing of a stored set to the cluster', async ({ place, expect, skip }) => {
    const old = await released(skip);
    const env = { ...place.env, ANNALS_KEYRING: key };
    const apply = async (body: object) => {
      const args = ['apply', '-f', '-', '--set', 'shop', '-n', place.ns];
      expect(await run(args, { env, input: JSON.stringify(body) })).toMatchObject({ code: 0 });
    };
    await apply(deployment('hunter-1'));
    const first = await place.now();
    await apply(deployment('hunter-2', 'web:2'));
    await place.kubectl(['scale', 'deployment/web', '--replicas', '2']);
    const live = await place.of('deployments').get('web');
    for (const args of [
      ['rollback', 'shop'],
      ['reconcile', '--fix'],
      ['restore', 'manifest', '--to', String(first)],
      ['get', `manifest/object/shop/Deployment.apps/${place.ns}/web`, '-o', 'manifest'],
    ]) {
      const { code, stderr, stdout } = await old.run(args, { env });
      expect(code, args[0]).not.toBe(0);
      expect(stdout + stderr, args[0]).toContain('holds no value');
    }
    expect(await old.run(['verify', '--repair'], { env })).toMatchObject({ code: 0 });
    expect(await place.of('deployments').get('web')).toEqual(live);
    expect(await everything(place)).not.toMatch(SECRET);
    expect((await run(['rollback', 'shop'], { env })).code).toBe(0);
    expect(envOf(await place.of('deployments').get('web'))).toEqual(envOf(deployment(key ? 'hunter-1' : 'hunter-2')));
  });
});
