import { decodeJwt } from 'jose';
import { refreshTokenGrant, type TokenEndpointResponse } from 'openid-client';
import { SharedWork } from '../../../async/index.ts';
import { AnnalsError, checkWhole, messageOf } from '../../../errors/index.ts';
import type { Logger } from '../../../store/index.ts';
import type { Cluster } from '../../cluster.ts';
import type { Identity } from '../identity.ts';
import { isWithdrawn, providerFailure } from './discovery.ts';
import type { Provider } from './provider.ts';
import { type Session, StoredSession } from './session-store.ts';

const DEFAULT_LIFETIME_MS = 12 * 3_600_000;
/** A ticket is a session's key, and the name of the cluster whose registry holds the session. */
const TICKET = /^([\w-]{43})\.(.+)$/;

/**
 * The sessions of people who have signed in on the page. A session never outlives the provider's word: it is confirmed
 * with its refresh token while it is in use, and without one it ends with its ID token.
 */
export class Sessions {
  /** Milliseconds that a session lasts at most. */
  readonly lifetime: number;
  readonly #provider: Provider;
  readonly #clusters: readonly Cluster[];
  readonly #maxAge: number;
  readonly #logger: Logger | undefined;
  readonly #confirmations = new SharedWork<Session | undefined>();

  /** The provider is asked about a person again once its last answer is `maxAge` milliseconds old. */
  constructor(provider: Provider, clusters: readonly Cluster[], maxAge: number, logger: Logger | undefined) {
    this.lifetime = provider.options.sessionLifetime ?? DEFAULT_LIFETIME_MS;
    checkWhole('sessionLifetime', this.lifetime, 1000);
    this.#provider = provider;
    this.#clusters = clusters;
    this.#maxAge = maxAge;
    this.#logger = logger;
  }

  /** Begins a session with the provider's tokens, and returns its ticket for the cookie. */
  async begin({ id_token: idToken = '', refresh_token: refreshToken }: TokenEndpointResponse): Promise<string> {
    const { name } = await this.#provider.verify(idToken);
    const cluster = this.#clusters.find(({ reachable }) => reachable);
    if (!cluster) throw etcdIsAway();
    const session = { name, idToken, refreshToken, confirmed: Date.now(), ends: Date.now() + this.lifetime };
    const { key } = await StoredSession.create(cluster.registry, session);
    this.#logger?.info({ caller: name }, 'signed in');
    return `${key}.${cluster.name}`;
  }

  /** The person whose ticket this is. Undefined if the session has ended. */
  async identify(ticket: string): Promise<Identity | undefined> {
    // If only the session's own etcd is away, the person signs in again, and gets a session in another.
    const stored = this.#find(ticket, () => this.#clusters.some(({ reachable }) => reachable));
    let session = await stored?.read();
    if (session && this.#isDue(session))
      session = await this.#confirmations.join(ticket, undefined, () => this.#confirm(stored!));
    if (!session || endOf(session) <= Date.now()) return undefined;
    return { ...(await this.#provider.verify(session.idToken)), expires: new Date(endOf(session)) };
  }

  /** Ends a session on every replica. */
  async end(ticket: string): Promise<void> {
    const stored = this.#find(ticket, () => false);
    if (!(await stored?.read())) return;
    const ended = await stored!.change((session, save) => save(undefined).then(() => session));
    this.#logger?.info({ caller: ended?.name }, 'signed out');
    if (!ended?.refreshToken) return;
    // The only copy of the token is gone already, so the sign-out holds even if the provider does not answer.
    await this.#provider
      .revoke(ended.refreshToken)
      .catch((error: unknown) => this.#logger?.warn({ error: messageOf(error) }, 'could not revoke a refresh token'));
  }

  /** Where a ticket's session is kept. If that etcd is away, this fails unless `mayGiveUp` says otherwise. */
  #find(ticket: string, mayGiveUp: () => boolean): StoredSession | undefined {
    const [, key, name] = TICKET.exec(ticket) ?? [];
    const cluster = this.#clusters.find((each) => each.name === name);
    if (cluster && !cluster.reachable && !mayGiveUp()) throw etcdIsAway();
    return cluster?.reachable ? new StoredSession(cluster.registry, key!) : undefined;
  }

  #isDue({ refreshToken, confirmed, idToken }: Session): boolean {
    return refreshToken !== undefined && Math.min(confirmed + this.#maxAge, expiryOf(idToken)) <= Date.now();
  }

  /** Asks the provider whether the person is still welcome, and in which groups. */
  async #confirm(stored: StoredSession): Promise<Session | undefined> {
    const configuration = await this.#provider.configuration();
    return stored.change(async (session, save) => {
      if (!session || !this.#isDue(session)) return session;
      const tokens = await refreshTokenGrant(configuration, session.refreshToken!).catch((error: unknown) => {
        if (!isWithdrawn(error)) throw providerFailure(this.#provider.options.issuer, error);
      });
      const next = tokens && {
        ...session,
        idToken: tokens.id_token ?? session.idToken,
        // A provider that sends no new ID token has confirmed no groups, so the session ends with the old token.
        refreshToken: tokens.id_token === undefined ? undefined : (tokens.refresh_token ?? session.refreshToken),
        confirmed: Date.now(),
      };
      await save(next ?? undefined);
      return next ?? undefined;
    });
  }
}

function expiryOf(idToken: string): number {
  return decodeJwt(idToken).exp! * 1000;
}

function endOf({ ends, refreshToken, idToken }: Session): number {
  return refreshToken === undefined ? Math.min(ends, expiryOf(idToken)) : ends;
}

function etcdIsAway(): AnnalsError {
  return new AnnalsError('UNAVAILABLE', 'Sessions are kept in etcd, which does not answer. Try again.');
}
