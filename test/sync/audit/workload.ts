import { configMap, object, type Place, pod, service } from '../mirror/support.ts';
import { actingAs, USERS } from './support.ts';

type Send = Awaited<ReturnType<typeof actingAs>>;

/** Who really did what. A real write sets a value that no other does, so its answer's version is its own. */
export class Truth {
  readonly writers = new Map<string, string>();
  /** For each UID, who first asked for its deletion. */
  readonly deleters = new Map<string, string>();
  /** For a version that no answer names: who wrote next after this version. */
  readonly successors = new Map<string, string>();

  authorOf({ type, value, previous }): string | undefined {
    if (type === 'delete') return this.deleters.get(previous.metadata.uid);
    const { uid, resourceVersion, deletionTimestamp } = value.metadata;
    if (deletionTimestamp && !previous.metadata.deletionTimestamp) return this.deleters.get(uid);
    return this.writers.get(resourceVersion) ?? this.successors.get(previous?.metadata.resourceVersion);
  }
}

const deployment = (name: string) => {
  const template = { metadata: { labels: { app: name } }, spec: pod(name).spec };
  return object('apps/v1', 'Deployment', name, { spec: { selector: { matchLabels: { app: name } }, template } });
};

const KINDS = {
  configmaps: { api: '/api/v1', make: (name: string) => configMap(name, { DB_PASSWORD: 'first-password' }) },
  secrets: { api: '/api/v1', make: (name: string) => object('v1', 'Secret', name, { stringData: { key: 'first' } }) },
  services: { api: '/api/v1', make: (name: string) => service(name, { app: 'none' }) },
  pods: { api: '/api/v1', make: (name: string) => pod(name) },
  deployments: { api: '/apis/apps/v1', make: deployment },
  widgets: {
    api: '/apis/example.com/v1',
    make: (name: string) => object('example.com/v1', 'Widget', name, { spec: { size: 1 } }),
  },
};
type Kind = keyof typeof KINDS;

/** Several users at work in one namespace. Objects named `calm-…` get one request at a time, and `hot-…` many. */
export class Workload {
  readonly truth = new Truth();
  readonly #namespace: string;
  readonly #clients = new Map<string, Send>();
  #seed: number;
  #serial = 1;

  constructor(namespace: string, seed: number) {
    this.#namespace = namespace;
    this.#seed = seed;
  }

