import type { KubeObject } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { conditionAt, listAt, textAt } from '../../kinds/index.ts';
import { stampingSets } from '../apply/attribution.ts';

// Who makes an object, and who looks after it.

/** The cluster writes these as it works. */
const KEPT_BY_CLUSTER = new Set([
  'CSINode.storage.k8s.io',
  'CSIStorageCapacity.storage.k8s.io',
  'CertificateSigningRequest.certificates.k8s.io',
  'IPAddress.networking.k8s.io',
  'Lease.coordination.k8s.io',
  'VolumeAttachment.storage.k8s.io',
]);
/** Where custom kinds that run once, such as workflows and backups, say that they have ended. */
const END_TIMES = ['completionTime', 'completionTimestamp', 'finishedAt'];

export const isClaim = (object: Pick<KubeObject, 'apiVersion' | 'kind'>): boolean =>
  groupKind(object) === 'PersistentVolumeClaim';

/** The controller that makes an object by itself, as `KIND/NAME` or `the cluster`. Undefined if none does. */
export function makerOf(object: KubeObject): string | undefined {
  const { name, labels, ownerReferences = [] } = object.metadata;
  // A StatefulSet would make a claim again, but an empty one.
  const owner = ownerReferences.find(
    ({ controller, kind }) => controller && !(isClaim(object) && kind === 'StatefulSet'),
  );
  if (owner) return `${owner.kind}/${owner.name}`;
  const kind = groupKind(object);
  const isBuiltIn =
    KEPT_BY_CLUSTER.has(kind) ||
    (kind === 'ConfigMap' && name === 'kube-root-ca.crt') ||
    (kind === 'Service' && name === 'kubernetes' && labels?.component === 'apiserver') ||
    labels?.['kube-aggregator.kubernetes.io/automanaged'] !== undefined;
  return isBuiltIn ? 'the cluster' : undefined;
}

/** Every namespace gets this account from the cluster, but people add to it. */
export function isDefaultAccount(object: KubeObject): boolean {
  return groupKind(object) === 'ServiceAccount' && object.metadata.name === 'default';
}

/** Whether this is a default account to which nobody has added anything. */
export function isPlainAccount(object: KubeObject): boolean {
  const { apiVersion: _version, kind: _kind, metadata, ...added } = object;
  return (
    isDefaultAccount(object) && Object.keys({ ...added, ...metadata.labels, ...metadata.annotations }).length === 0
  );
}

/** Whether an object does its work once, and so would do it twice if it were made again. */
export function runsOnce(object: KubeObject): boolean {
  const kind = groupKind(object);
  if (kind === 'Pod') return textAt(object, 'spec.restartPolicy') !== 'Always';
  return kind === 'Job.batch' || textAt(object, 'status.startTime') + textAt(object, 'status.startedAt') !== '';
}

export function hasFinished(object: KubeObject): boolean {
  const kind = groupKind(object);
  if (kind === 'Pod') return runsOnce(object) && ['Succeeded', 'Failed'].includes(textAt(object, 'status.phase'));
  if (kind === 'Job.batch') return ['Complete', 'Failed'].some((type) => conditionAt(object, type) === 'True');
  return END_TIMES.some((field) => textAt(object, `status.${field}`));
}

/** The tool that applies an object from a source of its own, and so may undo a change. */
export function deployerOf(object: KubeObject): string | undefined {
  const { labels = {}, annotations = {} } = object.metadata;
  const flux = labels['kustomize.toolkit.fluxcd.io/name'] ?? labels['helm.toolkit.fluxcd.io/name'];
  if (flux) return `Flux (${flux})`;
  const argo = annotations['argocd.argoproj.io/tracking-id']?.split(':')[0] ?? labels['argocd.argoproj.io/instance'];
  if (argo) return `Argo CD (${argo})`;
  const managers = listAt(object, 'metadata.managedFields').map((entry) => textAt(entry, 'manager'));
  if (managers.some((manager) => manager.startsWith('argocd'))) return 'Argo CD';
  const helm = annotations['meta.helm.sh/release-name'];
  if (helm) return `Helm (${helm})`;
  const [set] = stampingSets(object);
  return set && `the set ${set}`;
}
