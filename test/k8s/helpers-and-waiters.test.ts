import * as k8s from 'annals/k8s';
import { describe, expect, test, vi } from 'vitest';
import { configMap, crdOf, failure, times, useCluster } from './support.ts';

const cluster = useCluster({ users: [{ name: 'nobody' }] });
const increment = (map: any) => void (map.data = { n: String(Number(map.data?.n ?? 0) + 1) });
const podSpec = { containers: [{ name: 'main', image: 'none' }] };

describe.concurrent('helpers', () => {
  test('twenty concurrent callers of each kind lose no update', async () => {
    const maps = await cluster.fresh();
    const options = { timeout: 80_000 };
    const results = await Promise.all(
      times(20, () => k8s.createOrPatch(maps, { name: 'a', labels: { k: 'v' } }, increment, options)),
    );
    expect(results.filter(({ verb }) => verb === 'created')).toHaveLength(1);
    const stale = await maps.get('a');
    await Promise.all(times(20, () => k8s.patch(maps, stale, increment, options)));
    await Promise.all(times(20, () => k8s.tryUpdate(maps, { name: 'a' }, increment, options)));
    expect(await maps.get('a')).toMatchObject({ data: { n: '60' }, metadata: { labels: { k: 'v' } } });
  });

  test('what changes nothing is reported so, and a permanent error is not retried', async () => {
    const maps = await cluster.fresh();
    const map = await maps.create(configMap('a'));
    expect((await k8s.patch(maps, map, () => {})).verb).toBe('unchanged');
    expect((await k8s.patch(maps, map, (copy) => ({ ...copy, ignoredByServer: 1 }))).verb).toBe('unchanged');
    let calls = 0;
    const spoil = (copy: any) => void (copy.data = { 'not a key': String(++calls) });
    await expect(k8s.tryUpdate(maps, { name: 'a' }, spoil)).rejects.toMatchObject({ code: 'INVALID' });
    expect(calls).toBe(1);
    await expect(k8s.updateStatus(maps, map, () => {})).rejects.toThrow('no status subresource');
    await maps.delete('a');
    await maps.create(configMap('a'));
    await expect(k8s.patch(maps, map, increment)).rejects.toThrow('created again');
  });

  test('a transform that returns what it assigned does not empty the object', async () => {
    const maps = await cluster.fresh();
    const map = await maps.create(configMap('a', { kept: '1' }, { labels: { old: 'x' } }));
    for (const slip of [(copy: any) => (copy.data = { n: '1' }), (copy: any) => delete copy.metadata.labels.old]) {
      for (const write of [
        () => k8s.patch(maps, map, slip),
        () => k8s.tryUpdate(maps, { name: 'a' }, slip),
        () => k8s.createOrPatch(maps, { name: 'a' }, slip),
      ]) {
        await expect(write()).rejects.toThrow('must return a whole ConfigMap, or nothing');
      }
    }
    expect(await maps.get('a')).toEqual(map);
  });

  test("patchObject merges with others' changes, unless they are to the same field", async () => {
    const maps = await cluster.fresh();
    const map = await maps.create(configMap('a', { ours: '0', theirs: '0', gone: '0' }));
    await maps.patch('a', { data: { theirs: '1' } });
    expect((await k8s.patchObject(maps, map, { ...map, data: { ours: '1', theirs: '0' } })).object.data).toEqual({
      ours: '1',
      theirs: '1',
    });
    await expect(k8s.patchObject(maps, map, { ...map, data: { ...map.data, theirs: '2' } })).rejects.toThrow(
      'data.theirs',
    );
  });

  test('labels, existence and the cluster UID', async () => {
    const maps = await cluster.fresh();
    await maps.create(configMap('a', {}, { labels: { keep: '1', drop: '1' } }));
    await k8s.applyLabels(maps, 'a', {});
    expect((await k8s.applyLabels(maps, 'a', { add: '1', drop: null })).metadata.labels).toEqual({
      keep: '1',
      add: '1',
    });
    const answers = [
      k8s.resourceExists(maps, 'a'),
      k8s.resourcesExist(maps, ['a', 'b']),
      k8s.resourcesNotExist(maps, ['b', 'c']),
      k8s.resourcesNotExist(maps, ['b', 'a']),
    ];
    expect(await Promise.all(answers)).toEqual([true, false, true, false]);
    await expect(k8s.resourceExists(maps.dynamic.resource('confgmaps'), 'a')).rejects.toThrow('does not serve');
    expect(await k8s.clusterUID(maps.dynamic)).toBe(
      await cluster.plane.kubectl(['get', 'ns', 'kube-system', '-o', 'jsonpath={.metadata.uid}']),
    );
  });

  test('twenty owners added and removed at once are all accounted for', async () => {
    const maps = await cluster.fresh();
    await maps.create(configMap('child', {}, { labels: { role: 'child' } }));
    const owners = await Promise.all(times(20, (index) => maps.create(configMap(`owner-${index}`))));
    const references = async () => (await maps.get('child')).metadata.ownerReferences;
    await Promise.all(
      owners.map((owner, index) =>
        index % 2
          ? k8s.ensureOwnerReferenceForItems(maps, ['absent', 'child'], owner)
          : k8s.ensureOwnerReferenceForSelector(maps, { role: 'child' }, k8s.ownerReferenceTo(owner)),
      ),
    );
    expect(await references()).toHaveLength(20);
    await Promise.all(
      owners
        .slice(1)
        .map((owner, index) =>
          index % 2
            ? k8s.removeOwnerReferenceForItems(maps, ['child'], owner)
            : k8s.removeOwnerReferenceForSelector(maps, 'role=child', owner),
        ),
    );
    expect(await references()).toMatchObject([{ name: 'owner-0' }]);
  });

  test('a second controller, a foreign owner and an empty selector are refused; the workload is the topmost controller', async () => {
    const maps = await cluster.fresh();
    const [top, middle, leaf] = await Promise.all(
      ['top', 'middle', 'leaf'].map((name) => maps.create(configMap(name))),
    );
    const control = (owner: any, ...names: string[]) =>
      k8s.ensureOwnerReferenceForItems(maps, names, k8s.ownerReferenceTo(owner, { controller: true }));
    await control(middle, 'leaf');
    await expect(control(top, 'leaf', 'middle')).rejects.toMatchObject({
      code: 'CONFLICT',
      failures: [{ name: 'leaf' }],
    });
    await expect(control(await (await cluster.fresh()).create(configMap('far')), 'top')).rejects.toMatchObject({
      code: 'REFUSED',
    });
    await expect(k8s.ensureOwnerReferenceForSelector(maps, {}, top)).rejects.toThrow('every object');
    expect((await k8s.detectWorkload(maps, 'leaf')).object.metadata.name).toBe('top');
    await control(leaf, 'top');
    expect((await k8s.detectWorkload(maps, 'leaf')).unresolved?.reason).toBe('cycle');
    await maps.delete('top');
    expect(await k8s.detectWorkload(maps, 'leaf')).toMatchObject({
      object: { metadata: { name: 'middle' } },
      unresolved: { reason: 'missing' },
    });
  });

  test('the until helpers wait, and only wait', async () => {
    const maps = await cluster.fresh();
    const values = Promise.all([
      k8s.untilHasLabel(maps, 'a', 'k', { value: '2' }),
      k8s.untilHasAnnotation(maps, 'a', 'note'),
    ]);
    await maps.create(configMap('a', {}, { labels: { k: '1' } }));
    await maps.delete('a');
    await maps.create(configMap('a', {}, { labels: { k: '2' }, annotations: { note: 'hi' } }));
    expect(await values).toEqual(['2', 'hi']);
    await expect(k8s.waitUntilDeleted(maps, 'a', { timeout: 500 })).rejects.toMatchObject({ code: 'TIMEOUT' });
    await Promise.all([k8s.waitUntilDeleted(maps, 'a'), maps.delete('a')]);
  });
});

