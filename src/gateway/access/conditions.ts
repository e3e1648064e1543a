import type { Predicate } from '../../query/index.ts';
import type { Event } from '../../store/index.ts';

/**
 * An entry or a change as a reader with conditions sees it, or undefined if it is filtered out. As in the library, a
 * record that begins to meet the conditions is a create, and a record that stops meeting them is a delete.
 */
export function underConditions<T extends object>(record: T, holds: Predicate): T | undefined {
  const { type, value, previous } = record as Partial<Event>;
  const matches = type !== 'delete' && holds(value);
  if (type === undefined) return matches ? record : undefined;
  // A previous value that cannot be read may have met the conditions.
  const matched = type !== 'create' && (previous === undefined || holds(previous));
  if (matches) return matched ? record : { ...record, type: 'create', previous: undefined };
  return matched ? { ...record, type: 'delete', value: undefined, ttl: undefined } : undefined;
}
