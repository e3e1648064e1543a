import { rename } from 'node:fs/promises';
import { generateKey } from 'annals';
import { createClient } from 'annals/client';
import { markdownOf, timeline, why, type Why } from 'annals/insight';
import { describe, expect } from 'vitest';
import { shapes } from '../../src/gateway/api/shapes.ts';
import { serve } from '../gateway/support.ts';
import { moveToArchive, test } from '../store/archive/support.ts';
import { run } from '../support/cli.ts';
import { trimWhenRead } from '../support/retention.ts';
import { API, crashed, HOUR, MINUTE, RUNNING, Shop } from './shop.ts';

const told = ({ suspects }: Why) => suspects.map(({ likelihood, summary }) => `${likelihood} ${summary}`);
const limit = (memory: string) => ({ resources: { limits: { memory } } });

describe('in time', () => {
  test('a crash loop of hours is traced to its first failure, though the pod looks well in between', async ({
    registry,
  }) => {
    const shop = await new Shop(registry).open();
    await shop.ago(5 * HOUR + MINUTE).config({ colour: 'blue' });
    const first = await shop.ago(5 * HOUR).pod('one', crashed());
    for (let restarts = 2; restarts < 60; restarts++) {
      await shop.ago(5 * HOUR - restarts * 5 * MINUTE + MINUTE).pod('one', { ...RUNNING, restartCount: restarts - 1 });
      await shop.ago(5 * HOUR - restarts * 5 * MINUTE).pod('one', crashed('Error', restarts));
    }
    await shop.ago(0).config({ colour: 'green' });
    const answer = await why(registry, API);
    expect(answer).toMatchObject({ since: first.time, health: { level: 'bad', label: 'CrashLoopBackOff' } });
    expect(told(answer)).toEqual(['likely data.colour: red → blue']);
  });

  test('a change that pods ran well with is no suspect, unless it fits the symptom', async ({ registry }) => {
    const shop = await new Shop(registry).open(limit('1Gi'));
    await shop.ago(6 * HOUR).config({ colour: 'blue' });
    await shop.ago(5 * HOUR).workload(limit('256Mi'));
    await shop.delete('pod/shop/-/api/one');
    await shop.pod('two');
    await shop.ago(30 * MINUTE).pod('two', crashed('Error'));
    const plain = await registry.resolve();
    await shop.ago(29 * MINUTE).pod('two', crashed('OOMKilled', 2));
    shop.ago(0);
    expect(told(await why(registry, API, { at: plain.rev }))).toEqual([]);
    expect(told(await why(registry, API))).toEqual(['likely memory limit of api: 1Gi → 256Mi']);
  });

  test('no pod is said to have started with a change that was undone before', async ({ registry }) => {
    const shop = await new Shop(registry).open(limit('1Gi'));
    await shop.ago(4 * MINUTE).workload(limit('64Mi'));
    await shop.ago(3 * MINUTE).workload(limit('1Gi'));
    await shop.ago(MINUTE).pod('two', crashed('OOMKilled'));
    shop.ago(0);
    const { reasons } = (await why(registry, API)).suspects.find(({ summary }) => summary.endsWith('→ 64Mi'))!;
    expect(reasons).toContain('It was changed again afterwards.');
    expect(reasons.join()).not.toContain('in place');
  });

  test("a person's scaling does not follow from an autoscaler", async ({ registry }) => {
    const shop = await new Shop(registry).open();
    const spec = { scaleTargetRef: { kind: 'Deployment', name: 'api' }, maxReplicas: 4 };
    await shop
      .ago(2 * MINUTE)
      .put('resource/HorizontalPodAutoscaler.autoscaling/shop/api', 'HorizontalPodAutoscaler', { spec });
    const { value } = (await registry.get<any>(API))!;
    const scaled = await shop
      .ago(MINUTE)
      .put(
        API,
        'Deployment',
        { spec: { ...value.spec, replicas: 9 }, status: value.status },
        { evidence: { verb: 'update', uid: 'api', to: 'scaled' } },
      );
    const time = Date.parse(scaled.time!);
    const request = {
      subject: 'deployment/shop/*/api',
      began: time,
      ended: time,
      uid: 'api',
      to: 'scaled',
      user: { name: 'admin' },
    };
    const hpa = {
      ...request,
      subject: 'resource/HorizontalPodAutoscaler.autoscaling/shop/api',
      began: time - MINUTE - 100,
      ended: time - MINUTE,
      to: undefined,
    };
    await registry.internals.requests.add([
      { ...request, source: 'audit', verb: 'update' },
      { ...hpa, source: 'audit', verb: 'create' },
    ]);
    shop.ago(0);
    const { suspects } = await why(registry, API);
    expect(suspects.map(({ user }) => user?.name)).toEqual(['admin', 'admin']);
    expect(suspects[0]).toMatchObject({ key: API, undo: expect.stringContaining('restore') });
  });

  test('a trouble that is over is explained for an hour, and later if it is asked for', async ({ registry }) => {
    const shop = await new Shop(registry).open();
    await shop.ago(3 * HOUR).workload({ image: 'api:2' }, { release: 'shop#7' });
    const began = await shop.pod('two', { ready: false, state: { waiting: { reason: 'ErrImagePull' } } });
    await shop.ago(170 * MINUTE).workload({ image: 'api:1' });
    await shop.delete('pod/shop/-/api/two');
    shop.ago(0);
    expect(await why(registry, API)).toMatchObject({ since: null, suspects: [], symptoms: [] });
    for (const options of [{ at: new Date(Date.now() - 150 * MINUTE) }, { since: new Date(Date.now() - 4 * HOUR) }]) {
      expect(await why(registry, API, options)).toMatchObject({
        health: { level: 'ok' },
        since: began.time,
        recovered: expect.any(String),
        suspects: [{ summary: 'image of api: 1 → 2', undo: 'annals rollback shop --release 6' }],
        later: [{ summary: 'image of api: 2 → 1' }],
      });
    }
  });

  test('a trouble that is over keeps its worst state as a symptom, not its last', async ({ registry }) => {
    const shop = await new Shop(registry).open();
    await shop.ago(20 * MINUTE).pod('one', crashed());
    const began = await shop.workload({}, {}, 0);
    await shop.ago(15 * MINUTE).put(API, 'Deployment', { spec: { replicas: 2 }, status: { readyReplicas: 1 } });
    await shop.workload({}, {}, 0);
    await shop.put(API, 'Deployment', { spec: { replicas: 2 }, status: { readyReplicas: 1 } });
    await shop.ago(10 * MINUTE).pod('one');
    await shop.workload();
    shop.ago(0);
    const { symptoms } = await why(registry, API);
    expect(symptoms.map(({ reason }) => reason)).toEqual(['Error', 'CrashLoopBackOff', 'Unavailable']);
    expect(symptoms[2].time).toBe(began.time);
  });

  test('a deleted pod and a deleted workload are explained', async ({ registry }) => {
    const shop = await new Shop(registry).open(limit('1Gi'));
    await shop.ago(20 * HOUR).workload(limit('8Mi'));
    await shop.pod('two', crashed('OOMKilled'));
    await shop.delete('pod/shop/-/api/two');
    await shop.ago(10 * HOUR).delete(API);
    shop.ago(0);
    const pod = await why(registry, 'pod/shop/*/*/two');
    expect(pod).toMatchObject({ deleted: expect.any(String), health: { label: 'Deleted' } });
    expect(pod.suspects[0]).toMatchObject({ relation: 'owner', summary: 'memory limit of api: 1Gi → 8Mi' });
    expect((await why(registry, 'deployment/shop/once/api')).suspects).toMatchObject([
      { type: 'delete', likelihood: 'likely', undo: expect.stringMatching(/ --apply$/) },
    ]);
  });

  test('only what it depended on at the time is suspected', async ({ registry }) => {
    const shop = await new Shop(registry).open();
    await shop.ago(30 * MINUTE).config({ colour: 'blue' });
    await shop.workload({ envFrom: [] });
    await shop.delete('pod/shop/-/api/one');
    await shop.ago(0).pod('two', crashed(), { envFrom: [] });
    expect((await why(registry, API)).suspects.map(({ relation }) => relation)).toEqual(['self']);
  });

  test('in a namespace, a change that several objects suspect comes first', async ({ registry }) => {
    const shop = await new Shop(registry).open();
    await shop.ago(3 * MINUTE).config({ colour: 'blue' });
    await shop.workload({ image: 'api:2' });
    await shop.pod('one', crashed());
    await shop.workload({ image: 'api:2' }, {}, 0);
    const containers = [{ name: 'api', envFrom: [{ configMapRef: { name: 'settings' } }] }];
    await shop.put('pod/shop/-/-/tool', 'Pod', {
      spec: { containers },
      status: { phase: 'Running', containerStatuses: [{ name: 'api', ...crashed() }] },
    });
    shop.ago(0);
    const answer = await why(registry, 'namespace/shop');
    expect(answer.unwell!.map(({ object }) => object.name)).toEqual(['tool', 'api']);
    expect(answer.suspects[0]).toMatchObject({ key: 'config/shop/settings' });
  });
});

