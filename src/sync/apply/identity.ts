import { describeObject, groupKind } from '../../k8s/objects.ts';
import { collection, type Key, NONE } from '../../keys/index.ts';
import type { ObjectId } from './types.ts';

type Typed = Pick<ObjectId, 'apiVersion' | 'kind'>;

/** A string that is equal for two ids exactly when they name the same object. */
export function identityOf(id: ObjectId): string {
  return `${groupKind(id)}/${id.namespace ?? ''}/${id.name}`;
}

/** Copies only the fields that name the object. */
export function objectIdOf({ apiVersion, kind, namespace, name }: ObjectId): ObjectId {
  return { apiVersion, kind, ...(namespace && { namespace }), name };
}

/** Names an object in a message, as in `Deployment shop/web`. */
export function describeObjectId(id: ObjectId): string {
  return describeObject(id.kind, id);
}

/** Where a set keeps this object's manifest. */
export function recordKey(set: string, id: ObjectId): Key {
  return collection.manifest.object.key(set, groupKind(id), id.namespace ?? NONE, id.name);
}

export const isNamespace = (id: Typed): boolean => groupKind(id) === 'Namespace';

export const isCrd = (id: Typed): boolean => groupKind(id) === 'CustomResourceDefinition.apiextensions.k8s.io';

/** The kind that a CRD defines, as {@link groupKind} spells it. */
export function kindDefinedBy(crd: Record<string, unknown>): string {
  const spec = crd.spec as { group?: string; names?: { kind?: string } } | undefined;
  return `${spec?.names?.kind}.${spec?.group}`;
}
