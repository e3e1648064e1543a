import { hasCode } from '../../errors/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { RBAC, textAt } from '../../kinds/index.ts';
import { lacksNamespace } from './failures.ts';
import { identityOf, isCrd, kindDefinedBy } from './identity.ts';
import type { Target } from './targets.ts';
import type { ObjectId } from './types.ts';

/** The objects, other than its Namespace, that admission control looks up before it lets this one in. */
function lookedUpFor({ object, namespace, ...type }: Target): ObjectId[] {
  const named = (apiVersion: string, kind: string, field: string, within?: string): ObjectId => ({
    apiVersion,
    kind,
    namespace: within,
    name: textAt(object, field),
  });
  const role = textAt(object, 'roleRef.kind');
  if (role) return [named(`${RBAC}/v1`, role, 'roleRef.name', role === 'Role' ? namespace : undefined)];
  if (groupKind(type) !== 'Pod') return [];
  return [
    named('scheduling.k8s.io/v1', 'PriorityClass', 'spec.priorityClassName'),
    named('node.k8s.io/v1', 'RuntimeClass', 'spec.runtimeClassName'),
    named('v1', 'ServiceAccount', 'spec.serviceAccountName', namespace),
    named('v1', 'ServiceAccount', 'spec.serviceAccount', namespace),
  ];
}

/** The objects that a run is going to write. A dry run cannot check other objects that depend on them. */
export class Prerequisites {
  readonly #new = new Set<string>();
  readonly #changingKinds = new Set<string>();

  /** Takes note of an object's plan. */
  add(target: Target, action: string): void {
    if (action === 'created') this.#new.add(identityOf(target));
    if (target.object && isCrd(target) && action !== 'unchanged') this.#changingKinds.add(kindDefinedBy(target.object));
  }

  /** Whether the run changes this object's CRD. The server cannot validate the object until then. */
  changesKindOf(target: Target): boolean {
    return this.#changingKinds.has(groupKind(target));
  }

  /** The kind of an object that is still to be written, and whose absence explains why a dry run failed. */
  missingFor(target: Target, error: unknown): string | undefined {
    if (this.changesKindOf(target) && hasCode(error, 'NOT_FOUND', 'INVALID')) return 'CRD';
    const namespace = { apiVersion: 'v1', kind: 'Namespace', name: target.namespace ?? '' };
    const needed = lacksNamespace(error)
      ? [namespace]
      : hasCode(error, 'FORBIDDEN', 'NOT_FOUND')
        ? lookedUpFor(target)
        : [];
    return needed.find((id) => this.#new.has(identityOf(id)))?.kind;
  }
}