describe('what is not known', () => {
  test('is told apart from no object at all, and from a path that is not one object', async ({ registry }) => {
    await new Shop(registry).open();
    await expect(why(registry, 'deployment/shop/*/apy')).rejects.toMatchObject({ code: 'NOT_FOUND' });
    for (const path of ['', 'deployment/shop', 'pod/*/-/api/one', 'test/a', 'resource/Event/shop/a']) {
      await expect(why(registry, path), path).rejects.toMatchObject({ code: 'INVALID' });
    }
    await expect(why(registry, API, { since: new Date(), at: 3 })).rejects.toMatchObject({ code: 'INVALID' });
  });

  test('after an outage of the mirror, the order of changes is not trusted', async ({ registry }) => {
    const shop = await new Shop(registry).open();
    const failure = await shop.ago(0).pod('one', crashed());
    await shop.config({ colour: 'blue' });
    const gap = {
      paths: ['config', 'pod'],
      from: new Date(Date.now() - 20 * MINUTE).toISOString(),
      to: failure.time!,
      reason: 'the mirror was down',
    };
    await registry.transaction((tx) => tx.gap(gap));
    const answer = await why(registry, API);
    expect(answer).toMatchObject({ mayBeEarlier: true, gaps: [{ type: 'outage', ...gap }] });
    expect(answer.suspects[0]!.reasons.join()).toContain('may have come before');
  });

  test('an object that was unwell when first seen has no known start', async ({ registry }) => {
    await new Shop(registry).ago(0).workload({}, { firstSeen: true }, 0);
    expect(await why(registry, API)).toMatchObject({ since: expect.any(String), mayBeEarlier: true, suspects: [] });
  });

  test('older changes come from the archive, and are missed aloud while it is away', async ({
    registry,
    open,
    etcd,
    directory,
  }) => {
    const shop = await new Shop(registry).open();
    await shop.ago(4 * HOUR).config({ colour: 'blue' });
    await registry.journal.setArchive(directory);
    await moveToArchive(registry, etcd);
    await shop.ago(0).pod('one', crashed());
    expect(told(await why(await open(), API))).toEqual(['likely data.colour: red → blue']);
    await rename(directory, `${directory}-away`);
    const answer = await why(await open(), API);
    await rename(`${directory}-away`, directory);
    expect(answer).toMatchObject({ since: expect.any(String), suspects: [], gaps: [{ type: 'unreachable' }] });
  });

  test('history that retention has dropped is named', async ({ registry }) => {
    const shop = await new Shop(registry).open();
    await shop.ago(30 * MINUTE).config({ colour: 'blue' });
    await registry.journal.trim(await registry.journal.flush());
    await shop.ago(0).pod('one', crashed());
    expect(await why(registry, API)).toMatchObject({ suspects: [], gaps: [{ type: 'unrecorded' }] });
  });

  test.for([why, timeline])('so is history that it drops during the call (%#)', async (examine, { registry }) => {
    const shop = await new Shop(registry).open();
    await shop.ago(30 * MINUTE).config({ colour: 'blue' });
    const rev = await registry.journal.flush();
    await shop.ago(0).pod('one', crashed());
    trimWhenRead(registry, rev);
    expect(await examine(registry, API)).toMatchObject({ gaps: [{ type: 'unrecorded' }] });
  });
});

