import { describe } from 'vitest';
import { filter, generateKey } from '../../../src/index.ts';
import { cellsOf } from '../../cli/support.ts';
import { run } from '../../support/cli.ts';
import { configMap, object, only, type Place, pod, servers, test, useServers } from './support.ts';

useServers({ controllerManager: false, kubeletStandIn: false, apiServerArgs: ['--etcd-compaction-interval=2s'] });

const annals = (place: Place, ...args: string[]) => run(args, { env: place.env });

describe('unknown is not empty', () => {
  test('before the mirror first ran, and on a prefix where it never did', async ({ place, expect }) => {
    for (const command of [
      ['list', 'pod'],
      ['history', 'hpa', '-n', 'shop'],
      ['history', '-n', 'shop'],
    ]) {
      const { code, stderr } = await annals(place, ...command, '--require-fresh');
      expect({ code, stderr }).toEqual({
        code: 5,
        stderr: expect.stringContaining('no mirror has run on this prefix'),
      });
    }
    await place.registry.put('test/own', 1);
    const [rev, time] = [await place.now(), new Date()];
    await place.create(pod('old'));
    await place.mirror(only('pods'));
    await place.create(pod('new'));
    await expect.poll(() => place.history('pod')).toMatchObject([{ name: 'old', firstSeen: true }, { name: 'new' }]);
    expect((await place.history('pod'))[1].firstSeen).toBeUndefined();

    const pods = `pod/${place.ns}`;
    const lacking = [
      { path: pods, kind: 'pods', to: expect.any(String), reason: 'the mirror had not begun to record it' },
    ];
    for (const point of [{ rev }, { at: time }])
      expect((await place.registry.list(pods, point)).unrecorded).toEqual(lacking);
    expect((await place.registry.diff(pods, { from: rev })).unrecorded).toEqual(lacking);
    expect((await place.registry.list(pods)).unrecorded).toBeUndefined();
    expect(await place.registry.unrecorded(pods, { since: 0 })).toEqual([]);
    const past = await annals(place, 'list', pods, '--rev', String(rev));
    expect(past).toMatchObject({
      code: 0,
      stdout: '',
      stderr: expect.stringMatching(/^\S+ Not recorded before .*\(pods\)\.\n$/),
    });
    expect(await annals(place, 'get', 'pod/old', '-n', place.ns, '--rev', String(rev))).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('not known whether it existed'),
    });
    expect(await annals(place, 'list', 'test', '--rev', String(rev), '--require-fresh')).toMatchObject({
      code: 0,
      stderr: '',
    });
  });

  test('records that users write themselves are never called unrecorded', async ({ place, expect }) => {
    const path = 'pod/shop/-/-/mine';
    const { rev } = await place.registry.put(path, { metadata: { name: 'mine' } });
    for (const selection of ['pod', 'pod/other', '', filter.inNamespace('shop')])
      expect(await place.registry.unrecorded(selection)).toEqual([]);
    await place.registry.delete(path);
    expect(await place.registry.unrecorded('pod', { at: rev })).toEqual([]);
  });

  test('a scope leaves out namespaces, labels and kinds, and says so from then on', async ({ place, expect }) => {
    const { registry, ns } = place;
    await place.create(configMap('a'));
    await place.kubectl(['create', 'deployment', 'web', '--image', 'web:1']);
    await place.kubectl(['label', 'deployment', 'web', 'team=a']);
    await place.once(only('configmaps', 'deployments', 'namespaces'));
    const recorded = await place.now();
    expect(await registry.unrecorded('config/other')).toEqual([
      { path: 'config/other', kind: 'configmaps', reason: 'the mirror is limited to other namespaces' },
    ]);
    expect(await registry.unrecorded('config')).toMatchObject([
      { reason: 'the mirror is limited to some namespaces', partial: true },
    ]);
    await place.mirror({ ...only('deployments', 'namespaces'), labels: 'team=a', outOfScope: 'delete' });
    expect(await registry.unrecorded(`config/${ns}`)).toEqual([
      {
        path: `config/${ns}`,
        kind: 'configmaps',
        from: expect.any(String),
        reason: 'the mirror was told to exclude it',
      },
    ]);
    expect(await registry.unrecorded(`config/${ns}`, { at: recorded - 1 })).toEqual([]);
    expect(await annals(place, 'list', 'jobs', '-n', ns, '--require-fresh')).toMatchObject({
      code: 5,
      stderr: expect.stringContaining('jobs.batch'),
    });
    expect(await annals(place, 'list', 'deploy', '-n', ns, '--require-fresh')).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('with the labels team=a'),
    });
  });

  test('an absent object is not known to be absent where labels narrow the scope, in any format', async ({
    place,
    expect,
  }) => {
    await place.create(configMap('unlabelled'));
    await place.mirror({ ...only('configmaps'), labels: 'team=a' });
    for (const command of ['get', 'history']) {
      const asked = await annals(place, command, 'cm/unlabelled', '-n', place.ns, '-o', 'json', '--require-fresh');
      expect(asked).toMatchObject({ code: 5, stderr: expect.stringContaining('with the labels team=a') });
    }
  });

  test('a namespace that never existed is told from one that was deleted', async ({ place, expect }) => {
    await place.create(object('v1', 'Namespace', 'brief'));
    await place.mirror({ ...only('namespaces', 'configmaps'), namespaces: undefined });
    await servers.cluster.kubectl(['delete', 'namespace', 'brief', '--wait=false']);
    const emptied = JSON.stringify(object('v1', 'Namespace', 'brief', { spec: { finalizers: [] } }));
    await servers.cluster.kubectl(['replace', '--raw', '/api/v1/namespaces/brief/finalize', '-f', '-'], {
      input: emptied,
    });
    await expect.poll(() => place.value('namespace/brief')).toBeUndefined();
    const said = async (namespace: string) => (await annals(place, 'list', 'cm', '-n', namespace)).stderr;
    expect(await said('brief')).toContain('The namespace brief was deleted at');
    expect(await said('tpyo')).toContain('has had no namespace tpyo');
    expect(await said(place.ns)).toBe(`No records match cm -n ${place.ns}.\n`);
  });

  test('a record that could not be stored leaves a gap, even across a restart', async ({ place, expect }) => {
    const transform = () => {
      throw new Error('not now');
    };
    await place.create(configMap('a'));
    const [problem] = (await place.once({ ...only('configmaps'), transform })).problems;
    await place.mirror(only('configmaps'));
    expect((await place.history('config')).filter(({ type }) => type === 'gap')).toMatchObject([
      { from: problem!.since, reason: `the mirror could not store config/${place.ns}/a` },
    ]);
  });
});

