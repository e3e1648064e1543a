import { createHash } from 'node:crypto';
import { mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { describe, expect } from 'vitest';
import { findProgram } from '../../src/local/binaries/find.ts';
import { DownloadProgress } from '../../src/local/binaries/progress.ts';
import { officialRelease } from '../../src/local/binaries/releases.ts';
import { run } from '../../src/local/system/run.ts';
import { runScript } from '../support/cli.ts';
import { test } from './helpers.ts';
import { directoryOfPrograms, startReleaseServer } from './release-server.ts';

const LINUX = { platform: 'linux', arch: 'x64' } as const;
const MAC = { platform: 'darwin', arch: 'arm64' } as const;
const KUBECTL = 'https://dl.k8s.io/release/v1.34.1/bin/linux/amd64/kubectl';
const ETCD = 'https://github.com/etcd-io/etcd/releases/download/v3.5.21';
const ENVTEST = 'https://github.com/kubernetes-sigs/controller-tools/releases/download/envtest-v1.34.1';

const script = (body: string) => `#!/bin/sh\n${body}\n`;
const digest = (content: string | Buffer, algorithm = 'sha256') => createHash(algorithm).update(content).digest('hex');
const kubectlFiles = { [KUBECTL]: script('echo official'), [`${KUBECTL}.sha256`]: digest(script('echo official')) };

async function writeProgram(path: string, body = '') {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, script(body), { mode: 0o755 });
  return path;
}

async function archiveOf(directory: string, inner: string, programs: string[]) {
  for (const name of programs) await writeProgram(join(directory, 'packed', inner, name), `echo ${name}`);
  await run('tar', ['-czf', join(directory, 'archive'), '-C', join(directory, 'packed'), inner]);
  return readFile(join(directory, 'archive'));
}

/** A machine with an empty cache and nothing on PATH but what the test puts in `directory`/path. */
function bareMachine(directory: string, mirror: { url: string }) {
  const env = {
    PATH: join(directory, 'path'),
    ANNALS_CACHE_DIR: join(directory, 'cache'),
    ANNALS_DOWNLOAD_MIRROR: mirror.url,
  };
  const output = { text: '', write: (text: string) => (output.text += text) };
  return { env, output, machine: LINUX };
}

const cacheContents = async (directory: string) =>
  (await readdir(join(directory, 'cache'), { recursive: true })).toSorted();

describe('finding', () => {
  test('prefers the setting, then ANNALS_BIN_DIR, then PATH, then the cache', async ({ directory }) => {
    await using mirror = await startReleaseServer();
    const options = bareMachine(directory, mirror);
    await mkdir(join(directory, 'chosen'));
    Object.assign(options.env, { ANNALS_BIN_DIR: join(directory, 'chosen') });
    for (const place of ['cache/bin', 'path', 'chosen']) {
      const path = await writeProgram(join(directory, place, 'kube-apiserver'));
      expect(await findProgram('kube-apiserver', options)).toBe(path);
    }
    Object.assign(options.env, { ANNALS_KUBE_APISERVER: await writeProgram(join(directory, 'named')) });
    expect(await findProgram('kube-apiserver', options)).toBe(join(directory, 'named'));
    expect([options.output.text, mirror.requests]).toEqual(['', []]);
  });

  test.for(['ANNALS_ETCD', 'ANNALS_BIN_DIR'])(
    'a wrong %s is an error, never passed over',
    async (name, { directory }) => {
      await using mirror = await startReleaseServer();
      const options = bareMachine(directory, mirror);
      await writeProgram(join(directory, 'path/etcd'));
      Object.assign(options.env, { [name]: join(directory, 'typo') });
      await expect(findProgram('etcd', options)).rejects.toThrow(`${name} is ${join(directory, 'typo')}, which is not`);
    },
  );

  test('says what was tried when a program cannot be had', async ({ directory }) => {
    await using mirror = await startReleaseServer();
    await expect(
      findProgram('kube-controller-manager', { ...bareMachine(directory, mirror), machine: MAC }),
    ).rejects.toMatchObject({
      code: 'NOT_FOUND',
      message: [
        'kube-controller-manager is not on PATH and could not be installed.',
        '  conda-forge: micromamba is not on PATH',
        '  official release: there is none for darwin on arm64',
        'Install it and put it on PATH, or set ANNALS_KUBE_CONTROLLER_MANAGER to its path.',
      ].join('\n'),
    });
  });

  test('names the setting to change when the cache cannot be made', async ({ directory }) => {
    await using mirror = await startReleaseServer();
    await writeFile(join(directory, 'cache'), '');
    await expect(findProgram('etcd', bareMachine(directory, mirror))).rejects.toThrow('Set ANNALS_CACHE_DIR');
  });
});

