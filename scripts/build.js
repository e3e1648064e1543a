import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { readJson, root, runTool } from './project.js';

const DIST = join(root, 'dist');
// Outside dist, so that it is not packed.
const STAMP = '.annals/build.json';
const INPUT_DIRECTORIES = ['src', 'scripts'];
const INPUT_FILES = ['package.json', 'package-lock.json', 'tsconfig.json'];

/** Builds the library, the command line and the dashboard into dist. Types are checked by `npm run typecheck`. */
export async function build() {
  // npm passes -g on to the install with which it prepares a clone, and the clone then gets no dependencies.
  if (process.env.npm_config_global === 'true' && !existsSync(join(root, 'node_modules'))) {
    throw new Error('npm cannot build Annals under -g. Run `npm pack ADDRESS`, and install that tarball with -g.');
  }
  const inputs = fingerprint();
  rmSync(join(root, STAMP), { force: true });
  rmSync(DIST, { recursive: true, force: true });
  tsc('--noCheck');
  // The command line ships as a bundle alone, which starts faster than its many modules would.
  rmSync(join(DIST, 'cli'), { recursive: true, force: true });
  const { bundleCli, bundleDashboard, bundleWorkers } = await import('./bundle.js');
  await bundleCli(join(DIST, 'bin'));
  await bundleWorkers(DIST);
  await bundleDashboard(join(DIST, 'dashboard'));
  mkdirSync(dirname(join(root, STAMP)), { recursive: true });
  writeFileSync(join(root, STAMP), JSON.stringify(inputs));
}

/** Builds, unless dist was built from the sources as they are now. */
export async function buildIfStale() {
  if (existsSync(join(DIST, 'bin/annals.js')) && readJson(STAMP) === fingerprint()) return;
  console.error('Building');
  await build();
}

/** Checks the types of the source. The dashboard, which runs in browsers, has settings of its own. */
export function typecheck() {
  for (const project of ['tsconfig.json', 'src/dashboard/tsconfig.json']) tsc('--noEmit', '--project', project);
}

function tsc(...args) {
  runTool(process.execPath, ['node_modules/typescript/bin/tsc', ...args], 'TypeScript found the errors above.');
}

function fingerprint() {
  const listed = INPUT_DIRECTORIES.flatMap((directory) =>
    readdirSync(join(root, directory), { recursive: true }).map((path) => join(directory, path)),
  );
  const hash = createHash('sha256');
  for (const path of [...INPUT_FILES, ...listed.sort((a, b) => (a < b ? -1 : 1))]) {
    const stats = statSync(join(root, path), { throwIfNoEntry: false });
    if (stats?.isFile()) hash.update(`${path} ${stats.size} ${stats.mtimeMs}\n`);
  }
  return hash.digest('hex');
}
