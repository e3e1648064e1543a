// Writes a cluster's history by hand, for stories that take hours or need faults that are hard to stage.
import type { Registry } from 'annals';

export const [MINUTE, HOUR] = [60_000, 3_600_000];
export const API = 'deployment/shop/-/api';

export const RUNNING = { ready: true, restartCount: 0, state: { running: {} } };
export const crashed = (reason = 'Error', restartCount = 1, message?: string) => ({
  ready: false,
  restartCount,
  state: { waiting: { reason: 'CrashLoopBackOff', message } },
  lastState: { terminated: { reason, exitCode: 1 } },
});

/** The namespace `shop`, with the Deployment `api`, whose clock starts two days ago. */
export class Shop {
  readonly registry: Registry;
  #behind = 48 * HOUR;
  #version = 0;

  constructor(registry: Registry) {
    this.registry = registry;
    registry.internals.clock.now = () => Date.now() - this.#behind;
  }

  /** Moves the clock on, to this many milliseconds before the present. */
  ago(behind: number) {
    this.#behind = behind;
    return this;
  }

  put(path: string, kind: string, body: object = {}, origin: object = {}, options: object = {}) {
    const name = path.split('/').at(-1);
    const metadata = { name, namespace: 'shop', uid: name, resourceVersion: String(++this.#version) };
    const by = { cause: 'mirror', owner: 'mirror', ...origin } as const;
    return this.registry.put(
      path,
      { apiVersion: 'v1', kind, metadata, ...body },
      { origin: by, encrypt: false, ...options },
    );
  }

  delete(path: string) {
    return this.registry.delete(path, { origin: { cause: 'mirror', owner: 'mirror' } });
  }

  config(data: object, origin?: object) {
    return this.put('config/shop/settings', 'ConfigMap', { data }, origin);
  }

  workload(container: object = {}, origin?: object, readyReplicas = 1) {
    const template = { metadata: { labels: { app: 'api' } }, spec: this.#podSpec(container) };
    return this.put(API, 'Deployment', { spec: { replicas: 1, template }, status: { readyReplicas } }, origin);
  }

  pod(name: string, container: object = RUNNING, spec: object = {}) {
    const started = container === RUNNING && { state: { running: { startedAt: this.registry.internals.clock.iso() } } };
    const status = { phase: 'Running', containerStatuses: [{ name: 'api', ...container, ...started }] };
    const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'api-1', uid: 'api-1' }];
    const metadata = { name, namespace: 'shop', uid: name, ownerReferences };
    return this.put(`pod/shop/-/api/${name}`, 'Pod', { metadata, spec: this.#podSpec(spec), status });
  }

  /** Creates all that `api` needs, with one pod that runs. */
  async open(container?: object) {
    await this.put('namespace/shop', 'Namespace');
    await this.config({ colour: 'red' });
    await this.put('secret/shop/db', 'Secret', { data: { password: '<withheld>' } });
    await this.workload(container);
    await this.pod('one');
    return this;
  }

  #podSpec(container: object) {
    const envFrom = [{ configMapRef: { name: 'settings' } }, { secretRef: { name: 'db' } }];
    return { nodeName: 'worker', containers: [{ name: 'api', image: 'api:1', envFrom, ...container }] };
  }
}
