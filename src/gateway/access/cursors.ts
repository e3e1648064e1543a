import { markOf, withMark } from '../../store/internal.ts';
import { RequestError } from '../problem.ts';
import type { Grant } from './grant.ts';

// A client with a cursor has stored what it was shown so far. If it continued under other permissions, it would keep
// stale copies of records that it may no longer see, and miss records that it now may see. So each cursor is marked
// with the permissions that it was issued under. A mark grants nothing: only the request's own permissions do.

/** Why a cursor cannot be continued. */
export const OTHER_PERMISSIONS = 'The cursor was issued under other permissions.';

/** An event or a list, with its cursor marked for this caller. */
export function markedFor<T extends { cursor: string }>(grant: Grant, item: T): T {
  return grant.mark === '' ? item : { ...item, cursor: withMark(item.cursor, grant.mark) };
}

/** Whether a cursor was issued under this caller's permissions. */
export function isIssuedFor(grant: Grant, cursor: string): boolean {
  return markOf(cursor) === grant.mark;
}

/** Refuses a cursor that is marked with other permissions. The library's cursors have no mark, and pass. */
export function checkCursor(grant: Grant, cursor: string | undefined, field = 'after'): void {
  if (cursor === undefined || markOf(cursor) === '' || isIssuedFor(grant, cursor)) return;
  const remedy = 'Drop what was read with them and start again, or watch with initial.';
  throw new RequestError('TIMELINE_ENDED', `${OTHER_PERMISSIONS} ${remedy}`, { field });
}
