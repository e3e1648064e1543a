import { isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from 'yaml';

// Two YAML libraries read manifests. js-yaml gives the values, in a fraction of the time that yaml takes, but keeps no
// positions. yaml keeps them, so it reads a document again when a fault needs its line.

/** In a longer document, finding a field would take more memory than its line is worth. */
const LONGEST_LOCATED = 8 * 2 ** 20;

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
 * Gives the line of a field in a document's text, from 1, or of as much of its path as is there. The first call parses
 * the text again, with positions and slowly, so this is for errors only.
 */
export function lineFinder(text: string): (path: FieldPath) => number {
  const lineCounter = new LineCounter();
  let root: unknown;
  return (path) => {
    if (text.length > LONGEST_LOCATED) return 1;
    root ??= parseDocument(text, { schema: 'failsafe', uniqueKeys: false, prettyErrors: false, lineCounter }).contents;
    let node = root;
    let marker = node;
    for (const step of path) {
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
      const item = isSeq(node) && typeof step === 'number' ? node.items[step] : undefined;
      if (!pair && !item) break;
      marker = pair?.key ?? item;
      node = pair?.value ?? item;
    }
    return isNode(marker) && marker.range ? lineCounter.linePos(marker.range[0]).line : 1;
  };
}

/** How many line ends `text` has. */
export function countLines(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at !== -1; at = text.indexOf('\n', at + 1)) count++;
  return count;
}
