import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { describe, expect } from 'vitest';
import { findProgram } from '../../src/local/binaries/find.ts';
import { prunedBy, releaseOf } from '../../src/sync/apply/attribution.ts';
import { apply, listReleases, readManifests, reconcile, reconcileContinuously } from '../../src/sync/index.ts';
import { collect } from '../support/registry.ts';
import { hasSamples, sample } from '../support/samples.ts';
import {
  actions,
  configMap,
  crd,
  deployment,
  job,
  namespaceNamed,
  secret,
  service,
  widget,
  yaml,
} from './apply/fixtures.ts';
import { clients, cluster, etcd, test } from './apply/world.ts';

const keyring = () => randomBytes(32).toString('base64');
const base64 = (text: string) => Buffer.from(text).toString('base64');

describe('apply', () => {
  test('creates, leaves alone and configures, with a release for each', async ({ world }) => {
    const { send, api, registry, namespace } = world;
    expect(actions(await send([deployment(), service('web')]))).toEqual({
      'Deployment/web': 'created',
      'Service/web': 'created',
    });
    const created = await api('deploy').get('web');
    expect(actions(await send([deployment(), service('web')]))).toEqual({
      'Deployment/web': 'unchanged',
      'Service/web': 'unchanged',
    });
    expect(await api('deploy').get('web')).toEqual(created);

    const third = await send([deployment({}, 'web:2'), service('web')], { reason: 'upgrade' });
    expect(third).toMatchObject({ release: 3, ok: true, objects: [{ action: 'configured' }, { action: 'unchanged' }] });
    expect(third.objects[0].changes).toEqual([
      { field: 'spec.template.spec.containers[name=web].image', before: 'web:1', after: 'web:2' },
    ]);
    expect(await registry.get(`manifest/object/app/Deployment.apps/${namespace}/web`)).toMatchObject({
      release: 'app#3',
      value: deployment({}, 'web:2'),
    });
    expect(await collect(listReleases(registry, 'app'))).toMatchObject([
      { reason: 'upgrade', release: 3, status: 'applied', objects: [{ kind: 'Deployment' }, { kind: 'Service' }] },
      { release: 2 },
      { release: 1 },
    ]);
  });

  test('keeps to the stored form of a set, which later versions must read', async ({ world }) => {
    const { send, back, api, registry, namespace } = world;
    await api('cm').create(configMap('found'));
    await send([configMap('found'), secret({ password: 'x' })]);
    await send([configMap('later')]);
    await back({ prune: false });
    const member = async (kind: string, name: string) => {
      const { uid } = (await api(kind).get(name)).metadata;
      return { apiVersion: 'v1', kind, namespace, name, uid };
    };
    expect((await registry.get('manifest/set/app'))?.value).toEqual({
      release: 3,
      status: 'applied',
      since: 3,
      rollbackTo: 1,
      user: 'admin',
      storedAt: (await registry.get(`manifest/object/app/ConfigMap/${namespace}/found`))?.rev,
      namespace,
      objects: [
        { ...(await member('ConfigMap', 'found')), adopted: true },
        { ...(await member('Secret', 'db')), withheld: true },
      ],
      leftovers: [await member('ConfigMap', 'later')],
    });
    expect((await api('cm').get('later')).metadata).toMatchObject({
      annotations: { 'release.annals/app': '2' },
      managedFields: [{ manager: 'annals/app' }],
    });
  });

  test('takes an instance, a 300 KB CRD and their Namespace in that order', async ({ world: { send } }) => {
    const group = 'large.example.com';
    const definition = crd(group, { size: { type: 'integer', description: 'Large. '.repeat(44_000) } });
    const objects = [widget(group), definition, namespaceNamed('large')];
    const all = async (options = {}) => Object.values(actions(await send(objects, { namespace: 'large', ...options })));
    expect(await all({ dryRun: true })).toEqual(['created', 'created', 'created']);
    expect(await all()).toEqual(['created', 'created', 'created']);
    expect(await all()).toEqual(['unchanged', 'unchanged', 'unchanged']);
  });

  test('upgrades a CRD with its instance, and refuses a breaking change', async ({ world: { send, api } }) => {
    const group = 'upgrade.example.com';
    await send([crd(group), widget(group)]);
    const grown = [
      crd(group, { size: { type: 'integer' }, colour: { type: 'string' } }),
      widget(group, { colour: 'red' }),
    ];
    expect(Object.values(actions(await send(grown, { dryRun: true })))).toEqual(['configured', 'configured']);
    expect(Object.values(actions(await send(grown)))).toEqual(['configured', 'configured']);
    expect((await api(`widgets.${group}`).get('one')).spec).toEqual({ colour: 'red' });

    for (const dryRun of [true, false]) {
      const [{ error }] = (await send([crd(group)], { dryRun })).objects;
      expect(error).toMatchObject({ code: 'REFUSED', message: expect.stringContaining('spec.colour') });
    }
    expect((await send([crd(group)], { allowBreakingChanges: true })).objects[0].action).toBe('configured');
  });

  test('does not write an unchanged CRD over a change made meanwhile', async ({ world: { send, api } }) => {
    const group = 'raced.example.com';
    const objects = [namespaceNamed('raced'), crd(group)];
    await send(objects);
    const addShortName = JSON.stringify({ spec: { names: { shortNames: ['wd'] } } });
    const patch = [
      '--kubeconfig',
      cluster.kubeconfig,
      'patch',
      'crd',
      `widgets.${group}`,
      '--type=merge',
      '-p',
      addShortName,
    ];
    const program = await findProgram('kubectl');
    // The Namespace is reported after the CRD was planned, and before its turn.
    const onProgress = ({ result }: any) => result?.kind === 'Namespace' && execFileSync(program, patch);
    expect((await send(objects, { onProgress })).ok).toBe(true);
    expect((await api('crd').get(`widgets.${group}`)).spec.names.shortNames).toEqual(['wd']);
  });

  test('reports each failure with its line, and applies the rest', async ({ world: { send, registry } }) => {
    const budget = { apiVersion: 'policy/v1beta1', kind: 'PodDisruptionBudget', metadata: { name: 'old' } };
    const result = await send([budget, service('bad', 99_999), configMap('good')]);
    expect(result).toMatchObject({
      ok: false,
      objects: [{ action: 'failed' }, { action: 'failed' }, { action: 'created' }],
    });
    expect(result.objects[0].error?.message).toMatch(/^app.yaml:1: .*policy\/v1beta1.*Use policy\/v1 instead/);
    expect(result.objects[1].error?.message).toMatch(/^app.yaml:14: .*spec.ports\[0\].port/);
    expect((await registry.get('manifest/set/app'))?.value).toMatchObject({ status: 'failed' });
  });

  test.for([
    ['an unknown field', yaml(deployment({ replicaz: 2 })), 'app.yaml:13: spec.replicaz: Deployment has no such field'],
    ['a quoted number', yaml(deployment({ replicas: '2' })), 'app.yaml:13: spec.replicas: This must be a number'],
    [
      'an unquoted yes',
      `${yaml(deployment())}          env:\n            - name: DEBUG\n              value: yes`,
      'app.yaml:26: spec.template.spec.containers[0].env[0].value: This must be text',
    ],
    [
      'a quantity in GB',
      `${yaml(deployment())}          resources:\n            limits:\n              cpu: 500m\n              memory: 1GB`,
      /^app.yaml:27: spec.template.spec.containers\[0\].resources.limits.memory: This is not a quantity[^\n]*$/,
    ],
    [
      'binary data that is not base64',
      yaml({ ...configMap('b'), binaryData: { logo: '!' } }),
      'app.yaml:8: A value in this object cannot be read: illegal base64',
    ],
    [
      'an object given twice',
      yaml(configMap('first', { colour: 'blue' })),
      /app.yaml:11: .* differently, at app.yaml:1\./,
    ],
  ] as const)('writes nothing for %s', async ([, text, message], { world: { send, configs, history } }) => {
    const input = `${yaml(configMap('first'))}---\n${text}`;
    await expect(send(input)).rejects.toThrow(message);
    await expect(send(input, { namespace: 'not-yet-there' })).rejects.toThrow(message);
    expect([await configs(), await history()]).toEqual([[], []]);
  });

  test('a dry run writes nothing', async ({ world: { send, api, history } }) => {
    await send([configMap('a'), configMap('b')]);
    const before = [(await api('cm').list()).items, await history()];
    const preview = await send([configMap('a', { shade: 'dark' }), configMap('c')], { dryRun: true, prune: true });
    expect(actions(preview)).toEqual({
      'ConfigMap/a': 'configured',
      'ConfigMap/c': 'created',
      'ConfigMap/b': 'pruned',
    });
    expect(preview.objects[0].changes).toEqual([
      { field: 'data.colour', before: 'red' },
      { field: 'data.shade', after: 'dark' },
    ]);
    expect([(await api('cm').list()).items, await history()]).toEqual(before);
  });

  test('does not fight the autoscaler', async ({ world: { send, api } }) => {
    const replicas = async () => (await api('deploy').get('web')).spec.replicas;
    const scale = () =>
      api('deploy').patch('web', { spec: { replicas: 7 } }, { subresource: 'scale', fieldManager: 'hpa' });
    await send([deployment({ replicas: 2 })]);
    const preview = await send([deployment()], { dryRun: true });
    expect(preview.objects[0].changes).toEqual([{ field: 'spec.replicas', before: 2, after: 1 }]);

    await scale();
    expect((await send([deployment({ replicas: 2 })])).objects[0].error).toMatchObject({
      code: 'CONFLICT',
      message: expect.stringContaining('spec.replicas is owned by "hpa"'),
      conflicts: [{ field: 'spec.replicas', manager: 'hpa' }],
    });
    expect((await send([deployment()])).ok).toBe(true);
    expect(await replicas()).toBe(7);
    await send([deployment({ replicas: 2 })], { forceConflicts: true });
    expect(await replicas()).toBe(2);
  });

  test('says that a dropped field stays while another manager owns it too', async ({ world }) => {
    const { send, api, namespace } = world;
    const withEnv: any = deployment();
    withEnv.spec.template.spec.containers[0].env = [{ name: 'DEBUG', value: '1' }];
    await cluster.kubectl(['create', '-n', namespace, '-f', '-'], { input: yaml(withEnv) });
    await send([withEnv]);
    expect((await send([deployment({ minReadySeconds: 3 })])).objects[0].note).toBe(
      'spec.template.spec.containers[name=web].env[name=DEBUG] has left the manifest but stays, as ' +
        '"kubectl-create" owns it too',
    );
    expect((await api('deploy').get('web')).spec.template.spec.containers[0].env).toHaveLength(1);
  });

  test('says what to do about a missing namespace, and a field that cannot change', async ({ world: { send } }) => {
    await send([job('once')]);
    const changed = job('once');
    changed.spec.template.spec.containers[0].image = 'job:2';
    const { objects } = await send([changed, configMap('a', {}, { namespace: 'nowhere' })]);
    expect(objects.map(({ error }) => error?.message.replace(/^app.yaml:\d+: /, ''))).toEqual([
      'spec.template cannot be changed. Delete the object and apply again, or give it another name.',
      'There is no namespace nowhere. Create it, or add a Namespace to the set.',
    ]);
  });

  test('takes what kubectl get prints, and plain objects', async ({ world: { send, api, registry, namespace } }) => {
    await send([configMap('a')]);
    const exported = await api('cm').get('a');
    expect(actions(await apply(registry, clients, { set: 'app', manifests: [exported] }))).toEqual({
      'ConfigMap/a': 'unchanged',
    });
    await api('cm').delete('a');
    expect(actions(await send([exported], { namespace }))).toEqual({ 'ConfigMap/a': 'created' });
  });

  test('applies several megabytes', async ({ world: { send } }) => {
    const large = Array.from({ length: 4 }, (_, n) =>
      configMap(`large-${n}`, { bytes: randomBytes(700_000).toString('base64') }),
    );
    const objects = [...large, ...Array.from({ length: 150 }, (_, n) => configMap(`small-${n}`))];
    expect(new Set(Object.values(actions(await send(objects))))).toEqual(new Set(['created']));
    expect(new Set(Object.values(actions(await send(objects))))).toEqual(new Set(['unchanged']));
  });

  test('racing applies take turns', async ({ world: { send, api } }) => {
    const results = await Promise.all(['a', 'b', 'c'].map((colour) => send([configMap('a', { colour })])));
    const releases = results.map(({ release }) => release);
    expect(releases.toSorted((a, b) => a - b)).toEqual([1, 2, 3]);
    expect((await api('cm').get('a')).data.colour).toBe('abc'[releases.indexOf(3)]);
  });

  test('a set that was only half stored is not current', async ({ world: { send, api, registry, namespace } }) => {
    await send([configMap('a'), configMap('b')]);
    await registry.put(`manifest/object/app/ConfigMap/${namespace}/a`, configMap('a', { colour: 'half' }));
    await api('cm').delete('b');
    await reconcile(registry, clients, { fix: true });
    expect((await api('cm').get('a')).data).toEqual({ colour: 'red' });
    const { ok, sets } = await reconcile(registry, clients);
    expect([ok, sets[0].objects.length]).toEqual([true, 2]);
  });

  test('an aborted apply is recorded as failed, and what it created can be pruned', async ({
    world: { send, registry, configs },
  }) => {
    const stop = new AbortController();
    const onProgress = ({ type }: { type: string }) => type === 'object' && stop.abort(new Error('Stopped.'));
    await expect(send([configMap('a'), deployment()], { onProgress, signal: stop.signal })).rejects.toThrow('Stopped.');
    expect((await registry.get('manifest/set/app'))?.value).toMatchObject({ status: 'failed' });
    await send([configMap('b')], { prune: true });
    expect(await configs()).toEqual(['b']);
  });

  test('the release behind a change can be read off the object', async ({ world: { send, api, registry } }) => {
    await send([configMap('a')]);
    const first = await api('cm').get('a');
    await send([configMap('a')]);
    await send([configMap('a', { colour: 'blue' })]);
    const third = await api('cm').get('a');
    const edited = await api('cm').patch('a', { data: { extra: 'x' } });
    const restamped = await api('cm').patch('a', { metadata: { annotations: first.metadata.annotations } });
    const copy = await api('cm').create(configMap('copy', {}, { annotations: first.metadata.annotations }));
    const changes = [[first], [third, first], [edited, third], [restamped, edited], [copy]];
    expect(changes.map(([now, then]) => releaseOf(now, then))).toEqual([
      'app#1',
      'app#3',
      undefined,
      undefined,
      undefined,
    ]);

    await send([configMap('b')]);
    const b = await api('cm').get('b');
    await send([configMap('c')], { prune: true });
    expect([await prunedBy(registry, b), await prunedBy(registry, copy)]).toEqual(['app#5', undefined]);
  });
});

