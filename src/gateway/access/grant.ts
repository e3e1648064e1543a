import { createHash } from 'node:crypto';
import { ANY, parsePath } from '../../keys/path.ts';
import type { Permissions } from '../options.ts';
import { RequestError } from '../problem.ts';
import { sinceBeginning } from './earlier.ts';
import { type Area, type Pattern, Scope, type Shape } from './scope.ts';

/** A refusal names at most this many of the paths that a caller may use. */
const MOST_NAMED = 20;

/** Where a caller may do each thing. Seeing secrets and writing count only where the caller may also read. */
export interface Rights {
  read: Area[];
  secrets: Area[];
  put: Area[];
  delete: Area[];
  /** Whether the caller may read all of the gateway's metrics, even without the right to read every record. */
  metrics?: boolean;
}

/** Whose grant it is. */
interface Holder {
  name: string;
  /** The paths and namespaces as a token gives them. Absent if the rights come from RBAC or from rules by group. */
  stated?: { paths: readonly string[]; namespaces: readonly string[] | undefined };
  isAnonymous?: boolean;
}

function patternsOf({ paths = [ANY] }: Pick<Permissions, 'paths'>): Pattern[] {
  return paths.map((path) => (path === ANY ? [] : parsePath(path)));
}

/** The rights that a token or a rule by group states. */
export function rightsOf(permissions: Omit<Permissions, 'name'>): Rights {
  const { access, namespaces = [undefined], secrets } = permissions;
  const read = patternsOf(permissions).flatMap((pattern) => namespaces.map((namespace) => ({ pattern, namespace })));
  const written = access === 'write' ? read : [];
  return { read, secrets: secrets ? read : [], put: written, delete: written };
}

/** Everything that any of these rights permit. */
export function joinRights(all: readonly Rights[]): Rights {
  return {
    read: all.flatMap((rights) => rights.read),
    secrets: all.flatMap((rights) => rights.secrets),
    put: all.flatMap((rights) => rights.put),
    delete: all.flatMap((rights) => rights.delete),
    metrics: all.some((rights) => rights.metrics),
  };
}

/** What one caller may do in one registry. */
export class Grant {
  readonly name: string;
  /** Whether the caller may write anywhere. */
  readonly access: 'read' | 'write';
  /** Whether the grant covers every path. */
  readonly unlimited: boolean;
  /** Whether the grant covers no path. */
  readonly isEmpty: boolean;
  /** Whether the caller may see secret values wherever it may read. {@link seesSecretsOf} tells for one record. */
  readonly secrets: boolean;
  /** Whether the caller may see secret values anywhere. */
  readonly someSecrets: boolean;
  /** Whether the caller may read all of the gateway's metrics. */
  readonly metrics: boolean;
  /** Whether any of its rights are in a namespace, and so reach into collections that are yet to be defined. */
  readonly hasNamespaces: boolean;
  /** A digest that is equal for grants that see the same. */
  readonly visibility: string;
  /** The mark on this caller's cursors. Grants that see the same have the same mark; the default grant has none. */
  readonly mark: string;
  readonly #holder: Holder;
  readonly #rights: Rights;
  readonly #collections: () => readonly Shape[];
  readonly #scopes: Record<'read' | 'secrets' | 'put' | 'delete', Scope>;
  #withoutSecrets: Grant | undefined;

  /** The grant of a token, or of what `authenticate` returned. */
  static of(permissions: Permissions, collections: () => readonly Shape[], isAnonymous = false): Grant {
    const { name, namespaces } = permissions;
    const paths = patternsOf(permissions).map((pattern) => pattern.join('/'));
    const rights = { ...rightsOf(permissions), metrics: paths.length === 0 };
    return new Grant({ name, stated: { paths, namespaces }, isAnonymous }, rights, collections);
  }

