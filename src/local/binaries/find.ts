import { realpath, rename } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { AnnalsError } from '../../errors/index.ts';
import { makeDirectory, temporaryDirectory } from '../system/directory.ts';
import { acquireLock } from '../system/lock.ts';
import { installFromConda } from './conda.ts';
import { fileNameOf, type Program, settingFor } from './programs.ts';
import { isExecutable, pathDirectories, searchIn } from './search.ts';

export async function findProgram(program: Program, { signal }: { signal?: AbortSignal } = {}): Promise<string> {
  const env = process.env;
  const named = env[settingFor(program)];
  if (named) {
    if (await isExecutable(named)) return resolve(named);
    throw new AnnalsError('INVALID', `${settingFor(program)} is ${named}, which is not an executable file.`);
  }
  const cache = env.ANNALS_CACHE_DIR || join(homedir(), '.cache', 'annals');
  const bin = join(cache, 'bin');
  const found = await searchIn(
    [...(env.ANNALS_BIN_DIR ? [env.ANNALS_BIN_DIR] : []), ...pathDirectories(env), bin],
    program,
  );
  if (found) return found;
  const micromamba = await searchIn(pathDirectories(env), 'micromamba');
  if (!micromamba) throw new AnnalsError('NOT_FOUND', `${program} was not found. Put it on PATH.`);
  await makeDirectory(bin);
  const lock = await acquireLock(join(cache, 'lock'), { patienceMs: Infinity, signal });
  const scratch = await temporaryDirectory(join(cache, 'install-'));
  try {
    if (!(await searchIn([bin], program))) {
      const directories = await installFromConda(program, { micromamba, scratch: scratch.path, signal });
      for (const each of ['etcd', 'etcdctl', 'kube-apiserver', 'kube-controller-manager', 'kubectl']) {
        const path = await searchIn(directories, each);
        if (path) await rename(await realpath(path), join(bin, fileNameOf(each)));
      }
    }
    return join(bin, fileNameOf(program));
  } finally {
    await scratch.release();
    await lock?.release();
  }
}
