import { createHash } from 'node:crypto';
import type { JWTPayload } from 'jose';
import type { TokenReviewStatus } from 'kubernetes-types/authentication/v1.d.ts';
import { busy, unauthorized } from '../../problem.ts';
import { type Identity, SERVICE_ACCOUNT } from '../identity.ts';
import { RecentAnswers } from '../recent.ts';
import type { ClusterApi } from './api-server.ts';

/** A token for this audience is good at the gateway, and of no use at the API server. */
const AUDIENCE = 'annals';
/** Anyone can send tokens, so only this many may wait for the cluster at once. */
const MOST_REVIEWS = 100;

/** Has one cluster check the tokens of its service accounts, by TokenReview. */
export class ServiceAccounts {
  readonly #cluster: string;
  readonly #api: ClusterApi;
  readonly #reviews: RecentAnswers<TokenReviewStatus>;
  #waiting = 0;

  constructor(cluster: string, api: ClusterApi, recheckInterval: number) {
    this.#cluster = cluster;
    this.#api = api;
    this.#reviews = new RecentAnswers(recheckInterval);
  }

  /** The account that a token belongs to. `claims` are the token's own, which nobody has checked yet. */
  async identify(token: string, claims: JWTPayload): Promise<Identity> {
    const key = createHash('sha256').update(token).digest('base64url');
    const audiences = [claims.aud].flat().includes(AUDIENCE) ? [AUDIENCE] : undefined;
    const { authenticated, user, error } = await this.#reviews.get(key, () => this.#review(token, audiences));
    const { username: name = '', groups = [] } = user ?? {};
    if (!authenticated || !name.startsWith(SERVICE_ACCOUNT))
      throw unauthorized(`The cluster ${this.#cluster} does not accept that token${error ? `: ${error}` : ''}.`);
    const expires = claims.exp === undefined ? undefined : new Date(claims.exp * 1000);
    return { name, groups, subject: { user: name, groups }, cluster: this.#cluster, expires };
  }

  async #review(token: string, audiences: string[] | undefined): Promise<TokenReviewStatus> {
    if (this.#waiting >= MOST_REVIEWS)
      throw busy(`${MOST_REVIEWS} tokens are waiting to be checked by the cluster.`, 'Try again shortly.');
    this.#waiting += 1;
    try {
      const path = '/apis/authentication.k8s.io/v1/tokenreviews';
      const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview', spec: { token, audiences } };
      return (await this.#api.send<{ status: TokenReviewStatus }>({ method: 'POST', path, body })).status;
    } finally {
      this.#waiting -= 1;
    }
  }
}
