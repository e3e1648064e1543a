import { hash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import { AnnalsError } from '../../errors/index.ts';

/** The credential rule knows this form, and so keeps the secret out of the mirror's copy of the configuration. */
const SECRET = /^[\w.~-]{16,256}$/;
const LOOPBACK = /^(::1$|(::ffff:)?127\.)/;

/** How the API server proves that a request is its own. With neither setting, only this machine is served. */
export interface AuditAccess {
  /** At least 16 letters, digits, `.`, `_`, `~` or `-`. It is the last segment of the address, or a bearer token. */
  secret?: string | undefined;
  /** Accept a client whose certificate the TLS server has verified. */
  clientCertificates?: boolean | undefined;
}

export function checkSecret(secret: string | undefined): void {
  if (secret === undefined || SECRET.test(secret)) return;
  const advice = 'It becomes part of an address. `openssl rand -hex 24` makes a good one.';
  throw new AnnalsError('INVALID', `The secret must have 16 to 256 letters, digits, ".", "_", "~" or "-". ${advice}`);
}

function isEqual(given: string | undefined, secret: string): boolean {
  return given !== undefined && timingSafeEqual(hash('sha256', given, 'buffer'), hash('sha256', secret, 'buffer'));
}

/** Why a request is refused, if it is. `inPath` is the secret that its address holds. */
export function refusalOf(
  { socket, headers }: IncomingMessage,
  inPath: string | undefined,
  { secret, clientCertificates }: AuditAccess,
): string | undefined {
  const { encrypted, authorized, remoteAddress = '' } = socket as TLSSocket;
  const isLocal = LOOPBACK.test(remoteAddress);
  if (!isLocal && !encrypted) return 'Other machines must use TLS.';
  if (secret === undefined && !clientCertificates) {
    // A page in a browser can post to loopback too, but cannot leave out this header.
    return isLocal && headers.origin === undefined
      ? undefined
      : 'Without a secret, only programs on this machine are served.';
  }
  const token = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];
  const knowsSecret = secret !== undefined && (isEqual(inPath, secret) || isEqual(token, secret));
  return knowsSecret || (clientCertificates && authorized)
    ? undefined
    : 'The secret or the client certificate is missing or wrong.';
}
