import { decodeJwt, type JWTPayload } from 'jose';
import { AnnalsError, checkWhole, messageOf } from '../../errors/index.ts';
import type { Cluster } from '../cluster.ts';
import type { GatewayOptions } from '../options.ts';
import { invalid, RequestError, unauthorized } from '../problem.ts';
import { isLoopback } from './addresses.ts';
import { type Caller, callerWith, hidingSecrets, People } from './callers.ts';
import { type Identity, SERVICE_ACCOUNT } from './identity.ts';
import { ClusterApi } from './kubernetes/api-server.ts';
import { Authorizer } from './kubernetes/authorizer.ts';
import { ServiceAccounts } from './kubernetes/service-accounts.ts';
import { Provider } from './oidc/provider.ts';
import type { SignIn } from './oidc/routes.ts';
import { Sessions } from './oidc/sessions.ts';
import { Site } from './oidc/site.ts';
import { parsePermissions, type TokenBook, tokenBooks } from './tokens.ts';

const BEARER = /^Bearer +(\S+)$/i;
const BAD_PERMISSIONS = "The gateway's authenticate function returned mistaken permissions";
const DEFAULT_RECHECK_MS = 10_000;
/** The provider is asked this many times less often than the cluster, because it is asked for each person apart. */
const PROVIDER_FACTOR = 3;

/** Whether callers must prove who they are. */
export function authenticates({ tokens, authenticate, oidc, kubernetes }: GatewayOptions): boolean {
  return (tokens ?? authenticate ?? oidc ?? kubernetes) !== undefined;
}

/** Milliseconds after which a caller's permissions are looked up again. */
export function recheckIntervalOf({ recheckInterval = DEFAULT_RECHECK_MS }: GatewayOptions): number {
  checkWhole('recheckInterval', recheckInterval, 1);
  return recheckInterval;
}

/** Where a request comes from, and where it goes. */
export interface Route {
  /** The sender's address, if known. */
  peer: string | undefined;
  /** The cluster that the URL names, if any. */
  cluster: string | undefined;
}

/** A JWT's claims, unchecked. They only choose who is to check the token. Any other text has none. */
function claimsOf(token: string): JWTPayload {
  try {
    return decodeJwt(token);
  } catch {
    return {};
  }
}

/** Finds who sent a request, by every means that the gateway's options give. */
export class Access {
  readonly signIn: SignIn | undefined;
  readonly #options: GatewayOptions;
  readonly #firstCluster: string;
  readonly #anonymous: Caller | undefined;
  readonly #book: () => TokenBook;
  readonly #serviceAccounts = new Map<string, ServiceAccounts>();
  readonly #authorizers = new Map<string, Authorizer>();
  readonly #people: People;

  constructor(options: GatewayOptions, clusters: readonly Cluster[], basePath: string, signal: AbortSignal) {
    const { oidc, kubernetes, logger } = options;
    const interval = recheckIntervalOf(options);
    this.#options = options;
    this.#firstCluster = clusters[0]!.name;
    this.#book = tokenBooks(options.tokens);
    this.#people = new People(this.#authorizers, kubernetes?.write === true);
    if (!authenticates(options)) {
      const permissions = parsePermissions({ name: 'anonymous', ...options.anonymous }, 'anonymous', 'INVALID');
      this.#anonymous = callerWith(permissions, 'anonymous');
    }
    if (oidc) {
      const provider = new Provider(oidc, interval * PROVIDER_FACTOR);
      const sessions = new Sessions(provider, clusters, interval * PROVIDER_FACTOR, logger);
      this.signIn = { provider, sessions, site: new Site(oidc, basePath) };
    }
    for (const cluster of kubernetes ? clusters : []) {
      const { name } = cluster;
      const server = kubernetes!.apiServers[name];
      if (!server) throw new AnnalsError('INVALID', `kubernetes.apiServers has none for the cluster ${name}.`);
      const api = new ClusterApi(name, server, signal);
      this.#serviceAccounts.set(name, new ServiceAccounts(name, api, interval));
      if (kubernetes!.authorize) this.#authorizers.set(name, new Authorizer(cluster, api, interval, signal));
    }
    // A mistaken setting should show in the log at the start, and not only to the first person who comes.
    const checks = [
      this.signIn?.provider.configuration(),
      ...[...this.#authorizers.values()].map((one) => one.current()),
    ];
    for (const check of checks)
      check?.catch(
        (error: unknown) => signal.aborted || logger?.warn({ error: messageOf(error) }, 'callers will be refused'),
      );
  }

  /** The sender of a request. A request without a known sender is refused. */
  async identify(request: Request, route: Route): Promise<Caller> {
    const caller = await this.#find(request, route);
    if (caller.expires && caller.expires.getTime() <= Date.now()) throw unauthorized('The token has expired.');
    const secrets = request.headers.get('annals-secrets');
    if (secrets !== null && secrets !== 'hide') throw invalid('Annals-Secrets', 'The only value is "hide".');
    return secrets === null ? caller : hidingSecrets(caller);
  }

  async #find(request: Request, { peer, cluster = this.#firstCluster }: Route): Promise<Caller> {
    if (this.#anonymous) {
      if (peer === undefined || isLoopback(peer)) return this.#anonymous;
      throw new RequestError('FORBIDDEN', 'This gateway has no tokens, so it serves only its own machine.', {});
    }
    const token = BEARER.exec(request.headers.get('authorization') ?? '')?.[1];
    const known = token === undefined ? undefined : this.#book().callerOf(token);
    if (known) return known;

    const ticket = this.signIn?.site.ticketOf(request);
    const identity = await (token ? this.#holderOf(token, cluster) : ticket && this.signIn!.sessions.identify(ticket));
    if (identity) return this.#people.callerFor(identity, this.#book().rules);

    const permissions = await this.#options.authenticate?.(request);
    if (permissions) return callerWith(parsePermissions(permissions, BAD_PERMISSIONS, 'FAILED'), 'authenticate');
    if (token) throw unauthorized('The gateway does not know that token.');
    if (ticket) throw unauthorized('Your session has ended. Sign in again.');
    throw unauthorized(`${this.signIn ? 'Sign in, or send' : 'Send'} a token, as "Authorization: Bearer TOKEN".`);
  }

  /**
   * Who holds a JWT. A cluster is shown only tokens of service accounts, and only those that were sent to its own
   * routes, so that no cluster learns a token that would work elsewhere.
   */
  #holderOf(token: string, cluster: string): Promise<Identity> | undefined {
    const claims = claimsOf(token);
    if (typeof claims.sub === 'string' && claims.sub.startsWith(SERVICE_ACCOUNT))
      return this.#serviceAccounts.get(cluster)?.identify(token, claims);
    return this.signIn?.provider.isClaimedBy(claims) ? this.signIn.provider.verify(token) : undefined;
  }
}
