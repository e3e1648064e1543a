// Each way of logging in is tried on a real API server, and compared with what kubectl makes of the same kubeconfig.
import { existsSync, readFileSync } from 'node:fs';
import { copyFile, mkdir, mkdtemp, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createClientSet } from 'annals/k8s';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { findProgram } from '../../src/local/binaries/find.ts';
import { installed } from '../gateway/support.ts';
import { issueChain } from '../support/certificates.ts';
import { Child } from '../support/child.ts';
import { startScript } from '../support/cli.ts';
import { CLIENT, startIssuer } from './oidc-issuer.ts';
import { failure, times, useCluster } from './support.ts';
import { review, userOf } from './who-am-i.ts';

const folder = await mkdtemp(join(tmpdir(), 'annals-logins-'));
const file = (name: string) => join(folder, name);
const read = (path: string) => readFileSync(path, 'utf8');
await issueChain(folder);
const issuer = await startIssuer({ cert: readFileSync(file('server.crt')), key: readFileSync(file('server.key')) });
afterAll(async () => {
  issuer.stop();
  await rm(folder, { recursive: true });
});
afterEach(() => void vi.unstubAllEnvs().useRealTimers().restoreAllMocks());

// A client that asks for the name annals.test gets the chain. Every other client gets the server's own certificate.
const cluster = useCluster({
  users: [{ name: 'other' }],
  apiServerArgs: [
    `--tls-sni-cert-key=${file('server.crt')},${file('server.key')}:annals.test`,
    `--client-ca-file=${file('intermediate.crt')}`,
    `--oidc-issuer-url=${issuer.url}`,
    `--oidc-client-id=${CLIENT.id}`,
    `--oidc-ca-file=${file('root.crt')}`,
    '--oidc-username-prefix=-',
  ],
});
let files = 0;

async function write(user: object, settings: object = { 'certificate-authority-data': btoa(cluster.plane.ca) }) {
  const path = file(`config-${++files}`);
  const config = {
    'current-context': 'a',
    contexts: [{ name: 'a', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster: { server: cluster.plane.server, ...settings } }],
    users: [
      { name: 'unused', user: { token: 'kept' } },
      { name: 'u', user },
    ],
  };
  await writeFile(path, JSON.stringify(config), { mode: 0o600 });
  return path;
}

const kubectlArgs = (kubeconfig: string) => [
  '--kubeconfig',
  kubeconfig,
  'create',
  '--raw',
  review.path,
  '-f',
  file('review'),
];
beforeAll(() => writeFile(file('review'), JSON.stringify(review.body)));

/** The user that kubectl logs in as, or `refused`. */
async function theirs(kubeconfig: string) {
  const { code, stdout, stderr } = await new Child(await findProgram('kubectl'), kubectlArgs(kubeconfig), { input: '' })
    .exited;
  expect([0, 1], stderr).toContain(code);
  return code === 0 ? JSON.parse(stdout).status.userInfo.username : 'refused';
}

/** The user that a client set logs in as, or its error's code and message. */
async function ours(kubeconfig: string) {
  using clients = await createClientSet({ kubeconfig });
  return await userOf(clients).catch(({ code, message }) => `${code}: ${message}`);
}

const both = (kubeconfig: string) => Promise.all([theirs(kubeconfig), ours(kubeconfig)]);

describe('certificate authorities', () => {
  const trusting = (settings: object) =>
    write({ token: cluster.plane.token }, { 'tls-server-name': 'annals.test', ...settings });

  test.for(['root', 'intermediate', 'server'])('the %s certificate is enough to trust the server', async (name) => {
    const [first] = read(file(`${name}.crt`)).match(/^[^]+?END CERTIFICATE-----\n/)!;
    expect(await both(await trusting({ 'certificate-authority-data': btoa(first) }))).toEqual(['admin', 'admin']);
  });

  test.for(['stranger', 'client'])('the %s certificate is not, whatever SSL_CERT_FILE says', async (name) => {
    vi.stubEnv('SSL_CERT_FILE', file('root.crt'));
    const outcomes = await both(await trusting({ 'certificate-authority': `${name}.crt` }));
    expect(outcomes).toEqual(['refused', expect.stringMatching(/^INVALID.*certificate/)]);
  });

  // On macOS, Go asks the system and ignores these variables.
  test.skipIf(process.platform !== 'linux')('with none given, SSL_CERT_FILE and SSL_CERT_DIR count', async () => {
    const kubeconfig = await trusting({});
    vi.stubEnv('SSL_CERT_FILE', file('missing'));
    expect(await both(kubeconfig)).toEqual(['refused', expect.stringMatching(/^INVALID.*certificate/)]);
    vi.stubEnv('SSL_CERT_FILE', file('intermediate.crt'));
    expect(await both(kubeconfig)).toEqual(['admin', 'admin']);
    await mkdir(file('authorities'));
    await copyFile(file('root.crt'), file('authorities/root.crt'));
    vi.stubEnv('SSL_CERT_FILE', '').stubEnv('SSL_CERT_DIR', `${file('missing')}:${file('authorities')}`);
    expect(await both(kubeconfig)).toEqual(['admin', 'admin']);
  });
});