describe('a timeline', () => {
  test('has a lane for the workload, each dependency and each pod', async ({ registry }) => {
    const shop = await new Shop(registry).open();
    await shop.put('node/info/worker', 'Node');
    await shop.put('config/shop/unrelated', 'ConfigMap');
    const edit = await shop.ago(20 * MINUTE).config({ colour: 'blue' }, { release: 'shop#2' });
    await shop.pod('two');
    const failure = await shop.ago(10 * MINUTE).pod('two', crashed());
    const event = {
      involvedObject: { kind: 'Pod', name: 'two' },
      type: 'Warning',
      reason: 'BackOff',
      message: 'Backing off.',
    };
    for (const count of [1, 2]) await shop.put('resource/Event/shop/two.1', 'Event', { ...event, count });
    shop.ago(0);

    const answer = await timeline(registry, API);
    expect(answer.lanes.map(({ relation, object }) => `${relation} ${object.name}`)).toEqual([
      'self api',
      'config settings',
      'node worker',
      'secret db',
      'pod two',
      'pod one',
    ]);
    expect(answer.releases).toEqual([{ release: 'shop#2', time: edit.time }]);
    expect(answer.lanes[1]!.changes).toMatchObject([{ rev: edit.rev, changes: [{ before: 'red', after: 'blue' }] }]);
    expect(answer.lanes[4]).toMatchObject({
      spans: [
        { level: 'ok', to: failure.time },
        { level: 'bad', from: failure.time, to: answer.at },
      ],
      events: [{ reason: 'BackOff', count: 2 }],
    });
    expect(answer.lanes[5]!.spans).toEqual([{ from: answer.from, to: answer.at, level: 'ok', label: 'Running' }]);
  });

  test('is bounded, and keeps the failing pods and the worst health', async ({ registry }) => {
    const shop = await new Shop(registry).open();
    shop.ago(MINUTE);
    await Promise.all(Array.from({ length: 1500 }, (_, id) => shop.pod(`pod-${id}`)));
    await Promise.all(
      Array.from({ length: 601 }, (_, turn) => shop.pod('pod-700', turn % 2 === 0 ? crashed() : RUNNING)),
    );
    await Promise.all(Array.from({ length: 80 }, (_, turn) => shop.config({ file: `${'x'.repeat(20_000)}${turn}` })));
    shop.ago(0);
    const answer = await timeline(registry, API);
    const pods = answer.lanes.filter(({ relation }) => relation === 'pod');
    expect([pods.length, answer.omitted.pods]).toEqual([50, 1451]);
    expect(pods[0]).toMatchObject({ object: { name: 'pod-700' }, coarse: true });
    expect(pods[0]!.spans.length).toBeLessThanOrEqual(200);
    expect(new Set(pods[0]!.spans.slice(0, 100).map(({ level }) => level))).toEqual(new Set(['bad']));
    expect(answer.lanes.find(({ relation }) => relation === 'config')).toMatchObject({ omittedMarks: 30 });
    expect(JSON.stringify(answer).length).toBeLessThan(150_000);
    expect((await timeline(registry, API, { pods: 2000 })).omitted.pods).toBe(0);
    await expect(timeline(registry, API, { signal: AbortSignal.abort('enough') })).rejects.toBe('enough');
  });
});