  constructor(holder: Holder, rights: Rights, collections: () => readonly Shape[]) {
    const scope = (areas: Area[]): Scope => new Scope(areas, collections);
    const [read, secrets] = [scope(rights.read), scope(rights.secrets)];
    this.#holder = holder;
    this.#rights = rights;
    this.#collections = collections;
    this.#scopes = { read, secrets, put: scope(rights.put), delete: scope(rights.delete) };
    this.name = holder.name;
    this.access = rights.put.length + rights.delete.length > 0 ? 'write' : 'read';
    this.unlimited = read.isEverything;
    this.isEmpty = rights.read.length === 0;
    this.someSecrets = rights.secrets.length > 0;
    this.secrets = this.someSecrets && (secrets.isEverything || holder.stated !== undefined);
    this.metrics = this.unlimited || rights.metrics === true;
    this.hasNamespaces = rights.read.some(({ namespace }) => namespace !== undefined);
    this.visibility = createHash('sha256').update(JSON.stringify(this.#seen())).digest('base64url');
    this.mark = holder.isAnonymous && this.unlimited && !this.secrets ? '' : this.visibility.slice(0, 8);
  }

  /** The paths under which the caller may read anything. A token's paths are further narrowed by its `namespaces`. */
  get paths(): readonly string[] {
    return this.#holder.stated?.paths ?? this.coveredUnder('');
  }

  get namespaces(): readonly string[] | undefined {
    return this.#holder.stated?.namespaces;
  }

  /** The areas in which the caller may read. */
  get areas(): readonly Area[] {
    return this.#scopes.read.areas;
  }

  withoutSecrets(): Grant {
    if (!this.someSecrets) return this;
    return (this.#withoutSecrets ??= new Grant(this.#holder, { ...this.#rights, secrets: [] }, this.#collections));
  }

  /**
   * Whether everything under `path` is covered. A wildcard in `path` is covered only by a wildcard. With `time`, in
   * milliseconds since 1970, the path must not have belonged to an earlier namespace then.
   */
  allows(path: string, time?: number): boolean {
    return this.#scopes.read.covers(path) && !this.#areaThatBeganAfter(path, time);
  }

  /** Whether the caller may see the secret values and credentials in a record. `from` is as for {@link readablePart}. */
  seesSecretsOf(record: { key: string }, from?: number): boolean {
    if (this.secrets || !this.someSecrets) return this.secrets;
    const area = this.#scopes.secrets.areaOver(record.key);
    return area !== undefined && (!area.beginning || sinceBeginning(record, area.beginning, from) === record);
  }

  /** Whether the caller may write secret values at a path, if it may write there at all. */
  mayWriteSecrets(path: string): boolean {
    return this.#scopes.secrets.covers(path);
  }

  mayWrite(verb: 'put' | 'delete', path: string): boolean {
    return this.#scopes[verb].covers(path);
  }

  /**
   * The part of an entry, a change or a difference that the caller may read. Undefined if there is none. For a
   * difference, `from` is the revision of its older side.
   */
  readablePart<T extends { key: string }>(record: T, from?: number): T | undefined {
    if (this.unlimited) return record;
    const area = this.#scopes.read.areaOver(record.key);
    return area?.beginning ? sinceBeginning(record, area.beginning, from) : area && record;
  }

  /** The patterns under `pattern` in which the caller may read anything. */
  narrow(pattern: Pattern): Pattern[] {
    return this.#scopes.read.narrow(pattern);
  }

  /** As {@link narrow}, with paths. A path that belonged to an earlier namespace at `time` loses its record's name. */
  coveredUnder(path: string, time?: number): string[] {
    const area = this.#areaThatBeganAfter(path, time);
    return (area ? [area.pattern] : this.narrow(path === '' ? [] : path.split('/'))).map((part) => part.join('/'));
  }

  /** The refusal of a path that is not covered. */
  outside(path: string): RequestError {
    const { paths: all, namespaces } = this;
    const more = all.length > MOST_NAMED ? ` and ${all.length - MOST_NAMED} more` : '';
    const paths = all.includes('') ? 'everything' : all.slice(0, MOST_NAMED).join(', ') + more || 'nothing';
    const covered = namespaces ? `${paths} in the namespaces ${namespaces.join(', ')}` : paths;
    const message = `${this.name} may not use ${path || 'this registry'}. Its permissions cover: ${covered}.`;
    return new RequestError('FORBIDDEN', message, { field: 'path' });
  }

  #areaThatBeganAfter(path: string, time: number | undefined): Area | undefined {
    const area = time === undefined ? undefined : this.#scopes.read.areaOver(path);
    return area?.beginning && area.beginning.rev > 0 && time! < area.beginning.time ? area : undefined;
  }

  /** What the caller sees, in a form that is the same on every replica. */
  #seen(): unknown[] {
    const { stated } = this.#holder;
    const sorted = (texts: readonly string[]): string[] => [...new Set(texts)].sort();
    const described = (areas: Area[]): string[] => sorted(areas.map((area) => JSON.stringify(area)));
    if (!stated)
      return [this.unlimited || described(this.#rights.read), this.secrets || described(this.#rights.secrets), 'areas'];
    const limits = stated.namespaces ? [stated.namespaces.toSorted()] : [];
    return [this.unlimited || sorted(stated.paths), this.secrets, ...limits];
  }
}
