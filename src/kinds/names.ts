import { encodeSegment } from '../keys/path.ts';
import { findByName, type KindNames } from '../query/kind-name.ts';
import { textAt } from './values.ts';

/** A Kubernetes kind that has a collection of its own. Its names are spelt as the API server's discovery has them. */
export interface BuiltInKind {
  kind: string;
  group: string;
  version: string;
  /** The plural name. */
  resource: string;
  shortNames: string[];
  namespaced: boolean;
  /** The root of the collection that holds its objects. */
  root: string;
}

const NETWORKING = 'networking.k8s.io';

const TABLE: [kind: string, group: string, resource: string, short: string, namespaced: boolean, root: string][] = [
  ['Namespace', '', 'namespaces', 'ns', false, 'namespace'],
  ['Service', '', 'services', 'svc', true, 'service'],
  ['EndpointSlice', 'discovery.k8s.io', 'endpointslices', '', true, 'endpoint'],
  ['Deployment', 'apps', 'deployments', 'deploy', true, 'deployment'],
  ['StatefulSet', 'apps', 'statefulsets', 'sts', true, 'deployment'],
  ['DaemonSet', 'apps', 'daemonsets', 'ds', true, 'deployment'],
  ['Job', 'batch', 'jobs', '', true, 'deployment'],
  ['CronJob', 'batch', 'cronjobs', 'cj', true, 'deployment'],
  ['Pod', '', 'pods', 'po', true, 'pod'],
  ['ConfigMap', '', 'configmaps', 'cm', true, 'config'],
  ['Secret', '', 'secrets', '', true, 'secret'],
  ['PersistentVolumeClaim', '', 'persistentvolumeclaims', 'pvc', true, 'volume'],
  ['Ingress', NETWORKING, 'ingresses', 'ing', true, 'route'],
  ['IngressClass', NETWORKING, 'ingressclasses', '', false, 'ingress/info'],
  ['Node', '', 'nodes', 'no', false, 'node/info'],
  ['ServiceCIDR', NETWORKING, 'servicecidrs', '', false, 'network'],
];

/** Every kind that has a collection of its own. */
export const BUILT_IN_KINDS: readonly BuiltInKind[] = TABLE.map(([kind, group, resource, short, namespaced, root]) => {
  return { kind, group, version: 'v1', resource, shortNames: short ? [short] : [], namespaced, root };
});

/** Finds a built-in kind by its singular, plural or short name. The name may end in `.GROUP` or `.VERSION.GROUP`. */
export function findKind(typed: string): BuiltInKind | undefined {
  return findByName(BUILT_IN_KINDS, typed);
}

/** The path that the objects of any kind lie under. */
export function pathOfKind({ kind, group }: Pick<KindNames, 'kind' | 'group'>): string {
  const builtIn = BUILT_IN_KINDS.find((candidate) => candidate.kind === kind && candidate.group === group);
  return builtIn?.root ?? `resource/${encodeSegment(group ? `${kind}.${group}` : kind)}`;
}

/** A workload's name in a path: `web` for a Deployment, and `statefulset:db` for any other kind. */
export function workloadSegment(kind: string, name: string): string {
  return kind === 'Deployment' ? name : `${kind.toLowerCase()}:${name}`;
}

/** The inverse of {@link workloadSegment}. */
export function parseWorkloadSegment(segment: string): { kind: BuiltInKind; name: string } {
  const colon = segment.indexOf(':');
  const kind = colon === -1 ? undefined : findKind(segment.slice(0, colon));
  return kind ? { kind, name: segment.slice(colon + 1) } : { kind: findKind('deployment')!, name: segment };
}

/** The root of the built-in collection that a path lies in. For a user's collection, the path's first segment. */
export function rootOf(path: string): string {
  return /^((node|ingress|manifest|discovery)\/)?[^/]*/.exec(path)![0];
}

/** As {@link rootOf}, except that each kind under `resource` counts as a collection of its own. */
export function tableOf(path: string): string {
  return /^resource\/[^/]+/.exec(path)?.[0] ?? rootOf(path);
}

/**
 * The Kubernetes kind, and where they differ from the path's own segments the namespace and name, of the object at a
 * path. It is empty for a record that holds no whole object, such as a node's status or a Service's endpoints.
 */
export function labelsOfPath(
  path: string,
  value: unknown,
): { kind?: string; namespace?: string | undefined; name?: string } {
  const root = rootOf(path);
  const kind = textAt(value, 'kind');
  if (root === 'deployment') {
    const workload = parseWorkloadSegment(path.slice(path.lastIndexOf('/') + 1));
    return { kind: workload.kind.kind, name: textAt(value, 'metadata.name') || workload.name };
  }
  if (root === 'resource') {
    const [, segment = '', namespace] = path.split('/');
    return { kind: kind || segment.split('.')[0]!, ...(namespace === '-' && { namespace: undefined }) };
  }
  const found = root === 'endpoint' ? undefined : BUILT_IN_KINDS.find((candidate) => candidate.root === root);
  return found ? { kind: found.kind } : {};
}