describe('the official release', () => {
  test('of etcd is unpacked, and brings etcdctl with it', async ({ directory }) => {
    const name = 'etcd-v3.5.21-linux-amd64';
    const archive = await archiveOf(directory, name, ['etcd', 'etcdctl', 'README.md']);
    const sums = `${digest('other')}  etcd-v3.5.21-linux-arm64.tar.gz\r\n${digest(archive)}  ${name}.tar.gz\r\n`;
    await using mirror = await startReleaseServer({
      [`${ETCD}/SHA256SUMS`]: sums,
      [`${ETCD}/${name}.tar.gz`]: (response) => response.writeHead(302, { location: '/elsewhere' }).end(),
      'https://elsewhere': archive,
    });
    const options = bareMachine(directory, mirror);
    expect(await run(await findProgram('etcd', options), [])).toBe('etcd\n');
    expect(await run(await findProgram('etcdctl', options), [])).toBe('etcdctl\n');
    expect(mirror.requests).toHaveLength(3);
    expect(options.output.text).toMatch(/^Downloading http.*tar\.gz\n {2}\[#+\] 100% of/);
    expect(await cacheContents(directory)).toEqual(['bin', 'bin/etcd', 'bin/etcdctl', 'lock']);
  });

  test("of the API server for macOS is envtest's, whose other programs are not kept", async ({ directory }) => {
    const name = 'envtest-v1.34.1-darwin-arm64.tar.gz';
    const archive = await archiveOf(directory, 'controller-tools/envtest', ['kube-apiserver', 'etcd']);
    const sums = `${digest(archive, 'sha512')}  /${name}\n`;
    await using mirror = await startReleaseServer({
      [`${ENVTEST}/${name}`]: archive,
      [`${ENVTEST}/${name}.sha512`]: sums,
    });
    const path = await findProgram('kube-apiserver', { ...bareMachine(directory, mirror), machine: MAC });
    expect(await run(path, [])).toBe('kube-apiserver\n');
    expect(await cacheContents(directory)).toEqual(['bin', 'bin/kube-apiserver', 'lock']);
  });

  test('has an address for each system', () => {
    const windows = { platform: 'win32', arch: 'x64' } as const;
    expect(officialRelease('etcd', MAC)?.url).toBe(`${ETCD}/etcd-v3.5.21-darwin-arm64.zip`);
    expect(officialRelease('etcd', windows)?.url).toBe(`${ETCD}/etcd-v3.5.21-windows-amd64.zip`);
    expect(officialRelease('kubectl', windows)?.checksumUrl).toMatch(/\/bin\/windows\/amd64\/kubectl\.exe\.sha256$/);
    expect(officialRelease('helm', MAC)?.url).toMatch(/\/helm-v[\d.]+-darwin-arm64\.tar\.gz$/);
    expect(officialRelease('promtool', LINUX)?.url).toMatch(/\/prometheus-[\d.]+\.linux-amd64\.tar\.gz$/);
    expect(officialRelease('kube-controller-manager', windows)).toBeUndefined();
    expect(officialRelease('etcd', { platform: 'freebsd', arch: 'x64' })).toBeUndefined();
  });

  test('is used when micromamba fails', async ({ directory }) => {
    await using mirror = await startReleaseServer(kubectlFiles);
    await writeProgram(join(directory, 'path/micromamba'), 'echo no such package >&2; exit 1');
    const options = bareMachine(directory, mirror);
    expect(await run(await findProgram('kubectl', options), [])).toBe('official\n');
    await expect(findProgram('etcd', options)).rejects.toThrow('conda-forge: micromamba failed: no such package');
  });

  test('is fetched once when several processes need it', async ({ directory }) => {
    const { url, checksumUrl } = officialRelease('kubectl', process)!;
    const content = script('');
    await using mirror = await startReleaseServer({
      [checksumUrl]: digest(content),
      // Slow, so that the others arrive meanwhile.
      [url]: (response) => void setTimeout(() => response.end(content), 1000),
    });
    const PATH = await directoryOfPrograms(join(directory, 'path'), ['rm', 'sleep']);
    const env = { ...bareMachine(directory, mirror).env, PATH, ANNALS_BIN_DIR: undefined, ANNALS_KUBECTL: undefined };
    const outcomes = await Promise.all(
      [1, 2, 3].map(() => runScript('test/local/scripts/find-kubectl.ts', [], { env })),
    );
    expect(outcomes.map(({ stdout }) => stdout)).toEqual(Array(3).fill(`${join(directory, 'cache/bin/kubectl')}\n`));
    expect(mirror.requests).toEqual([checksumUrl, url]);
  });

  const faults: [string, Parameters<typeof startReleaseServer>[0], string][] = [
    ['was altered', { [KUBECTL]: script('echo altered') }, 'does not match its published checksum'],
    ['is missing', { [KUBECTL]: (response) => response.writeHead(404).end() }, 'could not be fetched (status 404)'],
    ['has a web page for a checksum', { [`${KUBECTL}.sha256`]: '<html>Sign in</html>' }, 'has no checksum for kubectl'],
    ["has only another file's checksum", { [`${KUBECTL}.sha256`]: `${digest('')}  kubelet` }, 'has no checksum'],
    [
      'breaks off',
      {
        [KUBECTL]: (response) =>
          response.writeHead(200, { 'content-length': 99 }).write('#!', () => response.destroy()),
      },
      'could not be fetched',
    ],
    [
      'is absurdly large',
      { [KUBECTL]: (response) => response.writeHead(200, { 'content-length': 2 ** 40 }).write('#!') },
      'more than the limit',
    ],
  ];
  test.for(faults)('leaves nothing in the cache if it %s', async ([, files, message], { directory }) => {
    await using mirror = await startReleaseServer({ ...kubectlFiles, ...files });
    await expect(findProgram('kubectl', bareMachine(directory, mirror))).rejects.toThrow(message);
    expect(await cacheContents(directory)).toEqual(['bin', 'lock']);
  });

  test('can be abandoned', async ({ directory }) => {
    const abort = new AbortController();
    await using mirror = await startReleaseServer({
      ...kubectlFiles,
      [KUBECTL]: (response) => response.write('#!', () => abort.abort(new Error('enough'))),
    });
    const finding = findProgram('kubectl', { ...bareMachine(directory, mirror), signal: abort.signal });
    await expect(finding).rejects.toThrow(/^enough$/);
    expect(await cacheContents(directory)).toEqual(['bin', 'lock']);
  });
});

test.for([
  [true, ['\r  [##----------------------]  10% of 10.0 MB', '\r  [########################] 100% of 10.0 MB', '\n']],
  [false, [30, 50, 80, 100].map((percent) => expect.stringMatching(`^  \\[[#-]+\\] +${percent}% of 10.0 MB\n$`))],
] as const)('progress is a bar on a terminal and a few lines elsewhere (terminal: %s)', ([isTTY, expected]) => {
  const written: string[] = [];
  const progress = new DownloadProgress({ isTTY, write: (text) => written.push(text) }, 10_000_000);
  for (let step = 0; step < 10; step++) progress.advance(1_000_000);
  progress.end();
  expect(isTTY ? [written[0], ...written.slice(-2)] : written).toEqual(expected);
});
