import { type Context, Hono } from 'hono';
import { html } from 'hono/html';
import {
  authorizationCodeGrant,
  buildAuthorizationUrl,
  calculatePKCECodeChallenge,
  randomNonce,
  randomPKCECodeVerifier,
  randomState,
} from 'openid-client';
import { AnnalsError } from '../../../errors/index.ts';
import type { Environment } from '../../environment.ts';
import { problemOf } from '../../problem.ts';
import { isPrivate } from '../addresses.ts';
import { errorFor } from '../archive.ts';
import { providerFailure } from './discovery.ts';
import type { Provider } from './provider.ts';
import type { Sessions } from './sessions.ts';
import type { Site } from './site.ts';

/** Seconds that a person has for the provider's forms. */
const ATTEMPT_SECONDS = 900;
/** A longer fragment would not fit in a cookie, so the person returns to the start page. */
const LONGEST_FRAGMENT = 1000;

/** The parts of signing in at a provider. */
export interface SignIn {
  provider: Provider;
  sessions: Sessions;
  site: Site;
}

/** Each sign-in under way has a cookie of its own, so that several tabs can sign in at once. */
function attemptCookie(state: string): string {
  return `attempt-${state.replaceAll(/\W/g, '').slice(0, 10)}`;
}

/** Sends the browser to the provider. What the callback must check goes into a cookie, so any replica can take it. */
async function start(context: Context<Environment>, { provider, site }: SignIn): Promise<Response> {
  const request = context.req.raw;
  if (!isPrivate(site.urlOf(request))) {
    const remedy = "Start the gateway with --public-url and the page's https address.";
    throw new AnnalsError('REFUSED', `Without TLS, your session would cross the network in the clear. ${remedy}`);
  }
  const [state, nonce, verifier] = [randomState(), randomNonce(), randomPKCECodeVerifier()];
  const destination = buildAuthorizationUrl(await provider.configuration(), {
    redirect_uri: site.urlOf(request, 'auth/callback').href,
    scope: await provider.scope(),
    code_challenge: await calculatePKCECodeChallenge(verifier),
    code_challenge_method: 'S256',
    state,
    nonce,
  });
  const wanted = context.req.query('fragment') ?? '';
  const fragment = encodeURIComponent(wanted).length > LONGEST_FRAGMENT ? '' : wanted;
  const attempt = [state, nonce, verifier, fragment].join(' ');
  // The provider's redirect comes from another site, and would not carry a strict cookie.
  context.header('set-cookie', site.setCookie(request, attemptCookie(state), attempt, ATTEMPT_SECONDS, 'Lax'));
  return context.redirect(destination);
}

/** Trades the provider's code for a session, and sends the browser back to where it was on the page. */
async function finish(context: Context<Environment>, { provider, sessions, site }: SignIn): Promise<Response> {
  const request = context.req.raw;
  const cookie = attemptCookie(context.req.query('state') ?? '');
  const [expectedState, expectedNonce, pkceCodeVerifier, ...fragment] = site.cookie(request, cookie)?.split(' ') ?? [];
  if (!expectedState || expectedState !== context.req.query('state'))
    throw new AnnalsError('FORBIDDEN', 'This sign-in did not begin in this browser, or it began too long ago.');
  context.header('set-cookie', site.setCookie(request, cookie, '', 0, 'Lax'));
  const callback = site.urlOf(request, `auth/callback${new URL(request.url).search}`);
  const checks = { expectedState, expectedNonce, pkceCodeVerifier };
  const tokens = await authorizationCodeGrant(await provider.configuration(), callback, checks).catch((error) => {
    throw providerFailure(provider.options.issuer, error);
  });
  // The cookie outlasts its session, so that a page which is left open can say that the session has ended.
  const seconds = (2 * sessions.lifetime) / 1000;
  const session = site.setCookie(request, 'session', await sessions.begin(tokens), seconds, 'Strict');
  context.header('set-cookie', session, { append: true });
  const page = site.urlOf(request);
  page.hash = fragment.join(' ');
  return context.redirect(page);
}

/** A person sees these failures in the browser's window, so they are a page and not JSON. */
function failurePage(error: Error, context: Context<Environment>): Response | Promise<Response> {
  const { status, detail } = problemOf(errorFor(undefined, error));
  const page = html`<!doctype html>
    <html lang="en">
      <meta name="color-scheme" content="light dark" />
      <title>Annals</title>
      <h1>You could not be signed in</h1>
      <p role="alert">${detail}</p>
      <p><a href="../">Back to Annals</a></p>
    </html>`;
  return context.html(page, status as 400);
}

/** The routes under `/auth`. Without a provider, there is only `/auth/page`, which says so. */
export function signInRoutes(signIn: SignIn | undefined): Hono<Environment> {
  const routes = new Hono<Environment>();
  routes.get('/page', ({ req, json }) =>
    json({
      signInUrl: signIn?.site.urlOf(req.raw, 'auth/sign-in'),
      hasSession: signIn?.site.ticketOf(req.raw) !== undefined,
    }),
  );
  if (!signIn) return routes;
  const { provider, sessions, site } = signIn;
  routes.get('/client', async ({ json }) => {
    const { issuer, clientId, loginClientId = clientId } = provider.options;
    return json({ issuer, clientId: loginClientId, scope: await provider.scope() });
  });
  routes.post('/sign-out', async ({ req, body }) => {
    const ticket = site.ticketOf(req.raw);
    if (ticket === undefined) return body(null, 204);
    await sessions.end(ticket);
    return body(null, 204, { 'set-cookie': site.setCookie(req.raw, 'session', '', 0, 'Strict') });
  });
  const redirects = new Hono<Environment>()
    .get('/sign-in', (context) => start(context, signIn))
    .get('/callback', (context) => finish(context, signIn))
    .onError(failurePage);
  return routes.route('/', redirects);
}
