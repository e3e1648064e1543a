/** The field names and list indexes that lead from a document's root to one of its values. */
export type FieldPath = readonly (string | number)[];

/** `.name`, `[0]`, or `["a.b/c"]`. */
export function formatStep(step: string | number): string {
  return /^[A-Za-z_][\w-]*$/.test(`${step}`) ? `.${step}` : `[${JSON.stringify(step)}]`;
}

/** `spec.ports[0].port`, or `metadata.labels["app.kubernetes.io/name"]`. */
export function formatPath(path: FieldPath): string {
  return path.map(formatStep).join('').replace(/^\./, '');
}

/** A JSON object. */
export type Fields = Record<string, unknown>;

/** Whether a value is a JSON object, and not a list. */
export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The part of a value at a dotted path, if there is one. */
export function fieldAt(value: unknown, path: string): unknown {
  return path.split('.').reduce((inner, name) => (inner as Fields | null)?.[name], value);
}
