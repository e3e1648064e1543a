import type { GatewayOptions, OidcOptions } from 'annals/gateway';
import { generateKeyPair, UnsecuredJWT } from 'jose';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { chromiumPath, names, textOf, usePages } from '../dashboard/browser.ts';
import { caller, keysOf, pod, rawRequest, serve } from '../gateway/support.ts';
import { bearer, CLIENT, signIn, startProvider, UserAgent } from './provider.ts';

const { servers, built, newProfile } = usePages();
let provider: Awaited<ReturnType<typeof startProvider>>;
beforeAll(async () => void (provider = await startProvider()));
afterAll(() => provider?.stop());
beforeEach(() => {
  Object.assign(provider.settings, { isDown: false, givesRefreshTokens: true, idTokenSeconds: 3600 });
  provider.addPerson('ada', 'shop');
});

const RULES = [
  { group: 'shop', namespaces: ['shop'] },
  { group: 'shop', paths: ['test'], access: 'write' },
  { group: 'bank', paths: ['pod/bank'] },
  { group: 'system:masters', secrets: true },
] as const;

/** Two replicas of a gateway, each with a connection of its own. */
async function setUp(oidc: Partial<OidcOptions> = {}, options: GatewayOptions = {}) {
  const { registry, prefix } = await servers.open();
  for (const namespace of ['shop', 'bank']) await registry.put(`pod/${namespace}/-/-/${namespace}-1`, pod('one'));
  const replica = async () =>
    serve({
      registry: (await servers.open({ prefix, keeper: false })).registry,
      oidc: { issuer: provider.issuer, ...CLIENT, ...oidc },
      tokens: RULES,
      dashboard: built(),
      recheckInterval: 100,
      ...options,
    });
  const [{ url }, { url: other }] = await Promise.all([replica(), replica()]);
  return { registry, prefix, url, other };
}

const statusOf = (url: string, headers: Record<string, string>) => caller(url, headers).call('/v1/status');
const codeOf = (url: string, headers: Record<string, string>) => async () => (await statusOf(url, headers)).status;
const write = { method: 'PUT', body: '1', headers: { 'content-type': 'application/json' } };

describe('a bearer JWT', () => {
  const ada = { email: 'ada@example.com', groups: ['shop'] };

  test("gets what its groups' rules permit together, and writes under the person's name", async () => {
    const { url, registry } = await setUp({ audiences: ['scripts'] });
    const both = caller(url, bearer(await provider.jwt({ ...ada, groups: ['shop', 'bank'] })));
    expect(keysOf((await both.call('/v1/list')).body.items)).toEqual(['pod/bank/-/-/bank-1', 'pod/shop/-/-/shop-1']);
    expect((await both.call('/v1/kv/test/a', write)).status).toBe(201);
    expect((await both.call('/v1/kv/config/shop/a', write)).body.detail).toContain('may not put config/shop/a');
    expect((await registry.get('test/a'))?.actor).toBe('ada@example.com');

    const script = bearer(await provider.jwt({ sub: 'nightly-report', aud: 'scripts', groups: 'bank' }));
    expect((await statusOf(url, script)).body.caller).toMatchObject({ name: 'nightly-report', paths: ['pod/bank'] });
  });

  test('is refused, with the reason, unless it is sound', async () => {
    const { url } = await setUp();
    const { privateKey: otherKey } = await generateKeyPair('RS256');
    const unsigned = new UnsecuredJWT({ ...ada, iss: provider.issuer, aud: CLIENT.clientId }).setExpirationTime('1h');
    const cases: [Promise<string> | string, string][] = [
      [provider.jwt({ ...ada, exp: Date.now() / 1000 - 1 }), 'has expired'],
      [provider.jwt({ ...ada, exp: undefined }), '"exp"'],
      [provider.jwt({ ...ada, aud: 'another-application' }), '"aud"'],
      [provider.jwt({ ...ada, iss: 'https://login.example.org' }), 'does not know that token'],
      [provider.jwt(ada, otherKey), 'signature'],
      [unsigned.encode(), 'not valid'],
      [provider.jwt({ ...ada, email_verified: false }), 'has not verified'],
      [provider.jwt({ sub: 'ada@example.com', groups: ['shop'] }), 'claim "email"'],
      [provider.jwt({ sub: 'system:admin', groups: ['shop'] }), 'reserved'],
      [provider.jwt({ sub: 'system:serviceaccount:shop:default' }), 'does not know that token'],
    ];
    for (const [token, reason] of cases) {
      const { status, body } = await statusOf(url, bearer(await token));
      expect([status, body.detail]).toEqual([401, expect.stringContaining(reason)]);
    }
  });

  test("gives nothing to a stranger, not even with one of Kubernetes' own groups", async () => {
    const { url } = await setUp();
    const { call } = caller(url, bearer(await provider.jwt({ ...ada, groups: ['guests', 'system:masters'] })));
    for (const route of ['/v1/status', '/v1/list', '/metrics']) {
      const { status, body } = await call(route);
      expect([status, body.detail]).toEqual([403, expect.stringContaining('groups guests, system:authenticated ')]);
    }
  });
});

