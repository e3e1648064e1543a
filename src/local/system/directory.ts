import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { removeWhenOrphaned } from './guard.ts';
import { tryLock } from './lock.ts';

/** A directory to work in. */
export interface Directory {
  readonly path: string;
  /** Removes a temporary directory, or unlocks a kept one. */
  release(): Promise<void>;
}

/** Creates the directory `kept` if need be, and locks it until released. Without `kept`, makes a temporary one. */
export async function workDirectory(kept: string | undefined, label: string): Promise<Directory> {
  if (kept === undefined) return temporaryDirectory(join(tmpdir(), `annals-${label}-`));
  await makeDirectory(kept);
  const lock = await tryLock(join(kept, 'lock'));
  if (!lock)
    throw new AnnalsError('REFUSED', `A running ${label} is using ${kept}. Stop it, or use another directory.`);
  return { path: resolve(kept), release: () => lock.release() };
}

/** A new directory whose path starts with `prefix`. It is removed when released, or when this process dies. */
export async function temporaryDirectory(prefix: string): Promise<Directory> {
  const path = await mkdtemp(prefix);
  const dismiss = removeWhenOrphaned(path);
  return {
    path,
    async release() {
      await rm(path, { recursive: true, force: true, maxRetries: 3 });
      dismiss();
    },
  };
}

/** Creates a directory, with its parents, that only this user can read. */
export async function makeDirectory(path: string, remedy = 'Choose a directory that you can write to.'): Promise<void> {
  try {
    await mkdir(path, { recursive: true, mode: 0o700 });
  } catch (cause) {
    throw new AnnalsError('FAILED', `Cannot create ${path} (${messageOf(cause)}). ${remedy}`, { cause });
  }
}
