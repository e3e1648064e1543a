import { isMap, isNode, isScalar, isSeq, parseDocument } from 'yaml';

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

/**
 * How many lines of a document's text lie before a field, or before as much of its path as is there. This parses the
 * text again, with positions and slowly, so it is for errors only.
 */
export function linesBefore(text: string, path: FieldPath): number {
  let node: unknown = parseDocument(text, { schema: 'failsafe', uniqueKeys: false }).contents;
  let marker = node;
  for (const step of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
    const item = isSeq(node) && typeof step === 'number' ? node.items[step] : undefined;
    if (!pair && !item) break;
    marker = pair?.key ?? item;
    node = pair?.value ?? item;
  }
  return countLines(text.slice(0, isNode(marker) ? (marker.range?.[0] ?? 0) : 0));
}

/** How many line ends `text` has. */
export function countLines(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at !== -1; at = text.indexOf('\n', at + 1)) count++;
  return count;
}
