import { messageOf } from '../../../errors/index.ts';

export const NO_DIRECTORY =
  'cannot be reached: the directory does not exist on this machine. Mount it, or run this where the directory is.';

export const NOT_A_DIRECTORY =
  'cannot be used: a file is in the place of a directory. Move the file away, or choose another location.';

/** Says what a failed file-system call means and what to do, to complete "The archive at LOCATION". */
export function directoryProblem(error: unknown): string {
  const { code, syscall } = error as NodeJS.ErrnoException;
  if (syscall === 'link' && ['EPERM', 'ENOTSUP', 'ENOSYS'].includes(code ?? '')) {
    return `does not allow this user to make hard links (${code}). Use a file system that has them, or S3.`;
  }
  switch (code ?? '') {
    case 'EACCES':
    case 'EPERM':
      return `denied access (${messageOf(error)}). Let this user read and write the directory.`;
    case 'EROFS':
      return 'is on a read-only file system. Mount it for writing.';
    case 'ENOSPC':
    case 'EDQUOT':
      return 'cannot be written: its disk or quota is full. Free some space, or enlarge the disk.';
    case 'ENOTDIR':
    case 'EEXIST':
      return NOT_A_DIRECTORY;
    default:
      return `cannot be used (${messageOf(error)}). Check the disk or mount that holds it.`;
  }
}
