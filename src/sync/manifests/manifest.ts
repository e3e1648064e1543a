import type { KubeObject } from '../../k8s/objects.ts';
import { type FieldPath, formatPath, InputError, type InputProblem, isFields } from '../../text/index.ts';
import { type Document, parseDocuments } from '../../text/yaml/index.ts';
import { faultsOf } from './validate.ts';

/** A Kubernetes object that has a name. */
export type NamedObject = KubeObject & { metadata: { name: string } };

/** An object to apply, and where it was written. */
export class Manifest {
  readonly object: NamedObject;
  readonly file: string;
  /** What is odd about it, but accepted, such as a repeated key. */
  readonly warnings: InputProblem[] = [];
  readonly #lineOf: Document['lineOf'] | undefined;

  /** @internal */
  constructor(object: NamedObject, file: string, lineOf?: Document['lineOf']) {
    this.object = object;
    this.file = file;
    this.#lineOf = lineOf;
  }

  /** @internal A fault at one of the object's fields, with its file and line. */
  problem(path: FieldPath, message: string): InputProblem {
    return { file: this.file, line: this.#lineOf?.(path), field: formatPath(path) || undefined, message };
  }
}

/** A file with this many faults does not hold manifests, and checking the rest would only use up memory. */
const MOST_PROBLEMS = 10_000;

type SourceDocument = Pick<Document, 'value'> & Partial<Document>;

/** Yields the value itself, or its items if it is a `List` or an array. */
function* unwrap(value: unknown, path: FieldPath = []): Generator<[value: unknown, path: FieldPath]> {
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) yield* unwrap(item, [...path, index]);
    return;
  }
  const { kind, apiVersion, items } = isFields(value) ? value : ({} as Record<string, unknown>);
  if (typeof kind !== 'string' || !kind.endsWith('List') || !(Array.isArray(items) || items === null)) {
    if (value !== null) yield [value, path];
    return;
  }
  // The API server leaves kind and version out of the items of a typed list, such as a PodList.
  const type = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
  for (const [index, item] of (items ?? []).entries()) {
    yield* unwrap(isFields(item) ? { ...type, ...item } : item, [...path, 'items', index]);
  }
}

/** Checks documents and returns their objects. The error lists their faults. */
export function toManifests(documents: readonly SourceDocument[], file: string): Manifest[] {
  const manifests: Manifest[] = [];
  const problems: InputProblem[] = [];
  for (const { value, lineOf, repeat } of documents) {
    const first = manifests.length;
    for (const [object, base] of unwrap(value)) {
      const manifest = new Manifest(object as NamedObject, file, lineOf && ((path) => lineOf([...base, ...path])));
      manifests.push(manifest);
      for (const [path, message] of faultsOf(object)) problems.push(manifest.problem(path, message));
      if (problems.length >= MOST_PROBLEMS) throw new InputError(problems);
    }
    if (repeat) manifests[first]?.warnings.push(repeat);
  }
  if (problems.length > 0) throw new InputError(problems);
  return manifests;
}

/** The objects in YAML or JSON text. Messages refer to the text as `name`. */
export function parseManifests(text: string, name = 'input'): Manifest[] {
  return toManifests(parseDocuments(text, name, { toleratesRepeats: true }), name);
}