/** Starts a wait, and resolves once it has had a first look at `count` resources. */
async function begin(request: k8s.WaitRequest, count = 1) {
  const progress: k8s.WaitProgress[] = [];
  const result = k8s.createWaiter(cluster.clients).wait({ ...request, onProgress: (each) => progress.push(each) });
  result.catch(() => {});
  while (progress.length < count) await Promise.race([result, new Promise((resolve) => setTimeout(resolve, 20))]);
  return { result, progress };
}

async function createJob(condition = k8s.completionWait()) {
  const jobs = await cluster.fresh('jobs');
  const spec = { template: { spec: { ...podSpec, restartPolicy: 'Never' } } };
  const job = await jobs.create({ apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'work' }, spec });
  const setStatus = (status: object) =>
    k8s.updateStatus(jobs, job, (copy) => ({ ...copy, status: { startTime: '2030-01-01T00:00:00Z', ...status } }));
  return { jobs, setStatus, ...(await begin({ resources: [job], condition })) };
}

describe.concurrent('waiters', () => {
  test('a Job that completes ends the wait', async () => {
    const { setStatus, result } = await createJob();
    await setStatus({
      completionTime: '2030-01-01T00:00:01Z',
      conditions: ['SuccessCriteriaMet', 'Complete'].map((type) => ({ type, status: 'True' })),
    });
    expect(await result).toMatchObject([{ state: 'met' }]);
  });

  test('a Job that fails ends it at once with the reason, even beside Complete=False', async () => {
    const { setStatus, result } = await createJob();
    const failed = ['FailureTarget', 'Failed'].map((type) => ({
      type,
      status: 'True',
      reason: 'BackoffLimitExceeded',
    }));
    await setStatus({ conditions: [{ type: 'Complete', status: 'False' }, ...failed] });
    await expect(result).rejects.toThrow(k8s.StatusFailedError);
    await expect(result).rejects.toThrow(/Job test-\d+\/work failed.*BackoffLimitExceeded/);
  });

  test('a Job that fails ends a wait for its Complete condition too', async () => {
    const { setStatus, result } = await createJob(k8s.conditionWait('complete'));
    await setStatus({ conditions: ['FailureTarget', 'Failed'].map((type) => ({ type, status: 'True' })) });
    await expect(result).rejects.toThrow('Failed=True');
  });

  // With no controllers, the finalizer of a foreground deletion stays for good.
  test.for(['Background', 'Foreground'] as const)(
    'a Job deleted mid-wait, in the %s, ends it at once, saying so',
    async (propagationPolicy) => {
      for (const condition of [k8s.completionWait(), k8s.readinessWait()]) {
        const { jobs, result } = await createJob(condition);
        await jobs.delete('work', { propagationPolicy });
        await expect(result).rejects.toThrow('it was deleted');
      }
    },
  );

  test('an object is not gone because its version is retired, but is when its kind is removed', async ({ expect }) => {
    const ensurer = cluster.clients.crd();
    const crd = crdOf('Relic', {}, ['v2', 'v1']);
    await ensurer.ensure(crd);
    const relics = await cluster.fresh('relics.v1.example.com');
    const relic = await relics.create({ apiVersion: 'example.com/v1', kind: 'Relic', metadata: { name: 'old' } });
    const resources = [{ type: await relics.mapping(), namespace: relic.metadata.namespace, name: 'old' }];
    const check = () => k8s.createWaiter(cluster.clients).wait({ resources, options: { timeout: 0 } });
    crd.spec.versions[1].served = false;
    await ensurer.ensure(crd, { allowBreakingChanges: true });
    await vi.waitFor(() => expect(check()).rejects.toThrow(k8s.UnknownResourceError), 30_000);
    await ensurer.delete('relics.example.com', { force: true });
    expect(await vi.waitFor(check, 30_000)).toMatchObject([{ state: 'met' }]);
  });

  test('a Deployment created late is awaited through its rollout', async () => {
    const deployments = await cluster.fresh('deploy');
    const { result, progress } = await begin({
      resources: [{ type: 'deploy', namespace: deployments.namespace, name: 'web' }],
      condition: k8s.readinessWait(),
    });
    const labels = { app: 'web' };
    const spec = { replicas: 2, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec } };
    await deployments.create({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, spec });
    for (const [replicas, updatedReplicas] of [
      [3, 1],
      [3, 2],
      [2, 2],
    ]) {
      const status = { observedGeneration: 1, replicas, updatedReplicas, readyReplicas: 2, availableReplicas: 2 };
      await deployments.patch('web', { status }, { subresource: 'status' });
    }
    await result;
    expect(progress.map(({ detail }) => detail)).toEqual([
      'it does not exist',
      'its controller has not seen it yet',
      '1 of 2 replicas updated',
      '1 old replicas remain',
      'ready',
    ]);
  });

  test('deletion is the default, and a replacement counts as deleted', async () => {
    const maps = await cluster.fresh();
    const original = await maps.create(configMap('a'));
    await maps.delete('a');
    await maps.create(configMap('a'));
    expect(await k8s.createWaiter(cluster.clients).wait({ resources: [original] })).toMatchObject([{ state: 'met' }]);
  });

  test("forty resources from an async source are awaited together, by the user's own condition", async () => {
    const maps = await cluster.fresh();
    async function* resources() {
      for (let index = 0; index < 40; index++) yield await maps.create(configMap(`m${index}`));
    }
    const { result, progress } = await begin(
      { resources: resources(), condition: async (map: any) => map.data?.n === '1' },
      40,
    );
    await Promise.all(times(40, (index) => maps.patch(`m${index}`, { data: { n: '1' } })));
    expect((await result).map(({ resource }) => resource.name)).toEqual(times(40, (index) => `m${index}`));
    expect(progress.at(-1)).toMatchObject({ done: 40, total: 40 });
  });

  test('a timeout says what was last seen; options by UID merge; a skip is not fatal', async () => {
    const maps = await cluster.fresh();
    const map = await maps.create(configMap('a', {}, { finalizers: ['example.com/hold'] }));
    await maps.delete('a');
    const waiter = k8s.createWaiter(cluster.clients);
    const error = await failure(waiter.wait({ resources: [map], options: { timeout: 0 } }));
    expect(error).toBeInstanceOf(k8s.WaitTimeoutError);
    expect(error.message).toContain('Last seen: it is being deleted, held by example.com/hold');
    const resourceOptions = { [map.metadata.uid]: { timeout: 300 } };
    expect(await waiter.wait({ resources: [map], options: { allowFailure: true }, resourceOptions })).toMatchObject([
      { state: 'timeout' },
    ]);
    expect((await waiter.wait({ resources: [map], condition: k8s.completionWait() }))[0].error).toBeInstanceOf(
      k8s.WaitSkippedError,
    );
  });

  test('a refusal or an abort ends a wait at once, whatever allowFailure says', async () => {
    const request = { resources: [{ type: 'ns', name: 'default' }], options: { allowFailure: true } };
    using nobody = await k8s.createClientSet({ kubeconfig: cluster.plane.users.nobody.kubeconfig });
    await expect(k8s.createWaiter(nobody).wait(request)).rejects.toMatchObject({ code: 'FORBIDDEN' });
    const stop = new AbortController();
    const { result } = await begin({ ...request, signal: stop.signal });
    stop.abort('enough');
    await expect(result).rejects.toBe('enough');
  });
});
