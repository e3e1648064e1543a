import { expect, test } from 'vitest';
import { summarizePod } from '../../src/kinds/pods.ts';

const running = { name: 'main', ready: true, restartCount: 1, state: { running: {} } };
const crashing = { name: 'main', restartCount: 4, state: { waiting: { reason: 'CrashLoopBackOff' } } };
const killed = { name: 'main', state: { terminated: { exitCode: 137 } } };
const spec = { containers: [{ name: 'main' }], initContainers: [{ name: 'main' }] };

test.for([
  ['0/1 Pending 0', { status: { phase: 'Pending' } }],
  ['0/1 CrashLoopBackOff 4', { status: { phase: 'Running', containerStatuses: [crashing] } }],
  ['0/1 ExitCode:137 0', { status: { phase: 'Failed', containerStatuses: [killed] } }],
  ['0/1 Evicted 0', { status: { phase: 'Failed', reason: 'Evicted' } }],
  ['0/1 Init:0/1 1', { status: { phase: 'Pending', initContainerStatuses: [running] } }],
  ['0/1 Init:CrashLoopBackOff 4', { status: { phase: 'Pending', initContainerStatuses: [crashing] } }],
  [
    '1/1 Terminating 1',
    {
      metadata: { name: 'a', deletionTimestamp: '2026-01-01' },
      status: { phase: 'Running', containerStatuses: [running] },
    },
  ],
  [
    '2/2 Running 2',
    {
      spec: { ...spec, initContainers: [{ name: 'proxy', restartPolicy: 'Always' }] },
      status: {
        phase: 'Running',
        containerStatuses: [running],
        initContainerStatuses: [{ ...running, name: 'proxy', started: true }],
      },
    },
  ],
] as const)('a pod reads as %s', ([expected, pod]) => {
  const { ready, status, restarts } = summarizePod({ metadata: { name: 'a' }, spec, ...pod });
  expect(`${ready} ${status} ${restarts}`).toBe(expected);
});
