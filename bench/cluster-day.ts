// Writes the history of a simulated cluster as the mirror would, under a clock that runs fast.
import type { Registry } from 'annals';
import { AS_MIRROR } from './archive-rig.ts';
import { pod } from './data.ts';
import { inParallel } from './harness.ts';

const [PODS_A_WORKLOAD, WORKLOADS_A_NAMESPACE, PODS_A_NODE] = [10, 10, 50];
/** Each workload is rolled out this often, and each node reports its status this often, in minutes. */
const [ROLLOUT_MINUTES, HEARTBEAT_MINUTES] = [480, 5];
/** One workload in this many has an autoscaler, whose status changes every minute. */
const AUTOSCALED = 5;
const EVENT_REASONS = ['Scheduled', 'Pulled', 'Started', 'Killing'];

/** A Deployment with its Service, ConfigMap, pods and Events. */
export class Workload {
  readonly name: string;
  readonly namespace: string;
  readonly path: string;
  readonly #registry: Registry;
  readonly #id: number;
  readonly #nodes: number;
  #generation = 0;
  #memory = '256Mi';

  constructor(registry: Registry, id: number, nodes: number) {
    [this.#registry, this.#id, this.#nodes] = [registry, id, nodes];
    this.name = `app-${id}`;
    this.namespace = `team-${Math.floor(id / WORKLOADS_A_NAMESPACE)}`;
    this.path = `deployment/${this.namespace}/${this.name}/${this.name}`;
  }

  async create(): Promise<void> {
    await this.#put('service', 'Service', { spec: { selector: { app: this.name }, ports: [{ port: 80 }] } });
    await this.#put('resource/ServiceAccount', 'ServiceAccount', {});
    await this.#configure();
    await this.#report(PODS_A_WORKLOAD);
    await inParallel(PODS_A_WORKLOAD, (slot) => this.#putPod(slot));
  }

  /** Edits the ConfigMap, and replaces the pods one by one. */
  async rollOut(memory = '256Mi'): Promise<void> {
    [this.#generation, this.#memory] = [this.#generation + 1, memory];
    await this.#configure();
    await this.#report(PODS_A_WORKLOAD, 'helm');
    for (let slot = 0; slot < PODS_A_WORKLOAD; slot++) {
      const old = this.#podPath(slot, this.#generation - 1);
      await Promise.all([
        this.#putPod(slot, { phase: 'Pending' }),
        this.#report(PODS_A_WORKLOAD - 1),
        this.#registry.delete(old, AS_MIRROR),
        ...EVENT_REASONS.map((reason) => this.#announce(slot, reason)),
      ]);
      await Promise.all([this.#putPod(slot), this.#report(PODS_A_WORKLOAD)]);
    }
  }

  /** Kills every pod for want of memory, or lets them all run again. */
  async crash(isCrashing: boolean): Promise<void> {
    const state = { waiting: { reason: 'CrashLoopBackOff' } };
    const container = {
      name: this.name,
      ready: false,
      restartCount: 1,
      state,
      lastState: { terminated: { reason: 'OOMKilled', exitCode: 137 } },
    };
    await inParallel(PODS_A_WORKLOAD, (slot) =>
      this.#putPod(slot, isCrashing ? { phase: 'Running', containerStatuses: [container] } : undefined),
    );
    await this.#report(isCrashing ? 0 : PODS_A_WORKLOAD);
  }

  /** Does what this workload does in one minute of its life. */
  async live(minute: number): Promise<void> {
    if ((minute + this.#id * 37) % ROLLOUT_MINUTES === 0) await this.rollOut();
    if (this.#id % AUTOSCALED !== 0) return;
    const spec = { scaleTargetRef: { kind: 'Deployment', name: this.name }, maxReplicas: 20 };
    const status = { currentMetrics: [{ resource: { name: 'cpu', current: { averageUtilization: minute % 60 } } }] };
    await this.#put('resource/HorizontalPodAutoscaler.autoscaling', 'HorizontalPodAutoscaler', { spec, status });
  }

  #put(root: string, kind: string, body: object, name = this.name): Promise<unknown> {
    const value = { apiVersion: 'v1', kind, metadata: { name, namespace: this.namespace }, ...body };
    return this.#registry.put(`${root}/${this.namespace}/${name}`, value, AS_MIRROR);
  }

  #configure(): Promise<unknown> {
    return this.#put('config', 'ConfigMap', { data: { VERSION: String(this.#generation) } });
  }

  #podPath(slot: number, generation = this.#generation): string {
    return `${this.path.replace('deployment', 'pod')}/${this.name}-${generation}-${slot}`;
  }

  #podSpec(): object {
    const { spec } = pod(this.#id);
    const own = { resources: { limits: { memory: this.#memory } }, envFrom: [{ configMapRef: { name: this.name } }] };
    const containers = [
      { ...spec.containers[0], name: this.name, image: `images.example/app:${this.#generation}`, ...own },
    ];
    return { ...spec, containers, serviceAccountName: this.name, nodeName: undefined };
  }

  #putPod(slot: number, status?: object): Promise<unknown> {
    const [path, id] = [this.#podPath(slot), this.#id * PODS_A_WORKLOAD + slot];
    const sample = pod(id + this.#generation * 1_000_003);
    const metadata = {
      ...sample.metadata,
      name: path.split('/').at(-1),
      namespace: this.namespace,
      labels: { app: this.name },
    };
    const spec = { ...this.#podSpec(), nodeName: `node-${(id * 7 + this.#generation) % this.#nodes}` };
    const startedAt = this.#registry.internals.clock.iso();
    const running = {
      ...sample.status,
      containerStatuses: [{ ...sample.status.containerStatuses[0], state: { running: { startedAt } } }],
    };
    return this.#registry.put(path, { ...sample, metadata, spec, status: status ?? running }, AS_MIRROR);
  }

  /** Writes the Deployment and its Service's endpoints, with this many pods ready. */
  #report(ready: number, manager?: string): Promise<unknown> {
    const template = { metadata: { labels: { app: this.name } }, spec: this.#podSpec() };
    const [spec, status] = [{ replicas: PODS_A_WORKLOAD, template }, { readyReplicas: ready }];
    const value = {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: this.name, namespace: this.namespace },
      spec,
      status,
    };
    const endpoints = Array.from({ length: ready }, (_, slot) => ({
      addresses: [`10.0.0.${slot}`],
      conditions: { ready: true },
    }));
    return Promise.all([
      this.#registry.put(this.path, value, { origin: { ...AS_MIRROR.origin, manager } }),
      this.#put('endpoint', 'Endpoints', { endpoints }),
    ]);
  }

  /** Writes an Event, and lets the one from the rollout before expire. */
  async #announce(slot: number, reason: string): Promise<void> {
    const nameAt = (generation: number): string => `${this.name}-${generation}-${slot}`;
    const involvedObject = { kind: 'Pod', name: nameAt(this.#generation), namespace: this.namespace };
    const body = {
      involvedObject,
      type: 'Normal',
      reason,
      message: `${reason} the container.`,
      lastTimestamp: this.#registry.internals.clock.iso(),
    };
    const expired = `resource/Event/${this.namespace}/${nameAt(this.#generation - 1)}.${reason}`;
    await Promise.all([
      this.#put('resource/Event', 'Event', body, `${involvedObject.name}.${reason}`),
      this.#generation > 1 && this.#registry.delete(expired, AS_MIRROR),
    ]);
  }
}

function heartbeat(registry: Registry, node: number): Promise<unknown> {
  const conditions = [
    { type: 'Ready', status: 'True', reason: 'KubeletReady', lastHeartbeatTime: registry.internals.clock.iso() },
  ];
  const images = Array.from({ length: 50 }, (_, id) => ({
    names: [`images.example/app-${node + id}:1`],
    sizeBytes: id * 1e6,
  }));
  return registry.put(`node/status/node-${node}`, { conditions, images }, AS_MIRROR);
}

/**
 * Writes `minutes` of history that end at the time of the call. `onMinute` is called after each, with the minutes that
 * are left. Afterwards the registry's clock is right again.
 */
export async function liveThrough(
  registry: Registry,
  { pods, minutes }: { pods: number; minutes: number },
  onMinute: (left: number, workloads: readonly Workload[]) => Promise<void>,
): Promise<Workload[]> {
  const { clock } = registry.internals;
  const [start, nodes] = [Date.now() - minutes * 60_000, Math.ceil(pods / PODS_A_NODE)];
  let now = start;
  clock.now = () => now++;
  const workloads = Array.from({ length: pods / PODS_A_WORKLOAD }, (_, id) => new Workload(registry, id, nodes));
  await inParallel(nodes, (node) =>
    registry.put(`node/info/node-${node}`, { kind: 'Node', metadata: { name: `node-${node}` }, spec: {} }, AS_MIRROR),
  );
  await inParallel(nodes, (node) => heartbeat(registry, node));
  await inParallel(workloads.length, (id) => workloads[id]!.create(), 32);
  for (let minute = 1; minute < minutes; minute++) {
    now = Math.max(now, start + minute * 60_000);
    const reporting = Array.from({ length: nodes }, (_, node) => node).filter(
      (node) => (node + minute) % HEARTBEAT_MINUTES === 0,
    );
    await Promise.all([
      ...workloads.map((workload) => workload.live(minute)),
      ...reporting.map((node) => heartbeat(registry, node)),
    ]);
    await onMinute(minutes - minute, workloads);
  }
  clock.now = () => Date.now();
  return workloads;
}
