import type { HttpClient } from '../http/client.ts';
import { apiVersionOf, type GroupVersionKind, type GroupVersionResource, parseApiVersion } from '../objects.ts';

/** How one kind is served. */
export interface RestMapping extends GroupVersionKind, GroupVersionResource {
  namespaced: boolean;
  singular?: string;
  shortNames?: string[];
  verbs?: string[];
  subresources?: string[];
}

/** What the cluster serves, with groups and versions in its order of preference. */
export interface Discovery {
  mappings: RestMapping[];
  /** API versions that are registered but not answering, so that their kinds are unknown. */
  unavailable: string[];
}

interface AggregatedVersion {
  version: string;
  freshness?: string;
  resources?: {
    resource: string;
    responseKind?: { kind: string };
    scope: string;
    singularResource?: string;
    shortNames?: string[];
    verbs?: string[];
    subresources?: { subresource: string }[];
  }[];
}

/** `items` from servers with aggregated discovery (1.30 and later); otherwise `versions` or `groups`. */
interface Root {
  items?: { metadata?: { name?: string }; versions?: AggregatedVersion[] }[];
  versions?: string[];
  groups?: { versions: { groupVersion: string }[] }[];
}

interface ResourceList {
  resources?: (Pick<RestMapping, 'kind' | 'namespaced' | 'shortNames' | 'verbs'> & {
    name: string;
    singularName?: string;
  })[];
}

const ACCEPT = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json';

/** The path under which an API version is served. */
export function apiRoot(api: { group: string; version: string }): string {
  return `${api.group ? '/apis' : '/api'}/${apiVersionOf(api)}`;
}

function fromAggregated(group: string, { version, freshness, resources = [] }: AggregatedVersion): Discovery {
  const mappings = resources.flatMap(({ resource, responseKind, scope, shortNames, verbs, ...entry }) => {
    if (!responseKind?.kind) return [];
    const names = { resource, kind: responseKind.kind, singular: entry.singularResource, shortNames };
    const subresources = entry.subresources?.map(({ subresource }) => subresource) ?? [];
    return { group, version, ...names, namespaced: scope === 'Namespaced', verbs, subresources };
  });
  return { mappings, unavailable: freshness === 'Stale' ? [apiVersionOf({ group, version })] : [] };
}

async function discoverVersion(http: HttpClient, apiVersion: string, signal?: AbortSignal): Promise<Discovery> {
  const api = parseApiVersion(apiVersion);
  const answer = await http.request<ResourceList>({ path: apiRoot(api), signal }).catch(() => undefined);
  const resources = answer?.body.resources ?? [];
  const mappings = resources
    .filter(({ name }) => !name.includes('/'))
    .map(({ name: resource, singularName: singular, kind, namespaced, shortNames, verbs }) => {
      const children = resources.filter(({ name }) => name.startsWith(`${resource}/`));
      const subresources = children.map(({ name }) => name.slice(resource.length + 1));
      return { ...api, resource, kind, singular, shortNames, namespaced, verbs, subresources };
    });
  return { mappings, unavailable: answer ? [] : [apiVersion] };
}

async function discoverRoot(http: HttpClient, path: string, signal?: AbortSignal): Promise<Discovery[]> {
  const { body } = await http.request<Root>({ path, signal, headers: { accept: ACCEPT } });
  if (body.items) {
    return body.items.flatMap(({ metadata, versions = [] }) =>
      versions.map((version) => fromAggregated(metadata?.name ?? '', version)),
    );
  }
  const grouped = body.groups?.flatMap((group) => group.versions.map(({ groupVersion }) => groupVersion));
  return Promise.all((grouped ?? body.versions ?? []).map((apiVersion) => discoverVersion(http, apiVersion, signal)));
}

/** Asks the cluster what it serves: in two requests where it can, else in one for each API version. */
export async function discover(http: HttpClient, signal?: AbortSignal): Promise<Discovery> {
  const parts = (await Promise.all(['/api', '/apis'].map((path) => discoverRoot(http, path, signal)))).flat();
  return { mappings: parts.flatMap((part) => part.mappings), unavailable: parts.flatMap((part) => part.unavailable) };
}
