/** The names by which a Kubernetes kind can be called. */
export interface KindNames {
  kind: string;
  group: string;
  version: string;
  resource: string;
  singular?: string | undefined;
  shortNames?: readonly string[] | undefined;
}

/**
 * The kind that kubectl takes `typed` to mean, as in `deploy`, `Pod`, `jobs.batch` or `deployments.v1.apps`. Give the
 * kinds in the cluster's order of preference, which decides between groups that share a name.
 */
export function findByName<Kind extends KindNames>(kinds: readonly Kind[], typed: string): Kind | undefined {
  const [name = '', ...rest] = typed.toLowerCase().split('.');
  const suffix = rest.join('.');
  const inGroup = kinds.filter(
    ({ group, version }) =>
      rest.length === 0 || group === suffix || `${version}.${group}` === suffix || (!group && version === suffix),
  );
  const byName = (candidates: Kind[]): Kind | undefined =>
    candidates.find(({ resource, singular, kind }) => [resource, singular, kind.toLowerCase()].includes(name)) ??
    candidates.find(({ shortNames }) => shortNames?.includes(name));
  // kubectl also takes the start of a group, as in `ingresses.networking`.
  return byName(inGroup) ?? byName(kinds.filter(({ group }) => rest.length > 0 && group.startsWith(suffix)));
}

/** A kind's name as kubectl prints it, such as `pods` or `deployments.apps`. */
export function fullNameOf({ resource, group }: Pick<KindNames, 'resource' | 'group'>): string {
  return group ? `${resource}.${group}` : resource;
}
