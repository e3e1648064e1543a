// A real OpenID Connect provider on loopback, and a user agent that signs in at it without a browser.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { exportJWK, generateKeyPair, type JWTPayload, SignJWT } from 'jose';
import Provider from 'oidc-provider';

export const CLIENT = { clientId: 'annals', clientSecret: 'a-secret-for-these-tests' };
export const LOGIN_CLIENT = 'annals-login';

/** The provider's own pages load fonts from the internet, so they are replaced. */
const page = (body: string) => `<!doctype html><title>Provider</title>${body}`;

/** `accounts` holds each person's claims, and may be changed at any time. Any address on loopback may be returned to. */
export async function startProvider() {
  const accounts = new Map<string, Record<string, unknown>>();
  const settings = { isDown: false, givesRefreshTokens: true, idTokenSeconds: 3600 };
  const counts = { refreshes: 0, revocations: 0 };
  const { privateKey } = await generateKeyPair('RS256', { extractable: true });
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  // To a browser, this name is another site than the gateway's 127.0.0.1.
  const issuer = `http://localhost:${(server.address() as AddressInfo).port}`;
  const grants = ['authorization_code', 'refresh_token'];
  const native = { application_type: 'native', redirect_uris: ['http://127.0.0.1/callback'] };
  const provider = new Provider(issuer, {
    clients: [
      {
        client_id: CLIENT.clientId,
        client_secret: CLIENT.clientSecret,
        application_type: 'native',
        redirect_uris: [
          'http://127.0.0.1/auth/callback',
          ...['', '/ops'].map((path) => `https://annals.example.com${path}/auth/callback`),
        ],
        grant_types: grants,
      },
      {
        client_id: LOGIN_CLIENT,
        token_endpoint_auth_method: 'none',
        grant_types: [...grants, 'urn:ietf:params:oauth:grant-type:device_code'],
        ...native,
      },
    ],
    jwks: { keys: [{ ...(await exportJWK(privateKey)), kid: 'test' }] },
    cookies: { keys: ['a-key-for-these-tests'] },
    claims: { email: ['email', 'email_verified'], groups: ['groups'], profile: ['name'] },
    conformIdTokenClaims: false,
    pkce: { required: () => true },
    // Each refresh token works once, and using one twice ends the sign-in.
    rotateRefreshToken: true,
    issueRefreshToken: () => settings.givesRefreshTokens,
    expiresWithSession: () => false,
    ttl: {
      ...Object.fromEntries(
        ['AccessToken', 'DeviceCode', 'Grant', 'Interaction', 'RefreshToken', 'Session'].map((name) => [name, 3600]),
      ),
      IdToken: () => settings.idTokenSeconds,
    },
    features: {
      devInteractions: { enabled: false },
      revocation: { enabled: true, allowedPolicy: () => true },
      deviceFlow: {
        enabled: true,
        userCodeInputSource: (context, form) => void (context.body = page(form)),
        userCodeConfirmSource: (context, form) => void (context.body = page(form)),
        successSource: (context) => void (context.body = page('Done')),
      },
    },
    renderError: (context, out) => void (context.body = JSON.stringify(out)),
    findAccount: (_context, sub) =>
      accounts.has(sub) ? { accountId: sub, claims: () => ({ sub, ...accounts.get(sub) }) } : undefined,
  });
  provider.on('grant.success', ({ oidc }) => (counts.refreshes += Number(oidc.params.grant_type === 'refresh_token')));
  provider.on('refresh_token.destroyed', () => counts.revocations++);

  async function interact(request: IncomingMessage, response: ServerResponse) {
    const { params, session } = await provider.interactionDetails(request, response);
    const accountId = session?.accountId ?? new URLSearchParams(await text(request)).get('login');
    if (!accountId) {
      const form = '<form method="post"><input name="login" aria-label="Login"><button>Continue</button></form>';
      return void response.setHeader('content-type', 'text/html').end(page(form));
    }
    if (!accounts.has(accountId)) {
      const refusal = { error: 'access_denied', error_description: `<b>${accountId}</b> is unknown` };
      return provider.interactionFinished(request, response, refusal);
    }
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    await provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    });
  }
  const serve = provider.callback();
  server.on('request', (request, response) => {
    if (settings.isDown) request.socket.destroy();
    else if (request.url!.startsWith('/interaction/')) void interact(request, response);
    else serve(request, response);
  });

  return {
    issuer,
    accounts,
    settings,
    counts,
    /** Adds a person whose address is NAME@example.com. */
    addPerson: (name: string, ...groups: string[]) =>
      void accounts.set(name, { email: `${name}@example.com`, email_verified: true, groups }),
    /** A JWT as the provider would issue it to a script, with any claims. */
    jwt: (claims: JWTPayload, key = privateKey) =>
      new SignJWT({ iss: issuer, aud: CLIENT.clientId, sub: 'someone', exp: Date.now() / 1000 + 3600, ...claims })
        .setProtectedHeader({ alg: 'RS256', kid: 'test' })
        .sign(key),
    stop: () => server.close().closeAllConnections(),
  };
}

/** Follows redirects, keeps cookies, and fills in the provider's forms. */
export class UserAgent {
  readonly #cookies = new Map<string, Map<string, string>>();
  /** Every `Set-Cookie` header that has been received. */
  readonly received: string[] = [];
  readonly #rewrite: (url: string) => string;

  /** `rewrite` stands for a proxy in front of the gateway. */
  constructor(rewrite = (url: string) => url) {
    this.#rewrite = rewrite;
  }

  cookieFor(url: string) {
    return [...(this.#cookies.get(new URL(url).hostname) ?? [])].map((pair) => pair.join('=')).join('; ');
  }

  /** Goes to a URL, and resolves to the first page that is no form. */
  async visit(url: string, answers: Record<string, string>, body?: URLSearchParams) {
    const init = { method: body ? 'POST' : 'GET', body, headers: { cookie: this.cookieFor(url) } };
    const response = await fetch(this.#rewrite(url), { ...init, redirect: 'manual' });
    const { hostname } = new URL(url);
    const jar = this.#cookies.get(hostname) ?? new Map<string, string>();
    this.#cookies.set(hostname, jar);
    for (const header of response.headers.getSetCookie()) {
      const [, name, value] = /^([^=]+)=([^;]*)/.exec(header)!;
      this.received.push(header);
      if (value) jar.set(name, value);
      else jar.delete(name);
    }
    const html = await response.text();
    const location = response.headers.get('location');
    if (location) return this.visit(new URL(location, url).href, answers);
    if (!html.includes('<form')) return { url, status: response.status, html };
    const fields = [...html.matchAll(/<input[^>]*?name="(\w+)"(?: value="([^"]*)")?/g)];
    const filled = new URLSearchParams(fields.map(([, name, value]) => [name, value ?? answers[name]]));
    return this.visit(new URL(/action="([^"]+)"/.exec(html)?.[1] ?? '', url).href, answers, filled);
  }
}

/** Signs in at a gateway, and gives the headers of a request with that session. */
export async function signIn(url: string, login: string) {
  const agent = new UserAgent();
  await agent.visit(`${url}/auth/sign-in`, { login });
  return { cookie: agent.cookieFor(url) };
}

export const bearer = (token: string) => ({ authorization: `Bearer ${token}` });
