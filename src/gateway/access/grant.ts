import { createHash } from 'node:crypto';
import type { Definition } from '../../keys/index.ts';
import { ANY, encodeSegment, matchesPattern, parsePath } from '../../keys/path.ts';
import type { Permissions } from '../options.ts';
import { RequestError } from '../problem.ts';

/** A path's escaped segments, any of which may be a wildcard. A pattern stands for everything under it. */
export type Pattern = readonly string[];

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

type Shape = Pick<Definition, 'root' | 'segments'>;

/** The pattern of a collection's records, or of those in `namespace`. Undefined if the collection lacks namespaces. */
export function patternOfCollection({ root, segments }: Shape, namespace?: string): Pattern | undefined {
  if (namespace !== undefined && !segments.includes('namespace')) return undefined;
  const own = segments.map((name) => (name === 'namespace' && namespace ? encodeSegment(namespace) : ANY));
  return [...root.split('/'), ...own];
}

/** The pattern of everything that a collection holds in a namespace. It ends with the namespace. */
function namespaceIn(collection: Shape, namespace: string): Pattern | undefined {
  const length = collection.root.split('/').length + collection.segments.indexOf('namespace') + 1;
  return patternOfCollection(collection, namespace)?.slice(0, length);
}

/** A caller's permissions, with their paths parsed. */
export class Grant {
  readonly name: string;
  readonly access: 'read' | 'write';
  readonly paths: readonly string[];
  readonly namespaces: readonly string[] | undefined;
  readonly secrets: boolean;
  readonly expires: Date | undefined;
  /** Whether the grant covers every path. */
  readonly unlimited: boolean;
  /** The mark on this caller's cursors. Grants that see the same have the same mark; the default grant has none. */
  readonly mark: string;
  readonly #paths: Pattern[];
  readonly #collections: () => readonly Shape[];
  /** The covered patterns of a grant with namespaces, and the collections that they were worked out for. */
  #narrowed: { collections: readonly Shape[]; patterns: Pattern[] } | undefined;
  readonly #permissions: Permissions;
  readonly #isAnonymous: boolean;

  constructor(permissions: Permissions, isAnonymous = false, collections = (): readonly Shape[] => []) {
    const { name, access = 'read', paths = [ANY], namespaces, secrets = false, expires } = permissions;
    this.#permissions = permissions;
    this.#isAnonymous = isAnonymous;
    this.name = name;
    this.access = access;
    this.secrets = secrets;
    this.expires = expires;
    this.namespaces = namespaces;
    this.#collections = collections;
    this.#paths = paths.map((path) => (path === ANY ? [] : parsePath(path)));
    this.paths = this.#paths.map((pattern) => pattern.join('/'));
    this.unlimited = this.paths.includes('') && !namespaces;
    const limits = namespaces ? [namespaces.toSorted()] : [];
    const visibility = JSON.stringify([this.unlimited || [...new Set(this.paths)].sort(), secrets, ...limits]);
    const isPlain = isAnonymous && this.unlimited && !secrets;
    this.mark = isPlain ? '' : createHash('sha256').update(visibility).digest('base64url').slice(0, 8);
  }

  get #patterns(): Pattern[] {
    const { namespaces } = this;
    if (!namespaces) return this.#paths;
    const collections = this.#collections();
    if (this.#narrowed?.collections !== collections) {
      const parts = collections.flatMap((collection) =>
        namespaces.map((namespace) => namespaceIn(collection, namespace)),
      );
      const patterns = parts.flatMap((part) => this.#paths.map((path) => part && intersect(part, path)));
      this.#narrowed = { collections, patterns: patterns.filter((pattern) => pattern !== undefined) };
    }
    return this.#narrowed.patterns;
  }

  /** The grant in one registry, whose collections say where a path has its namespace. Until then, namespaces cover nothing. */
  within(collections: () => readonly Shape[]): Grant {
    return this.namespaces ? new Grant(this.#permissions, this.#isAnonymous, collections) : this;
  }

  withoutSecrets(): Grant {
    return this.secrets ? new Grant({ ...this.#permissions, secrets: false }, this.#isAnonymous) : this;
  }

  allowsCluster(name: string): boolean {
    return this.#permissions.clusters?.includes(name) ?? true;
  }

  /** Whether everything under `path` is covered. A wildcard in `path` is covered only by a wildcard. */
  allows(path: string): boolean {
    return this.unlimited || this.#patterns.some((pattern) => matchesPattern(pattern, path));
  }

  /** The covered parts of what lies under `pattern`. */
  narrow(pattern: Pattern): Pattern[] {
    if (this.allows(pattern.join('/'))) return [pattern];
    return this.#patterns.map((own) => intersect(own, pattern)).filter((part) => part !== undefined);
  }

  /** The paths of the covered parts of what lies under `path`. */
  coveredUnder(path: string): string[] {
    return this.narrow(path === '' ? [] : path.split('/')).map((part) => part.join('/'));
  }

  /** The refusal of a path that is not covered. */
  outside(path: string): RequestError {
    const paths = this.paths.includes('') ? 'everything' : this.paths.join(', ') || 'nothing';
    const covered = this.namespaces ? `${paths} in the namespaces ${this.namespaces.join(', ')}` : paths;
    const message = `${this.name} may not use ${path || 'this registry'}. Its permissions cover: ${covered}.`;
    return new RequestError('FORBIDDEN', message, { field: 'path' });
  }
}
