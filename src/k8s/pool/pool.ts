import { randomInt } from 'node:crypto';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { ClientSet } from '../client-set.ts';
import { isMissingObject } from '../errors.ts';
import { retryOnConflict } from '../helpers/retry.ts';
import { patch } from '../helpers/update.ts';
import type { CallOptions } from '../http/client.ts';
import { Resource, type ResourceObject, ResourcesConfig, type ResourcesConfigObject } from './kinds.ts';
import { findNeedsProblems, type NeedsProblem } from './needs.ts';
import { RequestQueue } from './queue.ts';

/** A pool's resource. `owner` is empty while nobody holds it. */
export interface PoolResource {
  name: string;
  type: string;
  state: string;
  owner: string;
  /** Rises with each acquisition. Pass it on to whatever the resource guards, to fence out earlier holders. */
  token: number;
  lastUpdate?: string;
  userData: Record<string, string>;
}

/** Proof of holding a resource, such as the result of `acquire`. `token` and `state` are checked if given. */
export type Holding = Pick<PoolResource, 'name' | 'owner'> & Partial<Pick<PoolResource, 'token' | 'state'>>;

/** Who takes resources, from which state (default `free`) and into which (default `busy`). */
export interface AcquireOptions extends CallOptions {
  owner: string;
  state?: string;
  destination?: string;
}

/** The pool has resources of the kind asked for, but none to give now. */
export class NoResourceAvailableError extends AnnalsError {
  constructor(what: string) {
    super('REFUSED', `${what}. Try again later.`);
  }
}

function view({ metadata, spec, status }: ResourceObject): PoolResource {
  const { state = 'free', owner = '', token = 0, lastUpdate, userData = {} } = status ?? {};
  return { name: metadata.name ?? '', type: spec.type, state, owner, token, lastUpdate, userData };
}

function stamp(object: ResourceObject, change: Partial<NonNullable<ResourceObject['status']>>): ResourceObject {
  const { state, owner } = view(object);
  return { ...object, status: { ...object.status, state, owner, ...change, lastUpdate: new Date().toISOString() } };
}

const updatedAt = (object: ResourceObject): number => Date.parse(object.status?.lastUpdate ?? '') || 0;
const isOffered = (object: ResourceObject, state: string): boolean =>
  !view(object).owner && view(object).state === state;

function take(object: ResourceObject, { owner, destination = 'busy' }: AcquireOptions): ResourceObject {
  return stamp(object, { owner, state: destination, token: view(object).token + 1 });
}

function requireOwner({ owner }: { owner: string }): void {
  if (!owner) throw new AnnalsError('INVALID', 'An owner needs a name: an empty one means that nobody holds it.');
}

/** Lends out the {@link Resource}s of one namespace. Any number of processes may use one pool at once. */
export class ResourcePool {
  /** For adding, listing and removing resources. */
  readonly resources: ReturnType<typeof Resource.client>;
  /** For adding, listing and removing recipes. */
  readonly configs: ReturnType<typeof ResourcesConfig.client>;

  /** For a cluster that has the two CRDs. */
  constructor(clients: ClientSet, options: { namespace?: string } = {}) {
    this.resources = Resource.client(clients, options);
    this.configs = ResourcesConfig.client(clients, options);
  }

  /** Ensures the two CRDs, then returns the pool. */
  static async install(
    clients: ClientSet,
    options: { namespace?: string; signal?: AbortSignal } = {},
  ): Promise<ResourcePool> {
    await Promise.all([Resource.install(clients, options), ResourcesConfig.install(clients, options)]);
    return new ResourcePool(clients, options);
  }

  /**
   * Takes the least recently updated unowned resource of a type and state. A caller with a `requestId` keeps its place
   * in line for as long as it asks again within 30 seconds.
   */
  async acquire(options: AcquireOptions & { type: string; requestId?: string }): Promise<PoolResource> {
    requireOwner(options);
    const { type, state = 'free', requestId } = options;
    const { dynamic, namespace } = this.resources.resource;
    const queue = new RequestQueue(dynamic, namespace, { type, state });
    const taken = await retryOnConflict(options, async (failures) => {
      const ofType = await this.#ofType(type, options);
      if (ofType.length === 0) throw new AnnalsError('NOT_FOUND', `The pool has no resources of type ${type}.`);
      const offered = ofType
        .filter((object) => isOffered(object, state))
        .toSorted((a, b) => updatedAt(a) - updatedAt(b));
      const open = offered.slice(await queue.rank(requestId, options));
      // After a conflict the choice is random. If every caller chose the oldest again, only one would win each round.
      const choice = open[failures > 0 && !requestId ? randomInt(open.length || 1) : 0];
      if (!choice) throw new NoResourceAvailableError(`No ${state} resource of type ${type} is available`);
      return this.resources.update(take(choice, options), options);
    });
    if (requestId) await queue.leave(requestId, options);
    return view(taken);
  }

