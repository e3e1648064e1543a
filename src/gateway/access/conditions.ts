import type { Predicate } from '../../query/index.ts';
import type { Difference, Event } from '../../store/index.ts';
import { patchBetween } from '../../text/index.ts';

/** A difference with only its sides that meet the conditions, as in the library. */
function differenceUnder(difference: Difference, holds: Predicate): Difference | undefined {
  const [before, after] = [difference.before, difference.after].map((side) =>
    side !== undefined && holds(side) ? side : undefined,
  );
  if (before === difference.before && after === difference.after) return difference;
  if (before === undefined && after === undefined) return undefined;
  const type = before === undefined ? 'added' : 'removed';
  return { ...difference, type, before, after, patch: patchBetween(before, after) };
}

/**
 * An entry, a change or a difference as a reader with conditions sees it, or undefined if it is filtered out. As in the library, a
 * record that begins to meet the conditions is a create, and a record that stops meeting them is a delete.
 */
export function underConditions<T extends object>(record: T, holds: Predicate): T | undefined {
  if ('patch' in record) return differenceUnder(record as T & Difference, holds) as T | undefined;
  const { type, value, previous } = record as Partial<Event>;
  const matches = type !== 'delete' && holds(value);
  if (type === undefined) return matches ? record : undefined;
  // A previous value that cannot be read may have met the conditions.
  const matched = type !== 'create' && (previous === undefined || holds(previous));
  if (matches) return matched ? record : { ...record, type: 'create', previous: undefined };
  return matched ? { ...record, type: 'delete', value: undefined, ttl: undefined } : undefined;
}
