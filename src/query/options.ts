import { AnnalsError } from '../errors/index.ts';
import { editDistance } from '../text/index.ts';

/** Conditions on a value, all of which must hold: `'status.phase=Running'`, `{ 'spec.replicas': 2 }` or a function. */
export type Where<T = unknown> =
  | string
  | readonly string[]
  | Readonly<Record<string, string | number | bigint | boolean | null>>
  | ((value: T) => boolean);

/** Narrows a selection by value. */
export interface QueryOptions<T = unknown> {
  /** A Kubernetes label selector, on the value's `metadata.labels`, or else its `labels`. */
  labels?: string | Readonly<Record<string, string>>;
  where?: Where<T>;
}

/** Refuses an option of the wrong type. If it were read as matching everything, `deleteAll` would delete everything. */
export function wrongShape(option: 'where' | 'labels'): AnnalsError {
  const shapes = {
    where: "text such as 'spec.replicas=2', a list of such, { 'spec.replicas': 2 }, or a function that is not async",
    labels: "a selector such as 'app=web', or { app: 'web' }",
  };
  return new AnnalsError('INVALID', `${option} must be ${shapes[option]}.`);
}

/** The entries of an option in its object form. A `Map`, a `RegExp` or the like is refused. */
export function entriesOfOption(option: 'where' | 'labels', given: unknown): [string, unknown][] {
  if (Object.prototype.toString.call(given) !== '[object Object]') throw wrongShape(option);
  return Object.entries(given as object);
}

/** The options that hold a call back. If one were ignored, the call would read or destroy more than was meant. */
const NARROWING = ['where', 'labels', 'dryRun'];

/** Refuses an option that is one slip away from one of those. A program without types has no other warning. */
export function refuseMisspelt(options: object): void {
  for (const [given, value] of Object.entries(options)) {
    const meant = NARROWING.find(
      (name) => name !== given && editDistance(given.toLowerCase(), name.toLowerCase()) <= 1,
    );
    if (meant && value !== undefined)
      throw new AnnalsError('INVALID', `There is no option ${given}. Did you mean ${meant}?`);
  }
}
