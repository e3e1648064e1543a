// What people, operators and nodes do to the cluster. Its own controllers do the rest.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ClientSet, createClientSet, type KubeObject, type KubeObjectBase } from 'annals/k8s';
import { pod } from '../data.ts';
import { check, inParallel } from '../harness.ts';
import { type Chores, eventually } from './chores.ts';
import { clusterMinutes, PODS } from './scale.ts';

const [PODS_A_WORKLOAD, PODS_A_NODE, NAMESPACES] = [10, 50, 5];
const [WORKLOADS, NODES] = [Math.ceil(PODS / PODS_A_WORKLOAD), Math.ceil(PODS / PODS_A_NODE)];
/** One workload in five has a custom resource, whose operator reports every minute as an autoscaler would. */
const SCALERS = Math.ceil(WORKLOADS / 5);
const PEOPLE = ['developer-1', 'developer-2', 'developer-3'];
const OPERATOR = 'system:serviceaccount:default:scaler';
const GROUP = 'day.example.com';

/** A write that a person made. History must name that person, and the notifier must tell of it. */
export interface Edit {
  /** As {@link versionOf} gives it. */
  version: string;
  user: string;
}

/** Tells one version of one object from every other. */
export function versionOf({ metadata }: KubeObjectBase): string {
  return `${metadata.uid}@${metadata.resourceVersion}`;
}

export function workloadOf(id: number): { name: string; namespace: string } {
  const within = id % WORKLOADS;
  return { name: `app-${within}`, namespace: `team-${within % NAMESPACES}` };
}

function object(apiVersion: string, kind: string, metadata: object, rest: object = {}): KubeObject {
  return { apiVersion, kind, metadata, ...rest };
}

function deployment(metadata: { name: string }, replicas: number, memory = '256Mi'): KubeObject {
  const { name } = metadata;
  const { volumeMounts: _, ...sample } = pod(0).spec.containers[0]!;
  const envFrom = [{ configMapRef: { name } }, { secretRef: { name } }];
  const template = {
    // The kubelet's stand-in kills a pod whose limit is below this.
    metadata: { labels: { app: name }, annotations: { 'annals/stand-in-memory': '200Mi' } },
    spec: { containers: [{ ...sample, name: 'app', envFrom, resources: { limits: { memory } } }] },
  };
  const spec = { replicas, revisionHistoryLimit: 1, selector: { matchLabels: { app: name } }, template };
  return object('apps/v1', 'Deployment', metadata, { spec });
}

function containerPatch(change: object): object {
  return { spec: { template: { spec: { containers: [{ name: 'app', ...change }] } } } };
}

function definition(kind: string): KubeObject {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }];
  const spec = { group: GROUP, scope: 'Namespaced', names: { kind, plural }, versions };
  return object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', { name: `${plural}.${GROUP}` }, { spec });
}

export class Team implements Disposable {
  readonly edits: Edit[] = [];
  /** The namespaces in which a Deployment ran out of memory, and was then mended. */
  readonly incidents: string[] = [];
  readonly #clients: Map<string, ClientSet>;

  static async join(kubeconfig: string): Promise<Team> {
    const clients = new Map<string, ClientSet>();
    for (const user of ['installer', OPERATOR, ...PEOPLE]) {
      const impersonate = { user, groups: ['system:masters'] };
      clients.set(user, await createClientSet({ kubeconfig, impersonate, timeout: 60_000 }));
    }
    return new Team(clients);
  }

  private constructor(clients: Map<string, ClientSet>) {
    this.#clients = clients;
  }

  /** Installs the workloads, and waits until their pods run. */
  async install(): Promise<void> {
    const clients = this.#clients.get('installer')!;
    const create = (made: KubeObject): Promise<unknown> => this.#resource('installer', made).create(made);
    await clients.crd().ensure(definition('Scaler'));
    for (let id = 0; id < NODES; id++) await create(object('v1', 'Node', { name: `node-${id}` }));
    for (let id = 0; id < NAMESPACES; id++) await create(object('v1', 'Namespace', { name: `team-${id}` }));
    const installWorkload = async (id: number): Promise<void> => {
      const metadata = workloadOf(id);
      const spec = { selector: { app: metadata.name }, ports: [{ port: 80 }] };
      await create(object('v1', 'Service', metadata, { spec }));
      for (const kind of ['ServiceAccount', 'ConfigMap', 'Secret']) await create(object('v1', kind, metadata));
      await create(deployment(metadata, PODS_A_WORKLOAD));
      if (id < SCALERS) await create(object(`${GROUP}/v1`, 'Scaler', metadata));
    };
    await inParallel(WORKLOADS, installWorkload, 4);
    check(await eventually(() => this.isSettled(), 600_000), 'the pods did not start');
  }

