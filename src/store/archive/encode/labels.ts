import { decodeSegment } from '../../../keys/path.ts';
import type { RecordLabels, RegistryFacts } from './rules.ts';

/** An outside edit may have put anything in its path. */
function nameIn(segment: string | undefined): string | undefined {
  try {
    return segment && decodeSegment(segment);
  } catch {
    return segment;
  }
}

/** What a row says about a record. It follows from the path, except what `ofBuiltIn` says of a built-in record. */
export function labelsOfRecord(
  path: string,
  collection: RegistryFacts['collections'][number] | undefined,
  ofBuiltIn: () => RecordLabels,
): RecordLabels {
  const { root = path.split('/', 1)[0]!, segments = [], isBuiltIn = false } = collection ?? {};
  const parts = path.slice(root.length + 1).split('/');
  const fromPath = { kind: root, namespace: nameIn(parts[segments.indexOf('namespace')]), name: nameIn(parts.at(-1)) };
  return isBuiltIn ? { ...fromPath, ...ofBuiltIn() } : fromPath;
}