describe('a session', () => {
  test('works on every replica, and a copy of its cookie ends with it at sign-out', async () => {
    const { url, other, prefix } = await setUp({}, { recheckInterval: 1000 });
    const session = await signIn(url, 'ada');
    expect((await statusOf(other, session)).body.caller.name).toBe('ada@example.com');
    const stored = await servers.etcd.etcdctl('get', '--prefix', prefix);
    expect(stored).toContain('gateway/session/');
    for (const secret of ['ada@', session.cookie.split(/[=.]/)[1]]) expect(stored).not.toContain(secret);

    const watch = await caller(other, session).stream('/v1/watch/pod');
    const { revocations } = provider.counts;
    const { headers } = await caller(url, session).call('/auth/sign-out', { method: 'POST' });
    expect(headers.get('set-cookie')).toContain('Max-Age=0');
    expect(await statusOf(other, session)).toMatchObject({
      status: 401,
      body: { detail: expect.stringContaining('has ended') },
    });
    expect(provider.counts.revocations).toBeGreaterThan(revocations);
    await watch.ended;
  });

  test('follows the provider: replicas share each refresh, and a lost group or account ends it', async () => {
    const { url, other } = await setUp();
    const session = await signIn(url, 'ada');
    const wanted = provider.counts.refreshes + 3;
    while (provider.counts.refreshes < wanted) {
      const codes = await Promise.all([url, other, url, other].map((replica) => codeOf(replica, session)()));
      expect(codes).toEqual([200, 200, 200, 200]);
    }

    const watch = await caller(url, session).stream('/v1/watch/pod');
    provider.addPerson('ada', 'bank');
    await watch.ended;
    expect((await statusOf(other, session)).body.caller.paths).toEqual(['pod/bank']);
    provider.accounts.delete('ada');
    await expect.poll(codeOf(url, session)).toBe(401);
  });

  test.for([
    ['its lifetime', { sessionLifetime: 4000 }, {}],
    ['its ID token, if it has no refresh token', {}, { givesRefreshTokens: false, idTokenSeconds: 5 }],
  ] as const)('ends with %s', async ([, oidc, settings]) => {
    Object.assign(provider.settings, settings);
    const { url } = await setUp(oidc);
    const session = await signIn(url, 'ada');
    await (
      await caller(url, session).stream('/v1/watch/pod')
    ).ended;
    await expect.poll(codeOf(url, session)).toBe(401);
  });

  test('and a JWT are refused while the provider cannot be asked, and work again afterwards', async () => {
    const { url } = await setUp();
    const callers = [await signIn(url, 'ada'), bearer(await provider.jwt({ groups: ['shop'] }))];
    const watches = await Promise.all(callers.map((headers) => caller(url, headers).stream('/v1/watch/pod')));
    provider.settings.isDown = true;
    await Promise.all(watches.map(({ ended }) => ended));
    for (const headers of callers) {
      const { status, body } = await statusOf(url, headers);
      expect([status, body.detail]).toEqual([503, expect.stringContaining(`${provider.issuer} cannot be asked`)]);
    }
    provider.settings.isDown = false;
    for (const headers of callers) await expect.poll(codeOf(url, headers)).toBe(200);
  });

  test('counts for nothing in a request that another site has caused', async () => {
    const { url, registry } = await setUp();
    const session = await signIn(url, 'ada');
    const foreign = caller(url, { ...session, origin: 'http://blog.example.com', 'sec-fetch-site': 'same-site' });
    expect((await foreign.call('/v1/kv/test/a', write)).status).toBe(403);
    expect((await foreign.call('/auth/sign-out', { method: 'POST' })).status).toBe(403);
    expect(await codeOf(url, { ...session, 'sec-fetch-site': 'same-site' })()).toBe(401);
    expect(await codeOf(url, { ...session, 'sec-fetch-site': 'same-origin' })()).toBe(200);
    expect(await registry.get('test/a')).toBeUndefined();
  });

  test('behind a proxy with TLS, has strict cookies and may begin and finish on different replicas', async () => {
    const publicUrl = 'https://annals.example.com/ops';
    const { url, other } = await setUp({ publicUrl });
    const agent = new UserAgent((to) => to.replace(publicUrl, to.includes('/auth/callback?') ? other : url));
    const fragment = encodeURIComponent('#scope=shop&search=a b');
    const end = await agent.visit(`${publicUrl}/auth/sign-in?fragment=${fragment}`, { login: 'ada' });
    expect(end.url).toBe(`${publicUrl}/#scope=shop&search=a%20b`);
    expect(agent.received.find((header) => header.includes('-session='))).toMatch(
      /^__Host-annals-\w+-session=.*; Path=\/; HttpOnly; Secure; SameSite=Strict$/,
    );
    const headers = { cookie: agent.cookieFor(publicUrl), host: 'annals.example.com' };
    expect((await rawRequest(`${url}/v1/status`, { headers })).status).toBe(200);
  });

  test('does not begin from a callback that this browser did not ask for, or without TLS', async () => {
    const { url, registry } = await setUp({}, { hosts: ['annals.example.com'] });
    let callback = '';
    await new UserAgent((to) => (to.includes('/auth/callback?') ? ((callback = to), `${url}/healthz`) : to)).visit(
      `${url}/auth/sign-in`,
      { login: 'ada' },
    );
    expect(await new UserAgent().visit(callback, {})).toMatchObject({
      status: 403,
      html: expect.stringContaining('did not begin in this browser'),
    });
    const plain = await rawRequest(`${url}/auth/sign-in`, { headers: { host: 'annals.example.com' } });
    expect(plain).toMatchObject({ status: 409, body: expect.stringContaining('--public-url') });
    expect((await registry.notes.list('gateway/')).size).toBe(0);
  });

  test('is one of at most twenty that a person has', async () => {
    const { url, registry } = await setUp({}, { recheckInterval: 60_000 });
    const first = await signIn(url, 'ada');
    for (let count = 0; count < 20; count++) await signIn(url, 'ada');
    expect((await registry.notes.list('gateway/session/')).size).toBe(20);
    expect(await codeOf(url, first)()).toBe(401);
  });
});

