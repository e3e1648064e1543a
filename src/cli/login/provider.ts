import type { Configuration } from 'openid-client';
import { discover } from '../../gateway/access/oidc/discovery.ts';
import { fetchFor, type ServerFetch } from '../gateway/fetch.ts';

/** A provider's endpoints may lie on a few hosts. Idle connections do not keep the process alive. */
const byOrigin = new Map<string, Promise<ServerFetch>>();

/** Reaches a sign-in provider with the authorities that the machine trusts, and through `HTTPS_PROXY`. */
export async function fetchFromProvider(url: string, init: RequestInit): Promise<Response> {
  const address = new URL(url);
  if (!byOrigin.has(address.origin)) byOrigin.set(address.origin, fetchFor(address));
  const { fetch } = await byOrigin.get(address.origin)!;
  return fetch(url, { ...init, body: init.body instanceof URLSearchParams ? init.body.toString() : init.body });
}

/** The provider's endpoints, for the command line's client, which has no secret. */
export function providerOf({ issuer, clientId }: { issuer: string; clientId: string }): Promise<Configuration> {
  return discover({ issuer, clientId, fetch: fetchFromProvider });
}
