import type { PolicyRule, Role, RoleBinding, Subject as Bound } from 'kubernetes-types/rbac/v1.d.ts';
import { SERVICE_ACCOUNT, type Subject } from '../identity.ts';
import type { ClusterApi } from './api-server.ts';

// The gateway needs all of a person's rights at once: every kind in every namespace. The API server would take one
// SubjectAccessReview for each pair, or else the right to impersonate anyone. So the gateway reads the roles and
// bindings, and applies RBAC's rules itself. Those rules only ever add rights, and roles arrive already aggregated.

/** The rules that are bound to one user. */
export interface BoundRules {
  clusterWide: PolicyRule[];
  byNamespace: Map<string, PolicyRule[]>;
}

/** Something that RBAC may permit. `name` is for one object, and `url` for a path that is no resource. */
type Action = { verb: string; group: string; resource: string; name?: string } | { verb: string; url: string };

/** Whether any of these rules permits an action. An action that names `*` needs a rule that has `*`. */
export function permits(rules: readonly PolicyRule[], action: Action): boolean {
  const has = (listed: string[] | undefined, wanted: string): boolean =>
    listed !== undefined && (listed.includes('*') || listed.includes(wanted));
  return rules.some(({ verbs, apiGroups, resources, resourceNames = [], nonResourceURLs = [] }) => {
    if (!has(verbs, action.verb)) return false;
    if ('url' in action)
      return nonResourceURLs.some((url) =>
        url.endsWith('*') ? action.url.startsWith(url.slice(0, -1)) : url === action.url,
      );
    const isNamed = resourceNames.length === 0 || (action.name !== undefined && resourceNames.includes(action.name));
    return isNamed && has(apiGroups, action.group) && has(resources, action.resource);
  });
}

/** A text that is equal for every binding of one user or group. */
function keyOf({ kind, name, namespace }: Bound, bindingNamespace: string | undefined): string {
  return kind === 'ServiceAccount'
    ? `User ${SERVICE_ACCOUNT}${namespace || bindingNamespace}:${name}`
    : `${kind} ${name}`;
}

/** A cluster's roles and bindings at one moment. */
export class Policy {
  readonly #bound = new Map<string, { namespace: string | undefined; rules: PolicyRule[] }[]>();

  static async read(api: ClusterApi): Promise<Policy> {
    const both = async <T>(resource: string): Promise<T[]> => {
      const paths = [resource, `cluster${resource}`].map((name) => `/apis/rbac.authorization.k8s.io/v1/${name}`);
      return (await Promise.all(paths.map((path) => api.list<T>(path)))).flat();
    };
    return new Policy(...(await Promise.all([both<Role>('roles'), both<RoleBinding>('rolebindings')])));
  }

  /** The cluster-wide roles and bindings are those without a namespace. */
  private constructor(roles: readonly Role[], bindings: readonly RoleBinding[]) {
    const rulesOf = new Map(
      roles.map(({ metadata, rules }) => [`${metadata?.namespace ?? ''}/${metadata?.name}`, rules]),
    );
    for (const { metadata: { namespace } = {}, roleRef, subjects } of bindings) {
      const rules = rulesOf.get(`${roleRef.kind === 'Role' ? namespace : ''}/${roleRef.name}`) ?? [];
      for (const subject of subjects ?? []) {
        const key = keyOf(subject, namespace);
        if (!this.#bound.has(key)) this.#bound.set(key, []);
        this.#bound.get(key)!.push({ namespace, rules });
      }
    }
  }

  rulesOf({ user, groups }: Subject): BoundRules {
    const found: BoundRules = { clusterWide: [], byNamespace: new Map() };
    for (const key of [`User ${user}`, ...groups.map((group) => `Group ${group}`)]) {
      for (const { namespace, rules } of this.#bound.get(key) ?? []) {
        if (namespace === undefined) found.clusterWide.push(...rules);
        else found.byNamespace.set(namespace, [...(found.byNamespace.get(namespace) ?? []), ...rules]);
      }
    }
    return found;
  }
}
