/** A link from an object to the one that owns it. */
export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

/** An object's metadata as it is on the wire: times are strings. */
export interface ObjectMeta {
  name?: string;
  generateName?: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: OwnerReference[];
  finalizers?: string[];
  managedFields?: ManagedFieldsEntry[];
}

/** The fields that one manager has set. */
export interface ManagedFieldsEntry {
  manager?: string;
  operation?: string;
  subresource?: string;
  time?: string;
  fieldsV1?: Record<string, unknown>;
}

/** What every Kubernetes object has. Extend it to type a kind; {@link KubeObject} leaves the rest untyped. */
export interface KubeObjectBase {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
}

/** Any Kubernetes object, as plain wire JSON. */
export interface KubeObject extends KubeObjectBase {
  [field: string]: unknown;
}

/** An object that came from the server, and so has an identity. */
export type Stored<T extends KubeObjectBase = KubeObject> = T & {
  metadata: { name: string; uid: string; resourceVersion: string };
};

/** An entry of `status.conditions`. */
export interface StatusCondition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  observedGeneration?: number;
  lastUpdateTime?: string;
}

/** A kind at one version. The core group is `''`. */
export interface GroupVersionKind {
  group: string;
  version: string;
  kind: string;
}

/** A resource, by its plural name, at one version. The core group is `''`. */
export interface GroupVersionResource {
  group: string;
  version: string;
  resource: string;
}

/** What the name of a namespace must match. */
export const NAMESPACE_NAME = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

/** `apps/v1`, or `v1` for the core group. */
export function apiVersionOf({ group, version }: { group: string; version: string }): string {
  return group ? `${group}/${version}` : version;
}

/** The inverse of {@link apiVersionOf}. */
export function parseApiVersion(apiVersion: string): { group: string; version: string } {
  const slash = apiVersion.indexOf('/');
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

/** `Deployment.apps`, or `Service` in the core group. An object stays the same one across API versions. */
export function groupKind({ apiVersion, kind }: Pick<KubeObjectBase, 'apiVersion' | 'kind'>): string {
  const { group } = parseApiVersion(apiVersion);
  return group ? `${kind}.${group}` : kind;
}

/** `Deployment shop/web`, for messages. */
export function describeObject(kind: string, { namespace, name }: Pick<ObjectMeta, 'name' | 'namespace'>): string {
  return `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}
