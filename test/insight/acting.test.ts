// Controllers and notifiers on a real control plane.
import { readFile } from 'node:fs/promises';
import { filter, type Registry } from 'annals';
import { apply, parseManifests } from 'annals/sync';
import { describe } from 'vitest';
import { startNotifier } from '../../src/insight/notify/notifier.ts';
import { startScript } from '../support/cli.ts';
import { Receiver } from '../support/receiver.ts';
import { configMap, servers, service } from '../sync/mirror/support.ts';
import { crashing, deployment, type Stage, test, useStage } from './stage.ts';

useStage();

/** Posts the messages about a stage's namespace to a new receiver, until the test ends. */
async function listen(stage: Stage, registry: Registry = stage.registry, wait = 1500) {
  const receiver = await new Receiver().start();
  const webhook = await receiver.webhook();
  const { signal } = new AbortController();
  const running = await startNotifier(registry, {
    name: stage.ns,
    selection: filter.inNamespace(stage.ns),
    wait,
    webhook,
    signal,
  });
  stage.defer(() => receiver.stop());
  stage.defer(() => running.stop());
  return receiver;
}

describe.concurrent('on a cluster', () => {
  test('a rollout is one message, a move is none, and a failure names its cause', async ({ stage, expect }) => {
    const { ns } = stage;
    await stage.create(
      service('api', { app: 'api' }),
      deployment('api', {}, { resources: { limits: { memory: '512Mi' } } }),
    );
    await stage.settled();
    const receiver = await listen(stage);
    await stage.editContainer('api', { image: 'example.com/api:2' }, 'kubectl-set');
    await stage.settled();
    await stage.recorded(`deployment/${ns}/-/api`, () => stage.of('services').delete('api'));
    await stage.editContainer('api', { resources: { limits: { memory: '64Mi' } } });
    await stage.settled();
    await stage.fail(crashing('OOMKilled', 137));
    await expect.poll(() => receiver.titles.at(-1)).toContain('is unwell');
    await stage.editContainer('api', { resources: { limits: { memory: '512Mi' } } });
    await expect.poll(() => receiver.titles.at(-1)).toContain('has recovered');

    const edited = `deployment/api in ${ns} was changed by an unknown user with kubectl-edit`;
    expect(receiver.requests.map(({ body: { data } }) => [data.title, ...data.details])).toEqual([
      [
        `deployment/api in ${ns} was changed by an unknown user with kubectl-set`,
        'image of api: 1 → 2',
        'This starts a rollout.',
      ],
      [`service/api in ${ns} was deleted by an unknown author`],
      [edited, 'memory limit of api: 512Mi → 64Mi', 'This starts a rollout.'],
      [
        expect.stringMatching(/^deployment.api in \S+ is unwell \(\w+\)$/),
        expect.stringMatching(/^Symptoms: .*2 pods: OOMKilled/),
        expect.stringMatching(
          /^First suspect \(likely, not proof\): deployment.api .* memory limit of api: 512Mi → 64Mi/,
        ),
      ],
      [edited, 'memory limit of api: 64Mi → 512Mi', 'This starts a rollout.'],
      [`deployment/api in ${ns} has recovered (Available)`, expect.stringMatching(/^It was unwell for \d+s/)],
    ]);
  });

  test('a release is one message, and a selector that matches nothing makes its Service unwell', async ({
    stage,
    expect,
  }) => {
    const { ns } = stage;
    const receiver = await listen(stage);
    const api: any = deployment('api');
    api.spec.template.metadata.annotations = { 'annals/stand-in': 'pending' };
    const objects = [configMap('settings'), service('api', { app: 'api' }), api];
    const manifests = parseManifests(JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }));
    const applying = apply(stage.registry, servers.clients, { set: ns, namespace: ns, manifests, wait: true });
    // The release waits for its pods, which start only once the mirror has all of its objects.
    const paths = [`config/${ns}/settings`, `service/${ns}/api`, stage.path()];
    await stage.until(
      async () => (await stage.registry.list(paths)).items.length === 3 && (await stage.pods()).length === 2,
    );
    for (const { metadata } of await stage.pods()) {
      await stage.of('pods').patch(metadata.name, { metadata: { annotations: null } }, { fieldManager: 'kubelet' });
    }
    await applying;
    await stage.until(async () => (await stage.value(`endpoint/${ns}/api`))?.endpoints[0]?.conditions.ready);
    await expect
      .poll(() => receiver.titles)
      .toEqual([expect.stringMatching(/^Release \S+#1 was applied by \S+, with 3 changes$/)]);
    await stage.edit('services', 'api', { spec: { selector: { app: 'apy' } } });
    await expect
      .poll(() => receiver.titles.slice(1))
      .toEqual([
        `service/api in ${ns} was changed by an unknown user with kubectl-edit`,
        `service/api in ${ns} is unwell (No endpoints)`,
      ]);
    await stage.edit('services', 'api', { spec: { selector: { app: 'api' } } });
    await expect.poll(() => receiver.titles.at(-1)).toContain(`service/api in ${ns} has recovered`);
  });

  test('a mirror that stops is said to be blind, and a controller waits for it', async ({ stage, expect }) => {
    const registry = await stage.connect();
    const scope = { exclude: ['*'], resources: ['configmaps'] };
    await stage.create(configMap('a'), configMap('b'));
    const mirror = await stage.mirror(scope, servers.clients, registry);
    const receiver = await listen(stage, registry, 500);
    const calls: string[] = [];
    const control = () =>
      registry.controller(
        'maps',
        'config',
        (entry, { id }) => /\/[ab]$/.test(id) && calls.push(`${id.at(-1)} ${entry ? 'exists' : 'gone'}`),
      );
    await (await control()).stop();
    await mirror.stop();
    await expect
      .poll(() => receiver.titles)
      .toEqual(['Annals is blind to the cluster, so changes and failures may go unreported']);
    expect(receiver.requests[0]!.body.data.details[0]).toMatch(
      /^Changes to config.* since .* may be missing: the mirror is not running\.$/,
    );
    calls.length = 0;
    await control();
    await expect
      .poll(async () => (await registry.controllers())[0])
      .toMatchObject({ paused: expect.stringContaining('not running') });
    await stage.of('configmaps').delete('b');
    expect(calls).toEqual([]);

    await stage.mirror(scope, servers.clients, registry);
    await expect.poll(() => calls.toSorted()).toEqual(['a exists', 'b gone']);
    await expect.poll(() => receiver.titles).toContain('Annals sees the cluster again');
    expect(receiver.titles).toContainEqual(expect.stringContaining(`configmap/b in ${stage.ns} was deleted`));
  });

  test("the guide's operator keeps a budget for each protected Deployment", async ({ stage, expect }) => {
    const [guide, example] = await Promise.all(
      ['docs/services.md', 'examples/budget-operator.ts'].map((path) =>
        readFile(new URL(`../../${path}`, import.meta.url), 'utf8'),
      ),
    );
    expect(guide).toContain(example);
    const labels = { 'example.com/protect': 'yes' };
    await stage.create(
      service('api', { app: 'api' }),
      ...['api', 'web'].map((name) => deployment(name, {}, {}, { labels })),
      deployment('plain'),
    );
    const env = { ...stage.env, ANNALS_PREFIX: stage.registry.prefix };
    const budgets = async () => (await stage.of('poddisruptionbudgets').list()).items as any[];
    const names = async () => (await budgets()).map(({ metadata, spec }) => `${metadata.name} ${spec.maxUnavailable}`);
    await using first = startScript('examples/budget-operator.ts', [], { env });
    await first.waitForLine('Started budgets.');
    await expect.poll(names).toEqual(['api-budget 1', 'web-budget 1']);
    const { uid } = (await budgets())[0].metadata;

    await stage.recorded(`deployment/${stage.ns}/-/api`, () => stage.of('services').delete('api'));
    await stage.edit('deployments', 'api', { spec: { replicas: 4 } });
    await stage.of('poddisruptionbudgets').delete('web-budget');
    await expect.poll(names).toEqual(['api-budget 2', 'web-budget 1']);
    expect((await budgets())[0].metadata.uid).toBe(uid);
    expect(await first.stop()).toMatchObject({ code: 0, stderr: '' });

    await stage.recorded(stage.path('web'), () => stage.of('deployments').delete('web'));
    await using second = startScript('examples/budget-operator.ts', [], { env });
    await second.waitForLine('Started budgets.');
    await expect.poll(names).toEqual(['api-budget 2']);
  });
});
