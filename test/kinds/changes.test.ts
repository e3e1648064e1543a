import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { differences } from '../../src/kinds/differences.ts';
import { differingParts } from '../../src/kinds/excerpts.ts';
import {
  changedFields,
  changedLines,
  describeField,
  describeFieldBriefly,
  isRoutine,
  joinMovedDifferences,
  summarizeUpdate,
} from '../../src/kinds/index.ts';

const tell = (path: string, before: unknown, after: unknown) => summarizeUpdate(path, before, after, describeField);

describe('a Secret whose values are withheld', () => {
  const secret = (resourceVersion: string, ...keys: string[]) => ({
    kind: 'Secret',
    metadata: { name: 'db', resourceVersion },
    data: Object.fromEntries(keys.map((key) => [key, '<withheld>'])),
  });

  test('is edited when it gets a new version, and the keys that may have changed are named', () => {
    expect(tell('secret/shop/db', secret('1', 'password'), secret('2', 'password'))).toEqual({
      text: 'data.password changed (withheld)',
      weight: 'edit',
    });
    const [before, after] = [secret('1', 'user', 'password'), secret('2', 'user', 'password')];
    expect(tell('secret/shop/db', before, after).text).toBe('data (one or more of user, password) changed (withheld)');
    expect(isRoutine('secret/shop/db', before, after)).toBe(false);
  });

  test('has not changed while its version is the same', () => {
    expect(changedFields(secret('1', 'password'), secret('1', 'password'))).toEqual([]);
  });
});

describe('long values', () => {
  test('two texts that differ never read the same once they are cut', () => {
    const text = fc.string({ unit: 'binary', maxLength: 80, size: 'max' });
    fc.assert(
      fc.property(text, text, text, text, (start, a, b, end) => {
        fc.pre(a !== b);
        const [before, after] = differingParts(start + a + end, start + b + end, 30);
        expect(before).not.toBe(after);
        expect([before, after].every((part) => part.length <= 30 && !/\p{Surrogate}/u.test(part))).toBe(true);
      }),
      { seed: 1, numRuns: 500 },
    );
  });

  test('an image shows its tag, and a port is not taken for one', () => {
    const field = 'spec.template.spec.containers[name=api].image';
    const image = `registry.example.com:5000/${'team/'.repeat(15)}api`;
    expect(describeField({ field, before: `${image}:1.4.1`, after: `${image}:1.4.2` })).toMatch(
      /1\.4\.1" → .*1\.4\.2"$/,
    );
    const brief = (before: string, after: string) => describeFieldBriefly({ field, before, after });
    expect(brief(`${image}:1`, `${image}:2`)).toBe('image of api: 1 → 2');
    expect(brief('host:5000/a', 'host:5000/b')).toBe('image of api: host:5000/a → host:5000/b');
  });

  test('a file is compared by lines', () => {
    const file = (...middle: string[]) => `${['a', 'b', 'c', ...middle, 'x', 'y', 'z'].join('\n')}\n`;
    const lines = changedLines(file('1', '2', '3'), file('0', '1', '3'));
    const marks = { added: '+', removed: '-', same: '', gap: '' };
    expect(lines.map(({ type, text }) => marks[type] + text).join(' ')).toBe('… b c +0 1 -2 3 x …');
    expect(describeField({ field: 'data.conf', before: file('size 5'), after: file('size 50') })).toBe(
      'data.conf: "size 5" → "size 50"',
    );
  });
});

test.for([
  ['name', 'value'],
  ['mountPath', 'readOnly'],
  ['containerPort', 'protocol'],
  ['key', 'effect'],
])('an item that is removed from a list with the merge key %s leaves the others alone', ([key, other]) => {
  const [first, ...rest] = [1, 2, 3].map((id) => ({ [key!]: `k${id}`, [other!]: id }));
  const fields = differences([first, ...rest], rest);
  expect(fields.every(({ field, after }) => field.startsWith(`[${key}=k1]`) && after === undefined)).toBe(true);
  expect(fields).not.toEqual([]);
});

describe('health', () => {
  const pod = (container: object) => ({
    metadata: { name: 'a' },
    spec: { containers: [{ name: 'main' }] },
    status: { phase: 'Running', containerStatuses: [{ name: 'main', restartCount: 0, ...container }] },
  });
  const running = { ready: true, state: { running: {} } };
  const killed = { restartCount: 1, lastState: { terminated: { reason: 'OOMKilled', exitCode: 137 } } };

  test('a crash loop says how the container ended, even if it is running again', () => {
    const looping = pod({ ...killed, state: { waiting: { reason: 'CrashLoopBackOff' } } });
    expect(tell('pod/shop/-/-/a', pod(running), looping)).toEqual({
      text: 'status Running → CrashLoopBackOff (OOMKilled), ready 1/1 → 0/1, restarts 0 → 1',
      weight: 'notable',
    });
    expect(tell('pod/shop/-/-/a', pod(running), pod({ ...running, ...killed }))).toEqual({
      text: 'restarts 0 → 1, last ended as OOMKilled',
      weight: 'notable',
    });
  });

  test('a node that fails says why, and its heartbeat is routine', () => {
    const node = (status: string, reason: string, lastHeartbeatTime = '1') => ({
      conditions: [{ type: 'Ready', status, reason, lastHeartbeatTime }],
    });
    const ready = node('True', 'KubeletReady');
    expect(tell('node/status/a', ready, node('Unknown', 'NodeStatusUnknown')).text).toBe(
      'status Ready → NotReady (NodeStatusUnknown)',
    );
    expect(isRoutine('node/status/a', ready, node('True', 'KubeletReady', '2'))).toBe(true);
  });

  test('a new reason for a condition is notable, though the health is the same', () => {
    const widget = (reason: string) => ({
      metadata: { name: 'a' },
      status: { conditions: [{ type: 'Backup', status: 'False', reason }] },
    });
    expect(tell('resource/Widget.example.com/shop/a', widget('Waiting'), widget('DiskFull'))).toEqual({
      text: 'Backup False: Waiting → False: DiskFull',
      weight: 'notable',
    });
  });
});

test('a diff has one change for an object that moved, and two for one that was replaced', () => {
  const web = (uid: string, replicas: number) => ({ metadata: { name: 'web', uid }, spec: { replicas } });
  const changes = (uid: string) => [
    { type: 'removed' as const, key: 'deployment/shop/-/web', before: web('1', 1), patch: [] },
    { type: 'added' as const, key: 'deployment/shop/web/web', after: web(uid, 2), patch: [] },
  ];
  expect(joinMovedDifferences(changes('1'))).toEqual([
    {
      type: 'changed',
      key: 'deployment/shop/web/web',
      movedFrom: 'deployment/shop/-/web',
      before: web('1', 1),
      after: web('1', 2),
      patch: [{ op: 'replace', path: '/spec/replicas', value: 2 }],
    },
  ]);
  expect(joinMovedDifferences(changes('2'))).toEqual(changes('2'));
});
