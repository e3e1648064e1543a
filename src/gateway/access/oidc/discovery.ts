import {
  allowInsecureRequests,
  type Configuration,
  type CustomFetch,
  customFetch,
  discovery,
  ResponseBodyError,
} from 'openid-client';
import { AnnalsError, messageOf } from '../../../errors/index.ts';
import type { OidcOptions } from '../../options.ts';
import { isPrivate } from '../addresses.ts';

/** Seconds that the provider may take to answer one request. */
export const PROVIDER_TIMEOUT = 8;

/** An application as it is registered at an OpenID Connect provider. */
export type OidcClient = Pick<OidcOptions, 'issuer' | 'clientId' | 'clientSecret' | 'fetch'>;

/** The URL of a provider. Tokens travel to and from it, so it must have TLS unless it is on this machine. */
export function issuerUrl(issuer: string): URL {
  const url = URL.parse(issuer);
  if (url && isPrivate(url)) return url;
  throw new AnnalsError(
    'INVALID',
    `${JSON.stringify(issuer)} is not an issuer. Give the provider's https URL, such as https://login.example.com.`,
  );
}

/** Reads the provider's endpoints from its discovery document. */
export async function discover({ issuer, clientId, clientSecret, fetch }: OidcClient): Promise<Configuration> {
  const url = issuerUrl(issuer);
  const execute = url.protocol === 'http:' ? [allowInsecureRequests] : [];
  try {
    return await discovery(url, clientId, clientSecret, undefined, {
      execute,
      timeout: PROVIDER_TIMEOUT,
      [customFetch]: fetch as CustomFetch | undefined,
    });
  } catch (error) {
    throw providerFailure(issuer, error);
  }
}

/** Whether the provider answered that a code or a refresh token is no longer good. */
export function isWithdrawn(error: unknown): boolean {
  return error instanceof ResponseBodyError && error.error === 'invalid_grant';
}

/** Words a failed exchange with the provider. Its refusals are `FORBIDDEN`, and everything else is `UNAVAILABLE`. */
export function providerFailure(issuer: string, error: unknown): AnnalsError {
  if (error instanceof AnnalsError) return error;
  const { error: code, error_description: description, cause } = error as Partial<ResponseBodyError>;
  if (typeof code === 'string') {
    const said = description ? `${code} (${description})` : code;
    return new AnnalsError('FORBIDDEN', `The sign-in provider ${issuer} refused: ${said}.`, { cause: error });
  }
  const detail = cause instanceof Response ? `HTTP ${cause.status}` : cause instanceof Error && messageOf(cause);
  const reason = messageOf(error) + (detail ? ` (${detail})` : '');
  return new AnnalsError('UNAVAILABLE', `The sign-in provider ${issuer} cannot be asked: ${reason}.`, { cause: error });
}
