import { type Client, createClient } from '../../client/client.ts';
import { AnnalsError } from '../../errors/index.ts';
import { isLoopbackUrl } from '../../k8s/http/agents.ts';
import { usageError } from '../exit.ts';
import { fetchFor } from './fetch.ts';

/** The end of an address that names one of a gateway's clusters. */
const CLUSTER_PATH = /\/clusters\/([^/]+)$/;

/** A gateway's address, and the cluster that it names. */
interface Address {
  /** Without a slash at its end. */
  baseUrl: string;
  cluster: string | undefined;
}

function parseAddress(server: string): Address {
  const url = URL.canParse(server) ? new URL(server) : undefined;
  if (!url || !['http:', 'https:'].includes(url.protocol)) {
    throw usageError("The gateway's address must be a URL, such as https://annals.example.com.");
  }
  if (url.username || url.password) throw usageError("Leave the user and password out of the gateway's address.");
  // The address may have been copied from the page, with a query or a fragment.
  const whole = (url.origin + url.pathname).replace(/\/+$/, '');
  return { baseUrl: whole.replace(CLUSTER_PATH, ''), cluster: CLUSTER_PATH.exec(whole)?.[1] };
}

/** The header that carries the user's token, if there is one. */
async function authorizationFor(baseUrl: string): Promise<Record<string, string>> {
  const token = process.env.ANNALS_TOKEN?.trim();
  if (!token) return {};
  if (baseUrl.startsWith('http:') && !isLoopbackUrl(new URL(baseUrl))) {
    throw new AnnalsError('REFUSED', `A token is never sent unencrypted, as it would be to ${baseUrl}. Use https.`);
  }
  if (!/^[!-~]+$/.test(token)) throw usageError('ANNALS_TOKEN must hold only the token, with no space or line break.');
  return { authorization: `Bearer ${token}` };
}

/** A client of the gateway at `server`, with the user's token. `cluster` overrides the one in the address. */
export async function openClient(server: string, cluster?: string): Promise<{ client: Client; close: () => void }> {
  const address = parseAddress(server);
  const headers = (): Promise<Record<string, string>> => authorizationFor(address.baseUrl);
  // The client would report a failure here as a gateway that does not answer.
  await headers();
  const { fetch, close } = await fetchFor(new URL(address.baseUrl));
  return { client: createClient({ ...address, cluster: cluster ?? address.cluster, headers, fetch }), close };
}
