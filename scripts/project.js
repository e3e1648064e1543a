// These scripts run before anything is installed, so they import packages only after `install`.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

/** The content of a JSON file of the project, or undefined if there is no such file or it is not JSON. */
export function readJson(path) {
  try {
    return JSON.parse(readFileSync(join(root, path), 'utf8'));
  } catch {
    return undefined;
  }
}

/** Runs a program in the project's root. Its output goes to standard error, leaving standard output to the command. */
export function runTool(program, args, remedy) {
  // On Windows npm is a batch file, which only a shell can start.
  const shell = process.platform === 'win32' && program === 'npm';
  const { status, error } = spawnSync(program, args, { cwd: root, stdio: ['ignore', 2, 2], shell });
  if (status !== 0) throw new Error(`${error ? `${error.message}. ` : ''}${remedy}`);
}

/** Runs `steps`; a failure ends the process with its message and no stack trace. */
export async function orExit(steps) {
  try {
    await steps();
  } catch (error) {
    console.error(error.message);
    process.exit(1);
  }
}
