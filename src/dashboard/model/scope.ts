import type { CollectionInfo, Selection } from '../../client/index.ts';
import { ANY, decodeSegment, nameOf } from '../../keys/path.ts';
import { parseWorkloadSegment } from '../../kinds/index.ts';
import type { Route } from '../state/route.ts';

/** The collections that the tree is made of, from its root to its leaves. */
export const TREE_KINDS = ['namespace', 'service', 'deployment', 'pod'];

/** The root of the collection that the table shows. */
export function shownRoot(route: Route, collections: readonly CollectionInfo[]): string {
  return route.kind ?? (collections.find(({ root }) => root === 'pod') ?? collections[0])?.root ?? 'pod';
}

/** The escaped segments of the route's scope. */
export function scopeSegments(route: Route): string[] {
  return route.scope?.split('/').slice(0, 3) ?? [];
}

/** A segment as people read it. */
export function readable(segment: string): string {
  try {
    return decodeSegment(segment);
  } catch {
    return segment;
  }
}

/** The leading segments of a scope that apply to a collection. */
export function scopeWithin({ root, segments }: CollectionInfo, scope: readonly string[]): string[] {
  if (TREE_KINDS.includes(root)) return scope.slice(0, segments.length);
  return scope.slice(0, segments.includes('namespace') ? 1 : 0);
}

/** The path of a collection's records within a scope. */
export function pathWithin(collection: CollectionInfo, scope: readonly string[]): string {
  const fixed = scopeWithin(collection, scope);
  const before = fixed.length === 0 ? 0 : collection.segments.indexOf('namespace');
  return [collection.root, ...Array<string>(before).fill(ANY), ...fixed].join('/');
}

/** What the chart and the list of changes cover: a tree node with its contents, or another collection. */
export function changesCovered(
  kind: string,
  scope: readonly string[],
  collections: readonly CollectionInfo[],
): Selection {
  const shown = collections.find(({ root }) => root === kind);
  if (!TREE_KINDS.includes(kind)) return shown ? pathWithin(shown, scope) : kind;
  if (scope[0] === undefined) return '';
  if (scope.length === 1) return { path: '', namespace: readable(scope[0]) };
  const kinds = TREE_KINDS.slice(scope.length - 1).filter((root) => collections.some((each) => each.root === root));
  return kinds.map((root) => [root, ...scope].join('/'));
}

/** A record's collection and its own name. Workloads share one collection, so a workload is called by its kind. */
export function describeKey(key: string, collections: readonly CollectionInfo[]): { kind: string; name: string } {
  if (key.startsWith('deployment/')) {
    const workload = parseWorkloadSegment(nameOf(key));
    return { kind: workload.kind.kind.toLowerCase(), name: workload.name };
  }
  const kind = collections.find(({ root }) => key.startsWith(`${root}/`))?.root ?? key.slice(0, key.indexOf('/'));
  return { kind, name: nameOf(key) };
}
