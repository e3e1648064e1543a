import { describe, expect } from 'vitest';
import { parseManifests, reconcile } from '../../../src/sync/index.ts';
import { actions, configMap, deployment, service, yaml } from './fixtures.ts';
import { clients, cluster, test } from './world.ts';

const RBAC = 'rbac.authorization.k8s.io/v1';

function withPod(spec: object, container: object = {}) {
  const object: any = deployment();
  Object.assign(object.spec.template.spec, spec);
  Object.assign(object.spec.template.spec.containers[0], container);
  return object;
}

describe('a default of the server never blocks a change', () => {
  test('of strategy, in a dry run, an apply and a rollback', async ({ world: { send, back, api } }) => {
    const strategy = async () => (await api('deploy').get('web')).spec.strategy;
    const recreating = deployment({ strategy: { type: 'Recreate' } });
    await send([deployment()]);
    const planned = await send([recreating], { dryRun: true });
    expect(planned.objects[0].changes?.map(({ field }) => field).sort()).toEqual([
      'spec.strategy.rollingUpdate.maxSurge',
      'spec.strategy.rollingUpdate.maxUnavailable',
      'spec.strategy.type',
    ]);
    expect((await strategy()).type).toBe('RollingUpdate');
    expect((await send([recreating])).ok).toBe(true);
    expect(await strategy()).toEqual({ type: 'Recreate' });
    expect(actions(await send([recreating]))).toEqual({ 'Deployment/web': 'unchanged' });
    await send([deployment()]);
    expect((await back()).ok).toBe(true);
    expect(await strategy()).toEqual({ type: 'Recreate' });
  });

  test("of a volume's source", async ({ world: { send, api } }) => {
    await send([withPod({ volumes: [{ name: 'files' }] })]);
    expect((await send([withPod({ volumes: [{ name: 'files', configMap: { name: 'a' } }] })])).ok).toBe(true);
    expect(Object.keys((await api('deploy').get('web')).spec.template.spec.volumes[0]).sort()).toEqual([
      'configMap',
      'name',
    ]);
  });

  test("but another manager's field does, unless it is taken by force", async ({ world: { send, api } }) => {
    await send([deployment()]);
    await api('deploy').patch(
      'web',
      { spec: { strategy: { rollingUpdate: { maxSurge: 7 } } } },
      { fieldManager: 'tuner' },
    );
    const recreating = deployment({ strategy: { type: 'Recreate' } });
    expect((await send([recreating])).ok).toBe(false);
    expect((await send([recreating], { forceConflicts: true })).ok).toBe(true);
  });
});

test('what a controller fills in is neither a conflict nor drift', async ({
  world: { send, api, registry, namespace },
}) => {
  const role = {
    apiVersion: RBAC,
    kind: 'ClusterRole',
    metadata: { name: namespace },
    aggregationRule: { clusterRoleSelectors: [{ matchLabels: { into: namespace } }] },
    rules: [],
  };
  const autoscaler = {
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'web' },
    spec: { maxReplicas: 9, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } },
  };
  await send([role, deployment({ replicas: 2 }), autoscaler]);
  const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
  await api('clusterrole').patch(namespace, { rules }, { fieldManager: 'clusterrole-aggregation-controller' });
  const scale = (replicas: number, fieldManager: string) =>
    api('deploy').patch('web', { spec: { replicas } }, { subresource: 'scale', fieldManager });
  await scale(5, 'kube-controller-manager');
  const states = async () =>
    (await reconcile(registry, clients, { fix: true })).sets[0].objects.map(({ state }) => state);
  expect(await states()).toEqual(['in-sync', 'in-sync', 'in-sync']);
  expect([(await api('clusterrole').get(namespace)).rules, (await api('deploy').get('web')).spec.replicas]).toEqual([
    rules,
    5,
  ]);
  await scale(6, 'kubectl');
  expect(await states()).toEqual(['in-sync', 'drifted', 'in-sync']);
  expect(actions(await send([role]))).toMatchObject({ [`ClusterRole/${namespace}`]: 'unchanged' });
});

