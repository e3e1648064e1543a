import { AnnalsError } from '../../errors/index.ts';
import { patternOf } from '../../keys/collection.ts';
import { type Definition, encodeSegment, type Filter, type Selection } from '../../keys/index.ts';
import { filingStartOf } from '../../keys/moves.ts';
import { ANY, matchesPattern, parsePath } from '../../keys/path.ts';
import type { Catalog } from './catalog/catalog.ts';
import { type Range, under } from './etcd/types.ts';
import type { Layout } from './layout.ts';
import type { ScanOptions } from './options.ts';

interface SelectionPart {
  /** Escaped segments. */
  pattern: string[];
  /** The caller's definition of the collection, if the selection came with one. */
  definition: Definition | undefined;
  /** The namespace that the part is limited to, escaped. */
  namespace: string | undefined;
  /** The path, if the part is one record. A key that an outside edit has put under that path does not belong to it. */
  only: string | undefined;
}

/** How a selection sees one path. */
export interface PathMatch {
  definition: Definition;
  aliases: boolean;
}

function lengthOf({ root, segments }: Definition): number {
  return root.split('/').length + segments.length;
}

/** The pattern's segments before its first wildcard. */
function fixedStart(pattern: readonly string[]): string[] {
  return pattern.includes(ANY) ? pattern.slice(0, pattern.indexOf(ANY)) : [...pattern];
}

/** A part's pattern within one collection, at full length. Undefined if they have no path in common. */
function narrow({ pattern, namespace }: SelectionPart, definition: Definition): string[] | undefined {
  const ownSegments = definition.segments.map((name) => (name === 'namespace' && namespace) || ANY);
  const own = [...definition.root.split('/'), ...ownSegments];
  if (pattern.length > own.length || (namespace && !definition.segments.includes('namespace'))) return undefined;
  const fits = pattern.every((segment, index) => segment === ANY || [ANY, segment].includes(own[index]!));
  return fits ? own.map((segment, index) => (segment === ANY ? (pattern[index] ?? ANY) : segment)) : undefined;
}

/** A part that could hold both a record and its alias leaves the alias out, so that each object appears once. */
function showsAliases({ pattern, only }: SelectionPart, definition: Definition): boolean {
  return definition.filedBy ? (pattern[filingStartOf(definition)] ?? ANY) !== ANY : only !== undefined;
}

/** A selection, checked against the catalog: which etcd ranges hold it, and which paths belong to it. */
export class Selector {
  readonly #parts: SelectionPart[];
  readonly #catalog: Catalog;
  readonly #layout: Layout;
  readonly #aliases: boolean | undefined;

  /** The option `aliases` overrides the rule of {@link showsAliases}. */
  static async of(
    catalog: Catalog,
    selection: Selection,
    { aliases, signal }: Pick<ScanOptions, 'aliases' | 'signal'> = {},
  ): Promise<Selector> {
    const parts: SelectionPart[] = [];
    for (const item of [selection].flat()) {
      const given: Partial<Filter> | undefined = typeof item === 'string' ? { path: item } : item;
      if (typeof given?.path !== 'string') {
        throw new AnnalsError('INVALID', 'A selection is a key, a filter, a collection, a path, or an array of these.');
      }
      const { path, definition, namespace } = given;
      const pattern = parsePath(path);
      const reached = definition ? [definition] : await catalog.reachedBy(pattern, signal);
      if (reached.every((candidate) => pattern.length > lengthOf(candidate))) {
        throw new AnnalsError(
          'INVALID',
          `The path ${path} has too many segments: its keys are ${patternOf(reached[0]!)}.`,
        );
      }
      const isOne = !pattern.includes(ANY) && pattern.length === lengthOf(reached[0]!);
      const only = isOne ? pattern.join('/') : undefined;
      parts.push({ pattern, definition, namespace: namespace && encodeSegment(namespace), only });
    }
    if (parts.length === 0)
      throw new AnnalsError('INVALID', 'The selection is an empty array. Name at least one path.');
    return new Selector(parts, catalog, aliases);
  }

  private constructor(parts: SelectionPart[], catalog: Catalog, aliases: boolean | undefined) {
    this.#parts = parts;
    this.#catalog = catalog;
    this.#layout = catalog.layout;
    this.#aliases = aliases;
  }