test.skipIf(!chromiumPath)('a person signs in on the page, sees what is theirs, and signs out', async () => {
  const { url } = await setUp({}, { recheckInterval: 300 });
  const profile = await newProfile();
  const page = await profile.newPage();
  const signInAs = async (login: string) => {
    await page.getByRole('button', { name: 'Sign in' }).click();
    await page.getByLabel('Login').fill(login);
    await page.getByRole('button', { name: 'Continue' }).click();
  };
  await page.goto(`${url}/`);
  await signInAs('nobody');
  await expect.poll(textOf(page, '[role=alert]')).toContain('access_denied (<b>nobody</b> is unknown)');

  await page.goto(`${url}/#scope=shop`);
  await signInAs('ada');
  await expect.poll(names(page)).toEqual(['shop-1']);
  expect(page.url()).toBe(`${url}/#scope=shop`);
  expect(await textOf(page, 'header')()).toContain('ada@example.com');
  expect(await textOf(page, 'body')()).not.toContain('bank');
  expect(await page.evaluate(() => document.cookie + JSON.stringify([localStorage, sessionStorage]))).toBe('[{},{}]');

  // The provider is another site, and its pages can neither read nor end the session.
  const foreign = await profile.newPage();
  await foreign.goto(`${provider.issuer}/jwks`);
  const asked = foreign.waitForResponse(`${url}/v1/status`);
  await foreign.evaluate(async (gateway) => {
    await fetch(`${gateway}/auth/sign-out`, { method: 'POST', mode: 'no-cors', credentials: 'include' });
    location.assign(`${gateway}/v1/status`);
  }, url);
  expect((await asked).status()).toBe(401);
  await foreign.close();

  provider.addPerson('ada', 'guests');
  await expect.poll(textOf(page, '[role=alert]')).toContain('ada@example.com has no rights in the cluster default');
  expect(await names(page)()).toEqual([]);
  provider.addPerson('ada', 'shop');
  await expect.poll(names(page)).toEqual(['shop-1']);

  const cookie = (await profile.cookies(url)).map(({ name, value }) => `${name}=${value}`).join('; ');
  expect(await codeOf(url, { cookie })()).toBe(200);
  await page.getByRole('button', { name: 'Sign out' }).click();
  await page.getByRole('heading', { name: 'Sign in to Annals' }).waitFor();
  expect(await codeOf(url, { cookie })()).toBe(401);
  expect(await profile.cookies(url)).toEqual([]);
});
