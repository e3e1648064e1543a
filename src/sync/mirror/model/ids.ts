import { encodeSegment, refuseOverlong } from '../../../keys/path.ts';

// A record's id is its path without the segments that placement chooses, so it stays the same when the record moves.

/** A collection's root, followed by the escaped segments. Fails with `TOO_LARGE` if no key could be that long. */
export function pathOf(root: string, ...segments: string[]): string {
  const path = [root, ...segments.map(encodeSegment)].join('/');
  refuseOverlong(path);
  return path;
}

/** The id of the record, or alias, at a path. */
export function idOf(path: string): string {
  if (!path.startsWith('pod/') && !path.startsWith('deployment/')) return path;
  const segments = path.split('/');
  return [segments[0], segments[1], segments.at(-1)].join('/');
}
