import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { AnnalsError } from '../../errors/index.ts';
import { install } from './install.ts';
import { type Program, settingFor } from './programs.ts';
import type { Output } from './progress.ts';
import type { Machine } from './releases.ts';
import { isExecutable, pathDirectories, searchIn } from './search.ts';

/** Options of {@link findProgram}. The defaults are this process's own. */
export interface FindOptions {
  signal?: AbortSignal;
  env?: NodeJS.ProcessEnv;
  /** Where an installation is announced and its progress shown. */
  output?: Output;
  machine?: Machine;
}

/**
 * Finds a program's path. Its own environment variable comes first, then ANNALS_BIN_DIR, PATH and the cache. A missing
 * program is installed into the cache. If that fails, the call rejects with `NOT_FOUND`, saying what was tried.
 */
export async function findProgram(program: Program, options: FindOptions = {}): Promise<string> {
  const { signal, env = process.env, output = process.stderr, machine = process } = options;
  const setting = settingFor(program);
  const named = env[setting];
  if (named) {
    if (await isExecutable(named)) return resolve(named);
    throw new AnnalsError(
      'INVALID',
      `${setting} is ${named}, which is not an executable file. Correct it or unset it.`,
    );
  }
  const cache = resolve(env.ANNALS_CACHE_DIR || join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'annals'));
  const bin = join(cache, 'bin');
  const preferred = env.ANNALS_BIN_DIR ? [env.ANNALS_BIN_DIR] : [];
  if (!preferred.every(existsSync)) {
    throw new AnnalsError('INVALID', `ANNALS_BIN_DIR is ${preferred[0]}, which is not there. Correct it or unset it.`);
  }
  const found = await searchIn([...preferred, ...pathDirectories(env), bin], program);
  return found ?? install(program, { cache, bin, env, output, machine, signal });
}
