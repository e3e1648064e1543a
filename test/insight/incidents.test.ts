// Each incident is staged on a real control plane, among unrelated changes, and `why` must put its cause first.
import type { Why } from 'annals/insight';
import { describe } from 'vitest';
import { configMap, object, servers } from '../sync/mirror/support.ts';
import { crashing, deployment, type Stage, test, useStage, waiting } from './stage.ts';

const HOURS = 3 * 3_600_000;
const RBAC = 'rbac.authorization.k8s.io';
const HELD = { 'annals/stand-in': 'pending' };

useStage(HOURS);

/** Stages an incident between unrelated changes, and asks about the Deployment `api`. */
async function among(stage: Stage, incident: () => Promise<unknown>): Promise<Why> {
  await stage.changeOtherThings();
  await incident();
  await stage.changeOtherThings();
  return stage.why();
}

/** The suspects that are not called unlikely, as `relation name type`. */
const serious = ({ suspects }: Why) =>
  suspects
    .filter(({ likelihood }) => likelihood !== 'unlikely')
    .map(({ relation, object: { name }, type }) => `${relation} ${name} ${type}`);

const reasonsOf = ({ symptoms }: Why) => symptoms.map(({ reason }) => reason);

/** Deletes a pod while no new one can start, and reports that its replacement cannot be scheduled. */
async function evict(stage: Stage, pods: any[]) {
  for (const { metadata } of pods) await stage.of('pods').delete(metadata.name);
  const pending = async () => (await stage.pods()).filter(({ status }) => status.phase === 'Pending');
  await stage.until(async () => (await pending()).length === pods.length);
  for (const { metadata } of await pending()) {
    const conditions = [
      { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: '0/2 nodes are available.' },
    ];
    await stage.recorded(`pod/${stage.ns}/*/*/${metadata.name}`, () =>
      stage.of('pods').patch(metadata.name, { status: { conditions } }, { subresource: 'status' }),
    );
  }
}

/** Plays the scheduler for a Deployment whose pods the stand-in holds back: puts its two pods on a node, and lets them start. */
async function schedule(stage: Stage, node: string) {
  await stage.until(async () => (await stage.pods()).length === 2);
  for (const {
    metadata: { name },
  } of await stage.pods()) {
    const binding = object('v1', 'Binding', name, { target: { kind: 'Node', name: node } });
    await stage.of('pods').create(binding as never, { subresource: 'binding' });
    await stage.of('pods').patch(name, { metadata: { annotations: null } });
  }
}

function held(pod: object = {}) {
  const api: any = deployment('api', pod);
  api.spec.template.metadata.annotations = HELD;
  return api;
}

function reportNode(stage: Stage, status: string, reason: string) {
  const patch = { status: { conditions: [{ type: 'Ready', status, reason }] } };
  const options = { subresource: 'status', fieldManager: 'kube-controller-manager' };
  return stage.recorded(`node/status/${stage.ns}`, () => stage.of('nodes').patch(stage.ns, patch, options));
}

/** Runs `api` on a node of this test's own. */
async function deployOnOwnNode(stage: Stage) {
  await stage.recorded(`node/status/${stage.ns}`, () => stage.create(object('v1', 'Node', stage.ns)));
  await reportNode(stage, 'True', 'KubeletReady');
  await Promise.all([stage.deploy(held()), schedule(stage, stage.ns)]);
}

// This test runs first and alone, because it moves the clock.
test('a ConfigMap edit that takes effect at a restart hours later', async ({ stage, expect }) => {
  const api = deployment('api', {}, { envFrom: [{ configMapRef: { name: 'settings' } }] });
  await stage.deploy(api, configMap('settings', { DB_HOST: 'db' }));
  await stage.edit('configmaps', 'settings', { data: { DB_HOST: 'bd' } });
  stage.catchUp();
  const answer = await among(stage, async () => {
    await stage.kubectl(['rollout', 'restart', 'deployment', 'api']);
    await stage.until(async () => (await stage.pods()).every(({ metadata }) => metadata.annotations));
    await stage.settled();
    await stage.fail(crashing());
  });
  expect(serious(answer)).toEqual(['config settings update', 'self api update']);
  const [edit, restart] = answer.suspects;
  expect(edit).toMatchObject({ likelihood: 'likely', changes: [{ field: 'data.DB_HOST', before: 'db', after: 'bd' }] });
  expect(Date.parse(answer.since!) - Date.parse(edit!.time)).toBeGreaterThan(HOURS);
  expect(restart).toMatchObject({ likelihood: 'possible', summary: 'rollout restart' });

  // At the time of the edit, nothing was wrong yet.
  const before = await stage.why(undefined, { at: edit!.rev });
  expect(before).toMatchObject({ since: null, health: { level: 'ok' } });
});

