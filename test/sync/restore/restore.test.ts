import { loadAll } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { connect } from '../../../src/store/index.ts';
import { mirrorOnce, restore } from '../../../src/sync/index.ts';
import { actions, configMap, deployment, job, secret, service } from '../apply/fixtures.ts';
import { annals, clients, createPlace, etcd, registry, SLOWLY } from './world.ts';

const losses = ({ objects }) =>
  Object.fromEntries(objects.filter(({ lost }) => lost).map(({ name, lost }) => [name, lost]));

describe('restore', { timeout: 180_000 }, () => {
  test('undoes edits, removes added fields, and deletes new objects only when told to', async () => {
    const helm = { annotations: { 'meta.helm.sh/release-name': 'shop' } };
    const { kubectl, put, api, settled, back } = await createPlace('edits', [
      deployment(),
      configMap('a', { x: '1' }, helm),
    ]);
    const to = await settled();
    await kubectl('set image deploy/web web=web:2');
    await kubectl('set env deploy/web DEBUG=1');
    await kubectl('label cm/a added=since');
    await put([configMap('new'), configMap('marked', {}, { annotations: { 'annals/keep': 'true' } }), service('web')]);
    await settled();

    const first = await back(to);
    expect(actions(first)).toEqual({
      'Namespace/edits': 'unchanged',
      'ConfigMap/a': 'configured',
      'Deployment/web': 'configured',
      'ConfigMap/marked': 'kept',
      'ConfigMap/new': 'kept',
      'Service/web': 'kept',
    });
    expect(first.objects[1]).toMatchObject({
      managedBy: 'Helm (shop)',
      changes: [{ field: 'metadata.labels.added', before: 'since' }],
    });
    const { containers } = (await api('deploy').get('web')).spec.template.spec;
    expect([containers[0].image, containers[0].env]).toEqual(['web:1', undefined]);

    expect(actions(await back(to, { prune: true }))).toMatchObject({
      'Deployment/web': 'unchanged',
      'ConfigMap/marked': 'kept',
      'ConfigMap/new': 'pruned',
      'Service/web': 'pruned',
    });
    expect((await api('cm').list()).items.map(({ metadata }) => metadata.name)).toEqual([
      'a',
      'kube-root-ca.crt',
      'marked',
    ]);
  });

  test('refuses an object that changed after the plan, and does the rest when run again', async () => {
    const { kubectl, put, api, settled, back } = await createPlace('races', [
      configMap('a'),
      configMap('b'),
      deployment(),
    ]);
    const to = await settled();
    await put([configMap('a', { colour: 'blue' }), configMap('b', { colour: 'blue' })]);
    await kubectl('delete deploy/web');
    const raced = await back(to, { onPlan: () => put([configMap('a', { colour: 'green' })]) });
    expect(raced).toMatchObject({
      ok: false,
      objects: [{}, { error: { code: 'REFUSED' } }, { action: 'configured' }, { action: 'created' }],
    });
    expect((await api('cm').get('a')).data).toEqual({ colour: 'green' });

    await kubectl('delete deploy/web');
    const stop = new AbortController();
    const onProgress = (event) => event.type === 'object' && event.result.name === 'a' && stop.abort();
    await expect(back(to, { onProgress, signal: stop.signal })).rejects.toThrow(/abort/i);
    expect(actions(await back(to))).toMatchObject({ 'ConfigMap/a': 'unchanged', 'Deployment/web': 'created' });
  });

  test('never writes a placeholder, and lists what was withheld', async () => {
    const settings = (name: string, password: string, colour = 'red') => configMap(name, { password, colour });
    const { kubectl, put, api, settled } = await createPlace('hidden', [
      secret({ password: 'first-value' }),
      ...['same', 'rotated', 'gone'].map((name) => settings(name, 'hunter2-old')),
    ]);
    const to = await settled();
    await put([
      secret({ password: 'second-value' }),
      settings('same', 'hunter2-old', 'blue'),
      settings('rotated', 'hunter2-new', 'blue'),
    ]);
    await kubectl('delete cm/gone');
    await settled();
    const { code, stdout, stderr } = await annals(`restore -n hidden --to ${to} --apply -o json`);
    expect(code).toBe(1);
    expect(Object.keys(losses(JSON.parse(stdout)))).toEqual(['gone', 'rotated', 'db']);
    expect(stderr).toContain('Secret hidden/db does not get back its values');
    expect(stdout + stderr).not.toMatch(/hunter2|-value/);
    expect((await api('cm').get('same')).data).toEqual({ password: 'hunter2-old', colour: 'red' });
    expect((await api('cm').get('rotated')).data).toEqual({ password: 'hunter2-new', colour: 'red' });
    expect(await kubectl('get cm,secret -o json')).not.toMatch(/withheld|"gone"/);
  });

  test('gives a claim its retained volume back, and says when its data is gone', async () => {
    const volume = (name: string, storageClassName: string, persistentVolumeReclaimPolicy = 'Retain') => ({
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name },
      spec: {
        capacity: { storage: '1Gi' },
        accessModes: ['ReadWriteOnce'],
        storageClassName,
        persistentVolumeReclaimPolicy,
        hostPath: { path: `/nowhere/${name}` },
      },
    });
    const claim = (name: string, storageClassName?: string, annotations = {}) => ({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name, annotations },
      spec: {
        accessModes: ['ReadWriteOnce'],
        ...(storageClassName && { storageClassName }),
        resources: { requests: { storage: '1Gi' } },
      },
    });
    const beta = { 'volume.beta.kubernetes.io/storage-class': 'slow' };
    const { kubectl, put, api, settled, back } = await createPlace('claims', [
      volume('full', 'local'),
      volume('passing', 'scratch', 'Delete'),
      volume('stolen', 'shared'),
      claim('data', 'local'),
      claim('cache', 'scratch'),
      claim('mine', 'shared'),
      claim('legacy', undefined, beta),
    ]);
    await kubectl('wait --for=jsonpath={.status.phase}=Bound pvc/data pvc/cache pvc/mine --timeout=90s');
    const to = await settled('pv,pvc');
    await put([volume('empty', 'local')]);
    await kubectl('delete pvc --all');
    await kubectl('patch pv/stolen -p {"spec":{"claimRef":{"name":"theirs","uid":null}}}');

    const printed = await annals(`restore pvc -n claims --to ${to} -o manifest`);
    expect(loadAll(printed.stdout)).toMatchObject([
      {},
      { spec: { volumeName: 'full' } },
      { metadata: { annotations: beta } },
      {},
    ]);
    expect(printed.stderr).toContain('names its retained volume full');
    const result = await back(to);
    expect(losses(result)).toEqual({ cache: expect.stringContaining('the volume passing was not retained') });
    expect(result.objects.find(({ name }) => name === 'mine')?.error?.message).toBe(
      'Its volume stolen now belongs to the claim claims/theirs.',
    );
    await expect
      .poll(() => api('pvc').get('data'), SLOWLY)
      .toMatchObject({ spec: { volumeName: 'full' }, status: { phase: 'Bound' } });
  });

  test('keeps the ports and the node that an author chose in a manifest, and no others', async () => {
    const ports = [
      { name: 'own', port: 80, nodePort: 30_123 },
      { name: 'any', port: 81 },
    ];
    const pod = (name: string, spec = {}) => ({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name },
      spec: { ...spec, containers: [{ name, image: 'a:1' }] },
    });
    const { api, settled } = await createPlace('chosen');
    await api('svc').create({ ...service('mixed'), spec: { type: 'NodePort', ports } });
    await Promise.all([api('pod').create(pod('free')), api('pod').create(pod('pinned', { nodeName: 'that-one' }))]);
    await expect.poll(async () => (await api('pod').get('free')).spec.nodeName, SLOWLY).toBeDefined();
    await settled('svc,pod');
    const [, , mixed, ...pods]: any[] = loadAll((await annals('list -n chosen -o manifest')).stdout);
    expect([mixed.spec.clusterIP, ...mixed.spec.ports.map(({ nodePort }) => nodePort)]).toEqual([
      undefined,
      30_123,
      undefined,
    ]);
    expect(pods.map(({ spec }) => spec.nodeName)).toEqual([undefined, 'that-one']);
  });

  test('runs no Job again that has finished since, and leaves pods to their controllers', async () => {
    const held: any = job('later');
    held.spec.suspend = true;
    const { kubectl, api, settled, finish, back } = await createPlace('jobs', [held, deployment()]);
    await kubectl('wait --for=condition=Available deploy/web --timeout=90s');
    const to = await settled('job,pod');
    await kubectl('patch job/later -p {"spec":{"suspend":false}}');
    await finish('later');
    await settled('job');
    await kubectl('delete job/later');
    expect(actions(await back(to))).toMatchObject({ 'Job/later': 'skipped' });
    expect(await api('job').find('later')).toBeUndefined();
    await expect(back(to, { selection: 'pod/jobs' })).rejects.toThrow(/made by ReplicaSet\/web-/);
  });

  test('a kind means that kind alone, and a point before the recording deletes nothing', async () => {
    const { kubectl, api, settled, back } = await createPlace('kinds', [deployment()]);
    const to = await settled();
    await kubectl('create cronjob nightly --image=job:1 --schedule=@daily');
    await settled('cronjob');
    const pruned = async (kind: string) =>
      (await annals(`restore ${kind} -n kinds --to ${to} --apply --prune --dry-run`)).stdout;
    expect([await pruned('deployments'), await pruned('cronjobs')]).toEqual(['', 'CronJob kinds/nightly to delete\n']);
    const early = new Date(Date.now() - 3_600_000);
    await expect(back(early, { prune: true })).rejects.toMatchObject({ code: 'REFUSED' });
    await back(early, { prune: true, force: true }).catch(() => {});
    expect([await api('deploy').find('web'), await api('cronjob').find('nightly')]).not.toContain(undefined);
  });

  test('lists endpoints that were written by hand, and says what to do about an object that cannot change', async () => {
    const endpoints = {
      apiVersion: 'v1',
      kind: 'Endpoints',
      metadata: { name: 'outside' },
      subsets: [{ addresses: [{ ip: '192.0.2.9' }], ports: [{ port: 80 }] }],
    };
    const fixed = (colour: string) => ({ ...configMap('fixed', { colour }), immutable: true });
    const { kubectl, put, settled, back } = await createPlace('by-hand', [
      { ...service('outside'), spec: { ports: [{ port: 80 }] } },
      endpoints,
      fixed('red'),
    ]);
    await expect.poll(() => registry.get('endpoint/by-hand/outside'), SLOWLY).toBeDefined();
    const to = await settled();
    expect((await back(to)).ok).toBe(true);
    await kubectl('delete svc/outside cm/fixed');
    await put([fixed('blue')]);
    await expect.poll(() => registry.get('endpoint/by-hand/outside'), SLOWLY).toBeUndefined();
    for (const result of [await back(to), await back(to)]) {
      expect(losses(result)).toEqual({ outside: expect.stringContaining('its endpoints') });
      expect(result.objects[1].error?.message).toContain('delete it and restore again');
    }
  });

  test('refuses a point at which no mirror ran, unless forced, and another cluster', async () => {
    const { put, api } = await createPlace('gaps', [configMap('a')]);
    const own = await connect({ endpoints: etcd.endpoints, prefix: '/gaps' });
    try {
      await mirrorOnce(own, clients, { namespaces: ['gaps'] });
      await put([configMap('a', { colour: 'blue' })]);
      const options = { selection: 'config', to: new Date() };
      await mirrorOnce(own, clients, { namespaces: ['gaps'] });
      await expect(restore(own, clients, options)).rejects.toThrow(/lies in a gap.*--force/);
      expect((await restore(own, clients, { ...options, force: true })).ok).toBe(true);
      expect((await api('cm').get('a')).data).toEqual({ colour: 'red' });
      await own.notes.set('cluster/binding', { uid: 'another', server: 'https://elsewhere.example' });
      await expect(restore(own, clients, { ...options, force: true })).rejects.toThrow(
        'is bound to the cluster another',
      );
    } finally {
      await own.close();
    }
    await expect(restore(registry, clients, { selection: 'config/nowhere', to: new Date() })).rejects.toMatchObject({
      code: 'NOT_FOUND',
    });
  });
});
