import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import * as oidc from 'openid-client';
import { abortable, after, deferred } from '../../async/index.ts';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { note } from '../terminal/output.ts';

const PATIENCE_MINUTES = 10;
const OPENERS: Partial<Record<NodeJS.Platform, string[]>> = {
  darwin: ['open'],
  win32: ['rundll32', 'url.dll,FileProtocolHandler'],
};

type Tokens = oidc.TokenEndpointResponse & oidc.TokenEndpointResponseHelpers;

/** A failure is ignored, because the address has been printed too. */
function openInBrowser(url: URL): void {
  const [program, ...args] = process.env.BROWSER ? [process.env.BROWSER] : (OPENERS[process.platform] ?? ['xdg-open']);
  spawn(program!, [...args, url.href], { stdio: 'ignore', detached: true })
    .on('error', () => {})
    .unref();
}

/** Signs in with a browser on this machine, which the provider sends back to a port on loopback. */
export async function throughBrowser(
  provider: oidc.Configuration,
  { scope, port, opens, signal }: { scope: string; port: number; opens: boolean; signal: AbortSignal },
): Promise<Tokens> {
  const checks = {
    expectedState: oidc.randomState(),
    expectedNonce: oidc.randomNonce(),
    pkceCodeVerifier: oidc.randomPKCECodeVerifier(),
  };
  const answer = deferred<string>();
  const server = createServer((request, response) => {
    const url = URL.parse(request.url ?? '', 'http://127.0.0.1');
    // Any page can send a browser to this port. Only the provider knows the state.
    const isAnswer = url?.searchParams.get('state') === checks.expectedState;
    response.writeHead(isAnswer ? 200 : 404, { 'content-type': 'text/plain; charset=utf-8', connection: 'close' });
    response.end(isAnswer ? 'You can close this tab, and go back to the terminal.\n' : 'Not found\n');
    if (isAnswer) answer.resolve(url.search);
  });
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((cause: unknown) => {
    throw new AnnalsError('FAILED', `Cannot listen on port ${port} (${messageOf(cause)}). Choose another with --port.`);
  });
  const stopWaiting = after(PATIENCE_MINUTES * 60_000, () =>
    answer.reject(new AnnalsError('TIMEOUT', `Nobody signed in within ${PATIENCE_MINUTES} minutes.`)),
  );
  try {
    const callback = `http://127.0.0.1:${(server.address() as AddressInfo).port}/callback`;
    const address = oidc.buildAuthorizationUrl(provider, {
      redirect_uri: callback,
      scope,
      state: checks.expectedState,
      nonce: checks.expectedNonce,
      code_challenge: await oidc.calculatePKCECodeChallenge(checks.pkceCodeVerifier),
      code_challenge_method: 'S256',
    });
    note(`Sign in with a browser on this machine. If it has none, use --device.\n\n${address.href}\n`);
    if (opens) openInBrowser(address);
    const search = await abortable(answer.promise, signal);
    return await oidc.authorizationCodeGrant(provider, new URL(callback + search), checks);
  } finally {
    stopWaiting();
    server.close().closeAllConnections();
  }
}

/** Signs in with a code that the user enters in a browser on any machine. */
export async function throughDevice(
  provider: oidc.Configuration,
  { scope, signal }: { scope: string; signal: AbortSignal },
): Promise<Tokens> {
  if (!provider.serverMetadata().device_authorization_endpoint) {
    const remedy = 'Leave out --device. Over SSH, give --port and forward that port.';
    throw new AnnalsError('REFUSED', `The sign-in provider has no device flow. ${remedy}`);
  }
  const offer = await oidc.initiateDeviceAuthorization(provider, { scope });
  note(`Open ${offer.verification_uri} in any browser, and enter the code ${offer.user_code}`);
  const expiry = AbortSignal.timeout(offer.expires_in * 1000);
  return oidc.pollDeviceAuthorizationGrant(provider, offer, undefined, { signal: AbortSignal.any([signal, expiry]) });
}
