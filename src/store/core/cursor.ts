import { AnnalsError } from '../../errors/index.ts';

/** The end of a revision. `batch` is the last batch by then, if any, and tells one timeline from another. */
export interface Position {
  rev: number;
  batch: string;
}

/** A position, or a place just before it: inside its revision, or inside a listing of its state. */
export interface Cursor extends Position {
  /** Inside the revision, just past the event with this {@link orderOf}. */
  inside?: string;
  /** Inside a listing of the state at the revision, just past this path. */
  listed?: string;
}

const CURSOR = /^(\d{1,15})\.([\w-]{1,64})(?:\.([is])([\w-]{0,4096}))?$/;
/** A mark counts only after a whole position, because a batch's id may look like a mark. */
const MARK = /(?<=\.[\w-]+)\.p([\w-]{8})$/;
const NO_BATCH = '0';

/** Sorts a revision's events: deletes first, then by path. */
export function orderOf(deleted: boolean, path: string): string {
  return (deleted ? '0' : '1') + path;
}

/** Sorts after every event and marker of a revision. */
export const AFTER_ALL = '3';

/** Cursors are safe in URLs, headers and shells. */
export function formatCursor({ rev, batch, inside, listed }: Cursor): string {
  const [position, place] = [`${rev}.${batch || NO_BATCH}`, inside ?? listed];
  if (place === undefined) return position;
  return `${position}.${inside === undefined ? 's' : 'i'}${Buffer.from(place, 'latin1').toString('base64url')}`;
}

/** The mark of eight characters that a gateway has put on a cursor, or else the empty string. The store ignores it. */
export function markOf(cursor: string): string {
  return MARK.exec(cursor)?.[1] ?? '';
}

export function withMark(cursor: string, mark: string): string {
  return mark === '' ? cursor : `${cursor}.p${mark}`;
}

export function parseCursor(text: string): Cursor {
  const bare = typeof text === 'string' ? text.replace(MARK, '') : '';
  const [, rev, batch = '', kind, place = ''] = CURSOR.exec(bare) ?? [];
  const decoded = Buffer.from(place, 'base64url').toString('latin1');
  const cursor = {
    rev: Number(rev),
    batch: batch === NO_BATCH ? '' : batch,
    ...(kind === 'i' && { inside: decoded }),
    ...(kind === 's' && { listed: decoded }),
  };
  if (rev !== undefined && formatCursor(cursor) === bare) return cursor;
  const shown = JSON.stringify(String(text).slice(0, 80));
  throw new AnnalsError('INVALID', `${shown} is not a cursor. Pass the cursor of an event or a list, unchanged.`);
}