describe('wait', () => {
  const whenWaiting = (action: () => Promise<unknown>) => {
    const seen: string[] = [];
    const onProgress = (progress: any) => {
      if (progress.type === 'waiting' && !progress.met && seen.push(progress.message) === 1) void action();
    };
    return { seen, options: { wait: true, onProgress } };
  };

  test('ends when all is ready', async ({ world: { send, api } }) => {
    const status = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
    const { seen, options } = whenWaiting(() => api('deploy').patch('web', { status }, { subresource: 'status' }));
    expect(await send([deployment(), configMap('a')], options)).toMatchObject({
      ok: true,
      objects: [{ ready: true }, { ready: true }],
    });
    expect(seen).toEqual(['its controller has not seen it yet']);
  });

  test('stops at a failure, and then prunes nothing', async ({ world: { send, api, configs } }) => {
    await send([configMap('old')]);
    const conditions = ['FailureTarget', 'Failed'].map((type) => ({
      type,
      status: 'True',
      reason: 'BackoffLimitExceeded',
    }));
    const status = { startTime: new Date().toISOString(), conditions };
    const { options } = whenWaiting(() => api('job').patch('migrate', { status }, { subresource: 'status' }));
    const { ok, objects } = await send([job('migrate'), deployment()], { ...options, prune: true });
    expect(objects[0].error?.message).toContain('BackoffLimitExceeded');
    expect([ok, objects[1].ready, await configs()]).toEqual([false, false, ['old']]);
  });

  test('that is forbidden still ends in a report of what was done', async ({ world }) => {
    const { registry, namespace, configs } = world;
    const role = ['clusterrole', namespace, '--verb=get,create,patch,delete', '--resource=configmaps,namespaces'];
    await cluster.kubectl(['create', ...role]);
    await cluster.kubectl(['create', 'clusterrolebinding', namespace, '--clusterrole', namespace, '--user', namespace]);
    using blind = clients.withImpersonation(namespace);
    await expect.poll(() => blind.dynamic().resource('ns').get(namespace)).toBeDefined();
    const send = (name: string, options: object) =>
      apply(registry, blind, { set: 'app', namespace, manifests: [configMap(name)], ...options });
    const error = (start: string) => ({ code: 'FORBIDDEN', message: expect.stringMatching(`^${start}.*cannot list`) });
    expect((await send('a', { wait: true })).objects).toMatchObject([
      { action: 'created', ready: false, error: error(`ConfigMap ${namespace}/a was applied`) },
    ]);
    expect((await send('b', { prune: true })).objects).toMatchObject([
      { action: 'created' },
      { action: 'failed', error: error(`The deletion of ConfigMap ${namespace}/a has begun`) },
    ]);
    expect(await configs()).toEqual(['b']);
  });

  test('times out with what it last saw', async ({ world: { send } }) => {
    const { objects } = await send([deployment()], { wait: true, timeout: 0 });
    expect(objects[0].error).toMatchObject({ code: 'TIMEOUT', message: expect.stringContaining('has not seen it') });
  });
});

