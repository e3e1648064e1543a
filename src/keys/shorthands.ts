import { AnnalsError } from '../errors/index.ts';
import { collection } from './built-in.ts';
import type { Collection } from './collection.ts';
import { Filter, type Key, type ValueOf } from './key.ts';
import { encodeSegment, parsePath } from './path.ts';

type KeyOf<C extends { key: (...segments: never[]) => unknown }> = ReturnType<C['key']>;
type BuiltIn = typeof collection;

function keysOf<T, Input, N extends readonly string[]>(
  from: Collection<T, Input, N>,
): (...segments: Parameters<Collection<T, Input, N>['key']>) => Key<T, Input> {
  return from.key.bind(from);
}

function processKey(kind: string, hostname: string, pid: number, lead = false): KeyOf<BuiltIn['system']> {
  if (!Number.isInteger(pid) || pid < 0 || !hostname) {
    throw new AnnalsError('INVALID', 'A process key needs a host name and a whole, non-negative process id.');
  }
  return collection.system.key(kind, lead ? 'lead' : `${hostname}:${pid}`);
}

/** Keys of the built-in collections. */
export const key: {
  namespace(name: string): KeyOf<BuiltIn['namespace']>;
  service(namespace: string, name: string): KeyOf<BuiltIn['service']>;
  deployment(namespace: string, service: string, name: string): KeyOf<BuiltIn['deployment']>;
  pod(namespace: string, service: string, deployment: string, name: string): KeyOf<BuiltIn['pod']>;
  endpoint(namespace: string, service: string): KeyOf<BuiltIn['endpoint']>;
  config(namespace: string, name: string): KeyOf<BuiltIn['config']>;
  secret(namespace: string, name: string): KeyOf<BuiltIn['secret']>;
  volume(namespace: string, name: string): KeyOf<BuiltIn['volume']>;
  route(namespace: string, name: string): KeyOf<BuiltIn['route']>;
  ingress(name: string): KeyOf<BuiltIn['ingress']['info']>;
  discovery(name: string): KeyOf<BuiltIn['discovery']['info']>;
  node(name: string): KeyOf<BuiltIn['node']['info']>;
  subnet(name: string): KeyOf<BuiltIn['subnet']>;
  manifest(name: string): KeyOf<BuiltIn['manifest']['cluster']>;
  /** A process's own record, or with `lead` the one key that all processes of this kind compete for. */
  process(kind: string, hostname: string, pid: number, lead?: boolean): KeyOf<BuiltIn['system']>;
} = {
  namespace: keysOf(collection.namespace),
  service: keysOf(collection.service),
  deployment: keysOf(collection.deployment),
  pod: keysOf(collection.pod),
  endpoint: keysOf(collection.endpoint),
  config: keysOf(collection.config),
  secret: keysOf(collection.secret),
  volume: keysOf(collection.volume),
  route: keysOf(collection.route),
  ingress: keysOf(collection.ingress.info),
  discovery: keysOf(collection.discovery.info),
  node: keysOf(collection.node.info),
  subnet: keysOf(collection.subnet),
  manifest: keysOf(collection.manifest.cluster),
  process: processKey,
};

type FilterOf<K extends keyof BuiltIn> = Filter<ValueOf<BuiltIn[K]>>;

function byNamespace<T>(from: Filter<T> & { filter(namespace: string): Filter<T> }): {
  byNamespace(namespace: string): Filter<T>;
} {
  return { byNamespace: (namespace) => from.filter(namespace) };
}

/** Filters of the built-in collections. */
export const filter = {
  /** All namespaces. */
  namespace: collection.namespace.filter(),
  service: byNamespace(collection.service),
  config: byNamespace(collection.config),
  endpoint: byNamespace(collection.endpoint),
  route: byNamespace(collection.route),
  secret: byNamespace(collection.secret),
  volume: byNamespace(collection.volume),
  deployment: {
    ...byNamespace(collection.deployment),
    byService: (namespace: string, service: string): FilterOf<'deployment'> =>
      collection.deployment.filter(namespace, service),
  },
  pod: {
    ...byNamespace(collection.pod),
    byService: (namespace: string, service: string): FilterOf<'pod'> => collection.pod.filter(namespace, service),
    byDeployment: (namespace: string, service: string, deployment: string): FilterOf<'pod'> =>
      collection.pod.filter(namespace, service, deployment),
  },
  /** Every record of every collection. */
  all: new Filter(''),
  /** A namespace's record and all that is in it, users' collections included; with `path`, only what lies under that. */
  inNamespace: (namespace: string, path = ''): Filter => {
    encodeSegment(namespace);
    return new Filter(parsePath(path).join('/'), undefined, namespace);
  },
} as const;
