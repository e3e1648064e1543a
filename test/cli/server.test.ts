import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { defineCollection, type Registry } from 'annals';
import { serveGateway } from 'annals/gateway';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import * as z from 'zod';
import { issueChain } from '../support/certificates.ts';
import { skewedBy } from '../support/child.ts';
import { start } from '../support/cli.ts';
import { configMap, crd, job, secret, service, widget } from '../sync/apply/fixtures.ts';
import { jsonLines } from './support.ts';
import { annals, atEnd, etcd, folder, inEtcd, kubectl, mirrorTo, workload } from './world.ts';

const TOKENS = { admin: 'admin-0123456789abcdef', viewer: 'viewer-0123456789abcdef', team: 'team-0123456789abcdef' };
const tokens = [
  { name: 'admin', token: TOKENS.admin, secrets: true },
  { name: 'viewer', token: TOKENS.viewer },
  { name: 'team', token: TOKENS.team, namespaces: ['shop'] },
];
const flags = defineCollection('flag', { segments: ['namespace', 'name'], schema: z.unknown() });
const vault = defineCollection('vault', { segments: ['name'], schema: z.unknown(), encrypted: true });

let registry: Registry;
let url: string;
/** A revision from before the changes, and its cursor. */
let before: { rev: number; cursor: string };

const as = (user: keyof typeof TOKENS) => ({ ANNALS_SERVER: url, ANNALS_TOKEN: TOKENS[user], TZ: 'UTC' });

beforeAll(async () => {
  await kubectl(
    'create -f -',
    ...['shop', 'payroll'].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })),
    crd('a.example'),
  );
  await kubectl('wait --for condition=Established crd/widgets.a.example');
  const web = (image: string, password: string) =>
    workload('web', image, { DB_PASSWORD: password, SAUCE: `${password}-sauce` });
  const involvedObject = { apiVersion: 'apps/v1', kind: 'Deployment', namespace: 'shop', name: 'web' };
  const event = {
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { name: 'e' },
    involvedObject,
    type: 'Warning',
    reason: 'Slow',
    message: 'Too slow',
  };
  await kubectl(
    'apply -n shop -f -',
    web('web:1', 'hunter2'),
    secret({ password: 'swordfish' }),
    configMap('old'),
    job('once'),
    widget('a.example'),
    event,
  );
  await kubectl('apply -n payroll -f -', configMap('salaries'));
  registry = await mirrorTo('/annals', { secrets: 'encrypt', credentials: { add: ['SAUCE'] } });
  await registry.put(vault.key('a'), { pin: 'opensesame' });
  before = await registry.resolve();

  // The Service makes the Deployment move.
  await kubectl('apply -n shop -f -', web('web:2', 'hunter3'), secret({ password: 'tuna' }), service('web'));
  await kubectl('delete -n shop configmap/old');
  await vi.waitFor(async () => {
    expect((await registry.list(['config/shop/old', 'deployment/shop/-/web'])).items).toEqual([]);
    expect(JSON.stringify(await registry.list(['secret', 'deployment']))).toMatch(/hunter3.*dHVuYQ==/);
  }, 60_000);
  await registry.put(vault.key('a'), { pin: 'abracadabra' });
  await registry.put(flags.key('shop', 'big'), { id: 2n ** 62n + 1n });
  // These take more than one page of a list or of history.
  await Promise.all(Array.from({ length: 2100 }, (_, n) => registry.put(`test/${n}`, { n })));
  await etcd.etcdctl('put', `${registry.prefix}/config/shop/broken`, '{');

  const gateway = await serveGateway({ port: 0, clusters: { eu: registry }, tokens });
  atEnd(() => gateway.close());
  url = gateway.url;
});

/** Ages and the journal's sizes move on between two runs, and so does the revision, as the mirror saves its place. */
const steady = (text: string) => text.replaceAll(/\b\d+[smh](\d+[sm])?\b/g, 'AGE').replaceAll(/ +/g, ' ');

