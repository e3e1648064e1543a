// One control plane, one mirror and one registry for a test file. Each test stages its incident in a namespace of its own.
import { randomUUID } from 'node:crypto';
import { connect, type Registry } from 'annals';
import { why, type WhyOptions } from 'annals/insight';
import { startMirror } from 'annals/sync';
import { afterAll, beforeAll, test as base, vi } from 'vitest';
import { run } from '../support/cli.ts';
import { configMap, object, Place, servers, service, useServers } from '../sync/mirror/support.ts';

vi.setConfig({ testTimeout: 180_000, hookTimeout: 180_000 });

const shared = {} as { registry: Registry; behind: number };
const PREFIX = '/stage';
const WAIT = { timeout: 60_000, interval: 100 };

/** With `behind`, the registry's clock starts that many milliseconds in the past, until `Stage.catchUp`. */
export function useStage(behind = 0) {
  useServers({ controllerManager: true });
  let stop: (() => Promise<void>) | undefined;
  beforeAll(async () => {
    shared.registry = await connect({ endpoints: servers.etcd.endpoints, prefix: PREFIX, connectTimeout: 30_000 });
    shared.behind = behind;
    shared.registry.internals.clock.now = () => Date.now() - shared.behind;
    const mirror = startMirror(shared.registry, servers.clients, { ttl: 30 });
    stop = () => mirror.stop();
    await mirror.synced;
  });
  afterAll(async () => {
    await stop?.();
    await shared.registry?.close();
  });
}

/** A Deployment of two pods. `pod` and `container` add to its template. */
export const deployment = (name: string, pod: object = {}, container: object = {}, metadata: object = {}) => {
  const containers = [{ name, image: `example.com/${name}:1`, ...container }];
  const template = { metadata: { labels: { app: name } }, spec: { containers, ...pod } };
  const spec = { replicas: 2, selector: { matchLabels: { app: name } }, template };
  return object('apps/v1', 'Deployment', name, { spec }, metadata);
};

/** What a kubelet reports of a container that cannot start. */
export const waiting = (reason: string) => ({ state: { waiting: { reason } }, restartCount: 0 });

/** What a kubelet reports of a container that keeps ending. */
export const crashing = (reason = 'Error', exitCode = 1) => ({
  state: { waiting: { reason: 'CrashLoopBackOff' } },
  lastState: { terminated: { reason, exitCode } },
  restartCount: 2,
});

/** A namespace in which a test plays the people and the kubelet. */
export class Stage extends Place {
  override registry = shared.registry;

  annals(args: string) {
    const env = { ANNALS_ENDPOINTS: servers.etcd.endpoints.join(','), ANNALS_PREFIX: PREFIX, TZ: 'UTC' };
    return run(args.split(' '), { env });
  }

  /** Lets the time pass by which the registry's clock was behind. */
  catchUp() {
    shared.behind = 0;
  }

  /** The path of a Deployment, wherever it is filed. */
  path(name = 'api') {
    return `deployment/${this.ns}/*/${name}`;
  }

  why(path = this.path(), options?: WhyOptions) {
    return why(this.registry, path, options);
  }

  /** Runs the Deployment `api` behind a Service, beside a neighbour with a ConfigMap of its own, until both are well. */
  async deploy(api: object = deployment('api'), ...others: object[]) {
    const neighbour = deployment('other', {}, { envFrom: [{ configMapRef: { name: 'other' } }] });
    await this.create(...others, configMap('other'), service('api', { app: 'api' }), api, neighbour);
    await Promise.all([this.settled(), this.settled('other')]);
    await this.until(async () => {
      const { endpoints = [] } = (await this.value(`endpoint/${this.ns}/api`)) ?? {};
      return endpoints.length === 2 && endpoints.every(({ conditions }) => conditions.ready);
    });
  }

  /** Makes changes that do the Deployment `api` no harm: two to its neighbour, and a note on its Service. */
  async changeOtherThings() {
    const mark = randomUUID();
    await this.edit('configmaps', 'other', { data: { colour: mark } });
    await this.editContainer('other', { image: `example.com/other:${mark}` });
    await this.edit('services', 'api', { metadata: { annotations: { [mark]: 'reviewed' } } });
  }

  /** Waits until a condition holds. */
  async until(condition: () => unknown) {
    await vi.waitUntil(condition, WAIT);
  }