describe('prune', () => {
  const prune = { prune: true };

  test('deletes what left the set, even several releases ago', async ({ world: { send, configs, registry } }) => {
    await send([configMap('a'), configMap('b')]);
    expect(actions(await send([configMap('a')]))['ConfigMap/b']).toBe('kept');
    expect(actions(await send([configMap('a')], prune))['ConfigMap/b']).toBe('pruned');
    expect(await configs()).toEqual(['a']);
    expect((await registry.list('manifest/object/app')).items).toHaveLength(1);
  });

  test('spares a copy of its marks, and an object that moved to another set', async ({ world: { send, api } }) => {
    await send([configMap('stays'), configMap('moves')]);
    const moved = await api('cm').get('moves');
    const { labels, annotations } = moved.metadata;
    const copy = await api('svc').create({ ...service('other'), metadata: { name: 'other', labels, annotations } });
    expect(actions(await send([configMap('stays')], { ...prune, dryRun: true }))['ConfigMap/moves']).toBe('pruned');

    expect((await send([configMap('moves')], { set: 'b' })).ok).toBe(true);
    expect((await send([configMap('stays')], prune)).objects[1]).toMatchObject({
      action: 'kept',
      note: 'the set b applies it now',
    });
    expect(await api('cm').get('moves')).toMatchObject({ metadata: { uid: moved.metadata.uid }, data: moved.data });
    expect(await api('svc').get('other')).toEqual(copy);
    expect((await send([configMap('moves', { colour: 'blue' })], { set: 'b' })).ok).toBe(true);
  });

  test('spares what another set holds but could not apply', async ({ world: { send, configs } }) => {
    await send([configMap('stays'), configMap('moves')]);
    const { objects } = await send([configMap('moves', { colour: 'blue' })], { set: 'b' });
    expect(objects[0].error?.message).toContain('data.colour is owned by the set app');
    await send([configMap('stays')], prune);
    expect(await configs()).toEqual(['moves', 'stays']);
  });

  test('spares what was recreated, replaced or adopted, but not what was only edited', async ({
    world: { send, api, configs },
  }) => {
    const names = ['adopted', 'controlled', 'recreated', 'replaced', 'taken'];
    await send([...names, 'edited', 'injected', 'gone'].map((name) => configMap(name)));
    const { annotations } = (await api('cm').get('recreated')).metadata;
    await api('cm').delete('gone');
    await api('cm').delete('recreated');
    await api('cm').apply(configMap('recreated', undefined, { annotations }), { fieldManager: 'annals/app' });
    await api('cm').replace(configMap('replaced'));
    await api('cm').apply(configMap('adopted'), { fieldManager: 'flux' });
    await api('cm').apply(configMap('taken', { colour: 'blue' }), { fieldManager: 'flux', force: true });
    const owner = { apiVersion: 'v1', kind: 'Pod', name: 'operator', uid: 'c0ffee', controller: true };
    await api('cm').patch('controlled', { metadata: { ownerReferences: [owner] } });
    await api('cm').patch('edited', { data: { colour: 'blue' } });
    await api('cm').apply(configMap('injected', { ca: 'x' }), { fieldManager: 'injector' });
    expect((await send([service('web')], prune)).ok).toBe(true);
    expect(await configs()).toEqual(names);
  });

  test("spares somebody else's object that the set only added to", async ({ world: { send, api, configs } }) => {
    await api('cm').apply(configMap('applied', { theirs: 'x' }), { fieldManager: 'flux' });
    await api('cm').create(configMap('created', { theirs: 'x' }));
    await api('cm').create(configMap('same'));
    await api('cm').create(configMap('taken', { colour: 'blue' }));
    const objects = ['applied', 'created', 'same', 'taken'].map((name) => configMap(name));
    await send(objects, { forceConflicts: true });
    await send(objects);
    expect((await send([service('web')], prune)).objects[1].note).toContain('did not create it, and "flux" has');
    expect(await configs()).toEqual(['applied', 'created']);
  });

  test('spares the Namespace and the CRD of an object that it keeps', async ({ world: { send, api, namespace } }) => {
    const group = 'sheltering.example.com';
    await send([namespaceNamed(namespace), crd(group), widget(group)]);
    await api(`widgets.${group}`).apply(widget(group), { fieldManager: 'flux' });
    const everything = { ...prune, allowEmpty: true, pruneCrds: true, pruneNamespaces: true, timeout: 0 };
    for (const dryRun of [true, false]) {
      const { objects } = await send([], { ...everything, dryRun });
      expect(objects.map(({ note }) => note)).toEqual([
        '"flux" also applies it',
        `Widget ${namespace}/one would go with it`,
        `Widget ${namespace}/one would go with it`,
      ]);
    }
  });

  test('leaves the operator while its object is held by a finalizer', async ({ world: { send, api } }) => {
    const group = 'finalized.example.com';
    const held = { ...widget(group), metadata: { name: 'one', finalizers: ['example.com/operator'] } };
    await send([crd(group), held, deployment()]);
    expect(actions(await send([crd(group)], { ...prune, timeout: 0 }))).toMatchObject({
      'Widget/one': 'failed',
      'Deployment/web': 'kept',
    });
    await api(`widgets.${group}`).patch('one', { metadata: { finalizers: null } });
    expect(actions(await send([crd(group)], prune))['Deployment/web']).toBe('pruned');
  });

  test('forgets the namespace that it guessed for a kind that has none', async ({ world: { send } }) => {
    const group = 'unscoped.example.com';
    expect((await send([widget(group)])).ok).toBe(false);
    const definition = crd(group);
    definition.spec.scope = 'Cluster';
    expect((await send([definition, widget(group)], prune)).objects).toMatchObject([
      { action: 'created' },
      { action: 'created' },
    ]);
  });

  test('takes a further flag for a Namespace or a CRD, and spares one that the set still uses', async ({ world }) => {
    const { send, api, namespace } = world;
    const group = 'pruned.example.com';
    const name = `CustomResourceDefinition/widgets.${group}`;
    await send([namespaceNamed(namespace), namespaceNamed('spare'), crd(group), widget(group)]);
    const flags = { ...prune, pruneCrds: true, pruneNamespaces: true };
    expect(actions(await send([widget(group)], { ...flags, dryRun: true }))).toMatchObject({
      [`Namespace/${namespace}`]: 'kept',
      'Namespace/spare': 'pruned',
      [name]: 'kept',
    });
    expect(actions(await send([configMap('a')], prune))).toMatchObject({
      'Namespace/spare': 'kept',
      [name]: 'kept',
      'Widget/one': 'pruned',
    });
    expect(actions(await send([configMap('a')], { ...prune, pruneCrds: true }))).toMatchObject({
      'Namespace/spare': 'kept',
      [name]: 'pruned',
    });
    expect(await api('crd').find(`widgets.${group}`)).toBeUndefined();
  });

  test('spares what is marked to be kept, until the mark is gone', async ({ world: { send, back, api, configs } }) => {
    const marks = [
      { annotations: { 'annals/keep': 'true' } },
      { annotations: { 'helm.sh/resource-policy': ' Keep' } },
      { annotations: { 'argocd.argoproj.io/sync-options': 'ServerSideApply=true, Prune=false' } },
      { annotations: { 'argocd.argoproj.io/sync-options': 'Prune=confirm' } },
      { annotations: { 'argocd.argoproj.io/sync-options': 'Delete=false' } },
      { annotations: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' } },
      { labels: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' } },
      { annotations: { 'cli-utils.sigs.k8s.io/on-remove': 'keep' } },
      { annotations: { 'client.lifecycle.config.k8s.io/deletion': 'detach' } },
    ];
    const marked = marks.map((metadata, at) => configMap(`marked-${at}`, {}, metadata));
    const annotations = { 'annals/keep': 'false', 'argocd.argoproj.io/sync-options': 'PruneLast=false' };
    await send([configMap('a')]);
    await send([configMap('a'), ...marked, configMap('other', {}, { annotations }), configMap('later')]);
    await api('cm').patch('later', { metadata: marks[0] });
    const { ok, objects } = await back({ pruneVolumes: true });
    expect([ok, objects[2].note]).toEqual([true, 'it is marked helm.sh/resource-policy:  Keep']);
    const survivors = ['a', 'later', ...marked.map(({ metadata }) => metadata.name)];
    expect(await configs()).toEqual(survivors);
    await api('cm').patch('later', { metadata: { annotations: { 'annals/keep': null } } });
    await send([configMap('a')], prune);
    expect(await configs()).toEqual(survivors.filter((name) => name !== 'later'));
  });

  test('takes a further flag for whatever holds data', async ({ world: { send, back, api, namespace } }) => {
    const storage = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const claim = (metadata: object) => ({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata, spec: storage });
    const volume = {
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name: namespace },
      spec: { accessModes: ['ReadWriteOnce'], capacity: { storage: '1Gi' }, hostPath: { path: '/data' } },
    };
    const database = {
      ...deployment({ persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } }),
      kind: 'StatefulSet',
    };
    const home = `${namespace}-home`;
    await send([configMap('a')]);
    await send([configMap('a'), claim({ name: 'data' }), volume, database, namespaceNamed(home)]);
    const strangers = clients.dynamic().resource<any>('pvc', home);
    await strangers.create(claim({ name: 'data-0' }));
    const fates = async (result) => (await result).objects.slice(1).map(({ action, note }) => note ?? action);

    const refusal = expect.stringContaining('takes --prune-volumes');
    expect(await fates(back({ pruneNamespaces: true }))).toEqual([refusal, refusal, refusal, refusal]);
    expect((await api('pvc').get('data')).metadata.deletionTimestamp).toBeUndefined();
    const all = { ...prune, pruneNamespaces: true, pruneVolumes: true, dryRun: true };
    expect(await fates(send([configMap('a')], all))).toEqual(['pruned', 'pruned', 'pruned', 'pruned']);
    await strangers.patch('data-0', { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } });
    expect(await fates(send([configMap('a')], all))).toContainEqual(expect.stringMatching(/data-0 would go with it/));
  });

  test('refuses an empty name for the set or the namespace', async ({ world: { send, back } }) => {
    for (const options of [{ set: '' }, { set: ' ' }, { set: undefined }, { namespace: '' }]) {
      await expect(send([configMap('a')], { ...prune, ...options })).rejects.toMatchObject({ code: 'INVALID' });
    }
    await expect(back({ set: '' })).rejects.toMatchObject({ code: 'INVALID' });
  });

  test('refuses an empty input, unless told otherwise', async ({ world: { send, configs } }) => {
    await send([configMap('a')]);
    await expect(send('---\n# nothing\n', prune)).rejects.toMatchObject({ code: 'REFUSED' });
    expect(await configs()).toEqual(['a']);
    await send('', { ...prune, allowEmpty: true });
    expect(await configs()).toEqual([]);
  });

  test('keeps to the namespace that the set used last', async ({ world: { send } }) => {
    await send([configMap('a')]);
    expect(actions(await send([configMap('a')], { ...prune, namespace: undefined }))).toEqual({
      'ConfigMap/a': 'unchanged',
    });
  });

  test('waits for finalizers, and remembers a deletion that hangs', async ({ world: { send, api, configs } }) => {
    await send([configMap('a'), configMap('held', {}, { finalizers: ['example.com/hold'] })]);
    const { objects } = await send([configMap('a')], { ...prune, timeout: 0 });
    expect(objects[1]).toMatchObject({
      action: 'failed',
      error: { message: expect.stringContaining('example.com/hold') },
    });
    const onProgress = ({ type, met }: any) => {
      if (type === 'waiting' && !met) void api('cm').patch('held', { metadata: { finalizers: null } });
    };
    expect(actions(await send([configMap('a')], { ...prune, onProgress }))['ConfigMap/held']).toBe('pruned');
    expect(await configs()).toEqual(['a']);
  });
});

