import type { PolicyRule } from 'kubernetes-types/rbac/v1.d.ts';
import type { KindInfo } from '../../../events/index.ts';
import type { Definition } from '../../../keys/index.ts';
import { BUILT_IN_KINDS } from '../../../kinds/index.ts';
import type { Beginning } from '../earlier.ts';
import { joinRights, type Rights } from '../grant.ts';
import type { Area } from '../scope.ts';
import { type BoundRules, permits } from './policy.ts';

/** The API group that stands for the collections that hold no Kubernetes kind. Each collection is a resource in it. */
const COLLECTIONS_GROUP = 'collections.annals';

/** What the mirror derives from a kind, beside that kind's own records. Each takes the kind's right cluster-wide. */
const DERIVED: Record<string, string[] | undefined> = {
  'node/info': ['node/status', 'subnet'],
  route: ['ingress/status'],
  // The cluster's record holds its version, and the UID of one namespace.
  namespace: ['cluster'],
};

const WORKLOADS = BUILT_IN_KINDS.filter(({ root }) => root === 'deployment');

/** What a registry holds, and which namespaces its cluster has now. */
export interface Holdings {
  kinds: readonly KindInfo[];
  collections: readonly Definition[];
  namespaces: ReadonlyMap<string, Beginning>;
}

function mayList(rules: readonly PolicyRule[], { group, resource }: Pick<KindInfo, 'group' | 'resource'>): boolean {
  return permits(rules, { verb: 'list', group, resource });
}

/** The areas that some rules let a person list, in one namespace or cluster-wide. */
function listable(rules: readonly PolicyRule[], kinds: readonly KindInfo[], isClusterWide: boolean): Area[] {
  if (mayList(rules, { group: '*', resource: '*' })) return [{ pattern: [] }];
  const paths = kinds
    .filter((kind) => kind.path !== 'deployment' && (isClusterWide || kind.namespaced) && mayList(rules, kind))
    .flatMap(({ path }) => [path, ...((isClusterWide && DERIVED[path]) || [])]);
  const workloads = WORKLOADS.filter((kind) => mayList(rules, kind));
  const pattern = ['deployment'];
  return [
    ...[...new Set(paths)].map((path) => ({ pattern: path.split('/') })),
    ...(workloads.length === WORKLOADS.length
      ? [{ pattern }]
      : workloads.map(({ kind }) => ({ pattern, workload: kind }))),
  ];
}

/** The rights that some rules give in one namespace, or without one cluster-wide. */
function rightsIn(rules: readonly PolicyRule[], { kinds, collections }: Holdings, namespace?: string): Rights {
  const own = collections
    .filter(({ source, segments }) => !source && (namespace === undefined || segments.includes('namespace')))
    .map(({ root }) => root.split('/')[0]!);
  const where = (...verbs: string[]): Area[] =>
    [...new Set(own)]
      .filter((resource) => verbs.every((verb) => permits(rules, { verb, group: COLLECTIONS_GROUP, resource })))
      .map((root) => ({ pattern: [root] }));
  const read = [...listable(rules, kinds, namespace === undefined), ...where('list')];
  // No binding in a namespace can permit listing namespaces, but it can permit getting that one.
  const mayGetItself = permits(rules, { verb: 'get', group: '', resource: 'namespaces', name: namespace });
  if (namespace !== undefined && mayGetItself) read.push({ pattern: ['namespace'] });
  const secrets = mayList(rules, { group: '', resource: 'secrets' }) ? [{ pattern: [] }] : [];
  return { read, secrets, put: where('create', 'update'), delete: where('delete') };
}

/** What a person's rules permit in a registry. */
export function rightsFrom({ clusterWide, byNamespace }: BoundRules, holdings: Holdings): Rights {
  const everywhere = rightsIn(clusterWide, holdings);
  const known = new Set(everywhere.read.map((area) => JSON.stringify(area)));
  const local = [...byNamespace].flatMap(([namespace, rules]): Rights[] => {
    const beginning = holdings.namespaces.get(namespace);
    if (!beginning) return [];
    const rights = rightsIn([...clusterWide, ...rules], holdings, namespace);
    const here = (areas: Area[]): Area[] => areas.map((area) => ({ ...area, namespace }));
    const read = here(rights.read.filter((area) => !known.has(JSON.stringify(area))));
    return [
      {
        read: read.map((area) => ({ ...area, beginning })),
        secrets: here(rights.secrets).map((area) => ({ ...area, beginning })),
        put: here(rights.put),
        delete: here(rights.delete),
      },
    ];
  });
  return { ...joinRights([everywhere, ...local]), metrics: permits(clusterWide, { verb: 'get', url: '/metrics' }) };
}
