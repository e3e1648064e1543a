import { realpath, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { AnnalsError, hasCode, messageOf } from '../../errors/index.ts';
import { makeDirectory, temporaryDirectory } from '../system/directory.ts';
import { tryLock, waitForLock } from '../system/lock.ts';
import { installFromConda } from './conda.ts';
import { installPromtoolFromDebian } from './debian.ts';
import { installRelease } from './download.ts';
import { familyOf, fileNameOf, type Program, settingFor } from './programs.ts';
import type { Output } from './progress.ts';
import { type Machine, officialRelease, onMirror } from './releases.ts';
import { pathDirectories, searchIn } from './search.ts';

interface InstallOptions {
  cache: string;
  /** The directory of the cache that holds programs. */
  bin: string;
  env: NodeJS.ProcessEnv;
  output: Output;
  machine: Machine;
  signal: AbortSignal | undefined;
}

/** Fetches a program into `scratch`, and returns the directories in which to look for it. Undefined if it is no source. */
type Installer = (program: Program, scratch: string, options: InstallOptions) => Promise<string[] | undefined>;

const INSTALLERS: Record<string, Installer> = {
  async 'conda-forge'(program, scratch, { env, output, signal }) {
    if (program === 'promtool') return undefined;
    const micromamba = await searchIn(pathDirectories(env), 'micromamba');
    if (!micromamba) throw new Error('micromamba is not on PATH');
    output.write(`Installing ${program} from conda-forge\n`);
    return installFromConda(program, { micromamba, scratch, signal });
  },

  async Debian(program, scratch, { env, output, signal }) {
    if (program !== 'promtool') return undefined;
    const aptGet = await searchIn(pathDirectories(env), 'apt-get');
    if (!aptGet) throw new Error('apt-get is not on PATH');
    output.write(`Unpacking ${program} from Debian\n`);
    return installPromtoolFromDebian(aptGet, { scratch, signal });
  },

  async 'official release'(program, scratch, { env, output, machine, signal }) {
    if (program === 'weed') throw new Error('Annals does not download SeaweedFS, the package that has weed');
    const official = officialRelease(program, machine);
    if (!official) throw new Error(`there is none for ${machine.platform} on ${machine.arch}`);
    const release = env.ANNALS_DOWNLOAD_MIRROR ? onMirror(official, env.ANNALS_DOWNLOAD_MIRROR) : official;
    output.write(`Downloading ${release.url}\n`);
    return [await installRelease(release, { scratch, output, signal })];
  },
};

/** Installs `program` into the cache from the first source that has it. Processes that need it at once take turns. */
export async function install(program: Program, options: InstallOptions): Promise<string> {
  const { cache, bin, output, signal } = options;
  await makeDirectory(bin, 'Set ANNALS_CACHE_DIR to a directory that you can write to.');
  let lock = await tryLock(join(cache, 'lock'));
  if (!lock) {
    output.write(`Waiting for another installation into ${cache}\n`);
    lock = await waitForLock(join(cache, 'lock'), signal);
  }
  try {
    return (await searchIn([bin], program)) ?? (await installFromAnySource(program, options));
  } finally {
    await lock.release();
  }
}

async function installFromAnySource(program: Program, options: InstallOptions): Promise<string> {
  const failures: string[] = [];
  for (const [name, source] of Object.entries(INSTALLERS)) {
    const scratch = await temporaryDirectory(join(options.cache, 'install-'));
    try {
      const directories = await source(program, scratch.path, options);
      if (!directories) continue;
      if (!(await searchIn(directories, program))) throw new Error(`it does not contain ${program}`);
      await keepPrograms(familyOf(program), directories, options.bin);
      return join(options.bin, fileNameOf(program));
    } catch (error) {
      options.signal?.throwIfAborted();
      if (hasCode(error, 'CORRUPT')) throw error;
      failures.push(`\n  ${name}: ${messageOf(error).replaceAll('\n', '\n    ')}`);
    } finally {
      await scratch.release();
    }
  }
  throw new AnnalsError(
    'NOT_FOUND',
    `${program} is not on PATH and could not be installed.${failures.join('')}\n` +
      `Install it and put it on PATH, or set ${settingFor(program)} to its path.`,
  );
}

/** A rename is atomic, so no process ever finds half a program. */
async function keepPrograms(programs: Program[], directories: readonly string[], bin: string): Promise<void> {
  for (const program of programs) {
    const path = await searchIn(directories, program);
    if (path && !(await searchIn([bin], program))) await rename(await realpath(path), join(bin, fileNameOf(program)));
  }
}
