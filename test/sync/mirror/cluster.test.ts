import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect as globalExpect } from 'vitest';
import { parse } from 'yaml';
import { checkMirror, mirrorStatus } from '../../../src/sync/index.ts';
import { run, start } from '../../support/cli.ts';
import { hasSamples, sample } from '../../support/samples.ts';
import { configMap, object, type Place, pod, servers, service, test, useServers } from './support.ts';

useServers({ controllerManager: true });

const DEPLOY = fileURLToPath(new URL('../../../deploy', import.meta.url));
const EVERYTHING = { namespaces: undefined };

const template = (labels: object, spec: object = {}) => ({ metadata: { labels }, spec: { ...pod('').spec, ...spec } });

const workload = (kind: string, name: string, spec: object = {}) =>
  object('apps/v1', kind, name, {
    spec: { selector: { matchLabels: { app: name } }, template: template({ app: name }), ...spec },
  });

/** Waits until the registry's objects of these kinds are the ones that kubectl gives, field for field. */
async function matchKubectl(expect: typeof globalExpect, place: Place, kinds: Record<string, string>) {
  const byName = (objects: any[]) => Object.fromEntries(objects.map((one) => [one.metadata.name, one]));
  for (const [root, kind] of Object.entries(kinds)) {
    const compare = async () => {
      const theirs = JSON.parse(await place.kubectl(['get', kind, '-o', 'json'])).items;
      const ours = (await place.registry.list(`${root}/${place.ns}`)).items.map(({ value }) => value);
      expect(ours).toHaveLength(theirs.length);
      expect(byName(ours)).toEqual(byName(theirs));
      return true;
    };
    await expect.poll(compare, { interval: 500, timeout: 60_000 }).toBe(true);
  }
}

