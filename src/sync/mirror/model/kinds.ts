import type { KubeObject, RestMapping, Stored } from '../../../k8s/index.ts';
import { encodeSegment, NONE } from '../../../keys/index.ts';
import { pathOf } from './ids.ts';
import { CLASS_EXISTS, type Merge, mergeAddresses, mergeSlices, SERVICE_NAME } from './merges.ts';
import type { Labels, Member } from './placement.ts';

/** What one object gives to one record: all of its value, or with `merge`, a share. */
export interface Part {
  id: string;
  value: unknown;
  /** Set if `value` has placeholders. `whole` is the value with its credentials, if those are to be stored. */
  concealed?: { whole: unknown };
  member?: Member;
  merge?: Merge;
}

/** How one Kubernetes kind becomes records. */
export interface MirroredKind {
  mapping: RestMapping;
  /** The collections that it writes to. */
  collections: string[];
  /** The name of a kind that this one's records depend on. It is read first, and while it is stale, so is this. */
  after?: string;
  /** Older clusters lack it, which is no fault. */
  optional?: true;
  /** Set for kinds whose objects may be a megabyte each. */
  largestPage?: number;
  /** Keys come from `object`, as the cluster has it; values from `value`, as it is to be stored. */
  project(object: Stored, value: KubeObject): Part[];
}

interface Template {
  metadata?: { labels?: Labels };
}

/** The fields that keys are made of, across kinds. */
interface Fields extends KubeObject {
  spec?: {
    type?: string;
    selector?: Labels;
    template?: Template;
    jobTemplate?: { spec?: { template?: Template } };
    ingressClassName?: string;
    podCIDRs?: string[];
  };
  status?: { loadBalancer?: { ingress?: { ip?: string; hostname?: string }[] } };
}

const NETWORKING = 'networking.k8s.io';
/** The server does not check an owner's name or a class annotation, and only one like this can name an object. */
const POSSIBLE_NAME = /^[ -~]{1,253}$/;
const POD_OWNERS = new Set(['apps/StatefulSet', 'apps/DaemonSet', 'batch/Job']);

function served(group: string, kind: string, resource: string, namespaced: boolean, short?: string): RestMapping {
  return { group, version: 'v1', kind, resource, namespaced, shortNames: short ? [short] : [] };
}

function plain(mapping: RestMapping, root: string): MirroredKind {
  const project = ({ metadata: { namespace, name } }: Stored, value: KubeObject): Part[] => [
    { id: namespace ? pathOf(root, namespace, name) : pathOf(root, name), value },
  ];
  return { mapping, collections: [root], project };
}

/** What a Service selects by. Kubernetes ignores the selector of an ExternalName. */
export function selectorOf({ spec }: Fields): Labels | undefined {
  return spec?.type === 'ExternalName' ? undefined : (spec?.selector ?? undefined);
}

function workloadSegment(kind: string, name: string): string {
  return kind === 'Deployment' ? name : `${kind.toLowerCase()}:${name}`;
}

/** A Deployment names each ReplicaSet after itself and the hash on its pods, so ReplicaSets need not be read. */
function workloadOf({ metadata }: Stored): { kind: string; name: string } | undefined {
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  if (!owner || !POSSIBLE_NAME.test(owner.name)) return undefined;
  const type = `${owner.apiVersion.split('/')[0]}/${owner.kind}`;
  if (POD_OWNERS.has(type)) return owner;
  const suffix = `-${metadata.labels?.['pod-template-hash']}`;
  const deployed = type === 'apps/ReplicaSet' && owner.name.endsWith(suffix) && owner.name !== suffix;
  return deployed ? { kind: 'Deployment', name: owner.name.slice(0, -suffix.length) } : undefined;
}

function projectPod(object: Stored, value: KubeObject): Part[] {
  const { namespace = '', name, labels = {} } = object.metadata;
  const owner = workloadOf(object);
  const tail = pathOf(encodeSegment(owner ? workloadSegment(owner.kind, owner.name) : NONE), name);
  const member: Member = { root: 'pod', namespace, labels, tail, workload: owner?.name };
  return [{ id: pathOf('pod', namespace, name), value, member }];
}

function workload(mapping: RestMapping): MirroredKind {
  const project = ({ metadata: { namespace = '', name }, spec }: Stored<Fields>, value: KubeObject): Part[] => {
    const segment = workloadSegment(mapping.kind, name);
    const labels = (spec?.jobTemplate?.spec ?? spec)?.template?.metadata?.labels ?? {};
    const member: Member = { root: 'deployment', namespace, labels, tail: encodeSegment(segment), workload: name };
    return [{ id: pathOf('deployment', namespace, segment), value, member }];
  };
  return { mapping, collections: ['deployment'], after: 'services', project };
}

function projectSlice({ metadata: { namespace = '', labels } }: Stored, value: KubeObject): Part[] {
  const service = labels?.[SERVICE_NAME];
  return service ? [{ id: pathOf('endpoint', namespace, service), value, merge: mergeSlices(service) }] : [];
}

