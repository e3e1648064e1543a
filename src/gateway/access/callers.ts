import type { GatewayOptions } from '../options.ts';
import { invalid, RequestError } from '../problem.ts';
import { isLoopback } from './addresses.ts';
import { Grant } from './grant.ts';
import { parsePermissions, tokenLookup } from './tokens.ts';

export { isLoopback };

const BEARER = /^Bearer +(\S+)$/i;
const BAD_PERMISSIONS = "The gateway's authenticate function returned mistaken permissions";

/** Whether callers must prove who they are. */
export function authenticates({ tokens, authenticate }: GatewayOptions): boolean {
  return tokens !== undefined || authenticate !== undefined;
}

/** Finds what the sender of a request may do, or refuses the request. `peer` is the sender's address, if known. */
export type Identify = (request: Request, peer: string | undefined) => Promise<Grant>;

export function createIdentify(options: GatewayOptions): Identify {
  const lookUp = options.tokens && tokenLookup(options.tokens);
  const anonymous = authenticates(options)
    ? undefined
    : new Grant(parsePermissions({ name: 'anonymous', ...options.anonymous }, 'anonymous', 'INVALID'), true);
  const grantOf: Identify = async (request, peer) => {
    if (anonymous) {
      if (peer === undefined || isLoopback(peer)) return anonymous;
      throw new RequestError('FORBIDDEN', 'This gateway has no tokens, so it serves only its own machine.', {});
    }
    const token = BEARER.exec(request.headers.get('authorization') ?? '')?.[1];
    const known = token === undefined ? undefined : lookUp?.(token);
    const permissions = known ? undefined : await options.authenticate?.(request);
    const grant = known ?? (permissions && new Grant(parsePermissions(permissions, BAD_PERMISSIONS, 'FAILED')));
    if (!grant)
      throw unauthorized(
        token ? 'The gateway does not know that token.' : 'Send a token, as "Authorization: Bearer TOKEN".',
      );
    if (grant.expires && grant.expires.getTime() <= Date.now()) throw unauthorized('The token has expired.');
    return grant;
  };
  return async (request, peer) => {
    const grant = await grantOf(request, peer);
    const secrets = request.headers.get('annals-secrets');
    if (secrets !== null && secrets !== 'hide') throw invalid('Annals-Secrets', 'The only value is "hide".');
    return secrets === null ? grant : grant.withoutSecrets();
  };
}

function unauthorized(message: string): RequestError {
  const headers = { 'www-authenticate': 'Bearer realm="annals"' };
  return new RequestError('FORBIDDEN', message, { status: 401, field: 'Authorization', headers });
}
