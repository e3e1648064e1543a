import { AnnalsError } from '../errors/index.ts';
import type { collection } from '../keys/built-in.ts';
import { encodeSegment, parsePath } from '../keys/path.ts';

/** A path with an optional namespace. The library's keys, filters and collections fit. */
export interface Scope<T = unknown> {
  readonly path: string;
  /** Keeps only records in this namespace, whatever their collection. */
  readonly namespace?: string | undefined;
  /** Carries the value's type for the compiler. It is never set at run time. */
  readonly valueType?: T;
}

/** A path such as `pod/shop`, a {@link Scope}, or several of these. */
export type Selection = string | Scope | readonly (string | Scope)[];

type Under<Collections, Path> = Path extends `${infer Root}/${infer Rest}`
  ? Member<Collections, Root, Rest>
  : Member<Collections, Path, ''>;

type Member<Collections, Root, Rest> = Root extends keyof Collections
  ? Collections[Root] extends { key: unknown; valueType?: infer T }
    ? T
    : Under<Collections[Root], Rest>
  : unknown;

/** The type of the values that a selection names: `Pod` for `'pod/shop'`. */
export type ValueOf<S> = S extends readonly (infer Part)[]
  ? ValueOf<Part>
  : S extends string
    ? Under<typeof collection, S>
    : S extends Scope<infer T>
      ? T
      : unknown;

/** `T` where the caller named it, and otherwise what the selection implies. */
export type Value<T, S> = [T] extends [never] ? ValueOf<S> : T;

/** The path of these segments under a collection's root. The segments are escaped, so they may hold any text. */
export function path<const Root extends string>(root: Root, ...segments: string[]): `${Root}/${string}` {
  return [root, ...segments.map(encodeSegment)].join('/') as `${Root}/${string}`;
}

/** A selection as the gateway takes it: the rest of the URL's path, and query parameters. */
export function urlPartsOf(selection: Selection): { rest: string; query: { path?: string[]; namespace?: string } } {
  const parts = ([selection].flat() as (string | Scope)[]).map((part): Scope =>
    typeof part === 'string' ? { path: part } : part,
  );
  const namespaces = new Set(parts.map((part) => part.namespace));
  if (parts.length === 0) throw new AnnalsError('INVALID', 'A selection needs a path. The empty path is everything.');
  if (namespaces.size > 1) {
    throw new AnnalsError('INVALID', 'The parts of one selection must all have the same `namespace`, or none.');
  }
  // Parsing escapes whatever a URL would read as its own syntax, and refuses "..".
  const paths = parts.map((part) => parsePath(part.path).join('/'));
  const [namespace] = namespaces;
  return paths.length === 1
    ? { rest: paths.join(''), query: { namespace } }
    : { rest: '', query: { path: paths, namespace } };
}