// `get` and `history` give up an optional search after two seconds, which a busy machine may make one side do.
describe('a command gives the same through a gateway as against etcd', { retry: 2 }, () => {
  test.for([
    ['get secret/shop/db -o manifest', 0],
    ['get flag/shop/big -o yaml', 0],
    ['get deploy/web -n shop --rev REV -o json', 0],
    ['get deployment/shop/-/web', 0],
    ['get cm/old -n shop', 3],
    ['get cm/a -n nowhere', 3],
    ['get config/shop', 2],
    ['get test/1 --rev 99999999', 2],
    ['list -n shop', 0],
    ['list -n shop -o manifest', 0],
    ['list widgets -o wide', 0],
    ['list test -o json', 0],
    ['list test --where n>1 --limit 2050 -o yaml', 0],
    ['list jobs --at 2001-01-01', 0],
    ['list leases --require-fresh', 5],
    ['list nonsense', 2],
    ['history deploy/web -n shop', 0],
    ['history vault -o csv', 0],
    ['history test --reverse -o jsonl', 0],
    ['history deployment --after CURSOR --where spec.template.spec.containers.image=~*:2 -o json', 0],
    ['history -n shop --by kubectl-client-side-apply --limit 2', 0],
    ['diff -n shop --from REV --exit-code', 1],
    ['diff deployment --from REV --where spec.template.spec.containers.image=web:2 -o json', 0],
    ['diff secret --from REV --where data.password=dHVuYQ== -o json', 0],
    ['diff -n shop --with payroll', 0],
    ['events -n shop', 0],
    ['kinds', 0],
    ['retention', 0],
    ['why deploy/web -n shop --at LAST -o markdown', 0],
    ['why deploy/none -n shop', 3],
    ['status', 0],
    ['__complete -- get config/shop/', 0],
  ] as const)('%s', async ([template, code]) => {
    const last = (await registry.get('flag/shop/big'))!.rev;
    const line = template.replace('REV', `${before.rev}`).replace('CURSOR', before.cursor).replace('LAST', `${last}`);
    async function compare() {
      const runs = await Promise.all([annals(line, inEtcd('/annals')), annals(line, as('admin'))]);
      const [direct, through] = runs.map((run) => ({ ...run, stdout: steady(run.stdout), stderr: steady(run.stderr) }));
      expect(through).toEqual(direct);
      return direct!;
    }
    let direct: Awaited<ReturnType<typeof compare>> | undefined;
    while (!direct) {
      const { rev } = await registry.resolve();
      direct = await compare().catch(async (error: unknown) => {
        // A difference counts only if nothing was written meanwhile.
        if ((await registry.resolve()).rev === rev) throw error;
        return undefined;
      });
    }
    expect(direct.code, direct.stderr).toBe(code);
    expect(direct.stdout + direct.stderr).not.toBe('');
  });

  test.for([
    'watch -n shop --rev REV',
    'watch test --initial -o csv',
    'watch deployment --initial --after CURSOR -o jsonl',
  ])('%s', async (template) => {
    const args = template.replace('REV', `${before.rev}`).replace('CURSOR', before.cursor).split(' ');
    const last = /config\/shop\/broken|synced|movedFrom/;
    const [direct, through] = await Promise.all(
      [inEtcd('/annals'), as('admin')].map(async (env) => {
        await using watch = await start(args, { env });
        await Promise.all([watch.waitForLine('Watching'), watch.waitForLine(last)]);
        const { stdout, ...rest } = await watch.stop();
        const lines = stdout.split('\n');
        // The revision of a marker is that of the moment.
        return {
          ...rest,
          lines: lines
            .slice(0, lines.findIndex((line) => last.test(line)) + 1)
            .map((line) => line.replace(/\d+,synced/, '')),
        };
      }),
    );
    expect(through).toEqual(direct);
    expect(direct!.code).toBe(0);
  });
});

describe('permissions', () => {
  test('a table hides the credentials that only the mirror knows of, even from someone who may read them', async () => {
    const { stdout } = await annals('history deploy/web -n shop -o csv', as('admin'));
    expect(stdout).toMatch(/SAUCE\]\.value: ""<encrypted:/);
    expect(stdout).not.toContain('hunter');
  });

  test('a withheld value is called withheld, never empty or unchanged, and makes no manifest', async () => {
    const [list, history, diff, one, all, where] = await Promise.all(
      [
        'list secrets -n shop -o csv',
        'history secret/shop/db',
        `diff vault --from ${before.rev}`,
        'get secret/shop/db -o manifest',
        'list -n shop -o manifest',
        'list secret --where type=Opaque',
      ].map((line) => annals(line, as('viewer'))),
    );
    expect(list!.stdout).toContain('secret/shop/db,shop,db,Opaque,,');
    expect(list!.stderr).toContain('viewer may not read them');
    expect(history!.stdout).toMatch(/update +secret\/shop\/db .*\(withheld\)/);
    expect(diff!.stdout).toContain('value changed (withheld)');
    expect(one).toMatchObject({ code: 4, stdout: '' });
    expect(all!.stdout).toContain('kind: Service');
    expect(all!.stdout).not.toContain('kind: Secret');
    expect(where!.stderr).toContain('--where never matches');
  });

  test('someone who may see one namespace is told so, and learns nothing of the rest', async () => {
    const lines = [
      'list cm',
      'list cm -n shop',
      'list cm -n payroll',
      'status',
      'kinds',
      'retention',
      'history deploy/web -n shop',
    ];
    const [wide, own, other, status, kinds, retention, history] = await Promise.all(
      lines.map((line) => annals(line, as('team'))),
    );
    expect(wide).toMatchObject({ code: 0, stderr: expect.stringContaining('only a part') });
    expect(own!.stderr).not.toContain('only a part');
    expect([other!.code, retention!.code, history!.code]).toEqual([4, 4, 0]);
    expect(status).toMatchObject({ code: 0, stdout: expect.stringMatching(/Namespaces +shop\n/) });
    expect(JSON.stringify([wide, own, status, kinds, retention, history])).not.toMatch(/payroll|salaries|vault/);

    const ask = (route: string) => fetch(`${url}/v1/${route}`, { headers: { authorization: `Bearer ${TOKENS.team}` } });
    expect(await (await ask('mirror')).json()).toEqual({ hasRun: true });
    expect([(await ask('report')).status, (await ask('staleness/config/payroll')).status]).toEqual([403, 403]);
    expect(await (await ask('list/deployment?masked')).text()).not.toContain('hunter');
  });

  test("a consumer's failure, which may quote a credential, takes the right to secrets", async () => {
    // The registry withholds an error about a record with credentials. It cannot know of one that came from elsewhere.
    const fail = () => Promise.reject(new Error('The database refused the password hunter2.'));
    const consumer = await registry.consume('sync', 'flag', fail, { from: 'start' });
    onTestFinished(() => consumer.stop());
    await expect.poll(async () => (await registry.consumers())[0]?.failure).toBeDefined();
    const [admin, viewer] = await Promise.all([annals('status', as('admin')), annals('status -o json', as('viewer'))]);
    expect(admin.stderr).toContain('hunter2');
    expect(viewer.stderr).toContain('sync is stuck');
    expect(viewer.stdout + viewer.stderr).not.toContain('hunter2');
  });

  test('a cursor file is not continued under other permissions', async () => {
    const line = `history flag -o jsonl --cursor-file ${join(folder, 'cursor')}`;
    expect(jsonLines((await annals(line, as('team'))).stdout)).toHaveLength(1);
    expect(await annals(line, as('team'))).toMatchObject({ code: 0, stdout: '' });
    expect(await annals(line, as('admin'))).toMatchObject({
      code: 6,
      stderr: expect.stringContaining('other permissions'),
    });
  });
});

