import { mkdir, mkdtemp, readdir, readFile, rename, rm, stat, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { caller, serve, useEtcd } from '../gateway/support.ts';
import { run, start } from '../support/cli.ts';
import { bearer, CLIENT, LOGIN_CLIENT, signIn, startProvider, UserAgent } from './provider.ts';

const servers = useEtcd();
let provider: Awaited<ReturnType<typeof startProvider>>;
let folder: string;
beforeAll(async () => {
  [provider, folder] = await Promise.all([startProvider(), mkdtemp(join(tmpdir(), 'annals-access-'))]);
  provider.addPerson('ada', 'shop');
});
afterAll(async () => {
  provider?.stop();
  await rm(folder, { recursive: true });
});

async function startServe(args: string[], env = {}) {
  const { registry, prefix } = await servers.open();
  await registry.put('test/a', 'hello');
  const target = ['--endpoints', servers.etcd.endpoints.join(), '--prefix', prefix, '--listen', '127.0.0.1:0'];
  const child = await start(['serve', ...target, ...args], { env });
  onTestFinished(() => child[Symbol.asyncDispose]());
  const line = await child.waitForLine('Serving');
  return { registry, child, line, url: /http:\S+(?=\/ )/.exec(line)![0] };
}

test(
  'annals login keeps a token for one gateway, which commands renew, and logout revokes',
  { timeout: 180_000 },
  async () => {
    const rules = join(folder, 'rules.yaml');
    await writeFile(rules, '- group: shop\n  paths: [test]\n');
    const oidc = ['--oidc-issuer', provider.issuer, '--oidc-client-id', CLIENT.clientId];
    const { url, line } = await startServe([...oidc, '--oidc-login-client-id', LOGIN_CLIENT, '--tokens', rules], {
      ANNALS_OIDC_CLIENT_SECRET: CLIENT.clientSecret,
    });
    expect(line).toContain('(read-only, with tokens and sign-in)');
    expect((await caller(url, await signIn(url, 'ada')).call('/v1/kv/test/a')).body.value).toBe('hello');

    // Every token is then too close to its end to be sent.
    provider.settings.idTokenSeconds = 20;
    const env = { ANNALS_HOME: join(folder, 'home') };
    const get = (server = url) => run(['--server', server, 'get', 'test/a', '-o', 'json'], { env });
    await using login = await start(['login', `${url}/`], { env });
    await expect.poll(() => login.stderr).toMatch(/\/auth\?\S+\n/);
    await new UserAgent().visit(/^http:\S+$/m.exec(login.stderr)![0], { login: 'ada' });
    expect(await login.exited).toMatchObject({ code: 0, stdout: expect.stringContaining('as ada@example.com.') });
    const logins = join(env.ANNALS_HOME, 'logins');
    const file = join(logins, (await readdir(logins))[0]);
    expect([(await stat(logins)).mode & 0o777, (await stat(file)).mode & 0o777]).toEqual([0o700, 0o600]);

    const { refreshes } = provider.counts;
    for (const { stdout, stderr } of await Promise.all([get(), get(`${url}/clusters/default`), get()]))
      expect(stdout, stderr).toContain('hello');
    expect(provider.counts.refreshes).toBeGreaterThan(refreshes);
    expect((await get(url.replace('127.0.0.1', 'localhost'))).stderr).toContain('Sign in');

    const copy = await readFile(file);
    expect(await run(['logout', url], { env })).toMatchObject({
      code: 0,
      stdout: `Signed out of ${url}.\n`,
      stderr: '',
    });
    await expect(stat(file)).rejects.toThrow('ENOENT');
    await writeFile(file, copy);
    expect((await get()).stderr).toMatch(/has expired\. Run: .* login http/);

    await using device = await start(['login', '--device'], { env: { ...env, ANNALS_SERVER: url } });
    await expect.poll(() => device.stderr).toMatch(/the code \S+\n/);
    const [, address, code] = /Open (\S+) .* the code (\S+)/.exec(device.stderr)!;
    await new UserAgent().visit(address, { user_code: code, login: 'ada' });
    expect(await device.exited).toMatchObject({ code: 0, stdout: expect.stringContaining('as ada@example.com.') });
  },
);

test('annals login says why it cannot work', async () => {
  const { registry } = await servers.open();
  const plain = await serve({ registry });
  const confidential = await serve({ registry, oidc: { issuer: provider.issuer, ...CLIENT } });
  const outcomes = await Promise.all([run(['login', plain.url]), run(['login', confidential.url, '--device'])]);
  expect(outcomes.map(({ stderr }) => stderr)).toEqual([
    expect.stringContaining('has no sign-in'),
    expect.stringContaining('--oidc-login-client-id'),
  ]);
});

test('a token file is read again when it is replaced, and a broken one leaves the old tokens in force', async () => {
  const [old, next] = ['the-first-token-of-these', 'the-second-token-of-these'];
  let versions = 0;
  /** Replaces the file as the kubelet does in a mounted Secret. */
  async function mount(text: string) {
    const version = join(folder, `version-${++versions}`);
    await mkdir(version);
    await writeFile(join(version, 'tokens.yaml'), text);
    await symlink(version, join(folder, 'next'));
    await rename(join(folder, 'next'), join(folder, 'data'));
  }
  await mount(`- { name: old, token: ${old} }`);
  const { url, child, registry } = await startServe(['--tokens', join(folder, 'data/tokens.yaml')]);
  const codeOf = (token: string) => async () => (await caller(url, bearer(token)).call('/v1/status')).status;

  for (const [text, fault] of [
    [`- { name: next, token: ${next}`, 'tokens.yaml'],
    ['', 'at least one token'],
  ]) {
    await mount(text);
    const logged = async () => (await codeOf(old)()) === 200 && child.stderr.match(/.*cannot be used.*/g)?.at(-1);
    await expect.poll(logged).toEqual(expect.stringContaining(fault));
  }
  await mount(`\uFEFF- name: next\r\n  token: ${next}\r\n  access: write\r\n`);
  await expect.poll(codeOf(old)).toBe(401);
  const write = { method: 'PUT', body: '1', headers: { 'content-type': 'application/json' } };
  await caller(url, bearer(next)).call('/v1/kv/test/b', write);
  expect((await registry.get('test/b'))?.actor).toBe('next');
  await mount('[]');
  await expect.poll(codeOf(next)).toBe(401);
  expect(child.stderr).not.toContain(next);
});

test('audit serve reads its secret again when the file changes', async () => {
  const [file, old, next] = [join(folder, 'secret'), 'the-first-secret-here', 'the-second-secret-here'];
  await writeFile(file, `${old}\n`);
  const target = ['--endpoints', servers.etcd.endpoints.join(), '--listen', '127.0.0.1:0'];
  await using child = await start(['audit', 'serve', ...target, '--secret-file', file]);
  const [url] = /http:\S+audit/.exec(await child.waitForLine('Receiving'))!;
  const post = { method: 'POST', body: '{"kind":"EventList","items":[]}' };
  const isAccepted = async (secret: string) =>
    (await fetch(url, { ...post, headers: { ...bearer(secret), 'content-type': 'application/json' } })).ok;
  expect([await isAccepted(old), await isAccepted(next)]).toEqual([true, false]);
  await writeFile(file, `${next}\n`);
  await expect.poll(() => isAccepted(next)).toBe(true);
  expect(await isAccepted(old)).toBe(false);
});

test('a stream ends when its token is withdrawn, and outlasts a change to another token', async () => {
  const [kept, withdrawn] = ['kept', 'withdrawn'].map((name) => ({ name, token: `the-token-that-is-${name}` }));
  let tokens = [kept, withdrawn];
  const { url, registry } = await servers.setUp({ tokens: () => tokens, recheckInterval: 20 });
  const [first, second] = await Promise.all(tokens.map(({ token }) => caller(url, bearer(token)).stream('/v1/watch')));
  tokens = [kept];
  await second.ended;
  await registry.put('test/a', 1);
  expect(await first.events(1)).toMatchObject([{ key: 'test/a' }]);
});

test('serve refuses settings that would do nothing, or would be unsafe', async () => {
  const oidc = ['--oidc-issuer', provider.issuer, '--oidc-client-id', 'annals'];
  const two = ['--cluster', 'a=/a', '--cluster', 'b=/b', '--authorize', 'kubernetes'];
  const cases: [string[], string][] = [
    [['--oidc-groups-claim', 'roles'], 'needs both --oidc-issuer and --oidc-client-id'],
    [[...oidc, '--public-url', 'http://annals.example.com'], 'https address'],
    [[...oidc, '--secrets'], '--secrets has no effect'],
    [['--kubeconfig', 'config'], 'only with --authorize kubernetes'],
    [two, '--cluster-kubeconfig a=FILE'],
  ];
  for (const [args, message] of cases) {
    const outcome = await run(['serve', '--endpoints', servers.etcd.endpoints.join(), ...args]);
    expect(outcome, args.join(' ')).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  }
});
