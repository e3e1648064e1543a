import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { InputError, type InputProblem } from '../../text/index.ts';
import { type Manifest, parseManifests } from './manifest.ts';
import { readText, unreadable } from './text.ts';

const MANIFEST_FILE = /\.(?:ya?ml|json)$/i;

/** Options of {@link readManifests}. */
export interface ReadManifestsOptions {
  /** Also read the folders within a folder. */
  recursive?: boolean;
  /** Called for each folder that was skipped because `recursive` is not set. */
  onWarning?: (warning: string) => void;
  /** Called for each given path that holds no object, such as the output of a command that failed. */
  onEmpty?: (path: string) => void;
  signal?: AbortSignal;
}

async function filesIn(folder: string, options: ReadManifestsOptions): Promise<string[]> {
  const files: string[] = [];
  for (const name of (await readdir(folder)).sort()) {
    // Hidden entries are editors' locks, macOS's `._` companions, `.git`, and the inner copy of a mounted ConfigMap.
    if (name.startsWith('.')) continue;
    const path = join(folder, name);
    if (!(await stat(path)).isDirectory()) {
      if (MANIFEST_FILE.test(name)) files.push(path);
    } else if (options.recursive) files.push(...(await filesIn(path, options)));
    else options.onWarning?.(`The folder ${path} was not read. Pass --recursive to include it.`);
  }
  return files;
}

async function filesAt(path: string, options: ReadManifestsOptions): Promise<string[]> {
  if (/^https?:\/\//.test(path)) {
    throw new InputError([{ file: path, message: 'URLs are not fetched. Download it, or pipe it to -f -.' }]);
  }
  let files: string[];
  try {
    files = path !== '-' && (await stat(path)).isDirectory() ? await filesIn(path, options) : [path];
  } catch (error) {
    throw unreadable((error as NodeJS.ErrnoException).path ?? path, error);
  }
  if (files.length > 0) return files;
  const advice = options.recursive ? '' : ' Folders within it are read only with --recursive.';
  throw new InputError([{ file: path, message: `It holds no .yaml, .yml or .json file.${advice}` }]);
}

/**
 * Reads files, folders and `-` for standard input. Rejects with an {@link InputError} that gives file, line and field
 * for the faults of every file.
 */
export async function readManifests(
  paths: string | readonly string[],
  options: ReadManifestsOptions = {},
): Promise<Manifest[]> {
  const named = [paths].flat();
  const files = await Promise.all(named.map((path) => filesAt(path, options)));
  const manifests = new Map<string, Manifest[]>();
  const problems: (readonly InputProblem[])[] = [];
  for (const file of new Set(files.flat())) {
    try {
      const { name, text } = await readText(file, { signal: options.signal });
      manifests.set(file, parseManifests(text, name));
    } catch (error) {
      if (!(error instanceof InputError) || error.code !== 'INVALID') throw error;
      problems.push(error.problems);
    }
  }
  if (problems.length > 0) throw new InputError(problems.flat());
  for (const [at, path] of named.entries()) {
    if (!files[at]?.some((file) => manifests.get(file)?.length)) options.onEmpty?.(path);
  }
  return [...manifests.values()].flat();
}