describe('reaching the gateway', () => {
  test.for([
    ['put test/a 1 --server URL', {}, 2, 'put needs etcd'],
    ['put test/a 1', {}, 2, 'needs etcd'],
    ['retention --max-age 1d', {}, 2, 'needs etcd'],
    ['list --server URL --prefix /annals', {}, 2, 'one or the other'],
    ['list --server annals.example', {}, 2, "not a gateway's URL"],
    ['list', { ANNALS_TOKEN: undefined }, 4, 'annals login'],
    ['sql select(1)', { ANNALS_TOKEN: 'wrong' }, 4, 'annals login'],
    ['get test/1 --server URL/clusters/us', {}, 2, 'Those that you may use: eu'],
    ['get test/1 --server URL/elsewhere', {}, 1, 'no Annals gateway'],
    // This is a spelling of loopback that the command does not know, so even a failing guard stays on this machine.
    ['list --server http://[::ffff:127.0.0.1]:PORT', {}, 4, 'never sent unencrypted'],
  ] as const)('%s is refused with the reason', async ([template, env, code, reason]) => {
    const line = template.replace('URL', url).replace('PORT', new URL(url).port);
    expect(await annals(line, { ...as('admin'), ...env })).toMatchObject({
      code,
      stdout: '',
      stderr: expect.stringContaining(reason),
    });
  });

  test("a duration counts from the gateway's clock", async () => {
    const { stdout, stderr } = await annals(`history flag --since 30m -o name --server ${url}/clusters/eu/`, {
      ...as('admin'),
      ...skewedBy(7_200_000),
    });
    expect(stdout).toBe('flag/shop/big\n');
    expect(stderr).toContain("ahead of the gateway's");
  });

  test('a watch outlives its tokens without missing an event, and without calling that an outage', async () => {
    let logins = 0;
    const authenticate = () => ({ name: `login-${++logins}`, expires: new Date(Date.now() + 1500) });
    const gateway = await serveGateway({ port: 0, registry, authenticate });
    atEnd(() => gateway.close());
    const env = { ...as('admin'), ANNALS_SERVER: gateway.url };
    await using watch = await start(['watch', 'flag/live', '--require-fresh', '-o', 'name'], { env });
    await watch.waitForLine('Watching');
    const first = logins;
    await registry.put(flags.key('live', 'a'), 1);
    await expect.poll(() => logins).toBeGreaterThan(first);
    await registry.put(flags.key('live', 'b'), 1);
    await watch.waitForLine('flag/live/b');
    expect(await watch.stop()).toMatchObject({ code: 0, stdout: 'flag/live/a\nflag/live/b\n' });
  });

  test("TLS trusts the machine's authorities and no others, and a watch reports the gateway's end", async () => {
    await issueChain(folder);
    const [cert, key] = await Promise.all(['crt', 'key'].map((end) => readFile(join(folder, `server.${end}`))));
    const gateway = await serveGateway({ port: 0, registry, tokens, tls: { cert: cert!, key: key! } });
    atEnd(() => gateway.close());
    const trusting = (name: string) => ({
      ...as('admin'),
      ANNALS_SERVER: gateway.url,
      SSL_CERT_FILE: join(folder, `${name}.crt`),
    });
    expect(await annals('get test/1', trusting('stranger'))).toMatchObject({
      code: 5,
      stderr: expect.stringContaining('certificate'),
    });
    await using watch = await start(['watch', 'test', '--require-fresh'], { env: trusting('root') });
    await watch.waitForLine('Watching');
    await gateway.close();
    expect(await watch.exited).toMatchObject({ code: 5, stderr: expect.stringContaining('The watch is stale') });
  });
});
