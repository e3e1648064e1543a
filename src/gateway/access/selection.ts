import { type Filter, filter } from '../../keys/index.ts';
import { ANY, encodeSegment } from '../../keys/path.ts';
import type { CollectionInfo } from '../../store/catalog/catalog.ts';
import { invalid } from '../problem.ts';
import { type Grant, intersect, type Pattern } from './grant.ts';

/** A selection as a request gives it. */
export interface Requested {
  patterns: Pattern[];
  namespace?: string;
}

/** The pattern of a collection's records, or of those in one namespace. Undefined if it has no namespaces. */
function patternOfCollection({ root, segments }: CollectionInfo, namespace?: string): Pattern | undefined {
  if (namespace !== undefined && !segments.includes('namespace')) return undefined;
  const own = segments.map((name) => (name === 'namespace' && namespace ? encodeSegment(namespace) : ANY));
  return [...root.split('/'), ...own];
}

/** Whether a pattern could name records of a collection. */
export function reaches(pattern: Pattern, collection: CollectionInfo, namespace?: string): boolean {
  const own = patternOfCollection(collection, namespace);
  return own !== undefined && pattern.length <= own.length && intersect(pattern, own) !== undefined;
}

/**
 * Narrows a selection to what a grant covers, and refuses it if a part is wholly outside. This spares the store
 * work, but it is the presenter that keeps each record from those who may not see it.
 *
 * A grant may name a collection that has yet to be written, which the store cannot select. With `future`, the wider
 * requested path then stays in the selection, so that a stream does not miss the collection's first records.
 */
export function permittedSelection(
  grant: Grant,
  collections: readonly CollectionInfo[],
  { patterns, namespace }: Requested,
  future = false,
): (Filter | string)[] {
  const exists = (pattern: Pattern): boolean => collections.some((each) => reaches(pattern, each));

  function narrow(pattern: Pattern): Pattern[] {
    const parts = grant.narrow(pattern);
    const known = parts.filter(exists);
    const inNamespace = (part: Pattern): boolean => collections.some((each) => reaches(part, each, namespace));
    if (parts.length === 0) throw grant.outside(pattern.join('/'));
    // The store's own message would name collections that the grant does not cover.
    if (known.length === 0) throw invalid('path', `No collection has records under ${parts[0]?.join('/')}.`);
    if (namespace !== undefined && !known.some(inNamespace)) throw grant.outside(`the namespace ${namespace}`);
    return future && known.length < parts.length ? [...known, pattern] : known;
  }

  const paths = new Set((grant.unlimited ? patterns : patterns.flatMap(narrow)).map((pattern) => pattern.join('/')));
  return [...paths].map((path) => (namespace === undefined ? path : filter.inNamespace(namespace, path)));
}
