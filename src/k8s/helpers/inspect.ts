import { hasCode } from '../../errors/index.ts';
import type { DynamicClient, ResourceClient } from '../dynamic/client.ts';
import type { RestMapping } from '../dynamic/discovery.ts';
import type { CallOptions } from '../http/client.ts';
import type { KubeObjectBase, OwnerReference, Stored } from '../objects.ts';

const NAMESPACES: RestMapping = {
  group: '',
  version: 'v1',
  kind: 'Namespace',
  resource: 'namespaces',
  namespaced: false,
};

/** The UID of the `kube-system` namespace. A cluster restored from another's backup has the same one. */
export async function clusterUID(dynamic: DynamicClient, options: CallOptions = {}): Promise<string> {
  return (await dynamic.resource(NAMESPACES).get('kube-system', options)).metadata.uid;
}

/** Whether the object exists, even if it is being deleted. A type that is not served is an error. */
export async function resourceExists(
  resource: ResourceClient<KubeObjectBase>,
  name: string,
  options: CallOptions = {},
): Promise<boolean> {
  return (await resource.find(name, options)) !== undefined;
}

async function allAre(
  present: boolean,
  resource: ResourceClient<KubeObjectBase>,
  names: Iterable<string>,
  options: CallOptions,
): Promise<boolean> {
  for (const name of names) if ((await resourceExists(resource, name, options)) !== present) return false;
  return true;
}

/** Whether every one of the objects exists. */
export function resourcesExist(
  resource: ResourceClient<KubeObjectBase>,
  names: Iterable<string>,
  options: CallOptions = {},
): Promise<boolean> {
  return allAre(true, resource, names, options);
}

/** Whether none of the objects exists. */
export function resourcesNotExist(
  resource: ResourceClient<KubeObjectBase>,
  names: Iterable<string>,
  options: CallOptions = {},
): Promise<boolean> {
  return allAre(false, resource, names, options);
}

/** The topmost controller that could be reached. */
export interface DetectedWorkload {
  object: Stored;
  mapping: RestMapping;
  /** Set when `object` has a controller that could not be followed. */
  unresolved?: { owner: OwnerReference; reason: 'missing' | 'forbidden' | 'replaced' | 'cycle' };
}

/** Follows controllers upwards from an object: from a Pod to its Deployment, say, or to the operator's object above. */
export async function detectWorkload(
  resource: ResourceClient<KubeObjectBase>,
  name: string,
  options: CallOptions = {},
): Promise<DetectedWorkload> {
  let top: DetectedWorkload = {
    object: { ...(await resource.get(name, options)) },
    mapping: await resource.mapping(options),
  };
  for (const seen = new Set<string>(); ;) {
    const { uid, namespace, ownerReferences } = top.object.metadata;
    const owner = ownerReferences?.find(({ controller }) => controller);
    if (!owner) return top;
    if (seen.add(uid).has(owner.uid)) return { ...top, unresolved: { owner, reason: 'cycle' } };
    const owners = resource.dynamic.resource({ apiVersion: owner.apiVersion, kind: owner.kind }, namespace);
    try {
      const object = await owners.get(owner.name, options);
      if (object.metadata.uid !== owner.uid) return { ...top, unresolved: { owner, reason: 'replaced' } };
      top = { object, mapping: await owners.mapping(options) };
    } catch (error) {
      if (!hasCode(error, 'NOT_FOUND', 'FORBIDDEN')) throw error;
      return { ...top, unresolved: { owner, reason: error.code === 'FORBIDDEN' ? 'forbidden' : 'missing' } };
    }
  }
}
