import { abortable } from '../../async/index.ts';
import { AnnalsError } from '../../errors/index.ts';
import { findByName } from '../../query/kind-name.ts';
import { UnknownResourceError } from '../errors.ts';
import type { HttpClient } from '../http/client.ts';
import { apiVersionOf, type GroupVersionKind, type GroupVersionResource, parseApiVersion } from '../objects.ts';
import { discover, type Discovery, type RestMapping } from './discovery.ts';

/**
 * Any way to name a type of object: as kubectl users type it (`deploy`, `Pod`, `jobs.batch`, `deployments.v1.apps`),
 * by a manifest's `apiVersion` and `kind`, or by group and version. A full {@link RestMapping} needs no discovery.
 */
export type ResourceType =
  | string
  | { apiVersion: string; kind: string }
  | GroupVersionKind
  | GroupVersionResource
  | RestMapping;

/** Finds how a type of object is served. */
export interface RestMapper {
  /** Rejects with an {@link UnknownResourceError} if the cluster does not serve the type. */
  resolve(type: ResourceType, options?: { signal?: AbortSignal }): Promise<RestMapping>;
  /** Every kind at every served version, preferred versions first. */
  all(options?: { signal?: AbortSignal }): Promise<RestMapping[]>;
  /** Forgets what was discovered. */
  reset(): void;
}

type Exact = GroupVersionKind | GroupVersionResource;

function isNamed(mapping: RestMapping, type: Exact): boolean {
  return 'resource' in type ? mapping.resource === type.resource : mapping.kind === type.kind;
}

function find({ mappings }: Discovery, type: string | Exact): RestMapping | undefined {
  if (typeof type === 'string') return findByName(mappings, type);
  return mappings.find((each) => each.group === type.group && each.version === type.version && isNamed(each, type));
}

function notServed({ mappings, unavailable }: Discovery, type: string | Exact): AnnalsError {
  if (typeof type === 'string') {
    const advice = `Check the spelling, or these APIs, which are not answering: ${unavailable.join(', ')}.`;
    return new UnknownResourceError(`"${type}"`, unavailable.length > 0 ? advice : undefined);
  }
  const apiVersion = apiVersionOf(type);
  if (unavailable.includes(apiVersion)) {
    return new AnnalsError('UNAVAILABLE', `The cluster's ${apiVersion} API is not answering. Check its APIService.`);
  }
  const others = mappings.filter((each) => isNamed(each, type)).map(apiVersionOf);
  const what = `${'resource' in type ? type.resource : type.kind} in ${apiVersion}`;
  return new UnknownResourceError(what, others.length > 0 ? `Use ${others.join(' or ')} instead.` : undefined);
}

/** Discovers on first use, and again whenever it is asked for a type that it does not know. */
export class DiscoveryMapper implements RestMapper {
  readonly #http: HttpClient;
  #latest: Promise<Discovery> | undefined;

  constructor(http: HttpClient) {
    this.#http = http;
  }

  async resolve(type: ResourceType, { signal }: { signal?: AbortSignal } = {}): Promise<RestMapping> {
    const wanted =
      typeof type === 'object' && 'apiVersion' in type
        ? { ...parseApiVersion(type.apiVersion), kind: type.kind }
        : type;
    const earlier = this.#latest;
    const known = earlier && find(await abortable(earlier, signal), wanted);
    if (known) return known;
    // Only a discovery begun after this call can prove the type absent. Concurrent misses share one.
    if (this.#latest === earlier) this.reset();
    const discovery = await abortable(this.#discover(), signal);
    const mapping = find(discovery, wanted);
    if (!mapping) throw notServed(discovery, wanted);
    return mapping;
  }

  async all({ signal }: { signal?: AbortSignal } = {}): Promise<RestMapping[]> {
    return [...(await abortable(this.#discover(), signal)).mappings];
  }

  reset(): void {
    this.#latest = undefined;
  }

  #discover(): Promise<Discovery> {
    if (this.#latest) return this.#latest;
    const discovery = discover(this.#http);
    discovery.catch(() => {
      if (this.#latest === discovery) this.reset();
    });
    return (this.#latest = discovery);
  }
}
