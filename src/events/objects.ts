/** How much something needs attention: from `none`, where there is nothing to judge, over `ok` and `warn` to `bad`. */
export type Level = 'none' | 'ok' | 'warn' | 'bad';

/** How an object is doing. */
export interface ObjectHealth {
  level: Level;
  /** The STATUS that kubectl prints, for the kinds that have one. Empty if there is nothing to say. */
  label: string;
}

/** A field in which two values differ. `before` or `after` is absent if that value lacks the field. */
export interface FieldDifference {
  /** Such as `spec.containers[name=web].image`. Empty when the values differ as wholes. */
  field: string;
  before?: unknown;
  after?: unknown;
}

/** One Kubernetes object, wherever it is filed. */
export interface ObjectName {
  /** Its latest path. For a node, that is the path under `node/info`. */
  key: string;
  /** Such as `Deployment`. */
  kind: string;
  name: string;
  /** Absent for an object that is in no namespace. */
  namespace?: string;
}
