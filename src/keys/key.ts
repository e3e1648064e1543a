import type { Definition } from './definition.ts';
import { encodeSegment, NONE, refuseOverlong } from './path.ts';

/** Names a set of records that are read as `T`. It prints as its path. */
export class Filter<T = unknown> {
  /** Escaped segments joined by slashes; `*` is any one segment. */
  readonly path: string;
  /** Absent when the filter spans collections. */
  readonly definition: Definition | undefined;
  /** Keeps only records in this namespace, whatever their collection. */
  readonly namespace: string | undefined;
  /** Carries the value's type. Never set. */
  declare readonly valueType?: T;

  /** @internal */
  constructor(path: string, definition?: Definition, namespace?: string) {
    refuseOverlong(path);
    this.path = path;
    this.definition = definition;
    this.namespace = namespace;
  }

  /** The path. */
  toString(): string {
    return this.path;
  }

  /** The path. */
  toJSON(): string {
    return this.path;
  }
}

/** Names one record, which is read as `T` and written as `Input`. It prints as its path. */
export class Key<T = unknown, Input = T> extends Filter<T> {
  declare readonly definition: Definition;
  /** The segments after the collection's root, unescaped. */
  readonly segments: readonly string[];
  /** Carries the written value's type. Never set. */
  declare readonly inputType?: Input;

  /** @internal */
  constructor(definition: Definition, segments: readonly string[]) {
    super(`${definition.root}/${segments.map(encodeSegment).join('/')}`, definition);
    this.segments = segments;
  }

  /** The last segment. */
  get name(): string {
    return this.segments.at(-1) ?? '';
  }
}

/** The key of a stored path, kept exactly as it is. An outside edit may have made a path that no other key would. */
export function keyAt(path: string, definition: Definition): Key {
  return Object.assign(new Key(definition, [NONE]), { path });
}

/** A key, a filter, a collection, a namespace across collections, a path, or several of these. */
export type Selection<T = unknown> = Filter<T> | string | readonly (Filter<T> | string)[];

/** The type of the values that a selection names. */
export type ValueOf<S> = S extends readonly (infer Part)[] ? ValueOf<Part> : S extends Filter<infer T> ? T : unknown;
