import { createRemoteJWKSet, customFetch, errors, type JWTPayload, jwtVerify, type JWTVerifyGetKey } from 'jose';
import { type Configuration, tokenRevocation } from 'openid-client';
import { once } from '../../../async/index.ts';
import { AnnalsError } from '../../../errors/index.ts';
import type { OidcOptions } from '../../options.ts';
import { unauthorized } from '../../problem.ts';
import type { Identity } from '../identity.ts';
import { identityIn } from './claims.ts';
import { discover, issuerUrl, PROVIDER_TIMEOUT, providerFailure } from './discovery.ts';

/** Seconds by which the provider's clock may be ahead. */
const CLOCK_TOLERANCE = 60;
/** These are asked for only if the provider lists them, because some providers refuse a scope that they lack. */
const OPTIONAL_SCOPES = ['groups', 'offline_access'];

/** The company's OpenID Connect provider, as the gateway uses it. */
export class Provider {
  readonly options: OidcOptions;
  /** The provider's endpoints. They are read when first needed, and again after a failure. */
  readonly configuration: () => Promise<Configuration> = once(() => discover(this.options));
  readonly #keys: () => Promise<JWTVerifyGetKey>;

  /** The provider is asked for its keys again once they are `maxAge` milliseconds old. */
  constructor(options: OidcOptions, maxAge: number) {
    issuerUrl(options.issuer);
    if (!options.clientId) throw new AnnalsError('INVALID', 'Signing in needs the ID of a client at the provider.');
    this.options = options;
    this.#keys = once(async () => {
      const { jwks_uri: address = '' } = (await this.configuration()).serverMetadata();
      const timing = { cacheMaxAge: maxAge, cooldownDuration: maxAge / 10, timeoutDuration: PROVIDER_TIMEOUT * 1000 };
      return createRemoteJWKSet(issuerUrl(address), { ...timing, [customFetch]: options.fetch });
    });
  }

  /** The scopes to ask for, separated by spaces. */
  async scope(): Promise<string> {
    const { scopes_supported: supported = [] } = (await this.configuration()).serverMetadata();
    const optional = OPTIONAL_SCOPES.filter((name) => supported.includes(name));
    return [...new Set(['openid', 'email', 'profile', ...optional, ...(this.options.scopes ?? [])])].join(' ');
  }

  /** Whether a token says that this provider issued it. */
  isClaimedBy({ iss }: JWTPayload): boolean {
    return typeof iss === 'string' && iss.replace(/\/$/, '') === this.options.issuer.replace(/\/$/, '');
  }

  /** Checks a JWT's signature, issuer, audience and times, and gives the person whom it stands for. */
  async verify(token: string): Promise<Identity> {
    const { clientId, loginClientId = clientId, audiences = [] } = this.options;
    const { issuer } = (await this.configuration()).serverMetadata();
    const audience = [clientId, loginClientId, ...audiences];
    const expected = { issuer, audience, requiredClaims: ['exp'], clockTolerance: CLOCK_TOLERANCE };
    const { payload } = await jwtVerify(token, this.#keyFor, expected).catch((error: unknown) => {
      if (error instanceof errors.JWTExpired) throw unauthorized('The token has expired.');
      throw error instanceof errors.JOSEError ? unauthorized(`The token is not valid: ${error.message}.`) : error;
    });
    return identityIn(payload, this.options);
  }

  /** Tells the provider that a refresh token is no longer wanted, if it has a way to be told. */
  async revoke(refreshToken: string): Promise<void> {
    const configuration = await this.configuration();
    if (configuration.serverMetadata().revocation_endpoint) await tokenRevocation(configuration, refreshToken);
  }

  /** A token that fits no key is the caller's fault. Any other failure is the provider's. */
  readonly #keyFor: JWTVerifyGetKey = async (header, token) => {
    try {
      return await (
        await this.#keys()
      )(header, token);
    } catch (error) {
      const { JWKSNoMatchingKey, JWKSMultipleMatchingKeys, JOSENotSupported } = errors;
      if ([JWKSNoMatchingKey, JWKSMultipleMatchingKeys, JOSENotSupported].some((type) => error instanceof type))
        throw error;
      throw providerFailure(this.options.issuer, error);
    }
  };
}