describe.concurrent('the cause comes first', () => {
  test('a bad image', async ({ stage, expect }) => {
    await stage.deploy();
    await stage.editContainer('api', { env: [{ name: 'LOG_LEVEL', value: 'debug' }] });
    await stage.settled();
    const answer = await among(stage, async () => {
      const pods = await stage.rollOutStuck({ image: 'example.com/api:2-typo' });
      await stage.fail(waiting('ImagePullBackOff'), pods);
      await stage.warn(pods[0], 'Failed', 'Failed to pull the image.');
    });
    expect(answer.suspects[0]).toMatchObject({ relation: 'self', likelihood: 'likely', manager: 'kubectl-edit' });
    expect(answer.suspects[0]!.summary).toMatch(/^image of api: 1 → 2-typo/);
    expect(answer.suspects.filter(({ likelihood }) => likelihood === 'likely')).toHaveLength(1);
    expect(answer.symptoms[0]).toMatchObject({ reason: 'ImagePullBackOff', count: 1, source: 'status' });
    expect(answer.symptoms.at(-1)).toMatchObject({ message: 'Failed to pull the image.', source: 'event' });
  });

  test('a lowered limit', async ({ stage, expect }) => {
    const container = { resources: { limits: { memory: '512Mi' } }, envFrom: [{ configMapRef: { name: 'settings' } }] };
    await stage.deploy(deployment('api', {}, container), configMap('settings'));
    const answer = await among(stage, async () => {
      await stage.editContainer('api', { resources: { limits: { memory: '64Mi' } } });
      await stage.settled();
      await stage.edit('configmaps', 'settings', { data: { colour: 'blue' } });
      await stage.fail(crashing('OOMKilled', 137));
      await stage.edit('configmaps', 'settings', { data: { colour: 'green' } });
    });
    expect(serious(answer)).toEqual(['self api update', 'config settings update']);
    expect(answer.suspects[0]).toMatchObject({ likelihood: 'likely', summary: 'memory limit of api: 512Mi → 64Mi' });
    expect(answer.symptoms[0]).toMatchObject({ summary: '2 pods: OOMKilled', time: answer.since });
    expect(answer.later.map(({ summary }) => summary)).toContain('data.colour: blue → green');
  });

  const withSecret = () => [
    deployment('api', {}, { env: [{ name: 'DB', valueFrom: { secretKeyRef: { name: 'db', key: 'password' } } }] }),
    object('v1', 'Secret', 'db', { stringData: { password: 'first-value' } }),
  ];

  test('a rotated Secret', async ({ stage, expect }) => {
    await stage.deploy(...withSecret());
    const answer = await among(stage, async () => {
      await stage.edit('secrets', 'db', { stringData: { password: 'second-value' } });
      await stage.fail(crashing());
    });
    expect(serious(answer)).toEqual(['secret db update']);
    expect(answer.suspects[0]).toMatchObject({ likelihood: 'likely', summary: 'data.password changed (withheld)' });
    expect(answer.suspects[0]!.undo).toBeUndefined();
  });

  test('a deleted Secret', async ({ stage, expect }) => {
    await stage.deploy(...withSecret());
    const answer = await among(stage, async () => {
      await stage.recorded(`secret/${stage.ns}/db`, () => stage.of('secrets').delete('db'));
      await stage.fail(waiting('CreateContainerConfigError'), await stage.rollOutStuck({ image: 'example.com/api:2' }));
    });
    expect(serious(answer)).toEqual(['secret db delete', 'self api update']);
  });

  test('a Service whose selector stops matching', async ({ stage, expect }) => {
    await stage.deploy();
    const answer = await among(stage, async () => {
      await stage.edit('services', 'api', { spec: { selector: { app: 'apy' } } });
      await stage.until(async () => (await stage.value(`endpoint/${stage.ns}/api`)).endpoints.length === 0);
    });
    for (const asked of [
      answer,
      await stage.why(`service/${stage.ns}/api`),
      await stage.why(`namespace/${stage.ns}`),
    ]) {
      expect(serious(asked)).toEqual([expect.stringMatching(/^(service|self) api update$/)]);
      expect(asked.suspects[0]).toMatchObject({ likelihood: 'likely', summary: 'selector.app: api → apy' });
      expect(reasonsOf(asked)).toEqual(['NoEndpoints']);
    }
    expect(answer).toMatchObject({
      subject: { key: `deployment/${stage.ns}/-/api` },
      health: { label: 'No endpoints' },
    });
  });

  test('a quota that blocks a scale-up', async ({ stage, expect }) => {
    await stage.deploy();
    const answer = await among(stage, async () => {
      await stage.create(
        object('v1', 'ResourceQuota', 'team', { spec: { hard: { 'count/pods': '100', 'limits.cpu': '1' } } }),
      );
      await stage.until(async () => (await stage.value(`resource/ResourceQuota/${stage.ns}/team`))?.status.used);
      await stage.edit('resourcequotas', 'team', { spec: { hard: { 'count/pods': '4', 'limits.cpu': null } } });
      await stage.until(
        async () => (await stage.value(`resource/ResourceQuota/${stage.ns}/team`)).status.hard['count/pods'] === '4',
      );
      await stage.edit('deployments', 'api', { spec: { replicas: 6 } });
      await stage.until(async () => JSON.stringify(await stage.values(stage.path())).includes('ReplicaFailure'));
    });
    expect(serious(answer)).toEqual(['quota team update', 'quota team create', 'self api update']);
    expect(answer.symptoms).toContainEqual(
      expect.objectContaining({ reason: 'FailedCreate', message: expect.stringContaining('quota') }),
    );
  });

  test('a lowered autoscaler', async ({ stage, expect }) => {
    const spec = {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'api' },
      minReplicas: 1,
      maxReplicas: 10,
    };
    await stage.deploy(undefined, object('autoscaling/v2', 'HorizontalPodAutoscaler', 'api', { spec }));
    const answer = await among(stage, async () => {
      await stage.edit('horizontalpodautoscalers', 'api', { spec: { maxReplicas: 1 } });
      await stage.until(async () => (await stage.pods()).length === 1);
    });
    expect(answer.since).toBeNull();
    expect(serious(answer)).toEqual(['autoscaler api update']);
    expect(answer.suspects[0]).toMatchObject({ likelihood: 'possible', summary: 'maxReplicas: 10 → 1' });
    const scaling = answer.suspects.find(({ relation }) => relation === 'self')!;
    expect(scaling.reasons).toContain('It probably follows from the change to horizontalpodautoscaler/api.');
  });

  test('a removed role binding', async ({ stage, expect }) => {
    const binding = (name: string, account: string) =>
      object(`${RBAC}/v1`, 'RoleBinding', name, {
        roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'view' },
        subjects: [{ kind: 'ServiceAccount', name: account }],
      });
    const api = deployment('api', { serviceAccountName: 'api' });
    await stage.deploy(
      api,
      object('v1', 'ServiceAccount', 'api'),
      binding('api-reads', 'api'),
      binding('others', 'other'),
    );
    const answer = await among(stage, async () => {
      for (const name of ['api-reads', 'others']) {
        await stage.recorded(`resource/RoleBinding.${RBAC}/${stage.ns}/${name}`, () =>
          stage.of('rolebindings').delete(name),
        );
      }
      await stage.fail(crashing());
    });
    expect(serious(answer)).toEqual(['role api-reads delete']);
    expect(answer.suspects[0]!.undo).toMatch(/^annals restore .*api-reads --to \d+ --apply$/);
  });

  test('a new network policy', async ({ stage, expect }) => {
    const policy = (name: string, podSelector: object) =>
      stage.recorded(`resource/NetworkPolicy.networking.k8s.io/${stage.ns}/${name}`, () =>
        stage.create(
          object('networking.k8s.io/v1', 'NetworkPolicy', name, { spec: { podSelector, policyTypes: ['Egress'] } }),
        ),
      );
    await stage.deploy();
    const answer = await among(stage, async () => {
      await policy('deny-all', {});
      await policy('not-api', { matchExpressions: [{ key: 'app', operator: 'NotIn', values: ['api'] }] });
      await stage.fail({ state: { running: {} }, restartCount: 0 });
    });
    expect(serious(answer)).toEqual(['network-policy deny-all create']);
    expect(answer.suspects[0]!.undo).toMatch(/^annals restore \S+\/deny-all --to \d+ --apply --prune$/);
    expect(answer.symptoms[0]!.summary).toBe('2 pods: NotReady');
  });

  test('a node that fails', async ({ stage, expect }) => {
    await deployOnOwnNode(stage);
    const answer = await among(stage, async () => {
      await reportNode(stage, 'Unknown', 'NodeStatusUnknown');
      const taints = [{ key: 'node.kubernetes.io/unreachable', effect: 'NoSchedule' }];
      await stage.recorded(`node/info/${stage.ns}`, () =>
        stage.of('nodes').patch(stage.ns, { spec: { taints } }, { fieldManager: 'kube-controller-manager' }),
      );
      await stage.fail({ state: { running: {} }, restartCount: 0 });
    });
    expect(answer.suspects[0]).toMatchObject({
      key: `node/status/${stage.ns}`,
      likelihood: 'likely',
      summary: 'status Ready → NotReady (NodeStatusUnknown)',
    });
    expect(serious(await stage.why(stage.path('other'))).filter((suspect) => suspect.startsWith('node'))).toEqual([]);
    expect(reasonsOf(await stage.why(`node/info/${stage.ns}`))).toEqual(['NodeStatusUnknown']);
  });

  test('a node that is drained', async ({ stage, expect }) => {
    await deployOnOwnNode(stage);
    const answer = await among(stage, async () => {
      await stage.recorded(`node/info/${stage.ns}`, () => stage.kubectl(['cordon', stage.ns]));
      await evict(stage, await stage.pods());
    });
    expect(serious(answer)).toEqual([`node ${stage.ns} update`]);
    expect(answer.suspects[0]).toMatchObject({
      likelihood: 'likely',
      undo: expect.stringContaining(`restore node/info/${stage.ns} `),
    });
    expect(reasonsOf(answer)).toContain('Unschedulable');
  });

  test('a deleted claim', async ({ stage, expect }) => {
    const spec = { accessModes: ['ReadWriteMany'], resources: { requests: { storage: '1Gi' } } };
    const api = held({ volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] });
    await Promise.all([
      stage.deploy(api, object('v1', 'PersistentVolumeClaim', 'data', { spec })),
      schedule(stage, 'stand-in'),
    ]);
    const answer = await among(stage, async () => {
      await stage.recorded(`volume/${stage.ns}/data`, () => stage.of('persistentvolumeclaims').delete('data'));
      await evict(stage, await stage.pods());
    });
    expect(serious(answer)).toEqual(['claim data delete']);
    expect(answer.suspects[0]).toMatchObject({ likelihood: 'likely', summary: 'deleted' });
    expect(answer.suspects[0]!.undo).toContain(`restore volume/${stage.ns}/data `);
  });

  test("an operator's custom resource", async ({ stage, expect }) => {
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const spec = {
      group: 'example.com',
      scope: 'Namespaced',
      names: { kind: 'Cache', plural: 'caches' },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    };
    await servers.clients
      .dynamic()
      .resource('customresourcedefinitions')
      .create(object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'caches.example.com', { spec }));
    await stage.kubectl(['wait', '--for=condition=Established', 'crd/caches.example.com']);
    const path = `resource/Cache.example.com/${stage.ns}/main`;
    const [cache] = await stage.create(object('example.com/v1', 'Cache', 'main', { spec: { size: 'large' } }));
    await stage.until(() => stage.value(path));
    const ownerReferences = [{ apiVersion: 'example.com/v1', kind: 'Cache', name: 'main', uid: cache!.metadata.uid }];
    await stage.deploy(deployment('api', {}, { resources: { limits: { memory: '1Gi' } } }, { ownerReferences }));
    const answer = await among(stage, async () => {
      await stage.edit('caches.example.com', 'main', { spec: { size: 'tiny' } });
      await stage.editContainer('api', { resources: { limits: { memory: '32Mi' } } }, 'cache-operator');
      await stage.settled();
      await stage.fail(crashing('OOMKilled', 137));
    });
    expect(serious(answer)).toEqual(['owner main update', 'self api update']);
    expect(answer.suspects.slice(0, 2).map(({ undo }) => undo)).toEqual([expect.stringContaining(path), undefined]);
    expect(serious(await stage.why(path))).toEqual(['self main update', 'workload api update']);
  });

  test('no change at all', async ({ stage, expect }) => {
    await stage.deploy();
    await stage.edit('configmaps', 'other', { data: { colour: 'blue' } });
    await stage.fail(crashing());
    await stage.changeOtherThings();
    const answer = await stage.why();
    expect(answer).toMatchObject({ since: expect.any(String), suspects: [] });
    expect(reasonsOf(answer)).toContain('CrashLoopBackOff');
    expect((await stage.annals(`why deploy/api -n ${stage.ns}`)).stdout).toContain('No suspect among the changes');
  });
});
