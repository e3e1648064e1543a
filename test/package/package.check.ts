// The package as its users get it: installed outside the checkout, from a tarball and from git.
import { cp, mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { findRunningDev } from '../../src/local/dev/running.ts';
import { startEtcd } from '../../src/local/etcd/start.ts';
import { Child, type ChildOptions } from '../support/child.ts';
import { isolated } from '../support/cli.ts';

const root = fileURLToPath(new URL('../..', import.meta.url));
const tool = (name: string) => join(root, 'node_modules/.bin', name);
const scratch = await mkdtemp(join(tmpdir(), 'annals-package-'));
const tarball = join(scratch, `annals-${manifest.version}.tgz`);

/** Each has a program of its name in programs/. */
const entryPoints = Object.keys(manifest.exports)
  .filter((subpath) => subpath !== './package.json')
  .map((subpath) => (subpath === '.' ? 'library' : subpath.slice(2)));

/** The standard output of a program that must succeed. */
async function output(program: string, args: string[], options: ChildOptions) {
  const { code, stdout, stderr } = await new Child(program, args, isolated({ input: '', ...options })).exited;
  expect(code, `${program} ${args.join(' ')}\n${stdout}\n${stderr}`).toBe(0);
  return stdout;
}

beforeAll(() => output('npm', ['pack', '--pack-destination', scratch], { cwd: root }));
afterAll(() => rm(scratch, { recursive: true, force: true }));

test('publint finds nothing', async () => {
  expect(await output(tool('publint'), [tarball, '--strict'], { cwd: scratch })).toContain('All good');
});

test('the types of every entry point resolve, in Node and in bundlers', async () => {
  expect(await output(tool('attw'), [tarball, '--profile', 'esm-only'], { cwd: scratch })).toContain('annals/client');
});

describe.for([
  { source: 'tarball', address: tarball },
  // What is committed, which npm builds by `prepare`.
  { source: 'git', address: `git+${pathToFileURL(root).href}` },
])('installed from $source', ({ source, address }) => {
  const cwd = join(scratch, source);
  const home = join(cwd, 'home');

  /** Compiles strictly, with the package's declarations checked too. Returns the paths of the files that were read. */
  async function compile(files: string[], options: object) {
    const compilerOptions = { target: 'es2023', strict: true, skipLibCheck: false, ...options };
    await writeFile(join(cwd, 'tsconfig.json'), JSON.stringify({ compilerOptions, files }));
    return (await output(tool('tsc'), ['--listFiles'], { cwd })).split('\n');
  }

  /** The URLs of the modules that importing `specifier` loads. */
  async function loadedBy(specifier: string) {
    const script = `
      (await import('node:module')).register(${JSON.stringify(new URL('log-loads.js', import.meta.url))});
      await import('${specifier}');`;
    return (await output(process.execPath, ['--input-type=module', '--eval', script], { cwd })).split('\n');
  }

  beforeAll(async () => {
    await mkdir(cwd);
    await writeFile(join(cwd, 'package.json'), JSON.stringify({ private: true, type: 'module' }));
    await cp(new URL('programs', import.meta.url), cwd, { recursive: true });
    const nodeTypes = `@types/node@${manifest.devDependencies['@types/node']}`;
    const flags = ['--engine-strict', '--prefer-offline', '--no-audit', '--no-fund'];
    await output('npm', ['install', address, nodeTypes, ...flags], { cwd });
  });

  test('it holds the build, and no sources or tests', async () => {
    const names = await readdir(join(cwd, 'node_modules/annals'));
    expect(names.filter((name) => !['README.md', 'node_modules'].includes(name)).sort()).toEqual([
      'CHANGELOG.md',
      'LICENSE',
      'deploy',
      'dist',
      'package.json',
    ]);
  });

  test('importing annals loads no Kubernetes code', async () => {
    const ofKubernetes = (url: string) => /\/annals\/dist\/(k8s|sync)\/|\/@kubernetes\//.test(url);
    expect((await loadedBy('annals')).filter(ofKubernetes)).toEqual([]);
    expect((await loadedBy('annals/k8s')).filter(ofKubernetes)).not.toEqual([]);
  });

  test('importing annals loads neither Parquet nor the S3 client', async () => {
    const loaded = await loadedBy('annals');
    expect(loaded).toContainEqual(expect.stringContaining('/annals/dist/store/'));
    expect(loaded.filter((url) => /\/node_modules\/(hyparquet|@bokuweb|@aws-sdk|@smithy)/.test(url))).toEqual([]);
  });

  test('the library and the command each ship history to a directory', async () => {
    await using etcd = await startEtcd();
    const options = { cwd, env: { ANNALS_ENDPOINTS: etcd.endpoints.join(',') } };
    const script = `
      const registry = await (await import('annals')).connect();
      await registry.put('test/a', 1);
      console.log((await registry.journal.setArchive('archive')).changes);
      await registry.put('test/a', 2);
      await registry.close();`;
    await writeFile(join(cwd, 'ship.js'), script);
    expect(await output(process.execPath, ['ship.js'], options)).toBe('1\n');

    const annals = (...args: string[]) => output(join(cwd, 'node_modules/.bin/annals'), args, options);
    expect(JSON.parse(await annals('archive', 'flush', '-o', 'json'))).toMatchObject({ changes: 2 });
    expect(await annals('archive', 'recover', 'archive', '--prefix', '/again')).toContain('1 record and 2 changes');
    // The worker loads its S3 client from a chunk, which a directory does not need.
    expect(await readdir(join(cwd, 'node_modules/annals/dist/archive-worker'))).toContainEqual(
      expect.stringMatching(/^s3-/),
    );
  });

  test('CommonJS can require every entry point', async () => {
    const specifiers = Object.keys(manifest.exports).map((subpath) => subpath.replace('.', 'annals'));
    const script = `console.log(${JSON.stringify(specifiers)}.every((name) => Object.keys(require(name)).length > 0))`;
    expect(await output(process.execPath, ['--input-type=commonjs', '--eval', script], { cwd })).toBe('true\n');
  });

  test("the client compiles for a browser, without Node's types", async () => {
    const read = await compile(['client.ts'], { module: 'preserve', lib: ['es2023', 'dom'], types: [], noEmit: true });
    expect(read).toContainEqual(expect.stringContaining('/annals/dist/client/index.d.ts'));
    expect(read.filter((path) => path.includes('/@types/node/'))).toEqual([]);
  });

  test('annals dev serves its page, and a strict program runs against each entry point', async () => {
    const read = await compile(
      entryPoints.map((name) => `${name}.ts`),
      { module: 'nodenext', lib: ['es2023', 'esnext.disposable'], types: ['node'] },
    );
    expect(read.filter((path) => /\/node_modules\/(etcd3|@grpc|@kubernetes)\//.test(path))).toEqual([]);

    const command = join(cwd, 'node_modules/.bin/annals');
    const env = { ANNALS_HOME: home };
    await using dev = new Child(command, ['dev', '--listen', '0'], isolated({ cwd, env }));
    await dev.waitForLine('Ctrl-C stops everything', { timeout: 240_000 });
    const { url, endpoints, kubeconfig } = (await findRunningDev({ home }))!;
    expect(await output(command, ['list', 'service/shop', '-o', 'name'], { cwd, env })).toContain('service/shop/web');

    const page = await (await fetch(`${url}/`)).text();
    const assets = page.match(/assets\/[^"]+/g) ?? [];
    expect(assets).toContainEqual(expect.stringMatching(/\.js$/));
    for (const asset of assets) expect((await fetch(`${url}/${asset}`)).status, asset).toBe(200);

    const servers = { ANNALS_ENDPOINTS: endpoints.join(','), KUBECONFIG: kubeconfig };
    for (const name of entryPoints) {
      const promised = [...(await readFile(join(cwd, `${name}.ts`), 'utf8')).matchAll(/\/\/ => (.*)$/gm)];
      const printed = await output(process.execPath, [`${name}.js`, url!], { cwd, env: servers });
      expect(printed.trimEnd().split('\n'), name).toEqual(promised.map((match) => match[1]));
    }
    expect(await dev.stop()).toMatchObject({ code: 0 });
  });
});
