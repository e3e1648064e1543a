import type { collection, MirroredObject, ValueOf, Workload } from '../../keys/index.ts';
import { summarizePod } from './pod-status.ts';

/** What a table says of a value, by heading. */
export type Columns = Record<string, string | number | undefined>;

type BuiltIn = typeof collection;
type Summary<C> = (value: ValueOf<C>) => Columns;

function joined(items: readonly (string | undefined)[] | null | undefined): string | undefined {
  return items?.filter(Boolean).join(',') || undefined;
}

function text(value: unknown): string | undefined {
  return typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint'
    ? String(value)
    : undefined;
}

function readiness({ kind, spec, status }: Workload): string | undefined {
  const ratio = (done: unknown, wanted: unknown): string => `${text(done) ?? 0}/${text(wanted) ?? 1}`;
  if (kind === 'CronJob') return undefined;
  if (kind === 'Job') return ratio(status?.succeeded, spec?.completions);
  if (kind === 'DaemonSet') return ratio(status?.numberReady, status?.desiredNumberScheduled ?? 0);
  return ratio(status?.readyReplicas, spec?.replicas);
}

/** An endpoint's addresses, each with each of its ports. */
function socketsOf({ addresses, ports }: NonNullable<ValueOf<BuiltIn['endpoint']>['endpoints']>[number]): string[] {
  const numbers = [...new Set(ports?.flatMap(({ port }) => port ?? []))];
  return (addresses ?? []).flatMap((address) => {
    const host = address.includes(':') ? `[${address}]` : address;
    return numbers.length > 0 ? numbers.map((port) => `${host}:${port}`) : address;
  });
}

function keyCount(...maps: (object | null | undefined)[]): number {
  return maps.reduce((sum: number, map) => sum + Object.keys(map ?? {}).length, 0);
}

const SUMMARIES: Readonly<Record<string, (value: never) => Columns>> = {
  namespace: (({ status }) => ({ STATUS: status?.phase })) satisfies Summary<BuiltIn['namespace']>,
  pod: ((pod) => {
    const { ready, status, restarts } = summarizePod(pod);
    return { READY: ready, STATUS: status, RESTARTS: restarts, IP: pod.status?.podIP, NODE: pod.spec?.nodeName };
  }) satisfies Summary<BuiltIn['pod']>,
  deployment: ((workload) => ({
    READY: readiness(workload),
    IMAGES: joined(workload.spec?.template?.spec?.containers?.map(({ image }) => image)),
  })) satisfies Summary<BuiltIn['deployment']>,
  service: (({ spec, status }) => ({
    TYPE: spec?.type,
    'CLUSTER-IP': spec?.clusterIP,
    'EXTERNAL-IP': joined(status?.loadBalancer?.ingress?.map(({ ip, hostname }) => ip ?? hostname)),
    PORTS: joined(spec?.ports?.map(({ port, protocol = 'TCP' }) => `${port}/${protocol}`)),
  })) satisfies Summary<BuiltIn['service']>,
  endpoint: (({ endpoints }) => ({
    READY: `${endpoints?.filter(({ conditions }) => conditions?.ready !== false).length ?? 0}/${endpoints?.length ?? 0}`,
    ADDRESSES: joined(endpoints?.flatMap(socketsOf)),
  })) satisfies Summary<BuiltIn['endpoint']>,
  config: (({ data, binaryData }) => ({ DATA: keyCount(data, binaryData) })) satisfies Summary<BuiltIn['config']>,
  secret: (({ type, data, stringData }) => ({
    TYPE: type,
    DATA: keyCount(data, stringData),
  })) satisfies Summary<BuiltIn['secret']>,
  volume: (({ spec, status }) => ({
    STATUS: status?.phase,
    VOLUME: spec?.volumeName,
    CAPACITY: status?.capacity?.storage,
    CLASS: spec?.storageClassName ?? undefined,
  })) satisfies Summary<BuiltIn['volume']>,
  route: (({ spec, status }) => ({
    CLASS: spec?.ingressClassName,
    HOSTS: joined(spec?.rules?.map(({ host = '*' }) => host)),
    ADDRESS: joined(status?.loadBalancer?.ingress?.map(({ ip, hostname }) => ip ?? hostname)),
  })) satisfies Summary<BuiltIn['route']>,
  'node/info': (({ spec }) => ({
    SCHEDULABLE: spec?.unschedulable ? 'no' : 'yes',
    'POD-CIDR': spec?.podCIDR,
  })) satisfies Summary<BuiltIn['node']['info']>,
  'node/status': (({ conditions, addresses }) => ({
    CONDITIONS: joined(conditions?.flatMap(({ type, status }) => (status === 'True' ? [type] : []))),
    ADDRESSES: joined(addresses?.map(({ address }) => address)),
  })) satisfies Summary<BuiltIn['node']['status']>,
  resource: () => ({}),
};

/** The columns of a record, if its collection has any of its own. */
export function columnsOf(path: string, value: unknown): Columns | undefined {
  const root = /^(node\/)?[^/]+/.exec(path)?.[0] ?? '';
  return Object.hasOwn(SUMMARIES, root) && value !== undefined ? SUMMARIES[root]?.(value as never) : undefined;
}

/** Whether a value has the metadata of a Kubernetes object. */
export function isObject(value: unknown): value is MirroredObject {
  return typeof (value as MirroredObject | null | undefined)?.metadata?.name === 'string';
}
