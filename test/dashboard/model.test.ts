import { expect, test } from 'vitest';
import { summarize } from '../../src/dashboard/model/changes.ts';
import { labelTest } from '../../src/dashboard/model/filters.ts';
import { rowOf, unwellFirst } from '../../src/dashboard/model/rows.ts';
import { buildTree, flatten } from '../../src/dashboard/model/tree.ts';
import { windowOf } from '../../src/dashboard/model/window.ts';
import { healthOf } from '../../src/kinds/index.ts';
import { compileLabelSelector } from '../../src/query/index.ts';

const running = { status: { phase: 'Running' } };
const waiting = (reason: string) => ({
  status: { phase: 'Pending', containerStatuses: [{ state: { waiting: { reason } } }] },
});

test.each([
  ['pod/', running, 'ok Running'],
  ['pod/', { status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'False' }] } }, 'warn Running'],
  ['pod/', waiting('ContainerCreating'), 'warn ContainerCreating'],
  ['pod/', waiting('ImagePullBackOff'), 'bad ImagePullBackOff'],
  ['pod/', { status: { phase: 'Failed', reason: 'Evicted' } }, 'bad Evicted'],
  ['pod/', { ...running, metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } }, 'warn Terminating'],
  ['deployment/', { spec: { replicas: 3 }, status: { readyReplicas: 2 } }, 'warn Degraded'],
  ['deployment/', { spec: { replicas: 3 }, status: {} }, 'bad Unavailable'],
  ['deployment/', { kind: 'DaemonSet', status: { desiredNumberScheduled: 2, numberReady: 2 } }, 'ok Available'],
  ['deployment/', { kind: 'Job', status: { conditions: [{ type: 'Failed', status: 'True' }] } }, 'bad Failed'],
  ['node/status/', { conditions: [{ type: 'Ready', status: 'Unknown' }] }, 'bad NotReady'],
])('the health under %s of %j is %s', (key, value, expected) => {
  expect(Object.values(healthOf(key, value)).join(' ')).toBe(expected);
});

test('a pod counts under each of its Services and once in its namespace, and trouble shows all the way up', () => {
  const shop = buildTree([
    { key: 'pod/shop/public/web/a', value: running, aliasOf: 'pod/shop/web/web/a' },
    { key: 'pod/shop/web/web/a', value: running },
    { key: 'pod/shop/web/web/b', value: waiting('CrashLoopBackOff') },
  ]).get('shop')!;
  const tallies = [shop, ...shop.children.values()].map(
    ({ label, ready, pods, level }) => `${label} ${ready}/${pods} ${level}`,
  );
  expect(tallies).toEqual(['shop 1/2 bad', 'public 1/1 ok', 'web 1/2 bad']);
});

test('a workload is as red in the tree as its own record says, and no redder for a failing pod', () => {
  const levels = (readyReplicas: number) => {
    const tree = buildTree([
      { key: 'deployment/shop/web/web', value: { spec: { replicas: 2 }, status: { readyReplicas } } },
      { key: 'pod/shop/web/web/a', value: waiting('CrashLoopBackOff') },
    ]);
    return flatten(tree, () => true).map(({ level }) => level);
  };
  expect(levels(1)).toEqual(['warn', 'warn', 'warn', 'bad']);
  expect(levels(0)).toEqual(['bad', 'bad', 'bad', 'bad']);
});

test('a workload counts the pods that it wants, once, also where a Service selects only one of them', () => {
  const db = { kind: 'StatefulSet', spec: { replicas: 20 }, status: { readyReplicas: 2 } };
  const tree = buildTree([
    { key: 'deployment/shop/-/statefulset:db', value: db },
    { key: 'deployment/shop/-/job:fill', value: { kind: 'Job' } },
    { key: 'pod/shop/-/job:fill/fill-a', value: running },
    { key: 'pod/shop/-/statefulset:db/db-1', value: running },
    { key: 'pod/shop/primary/statefulset:db/db-0', value: running },
  ]);
  expect(flatten(tree, ({ depth }) => depth < 2).map(({ id, ready, pods }) => `${id} ${ready}/${pods}`)).toEqual([
    'shop 3/21',
    'shop/primary 1/1',
    'shop/primary/statefulset:db 1/1',
    'shop/- 3/21',
    'shop/-/job:fill 1/1',
    'shop/-/statefulset:db 2/20',
  ]);
});

test('rows that are unwell come first, worst first, and the rest keep their order', () => {
  const values = { a: { status: { phase: 'Succeeded' } }, b: waiting(''), c: running, d: waiting('ErrImagePull') };
  const rows = Object.entries(values).map(([name, value]) => rowOf({ key: `pod/shop/-/-/${name}`, value }, []));
  expect(unwellFirst(rows).map(({ name }) => name)).toEqual(['d', 'b', 'a', 'c']);
});

test("label selectors mean what the store's mean", () => {
  for (const selector of ['a', '!a', 'a=1', 'a==1', 'a != 1', 'a=', 'a in (1, 2),b', 'a notin (1),!b']) {
    for (const labels of [{}, { a: '1' }, { a: '' }, { a: '2', b: 'x' }]) {
      expect(labelTest(selector)!(new Map(Object.entries(labels))), selector).toBe(
        compileLabelSelector(selector)(labels),
      );
    }
  }
  expect([labelTest('a in (1'), labelTest('!a=1'), labelTest('=')]).toEqual([undefined, undefined, undefined]);
});

test('a summary names what was meant, and calls routine only what changes neither that nor health', () => {
  const at = (resourceVersion: string, rest: object) => ({
    metadata: { name: 'a', resourceVersion },
    ...running,
    ...rest,
  });
  const summary = (before: object, after: object) => summarize('pod/', at('1', before), at('2', after));
  const runs = (image: string) => ({ spec: { containers: [{ name: 'main', image }] } });
  expect(summary(runs('example.com/web:1'), runs('example.com/web:2'))).toEqual({
    text: 'image of main: 1 → 2',
    weight: 'edit',
  });
  expect(summary(runs('web:1'), runs('other:1')).text).toMatch(/web:1 → other:1$/);
  expect(summary({}, waiting('ErrImagePull'))).toEqual({ text: 'status Running → ErrImagePull', weight: 'notable' });
  expect(summary({}, { status: { phase: 'Running', hostIP: 'x' } })).toEqual({
    text: 'status.hostIP added: x',
    weight: 'routine',
  });
  expect(summarize('order/1', { status: 'open' }, { status: 'paid' })).toEqual({
    text: 'status: open → paid',
    weight: 'edit',
  });
});

test('the chart reaches a linked moment, and holds still while it is dragged', () => {
  const now = Date.parse('2026-01-02T00:00:00Z');
  const ago = (minutes: number) => new Date(now - minutes * 60_000).toISOString();
  expect(windowOf({}, now - 200_000, now, undefined)).toMatchObject({ name: '5m', end: now });
  const wide = windowOf({ at: ago(300) }, 0, now, undefined);
  expect(wide).toMatchObject({ name: '6h', following: true });
  expect(windowOf({ at: ago(1) }, 0, now, wide).name).toBe('6h');
  const zoomed = windowOf({ at: ago(300), range: '15m' }, 0, now, wide);
  expect(zoomed).toMatchObject({ following: false, end: now - 292.5 * 60_000 });
  expect(windowOf({ at: ago(305), range: '15m' }, 0, now + 5000, zoomed)).toBe(zoomed);
});
