// Each example of docs/sql.md, on a real cluster, against what kubectl says or what the test itself did.
import { readFileSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defineCollection } from 'annals';
import { createClient } from 'annals/client';
import { query, type SqlOptions } from 'annals/sql';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import * as z from 'zod';
import { SQL_EXAMPLES } from '../../src/kinds/index.ts';
import { serve } from '../gateway/support.ts';
import { moveToArchive } from '../store/archive/support.ts';
import { actingAs, receiveAudit, useAuditedServers } from '../sync/audit/support.ts';
import { object, only, Place, servers, service } from '../sync/mirror/support.ts';
import { run } from './command.ts';

useAuditedServers({ controllerManager: false, kubeletStandIn: false });

const NS = 'production';
const KINDS = [
  'pods',
  'services',
  'deployments',
  'cronjobs',
  'configmaps',
  'events',
  'namespaces',
  'clusterrolebindings',
];
const place = new Place();
const began = new Date().toISOString();
let directory: string;
let mirror: Awaited<ReturnType<Place['mirror']>>;
let earlier: { at: Date; pods: any[] };

const kubectl = (...args: string[]) => servers.cluster.kubectl(['-n', NS, ...args]);
const get = async (kinds: string): Promise<any[]> => JSON.parse(await kubectl('get', kinds, '-o', 'json')).items;
const ask = (text: string, options: SqlOptions = {}, clusters: Parameters<typeof query>[0] = place.registry) =>
  query<any>(clusters, text, { cacheDirectory: join(directory, 'cache'), ...options });
const example = async (name: keyof typeof SQL_EXAMPLES, options?: SqlOptions) =>
  (await ask(SQL_EXAMPLES[name].query, options)).rows;
const container = (name: string, image: string, cpu?: string, memory?: string) => ({
  name,
  image,
  resources: { requests: cpu && { cpu }, limits: memory && { memory } },
});
const tally = (names: string[]) =>
  [...new Set(names)].sort().map((name) => [name, names.filter((one) => one === name).length]);

async function setStatus(name: string, restarts: number, phase = 'Running') {
  const { spec } = JSON.parse(await kubectl('get', 'pod', name, '-o', 'json'));
  const statusOf = ({ name: own, image }) => ({
    name: own,
    image,
    imageID: '',
    ready: true,
    restartCount: own === 'main' ? restarts : 0,
    state:
      phase === 'Running'
        ? { running: { startedAt: `${began.slice(0, 19)}Z` } }
        : { terminated: { exitCode: 0, startedAt: `${began.slice(0, 19)}Z` } },
  });
  const sidecars = spec.initContainers?.filter(({ restartPolicy }) => restartPolicy);
  const status = {
    phase,
    containerStatuses: spec.containers.map(statusOf),
    initContainerStatuses: sidecars?.map(statusOf),
  };
  await kubectl('patch', 'pod', name, '--subresource=status', '--type=merge', '-p', JSON.stringify({ status }));
}

const waitFor = (read: () => Promise<unknown>, wanted: unknown) =>
  vi.waitFor(async () => expect(await read()).toBe(wanted), { timeout: 60_000 });

/** Waits until the mirror has the versions that the cluster has. */
async function settle() {
  for (const [kind, root] of [
    ['pods', 'pod'],
    ['deployments', 'deployment'],
    ['configmaps', 'config'],
  ]) {
    const versions = (objects: any[]) =>
      objects
        .map(({ metadata }): string => metadata.resourceVersion)
        .sort()
        .join();
    const wanted = versions(await get(kind));
    const stored = async () => (await place.registry.list(`${root}/${NS}`)).items.map(({ value }) => value as any);
    await waitFor(async () => versions((await stored()).filter((value) => value.kind !== 'CronJob')), wanted);
  }
}