describe('Events', () => {
  const event = (name: string, about: string, reason: string, count: number, type = 'Warning') =>
    object('v1', 'Event', name, {
      type,
      reason,
      message: `${reason} \u001b[31m`,
      count,
      involvedObject: { apiVersion: 'v1', kind: 'Pod', name: about },
    });

  test('outlast the cluster, fold into one line, and stay out of the way', async ({ place, expect }) => {
    const { ns } = place;
    await place.mirror();
    const since = String(await place.now());
    await place.create(pod('web'));
    const events = [
      event('web.1', 'web', 'BackOff', 1),
      event('web.2', 'web', 'BackOff', 2),
      event('db.1', 'db', 'Pulled', 1, 'Normal'),
    ];
    for (const one of events as any[])
      await place.create({ ...one, involvedObject: { ...one.involvedObject, namespace: ns } });
    for (const count of [2, 3]) await place.of('events').patch('web.1', { count });
    await expect.poll(() => place.value(`resource/Event/${ns}/web.1`)).toMatchObject({ count: 3 });
    expect((await annals(place, 'diff', '-n', ns, '--from', since, '-o', 'name')).stdout).toBe(`pod/${ns}/-/-/web\n`);
    expect(await annals(place, 'list', '-n', ns)).toMatchObject({
      stdout: expect.not.stringContaining('BackOff'),
      stderr: expect.stringContaining('3 Kubernetes Events left out'),
    });
    await place.kubectl(['delete', 'events', '--all']);
    await expect.poll(() => place.paths('resource/Event')).toEqual([]);

    const lines = async (...args: string[]) =>
      cellsOf((await annals(place, ...args, '-n', ns)).stdout)
        .slice(1)
        .map((cells) => cells.slice(1));
    const backOff = ['Warning', 'BackOff', 'pod/web', '5', 'BackOff \\u001b[31m'];
    expect(await lines('events', 'po/web')).toEqual([backOff]);
    expect(await lines('events', '--warnings')).toEqual([backOff]);
    expect(await lines('history', 'events')).toHaveLength(2);
    expect((await lines('history', 'pod/web')).at(-1)).toEqual(backOff);
    const history = await annals(place, 'history', '-n', ns, '--since', since);
    expect(
      cellsOf(history.stdout)
        .slice(1)
        .map((cells) => cells[3]),
    ).toEqual([`pod/${ns}/-/-/web`]);
    expect(history.stderr).toContain('3 Kubernetes Events folded away');
  });

  test('are found by when they happened, and show no password in a table', async ({ place, expect }) => {
    const keyring = generateKey();
    const times = {
      firstTimestamp: new Date(Date.now() - 1_800_000).toISOString(),
      lastTimestamp: new Date(Date.now() - 1_800_000).toISOString(),
    };
    const involvedObject = { kind: 'Pod', name: 'web', namespace: place.ns };
    await place.create({
      ...event('web.1', 'web', 'Failed', 1),
      ...times,
      involvedObject,
      message: 'dial postgres://app:hunter22@db',
    });
    await place.mirror(only('events', 'pods'), servers.clients, await place.connect({ keyring }));
    const shown = async (...args: string[]) =>
      (await run([...args, '-n', place.ns], { env: { ...place.env, ANNALS_KEYRING: keyring } })).stdout;
    for (const command of [
      'events',
      'list events',
      'history pod/web',
      'history events --all',
      'events --since 40m --until 20m',
    ]) {
      expect(await shown(...command.split(' ')), command).toContain('postgres://app:<encrypted:');
    }
    expect(await shown('events', '--since', '10m')).toBe('');
  });

  test('leave no gap when the cluster is quiet for longer than it keeps their changes', async ({ place, expect }) => {
    await place.mirror({ ...only('events', 'configmaps'), silenceTimeout: 2000 });
    const first = await place.of('events').currentVersion();
    const isForgotten = async () => {
      await place.of('configmaps').apply(configMap('busy', { at: String(performance.now()) }) as never);
      return place
        .of('events')
        .list({ at: first })
        .then(
          () => false,
          () => true,
        );
    };
    await expect.poll(isForgotten, { interval: 500 }).toBe(true);
    const position = async () =>
      Number((await place.registry.notes.get<any>(`mirroring/position/events/${place.ns}`)).resourceVersion);
    await expect.poll(position, { timeout: 60_000 }).toBeGreaterThan(Number(first));
    expect(await place.history('resource/Event')).toEqual([]);
  });
});
