import type { input, output, ZodType } from 'zod';
import { AnnalsError } from '../errors/index.ts';
import type { Definition, Upgrade } from './definition.ts';
import { Filter, Key } from './key.ts';
import { ANY, decodeSegment, encodeSegment, parsePath } from './path.ts';

/** In `collection.filter(…)`, stands for any one segment. The string `'*'` is a name like any other. */
export const any: unique symbol = Symbol.for('annals.any');

type Names = readonly string[];
type Full<N extends Names> = { -readonly [I in keyof N]: string };
type Leading<N extends Names> = { -readonly [I in keyof N]?: string | typeof any };
type Rest<N extends Names> = N extends readonly [string, ...infer Tail extends Names] ? Tail : Names;

/** Records of one schema under one root. Used as a selection, a collection means all its records. */
export class Collection<T = unknown, Input = T, N extends Names = Names> extends Filter<T> {
  declare readonly definition: Definition;
  readonly #bound: readonly string[];

  /** @internal */
  constructor(definition: Definition, bound: readonly string[] = []) {
    super([definition.root, ...bound.map(encodeSegment)].join('/'), definition);
    this.#bound = bound;
  }

  /** The key of one record. */
  key(...segments: Full<N>): Key<T, Input> {
    const all = [...this.#bound, ...segments];
    if (all.length !== this.definition.segments.length) throw wrongLength(this.definition, all.length);
    return new Key(this.definition, all);
  }

  /** The records whose first segments are these. */
  filter(...segments: Leading<N>): Filter<T> {
    const count = this.#bound.length + segments.length;
    if (count > this.definition.segments.length) throw wrongLength(this.definition, count);
    // An undefined segment is refused by encodeSegment: it must never widen a selection.
    const escaped = segments.map((segment) => (segment === any ? ANY : encodeSegment(segment as string)));
    return new Filter([this.path, ...escaped].join('/'), this.definition);
  }

  /** The part of this collection whose next segment is `segment`. */
  within(segment: string): Collection<T, Input, Rest<N>> {
    return new Collection(this.definition, [...this.#bound, segment]);
  }

  /** The key that a full path of this collection names, such as an entry's or an event's. */
  parse(path: string): Key<T, Input> {
    const escaped = parsePath(path);
    if (!`${escaped.join('/')}/`.startsWith(`${this.path}/`) || escaped.includes(ANY)) {
      throw new AnnalsError('INVALID', `${JSON.stringify(path)} is not one key of ${patternOf(this.definition)}.`);
    }
    const segments = escaped.slice(this.definition.root.split('/').length).map(decodeSegment);
    if (segments.length !== this.definition.segments.length) throw wrongLength(this.definition, segments.length);
    return new Key(this.definition, segments);
  }

  /** The same records, read and written through a narrower schema. */
  withSchema<S extends ZodType>(schema: S): Collection<output<S>, input<S>, N> {
    const narrows = this.definition.narrows ?? this.definition;
    return new Collection({ ...narrows, schema, verbatim: false, narrows }, this.#bound);
  }
}

/** A collection's paths as the docs write them, such as `service/NAMESPACE/NAME`. */
export function patternOf({ root, segments }: Pick<Definition, 'root' | 'segments'>): string {
  return [root, ...segments.map((name) => name.toUpperCase())].join('/');
}

function wrongLength(definition: Definition, count: number): AnnalsError {
  const { root, segments } = definition;
  return new AnnalsError(
    'INVALID',
    `A key of ${root} has ${segments.length} ${segments.length === 1 ? 'segment' : 'segments'} after the root, not ${count}: ${patternOf(definition)}.`,
  );
}

/** What {@link defineCollection} takes. */
export interface CollectionOptions<S extends ZodType, N extends Names> {
  /** The names of a key's segments. A segment named `namespace` puts the records into that namespace. */
  segments: N;
  /** Its output is what is stored, so it must be JSON that the schema accepts again: no transforms. */
  schema: S;
  /** Raise it when the schema changes. Default 1. */
  version?: number;
  /** `upgrades[n]` turns a value of version n - 1 into one of version n. A missing step keeps the value. */
  upgrades?: Record<number, Upgrade>;
  /** Encrypt values in state and journal. Writing then needs a keyring. */
  encrypted?: boolean;
}

const ROOT = /^[A-Za-z][\w.-]*(\/[A-Za-z][\w.-]*)*$/;

/** Declares a collection. Its first write stores the declaration, for the command line and the gateway. */
export function defineCollection<S extends ZodType, const N extends readonly [string, ...string[]]>(
  root: string,
  options: CollectionOptions<S, N>,
): Collection<output<S>, input<S>, N> {
  const { segments, schema, version = 1, upgrades = {}, encrypted = false } = options;
  const refuse = (why: string): never => {
    throw new AnnalsError('INVALID', `Cannot define the collection ${JSON.stringify(root)}: ${why}.`);
  };
  if (!ROOT.test(root)) refuse('its name must start with a letter and hold only letters, digits, ".", "_" and "-"');
  if (segments.length === 0) refuse('it needs at least one segment');
  if (new Set(segments).size !== segments.length) refuse('two segments have the same name');
  if (!Number.isInteger(version) || version < 1) refuse('its version must be a whole number from 1');
  for (const step of Object.keys(upgrades).map(Number)) {
    if (!(step >= 2 && step <= version)) refuse(`upgrades[${step}] must lead to a version from 2 to ${version}`);
  }
  return new Collection({ root, segments: [...segments], schema, version, upgrades, encrypted });
}