  /** Takes all of the named resources, each unowned and in the state, or gives back those it took and rejects. */
  async acquireByState(options: AcquireOptions & { names: string[] }): Promise<PoolResource[]> {
    requireOwner(options);
    const { state = 'free' } = options;
    const taken: PoolResource[] = [];
    const takeIfOffered = (object: ResourceObject): ResourceObject => {
      if (isOffered(object, state)) return take(object, options);
      throw new NoResourceAvailableError(`${object.metadata.name} is owned, or not ${state}`);
    };
    try {
      // All callers take resources in the same order, so two that want the same resources do not both fail.
      for (const name of [...new Set(options.names)].toSorted())
        taken.push(view(await this.resources.modify(name, takeIfOffered, options)));
      return taken;
    } catch (error) {
      await Promise.allSettled(taken.map((holding) => this.release(holding, { destination: state })));
      throw error;
    }
  }

  /** Gives a resource back, into `destination` (default `dirty`). Rejects with `FENCED` if the caller has lost it. */
  release(holding: Holding, options: CallOptions & { destination?: string } = {}): Promise<PoolResource> {
    return this.#asHolder(holding, options, (object) =>
      stamp(object, { owner: '', state: options.destination ?? 'dirty' }),
    );
  }

  /** The holder's heartbeat. It merges `userData`, where an empty value removes a key. */
  update(holding: Holding, options: CallOptions & { userData?: Record<string, string> } = {}): Promise<PoolResource> {
    return this.#asHolder(holding, options, (object) => {
      const { name, state, userData } = view(object);
      if (holding.state !== undefined && holding.state !== state) {
        throw new AnnalsError('CONFLICT', `${name} is ${state}, not ${holding.state}.`);
      }
      const merged = Object.entries({ ...userData, ...options.userData }).filter(([, value]) => value !== '');
      return stamp(object, { userData: Object.fromEntries(merged) });
    });
  }

  /**
   * Takes resources from owners that have sent no heartbeat for `expiry` ms (default 30 minutes), from `state`
   * (default `busy`) into `destination` (default `dirty`). Resolves with the former owners, by resource name.
   */
  async reset(
    options: CallOptions & { type: string; state?: string; destination?: string; expiry?: number },
  ): Promise<Record<string, string>> {
    const { type, state = 'busy', destination = 'dirty', expiry = 1_800_000 } = options;
    const formerOwners: Record<string, string> = {};
    for (const listed of await this.#ofType(type, options)) {
      let owner = '';
      // This runs again after a conflict, so an owner whose heartbeat arrives first keeps the resource.
      const evict = (object: ResourceObject): ResourceObject => {
        const stale = view(object).state === state && Date.now() - updatedAt(object) >= expiry;
        owner = stale ? view(object).owner : '';
        return owner ? stamp(object, { owner: '', state: destination }) : object;
      };
      try {
        await patch(this.resources.resource, listed, evict, options);
        if (owner) formerOwners[view(listed).name] = owner;
      } catch (error) {
        if (!isMissingObject(error) && !hasCode(error, 'CONFLICT')) throw error;
      }
    }
    return formerOwners;
  }

  /** What keeps the pool's configs from being built. With `config`, checks as if that config had been stored. */
  async checkNeeds(config?: ResourcesConfigObject, options: CallOptions = {}): Promise<NeedsProblem[]> {
    const [configs, resources] = await Promise.all([this.configs.list(options), this.resources.list(options)]);
    return findNeedsProblems(config ? [...configs.items, config] : configs.items, resources.items);
  }

  async #ofType(type: string, options: CallOptions): Promise<ResourceObject[]> {
    const { items } = await this.resources.list(options);
    return items.filter(({ spec, metadata }) => spec.type === type && !metadata.deletionTimestamp);
  }

  async #asHolder(
    holding: Holding,
    options: CallOptions,
    change: (object: ResourceObject) => ResourceObject,
  ): Promise<PoolResource> {
    requireOwner(holding);
    const guarded = (object: ResourceObject): ResourceObject => {
      const { name, owner, token } = view(object);
      if (owner === holding.owner && token === (holding.token ?? token)) return change(object);
      const now = owner ? `held by ${owner} under token ${token}` : 'unowned';
      throw new AnnalsError('FENCED', `${holding.owner} does not hold ${name}: it is ${now}. Stop using it.`);
    };
    return view(await this.resources.modify(holding.name, guarded, options));
  }
}
