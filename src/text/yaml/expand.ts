import { type FieldPath, isFields } from '../field-path.ts';
import { MERGE_KEY, Unquoted } from './scalars.ts';

/** The deepest nesting that a record's value may have. */
export const MAX_DEPTH = 128;
/** What a value costs beyond its text, so that many small ones count as well. */
const VALUE_COST = 16;

/** Throws an error about a field. */
export type Refuse = (path: FieldPath, message: string, code?: 'TOO_LARGE') => never;

/** Decides what a scalar that is neither a string nor a null means in its place. `path` is valid only for the call. */
export type Interpret = (scalar: Unquoted | boolean | number | bigint, path: FieldPath, refuse: Refuse) => unknown;

/**
 * Turns parsed YAML into plain JSON: aliases become copies, and merge keys are merged. Each value's size is subtracted
 * from `budget.left`, which stops an alias bomb early.
 */
export function expand(root: unknown, budget: { left: number }, interpret: Interpret, refuse: Refuse): unknown {
  const path: (string | number)[] = [];
  let depth = 0;

  function spend(value: unknown): void {
    budget.left -= VALUE_COST + (typeof value === 'string' ? value.length : 0);
    if (budget.left < 0) refuse(path.slice(0, 1), 'Its aliases expand to far more than the file holds.', 'TOO_LARGE');
    if (depth > MAX_DEPTH) refuse(path.slice(0, 3), 'This is nested too deeply, or contains itself.');
  }

  function descend(step: string | number, value: unknown): unknown {
    path.push(step);
    depth++;
    const copied = copy(value);
    depth--;
    path.pop();
    return copied;
  }

  /** As in kubectl, whatever comes later in a mapping wins, even a merge; within a list of merges, the first does. */
  function entriesOf(key: string, value: unknown): [string, unknown][] {
    budget.left -= key.length;
    if (key === '[object Object]')
      refuse(path, 'A mapping stands where a key belongs. Is {{ a template }} unrendered?');
    if (!key.startsWith(MERGE_KEY)) return [[key, descend(key, value)]];
    // The merged fields are read in the place where they end up, so the path stays as it is.
    depth++;
    const sources = [value].flat().reverse().map(copy);
    depth--;
    if (!sources.every(isFields)) return refuse(path, 'Only a mapping, or a list of them, can be merged with <<.');
    return sources.flatMap((source) => Object.entries(source));
  }

  function copy(value: unknown): unknown {
    spend(value);
    if (typeof value === 'string') return value.startsWith(MERGE_KEY) ? '<<' : value;
    if (value === null || (value instanceof Unquoted && value.value === null)) return null;
    if (Array.isArray(value)) return value.map((item, index) => descend(index, item));
    if (isFields(value) && !(value instanceof Unquoted)) {
      return Object.fromEntries(Object.entries(value).flatMap((entry) => entriesOf(...entry)));
    }
    return interpret(value as Parameters<Interpret>[0], path, refuse);
  }

  return copy(root);
}

/** The size that a text may expand to: the most that it could hold without aliases, plus 8 MiB. */
export function budgetFor(text: string): { left: number } {
  return { left: text.length * VALUE_COST + 8 * 2 ** 20 };
}
