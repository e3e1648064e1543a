import { describeObject, groupKind } from '../../k8s/objects.ts';
import { collection, type Key, NONE } from '../../keys/index.ts';
import type { ObjectId } from './types.ts';

type Typed = Pick<ObjectId, 'apiVersion' | 'kind'>;

/** Equal for two ids exactly when they name the same object. */
export function identityOf(id: ObjectId): string {
  return `${groupKind(id)}/${id.namespace ?? ''}/${id.name}`;
}

/** Only the fields that name the object. */
export function idOf({ apiVersion, kind, namespace, name }: ObjectId): ObjectId {
  return { apiVersion, kind, ...(namespace && { namespace }), name };
}

/** `Deployment shop/web`. */
export function describe(id: ObjectId): string {
  return describeObject(id.kind, id);
}

/** Where a set keeps this object's manifest. */
export function recordKey(set: string, id: ObjectId): Key {
  return collection.manifest.object.key(set, groupKind(id), id.namespace ?? NONE, id.name);
}

/** Whether this names a Namespace. */
export const isNamespace = (id: Typed): boolean => groupKind(id) === 'Namespace';

/** Whether this names a CustomResourceDefinition. */
export const isCrd = (id: Typed): boolean => groupKind(id) === 'CustomResourceDefinition.apiextensions.k8s.io';

/** The kind that a CRD defines, as {@link groupKind} spells it. */
export function kindDefinedBy(crd: Record<string, unknown>): string {
  const spec = crd.spec as { group?: string; names?: { kind?: string } } | undefined;
  return `${spec?.names?.kind}.${spec?.group}`;
}
