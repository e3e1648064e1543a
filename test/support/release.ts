import { execFile, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { inject, type TestContext } from 'vitest';
import { waitForLock } from '../../src/local/system/lock.ts';
import { Child, type ChildOptions } from './child.ts';
import { isolated } from './cli.ts';

/** The commit of release 0.1.0, whose processes may share a registry with today's. */
const COMMIT = 'bb9023d';
const root = fileURLToPath(new URL('../..', import.meta.url));
const execute = promisify(execFile);

/**
 * Release 0.1.0, built from git by the first test of a run that asks for it. It uses the project's packages.
 * The test is skipped if the checkout lacks the commit.
 */
export async function released(skip: TestContext['skip']) {
  const isPresent = spawnSync('git', ['cat-file', '-e', `${COMMIT}^{commit}`], { cwd: root }).status === 0;
  if (!isPresent)
    skip(`This checkout lacks the release's commit, ${COMMIT}. In a shallow clone: git fetch --unshallow`);
  const directory = await build();
  const start = (args: readonly string[], options: ChildOptions = {}) =>
    new Child(process.execPath, [join(directory, 'dist/bin/annals.js'), ...args], isolated(options));
  return {
    /** Its sources, for a script that imports `src/index.ts` from there. */
    directory,
    /** Starts its `annals ARGS`, for commands that keep running. */
    start,
    /** Runs its `annals ARGS` to the end. */
    run: (args: readonly string[], options: ChildOptions = {}) => start(args, { input: '', ...options }).exited,
  };
}

async function build() {
  const directory = join(inject('runDirectory'), 'release');
  const [built, archive] = [join(directory, 'built'), join(directory, 'sources.tar')];
  await mkdir(directory, { recursive: true });
  const lock = await waitForLock(join(directory, 'lock'));
  try {
    if (existsSync(built)) return directory;
    const sources = ['package.json', 'tsconfig.json', 'scripts', 'src'];
    await execute('git', ['archive', '--output', archive, COMMIT, ...sources], { cwd: root });
    await execute('tar', ['-xf', archive], { cwd: directory });
    await symlink(join(root, 'node_modules'), join(directory, 'node_modules'), 'junction');
    const bundler = JSON.stringify(pathToFileURL(join(directory, 'scripts/bundle.js')).href);
    const script = `await (await import(${bundler})).bundleCli(process.argv[1])`;
    await execute(process.execPath, ['--input-type=module', '--eval', script, join(directory, 'dist/bin')]);
    await writeFile(built, '');
    return directory;
  } finally {
    await lock.release();
  }
}
