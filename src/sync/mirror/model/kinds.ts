import type { KubeObject, RestMapping, Stored } from '../../../k8s/index.ts';
import { encodeSegment, NONE } from '../../../keys/index.ts';
import { findKind, parseWorkloadSegment, pathOfKind, workloadSegment } from '../../../kinds/index.ts';
import { fullNameOf } from '../../../query/index.ts';
import { CLASS_EXISTS, type Merge, mergeAddresses, mergeSlices, SERVICE_NAME } from './merges.ts';
import { pathOf } from './paths.ts';
import type { LabelMap, Selectable } from './placement.ts';

/** What one object contributes to one record: the whole value, or with `merge`, a share of the value. */
export interface Contribution {
  id: string;
  value: unknown;
  /** Set if `value` has placeholders. `whole` is the value with its credentials, if they are to be stored. */
  concealed?: { whole: unknown };
  selectable?: Selectable;
  merge?: Merge;
}

/** How one Kubernetes kind becomes records. */
export interface MirroredKind {
  mapping: RestMapping;
  /** The collections that this kind's records go into. */
  collections: string[];
  /** A kind that these records depend on. That kind is read first, and while it is stale, this kind is stale too. */
  after?: string;
  /** Older clusters do not serve this kind, so its absence is not an error. */
  optional?: true;
  /** Set for kinds whose objects may be a megabyte each. */
  largestPage?: number | undefined;
  /** Keys are made from `object`, as the cluster has it. Values are made from `value`, the form to be stored. */
  project(object: Stored, value: KubeObject): Contribution[];
}

interface Template {
  metadata?: { labels?: LabelMap };
}

/** An object with the fields that keys are made of, across kinds. */
interface KeyedObject extends KubeObject {
  spec?: {
    type?: string;
    selector?: LabelMap;
    template?: Template;
    jobTemplate?: { spec?: { template?: Template } };
    ingressClassName?: string;
    podCIDRs?: string[];
  };
  status?: { loadBalancer?: { ingress?: { ip?: string; hostname?: string }[] } };
}

/** The full name of the kind CustomResourceDefinition. */
export const DEFINITIONS = 'customresourcedefinitions.apiextensions.k8s.io';
const NETWORKING = 'networking.k8s.io';
/** The server does not validate an owner's name or a class annotation. Only text like this can name an object. */
const POSSIBLE_NAME = /^[ -~]{1,253}$/;
const POD_OWNERS = new Set(['apps/StatefulSet', 'apps/DaemonSet', 'batch/Job']);

function served(kind: string): RestMapping {
  const { root: _root, ...mapping } = findKind(kind)!;
  return mapping;
}

/** A kind whose objects are each stored as one record, under their own names. */
function plain(kind: string): MirroredKind {
  const { root, ...mapping } = findKind(kind)!;
  const project = ({ metadata: { namespace, name } }: Stored, value: KubeObject): Contribution[] => [
    { id: namespace ? pathOf(root, namespace, name) : pathOf(root, name), value },
  ];
  return { mapping, collections: [root], project };
}

/** A Service's selector. Kubernetes ignores the selector of an ExternalName Service. */
export function selectorOf({ spec }: KeyedObject): LabelMap | undefined {
  return spec?.type === 'ExternalName' ? undefined : (spec?.selector ?? undefined);
}

/** A ReplicaSet's name is its Deployment's name plus the hash on its pods, so ReplicaSets need not be read. */
function workloadOf({ metadata }: Stored): { kind: string; name: string } | undefined {
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  if (!owner || !POSSIBLE_NAME.test(owner.name)) return undefined;
  const type = `${owner.apiVersion.split('/')[0]}/${owner.kind}`;
  if (POD_OWNERS.has(type)) return owner;
  const suffix = `-${metadata.labels?.['pod-template-hash']}`;
  const deployed = type === 'apps/ReplicaSet' && owner.name.endsWith(suffix) && owner.name !== suffix;
  return deployed ? { kind: 'Deployment', name: owner.name.slice(0, -suffix.length) } : undefined;
}

function projectPod(object: Stored, value: KubeObject): Contribution[] {
  const { namespace = '', name, labels = {} } = object.metadata;
  const owner = workloadOf(object);
  const tail = pathOf(encodeSegment(owner ? workloadSegment(owner.kind, owner.name) : NONE), name);
  const selectable: Selectable = { root: 'pod', namespace, labels, tail, workload: owner?.name };
  return [{ id: pathOf('pod', namespace, name), value, selectable }];
}

function workload(mapping: RestMapping): MirroredKind {
  const project = (
    { metadata: { namespace = '', name }, spec }: Stored<KeyedObject>,
    value: KubeObject,
  ): Contribution[] => {
    const segment = workloadSegment(mapping.kind, name);
    const labels = (spec?.jobTemplate?.spec ?? spec)?.template?.metadata?.labels ?? {};
    const selectable: Selectable = {
      root: 'deployment',
      namespace,
      labels,
      tail: encodeSegment(segment),
      workload: name,
    };
    return [{ id: pathOf('deployment', namespace, segment), value, selectable }];
  };
  return { mapping, collections: ['deployment'], after: 'services', project };
}

