import type { KubeObject } from '../../../k8s/index.ts';
import { printJson } from '../../../text/index.ts';

/** Makes one record from the shares of several objects, sorted by object name. Undefined means no record. */
export type Merge = (shares: readonly unknown[]) => object | undefined;

/** The label by which an EndpointSlice names its Service. */
export const SERVICE_NAME = 'kubernetes.io/service-name';

interface Endpoint {
  addresses?: string[];
  conditions?: { ready?: boolean };
}

interface Slice extends KubeObject {
  endpoints?: Endpoint[] | null;
  ports?: object[] | null;
}

function isReady({ conditions }: Endpoint): boolean {
  return conditions?.ready !== false;
}

/** Removes duplicates, and sorts the items by their JSON. */
function distinct<T>(items: T[]): T[] {
  const byJson = new Map(items.map((item) => [printJson(item), item]));
  return [...byJson.keys()].sort().map((json) => byJson.get(json)!);
}

/**
 * Lists each address once, with the ports of the slices that have it. An endpoint that is moving between slices counts
 * as ready if any slice says so, and then has only the ports on which it is ready.
 */
function endpointsOf(slices: readonly Slice[]): object[] {
  const byAddress = new Map<string, Endpoint & { ports: object[] }>();
  for (const slice of slices) {
    const own = distinct(slice.ports ?? []);
    for (const endpoint of slice.endpoints ?? []) {
      const known = byAddress.get(String(endpoint.addresses));
      if (known && isReady(known) && !isReady(endpoint)) continue;
      const ports = known && isReady(known) === isReady(endpoint) ? distinct([...known.ports, ...own]) : own;
      byAddress.set(String(endpoint.addresses), { ...endpoint, ports });
    }
  }
  return [...byAddress.keys()].sort().map((address) => byAddress.get(address)!);
}

/** Merges a Service's EndpointSlices into one record, whose `ports` are the ports of all the slices. */
export function mergeSlices(service: string): Merge {
  return (shares) => {
    const slices = shares as Slice[];
    const { namespace, labels } = slices[0]!.metadata;
    return {
      metadata: { name: service, namespace, labels },
      endpoints: endpointsOf(slices),
      ports: distinct(slices.flatMap(({ ports }) => ports ?? [])),
      slices: slices.map(({ metadata }) => metadata.name),
    };
  };
}

/** An IngressClass's share of its status record says only that the class exists. Ingresses add the addresses. */
export const CLASS_EXISTS = 'exists';

/** The addresses at which the Ingresses of one class are reached. */
export const mergeAddresses: Merge = (shares) =>
  shares.includes(CLASS_EXISTS) ? { addresses: distinct(shares.filter(Array.isArray).flat()) } : undefined;