  /** The values that the registry has under a path. */
  async values(path: string): Promise<any[]> {
    return (await this.registry.list(path)).items.map(({ value }) => value);
  }

  /** Makes a change to the record at `path`, and waits until the registry has it. */
  async recorded(path: string, change: () => Promise<unknown>) {
    const since = await this.now();
    await change();
    await this.until(async () => (await this.history(path, since)).length > 0);
  }

  /** Patches an object as `kubectl edit` would, or as another manager, and waits until the registry has the change. */
  async edit(type: string, name: string, patch: object, fieldManager = 'kubectl-edit') {
    const isCustom = type.includes('.');
    const { metadata } = await this.of(type).patch(name, patch, {
      fieldManager,
      type: isCustom ? 'merge' : 'strategic',
    });
    const recorded = { path: '', namespace: this.ns };
    await this.until(async () =>
      (await this.registry.list(recorded as never, { where: `metadata.uid=${metadata.uid}` })).items.some(
        ({ value }: any) => Number(value.metadata.resourceVersion) >= Number(metadata.resourceVersion),
      ),
    );
  }

  editContainer(name: string, container: object, fieldManager?: string) {
    const patch = { spec: { template: { spec: { containers: [{ name, ...container }] } } } };
    return this.edit('deployments', name, patch, fieldManager);
  }

  /** The pods of a Deployment, as the registry has them. */
  pods(name = 'api') {
    return this.values(`pod/${this.ns}/*/${name}`);
  }

  /** Waits until the registry has a Deployment with all its pods up to date and ready. */
  async settled(name = 'api') {
    await this.until(async () => {
      const [{ metadata, spec, status } = {} as any] = await this.values(`deployment/${this.ns}/*/${name}`);
      const pods = await this.pods(name);
      const counts = [status?.replicas, status?.updatedReplicas, status?.readyReplicas, pods.length];
      const areRunning = pods.every((pod) => pod.status.phase === 'Running' && !pod.metadata.deletionTimestamp);
      return (
        status?.observedGeneration === metadata?.generation &&
        counts.every((n) => n === spec?.replicas) &&
        areRunning &&
        spec
      );
    });
  }

  /** Reports the pods of a Deployment as not ready, with this status for their container. */
  async fail(container: object, pods?: any[]) {
    const failing = pods ?? (await this.pods());
    for (const { metadata, spec } of failing) {
      const [{ name, image }] = spec.containers;
      const status = {
        phase: 'Running',
        conditions: [{ type: 'Ready', status: 'False', reason: 'ContainersNotReady' }],
        containerStatuses: [{ name, image, ready: false, ...container }],
      };
      await this.of('pods').patch(metadata.name, { status }, { subresource: 'status', fieldManager: 'kubelet' });
    }
    const names = failing.map(({ metadata }) => metadata.name);
    await this.until(async () => {
      const all = await this.values(`pod/${this.ns}`);
      const unready = all.filter(({ status }) => status.containerStatuses?.[0].ready === false);
      return names.every((name) => unready.some(({ metadata }) => metadata.name === name));
    });
  }

  /** Rolls out a change whose new pod never starts, and returns that pod. */
  async rollOutStuck(container: object) {
    const metadata = { annotations: { 'annals/stand-in': 'pending' } };
    await this.edit('deployments', 'api', {
      spec: { template: { metadata, spec: { containers: [{ name: 'api', ...container }] } } },
    });
    const stuck = async () => (await this.pods()).filter((pod) => pod.metadata.annotations?.['annals/stand-in']);
    await this.until(async () => (await stuck()).length > 0);
    return stuck();
  }

  /** Reports a warning about an object. */
  async warn(about: any, reason: string, message: string) {
    const { apiVersion, kind, metadata } = about;
    const name = `${metadata.name}.${randomUUID()}`;
    const involvedObject = { apiVersion, kind, name: metadata.name, namespace: this.ns };
    const body = { involvedObject, type: 'Warning', reason, message, lastTimestamp: new Date().toISOString() };
    await this.recorded(`resource/Event/${this.ns}/${name}`, () => this.create(object('v1', 'Event', name, body)));
  }
}

export const test = base.extend<{ stage: Stage }>({
  // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
  stage: async ({}, use) => {
    const stage = new Stage();
    await stage.create(object('v1', 'Namespace', stage.ns));
    await use(stage);
    await stage.close();
  },
});
