import { tokenRevocation } from 'openid-client';
import * as z from 'zod';
import { createClient, GatewayError } from '../../client/index.ts';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { isPrivate } from '../../gateway/access/addresses.ts';
import { providerFailure } from '../../gateway/access/oidc/discovery.ts';
import { usageError } from '../exit.ts';
import { fetchFor, type ServerFetch } from '../gateway/fetch.ts';
import type { Invocation } from '../invocation.ts';
import { throughBrowser, throughDevice } from '../login/flows.ts';
import { providerOf } from '../login/provider.ts';
import { forgetLogin, gatewayOf, readLogin, saveLogin } from '../login/tokens.ts';
import { note, print, warn } from '../terminal/output.ts';
import { commandName, safeLines, shellWord } from '../terminal/text.ts';

const GATEWAY_TIMEOUT_MS = 20_000;

const clientSchema = z.object({ issuer: z.string(), clientId: z.string(), scope: z.string() });

interface Options {
  device?: boolean;
  port?: number;
  browser: boolean;
}

function serverOf(cli: Invocation, url = cli.server): string {
  if (url === undefined) throw usageError("Give the gateway's address, such as https://annals.example.com.");
  return gatewayOf(url);
}

/** Asks a gateway at which provider, and as which client, the command line signs in. */
async function clientOf(server: string, fetch: ServerFetch['fetch']): Promise<z.output<typeof clientSchema>> {
  const signal = AbortSignal.timeout(GATEWAY_TIMEOUT_MS);
  const response = await fetch(`${server}/auth/client`, { signal }).catch((cause: unknown) => {
    throw new AnnalsError('UNAVAILABLE', `No answer from the gateway at ${server} (${messageOf(cause)}).`, { cause });
  });
  const body: unknown = await response.json().catch(() => undefined);
  const { data } = clientSchema.safeParse(body);
  if (data) return data;
  if (response.ok || response.status === 404) {
    const remedy = 'Check the address. If the gateway works with tokens, put yours in ANNALS_TOKEN.';
    throw new AnnalsError('NOT_FOUND', `${server} has no sign-in. ${remedy}`);
  }
  throw new GatewayError({ status: response.status, ...(body as object) });
}

export async function login(cli: Invocation, { device, port = 0, browser }: Options, url?: string): Promise<void> {
  const server = serverOf(cli, url);
  if (!isPrivate(new URL(server)))
    throw new AnnalsError('REFUSED', `A token is never sent unencrypted, as it would be to ${server}. Use https.`);
  const { fetch, close } = await fetchFor(new URL(server));
  cli.defer(close);
  const { issuer, clientId, scope } = await clientOf(server, fetch);
  note(`Signing in to ${server} at ${issuer}`);
  const provider = await providerOf({ issuer, clientId });
  const { signal } = cli;
  const flow = device
    ? throughDevice(provider, { scope, signal })
    : throughBrowser(provider, { scope, port, opens: browser && process.stderr.isTTY, signal });
  const tokens = await flow.catch((error: unknown) => {
    const { code, message } = providerFailure(issuer, error);
    const advice = ' The gateway needs --oidc-login-client-id, naming a client that has no secret.';
    const lacksClient = (error as { error?: unknown }).error === 'invalid_client';
    throw new AnnalsError(code, lacksClient ? message + advice : message, { cause: error });
  });
  const { id_token: idToken, refresh_token: refreshToken } = tokens;
  if (!idToken) throw new AnnalsError('FAILED', `The sign-in provider ${issuer} sent no ID token.`);
  await saveLogin({ server, issuer, clientId, idToken, refreshToken, expires: tokens.claims()!.exp * 1000 });

  // The login is kept even if the gateway refuses it for now, since rights may be granted later.
  const client = createClient({ baseUrl: server, fetch, headers: { authorization: `Bearer ${idToken}` } });
  const { caller } = await client.status({ signal });
  print(safeLines(`Signed in as ${caller.name}. Try: ${commandName()} --server ${shellWord(server)} status`));
  if (process.env.ANNALS_TOKEN) warn('ANNALS_TOKEN is set, and is used in place of this login.');
}

export async function logout(cli: Invocation, _options: object, url?: string): Promise<void> {
  const server = serverOf(cli, url);
  // A damaged file is deleted too.
  const stored = await readLogin(server).catch(() => null);
  await forgetLogin(server);
  print(stored === undefined ? `You were not signed in to ${server}.` : `Signed out of ${server}.`);
  if (!stored?.refreshToken) return;
  try {
    const provider = await providerOf(stored);
    if (provider.serverMetadata().revocation_endpoint) await tokenRevocation(provider, stored.refreshToken);
  } catch (error) {
    warn(`The token is deleted here, but was not revoked. ${providerFailure(stored.issuer, error).message}`);
  }
}
