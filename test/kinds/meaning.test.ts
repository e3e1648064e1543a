import { expect, test } from 'vitest';
import { differences } from '../../src/kinds/differences.ts';
import { companionOf, healthOf, recordIdOf, resolveKind, summarizeUpdate } from '../../src/kinds/index.ts';

test.for([
  ['po', 'pod'],
  ['Deployments.v1.apps', 'deployment'],
  ['sts.apps', 'deployment'],
  ['ingresses.networking.k8s.io', 'route'],
  ['hpa.v1.autoscaling', 'resource/HorizontalPodAutoscaler.autoscaling'],
  ['ev', 'resource/Event'],
  ['services.serving.knative.dev', undefined],
] as const)('with no mirror, the kind %s is looked for under %s', ([typed, path]) => {
  expect(resolveKind([], typed)?.path).toBe(path);
});

test.for([
  [{ Ready: 'True' }, 'ok', 'Ready'],
  [{ Ready: 'False' }, 'bad', 'NotReady: Why'],
  [{ Ready: 'Unknown' }, 'warn', 'Unknown: Why'],
  [{ Available: 'True', Degraded: 'True' }, 'bad', 'Degraded: Why'],
  [{ Ready: 'True', Synced: 'False' }, 'bad', 'NotSynced: Why'],
  [{ Available: 'True', Degraded: 'False' }, 'ok', 'Available'],
  [{ AbleToScale: 'True', ScalingActive: 'False' }, 'bad', 'NotScalingActive: Why'],
  [{ Paused: 'False' }, 'none', ''],
] as const)('a custom resource with the conditions %j is %s', ([statuses, level, label]) => {
  const conditions = Object.entries(statuses).map(([type, status]) => ({ type, status, reason: 'Why' }));
  expect(healthOf('resource/Widget.example.com/shop/one', { status: { conditions } })).toEqual({ level, label });
});

test('a pod or workload keeps its id when it moves, and only a node has two records', () => {
  const paths = ['pod/shop/-/-/a', 'pod/shop/web/web/a', 'deployment/shop/web/job:a', 'config/shop/a'];
  expect(paths.map(recordIdOf)).toEqual(['pod/shop/a', 'pod/shop/a', 'deployment/shop/job:a', 'config/shop/a']);
  expect(['node/info/a', 'node/status', 'ingress/info/a'].map(companionOf)).toEqual([
    'node/status/a',
    'node/info',
    undefined,
  ]);
});

test('lists pair by name, unless their order changed', () => {
  const [a, b] = [{ name: 'a' }, { name: 'b', id: 2n ** 60n }];
  expect(differences([a, b], [{ ...b }])).toEqual([{ field: '[name=a].name', before: 'a' }]);
  expect(differences([a, b], [b, a]).map(({ field }) => field)).toContain('[0].name');
  expect(differences({ a: null }, { a: {} })).toEqual([{ field: 'a', before: null, after: {} }]);
});

test('a pod that stops being ready keeps its status, and the change is still notable', () => {
  const pod = (ready: boolean) => ({
    metadata: { name: 'a' },
    spec: { containers: [{ name: 'main' }] },
    status: {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
      containerStatuses: [{ ready, state: { running: {} } }],
    },
  });
  expect(summarizeUpdate('pod/shop/-/-/a', pod(true), pod(false), ({ field }) => field)).toEqual({
    text: 'ready 1/1 → 0/1',
    weight: 'notable',
  });
});

test('a change of status is told before the other changed cells', () => {
  const workload = (readyReplicas: number) => ({
    kind: 'Deployment',
    metadata: { name: 'web' },
    spec: { replicas: 3 },
    status: { readyReplicas },
  });
  const { text } = summarizeUpdate('deployment/shop/web/web', workload(3), workload(2), ({ field }) => field);
  expect(text).toBe('status Available → Degraded, ready 3/3 → 2/3');
});
