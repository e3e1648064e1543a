import { type Filter, filter } from '../../keys/index.ts';
import { ANY, encodeSegment } from '../../keys/path.ts';
import type { CollectionInfo } from '../../store/index.ts';
import { invalid } from '../problem.ts';
import { type Grant, intersect, type Pattern } from './grant.ts';
import type { Presenter } from './presenter.ts';

/** A selection as a request gives it. */
interface Requested {
  patterns: Pattern[];
  namespace?: string;
}

/** What a request may read, and how it is to be shown. */
export interface PermittedRead {
  selection: (Filter | string)[];
  presenter: Presenter;
  /** Whether the selection could hold records under this path. */
  touches: (path: string) => boolean;
}

/** The pattern of a collection's records, or of those in `namespace`. Undefined if the collection lacks namespaces. */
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
 * Narrows a selection to what a grant covers, and refuses it if one of its paths is wholly outside the grant. This only
 * spares the store work: the presenter is what hides each record from callers who may not see it.
 *
 * A grant may name a collection that does not exist yet, which the store cannot select. With `future`, the wider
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