describe('rollback', () => {
  test('returns to the last release that differed, as a new one', async ({ world: { send, back, api, configs } }) => {
    await send([configMap('a'), configMap('dropped')]);
    await expect(back()).rejects.toThrow('no earlier release');
    const second = [configMap('a', { colour: 'blue' }), configMap('added')];
    await send(second, { prune: true });
    await send(second);
    const result = await back();
    expect(result).toMatchObject({ release: 4, rollbackTo: 1, ok: true });
    expect(actions(result)).toEqual({
      'ConfigMap/a': 'configured',
      'ConfigMap/dropped': 'created',
      'ConfigMap/added': 'pruned',
    });
    expect([await configs(), (await api('cm').get('a')).data]).toEqual([['a', 'dropped'], { colour: 'red' }]);
  });

  test('does not choose between a failed release and the good one before it', async ({ world: { send, back } }) => {
    await send([configMap('a')]);
    await send([configMap('a'), service('bad', 99_999)]);
    await send([deployment()]);
    await expect(back()).rejects.toMatchObject({
      code: 'REFUSED',
      message: expect.stringMatching(/--release 1 .* --release 2 /),
    });
    // These manifests have succeeded, though not the last time.
    await send([deployment()], { wait: true, timeout: 0 });
    await send([configMap('a')]);
    expect(await back()).toMatchObject({ rollbackTo: 4, ok: true });
  });

  test('finds a release by number, revision or time, after etcd has compacted', async ({
    world: { send, back, registry },
  }) => {
    await send([configMap('a')]);
    await send([configMap('a', { colour: 'blue' })]);
    const { rev, time } = (await registry.get('manifest/set/app'))!;
    await send([configMap('a', { colour: 'green' })]);
    await registry.journal.flush();
    await etcd.etcdctl('compact', String((await registry.list('manifest')).rev));
    for (const to of [2, rev, { release: 2 }, { rev }, { at: new Date(time!) }]) {
      expect((await back({ to, dryRun: true })).objects[0].changes).toEqual([
        { field: 'data.colour', before: 'green', after: 'blue' },
      ]);
    }
    await expect(back({ to: { release: 9 } })).rejects.toThrow('no release 9');
    await expect(back({ set: 'other' })).rejects.toThrow('no set named other');
  });
});

