import { AnnalsError } from '../../errors/index.ts';
import type { ArchiveStatus } from '../../store/index.ts';
import { DamagedArchiveError } from '../../store/internal.ts';
import { RequestError } from '../problem.ts';
import type { Grant } from './grant.ts';

// An archive's location is a path on a server or the name of a bucket, and its faults may name accounts and endpoints.
// Only a caller who may read every path is told these. The gateway's log always has the whole message.

/** What `/v1/status` says of an archive. */
type ShownArchive = Pick<ArchiveStatus, 'oldest' | 'newest' | 'changes' | 'files' | 'bytes' | 'backlog'> &
  Partial<ArchiveStatus>;

/** The archive's status, as far as a caller may see it. */
export function archiveFor(grant: Grant, archive: ArchiveStatus): ShownArchive {
  const { oldest, newest, changes, files, bytes, backlog } = archive;
  return grant.unlimited ? archive : { oldest, newest, changes, files, bytes, backlog };
}

/** An error as a caller may see it. The code stays the same. */
export function errorFor(grant: Grant | undefined, error: unknown): unknown {
  if (!(error instanceof AnnalsError) || error instanceof RequestError || grant?.unlimited) return error;
  const advice = "The gateway's log has the details.";
  if (error.code === 'NO_SPACE') return new AnnalsError(error.code, `etcd is full and refuses writes. ${advice}`);
  if (error.code !== 'ARCHIVE_UNAVAILABLE' && !(error instanceof DamagedArchiveError)) return error;
  const fault = error.code === 'CORRUPT' ? 'is damaged' : 'cannot be reached';
  return new AnnalsError(error.code, `This read needs older history from the archive, which ${fault}. ${advice}`);
}
