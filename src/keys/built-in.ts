import * as z from 'zod';
import { Collection, defineCollection } from './collection.ts';
import type { Definition } from './definition.ts';
import { Filter } from './key.ts';
import * as schemas from './schemas.ts';

const definitions: Definition[] = [];

/** The definitions of all built-in collections. */
export const builtInDefinitions: readonly Definition[] = definitions;

function builtIn<S extends z.ZodType, const N extends readonly [string, ...string[]]>(
  root: string,
  segments: N,
  schema: S,
  encrypted = false,
): Collection<z.output<S>, z.input<S>, N> {
  const definition = { ...defineCollection(root, { segments, schema, encrypted }).definition, verbatim: true };
  definitions.push(definition);
  return new Collection(definition);
}

/** Collections under a common first segment. As a selection, all of them. */
function group<Members extends object>(root: string, members: Members): Filter & Readonly<Members> {
  return Object.assign(new Filter(root), members);
}

const instances = builtIn('discovery/instance', ['service', 'id'], schemas.instanceSchema);
const podManifests = builtIn('manifest/pod', ['node', 'name'], schemas.manifestSchema);
const volumeManifests = builtIn('manifest/volume', ['node', 'name'], schemas.manifestSchema);
const routeManifests = builtIn('manifest/route', ['ingress', 'name'], schemas.manifestSchema);

/** The built-in collections. */
export const collection = {
  namespace: builtIn('namespace', ['namespace'], schemas.namespaceSchema),
  service: builtIn('service', ['namespace', 'name'], schemas.serviceSchema),
  endpoint: builtIn('endpoint', ['namespace', 'service'], schemas.endpointSchema),
  deployment: builtIn('deployment', ['namespace', 'service', 'name'], schemas.workloadSchema),
  pod: builtIn('pod', ['namespace', 'service', 'deployment', 'name'], schemas.podSchema),
  config: builtIn('config', ['namespace', 'name'], schemas.configSchema),
  secret: builtIn('secret', ['namespace', 'name'], schemas.secretSchema, true),
  volume: builtIn('volume', ['namespace', 'name'], schemas.volumeSchema),
  route: builtIn('route', ['namespace', 'name'], schemas.routeSchema),
  node: group('node', {
    info: builtIn('node/info', ['name'], schemas.nodeInfoSchema),
    status: builtIn('node/status', ['name'], schemas.nodeStatusSchema),
  }),
  ingress: group('ingress', {
    info: builtIn('ingress/info', ['name'], schemas.ingressInfoSchema),
    status: builtIn('ingress/status', ['name'], schemas.ingressStatusSchema),
  }),
  discovery: group('discovery', {
    info: builtIn('discovery/info', ['name'], schemas.discoveryInfoSchema),
    status: builtIn('discovery/status', ['name'], schemas.discoveryStatusSchema),
    instances: (service: string): ReturnType<typeof instances.within> => instances.within(service),
  }),
  cluster: builtIn('cluster', ['name'], schemas.clusterSchema),
  network: builtIn('network', ['name'], schemas.networkSchema),
  subnet: builtIn('subnet', ['name'], schemas.subnetSchema),
  system: builtIn('system', ['kind', 'process'], schemas.processSchema),
  manifest: group('manifest', {
    node: builtIn('manifest/node', ['name'], schemas.manifestSchema),
    cluster: builtIn('manifest/cluster', ['name'], schemas.manifestSchema),
    ingress: builtIn('manifest/ingress', ['name'], schemas.manifestSchema),
    subnet: builtIn('manifest/subnet', ['name'], schemas.manifestSchema),
    secret: builtIn('manifest/secret', ['name'], schemas.manifestSchema, true),
    endpoint: builtIn('manifest/endpoint', ['name'], schemas.manifestSchema),
    pod: (node: string): ReturnType<typeof podManifests.within> => podManifests.within(node),
    volume: (node: string): ReturnType<typeof volumeManifests.within> => volumeManifests.within(node),
    route: (ingress: string): ReturnType<typeof routeManifests.within> => routeManifests.within(ingress),
    set: builtIn('manifest/set', ['name'], schemas.manifestSchema),
    // Its third segment is not named "namespace": deleting a namespace's records must not reach into a stored set.
    object: builtIn('manifest/object', ['set', 'kind', 'scope', 'name'], schemas.manifestSchema),
  }),
  resource: builtIn('resource', ['kind', 'namespace', 'name'], schemas.objectSchema),
  test: builtIn('test', ['name'], z.unknown()),
} as const;

/** The first segment of a built-in path. */
export type Kind = keyof typeof collection;

/** Every {@link Kind}, by its own name. */
export const Kind = Object.fromEntries(Object.keys(collection).map((kind) => [kind, kind])) as {
  readonly [K in Kind]: K;
};
