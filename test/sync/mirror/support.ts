import { afterAll, beforeAll, test as base } from 'vitest';
import { connect, type ConnectOptions, type Registry } from '../../../src/index.ts';
import { type ClientSet, createClientSet, type KubeObject } from '../../../src/k8s/index.ts';
import { type MirrorOptions, mirrorOnce, startMirror } from '../../../src/sync/index.ts';
import { startControlPlane, startEtcd } from '../../../src/testing.ts';

export { only } from './scope.ts';

type Options = Parameters<typeof startControlPlane>[0];

/** The servers of one test file. */
export const servers = {} as {
  etcd: Awaited<ReturnType<typeof startEtcd>>;
  cluster: Awaited<ReturnType<typeof startControlPlane>>;
  clients: ClientSet;
};

export function useServers(options: Options) {
  beforeAll(async () => {
    [servers.etcd, servers.cluster] = await Promise.all([startEtcd(), startControlPlane(options)]);
    servers.clients = await createClientSet({ kubeconfig: servers.cluster.kubeconfig });
  });
  afterAll(async () => {
    servers.clients?.close();
    await Promise.all([servers.etcd?.stop(), servers.cluster?.stop()]);
  });
}

export const pod = (name: string, labels: object = {}, metadata: object = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, labels, ...metadata },
  spec: { containers: [{ name: 'main', image: 'main:1' }] },
});

export const service = (name: string, selector?: object, labels?: object) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name, labels },
  spec: { selector, clusterIP: 'None', ipFamilyPolicy: 'SingleStack', ports: [{ port: 80 }] },
});

export const object = (apiVersion: string, kind: string, name: string, body: object = {}, metadata: object = {}) => ({
  apiVersion,
  kind,
  metadata: { name, ...metadata },
  ...body,
});

export const configMap = (name: string, data: object = { colour: 'red' }, metadata: object = {}) =>
  object('v1', 'ConfigMap', name, { data }, metadata);

let count = 0;

/** A namespace and a prefix of one test's own. */
export class Place {
  readonly ns = `place-${++count}`;
  readonly prefix = `/${this.ns}`;
  registry!: Registry;
  readonly #releases: (() => unknown)[] = [];

  /** For the command line. */
  get env() {
    const ANNALS_ENDPOINTS = servers.etcd.endpoints.join(',');
    return { ANNALS_ENDPOINTS, ANNALS_PREFIX: this.prefix, KUBECONFIG: servers.cluster.kubeconfig };
  }

  async open() {
    this.registry = await this.connect();
    await this.create(object('v1', 'Namespace', this.ns));
  }

  async close() {
    for (const release of this.#releases.toReversed()) await release();
  }

  defer(release: () => unknown) {
    this.#releases.push(release);
  }

  async connect(options: ConnectOptions = {}) {
    const registry = await connect({
      endpoints: servers.etcd.endpoints,
      prefix: this.prefix,
      connectTimeout: 30_000,
      ...options,
    });
    this.defer(() => registry.close());
    return registry;
  }

  /** Clients that reach the API server at another address, or as someone else. */
  async clients(overrides: { server?: string; token?: string }) {
    const { server, ca, token } = servers.cluster;
    const clients = await createClientSet({ restConfig: { server, ca, token, ...overrides } });
    this.defer(() => clients.close());
    return clients;
  }

  of(type: string) {
    return servers.clients.dynamic().resource(type, this.ns);
  }

  async create(...objects: object[]) {
    const dynamic = servers.clients.dynamic();
    const created = [];
    for (const one of objects as KubeObject[]) {
      created.push(
        await dynamic
          .resource({ apiVersion: one.apiVersion, kind: one.kind }, one.metadata.namespace ?? this.ns)
          .create(one),
      );
    }
    return created;
  }

  kubectl(args: string[], input?: string) {
    return servers.cluster.kubectl(['-n', this.ns, ...args], { input });
  }

  /** Starts a mirror of this namespace, without waiting for it. */
  start(options: MirrorOptions = {}, clients = servers.clients, registry = this.registry) {
    const mirror = startMirror(registry, clients, { namespaces: [this.ns], ttl: 30, ...options });
    this.defer(() => mirror.stop());
    return mirror;
  }

  async mirror(...args: Parameters<Place['start']>) {
    const mirror = this.start(...args);
    await mirror.synced;
    return mirror;
  }

  once(options: MirrorOptions = {}, clients = servers.clients) {
    return mirrorOnce(this.registry, clients, { namespaces: [this.ns], ttl: 30, ...options });
  }

  /** The paths under `root/NS/rest`, without the root and the namespace. */
  async paths(root: string, rest = '') {
    const { items } = await this.registry.list(`${root}/${this.ns}/${rest}`);
    return items.map(({ key }) => key.slice(`${root}/${this.ns}/`.length));
  }

  async value(path: string): Promise<any> {
    return (await this.registry.get(path))?.value;
  }

  async now() {
    return (await this.registry.resolve()).rev;
  }

  async history(path: string, since?: number): Promise<any[]> {
    const events = [];
    for await (const event of this.registry.history(path, { since })) events.push(event);
    return events;
  }

  async stale() {
    return (await this.registry.staleness()).map(({ collection }) => collection);
  }
}

export const test = base.extend<{ place: Place }>({
  // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
  place: async ({}, use) => {
    const place = new Place();
    await place.open();
    await use(place);
    await place.close();
  },
});