describe('token files', () => {
  beforeAll(async () => {
    await writeFile(file('token'), `${cluster.plane.token}\n`);
    await writeFile(file('empty'), '\n');
  });

  test.for([
    ['token', 'admin'],
    ['missing', 'other'],
    ['empty', 'other'],
  ])('the file "%s" beside a token logs in as %s', async ([tokenFile, user]) => {
    expect(await both(await write({ tokenFile, token: cluster.plane.users.other.token }))).toEqual([user, user]);
  });

  test.for(['missing', 'empty'])('the file "%s" alone is an error that names it', async (tokenFile) => {
    expect(await both(await write({ tokenFile }))).toEqual(['refused', expect.stringContaining(file(tokenFile))]);
  });

  test('a file that goes missing leaves its last token in use', async () => {
    await copyFile(file('token'), file('passing'));
    using clients = await createClientSet({ kubeconfig: await write({ tokenFile: 'passing' }) });
    await userOf(clients);
    await rm(file('passing'));
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 120_000 });
    expect(await userOf(clients)).toBe('admin');
  });

  test("a program's token that is not text is refused, and not quoted", async () => {
    const error = await failure(createClientSet({ restConfig: { server: cluster.plane.server, token: 12345 as any } }));
    expect(error).toMatchObject({ code: 'INVALID', message: expect.stringMatching(/^\D*token must be text\D*$/) });
  });
});

