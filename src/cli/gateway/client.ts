import { type Client, createClient } from '../../client/client.ts';
import { AnnalsError } from '../../errors/index.ts';
import { isLoopbackUrl } from '../../k8s/http/agents.ts';
import { usageError } from '../exit.ts';
import { gatewayOf, storedToken } from '../login/tokens.ts';
import { fetchFor } from './fetch.ts';
import { reworded } from './translation.ts';

/** A client, with the functions that close its connections and word its failures for the command line. */
interface OpenClient {
  client: Client;
  close: () => void;
  reword: (error: unknown) => unknown;
}

/** The header that carries the user's token, if there is one. */
async function authorizationFor(baseUrl: string): Promise<Record<string, string>> {
  const token = process.env.ANNALS_TOKEN?.trim() || (await storedToken(baseUrl));
  if (!token) return {};
  if (baseUrl.startsWith('http:') && !isLoopbackUrl(new URL(baseUrl))) {
    throw new AnnalsError('REFUSED', `A token is never sent unencrypted, as it would be to ${baseUrl}. Use https.`);
  }
  if (!/^[!-~]+$/.test(token)) throw usageError('ANNALS_TOKEN must hold only the token, with no space or line break.');
  return { authorization: `Bearer ${token}` };
}

/** A client of the gateway at `server`, with the user's token. `cluster` overrides the one in the address. */
export async function openClient(server: string, cluster?: string): Promise<OpenClient> {
  const baseUrl = gatewayOf(server);
  const url = new URL(server);
  if (url.username || url.password) throw usageError("Leave the user and password out of the gateway's address.");
  const named = /\/clusters\/([^/]+)\/*$/.exec(url.pathname)?.[1];
  const headers = (): Promise<Record<string, string>> => authorizationFor(baseUrl);
  // The client would report a failure here as a gateway that does not answer.
  await headers();
  const { fetch, close } = await fetchFor(url);
  const client = createClient({ baseUrl, cluster: cluster ?? named, headers, fetch });
  return { client, close, reword: (error) => reworded(error, baseUrl) };
}
