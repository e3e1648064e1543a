import type { Namespace } from 'kubernetes-types/core/v1.d.ts';
import { AnnalsError } from '../../../errors/index.ts';
import { metKinds } from '../../../insight/kinds.ts';
import { CLUSTER_BINDING_NOTE } from '../../../keys/mirror-source.ts';
import { STANDARD_KINDS } from '../../../kinds/index.ts';
import type { Cluster } from '../../cluster.ts';
import type { Rights } from '../grant.ts';
import type { Subject } from '../identity.ts';
import { RecentAnswers } from '../recent.ts';
import type { ClusterApi } from './api-server.ts';
import { NamespaceHistory } from './namespaces.ts';
import { Policy } from './policy.ts';
import { rightsFrom } from './rights.ts';

/** Gives a user's rights, by a cluster's RBAC as it was at one moment. */
export type RightsLookup = (subject: Subject) => Rights;

/** Keeps one cluster's RBAC at hand. It asks the cluster only while there are callers, and once for all of them. */
export class Authorizer {
  readonly #cluster: Cluster;
  readonly #api: ClusterApi;
  readonly #signal: AbortSignal;
  readonly #history: NamespaceHistory;
  readonly #recent: RecentAnswers<RightsLookup>;

  constructor(cluster: Cluster, api: ClusterApi, recheckInterval: number, signal: AbortSignal) {
    this.#cluster = cluster;
    this.#api = api;
    this.#signal = signal;
    this.#history = new NamespaceHistory(cluster.registry);
    this.#recent = new RecentAnswers(recheckInterval);
  }

  /** The same function is returned until the cluster has been asked again. */
  current(): Promise<RightsLookup> {
    return this.#recent.get('', () => this.#read());
  }

  async #read(): Promise<RightsLookup> {
    const { name, registry, reachable } = this.#cluster;
    if (!reachable) throw new AnnalsError('UNAVAILABLE', `The etcd of the cluster ${name} does not answer. Try again.`);
    const signal = this.#signal;
    const [policy, present, met, binding] = await Promise.all([
      Policy.read(this.#api),
      this.#api.list<Namespace>('/api/v1/namespaces'),
      metKinds(registry, { signal }),
      registry.notes.get<{ uid: string }>(CLUSTER_BINDING_NOTE, { signal }),
      this.#cluster.collections(),
    ]);
    // With the wrong kubeconfig, the administrators of one cluster would read everything of another.
    if (binding && !present.some(({ metadata }) => metadata?.uid === binding.uid)) {
      throw new AnnalsError(
        'UNAVAILABLE',
        `Access is refused, because the gateway's kubeconfig for ${name} leads to another cluster than the one that ` +
          'its registry mirrors. Start the gateway with the right kubeconfig and context.',
      );
    }
    const holdings = {
      kinds: [...met, ...STANDARD_KINDS.filter(({ path }) => !met.some((kind) => kind.path === path))],
      collections: this.#cluster.definitions(),
      namespaces: await this.#history.beginningsOf(present, signal),
    };
    return (subject) => rightsFrom(policy.rulesOf(subject), holdings);
  }
}
