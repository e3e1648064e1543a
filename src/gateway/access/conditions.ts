import type { Event } from '../../store/events.ts';
import type { Predicate } from '../../store/query/where.ts';

/**
 * An entry or a change as a reader with conditions sees it, if at all. As in the library, a record that begins to meet
 * them is a create, and one that ceases to is a delete.
 */
export function underConditions<T extends object>(record: T, holds: Predicate): T | undefined {
  const { type, value, previous } = record as Partial<Event>;
  const is = type !== 'delete' && holds(value);
  if (type === undefined) return is ? record : undefined;
  // A value that cannot be read may have met them.
  const was = type !== 'create' && (previous === undefined || holds(previous));
  if (is) return was ? record : { ...record, type: 'create', previous: undefined };
  return was ? { ...record, type: 'delete', value: undefined, ttl: undefined } : undefined;
}
