import { type Filter, filter } from '../../keys/index.ts';
import { ANY } from '../../keys/path.ts';
import type { CollectionInfo, Point, Unrecorded } from '../../store/index.ts';
import { invalid } from '../problem.ts';
import type { Grant } from './grant.ts';
import type { Presenter } from './presenter.ts';
import { intersect, type Pattern, patternOfCollection } from './scope.ts';

/** The store tests each record against each path. Past this many, it is spared more by being given the wider path. */
const MOST_PARTS = 500;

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
  /**
   * What an answer must say that it lacks: the store's `parts` that the caller may know of, and what is hidden inside
   * the caller's own paths. `from` is the earliest point that is read. Undefined if there is nothing to say.
   */
  lacking: (parts: readonly Unrecorded[] | undefined, from?: Point) => Unrecorded[] | undefined;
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
    if (parts.length > MOST_PARTS && namespace === undefined) return [pattern];
    const known = parts.filter(exists);
    const inNamespace = (part: Pattern): boolean => collections.some((each) => reaches(part, each, namespace));
    if (parts.length === 0) throw grant.outside(pattern.join('/'));
    // The store's own message would name collections that the grant does not cover.
    if (known.length === 0) throw invalid('path', `No collection has records under ${parts[0]?.join('/')}.`);
    if (namespace !== undefined && !known.some(inNamespace)) throw grant.outside(`the namespace ${namespace}`);
    // A collection that is defined later may have records in the grant's namespaces, if the path can reach it.
    const mayGrow = known.length < parts.length || (grant.hasNamespaces && [undefined, ANY].includes(pattern[0]));
    const selected = namespace === undefined ? known : known.filter(inNamespace);
    return future && mayGrow ? [...selected, pattern] : selected;
  }

  const paths = new Set((grant.unlimited ? patterns : patterns.flatMap(narrow)).map((pattern) => pattern.join('/')));
  return [...paths].map((path) => (namespace === undefined ? path : filter.inNamespace(namespace, path)));
}