function projectSlice({ metadata: { namespace = '', labels } }: Stored, value: KubeObject): Contribution[] {
  const service = labels?.[SERVICE_NAME];
  return service ? [{ id: pathOf('endpoint', namespace, service), value, merge: mergeSlices(service) }] : [];
}

/** The `node/info` record leaves out `resourceVersion`, because every heartbeat of the node changes it. */
function projectNode(
  { metadata: { name }, spec }: Stored<KeyedObject>,
  { status = {}, ...info }: KubeObject,
): Contribution[] {
  const contributions: Contribution[] = [
    { id: pathOf('node/info', name), value: { ...info, metadata: { ...info.metadata, resourceVersion: undefined } } },
    { id: pathOf('node/status', name), value: status },
  ];
  return spec?.podCIDRs
    ? [...contributions, { id: pathOf('subnet', name), value: { node: name, cidrs: spec.podCIDRs } }]
    : contributions;
}

function projectIngress({ metadata, spec }: Stored<KeyedObject>, value: KeyedObject): Contribution[] {
  const route = { id: pathOf('route', metadata.namespace ?? '', metadata.name), value };
  const className = spec?.ingressClassName ?? metadata.annotations?.['kubernetes.io/ingress.class'];
  if (!className || !POSSIBLE_NAME.test(className)) return [route];
  const addresses = value.status?.loadBalancer?.ingress?.map(({ ip, hostname }) => ({ ip, hostname })) ?? [];
  return [route, { id: pathOf('ingress/status', className), value: addresses, merge: mergeAddresses }];
}

function projectIngressClass({ metadata: { name } }: Stored, value: KubeObject): Contribution[] {
  return [
    { id: pathOf('ingress/info', name), value },
    { id: pathOf('ingress/status', name), value: CLASS_EXISTS, merge: mergeAddresses },
  ];
}

/** The kinds that have a collection of their own. */
export const builtInKinds: readonly MirroredKind[] = [
  plain('Namespace'),
  plain('Service'),
  {
    mapping: served('EndpointSlice'),
    collections: ['endpoint'],
    project: projectSlice,
  },
  workload(served('Deployment')),
  workload(served('StatefulSet')),
  workload(served('DaemonSet')),
  workload(served('Job')),
  workload(served('CronJob')),
  { mapping: served('Pod'), collections: ['pod'], after: 'services', project: projectPod },
  { ...plain('ConfigMap'), largestPage: 50 },
  { ...plain('Secret'), largestPage: 50 },
  plain('PersistentVolumeClaim'),
  { mapping: served('Ingress'), collections: ['route'], project: projectIngress },
  {
    mapping: served('IngressClass'),
    collections: ['ingress/info', 'ingress/status'],
    after: `ingresses.${NETWORKING}`,
    project: projectIngressClass,
  },
  {
    mapping: served('Node'),
    collections: ['node/info', 'node/status', 'subnet'],
    project: projectNode,
  },
  { ...plain('ServiceCIDR'), optional: true },
];

/** A kind's name as kubectl prints it, such as `pods` or `deployments.apps`. */
export function resourceNameOf({ mapping }: Pick<MirroredKind, 'mapping'>): string {
  return fullNameOf(mapping);
}

/** The built-in kind for this mapping. Any other kind is mirrored into the `resource` collection. */
export function mirroredKindOf(mapping: RestMapping): MirroredKind {
  const builtIn = builtInKinds.find((kind) => resourceNameOf(kind) === resourceNameOf({ mapping }));
  const root = pathOfKind(mapping);
  const project = ({ metadata: { namespace = NONE, name } }: Stored, value: KubeObject): Contribution[] => [
    { id: pathOf(root, namespace, name), value },
  ];
  return (
    builtIn ?? {
      mapping,
      collections: [root],
      project,
      largestPage: fullNameOf(mapping) === DEFINITIONS ? 20 : undefined,
    }
  );
}

/** Whether a kind's objects are Kubernetes Events, in either of the two groups that serve them. */
export function isEventKind({ mapping: { group, resource } }: MirroredKind): boolean {
  return resource === 'events' && (group === '' || group === 'events.k8s.io');
}

/** Finds a built-in kind by its plural, singular or short name, with or without its group. */
export function builtInKind(kindName: string): MirroredKind | undefined {
  const found = findKind(kindName);
  return builtInKinds.find(({ mapping }) => mapping.kind === found?.kind);
}

/** What a record's id says about the record. */
export interface ParsedRecordId {
  /** The path of the record's collection. */
  collection: string;
  /** Absent for the cluster's own record and those of the `resource` collection. */
  kind: MirroredKind | undefined;
  namespace: string | undefined;
}

export function parseRecordId(id: string): ParsedRecordId {
  const [root = '', second = '', third = ''] = id.split('/');
  if (root === 'resource') {
    return { collection: `${root}/${second}`, kind: undefined, namespace: third === NONE ? undefined : third };
  }
  const collection = root === 'node' || root === 'ingress' ? `${root}/${second}` : root;
  const kind =
    root === 'deployment'
      ? builtInKind(parseWorkloadSegment(third).kind.kind)
      : builtInKinds.find(({ collections }) => collections.includes(collection));
  return { collection, kind, namespace: kind?.mapping.namespaced || root === 'namespace' ? second : undefined };
}
