/** A part of a selection that no mirror recorded. An empty answer says nothing about it. */
export interface Unrecorded {
  /** Such as `pod/shop` or `resource/Lease.coordination.k8s.io`. */
  path: string;
  /** The kind as kubectl names it, such as `jobs.batch`. Absent if no mirror has heard of it. */
  kind?: string;
  /** When recording stopped, in RFC 3339, UTC. Absent if it had never begun. */
  from?: string;
  /** When recording began. Absent if it still has not, or if that time is not known. */
  to?: string;
  reason: string;
  /** Other parts of the selection were recorded at that time, so the answer is incomplete rather than unknown. */
  partial?: true;
  /** Only from a gateway: this part may have been recorded, but the caller may not see it. */
  forbidden?: true;
}

/** A column that a CustomResourceDefinition gives its objects. */
export interface PrinterColumn {
  name: string;
  type: string;
  jsonPath: string;
  /** kubectl shows it only with `-o wide`. */
  wide?: true;
}

/** A Kubernetes kind that a mirror has met. Its names are spelt as the API server's discovery has them. */
export interface KindInfo {
  kind: string;
  /** Empty for the core group. */
  group: string;
  version: string;
  /** The plural name. */
  resource: string;
  singular?: string | undefined;
  shortNames?: string[] | undefined;
  namespaced: boolean;
  /** The path that its objects lie under, such as `pod` or `resource/Role.rbac.authorization.k8s.io`. */
  path: string;
  columns?: PrinterColumn[] | undefined;
  /** The cluster no longer serves the kind. */
  gone?: true | undefined;
}

/** A kind, and whether the mirror records it. */
export interface KindStatus extends KindInfo {
  /** The name that kubectl prints, such as `pods` or `roles.rbac.authorization.k8s.io`. */
  name: string;
  /** Why the kind is recorded in no namespace. Absent while it is recorded. */
  unrecorded?: string | undefined;
}

/** A namespace that the cluster did not have at the moment that was asked about. */
export interface MissingNamespace {
  name: string;
  /** When it was deleted. Absent if the history up to that moment has no trace of it. */
  deleted?: string;
}

/** A registry's mirror. A gateway gives more than `hasRun` only to a caller who may read every path. */
export interface MirrorSummary {
  /** Whether a mirror has ever run on this prefix. */
  hasRun: boolean;
  /** The actor of the replica that leads. Absent while none runs. */
  leader?: string | undefined;
  /** The namespaces that it records. Empty for all of them. */
  namespaces?: string[] | undefined;
  /** The label selector of the objects that it records. Empty for all of them. */
  labels?: string | undefined;
  /** The objects that it cannot store, and why. */
  problems?: { key: string; message: string }[] | undefined;
}