describe('credential plugins', () => {
  const apiVersion = 'client.authentication.k8s.io/v1';
  /** A plugin that runs the shell commands `first`, and then prints `status`. */
  const plugin = (first: string, status: object = { token: cluster.plane.token }, interactiveMode = 'IfAvailable') => ({
    exec: {
      apiVersion,
      interactiveMode,
      command: 'sh',
      args: ['-c', `${first}\nprintf %s "$CREDENTIAL"`],
      env: [{ name: 'CREDENTIAL', value: JSON.stringify({ apiVersion, kind: 'ExecCredential', status }) }],
    },
  });
  const waitFor = (name: string) => `until [ -e '${file(name)}' ] || [ ! -e '${folder}' ]; do sleep 0.05; done`;

  test('a device code is shown while the plugin waits for the login', async () => {
    const kubeconfig = await write(plugin(`echo 'Enter the code WXYZ' >&2; ${waitFor('entered')}`));
    await using kubectl = new Child(await findProgram('kubectl'), kubectlArgs(kubeconfig), { input: '' });
    await using program = startScript('test/k8s/scripts/who-am-i.ts', [kubeconfig], { input: '' });
    await Promise.all([kubectl, program].map((child) => child.waitForLine('Enter the code WXYZ')));
    await writeFile(file('entered'), '');
    expect(await kubectl.exited).toMatchObject({ code: 0, stderr: 'Enter the code WXYZ\n' });
    expect(await program.exited).toMatchObject({ code: 0, stderr: 'Enter the code WXYZ\n', stdout: 'user admin\n' });
  });

  test('a login may take longer than the default deadline', async () => {
    const kubeconfig = await write(plugin(`touch '${file('started')}'; ${waitFor('finished')}`));
    using clients = await createClientSet({ kubeconfig });
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const user = userOf(clients);
    await vi.waitFor(() => expect(existsSync(file('started'))).toBe(true), 30_000);
    vi.advanceTimersByTime(120_000).useRealTimers();
    await writeFile(file('finished'), '');
    expect(await user).toBe('admin');
  });

  test('a browser that the plugin leaves open holds nothing up', async () => {
    const kubeconfig = await write(plugin(`(${waitFor('closed')}) > /dev/null &`));
    expect(await ours(kubeconfig)).toBe('admin');
    await writeFile(file('closed'), '');
  });

  test.skipIf(process.platform !== 'linux' || !installed('script'))(
    'a plugin can ask a question on the terminal',
    async () => {
      const asking = `echo "$KUBERNETES_EXEC_INFO" | grep -q '"interactive":true' || exit 1; echo Password >&2; read typed; [ "$typed" = open ] || exit 1`;
      const kubeconfig = await write(plugin(asking, undefined, 'Always'));
      const commands = [
        [await findProgram('kubectl'), ...kubectlArgs(kubeconfig)],
        [process.execPath, '--import', 'tsx', 'test/k8s/scripts/who-am-i.ts', kubeconfig],
      ];
      for (const command of commands) {
        const line = command.map((word) => `'${word}'`).join(' ');
        await using terminal = new Child('script', ['-qec', line, '/dev/null'], {
          env: { TSX_TSCONFIG_PATH: 'test/tsconfig.json' },
        });
        await terminal.waitForLine('Password');
        terminal.process.stdin.write('open\n');
        expect(await terminal.exited).toMatchObject({ code: 0, stdout: expect.stringContaining('admin') });
      }
    },
  );

  test('a plugin is not run beside a client certificate or a token', async () => {
    const marking = plugin(`touch '${file('ran')}'`);
    const certificate = { 'client-certificate': 'client.crt', 'client-key': 'client.key' };
    expect(await both(await write({ ...marking, ...certificate }))).toEqual(['client', 'client']);
    expect(await both(await write({ ...marking, token: cluster.plane.users.other.token }))).toEqual(['other', 'other']);
    expect(existsSync(file('ran'))).toBe(false);
  });

  test('a plugin can give a client certificate', async () => {
    const status = { clientCertificateData: read(file('client.crt')), clientKeyData: read(file('client.key')) };
    expect(await both(await write(plugin('', status)))).toEqual(['client', 'client']);
  });

  test.for<[string, () => object]>([
    ['a token that is not text', () => plugin('', { token: 12345 })],
    ['only one of a certificate and its key', () => plugin('', { clientKeyData: read(file('client.key')) })],
    ['with a token or a certificate', () => plugin('', {})],
    ['no ExecCredential as JSON', () => plugin('echo Welcome')],
    ['failed: No such account', () => plugin('echo No such account >&2; exit 3')],
    ['failed: it ended with 3', () => plugin('exit 3')],
    ['needs a terminal', () => plugin('', undefined, 'Always')],
    [
      'is not installed. Ask for it',
      () => ({ exec: { ...plugin('').exec, command: './missing', installHint: 'Ask for it' } }),
    ],
  ])('a faulty plugin is refused with the words "%s"', async ([words, user]) => {
    vi.spyOn(process.stderr, 'write').mockReturnValue(true);
    const outcomes = await both(await write(user()));
    expect(outcomes).toEqual(['refused', expect.stringMatching(`^FORBIDDEN.*credential plugin.*${words}`)]);
    expect(outcomes[1]).not.toMatch(new RegExp(`12345|PRIVATE|${cluster.plane.token}`));
  });
});