  async run(place: Place) {
    for (const user of USERS) this.#clients.set(user, await actingAs(place, user));
    const kinds = Object.keys(KINDS) as Kind[];
    for (const kind of kinds) {
      for (const name of ['calm-1', 'calm-2', 'calm-3']) await this.#life(kind, name, 12);
      const created = await this.#create(kind, 'hot-1');
      for (let round = 0; round < 6; round++) await Promise.all(USERS.map((user) => this.#edit(kind, 'hot-1', user)));
      await Promise.all(USERS.map((user) => this.#delete(kind, created, user, kind === 'pods')));
    }
    await this.#endings();
  }

  #pick<T>(items: readonly T[]): T {
    this.#seed = (Math.imul(this.#seed, 1_664_525) + 1_013_904_223) >>> 0;
    return items[Math.floor((this.#seed / 2 ** 32) * items.length)]!;
  }

  #path(kind: Kind, rest = '') {
    return `${KINDS[kind].api}/namespaces/${this.#namespace}/${kind}${rest && `/${rest}`}`;
  }

  async #write(user: string, ...request: Parameters<Send>) {
    const answer = await this.#clients.get(user)!(...request);
    if (answer) this.truth.writers.set(answer.metadata.resourceVersion, user);
    return answer;
  }

  #create(kind: Kind, name: string, metadata: object = {}) {
    const made = KINDS[kind].make(name);
    const body = { ...made, metadata: { ...made.metadata, ...metadata } };
    const user = this.#pick(USERS);
    if (this.#pick([true, false]) || 'generateName' in metadata)
      return this.#write(user, 'POST', this.#path(kind), body);
    return this.#write(user, 'PATCH', this.#path(kind, `${name}?fieldManager=maker`), body, 'apply-patch+yaml');
  }

  async #life(kind: Kind, name: string, edits: number) {
    const created = await this.#create(kind, name);
    for (let edit = 0; edit < edits; edit++) await this.#edit(kind, name, this.#pick(USERS));
    await this.#clients.get(this.#pick(USERS))!('DELETE', this.#path(kind, name), { dryRun: ['All'] });
    await this.#delete(kind, created, this.#pick(USERS));
  }

  /** Two deletes of one pod may both succeed, and nothing tells which was first. So only one user deletes a pod. */
  async #delete(kind: Kind, { metadata }, user: string, onlyOnce = false) {
    if (onlyOnce && user !== USERS[0]) return;
    const answer = await this.#clients.get(user)!('DELETE', this.#path(kind, metadata.name), {});
    if (answer && !this.truth.deleters.has(metadata.uid)) this.truth.deleters.set(metadata.uid, user);
  }

  async #edit(kind: Kind, name: string, user: string) {
    const [send, path, serial] = [this.#clients.get(user)!, this.#path(kind, name), ++this.#serial];
    const annotated = { metadata: { annotations: { serial: String(serial) } } };
    const write = (method: string, at: string, body: object, type?: string) =>
      this.#write(user, method, at, body, type);
    const replace = async (at: string, change: (live: any) => void) => {
      const live = await send('GET', at);
      change(live);
      return write('PUT', at, live);
    };
    const { apiVersion, kind: type } = KINDS[kind].make(name);
    const applied = { apiVersion, kind: type, metadata: { name, labels: { [user]: `n${serial}` } } };
    const common = [
      () => write('PATCH', path, annotated),
      () =>
        write(
          'PATCH',
          path,
          [{ op: 'add', path: '/metadata/annotations', value: { serial: `${serial}` } }],
          'json-patch+json',
        ),
      () => write('PATCH', `${path}?fieldManager=${user}&force=true`, applied, 'apply-patch+yaml'),
      () => replace(path, (live) => Object.assign(live.metadata, annotated.metadata)),
      // None of these three changes anything.
      () => send('PATCH', path, {}),
      () => send('PATCH', `${path}?dryRun=All`, annotated),
      () => send('PATCH', path, { metadata: { ...annotated.metadata, resourceVersion: '1' } }),
    ];
    const scale = [
      () => write('PATCH', `${path}/scale`, { spec: { replicas: serial } }),
      () => replace(`${path}/scale`, (live) => (live.spec.replicas = serial)),
    ];
    const status = (body: object) => () => write('PATCH', `${path}/status`, { status: body });
    const own = {
      configmaps: [() => write('PATCH', path, { data: { DB_PASSWORD: `password-${serial}` } })],
      secrets: [() => write('PATCH', path, { stringData: { key: `value-${serial}` } })],
      services: [
        status({
          conditions: [
            {
              type: 'Seen',
              status: 'True',
              reason: `R${serial}`,
              message: '',
              lastTransitionTime: '2026-01-01T00:00:00Z',
            },
          ],
        }),
      ],
      pods: [
        status({ message: `message ${serial}` }),
        () =>
          write(
            'PATCH',
            `${path}/ephemeralcontainers`,
            { spec: { ephemeralContainers: [{ name: `debug-${serial}`, image: 'debug:1' }] } },
            'strategic-merge-patch+json',
          ),
      ],
      deployments: [...scale, status({ collisionCount: serial })],
      widgets: [...scale, status({ seen: serial })],
    }[kind];
    await this.#pick([...common, ...own, ...own])();
  }

  /** The ways to end that take several requests. */
  async #endings() {
    const [first, second, third] = USERS as [string, string, string];
    const [asFirst, asSecond, asThird] = [first, second, third].map((user) => this.#clients.get(user)!) as [
      Send,
      Send,
      Send,
    ];

    const held = await this.#create('configmaps', 'calm-held', { finalizers: ['example.com/hold'] });
    await this.#delete('configmaps', held, first);
    await this.#delete('configmaps', held, second);
    await this.#write(second, 'PATCH', this.#path('configmaps', 'calm-held'), { data: { late: 'edit' } });
    await asThird('PATCH', this.#path('configmaps', 'calm-held'), { metadata: { finalizers: null } });

    for (const name of ['calm-deleted', 'calm-evicted']) {
      const created = await this.#create('pods', name);
      const path = this.#path('pods', name);
      this.truth.successors.set(created.metadata.resourceVersion, third);
      await asThird(
        'POST',
        `${path}/binding`,
        object('v1', 'Binding', name, { target: { kind: 'Node', name: 'node-1' } }),
      );
      const running = await this.#write(third, 'PATCH', `${path}/status`, { status: { phase: 'Running' } });
      this.truth.deleters.set(created.metadata.uid, first);
      this.truth.successors.set(running.metadata.resourceVersion, first);
      const eviction = object('policy/v1', 'Eviction', name);
      await asSecond('POST', `${path}/eviction`, { ...eviction, deleteOptions: { dryRun: ['All'] } });
      await (name === 'calm-evicted' ? asFirst('POST', `${path}/eviction`, eviction) : asFirst('DELETE', path, {}));
      // This stands for the kubelet, which ends the grace period once the containers have stopped.
      this.truth.successors.set((await asSecond('GET', path)).metadata.resourceVersion, second);
      await asSecond('DELETE', path, { gracePeriodSeconds: 0 });
    }

    for (let count = 0; count < 3; count++) {
      const { metadata } = await this.#create('configmaps', '', { generateName: 'calm-', labels: { batch: 'yes' } });
      this.truth.deleters.set(metadata.uid, third);
    }
    await asThird('DELETE', `${this.#path('configmaps')}?labelSelector=batch`, {});
    await this.#create('configmaps', 'last');
  }
}