describe('through a gateway', () => {
  async function clientFor(registry, permissions: object) {
    const token = 'a-token-of-sixteen';
    const { url } = await serve({ registry, tokens: [{ name: 'caller', token, ...permissions }] });
    return createClient({ baseUrl: url, headers: { authorization: `Bearer ${token}` } });
  }

  test('a caller learns nothing of what it may not read, except that it may not', async ({ registry }) => {
    const shop = await new Shop(registry).open();
    await shop.put('node/info/worker', 'Node');
    await shop.ago(MINUTE).config({ colour: 'hidden-colour' });
    await shop.put('node/info/worker', 'Node', { spec: { unschedulable: true } });
    await shop.ago(0).pod('one', crashed());
    const time = new Date().toISOString();
    await registry.transaction((tx) => tx.gap({ paths: ['pod'], from: time, to: time, reason: 'payroll was busy' }));

    const everyone = await clientFor(registry, {});
    const [whole, lanes] = [await everyone.why(API), await everyone.timeline(API, { pods: 5 })];
    expect(whole.suspects.map(({ relation }) => relation)).toEqual(['node', 'config']);
    expect([shapes.Why.parse(whole), shapes.Timeline.parse(lanes)]).toEqual([whole, lanes]);

    const team = await (await clientFor(registry, { namespaces: ['shop'] })).why(API);
    expect(team.suspects.map(({ relation }) => relation)).toEqual(['config']);
    expect(team.gaps).toContainEqual(
      expect.objectContaining({ type: 'forbidden', paths: expect.arrayContaining(['node/info']) }),
    );

    const narrow = await clientFor(registry, { paths: ['deployment/shop', 'pod/shop'] });
    const answers = [await narrow.why(API), await narrow.timeline(API)] as const;
    expect(answers[0]).toMatchObject({ since: whole.since, suspects: [] });
    expect(JSON.stringify(answers)).not.toMatch(/hidden-colour|cordoned|payroll/);
    await expect(narrow.why('config/shop/settings')).rejects.toMatchObject({ code: 'FORBIDDEN', status: 403 });
    await expect(narrow.timeline('deployment/bank/*/api')).rejects.toMatchObject({ status: 403 });
    await expect(narrow.why('deployment/shop/*/apy')).rejects.toMatchObject({ status: 404 });
    await expect(narrow.why('deployment/shop')).rejects.toMatchObject({ status: 400 });
  });

  test('nobody is shown a credential, and only some which key of a Secret changed', async ({ open }) => {
    const registry = await open({ keyring: generateKey() });
    const env = (value: string) => ({ env: [{ name: 'DB_PASSWORD', value }] });
    const secret = (value: string) => ({ data: { user: 'dXNlcg==', 'the-key': value } });
    const shop = await new Shop(registry).open(env('hunter-1'));
    await shop.put('secret/shop/db', 'Secret', secret('aHVudGVyLTM='), {}, { encrypt: true });
    await shop.ago(HOUR).delete('pod/shop/-/api/one');
    await shop.pod('one');
    await shop.ago(MINUTE).workload(env('hunter-2'));
    await shop.put('secret/shop/db', 'Secret', secret('aHVudGVyLTQ='), {}, { encrypt: true });
    await shop.ago(0).pod('one', crashed('Error', 1, 'The password hunter-2 was refused.'), env('hunter-2'));

    const [trusted, plain] = [await clientFor(registry, { secrets: true }), await clientFor(registry, {})];
    const answers = [await why(registry, API), await trusted.why(API), await plain.why(API)];
    const lanes = [await trusted.timeline(API), await plain.timeline(API)];
    expect(JSON.stringify([answers, lanes])).not.toMatch(/hunter|aHVudGVy/);
    expect(told(answers[1]!)).toEqual([
      'likely data.the-key changed (withheld)',
      expect.stringContaining('env DB_PASSWORD of api: <withheld'),
    ]);
    expect(answers[2]!.suspects[0]).toMatchObject({ key: 'secret/shop/db', withheld: true, changes: [] });
    expect(JSON.stringify([answers[2], lanes[1]])).not.toContain('the-key');
    // Without the key, the Secret is still known to have changed.
    expect((await why(await open(), API)).suspects[0]).toMatchObject({ key: 'secret/shop/db', changes: [] });
  });
});

