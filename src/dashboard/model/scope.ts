import type { CollectionInfo, KindStatus, PrinterColumn, Selection } from '../../client/index.ts';
import { ANY, decodeSegment, nameOf, NONE } from '../../keys/path.ts';
import { EVENTS, isEventPath, parseWorkloadSegment, tableOf } from '../../kinds/index.ts';
import type { Route } from '../state/route.ts';

/** The collections that the tree is made of, from its root to its leaves. */
export const TREE_KINDS = ['namespace', 'service', 'deployment', 'pod'];

/** The root of the collection that the table shows. */
export function shownRoot(route: Route, collections: readonly CollectionInfo[]): string {
  return route.kind ?? (collections.find(({ root }) => root === 'pod') ?? collections[0])?.root ?? 'pod';
}

/** What a table shows: a collection, or one kind under `resource`. */
export interface Table extends CollectionInfo {
  /** For a kind: false if its objects are in no namespace, and the columns that its definition gives it. */
  namespaced?: boolean;
  printer?: readonly PrinterColumn[] | undefined;
}

/** The table with this root. A kind that the mirror has not met has one too, which says that it is not recorded. */
export function tableNamed(
  root: string,
  collections: readonly CollectionInfo[],
  kinds: readonly KindStatus[] = [],
): Table | undefined {
  const parent = /^resource\/[^/]+$/.test(root) && collections.find((each) => each.root === 'resource');
  if (!parent) return collections.find((each) => each.root === root);
  const { namespaced = true, columns } = kinds.find(({ path }) => path === root) ?? {};
  return { ...parent, root, segments: ['namespace', 'name'], namespaced, printer: columns };
}

/** Kubernetes Events would crowd out the changes, so only a subject that consists of them includes them. */
export function leftOutOf(subject: Selection): string[] | undefined {
  return typeof subject === 'string' && isEventPath(subject) ? undefined : [EVENTS];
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
export function scopeWithin({ root, segments, namespaced = true }: Table, scope: readonly string[]): string[] {
  if (TREE_KINDS.includes(root)) return scope.slice(0, segments.length);
  return scope.slice(0, namespaced && segments.includes('namespace') ? 1 : 0);
}

/** The path of a collection's records within a scope. */
export function pathWithin(collection: Table, scope: readonly string[]): string {
  const fixed = scopeWithin(collection, scope);
  const before = fixed.length === 0 ? 0 : collection.segments.indexOf('namespace');
  return [collection.root, ...Array<string>(before).fill(ANY), ...fixed].join('/');
}

/** What the chart and the list of changes cover: a tree node with its contents, or another collection. */
export function changesCovered(
  kind: string,
  shown: Table | undefined,
  scope: readonly string[],
  collections: readonly CollectionInfo[],
): Selection {
  if (!TREE_KINDS.includes(kind)) return shown ? pathWithin(shown, scope) : kind;
  if (scope[0] === undefined) return '';
  if (scope.length === 1) return { path: '', namespace: readable(scope[0]) };
  const kinds = TREE_KINDS.slice(scope.length - 1).filter((root) => collections.some((each) => each.root === root));
  // A workload's changes include those from when it was filed under another Service.
  const place = scope.length === 3 && scope[2] !== NONE ? scope.with(1, ANY) : scope;
  return kinds.map((root) => [root, ...place].join('/'));
}

/** A record's collection and its own name. Workloads share one collection, so a workload is called by its kind. */
export function describeKey(key: string, collections: readonly CollectionInfo[]): { kind: string; name: string } {
  if (key.startsWith('deployment/')) {
    const workload = parseWorkloadSegment(nameOf(key));
    return { kind: workload.kind.kind.toLowerCase(), name: workload.name };
  }
  if (key.startsWith('resource/'))
    return { kind: readable(key.split(/[/.]/)[1] ?? '').toLowerCase(), name: nameOf(key) };
  const kind = collections.find(({ root }) => key.startsWith(`${root}/`))?.root ?? key.slice(0, key.indexOf('/'));
  return { kind, name: nameOf(key) };
}

/** A Kubernetes object, as Events refer to it. */
export interface ObjectName {
  kind: KindStatus;
  /** Escaped. Undefined for an object that is in no namespace. */
  namespace: string | undefined;
  name: string;
}

/** The object that a record holds. Undefined for other records, and where Events are not recorded or not visible. */
export function objectAt(key: string, kinds: readonly KindStatus[]): ObjectName | undefined {
  const workload = key.startsWith('deployment/') ? parseWorkloadSegment(nameOf(key)) : undefined;
  const table = tableOf(key.replace(/^node\/status\//, 'node/info/'));
  const kind = kinds.find((each) => each.path === table && (!workload || each.kind === workload.kind.kind));
  if (!kind || table === EVENTS || !kinds.some(({ path }) => path === EVENTS)) return undefined;
  const namespace = kind.namespaced ? key.slice(table.length + 1).split('/')[0] : undefined;
  return { kind, namespace, name: workload?.name ?? nameOf(key) };
}
