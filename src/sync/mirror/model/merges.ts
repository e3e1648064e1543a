import type { KubeObject } from '../../../k8s/index.ts';
import { printJson } from '../../../text/index.ts';

/** Makes one record of what several objects contribute, given in order of their names. Undefined for no record. */
export type Merge = (parts: readonly unknown[]) => object | undefined;

/** The label by which an EndpointSlice names its Service. */
export const SERVICE_NAME = 'kubernetes.io/service-name';

interface Slice extends KubeObject {
  endpoints?: { addresses?: string[]; conditions?: { ready?: boolean } }[] | null;
  ports?: object[] | null;
}

/** One item for each identity, the last given, in order of identity. */
function distinct<T>(items: T[], identify: (item: T) => string = printJson): T[] {
  const byIdentity = new Map(items.map((item) => [identify(item), item]));
  return [...byIdentity.keys()].sort().map((identity) => byIdentity.get(identity)!);
}

/** A Service's EndpointSlices as one record. An endpoint that is passing between slices counts once, as ready if it is. */
export function mergeSlices(service: string): Merge {
  return (parts) => {
    const slices = parts as Slice[];
    const { namespace, labels } = slices[0]!.metadata;
    const readyLast = slices
      .flatMap(({ endpoints }) => endpoints ?? [])
      .sort((a, b) => Number(a.conditions?.ready !== false) - Number(b.conditions?.ready !== false));
    return {
      metadata: { name: service, namespace, labels },
      endpoints: distinct(readyLast, ({ addresses }) => String(addresses)),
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
