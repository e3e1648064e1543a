import * as z from 'zod';
import { Collection, defineCollection } from './collection.ts';
import type { Definition } from './definition.ts';
import { Filter, type Selection } from './key.ts';
import { mirrorSource } from './mirror-source.ts';
import * as schemas from './schemas.ts';
import type { Pod, Service, Workload } from './schemas.ts';

const definitions: Definition[] = [];

/** The definitions of all built-in collections. */
export const builtInDefinitions: readonly Definition[] = definitions;

function builtIn<S extends z.ZodType, const N extends readonly [string, ...string[]]>(
  root: string,
  segments: N,
  schema: S,
  traits: Partial<Definition> = {},
): Collection<z.output<S>, z.input<S>, N> {
  const plain = defineCollection(root, { segments, schema }).definition;
  const definition = { ...plain, verbatim: true, ownable: true, ...traits };
  definitions.push(definition);
  return new Collection(definition);
}

/** Groups collections that share their first segment. Used as a selection, the group means all of them. */
function group<Members extends object>(root: string, members: Members): Filter & Readonly<Members> {
  return Object.assign(new Filter(root), members);
}

const mirrored = { source: mirrorSource };

/** The records of the collections with these roots whose first segments are the ones given. */
function under(roots: readonly string[], segments: readonly string[]): Selection {
  return definitions
    .filter(({ root }) => roots.includes(root))
    .map((definition) => new Collection(definition).filter(...segments));
}

const instances = builtIn('discovery/instance', ['service', 'id'], schemas.instanceSchema);
const podManifests = builtIn('manifest/pod', ['node', 'name'], schemas.manifestSchema);
const volumeManifests = builtIn('manifest/volume', ['node', 'name'], schemas.manifestSchema);
const routeManifests = builtIn('manifest/route', ['ingress', 'name'], schemas.manifestSchema);

/** The built-in collections. */
export const collection = {
  namespace: builtIn('namespace', ['namespace'], schemas.namespaceSchema, {
    ...mirrored,
    dependants: ([namespace]) => new Filter('', undefined, namespace),
  }),
  service: builtIn('service', ['namespace', 'name'], schemas.giving<Service>()(schemas.serviceSchema), {
    ...mirrored,
    dependants: (segments) => under(['endpoint', 'deployment', 'pod'], segments),
  }),
  endpoint: builtIn('endpoint', ['namespace', 'service'], schemas.endpointSchema, mirrored),
  deployment: builtIn(
    'deployment',
    ['namespace', 'service', 'name'],
    schemas.giving<Workload>()(schemas.workloadSchema),
    {
      ...mirrored,
      filedBy: ['service'],
      dependants: (segments) => under(['pod'], segments),
    },
  ),
  pod: builtIn('pod', ['namespace', 'service', 'deployment', 'name'], schemas.giving<Pod>()(schemas.podSchema), {
    ...mirrored,
    filedBy: ['service', 'deployment'],
  }),
  config: builtIn('config', ['namespace', 'name'], schemas.configSchema, mirrored),
  secret: builtIn('secret', ['namespace', 'name'], schemas.secretSchema, { ...mirrored, encrypted: true }),
  volume: builtIn('volume', ['namespace', 'name'], schemas.volumeSchema, mirrored),
  route: builtIn('route', ['namespace', 'name'], schemas.routeSchema, mirrored),
  node: group('node', {
    info: builtIn('node/info', ['name'], schemas.nodeInfoSchema, mirrored),
    status: builtIn('node/status', ['name'], schemas.nodeStatusSchema, mirrored),
  }),
  ingress: group('ingress', {
    info: builtIn('ingress/info', ['name'], schemas.ingressInfoSchema, mirrored),
    status: builtIn('ingress/status', ['name'], schemas.ingressStatusSchema, mirrored),
  }),
  discovery: group('discovery', {
    info: builtIn('discovery/info', ['name'], schemas.discoveryInfoSchema),
    status: builtIn('discovery/status', ['name'], schemas.discoveryStatusSchema),
    instances: (service: string): ReturnType<typeof instances.within> => instances.within(service),
  }),
  cluster: builtIn('cluster', ['name'], schemas.clusterSchema, mirrored),
  network: builtIn('network', ['name'], schemas.networkSchema, mirrored),
  subnet: builtIn('subnet', ['name'], schemas.subnetSchema, mirrored),
  system: builtIn('system', ['kind', 'process'], schemas.processSchema),
  manifest: group('manifest', {
    node: builtIn('manifest/node', ['name'], schemas.manifestSchema),
    cluster: builtIn('manifest/cluster', ['name'], schemas.manifestSchema),
    ingress: builtIn('manifest/ingress', ['name'], schemas.manifestSchema),
    subnet: builtIn('manifest/subnet', ['name'], schemas.manifestSchema),
    secret: builtIn('manifest/secret', ['name'], schemas.manifestSchema, { encrypted: true }),
    endpoint: builtIn('manifest/endpoint', ['name'], schemas.manifestSchema),
    pod: (node: string): ReturnType<typeof podManifests.within> => podManifests.within(node),
    volume: (node: string): ReturnType<typeof volumeManifests.within> => volumeManifests.within(node),
    route: (ingress: string): ReturnType<typeof routeManifests.within> => routeManifests.within(ingress),
    set: builtIn('manifest/set', ['name'], schemas.manifestSchema),
    // Its third segment is not named "namespace": deleting a namespace's records must not reach into a stored set.
    object: builtIn('manifest/object', ['set', 'kind', 'scope', 'name'], schemas.manifestSchema),
  }),
  resource: builtIn('resource', ['kind', 'namespace', 'name'], schemas.objectSchema, mirrored),
  test: builtIn('test', ['name'], z.unknown(), { ownable: false }),
} as const;

/** The first segment of a built-in path. */
export type Kind = keyof typeof collection;

/** Every {@link Kind}, by its own name. */
export const Kind = Object.fromEntries(Object.keys(collection).map((kind) => [kind, kind])) as {
  readonly [K in Kind]: K;
};
