import { expect, test } from 'vitest';
import { readinessOf } from '../../src/k8s/wait/readiness.ts';

const says = (type: string, status: string, reason = 'Why') => ({ conditions: [{ type, status, reason }] });
const counts = (replicas: number, updatedReplicas: number) => ({
  observedGeneration: 1,
  replicas,
  updatedReplicas,
  readyReplicas: replicas,
  availableReplicas: replicas,
});

test.for<[type: string, status: object, state: string, detail: string, spec?: object]>([
  ['apps/v1 Deployment', counts(1, 0), 'failed', 'paused', { paused: true }],
  ['apps/v1 Deployment', counts(0, 0), 'failed', 'paused', { paused: true }],
  ['apps/v1 Deployment', counts(1, 1), 'met', 'ready', { paused: true }],
  ['apps/v1 Deployment', counts(1, 1), 'pending', '1 of 2', { paused: true, replicas: 2 }],
  [
    'apps/v1 Deployment',
    { ...counts(0, 0), ...says('ReplicaFailure', 'True', 'FailedCreate') },
    'pending',
    'FailedCreate',
  ],
  ['batch/v1 Job', {}, 'failed', 'suspended', { suspend: true }],
  ['v1 ReplicationController', counts(0, 0), 'pending', '0 of 1'],
  [
    'apiregistration.k8s.io/v1 APIService',
    says('Available', 'False', 'MissingEndpoints'),
    'pending',
    'MissingEndpoints',
  ],
  ['apiregistration.k8s.io/v1 APIService', says('Available', 'True'), 'met', 'ready'],
  ['autoscaling/v2 HorizontalPodAutoscaler', {}, 'pending', 'not seen'],
  [
    'autoscaling/v2 HorizontalPodAutoscaler',
    says('AbleToScale', 'False', 'FailedGetScale'),
    'pending',
    'FailedGetScale',
  ],
  ['autoscaling/v2 HorizontalPodAutoscaler', says('ScalingActive', 'False', 'ScalingDisabled'), 'met', 'ready'],
  ['autoscaling/v2 HorizontalPodAutoscaler', says('ScalingActive', 'True'), 'met', 'ready'],
  ['certificates.k8s.io/v1 CertificateSigningRequest', says('Denied', 'True'), 'failed', 'Denied'],
  ['certificates.k8s.io/v1 CertificateSigningRequest', says('Approved', 'True'), 'pending', 'not issued'],
  ['flowcontrol.apiserver.k8s.io/v1 FlowSchema', says('Dangling', 'True'), 'pending', 'Dangling'],
  ['flowcontrol.apiserver.k8s.io/v1 FlowSchema', says('Dangling', 'False'), 'met', 'ready'],
  [
    'policy/v1 PodDisruptionBudget',
    { observedGeneration: 1, ...says('DisruptionAllowed', 'False', 'SyncFailed') },
    'pending',
    'SyncFailed',
  ],
  ['policy/v1 PodDisruptionBudget', { observedGeneration: 1, ...says('DisruptionAllowed', 'False') }, 'met', 'ready'],
  ['storage.k8s.io/v1 VolumeAttachment', { attachError: { message: 'no disk' } }, 'pending', 'no disk'],
  ['v1 PersistentVolume', { phase: 'Failed' }, 'failed', 'Failed'],
  ['v1 PersistentVolumeClaim', { phase: 'Lost' }, 'failed', 'lost'],
  ['v1 PersistentVolumeClaim', { phase: 'Bound', ...says('ControllerResizeError', 'True') }, 'pending', 'Resize'],
  ['v1 Service', { loadBalancer: { ingress: [{ ports: [{ port: 53, error: 'Mixed' }] }] } }, 'pending', 'Mixed'],
  ['v1 ResourceQuota', {}, 'pending', 'not seen', { hard: { pods: '1' } }],
  ['v1 Node', says('Ready', 'Unknown'), 'pending', 'Ready=Unknown'],
])('%s with %j is %s', ([type, status, state, detail, spec = {}]) => {
  const [apiVersion, kind] = type.split(' ');
  const object: any = { apiVersion, kind, metadata: { name: 'a', generation: 1 }, spec, status };
  expect(readinessOf(object)).toEqual({ state, detail: expect.stringContaining(detail) });
});