test('repeated keys and items are accepted with a warning, and the last one counts', async ({
  world: { send, api },
}) => {
  const env = [
    ['LEVEL', 'info'],
    ['PATH', '/a'],
    ['LEVEL', 'debug'],
    ['PATH', '$(PATH):/b'],
  ].map(([name, value]) => ({ name, value }));
  const text =
    yaml(configMap('a')).replace('colour: red', 'colour: red\n  colour: blue') + `---\n${yaml(withPod({}, { env }))}`;
  const warnings: string[] = [];
  const { ok } = await send(text, { onProgress: (event) => event.type === 'warning' && warnings.push(event.message) });
  expect([ok, (await api('cm').get('a')).data]).toEqual([true, { colour: 'blue' }]);
  expect((await api('deploy').get('web')).spec.template.spec.containers[0].env).toEqual([
    { name: 'LEVEL', value: 'debug' },
    { name: 'PATH', value: '/a:/b' },
  ]);
  expect(warnings).toEqual([
    expect.stringMatching(/^app.yaml:7: colour: This key is repeated/),
    expect.stringMatching(/^app.yaml:\d+: .*env\[2\]: This item is repeated/),
  ]);
  const joined = yaml(configMap('a')).replace('data:', 'data:\n  colour: green') + yaml(configMap('b'));
  expect(() => parseManifests(joined)).toThrow('put --- between two documents');
});

test('a node port that is taken names the Service that has it', async ({ world: { send, namespace } }) => {
  const exposed = (name: string) => ({
    ...service(name),
    spec: { type: 'NodePort', ports: [{ port: 80, nodePort: 30_456 }] },
  });
  await send([exposed('old')]);
  const { objects } = await send([exposed('new')], { prune: true });
  expect(objects[0].error?.message).toContain(`The node port 30456 belongs to the Service ${namespace}/old`);
  await cluster.kubectl(/`kubectl (.*)`/.exec(objects[0].error!.message)![1]!.split(' '));
  expect((await send([exposed('new')], { prune: true })).ok).toBe(true);
});

test('a dry run passes a pod whose class or account is in the same set', async ({ world: { send, namespace } }) => {
  const pod = (name: string, spec: object) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name },
    spec: { ...spec, containers: [{ name, image: 'a:1' }] },
  });
  const objects = [
    { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata: { name: namespace }, value: 10 },
    { apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', metadata: { name: namespace }, handler: 'runc' },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'runner' } },
    pod('urgent', { priorityClassName: namespace }),
    pod('boxed', { runtimeClassName: namespace }),
    pod('named', { serviceAccountName: 'runner' }),
  ];
  const planned = await send(objects, { dryRun: true });
  expect(planned.objects.filter(({ error }) => error)).toEqual([]);
  expect(planned.objects[3].note).toBe('not checked: its PriorityClass is not applied yet');
  expect((await send([pod('lost', { priorityClassName: 'nowhere' })], { dryRun: true })).ok).toBe(false);
});

test('a set takes over from client-side kubectl once, as its dry run shows', async ({
  world: { send, api, namespace },
}) => {
  const kubectl = (object: object) => cluster.kubectl(['apply', '-n', namespace, '-f', '-'], { input: yaml(object) });
  await kubectl(withPod({}, { env: [{ name: 'DEBUG', value: '1' }] }));
  await api('deploy').patch('web', { metadata: { labels: { team: 'a' } } }, { fieldManager: 'labeller' });
  const planned = await send([deployment({}, 'web:2')], { dryRun: true });
  const container = 'spec.template.spec.containers[name=web]';
  expect(planned.objects[0].changes?.map(({ field }) => field).sort()).toEqual([
    expect.stringContaining(`${container}.env`),
    `${container}.image`,
  ]);
  expect((await send([deployment({}, 'web:2')])).objects[0].changes).toEqual(planned.objects[0].changes);
  const { metadata, spec } = await api('deploy').get('web');
  expect([metadata.labels, spec.template.spec.containers[0].env]).toEqual([{ team: 'a' }, undefined]);
  expect(actions(await send([deployment({}, 'web:2')]))).toEqual({ 'Deployment/web': 'unchanged' });
  await kubectl(deployment({}, 'web:3'));
  expect((await send([deployment({}, 'web:2')])).objects[0].error?.code).toBe('CONFLICT');
});

test('a set takes from a restore the fields of its manifest, and no others', async ({ world: { send, api } }) => {
  await api('cm').create(configMap('a', { colour: 'red', size: '1', foreign: 'x' }), {
    fieldManager: 'annals-restore',
  });
  expect((await send([configMap('a', { colour: 'blue', size: '1' })])).ok).toBe(true);
  expect(actions(await send([configMap('a', { colour: 'blue', size: '1' })]))).toEqual({ 'ConfigMap/a': 'unchanged' });
  await send([configMap('a', { colour: 'blue' })]);
  expect((await api('cm').get('a')).data).toEqual({ colour: 'blue', foreign: 'x' });
});
