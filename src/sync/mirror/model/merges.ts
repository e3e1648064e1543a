import type { KubeObject } from '../../../k8s/index.ts';
import { printJson } from '../../../text/index.ts';

/** Makes one record of what several objects contribute, given in order of their names. Undefined for no record. */
export type Merge = (parts: readonly unknown[]) => object | undefined;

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

/** Each item once, in order of its JSON. */
function distinct<T>(items: T[]): T[] {
  const byJson = new Map(items.map((item) => [printJson(item), item]));
  return [...byJson.keys()].sort().map((json) => byJson.get(json)!);
}

/**
 * Each address once, with the ports of the slices that list it. An endpoint that is passing between slices is ready if
 * it is in one of them, and then has only the ports on which it is ready.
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

/** A Service's EndpointSlices as one record. Its own `ports` are those that any of its slices has. */
export function mergeSlices(service: string): Merge {
  return (parts) => {
    const slices = parts as Slice[];
    const { namespace, labels } = slices[0]!.metadata;
    return {
      metadata: { name: service, namespace, labels },
      endpoints: endpointsOf(slices),
      ports: distinct(slices.flatMap(({ ports }) => ports ?? [])),
      slices: slices.map(({ metadata }) => metadata.name),
    };
  };
}

/** What an IngressClass contributes to its status: that there is one. Its Ingresses contribute their addresses. */
export const CLASS_EXISTS = 'exists';

/** The addresses at which the Ingresses of one class are reached. */
export const mergeAddresses: Merge = (parts) =>
  parts.includes(CLASS_EXISTS) ? { addresses: distinct(parts.filter(Array.isArray).flat()) } : undefined;