describe('reconcile', () => {
  test('does not run again a Job that removes itself', async ({ world: { send, api, registry } }) => {
    const migration = job('migration');
    await send([{ ...migration, spec: { ...migration.spec, ttlSecondsAfterFinished: 60 } }, job('other')]);
    for (const name of ['migration', 'other']) await api('job').delete(name, { propagationPolicy: 'Background' });
    const { sets } = await reconcile(registry, clients, { fix: true });
    expect(sets[0].objects).toMatchObject([{ state: 'in-sync' }, { state: 'missing', fixed: true }]);
    expect(await api('job').find('migration')).toBeUndefined();
  });

  test('reports drift, and undoes it only with fix', async ({ world: { send, api, registry, configs } }) => {
    await send([configMap('edited'), configMap('deleted'), configMap('extended')]);
    await api('cm').patch('edited', { data: { colour: 'blue' } });
    await api('cm').patch('extended', { data: { extra: 'x' } });
    await api('cm').delete('deleted');
    const drift = [
      { state: 'drifted', changes: [{ field: 'data.colour', before: 'blue', after: 'red' }] },
      { state: 'missing' },
      { state: 'in-sync' },
    ];
    expect(await reconcile(registry, clients)).toMatchObject({ ok: false, sets: [{ objects: drift }] });
    expect(await reconcile(registry, clients, { fix: true })).toMatchObject({
      ok: true,
      sets: [{ release: 1, objects: drift }],
    });
    expect((await reconcile(registry, clients)).ok).toBe(true);
    expect((await api('cm').get('extended')).data.extra).toBe('x');
    await send([configMap('edited')], { prune: true });
    expect(await configs()).toEqual(['edited']);
  });

  test('a fix leaves the release to its author, and what it mends prunable', async ({ world }) => {
    const { send, api, registry, configs } = world;
    await send([configMap('a')], { actor: 'deployer', reason: 'launch' });
    const releases = await collect(listReleases(registry, 'app'));
    await api('cm').delete('a');
    await api('cm').create(configMap('a', { colour: 'blue' }));
    expect((await reconcile(registry, clients, { fix: true, actor: 'robot' })).ok).toBe(true);
    expect(await collect(listReleases(registry, 'app'))).toEqual(releases);
    await send([configMap('b')], { prune: true });
    expect(await configs()).toEqual(['b']);
  });

  test('does not take by force what apply was refused', async ({ world: { send, api, registry } }) => {
    const theirs = await api('cm').create(configMap('theirs', { colour: 'blue' }));
    expect((await send([configMap('theirs')])).objects[0].error?.code).toBe('CONFLICT');
    expect(await reconcile(registry, clients, { fix: true })).toMatchObject({
      ok: false,
      sets: [{ objects: [{ state: 'drifted', error: { code: 'CONFLICT' } }] }],
    });
    expect(await api('cm').get('theirs')).toEqual(theirs);
  });

  test('goes on until it is stopped', async ({ world: { send, api, registry } }) => {
    await send([configMap('a')]);
    const stop = new AbortController();
    const states: string[] = [];
    for await (const round of reconcileContinuously(registry, clients, {
      fix: true,
      interval: 1,
      signal: stop.signal,
    })) {
      if (round instanceof Error) throw round;
      if (states.push(round.sets[0].objects[0].state) === 1) await api('cm').delete('a');
      if (states.length === 3) stop.abort();
    }
    expect(states).toEqual(['in-sync', 'missing', 'in-sync']);
  });
});