/** The info has no `resourceVersion`, which each heartbeat changes. */
function projectNode({ metadata: { name }, spec }: Stored<Fields>, { status = {}, ...info }: KubeObject): Part[] {
  const parts: Part[] = [
    { id: pathOf('node/info', name), value: { ...info, metadata: { ...info.metadata, resourceVersion: undefined } } },
    { id: pathOf('node/status', name), value: status },
  ];
  return spec?.podCIDRs
    ? [...parts, { id: pathOf('subnet', name), value: { node: name, cidrs: spec.podCIDRs } }]
    : parts;
}

function projectIngress({ metadata, spec }: Stored<Fields>, value: Fields): Part[] {
  const route = { id: pathOf('route', metadata.namespace ?? '', metadata.name), value };
  const className = spec?.ingressClassName ?? metadata.annotations?.['kubernetes.io/ingress.class'];
  if (!className || !POSSIBLE_NAME.test(className)) return [route];
  const addresses = value.status?.loadBalancer?.ingress?.map(({ ip, hostname }) => ({ ip, hostname })) ?? [];
  return [route, { id: pathOf('ingress/status', className), value: addresses, merge: mergeAddresses }];
}

function projectIngressClass({ metadata: { name } }: Stored, value: KubeObject): Part[] {
  return [
    { id: pathOf('ingress/info', name), value },
    { id: pathOf('ingress/status', name), value: CLASS_EXISTS, merge: mergeAddresses },
  ];
}

/** The kinds that have a collection of their own. */
export const builtInKinds: readonly MirroredKind[] = [
  plain(served('', 'Namespace', 'namespaces', false, 'ns'), 'namespace'),
  plain(served('', 'Service', 'services', true, 'svc'), 'service'),
  {
    mapping: served('discovery.k8s.io', 'EndpointSlice', 'endpointslices', true),
    collections: ['endpoint'],
    project: projectSlice,
  },
  workload(served('apps', 'Deployment', 'deployments', true, 'deploy')),
  workload(served('apps', 'StatefulSet', 'statefulsets', true, 'sts')),
  workload(served('apps', 'DaemonSet', 'daemonsets', true, 'ds')),
  workload(served('batch', 'Job', 'jobs', true)),
  workload(served('batch', 'CronJob', 'cronjobs', true, 'cj')),
  { mapping: served('', 'Pod', 'pods', true, 'po'), collections: ['pod'], after: 'services', project: projectPod },
  { ...plain(served('', 'ConfigMap', 'configmaps', true, 'cm'), 'config'), largestPage: 50 },
  { ...plain(served('', 'Secret', 'secrets', true), 'secret'), largestPage: 50 },
  plain(served('', 'PersistentVolumeClaim', 'persistentvolumeclaims', true, 'pvc'), 'volume'),
  { mapping: served(NETWORKING, 'Ingress', 'ingresses', true, 'ing'), collections: ['route'], project: projectIngress },
  {
    mapping: served(NETWORKING, 'IngressClass', 'ingressclasses', false),
    collections: ['ingress/info', 'ingress/status'],
    after: `ingresses.${NETWORKING}`,
    project: projectIngressClass,
  },
  {
    mapping: served('', 'Node', 'nodes', false, 'no'),
    collections: ['node/info', 'node/status', 'subnet'],
    project: projectNode,
  },
  { ...plain(served(NETWORKING, 'ServiceCIDR', 'servicecidrs', false), 'network'), optional: true },
];

/** As kubectl prints it: `pods`, `deployments.apps`. */
export function nameOf({ mapping: { resource, group } }: Pick<MirroredKind, 'mapping'>): string {
  return group ? `${resource}.${group}` : resource;
}

/** The built-in kind that is served like this, or else one for the `resource` collection. */
export function kindOf(mapping: RestMapping): MirroredKind {
  const builtIn = builtInKinds.find((kind) => nameOf(kind) === nameOf({ mapping }));
  const root = pathOf('resource', mapping.group ? `${mapping.kind}.${mapping.group}` : mapping.kind);
  const project = ({ metadata: { namespace = NONE, name } }: Stored, value: KubeObject): Part[] => [
    { id: pathOf(root, namespace, name), value },
  ];
  return builtIn ?? { mapping, collections: [root], project };
}

/** The built-in kind of this name: plural, singular or short, with or without its group. */
export function builtInKind(typed: string): MirroredKind | undefined {
  return builtInKinds.find(({ mapping: { resource, kind, group, shortNames = [] } }) =>
    [resource, kind.toLowerCase(), ...shortNames].some((name) =>
      [name, `${name}.${group}`].includes(typed.toLowerCase()),
    ),
  );
}

/** Where a record comes from. */
export interface Provenance {
  /** The path of its collection. */
  collection: string;
  /** Absent for the cluster's own record and those of the `resource` collection. */
  kind: MirroredKind | undefined;
  namespace: string | undefined;
}

/** Where the record with this id comes from. */
export function provenanceOf(id: string): Provenance {
  const [root = '', second = '', third = ''] = id.split('/');
  if (root === 'resource') {
    return { collection: `${root}/${second}`, kind: undefined, namespace: third === NONE ? undefined : third };
  }
  const collection = root === 'node' || root === 'ingress' ? `${root}/${second}` : root;
  const kind =
    root === 'deployment'
      ? builtInKind(third.includes(':') ? third.split(':')[0]! : 'deployment')
      : builtInKinds.find(({ collections }) => collections.includes(collection));
  return { collection, kind, namespace: kind?.mapping.namespaced || root === 'namespace' ? second : undefined };
}