test("users' text stays text in a terminal and in Markdown", async ({ registry, etcd, prefix }) => {
  const shop = await new Shop(registry).open();
  await shop
    .ago(MINUTE)
    .config({ colour: '`` <b>[a](b)\u001B[2J' }, { manager: '<img src=x> @all', release: "it's; ls#3" });
  await shop.ago(0).pod('one', crashed('Error', 1, 'first\n# second'));
  const annals = (...args: string[]) =>
    run(['why', ...args], { env: { ANNALS_ENDPOINTS: etcd.endpoints[0], ANNALS_PREFIX: prefix } });

  const { stdout } = await annals('deploy', 'api', '-n', 'shop');
  expect(stdout).toContain(String.raw`<b>[a](b)\u001b[2J`);
  expect(stdout).toContain(String.raw`annals rollback 'it'\''s; ls' --release 2`);
  const markdown = (await annals(API, '-o', 'markdown')).stdout;
  expect(markdown).toContain('``` data.colour: red → `` <b>[a](b) [2J ```');
  expect(markdown).toContain(String.raw`\<img src=x\> \@all`);
  expect(markdown.match(/^#+ .*/gm)).toEqual(['# What happened to `deployment/api`', '## Timeline', '## Suspects']);
  expect(markdownOf(JSON.parse((await annals(API, '-o', 'json')).stdout))).toContain('**The trouble began.**');

  const codes = await Promise.all([
    annals(),
    annals('deploy/api'),
    annals('deploy', '-n', 'shop'),
    annals('deploy/apy', '-n', 'shop'),
  ]);
  expect(codes.map(({ code }) => code)).toEqual([2, 2, 2, 3]);
});