describe('a Secret', () => {
  async function expectHidden(world: Awaited<ReturnType<typeof createWorld>>, ...reports: unknown[]) {
    const raw = await etcd.etcdctl('get', '--prefix', `/${world.namespace}/`);
    const text = JSON.stringify([raw, await world.history(), reports]);
    expect(text).toContain('manifest/object/app/Secret');
    for (const value of ['hunter1', 'hunter2']) {
      expect(text).not.toContain(value);
      expect(text).not.toContain(base64(value).slice(0, 8));
    }
  }

  test('is applied but not stored without a key, and then left alone', async ({ world }) => {
    const { send, back, api, registry } = world;
    const progress: unknown[] = [];
    const onProgress = (each: unknown) => progress.push(each);
    const annotations = {
      'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(secret({ password: 'hunter1' })),
    };
    await send([configMap('a')]);
    await send([{ ...secret({ password: 'hunter1' }), metadata: { name: 'db', annotations } }], { onProgress });
    const changed = await send([secret({ password: 'hunter2' })], { onProgress });
    expect(changed.objects[0].changes).toEqual([{ field: 'data.password', before: '(withheld)', after: '(withheld)' }]);
    expect(progress).toContainEqual({ type: 'warning', message: expect.stringContaining('applied but not stored') });

    const leftAlone = { kind: 'Secret', note: expect.stringContaining('left alone') };
    expect((await reconcile(registry, clients, { fix: true })).sets[0].objects).toMatchObject([leftAlone]);
    expect(await back()).toMatchObject({ rollbackTo: 2, objects: [leftAlone, {}] });
    expect((await back({ to: { release: 1 } })).objects).toMatchObject([{}, leftAlone]);
    expect((await api('secret').get('db')).data).toEqual({ password: base64('hunter2') });
    await expectHidden(world, progress, changed);
  });

  test('stays hidden when its kind or version is mistyped', async ({ world }) => {
    const meant = { ...secret({ password: 'hunter1' }), metadata: { name: 'db', annotations: { copy: 'hunter2' } } };
    const result = await world.send([
      { ...meant, apiVersion: 'core/v1' },
      { ...meant, kind: 'secret' },
    ]);
    expect(result.objects).toMatchObject([{ action: 'failed' }, { action: 'failed' }]);
    await expectHidden(world, result);
  });

  test('is stored encrypted with a key, and rolled back', async ({ world }) => {
    const { send, back, api } = world;
    await using keyed = await world.open({ keyring: keyring() });
    await send([secret({ password: 'hunter1' })], {}, keyed);
    await send([secret({ password: 'hunter2', token: 'hunter2' })], {}, keyed);
    expect((await back({ dryRun: true })).objects[0].action).toBe('skipped');
    const result = await back({}, keyed);
    expect((await api('secret').get('db')).data).toEqual({ password: base64('hunter1') });
    expect((await send([secret({ password: 'hunter1' })], {}, keyed)).objects[0].action).toBe('unchanged');
    await api('secret').patch('db', { stringData: { password: 'hunter2' } });
    const drift = await reconcile(keyed, clients);
    expect(drift.sets[0].objects[0].state).toBe('drifted');
    await expectHidden(world, result, drift);
  });
});