  /** A selector of other paths, which reads them through the same definition and leaves out aliases. */
  at(paths: readonly string[]): Selector {
    const parts = paths.map((path) => ({ ...this.#parts[0]!, pattern: path.split('/'), only: path }));
    return new Selector(parts, this.#catalog, false);
  }

  /** A text that is equal for selectors that see every record alike. */
  get identity(): string {
    const parts = this.#parts.map(({ pattern, namespace, definition }) => [
      pattern,
      namespace,
      definition && idOf(definition),
    ]);
    return JSON.stringify([parts, this.#aliases]);
  }

  /** The path, when the selection is exactly one record. */
  get onlyPath(): string | undefined {
    const [only, ...others] = this.patterns;
    return only && others.length === 0 && !only.includes(ANY) ? only.join('/') : undefined;
  }

  /** Full-length patterns, one for each part and known collection that it reaches. */
  get patterns(): string[][] {
    return this.#parts.flatMap((part) =>
      (part.definition ? [part.definition] : this.#catalog.definitions)
        .map((definition) => narrow(part, definition))
        .filter((pattern) => pattern !== undefined),
    );
  }

  /** Paths that every selected record is, or lies under. */
  get stems(): string[] {
    return this.patterns.map((pattern) => fixedStart(pattern).join('/'));
  }

  /** Disjoint, ordered ranges that hold the selection. */
  get ranges(): Range[] {
    const ranges = this.patterns.map((pattern) => this.#rangeOf(pattern, !pattern.includes(ANY)));
    const merged: Range[] = [];
    for (const range of ranges.sort((a, b) => (a.start < b.start ? -1 : 1))) {
      const last = merged.at(-1);
      if (!last || last.end < range.start) merged.push(range);
      else if (last.end < range.end) last.end = range.end;
    }
    return merged;
  }

  /** One range that holds the selection, collections yet to be defined included. */
  get cover(): Range {
    const ranges = this.#parts.map((part) => {
      const definition = part.definition ?? this.#catalog.definitionOf(part.pattern.join('/'));
      const pattern = definition && narrow(part, definition);
      return pattern ? this.#rangeOf(pattern, !pattern.includes(ANY)) : this.#rangeOf(part.pattern, false);
    });
    return {
      start: ranges.map(({ start }) => start).sort()[0]!,
      end: ranges
        .map(({ end }) => end)
        .sort()
        .at(-1)!,
    };
  }

  match(path: string): PathMatch | undefined {
    let found: PathMatch | undefined;
    for (const part of this.#parts) {
      const matches = part.only === undefined ? matchesPattern(part.pattern, path) : path === part.only;
      const definition = matches && (part.definition ?? this.#catalog.definitionOf(path));
      if (!definition) continue;
      if (part.namespace !== undefined) {
        const index = definition.segments.indexOf('namespace');
        if (index === -1 || path.split('/')[definition.root.split('/').length + index] !== part.namespace) continue;
      }
      const aliases = this.#aliases ?? showsAliases(part, definition);
      found = { definition: found?.definition ?? definition, aliases: aliases || found?.aliases === true };
    }
    return found;
  }

  /** Whether any selected record could be, or lie under, `path`. */
  touches(path: string): boolean {
    const segments = path === '' ? [] : path.split('/');
    return this.patterns.some((pattern) =>
      segments.every((segment, index) => segment === ANY || [ANY, segment].includes(pattern[index]!)),
    );
  }

  /** Whether a record could be in both selections. Collections that only `other` knows count too. */
  overlaps(other: Selector): boolean {
    const given = other.#parts.flatMap(({ definition }) => definition ?? []);
    const own = this.#parts.flatMap((part) => (part.definition ? [] : given.map((known) => narrow(part, known))));
    return [...this.patterns, ...own].some((pattern) => pattern !== undefined && other.touches(pattern.join('/')));
  }

  #rangeOf(pattern: readonly string[], exact: boolean): Range {
    const stem = fixedStart(pattern).join('/');
    if (stem === '') return { ...this.#layout.records };
    const key = this.#layout.keyOf(stem);
    return exact ? { start: key, end: `${key}\0` } : under(`${key}/`);
  }
}

const ids = new WeakMap<Definition, number>();
let lastId = 0;

function idOf(definition: Definition): number {
  if (!ids.has(definition)) ids.set(definition, ++lastId);
  return ids.get(definition)!;
}