  /** Whether every rollout has ended, and every preview is gone. */
  async isSettled(): Promise<boolean> {
    const dynamic = this.#clients.get('installer')!.dynamic();
    const [deployments, namespaces] = await Promise.all([
      dynamic.resource('deployments').list(),
      dynamic.resource('namespaces').list(),
    ]);
    const isRolledOut = ({ metadata, status }: KubeObject): boolean => {
      const { observedGeneration, replicas, updatedReplicas, readyReplicas } = status as Record<string, number>;
      const counts = [replicas, updatedReplicas, readyReplicas];
      return observedGeneration === metadata.generation && counts.every((count) => count === PODS_A_WORKLOAD);
    };
    return (
      deployments.items.every(isRolledOut) && namespaces.items.every(({ metadata }) => !metadata.deletionTimestamp)
    );
  }

  work(chores: Chores): void {
    chores.every(clusterMinutes(8 * 60) / WORKLOADS, 'rollouts', (turn) => this.#rollOut(turn));
    chores.every(clusterMinutes(24 * 60) / WORKLOADS, 'new passwords', (turn) => {
      const stringData = { password: randomBytes(16).toString('hex') };
      return this.#edit(turn, object('v1', 'Secret', workloadOf(turn)), { stringData });
    });
    chores.every(clusterMinutes(1) / SCALERS, 'reports of custom resources', (turn) => {
      const scaler = object(`${GROUP}/v1`, 'Scaler', workloadOf(turn % SCALERS));
      return this.#report(scaler, { utilization: turn % 97, lastSeen: new Date().toISOString() });
    });
    chores.every(clusterMinutes(5) / NODES, 'reports of nodes', (turn) => {
      const ready = { type: 'Ready', status: 'True', lastHeartbeatTime: new Date().toISOString() };
      const images = Array.from({ length: 20 }, (_, at) => ({ names: [`images.example/app:${turn + at}`] }));
      return this.#report(object('v1', 'Node', { name: `node-${turn % NODES}` }), { conditions: [ready], images });
    });
    chores.every(clusterMinutes(60), 'previews', (turn) => this.#preview(turn));
  }

  [Symbol.dispose](): void {
    for (const clients of this.#clients.values()) clients.close();
  }

  async #rollOut(turn: number): Promise<void> {
    const metadata = workloadOf(turn);
    await this.#edit(turn, object('v1', 'ConfigMap', metadata), { data: { VERSION: String(turn) } });
    const image = `images.example/${metadata.name}:2.${turn}`;
    await this.#edit(turn, object('apps/v1', 'Deployment', metadata), containerPatch({ image }));
  }

  /** A namespace and a custom kind come and go. Meanwhile a Deployment there runs out of memory, and is mended. */
  async #preview(turn: number): Promise<void> {
    const metadata = { name: 'preview', namespace: `preview-${turn}` };
    const [namespace, kind] = [object('v1', 'Namespace', { name: metadata.namespace }), definition('Trial')];
    const [clients, trial] = [this.#clients.get('installer')!, object(`${GROUP}/v1`, 'Trial', metadata)];
    await this.#edit(turn, namespace);
    await clients.crd().ensure(kind);
    await this.#resource('installer', trial).create(trial);
    await this.#edit(turn, deployment(metadata, 3, '64Mi'));
    await sleep(clusterMinutes(18));
    await this.#edit(turn, deployment(metadata, 3), containerPatch({ resources: { limits: { memory: '256Mi' } } }));
    await sleep(clusterMinutes(18));
    this.incidents.push(metadata.namespace);
    for (const gone of [kind, namespace]) await this.#resource('installer', gone).delete(gone.metadata.name!);
  }

  /** Has one of the people patch an object, or create it if there is no patch. */
  async #edit(turn: number, target: KubeObject, patch?: object): Promise<void> {
    const user = PEOPLE[turn % PEOPLE.length]!;
    const resource = this.#resource(user, target);
    const stored = await (patch
      ? resource.patch(target.metadata.name!, patch, { type: 'strategic' })
      : resource.create(target));
    this.edits.push({ version: versionOf(stored), user });
  }

  #report(target: KubeObject, status: object): Promise<unknown> {
    return this.#resource(OPERATOR, target).patch(target.metadata.name!, { status }, { subresource: 'status' });
  }

  #resource(user: string, target: KubeObject) {
    return this.#clients.get(user)!.dynamic().resourceOf(target);
  }
}
