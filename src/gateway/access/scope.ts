import type { Definition } from '../../keys/index.ts';
import { ANY, encodeSegment } from '../../keys/path.ts';
import { parseWorkloadSegment } from '../../kinds/index.ts';
import type { Beginning } from './earlier.ts';

/** A path's escaped segments, any of which may be a wildcard. A pattern stands for everything under it. */
export type Pattern = readonly string[];

/** What a scope needs to know of a collection. */
export type Shape = Pick<Definition, 'root' | 'segments'>;

/** The records that one permission covers. */
export interface Area {
  pattern: Pattern;
  /** Only the records in this namespace, whatever their collection. */
  namespace?: string | undefined;
  /** Only this kind of workload, such as `Job`. Several kinds share the collection `deployment`. */
  workload?: string | undefined;
  /** Only the records of the namespace that began then, and none of an earlier namespace of the same name. */
  beginning?: Beginning | undefined;
}

/** A workload's path is `deployment/NAMESPACE/SERVICE/NAME`, and its kind is told by the name. */
const WORKLOAD_NAME = 3;

/** The pattern of what lies under both patterns. Undefined if they do not overlap. */
export function intersect(a: Pattern, b: Pattern): Pattern | undefined {
  const both: string[] = [];
  for (let index = 0; index < Math.max(a.length, b.length); index++) {
    const [ours = ANY, theirs = ANY] = [a[index], b[index]];
    if (ours !== ANY && theirs !== ANY && ours !== theirs) return undefined;
    both.push(ours === ANY ? theirs : ours);
  }
  return both;
}

/** The pattern of a collection's records, or of those in `namespace`. Undefined if the collection lacks namespaces. */
export function patternOfCollection({ root, segments }: Shape, namespace?: string): Pattern | undefined {
  if (namespace !== undefined && !segments.includes('namespace')) return undefined;
  const own = segments.map((name) => (name === 'namespace' && namespace ? encodeSegment(namespace) : ANY));
  return [...root.split('/'), ...own];
}

/** Whether an area may hold workloads of a kind. */
export function holdsWorkloads({ pattern, workload }: Area, kind: string): boolean {
  return (workload ?? kind) === kind && intersect(pattern, ['deployment']) !== undefined;
}

/** An area as it lies in one collection, with its namespace written into its pattern. */
function placeIn(collection: Shape, area: Area): Area[] {
  const [root = ANY] = area.pattern;
  if (root !== ANY && !collection.root.startsWith(root)) return [];
  const length = collection.root.split('/').length + collection.segments.indexOf('namespace') + 1;
  const whole = patternOfCollection(collection, area.namespace)?.slice(0, length);
  const pattern = whole && intersect(whole, area.pattern);
  return pattern ? [{ ...area, pattern }] : [];
}

/** The kind of workload that a pattern names. Undefined if it leaves the kind open. */
function workloadOf(pattern: Pattern): string | undefined {
  const name = pattern[WORKLOAD_NAME] ?? ANY;
  return name === ANY ? undefined : parseWorkloadSegment(name).kind.kind;
}

/** The areas whose patterns end here, and those that go on, by their next segment. */
interface Branch {
  areas: Area[];
  next: Map<string, Branch>;
}

function treeOf(areas: readonly Area[]): Branch {
  const root: Branch = { areas: [], next: new Map() };
  for (const area of areas) {
    let branch = root;
    for (const segment of area.pattern) {
      if (!branch.next.has(segment)) branch.next.set(segment, { areas: [], next: new Map() });
      branch = branch.next.get(segment)!;
    }
    branch.areas.push(area);
  }
  return root;
}

/** Finds an area that covers the segments. One without a beginning covers more, and is preferred. */
function search(branch: Branch | undefined, segments: Pattern, depth: number): Area | undefined {
  if (!branch) return undefined;
  let found: Area | undefined;
  for (const area of branch.areas) {
    if (area.workload !== undefined && area.workload !== workloadOf(segments)) continue;
    if (!area.beginning) return area;
    found = area;
  }
  const segment = segments[depth];
  if (segment === undefined) return found;
  for (const key of segment === ANY ? [ANY] : [segment, ANY]) {
    const area = search(branch.next.get(key), segments, depth + 1);
    if (area && !area.beginning) return area;
    found ??= area;
  }
  return found;
}

/** Some areas of one registry. RBAC can give a person thousands, so they are searched as a tree. */
export class Scope {
  /** Whether the scope covers every record. */
  readonly isEverything: boolean;
  readonly #given: readonly Area[];
  readonly #collections: () => readonly Shape[];
  #placed: { collections: readonly Shape[]; areas: Area[]; tree: Branch } | undefined;

  /** The collections say where a path has its namespace. A collection that is defined later is covered too. */
  constructor(areas: readonly Area[], collections: () => readonly Shape[]) {
    this.#given = areas;
    this.#collections = collections;
    this.isEverything = areas.some(({ pattern, namespace }) => pattern.length === 0 && namespace === undefined);
  }

  /** The areas, each with its namespace written into its pattern. */
  get areas(): readonly Area[] {
    return this.#place().areas;
  }

  /** An area that covers everything under `path`. A wildcard in `path` is covered only by a wildcard. */
  areaOver(path: string): Area | undefined {
    return search(this.#place().tree, path === '' ? [] : path.split('/'), 0);
  }

  covers(path: string): boolean {
    return this.isEverything || this.areaOver(path) !== undefined;
  }

  /** The patterns under `pattern` in which the scope covers anything. */
  narrow(pattern: Pattern): Pattern[] {
    if (this.covers(pattern.join('/'))) return [pattern];
    const parts = new Map<string, Pattern>();
    for (const area of this.areas) {
      const part = intersect(area.pattern, pattern);
      if (part && (!area.workload || [undefined, area.workload].includes(workloadOf(part))))
        parts.set(part.join('/'), part);
    }
    return [...parts.values()];
  }

  #place(): { areas: Area[]; tree: Branch } {
    const collections = this.#collections();
    if (this.#placed?.collections !== collections) {
      const areas = this.#given.flatMap((area) =>
        area.namespace === undefined ? area : collections.flatMap((collection) => placeIn(collection, area)),
      );
      this.#placed = { collections, areas, tree: treeOf(areas) };
    }
    return this.#placed;
  }
}
