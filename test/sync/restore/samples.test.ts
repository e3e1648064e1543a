import { loadAll } from 'js-yaml';
import { expect, test } from 'vitest';
import { hasSamples, readSample } from '../../support/samples.ts';
import { configMap, crd, deployment, job, service, widget, yaml } from '../apply/fixtures.ts';
import { annals, clients, createPlace, registry, SLOWLY } from './world.ts';

const KINDS = 'deploy,sts,svc,cm,sa,pdb,role,rolebinding,pvc';

/** What kubectl shows, without what is new in every new object. */
async function shown(kubectl, kinds: string) {
  const { items } = JSON.parse(await kubectl(`get ${kinds} -o json`));
  return items.map(
    ({
      metadata: { uid: _u, resourceVersion: _v, creationTimestamp: _c, generation: _g, ...metadata },
      status: _s,
      ...rest
    }) => {
      const { 'deployment.kubernetes.io/revision': _r, ...annotations } = metadata.annotations ?? {};
      return { ...rest, metadata: { ...metadata, annotations } };
    },
  );
}

test.skipIf(!hasSamples).for(['guestbook-all-in-one', 'cockroachdb-statefulset', 'online-boutique'])(
  'a deleted namespace with %s comes back as kubectl showed it',
  { timeout: 240_000 },
  async (name) => {
    const { kubectl, api, settled, destroy, back } = await createPlace(name, await readSample(name));
    if (name.startsWith('cockroach'))
      await expect.poll(async () => (await api('pvc').list()).items, SLOWLY).not.toEqual([]);
    const to = await settled(KINDS);
    const before = await shown(kubectl, KINDS);
    await destroy();
    expect(await back(to)).toMatchObject({ ok: true });
    await expect.poll(() => shown(kubectl, KINDS), SLOWLY).toEqual(before);
    expect(new Set((await back(to)).objects.map(({ action }) => action))).toEqual(new Set(['unchanged']));
  },
);

test(
  'the command brings back a namespace with custom resources and owners, and says who and why',
  { timeout: 240_000 },
  async () => {
    const group = 'restore.example.com';
    const role = {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'Role',
      metadata: { name: 'reader' },
      rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }],
    };
    const balancer = {
      ...service('lb'),
      spec: { type: 'LoadBalancer', externalTrafficPolicy: 'Local', ports: [{ port: 80 }] },
    };
    const { kubectl, put, api, settled, finish, destroy } = await createPlace('shop', [
      crd(group),
      deployment({ replicas: 2 }),
      service('web'),
      balancer,
      role,
      job('migrate'),
    ]);
    await clients.crd().waitUntilReady(`widgets.${group}`);
    await put([widget(group)]);
    const owner = (object) => ({
      apiVersion: object.apiVersion,
      kind: object.kind,
      name: object.metadata.name,
      uid: object.metadata.uid,
    });
    await api('cm').create(
      configMap('of-widget', {}, { ownerReferences: [owner(await api(`widgets.${group}`).get('one'))] }),
    );
    await kubectl('wait --for=condition=Available deploy/web --timeout=90s');
    await finish('migrate');
    const to = await settled(`${KINDS},job,widgets`);
    const before = await shown(kubectl, 'deploy,svc,role,widgets');
    await destroy();

    const refused = await annals(`restore -n shop --to ${to}`);
    expect(refused).toMatchObject({ code: 4, stderr: expect.stringContaining(`restore -n shop --to ${to} --apply\n`) });
    const planned = await annals(`restore -n shop --to ${to} --apply --dry-run`);
    expect(planned.stdout.trim().split('\n')).toEqual([
      'Namespace shop to create',
      'Role shop/reader to create',
      'Service shop/lb to create',
      'Service shop/web to create',
      'Job shop/migrate skipped (it has finished, and is not run again)',
      'Deployment shop/web to create',
      'Widget shop/one to create',
      'ConfigMap shop/of-widget to create',
    ]);
    expect(planned.code).toBe(0);
    expect(await clients.dynamic().resource('ns').find('shop')).toBeUndefined();
    const printed = (await annals(`restore -n shop --to ${to} -o manifest`)).stdout;
    expect((await annals(`list -n shop --rev ${to} -o manifest`)).stdout).toBe(printed);
    const manifests: any[] = loadAll(printed);
    expect(
      manifests.map(
        ({ kind, metadata: { name, namespace } }) => `${kind} ${namespace ? 'shop/' : ''}${name} to create`,
      ),
    ).toEqual(planned.stdout.split('\n').filter((line) => line.endsWith('to create')));

    const done = await annals(`restore -n shop --to ${to} --apply --wait --reason mistake`);
    expect(done, done.stderr).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('Restored: 7 created, 1 skipped.'),
    });
    expect(await shown(kubectl, 'deploy,svc,role,widgets')).toEqual(before);
    expect((await api('cm').get('of-widget')).metadata.ownerReferences).toEqual([
      owner(await api(`widgets.${group}`).get('one')),
    ]);
    expect((await api('pod').list()).items.map(({ metadata }) => metadata.ownerReferences[0].kind)).toEqual([
      'ReplicaSet',
      'ReplicaSet',
    ]);
    await settled();
    expect(await registry.get('service/shop/web')).toMatchObject({
      user: { name: 'admin', match: 'exact' },
      manager: 'annals-restore',
      reason: `restore to revision ${to}: mistake`,
    });
    expect((await annals('history svc/web -n shop')).stdout).toMatch(
      /create .*admin.*restore to revision \d+: mistake/,
    );

    // A copy of a Service must not ask for the ports that the cluster gave to the first.
    const copy = manifests.find(({ metadata }) => metadata.name === 'lb');
    await kubectl('create -f -', yaml({ ...copy, metadata: { name: 'copy' } }));
  },
);
