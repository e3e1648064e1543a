/** The way from a document's root to one of its values. */
export type FieldPath = readonly (string | number)[];

/** `.name`, `[0]`, or `["a.b/c"]`. */
export function formatStep(step: string | number): string {
  return /^[A-Za-z_][\w-]*$/.test(`${step}`) ? `.${step}` : `[${JSON.stringify(step)}]`;
}

/** `spec.ports[0].port`, or `metadata.labels["app.kubernetes.io/name"]`. */
export function formatPath(path: FieldPath): string {
  return path.map(formatStep).join('').replace(/^\./, '');
}

/** Whether a value is a JSON object, and not a list. */
export function isFields(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
