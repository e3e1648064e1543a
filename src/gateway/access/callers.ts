import type { Cluster } from '../cluster.ts';
import type { GroupRule, Permissions } from '../options.ts';
import { RequestError } from '../problem.ts';
import { Grant, joinRights, rightsOf } from './grant.ts';
import type { Identity } from './identity.ts';
import type { Authorizer, RightsLookup } from './kubernetes/authorizer.ts';

/** The grants of this many people are kept for each cluster. */
const MOST_GRANTS = 2000;

/** The sender of a request, once it is known. */
export interface Caller {
  name: string;
  /** When its token or its session ends. */
  expires: Date | undefined;
  /** Whether its permissions can be looked up again while a stream is open. */
  isRecheckable: boolean;
  /** Whether it could have any rights in a cluster. */
  mayUse(cluster: string): boolean;
  grantIn: (cluster: Cluster) => Promise<Grant>;
  /**
   * The refusal for a cluster in which it has no rights. Only those who signed in have one, since a provider may vouch
   * for strangers. A token is somebody's decision even if it covers no path.
   */
  refusal?: (cluster: string) => RequestError;
}

/** A caller whose permissions are stated outright. */
export function callerWith(permissions: Permissions, source: 'token' | 'authenticate' | 'anonymous'): Caller {
  const grants = new Map<Cluster, Grant>();
  return {
    name: permissions.name,
    expires: permissions.expires,
    isRecheckable: source === 'token',
    mayUse: (cluster) => permissions.clusters?.includes(cluster) ?? true,
    async grantIn(cluster) {
      // Namespaces reach into every collection, so the list of those must be current.
      if (permissions.namespaces) await cluster.collections();
      if (!grants.has(cluster)) grants.set(cluster, Grant.of(permissions, cluster.definitions, source === 'anonymous'));
      return grants.get(cluster)!;
    },
  };
}

/** Gives people and service accounts their rights: those of each cluster's RBAC, and those of the rules by group. */
export class People {
  readonly #authorizers: ReadonlyMap<string, Authorizer>;
  readonly #mayWrite: boolean;
  /** The grants that were worked out from one reading of a cluster's RBAC. */
  readonly #grants = new WeakMap<RightsLookup, Map<string, Grant>>();

  /** `mayWrite` says whether RBAC can permit writes. */
  constructor(authorizers: ReadonlyMap<string, Authorizer>, mayWrite: boolean) {
    this.#authorizers = authorizers;
    this.#mayWrite = mayWrite;
  }

  callerFor(identity: Identity, allRules: readonly GroupRule[]): Caller {
    const { name, expires, groups, cluster: home } = identity;
    const own = allRules.filter((rule) => groups.includes(rule.group) && !(Number(rule.expires) <= Date.now()));
    const rulesIn = (cluster: string): GroupRule[] => own.filter(({ clusters }) => clusters?.includes(cluster) ?? true);
    return {
      name,
      expires,
      isRecheckable: true,
      mayUse: (cluster) => home === undefined || home === cluster,
      grantIn: (cluster) => this.#grantIn(cluster, identity, rulesIn(cluster.name)),
      refusal: (cluster) => this.#refusal(cluster, identity),
    };
  }

  async #grantIn(cluster: Cluster, { name, subject }: Identity, rules: readonly GroupRule[]): Promise<Grant> {
    const lookUp = await this.#authorizers.get(cluster.name)?.current();
    if (rules.some(({ namespaces }) => namespaces)) await cluster.collections();
    const stated = rules.map(rightsOf);
    if (!lookUp) return new Grant({ name }, joinRights(stated), cluster.definitions);

    const grants = this.#grants.get(lookUp) ?? new Map<string, Grant>();
    this.#grants.set(lookUp, grants);
    const key = JSON.stringify([name, subject, rules]);
    if (!grants.has(key)) {
      if (grants.size >= MOST_GRANTS) grants.clear();
      const bound = { ...lookUp(subject), ...(!this.#mayWrite && { put: [], delete: [] }) };
      grants.set(key, new Grant({ name }, joinRights([bound, ...stated]), cluster.definitions));
    }
    return grants.get(key)!;
  }

  /** Says under which names the caller's rights were looked for, since a wrong prefix or claim is the usual cause. */
  #refusal(cluster: string, { name, groups, subject }: Identity): RequestError {
    const reason = this.#authorizers.has(cluster)
      ? `RBAC lets the user ${subject.user}, in the groups ${subject.groups.join(', ')}, list nothing there.`
      : `No rule in the gateway's token file covers the groups ${groups.join(', ')} there, and the gateway runs ` +
        'without --authorize kubernetes.';
    return new RequestError('FORBIDDEN', `${name} has no rights in the cluster ${cluster}. ${reason}`, {
      field: 'cluster',
    });
  }
}

/** The caller as it is with the header `Annals-Secrets: hide`. */
export function hidingSecrets(caller: Caller): Caller {
  return { ...caller, grantIn: async (cluster) => (await caller.grantIn(cluster)).withoutSecrets() };
}
