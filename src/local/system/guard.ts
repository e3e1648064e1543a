import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';

/** Tells a guard that its clean-up is no longer needed. */
export type Dismiss = () => void;

/** Kills process `pid` if this process dies first, for any reason. */
export function killWhenOrphaned(pid: number): Dismiss {
  return guard('kill -9 "$1"', String(pid));
}

/** Removes `directory` if this process dies first. The pause lets the servers that write there be killed. */
export function removeWhenOrphaned(directory: string): Dismiss {
  return guard('sleep 1; rm -rf -- "$1"', directory);
}

/**
 * Exit handlers do not run after SIGKILL or a crash, but the kernel always closes a dead process's pipes. So a shell
 * reads from a pipe. A line dismisses the shell, and the end of the input makes it run the clean-up.
 */
function guard(cleanUp: string, argument: string): Dismiss {
  // On Windows, Node puts its children in a job that ends with it.
  if (process.platform === 'win32') return () => {};
  const shell = spawn('/bin/sh', ['-c', `read _ || { ${cleanUp}; }`, 'annals-guard', argument], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  // A guard is a safety net: without a shell, an orderly stop still cleans up.
  shell.on('error', () => {});
  shell.stdin.on('error', () => {});
  shell.unref();
  (shell.stdin as Socket).unref();
  return () => {
    if (shell.stdin.writable) shell.stdin.end('\n');
  };
}