describe.concurrent('with controllers', () => {
  test.skipIf(!hasSamples)('Online Boutique is mirrored exactly as kubectl shows it', async ({ place, expect }) => {
    await place.mirror();
    await place.kubectl(['apply', '-f', sample('online-boutique.yaml')]);
    await expect.poll(() => place.paths('pod'), { timeout: 60_000 }).toHaveLength(12);
    await matchKubectl(expect, place, { pod: 'pods', service: 'services', deployment: 'deployments' });

    const name = (await place.kubectl(['get', 'pods', '-l', 'app=frontend', '-o', 'name'])).trim().slice('pod/'.length);
    for (const through of ['frontend', 'frontend-external']) {
      const { stdout } = await run(['list', `pod/${place.ns}/${through}`, '-o', 'name'], { env: place.env });
      expect(stdout).toBe(`pod/${place.ns}/${through}/frontend/${name}\n`);
    }
    expect(await place.paths('deployment', '-')).toEqual(['-/loadgenerator']);
  });

  test.skipIf(!hasSamples)(
    "CockroachDB's StatefulSet is found under both of its Services",
    async ({ place, expect }) => {
      await place.mirror();
      // Its PodDisruptionBudget is of a version that is no longer served. kubectl applies the rest.
      await place.kubectl(['apply', '-f', sample('cockroachdb-statefulset.yaml')]).catch(() => {});
      await expect.poll(() => place.paths('pod')).toContain('cockroachdb/statefulset:cockroachdb/cockroachdb-0');
      expect(await place.paths('pod', 'cockroachdb-public')).toContain(
        'cockroachdb-public/statefulset:cockroachdb/cockroachdb-0',
      );
      expect(await place.paths('deployment')).toEqual(['cockroachdb/statefulset:cockroachdb']);
      await place.of('service').delete('cockroachdb');
      await expect.poll(() => place.paths('deployment')).toEqual(['cockroachdb-public/statefulset:cockroachdb']);
      await matchKubectl(expect, place, { pod: 'pods', deployment: 'statefulsets' });
    },
  );

  test('each kind of workload has its name in the keys, and its Service has its endpoints', async ({
    place,
    expect,
  }) => {
    const job = { template: template({ app: 'batch' }, { restartPolicy: 'Never' }) };
    await place.create(
      ...['web', 'db', 'batch'].map((app) => service(app, { app })),
      service('a-db', { app: 'db' }),
      workload('Deployment', 'web', { replicas: 2 }),
      workload('StatefulSet', 'db'),
      workload('DaemonSet', 'agent'),
      object('batch/v1', 'Job', 'migrate', { spec: job }),
      object('batch/v1', 'CronJob', 'backup', {
        spec: { schedule: '0 0 1 1 *', suspend: true, jobTemplate: { spec: job } },
      }),
      pod('lone'),
    );
    await place.mirror();
    expect(await place.paths('deployment')).toEqual([
      '-/daemonset:agent',
      'batch/cronjob:backup',
      'batch/job:migrate',
      'db/statefulset:db',
      'web/web',
    ]);
    const folders = async () => (await place.paths('pod')).map((path) => path.replace(/\/[^/]+$/, ''));
    await expect
      .poll(folders)
      .toEqual(['-/-', '-/daemonset:agent', 'batch/job:migrate', 'db/statefulset:db', 'web/web', 'web/web']);
    await expect.poll(async () => (await place.value(`endpoint/${place.ns}/web`))?.endpoints).toHaveLength(2);
  });

  test('events name the manager that made the change, and the release', async ({ place, expect }) => {
    const manifest = (image: string, replicas?: number) =>
      JSON.stringify(
        workload('Deployment', 'web', {
          replicas,
          template: template({ app: 'web' }, { containers: [{ name: 'main', image }] }),
        }),
      );
    const apply = (input: string, ...flags: string[]) =>
      run(['apply', '-f', '-', '--set', 'shop', '-n', place.ns, ...flags], { env: place.env, input });
    await place.mirror();
    expect(await apply(`${manifest('web:1', 1)}\n${JSON.stringify(configMap('old'))}`)).toMatchObject({ code: 0 });
    await place.kubectl(['scale', 'deployment', 'web', '--replicas', '2']);
    await place.kubectl(['label', 'deployment', 'web', 'tier=front']);
    expect(await apply(manifest('web:2'), '--prune')).toMatchObject({ code: 0 });

    const authors = async (root: string) =>
      (await place.history(`${root}/${place.ns}`))
        .filter(({ name, manager }) => name !== 'kube-root-ca.crt' && manager !== 'kube-controller-manager')
        .map(({ type, manager, release }) => [type, manager, release]);
    await expect
      .poll(() => authors('deployment'))
      .toEqual([
        ['create', 'annals/shop', 'shop#1'],
        ['update', 'kubectl', undefined],
        ['update', 'kubectl-label', undefined],
        ['update', 'annals/shop', 'shop#2'],
      ]);
    await expect
      .poll(() => authors('config'))
      .toEqual([
        ['create', 'annals/shop', 'shop#1'],
        ['delete', undefined, 'shop#2'],
      ]);
  });

  test('the shipped manifests are accepted, and their role is all that the mirror needs', async ({ place, expect }) => {
    const { cluster } = servers;
    await cluster.kubectl(['apply', '-k', DEPLOY, '--warnings-as-errors']);
    const token = (await cluster.kubectl(['create', 'token', 'annals-mirror', '-n', 'annals'])).trim();
    const clients = await place.clients({ token });
    const warnings: string[] = [];
    const ignore = () => {};
    const logger = {
      debug: ignore,
      info: ignore,
      error: ignore,
      warn: (_: object, text: string) => void warnings.push(text),
    };
    await place.once({ ...EVERYTHING, logger }, clients);
    const mirror = place.start({ ...EVERYTHING, logger }, clients);
    expect(await mirror.synced).toMatchObject({ stale: [], problems: [] });
    await place.create(pod('later'));
    await expect.poll(() => place.paths('pod')).toEqual(['-/-/later']);
    // The pods exist, so they pass the namespace's restricted security level.
    await expect.poll(async () => (await place.registry.list('pod/annals/-/annals-mirror')).items).toHaveLength(2);
    expect(await checkMirror(place.registry, clients)).toMatchObject({ unchecked: [] });
    expect(warnings).toEqual([]);

    const pods = clients.dynamic().resource('pods', place.ns);
    await expect(pods.delete('later')).rejects.toMatchObject({ code: 'FORBIDDEN' });
    await expect(pods.get('later')).rejects.toMatchObject({ code: 'FORBIDDEN' });
  });

  test('the command syncs once, checks, and runs until it is interrupted', async ({ place, expect }) => {
    const annals = (...args: string[]) => run(['mirror', ...args], { env: place.env });
    await place.create(configMap('settings'));
    const once = await annals('--once', '-n', `${place.ns},misspelt`);
    expect(once.stderr.match(/no namespace ".*"/g)).toEqual(['no namespace "misspelt"']);
    expect(once).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Synced \d+ objects/) });
    expect(once.stderr).toContain(place.prefix);

    await place.of('configmap').patch('settings', { data: { colour: 'blue' } });
    const drifted = await annals('--check');
    expect(drifted.code).toBe(1);
    expect(drifted.stdout).toMatch(new RegExp(`different +config/${place.ns}/settings`));

    const [container] = parse(readFileSync(`${DEPLOY}/mirror.yaml`, 'utf8')).spec.template.spec.containers;
    const args = container.args.map((arg: string) =>
      arg.replace(`0.0.0.0:${container.ports[0].containerPort}`, '127.0.0.1:0'),
    );
    expect(args).toContain('127.0.0.1:0');
    await using daemon = await start([...args, '-n', place.ns], { env: place.env });
    const url = (await daemon.waitForLine(/^Serving/)).split(' ').at(-1);
    await daemon.waitForLine(/^Synced/);
    for (const { httpGet } of [container.startupProbe, container.livenessProbe, container.readinessProbe]) {
      expect(httpGet.port).toBe(container.ports[0].name);
      await expect.poll(async () => (await fetch(new URL(httpGet.path, url))).status).toBe(200);
    }
    expect(await annals('--check')).toMatchObject({ code: 0, stdout: expect.stringContaining('No drift') });
    await daemon.stop('SIGTERM');
    expect(await daemon.exited).toMatchObject({ code: 0 });
    expect((await mirrorStatus(place.registry))?.leader).toBeUndefined();

    const narrowed = await annals('--once', '-n', place.ns, '--exclude', 'cm');
    expect(narrowed).toMatchObject({ code: 4, stderr: expect.stringContaining('--out-of-scope') });
  });

  test('the command explains bad input, and a missing kubeconfig', async ({ place, expect }) => {
    const { KUBECONFIG: _, ...withoutCluster } = place.env;
    const cases: [string[], string, Record<string, string>?][] = [
      [['--once'], 'No kubeconfig', withoutCluster],
      [['-n', 'Shop'], "cannot be a namespace's name"],
      [['-l', 'a in b'], 'label selector'],
      [['--exclude', 'widgets'], 'Cannot exclude'],
      [['--resource', 'leases,'], 'A resource is empty'],
      [['--cluster-name', ''], 'name is empty'],
      [['--once', '--check'], 'cannot be used with'],
    ];
    for (const [args, message, env = place.env] of cases) {
      expect(await run(['mirror', ...args], { env })).toMatchObject({
        code: 2,
        stderr: expect.stringContaining(message),
      });
    }
    expect(await mirrorStatus(place.registry)).toBeUndefined();
  });
});
