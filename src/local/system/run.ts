import { execFile } from 'node:child_process';
import { basename } from 'node:path';
import { AnnalsError } from '../../errors/index.ts';
import { killWhenOrphaned } from './guard.ts';

const MAX_OUTPUT_BYTES = 256 * 1024 * 1024;

/** Runs a program to its end and returns its standard output. Fails with its standard error unless it exits with 0. */
export function run(
  program: string,
  args: readonly string[],
  { input, signal, env, cwd }: { input?: string; signal?: AbortSignal; env?: NodeJS.ProcessEnv; cwd?: string } = {},
): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = execFile(
      program,
      args,
      { env, cwd, signal, maxBuffer: MAX_OUTPUT_BYTES },
      (error, stdout, stderr) => {
        if (!error) return resolve(stdout);
        if (signal?.aborted) return reject(signal.reason);
        const said = stderr.trim() || stdout.trim() || error.message;
        reject(new AnnalsError('FAILED', `${basename(program)} failed: ${said}`, { cause: error }));
      },
    );
    if (child.pid !== undefined) child.once('exit', killWhenOrphaned(child.pid));
    // A program may end without reading its input. Its exit status says whether that was a failure.
    child.stdin?.on('error', () => {}).end(input);
  });
}
