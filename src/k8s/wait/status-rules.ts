import { fieldAt } from '../../text/index.ts';
import type { KubeObjectBase } from '../objects.ts';
import { describeCondition, failed, findCondition, met, pending } from './status.ts';
import type { Verdict } from './types.ts';

// When the built-in kinds that run no pods are ready. Each reports trouble in a way of its own.

export type Rule = (object: KubeObjectBase) => Verdict;

const READY = met('ready');
const UNSEEN = pending('its controller has not seen it yet');

/** A verdict that quotes the first of these conditions that has this status. */
function when(
  object: KubeObjectBase,
  status: string,
  types: string[],
  verdict: (detail: string) => Verdict,
): Verdict | undefined {
  const condition = types.map((type) => findCondition(object, type, status)).find(Boolean);
  return condition && verdict(describeCondition(condition));
}

function needs(type: string): Rule {
  return (object) => {
    const condition = findCondition(object, type);
    return !condition ? UNSEEN : condition.status === 'True' ? READY : pending(describeCondition(condition));
  };
}

function autoscaler(object: KubeObjectBase): Verdict {
  // This version has no conditions.
  if (object.apiVersion === 'autoscaling/v1') return fieldAt(object, 'status.desiredReplicas') ? READY : UNSEEN;
  const active = findCondition(object, 'ScalingActive');
  // An autoscaler rests while its workload is scaled to zero.
  if (active?.reason === 'ScalingDisabled') return READY;
  return when(object, 'False', ['AbleToScale'], pending) ?? needs('ScalingActive')(object);
}

function claim(object: KubeObjectBase): Verdict {
  const phase = fieldAt(object, 'status.phase');
  if (phase === 'Lost') return failed('it has lost its volume');
  const errors = ['ControllerResizeError', 'NodeResizeError', 'ModifyVolumeError'];
  return phase === 'Bound' ? (when(object, 'True', errors, pending) ?? READY) : pending('not bound');
}

function volume(object: KubeObjectBase): Verdict {
  const { phase = 'Pending', message } = (fieldAt(object, 'status') ?? {}) as { phase?: string; message?: string };
  if (phase === 'Failed') return failed(`its phase is Failed${message ? ` (${message})` : ''}`);
  return phase === 'Pending' ? UNSEEN : READY;
}

function attachment(object: KubeObjectBase): Verdict {
  if (fieldAt(object, 'status.attached')) return READY;
  const error = fieldAt(object, 'status.attachError.message');
  return pending(typeof error === 'string' ? `not attached (${error})` : 'not attached');
}

function budget(object: KubeObjectBase): Verdict {
  const allowed = findCondition(object, 'DisruptionAllowed');
  if (allowed?.reason === 'SyncFailed') return pending(describeCondition(allowed));
  return fieldAt(object, 'status.observedGeneration') ? READY : UNSEEN;
}

/** A cluster may have no load balancers at all, so only a reported error counts. */
function balanced(object: KubeObjectBase): Verdict {
  const points = (fieldAt(object, 'status.loadBalancer.ingress') ?? []) as {
    ports?: { port: number; error?: string }[];
  }[];
  const broken = points.flatMap(({ ports = [] }) => ports).find(({ error }) => error);
  if (broken) return pending(`its port ${broken.port} has the error ${broken.error}`);
  return when(object, 'True', ['LoadBalancerPortsError'], pending) ?? READY;
}

function signed(field: string): Rule {
  return (object) =>
    when(object, 'True', ['Denied', 'Failed'], failed) ??
    (fieldAt(object, field) ? met('issued') : pending('not issued'));
}

export const STATUS_RULES: Readonly<Record<string, Rule>> = {
  'APIService.apiregistration.k8s.io': needs('Available'),
  'CertificateSigningRequest.certificates.k8s.io': signed('status.certificate'),
  'FlowSchema.flowcontrol.apiserver.k8s.io': (schema) =>
    when(schema, 'True', ['Dangling'], pending) ?? (findCondition(schema, 'Dangling') ? READY : UNSEEN),
  'HorizontalPodAutoscaler.autoscaling': autoscaler,
  'Ingress.networking.k8s.io': balanced,
  Node: needs('Ready'),
  PersistentVolume: volume,
  PersistentVolumeClaim: claim,
  'PodCertificateRequest.certificates.k8s.io': signed('status.certificateChain'),
  'PodDisruptionBudget.policy': budget,
  ResourceQuota: (quota) => (fieldAt(quota, 'spec.hard') && !fieldAt(quota, 'status.hard') ? UNSEEN : READY),
  Service: balanced,
  'StorageVersionMigration.storagemigration.k8s.io': (migration) =>
    when(migration, 'True', ['Failed'], failed) ?? needs('Succeeded')(migration),
  'VolumeAttachment.storage.k8s.io': attachment,
};
