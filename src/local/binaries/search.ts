import { access, constants, stat } from 'node:fs/promises';
import { delimiter, resolve } from 'node:path';
import { fileNameOf } from './programs.ts';

/** The path of `program` in the first of `directories` that has it. */
export async function searchIn(directories: readonly string[], program: string): Promise<string | undefined> {
  for (const directory of directories) {
    const path = resolve(directory, fileNameOf(program));
    if (await isExecutable(path)) return path;
  }
  return undefined;
}

export function pathDirectories(env: NodeJS.ProcessEnv): string[] {
  return (env.PATH ?? '').split(delimiter).filter((directory) => directory !== '');
}

export async function isExecutable(path: string): Promise<boolean> {
  try {
    await access(path, constants.X_OK);
    return (await stat(path)).isFile();
  } catch {
    return false;
  }
}