beforeAll(async () => {
  directory = await mkdtemp(join(tmpdir(), 'annals-sql-'));
  await place.open();
  const create = (...objects: any[]) =>
    place.create(...objects.map((one) => ({ ...one, metadata: { ...one.metadata, namespace: NS } })));
  await place.create(object('v1', 'Namespace', NS));
  await create(object('v1', 'ServiceAccount', 'default'));
  receiveAudit(place);
  mirror = await place.mirror({ ...only(...KINDS), namespaces: undefined });
  await place.registry.journal.setArchive(join(directory, 'archive'));

  const pod = (name: string, nodeName: string, containers: object[], initContainers?: object[]) =>
    object(
      'v1',
      'Pod',
      name,
      { spec: { nodeName, containers, initContainers } },
      { labels: { app: name.split('-')[0] } },
    );
  const template = { metadata: { labels: { app: 'web' } }, spec: { containers: [container('main', 'nginx:1.27')] } };
  const job = {
    template: {
      spec: {
        restartPolicy: 'Never',
        containers: [container('main', 'report:1', '1', '1Gi'), container('helper', 'helper:1')],
      },
    },
  };
  await create(
    pod(
      'web-1',
      'node-a',
      [container('main', 'nginx:1.27', '100m', '64Mi')],
      [
        { ...container('proxy', 'envoy:1', '0.2'), restartPolicy: 'Always' },
        container('setup', 'busybox:1', '4', '1M'),
      ],
    ),
    pod('web-2', 'node-a', [container('main', 'nginx:1.27', '250m', '64Mi')]),
    pod('old-1', 'node-b', [container('main', 'nginx:1.19', '1')]),
    pod('db-1', 'node-b', [container('main', 'postgres:17', '1500m', '1.5Gi')]),
    pod('done-1', 'node-b', [container('main', 'report:1', '8', '1Gi')]),
    object('apps/v1', 'Deployment', 'web', { spec: { selector: { matchLabels: { app: 'web' } }, template } }),
    object('batch/v1', 'CronJob', 'report', { spec: { schedule: '0 0 * * *', jobTemplate: { spec: job } } }),
    object('v1', 'Pod', 'shared-1', {
      spec: {
        containers: [container('main', 'a:1'), container('other', 'b:1')],
        resources: { requests: { cpu: '2' }, limits: { memory: '1Gi' } },
      },
    }),
    object('v1', 'ConfigMap', 'settings'),
    object('v1', 'Event', 'web-1.1', {
      type: 'Warning',
      reason: 'BackOff',
      message: 'Back-off\n',
      count: 1,
      involvedObject: { kind: 'Pod', namespace: NS, name: 'web-1' },
    }),
  );
  for (const name of ['web-1', 'web-2', 'old-1', 'db-1']) await setStatus(name, 0);
  await setStatus('done-1', 0, 'Succeeded');
  await settle();
  earlier = { pods: await get('pods'), at: new Date() };

  // The web pods move under one Service, and get aliases under another.
  await create(service('web', { app: 'web' }), service('public', { app: 'web' }));
  await waitFor(async () => (await place.registry.list(`pod/${NS}/public`)).items.length, 2);
  await setStatus('web-1', 2);
  await kubectl('delete', 'pod', 'old-1', '--force');
  await kubectl('create', 'clusterrolebinding', 'brief', '--clusterrole=cluster-admin', '--user=user-c');
  await kubectl('patch', 'event', 'web-1.1', '-p', '{"count": 5}');
  await settle();
  await moveToArchive(place.registry, servers.etcd);

  await setStatus('web-1', 3);
  await setStatus('db-1', 1);
  // This change moves the pod too.
  await kubectl('label', 'pod', 'web-2', 'app=other', '--overwrite');
  await kubectl('delete', 'clusterrolebinding', 'brief');
  await kubectl('delete', 'event', 'web-1.1');
  for (const [index, user] of ['user-a', 'user-b', 'user-a'].entries()) {
    await (
      await actingAs(place, user)
    )('PATCH', `/api/v1/namespaces/${NS}/configmaps/settings`, { data: { step: `${index}` } });
  }
  await settle();
  await waitFor(async () => (await place.history(`config/${NS}/settings`)).at(-1).user?.name, 'user-a');
});

afterAll(async () => {
  await place.close();
  await rm(directory, { recursive: true, force: true });
});

test('the docs have each example as the page offers it', () => {
  const docs = readFileSync(new URL('../../docs/sql.md', import.meta.url), 'utf8');
  expect(Object.values(SQL_EXAMPLES).filter(({ query: text }) => !docs.includes(`\`\`\`sql\n${text}\n\`\`\``))).toEqual(
    [],
  );
});

test('images, now and ever', async () => {
  const running = (await get('pods')).filter(({ status }) => status.phase === 'Running');
  const uses = running.flatMap(({ metadata, spec }) =>
    [...spec.containers, ...(spec.initContainers ?? []).filter(({ restartPolicy }) => restartPolicy)].map(
      ({ image }) => ({ image, created: metadata.creationTimestamp }),
    ),
  );
  const since = (image: unknown) =>
    new Date(
      uses
        .filter((use) => use.image === image)
        .map(({ created }): string => created)
        .sort()[0],
    ).toISOString();
  expect(await example('images')).toEqual(
    tally(uses.map(({ image }) => image)).map(([image, pods]) => ({
      image,
      cluster: 'default',
      namespace: NS,
      pods,
      since: since(image),
    })),
  );
  expect((await ask("SELECT started FROM containers WHERE name = 'done-1'")).rows).toEqual([
    { started: `${began.slice(0, 19)}.000Z` },
  ]);
  expect(await example('imageHistory')).toMatchObject([
    { image: 'nginx:1.19', namespace: NS, pods: 1 },
    { image: 'nginx:1.27', namespace: NS, pods: 2 },
  ]);
});

