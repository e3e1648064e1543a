import { formatDuration } from '../../../query/index.ts';
import type { ArchiveStatus, Retention } from '../../../store/index.ts';
import { formatBytes } from '../../../text/index.ts';
import { count } from '../../terminal/text.ts';
import { formatInstant } from '../../terminal/time.ts';

/** A revision, with its time if that is known. */
export function describeRevision({ rev, time }: { rev: number; time: string | undefined }): string {
  return `${rev === 0 ? 'the start' : `revision ${rev}`}${time ? ` (${formatInstant(time)})` : ''}`;
}

/** An archive's size and span, as in `12 changes in 1 file, 4 KiB, from the start to revision 20`. */
export function describeContents({ changes, files, bytes, oldest, newest }: ArchiveStatus): string {
  if (changes === 0) return 'no changes yet';
  const span = `from ${describeRevision(oldest)} to ${describeRevision(newest)}`;
  return `${count(changes, 'change')} in ${count(files, 'file')}, ${formatBytes(bytes)}, ${span}`;
}

/** The limits that end history. With an archive, `maxBytes` is not one of them. */
export function describeLimits({ maxAge, maxBytes, archiveMaxBytes }: Retention, hasArchive: boolean): string {
  const age = formatDuration(maxAge * 1000);
  if (!hasArchive) return `${age} or ${formatBytes(maxBytes)}, whichever is passed first`;
  if (archiveMaxBytes === undefined) return `${age}, at any size of the archive`;
  return `${age} or ${formatBytes(archiveMaxBytes)} in the archive, whichever is passed first`;
}
