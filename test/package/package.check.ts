// The package as its users get it: installed outside the checkout, from a tarball and from git.
import { cp, mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { findRunningDev } from '../../src/local/dev/running.ts';
import { startEtcd } from '../../src/local/etcd/start.ts';
import { CLIENT, signIn, startProvider } from '../access/provider.ts';
import { helm } from '../deploy/helm.ts';
import { Child, type ChildOptions } from '../support/child.ts';
import { isolated } from '../support/cli.ts';

const root = fileURLToPath(new URL('../..', import.meta.url));
const tool = (name: string) => join(root, 'node_modules/.bin', name);
const scratch = await mkdtemp(join(tmpdir(), 'annals-package-'));
const tarball = join(scratch, `annals-${manifest.version}.tgz`);
const NPM_FLAGS = ['--engine-strict', '--prefer-offline', '--no-audit', '--no-fund'];
const COUNT = ['sql', 'select count(*) from records'];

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

/** Makes a project, and installs packages in it. */
async function install(cwd: string, ...packages: string[]) {
  await mkdir(cwd);
  await writeFile(join(cwd, 'package.json'), JSON.stringify({ private: true, type: 'module' }));
  await output('npm', ['install', ...packages, ...NPM_FLAGS], { cwd });
}

/** Does what an installation does with the command in `cwd`: an archive, sign-in, `--server` and notifications. */
async function useAsAnInstallation(cwd: string, endpoints: readonly string[]) {
  const command = join(cwd, 'node_modules/.bin/annals');
  const env = { ANNALS_ENDPOINTS: endpoints.join(','), ANNALS_CACHE_DIR: join(cwd, 'cache') };
  const annals = (...args: string[]) => output(command, args, { cwd, env });
  await annals('archive', 'init', 'history');
  await annals('put', 'test/greeting', '"hello"');
  expect(await annals('archive', 'flush')).toContain('1 change');
  expect(await annals('notify', 'trial', 'test', '--dry-run')).toContain('greeting');

  const provider = await startProvider();
  onTestFinished(provider.stop);
  provider.addPerson('ada', 'staff');
  await writeFile(join(cwd, 'rules.yaml'), '- group: staff\n');
  const flags = ['--tokens', 'rules.yaml', '--oidc-issuer', provider.issuer, '--oidc-client-id', CLIENT.clientId];
  const secret = { ANNALS_OIDC_CLIENT_SECRET: CLIENT.clientSecret };
  await using gateway = new Child(
    command,
    ['serve', '--listen', '0', ...flags],
    isolated({ cwd, env: { ...env, ...secret } }),
  );
  const [url] = /http:\S+\d/.exec(await gateway.waitForLine('Serving'))!;
  const answer = await fetch(`${url}/v1/kv/test/greeting`, { headers: await signIn(url, 'ada') });
  expect(await answer.json()).toMatchObject({ value: 'hello' });
  const token = { ANNALS_TOKEN: await provider.jwt({ groups: ['staff'] }) };
  expect(await output(command, ['--server', url, 'history', 'test'], { cwd, env: token })).toContain('test/greeting');

  expect(await helm(['template', 'annals', join(cwd, 'node_modules/annals/deploy/chart')])).toContain(
    'kind: StatefulSet',
  );
  return { command, env, annals };
}

beforeAll(() => output('npm', ['pack', '--pack-destination', scratch], { cwd: root }));
afterAll(() => rm(scratch, { recursive: true, force: true }));

test('publint finds nothing', async () => {
  expect(await output(tool('publint'), [tarball, '--strict'], { cwd: scratch })).toContain('All good');
});

test('the types of every entry point resolve, in Node and in bundlers', async () => {
  expect(await output(tool('attw'), [tarball, '--profile', 'esm-only'], { cwd: scratch })).toContain('annals/client');
});

test('without the optional parts everything works but SQL, which says what to install', async () => {
  const cwd = join(scratch, 'lean');
  await install(cwd, tarball, '--omit=optional');
  await using etcd = await startEtcd();
  const { command, env, annals } = await useAsAnInstallation(cwd, etcd.endpoints);
  const { code, stderr } = await new Child(command, COUNT, isolated({ cwd, env })).exited;
  const advice = `npm install @duckdb/node-api@${manifest.optionalDependencies['@duckdb/node-api']}`;
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining(advice) });
  await output('npm', [...advice.split(' ').slice(1), ...NPM_FLAGS], { cwd });
  expect(await annals(...COUNT)).toMatch(/^ *1$/m);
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
    await install(cwd, address, `@types/node@${manifest.devDependencies['@types/node']}`);
    await cp(new URL('programs', import.meta.url), cwd, { recursive: true });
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
    expect(await readdir(join(cwd, 'node_modules/annals/dist/workers'))).toContainEqual(expect.stringMatching(/^s3-/));
  });

  test('the chart, sign-in, notifications and SQL work', async () => {
    await using etcd = await startEtcd();
    const { annals } = await useAsAnInstallation(cwd, etcd.endpoints);
    expect(await annals(...COUNT)).toMatch(/^ *1$/m);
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
