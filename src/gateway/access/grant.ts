import { createHash } from 'node:crypto';
import { ANY, matchesPattern, parsePath } from '../../keys/path.ts';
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

/** A caller's permissions, with their paths parsed. */
export class Grant {
  readonly name: string;
  readonly access: 'read' | 'write';
  readonly paths: readonly string[];
  readonly secrets: boolean;
  readonly expires: Date | undefined;
  /** Whether the grant covers every path. */
  readonly unlimited: boolean;
  /** The mark on this caller's cursors. Grants that see the same have the same mark; the default grant has none. */
  readonly mark: string;
  readonly #patterns: Pattern[];
  readonly #permissions: Permissions;
  readonly #isAnonymous: boolean;

  constructor(permissions: Permissions, isAnonymous = false) {
    const { name, access = 'read', paths = [ANY], secrets = false, expires } = permissions;
    this.#permissions = permissions;
    this.#isAnonymous = isAnonymous;
    this.name = name;
    this.access = access;
    this.secrets = secrets;
    this.expires = expires;
    this.#patterns = paths.map((path) => (path === ANY ? [] : parsePath(path)));
    this.paths = this.#patterns.map((pattern) => pattern.join('/'));
    this.unlimited = this.paths.includes('');
    const visibility = JSON.stringify([this.unlimited || [...new Set(this.paths)].sort(), secrets]);
    const isPlain = isAnonymous && this.unlimited && !secrets;
    this.mark = isPlain ? '' : createHash('sha256').update(visibility).digest('base64url').slice(0, 8);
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
    const covered = this.paths.join(', ') || 'nothing';
    const message = `${this.name} may not use ${path || 'this registry'}. Its permissions cover: ${covered}.`;
    return new RequestError('FORBIDDEN', message, { field: 'path' });
  }
}
