import { existsSync } from 'node:fs';
import { cp, mkdir, readdir, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { delimiter, dirname, join } from 'node:path';
import { expect } from 'vitest';
import { root } from '../../scripts/project.js';
import { Child } from '../support/child.ts';
import { test } from './helpers.ts';

const WORKERS = ['src/archive-worker.ts', 'src/sql/engine/main.ts'];

/** A clone with the real scripts, a tiny source, and an npm that only reports how it was called and fails. */
async function cloneIn(directory: string) {
  for (const name of ['bin', 'scripts', 'package.json', 'tsconfig.json']) {
    await cp(join(root, name), join(directory, name), { recursive: true });
  }
  const write = async (path: string, content: string) => {
    await mkdir(dirname(join(directory, path)), { recursive: true });
    await writeFile(join(directory, path), content, { mode: 0o755 });
  };
  await write('fake/npm', '#!/bin/sh\necho "npm $1"\nexit 1\n');
  const env = {
    PATH: join(directory, 'fake') + delimiter + process.env.PATH,
    ANNALS_COMMAND: undefined,
    FORCE_COLOR: undefined,
  };
  const node = (...args: string[]) => new Child(process.execPath, args, { cwd: directory, env }).exited;
  const lock = (packages: object) => write('package-lock.json', JSON.stringify({ packages: { '': {}, ...packages } }));
  return { write, node, lock };
}

test('dependencies are installed when they differ from the lock file, and only then', async ({ directory }) => {
  const { write, node, lock } = await cloneIn(directory);
  const install = () => node('scripts/run.js', 'install');
  await lock({ 'node_modules/a': { version: '2.0.0' }, 'node_modules/other-os': { version: '1.0.0', optional: true } });
  expect(await install()).toMatchObject({
    code: 1,
    stdout: '',
    stderr:
      'Installing dependencies\nnpm ci\nnpm could not install the dependencies. Check the network, then try again.\n',
  });
  const installed = (version: string) =>
    write('node_modules/.package-lock.json', JSON.stringify({ packages: { 'node_modules/a': { version } } }));
  await installed('1.0.0');
  expect((await install()).stderr).toContain('npm install\n');
  await installed('2.0.0');
  expect(await install()).toMatchObject({ code: 0, stdout: '', stderr: '' });
});

test('a Node that is too old is named', async ({ directory }) => {
  const { write, node } = await cloneIn(directory);
  await write('package.json', JSON.stringify({ type: 'module', engines: { node: '>=100.2' } }));
  expect(await node('bin/annals')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^Annals needs Node 100\.2 or later.*\n$/),
  });
});

test('bin/annals builds when the source has changed, and passes its arguments on', async ({ directory }) => {
  const { write, node, lock } = await cloneIn(directory);
  await lock({});
  await symlink(join(root, 'node_modules'), join(directory, 'node_modules'), 'junction');
  await write('src/index.ts', "export const word: string = 'first';\n");
  await write(
    'src/cli/main.ts',
    "const { word } = await import('../index.ts');\nconsole.log(word, process.env.ANNALS_COMMAND, process.argv.slice(2));\n",
  );
  for (const worker of WORKERS) await write(worker, 'export {};\n');
  await write('src/dashboard/vite.config.ts', 'export default {};\n');
  await write('src/dashboard/index.html', '<title>Page</title>\n');
  const printed = "first ./bin/annals [ 'a b', '--c' ]\n";
  expect(await node('bin/annals', 'a b', '--c')).toMatchObject({ code: 0, stdout: printed, stderr: 'Building\n' });
  expect(await node('bin/annals', 'a b', '--c')).toMatchObject({ code: 0, stdout: printed, stderr: '' });
  expect((await readdir(join(directory, 'dist'))).toSorted()).toEqual([
    'archive-worker.d.ts',
    'archive-worker.js',
    'bin',
    'dashboard',
    'index.d.ts',
    'index.js',
    'sql',
    'sql-engine.js',
  ]);
  expect(await readFile(join(directory, 'dist/bin/annals.js'), 'utf8')).not.toContain('first');

  await write('src/index.ts', "export const word: string = 'second';\n");
  expect((await node('bin/annals')).stdout).toMatch(/^second /);

  await write('src/index.ts', 'export const word: string = ;\n');
  expect(await node('bin/annals')).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('index.ts') });
  expect(existsSync(join(directory, 'dist/bin/annals.js'))).toBe(false);
});

test.for([
  ['build', 'src/cli/main.ts'],
  ['build', 'src/archive-worker.ts'],
  ['build', 'src/dashboard/vite.config.ts'],
  ['typecheck', 'src/dashboard/tsconfig.json'],
] as const)('the task %s fails if %s has moved', async ([task, moved], { directory }) => {
  const { write, node } = await cloneIn(directory);
  await symlink(join(root, 'node_modules'), join(directory, 'node_modules'), 'junction');
  for (const path of ['src/index.ts', ...WORKERS, 'src/cli/main.ts', 'src/dashboard/vite.config.ts']) {
    await write(path, 'export default {};\n');
  }
  await write('src/dashboard/index.html', '<title>Page</title>\n');
  await write('src/dashboard/tsconfig.json', '{ "compilerOptions": { "types": [] } }');
  await rm(join(directory, moved));
  expect(await node('scripts/run.js', task)).toMatchObject({ code: 1, stderr: expect.stringContaining(moved) });
});

test('the type check covers the dashboard', async ({ directory }) => {
  const { write, node } = await cloneIn(directory);
  await symlink(join(root, 'node_modules'), join(directory, 'node_modules'), 'junction');
  await write('src/index.ts', 'export const fine: number = 1;\n');
  await write('src/dashboard/tsconfig.json', '{ "compilerOptions": { "types": [] } }');
  await write('src/dashboard/page.ts', "export const wrong: number = 'one';\n");
  expect(await node('scripts/run.js', 'typecheck')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('page.ts'),
  });
});

test('a signal sent to `npm start` alone reaches the command', async ({ directory }) => {
  const { write, lock } = await cloneIn(directory);
  await lock({});
  await write(
    'bin/annals',
    "process.on('SIGINT', () => process.exit(7));\nsetTimeout(() => {}, 60_000);\nconsole.log('up', process.argv.slice(2));\n",
  );
  await using npm = new Child('npm', ['start', '--', '--context', 'a b'], {
    cwd: directory,
    env: { npm_config_update_notifier: 'false', FORCE_COLOR: undefined },
  });
  expect(await npm.waitForLine(/^up/)).toBe("up [ 'dev', '--context', 'a b' ]");
  expect(await npm.stop('SIGINT')).toMatchObject({ code: 7 });
});