describe('the oidc auth-provider', () => {
  const user = 'oidc-user';
  const login = (settings: object) => {
    const config = {
      'idp-issuer-url': issuer.url,
      'idp-certificate-authority-data': btoa(read(file('intermediate.crt'))),
      'client-id': CLIENT.id,
      'client-secret': CLIENT.secret,
      ...settings,
    };
    return write({ 'auth-provider': { name: 'oidc', config } });
  };
  const savedIn = (kubeconfig: string) =>
    parse(read(kubeconfig)).users.find(({ name }) => name === 'u').user['auth-provider'].config;
  const expired = (habits = {}) => ({ 'id-token': issuer.idToken(-60), 'refresh-token': issuer.refreshToken(habits) });

  // The API server fetches the issuer's keys a while after its start.
  beforeAll(async () => {
    const kubeconfig = await login({ 'id-token': issuer.idToken() });
    await vi.waitFor(async () => expect(await ours(kubeconfig)).toBe(user), { timeout: 60_000, interval: 250 });
  });

  test.for<[string, number, () => object]>([
    ['a valid id-token', 0, () => ({ ...expired(), 'id-token': issuer.idToken() })],
    ['an expired id-token', 1, expired],
    ['only a refresh token', 1, () => ({ 'refresh-token': issuer.refreshToken() })],
    ["an issuer that wants the client's name in the form", 1, () => expired({ wantsForm: true })],
    ['an issuer that has moved', 1, () => ({ ...expired(), 'idp-issuer-url': `${issuer.url}/moved/` })],
    [
      "the issuer's authority in a file",
      1,
      () => ({ ...expired(), 'idp-certificate-authority-data': '', 'idp-certificate-authority': file('root.crt') }),
    ],
  ])('with %s, the login works after %i refreshes', async ([, refreshes, settings]) => {
    for (const logIn of [theirs, ours]) {
      const before = issuer.refreshes;
      expect(await logIn(await login(settings()))).toBe(user);
      expect(issuer.refreshes - before).toBe(refreshes);
    }
  });

  test.for<[string, () => object]>([
    ['FORBIDDEN.*no refresh-token', () => ({ 'id-token': issuer.idToken(-60) })],
    ['FORBIDDEN.*invalid_grant.*Log in again', () => ({ 'refresh-token': 'revoked-token' })],
    ['FORBIDDEN.*invalid_client', () => ({ ...expired(), 'client-secret': 'wrong' })],
    ['FORBIDDEN.*no id_token', () => expired({ omitsIdToken: true })],
    ['UNAVAILABLE.*status 503', () => expired({ isDown: true })],
    ['INVALID.*status 404.*idp-issuer-url', () => ({ ...expired(), 'idp-issuer-url': `${issuer.url}/wrong` })],
    [
      'INVALID.*idp-certificate-authority',
      () => ({ ...expired(), 'idp-certificate-authority-data': btoa(read(file('stranger.crt'))) }),
    ],
  ])('a login that cannot be refreshed fails with %s', async ([pattern, settings]) => {
    expect(await theirs(await login(settings()))).toBe('refused');
    const kubeconfig = await login(settings());
    const before = read(kubeconfig);
    const outcome = await ours(kubeconfig);
    expect(outcome).toMatch(new RegExp(`^${pattern}`));
    expect(outcome).not.toContain('revoked-token');
    expect(read(kubeconfig)).toBe(before);
  });

  test('kubectl and a client set take turns with a refresh token that works only once', async () => {
    // A token with under ten seconds left is refreshed at each use.
    const kubeconfig = await login(expired({ life: 9 }));
    const original = parse(read(kubeconfig));
    using clients = await createClientSet({ kubeconfig });
    expect(await userOf(clients)).toBe(user);
    Object.assign(original.users[1].user['auth-provider'].config, clients.restConfig().authProvider!.config);
    expect(parse(read(kubeconfig))).toEqual(original);
    expect((await stat(kubeconfig)).mode & 0o777).toBe(0o600);

    expect(await theirs(kubeconfig)).toBe(user);
    const left = savedIn(kubeconfig)['refresh-token'];
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 2000 });
    expect(await userOf(clients)).toBe(user);
    expect(savedIn(kubeconfig)['refresh-token']).not.toBe(left);
  });

  test('concurrent requests and client sets share one refresh', async () => {
    const kubeconfig = await login(expired());
    const before = issuer.refreshes;
    expect(await Promise.all(times(5, () => ours(kubeconfig)))).toEqual(times(5, () => user));
    expect(issuer.refreshes - before).toBe(1);
  });

  test('tokens that cannot be saved are used all the same, with a warning', async () => {
    const kubeconfig = await login(expired({ life: 9 }));
    await writeFile(`${kubeconfig}.lock`, '');
    const warnings: string[] = [];
    using clients = await createClientSet({ kubeconfig, onWarning: (warning) => warnings.push(warning) });
    expect(await userOf(clients)).toBe(user);
    expect(warnings).toEqual([expect.stringContaining(`could not be saved in ${kubeconfig}`)]);
    await rm(`${kubeconfig}.lock`);
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 2000 });
    expect(await userOf(clients)).toBe(user);
    expect(savedIn(kubeconfig)).toEqual(clients.restConfig().authProvider!.config);
  });

  test('a provider that is not known is named', async () => {
    const outcomes = await both(await write({ 'auth-provider': { name: 'odic' } }));
    expect(outcomes).toEqual(['refused', expect.stringMatching(/^INVALID.*"odic"/)]);
  });
});