test('limits and requests, now and in the past', async () => {
  const unlimited = (await get('pods,deployments,cronjobs')).flatMap(({ metadata, spec }) => {
    const {
      containers,
      initContainers = [],
      resources: shared,
    } = spec.jobTemplate?.spec.template.spec ?? spec.template?.spec ?? spec;
    return [...containers, ...initContainers]
      .filter(({ resources }) => !resources.limits?.memory && !shared)
      .map(({ name }) => `${metadata.name} ${name}`);
  });
  const found = (await example('memoryLimits')).map(
    ({ key, container: name }) => `${key.split(/[/:]/).at(-1)} ${name}`,
  );
  expect(found.sort()).toEqual(unlimited.sort());
  expect(found).toContain('web-1 proxy');
  expect(await example('requestedCpu')).toEqual([{ cluster: 'default', namespace: NS, cores: 4.05 }]);

  const byNode = (pods: any[]) =>
    tally(pods.filter(({ status }) => status.phase === 'Running').map(({ spec }) => spec.nodeName));
  const counted = async (options?: SqlOptions) =>
    (await example('podsByNode', options)).map(({ node, pods }) => [node, pods]);
  expect(await counted({ at: earlier.at })).toEqual(byNode(earlier.pods));
  expect(await counted()).toEqual(byNode(await get('pods')));
  expect(byNode(earlier.pods)).not.toEqual(byNode(await get('pods')));
});

test('changes: moves and aliases count nothing, and a change that moves its object counts once', async () => {
  const busiest = (await example('busiest')).filter(({ namespace }) => namespace === NS);
  expect(busiest.filter(({ changes }) => changes > 1).map(({ name, changes }) => [name, changes])).toEqual([
    ['settings', 4],
    // The API server marks a pod as deleted before it removes it.
    ['old-1', 3],
    ['web-2', 2],
  ]);
  const restarted = (await get('pods')).map(({ metadata, status }) => [
    metadata.name,
    status.containerStatuses?.[0].restartCount ?? 0,
  ]);
  expect((await example('restarts')).map(({ name, restarts }) => [name, restarts])).toEqual(
    restarted.filter(([, count]) => count > 0).sort((a, b) => b[1] - a[1]),
  );
  const all = (await ask('SELECT count(*) AS n FROM changes')).rows[0].n;
  expect((await example('activity')).reduce((sum, { changes }) => sum + changes, 0)).toBe(all);
  expect(await example('warnings')).toMatchObject([{ kind: 'Pod', name: 'web-1', reason: 'BackOff', times: 5 }]);
});

test('who changed what, and who was ever an admin', async () => {
  const ofSettings = (await example('authors')).filter(
    ({ key, type }) => key.endsWith('/settings') && type === 'update',
  );
  expect(ofSettings.map(({ username }) => username)).toEqual(['user-a', 'user-b', 'user-a']);
  const bound = (await get('clusterrolebindings')).filter(({ roleRef }) => roleRef.name === 'cluster-admin');
  const subjects: string[] = [...bound.flatMap((binding) => binding.subjects.map(({ name }) => name)), 'user-c'];
  expect((await example('clusterAdmins')).map(({ subject }): string => subject).sort()).toEqual(subjects.sort());
});

test('a fleet, and a collection of your own', async () => {
  const staging = await place.connect({ prefix: '/staging' });
  for (const workload of await get('deployments,cronjobs')) {
    const text = JSON.stringify(workload).replaceAll('nginx:1.27', 'nginx:1.28');
    await staging.put(`deployment/${NS}/-/${workload.kind === 'CronJob' ? 'cronjob:report' : 'web'}`, JSON.parse(text));
  }
  const { rows } = await ask(SQL_EXAMPLES.versions.query, {}, { prod: place.registry, staging });
  expect(rows.map(({ name, cluster, image }) => [name, cluster, image])).toEqual([
    ['web', 'prod', 'nginx:1.27'],
    ['web', 'staging', 'nginx:1.28'],
  ]);

  const owners = defineCollection('owner', { segments: ['name'], schema: z.object({ team: z.string() }) });
  await place.registry.put(owners.key(NS), { team: 'checkout' });
  expect(await example('owners')).toEqual([{ team: 'checkout', pods: (await get('pods')).length }]);
});

