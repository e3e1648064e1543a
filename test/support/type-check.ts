import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Child } from './child.ts';

const root = fileURLToPath(new URL('../..', import.meta.url));

/**
 * Runs tsc in the project's root, and throws unless it succeeds. Returns the names of the files that tsc read, without
 * their folders. Look for your file among them, because tsc also succeeds when its settings leave that file out.
 */
export async function typeCheck(args: readonly string[]) {
  const tsc = ['node_modules/typescript/bin/tsc', '--noEmit', '--listFiles', ...args];
  const { code, signal, stdout, stderr } = await new Child(process.execPath, tsc, { cwd: root }).exited;
  const lines = stdout.split(/\r?\n/);
  const isFileName = (line: string) => /^(\/|\w:\/).*\.(json|[cm]?[jt]sx?)$/.test(line);
  if (code !== 0) {
    const errors = lines.filter((line) => !isFileName(line)).join('\n');
    throw new Error(`tsc ended with ${signal ?? `exit code ${code}`}.\n${errors}${stderr}`);
  }
  return lines.filter(isFileName).map((path) => basename(path));
}
