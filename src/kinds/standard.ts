import type { KindInfo } from '../events/index.ts';
import { findByName } from '../query/kind-name.ts';
import { BUILT_IN_KINDS, pathOfKind } from './names.ts';

/**
 * The kinds of Kubernetes itself that have no collection of their own, by API version. A name is followed by its short
 * name, if it has one, and a star marks a kind that is in no namespace.
 */
const TABLE = {
  v1: `Endpoints:ep Event:ev LimitRange:limits *PersistentVolume:pv PodTemplate ReplicationController:rc
    ResourceQuota:quota ServiceAccount:sa`,
  'apiregistration.k8s.io/v1': '*APIService',
  'apps/v1': 'ControllerRevision ReplicaSet:rs',
  'events.k8s.io/v1': 'Event:ev',
  'autoscaling/v2': 'HorizontalPodAutoscaler:hpa',
  'certificates.k8s.io/v1': '*CertificateSigningRequest:csr',
  'networking.k8s.io/v1': '*IPAddress:ip NetworkPolicy:netpol',
  'policy/v1': 'PodDisruptionBudget:pdb',
  'rbac.authorization.k8s.io/v1': '*ClusterRoleBinding *ClusterRole RoleBinding Role',
  'storage.k8s.io/v1': `*CSIDriver *CSINode CSIStorageCapacity *StorageClass:sc *VolumeAttachment
    *VolumeAttributesClass:vac`,
  'admissionregistration.k8s.io/v1': `*MutatingWebhookConfiguration *ValidatingAdmissionPolicy
    *ValidatingAdmissionPolicyBinding *ValidatingWebhookConfiguration`,
  'apiextensions.k8s.io/v1': '*CustomResourceDefinition:crd:crds',
  'scheduling.k8s.io/v1': '*PriorityClass:pc',
  'coordination.k8s.io/v1': 'Lease',
  'node.k8s.io/v1': '*RuntimeClass',
  'resource.k8s.io/v1': '*DeviceClass ResourceClaim ResourceClaimTemplate *ResourceSlice',
  'flowcontrol.apiserver.k8s.io/v1': '*FlowSchema *PriorityLevelConfiguration',
};

function pluralOf(kind: string): string {
  const name = kind.toLowerCase();
  return name.endsWith('ss') ? `${name}es` : name.replace(/y$/, 'ie').replace(/s?$/, 's');
}

/** The kinds of Kubernetes itself. They are understood even in a registry whose mirror has stored no names. */
export const STANDARD_KINDS: readonly KindInfo[] = [
  ...BUILT_IN_KINDS.map(({ root, ...names }) => ({ ...names, path: root })),
  ...Object.entries(TABLE).flatMap(([apiVersion, kinds]) => {
    const [version = '', group = ''] = apiVersion.split('/').reverse();
    return kinds.split(/\s+/).map((entry) => {
      const [kind = '', ...shortNames] = entry.replace('*', '').split(':');
      const [resource, namespaced] = [pluralOf(kind), !entry.startsWith('*')];
      return { kind, group, version, resource, shortNames, namespaced, path: pathOfKind({ kind, group }) };
    });
  }),
];

/** Whether a group belongs to Kubernetes itself, so that no CustomResourceDefinition describes its kinds. */
export function isStandardGroup(name: string): boolean {
  return STANDARD_KINDS.some(({ group }) => group === name);
}

/**
 * The kind that a kubectl user means by `typed`, among the kinds that a mirror has met and the standard ones. Each kind
 * is recorded in one API version, so any version in the name is accepted.
 */
export function resolveKind(met: readonly KindInfo[], typed: string): KindInfo | undefined {
  const kinds = [...met, ...STANDARD_KINDS];
  return findByName(kinds, typed) ?? findByName(kinds, typed.replace(/\.v\d+((alpha|beta)\d+)?(\.$|(?=\.)|$)/i, ''));
}
