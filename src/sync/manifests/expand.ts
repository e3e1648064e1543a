import { isRecord } from '../../k8s/objects.ts';
import type { FieldPath } from './field-path.ts';
import { MERGE_KEY } from './scalars.ts';

const MAX_DEPTH = 100;
/** What a value costs beyond its text, so that many small ones count as well. */
const VALUE_COST = 16;
/** Schemas spell "no bound" as the largest int64, and the API server rounds those itself. */
const ROUNDED = new Set<unknown>(['minimum', 'maximum']);

/** Ends the expansion with a fault at a field. */
export type Refuse = (path: FieldPath, message: string, code?: 'TOO_LARGE') => never;

/**
 * Turns parsed YAML into plain JSON: aliases become copies, and merge keys are merged. Every value is paid for out of
 * `budget.left`, which stops an alias bomb early.
 */
export function expand(root: unknown, budget: { left: number }, refuse: Refuse): unknown {
  const path: (string | number)[] = [];

  function descend(step: string | number, value: unknown): unknown {
    if (path.push(step) > MAX_DEPTH) refuse(path.slice(0, 3), 'This is nested too deeply, or contains itself.');
    const copied = copy(value);
    path.pop();
    return copied;
  }

  /** As in kubectl, whatever comes later in a mapping wins, even a merge; within a list of merges, the first does. */
  function entriesOf(key: string, value: unknown): [string, unknown][] {
    budget.left -= key.length;
    if (key === '[object Object]')
      refuse(path, 'A mapping stands where a key belongs. Is {{ a template }} unrendered?');
    if (!key.startsWith(MERGE_KEY)) return [[key, descend(key, value)]];
    const sources = [descend('<<', value)].flat().reverse();
    if (!sources.every(isRecord)) return refuse([...path, '<<'], 'Only a mapping, or a list of them, can be merged.');
    return sources.flatMap((source) => Object.entries(source));
  }

  function copy(value: unknown): unknown {
    budget.left -= VALUE_COST + (typeof value === 'string' ? value.length : 0);
    if (budget.left < 0) refuse(path.slice(0, 1), 'Its aliases expand to far more than the file holds.', 'TOO_LARGE');
    if (Array.isArray(value)) return value.map((item, index) => descend(index, item));
    if (isRecord(value)) return Object.fromEntries(Object.entries(value).flatMap((entry) => entriesOf(...entry)));
    if (Number.isNaN(value)) refuse(path, 'JSON has no infinity or NaN. If this is text, put it in quotes.');
    if (typeof value === 'bigint') {
      if (ROUNDED.has(path.at(-1))) return Number(value);
      refuse(path, 'An integer past 2^53 would be rounded. Put it in quotes.');
    }
    return typeof value === 'string' && value.startsWith(MERGE_KEY) ? '<<' : value;
  }

  return copy(root);
}

/** What a text may expand to: all that it could spell out, and 8 MiB more. */
export function budgetFor(text: string): { left: number } {
  return { left: text.length * VALUE_COST + 8 * 2 ** 20 };
}