test('a caller who may see only a namespace gets the same rows of it, and an alias counts once', async () => {
  const tokens = [
    { name: 'team', namespaces: [NS] },
    { name: 'public', paths: [`pod/${NS}/public`] },
  ].map((one) => ({ ...one, token: one.name.padEnd(40, '0') }));
  const { url } = await serve({ registry: place.registry, tokens, sql: { cacheDirectory: join(directory, 'cache') } });
  const [team, outsider] = tokens.map(({ token }) =>
    createClient({ baseUrl: url, headers: { authorization: `Bearer ${token}` } }),
  );
  const tables = ['records', 'changes', 'containers', 'events'];
  const text = `SELECT ${tables.map((name) => `(SELECT list(t ORDER BY t::VARCHAR) FROM ${name} t WHERE namespace = '${NS}') AS ${name}`).join()}`;
  const [whole] = (await ask(text)).rows;
  expect(tables.filter((name) => whole[name].length > 0)).toEqual(tables);
  expect((await team.sql(text)).rows).toEqual([whole]);
  expect((await outsider.sql('SELECT name FROM records')).rows).toEqual([{ name: 'web-1' }]);
});

test('after a purge, each caller counts the same changes as before', async () => {
  const tokens = [{ name: 'team', namespaces: [NS], token: 'team'.padEnd(40, '0') }];
  const { url } = await serve({ registry: place.registry, tokens, sql: { cacheDirectory: join(directory, 'cache') } });
  const team = createClient({ baseUrl: url, headers: { authorization: `Bearer ${tokens[0].token}` } });
  const text = `SELECT key, rev, time, type, cause, actor, manager, username, first_seen FROM changes WHERE kind = 'Pod' ORDER BY ALL`;
  const { rows } = await ask(text);
  expect((await place.registry.purge('pod')).purged).toBeGreaterThan(10);
  expect((await ask(text)).rows).toEqual(rows);
  expect((await team.sql(text)).rows).toEqual(rows);
});

test('the time before the mirror began is a gap', async () => {
  const [{ first }] = (await ask("SELECT min(time) AS first FROM changes WHERE kind = 'Pod'")).rows;
  const { rows } = await ask("SELECT until, reason FROM gaps WHERE path = 'pod' AND since IS NULL");
  expect(rows).toEqual([{ until: expect.any(String), reason: 'the mirror had not begun to record it' }]);
  expect(Date.parse(rows[0].until)).toBeLessThanOrEqual(Date.parse(first));
  expect((await ask("FROM gaps WHERE path = 'pod' AND since IS NULL", { since: earlier.at })).rows).toEqual([]);
});

test('what was not recorded, a misspelt kind and a stale mirror are said, and --require-fresh refuses them', async () => {
  const annals = (...args: string[]) => run(['sql', ...args], { env: { ...place.env, ANNALS_CACHE_DIR: directory } });
  const count = (kind: string) => `SELECT count(*) AS n FROM records WHERE kind = '${kind}'`;
  expect(await annals(count('Pod'), '--require-fresh')).toMatchObject({ code: 0, stdout: 'n\n5\n', stderr: '' });
  expect((await annals(count('pods'))).stderr).toBe("No kind is called 'pods'. Did you mean 'Pod'?\n");
  expect(
    (await ask("FROM containers, events WHERE containers.kind = 'pod' AND events.kind = 'po'")).sources[0].unknownKinds,
  ).toEqual([
    { kind: 'pod', meant: 'Pod', table: 'containers' },
    { kind: 'po', meant: 'Pod' },
  ]);
  expect((await annals("FROM containers WHERE namespace = 'prod'")).stderr).toMatch(/had no namespace prod,/);
  expect(await annals(count('Secret'), '--require-fresh')).toMatchObject({
    code: 5,
    stdout: '',
    stderr: expect.stringMatching(/Not recorded.*secrets/),
  });

  await mirror.stop();
  expect(await annals(count('Pod'))).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^warning: The data of pod is stale since/),
  });
  expect(await annals('SELECT count(*) FROM changes', '--require-fresh')).toMatchObject({ code: 5, stdout: '' });
  expect(await annals(count('owner'), '--require-fresh')).toMatchObject({ code: 0, stderr: '' });
  expect(
    (await ask("SELECT until FROM gaps WHERE path = 'pod' AND since IS NOT NULL AND reason NOT LIKE '%purged'")).rows,
  ).toEqual([{ until: null }]);
});