describe('kubectl diff finds nothing, and a second apply changes nothing, for', () => {
  async function expectSettled(world: Awaited<ReturnType<typeof createWorld>>, text: string, flags: string[] = []) {
    expect(new Set(Object.values(actions(await world.send(text))))).toEqual(new Set(['created']));
    const diff = ['diff', '--server-side', ...flags, '-n', world.namespace, '-f', '-'];
    expect(await cluster.kubectl(diff, { input: text })).toBe('');
    expect(new Set(Object.values(actions(await world.send(text))))).toEqual(new Set(['unchanged']));
  }

  test('a small application', ({ world }) =>
    expectSettled(world, yaml(deployment(), service('web'), secret({ password: 'x' }), configMap('a'), job('once'))));

  test.skipIf(!hasSamples).for(['guestbook-all-in-one', 'online-boutique', 'cockroachdb-statefulset'])(
    '%s',
    async (name, { world }) => {
      const text = await readFile(sample(`${name}.yaml`), 'utf8');
      // The next test shows why.
      const flags = text.includes('volumeClaimTemplates') ? ['--force-conflicts'] : [];
      await expectSettled(world, text.replace('policy/v1beta1', 'policy/v1'), flags);
    },
  );
});

test('where the server defaults inside one owned value, kubectl diff conflicts after any other tool too', async ({
  world: { send, namespace },
}) => {
  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const statefulSet = (name: string) => {
    const object: any = deployment({ volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim }] });
    object.spec.template.spec.containers[0].env = [
      { name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    ];
    return yaml({ ...object, kind: 'StatefulSet', metadata: { name } });
  };
  const kubectl = (name: string, ...args: string[]) =>
    cluster.kubectl([...args, '--server-side', '-n', namespace, '-f', '-'], { input: statefulSet(name) });
  await send(statefulSet('ours'));
  await kubectl('theirs', 'apply', '--field-manager', 'other');
  for (const name of ['ours', 'theirs']) {
    await expect(kubectl(name, 'diff')).rejects.toThrow(/2 conflicts[^]*volumeClaimTemplates[^]*fieldRef/);
    expect(await kubectl(name, 'diff', '--force-conflicts')).toBe('');
  }
});

test.skipIf(!hasSamples)(
  "CockroachDB's outdated budget gets a clear message",
  async ({ world: { registry, namespace } }) => {
    const manifests = await readManifests(sample('cockroachdb-statefulset.yaml'));
    const { objects } = await apply(registry, clients, { set: 'db', namespace, manifests });
    expect(objects.map(({ action }) => action)).toEqual(['created', 'created', 'failed', 'created']);
    expect(objects[2].error?.message).toMatch(
      /statefulset.yaml:\d+: .*PodDisruptionBudget in policy\/v1beta1. Use policy\/v1 instead/,
    );
  },
);
