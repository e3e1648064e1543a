import pLimit from 'p-limit';
import { hasCode } from '../../errors/index.ts';
import type { ClientSet, KubeObjectBase, ResourceType, Stored } from '../../k8s/index.ts';

const CONCURRENT_REQUESTS = 8;
const RETRY_MS = 500;

/** One request that brings the cluster closer to how it should be. */
export type ControllerAction = () => Promise<unknown>;

/**
 * Keeps copies of some kinds of object, and after every change runs the actions that `plan` derives from them. An
 * action that fails is planned again. The controller stops when the client set is closed.
 */
export class Controller {
  readonly #clients: ClientSet;
  readonly #plan: () => Iterable<ControllerAction>;
  #unlisted = 0;
  #dirty = false;
  #working = false;
  #timer: { at: number; handle: NodeJS.Timeout } | undefined;

  constructor(clients: ClientSet, plan: () => Iterable<ControllerAction>) {
    this.#clients = clients;
    this.#plan = plan;
  }

  /** A live copy of the objects of one type, by `namespace/name`. Nothing is planned while a copy is incomplete. */
  follow<T extends KubeObjectBase>(type: ResourceType): ReadonlyMap<string, Stored<T>> {
    const objects = new Map<string, Stored<T>>();
    this.#unlisted++;
    this.#keepCurrent(objects, type).catch((error: unknown) => {
      if (!this.#closed) throw error;
    });
    return objects;
  }

  /** Plans again after this many milliseconds at the latest, even if nothing changes. */
  planAgainIn(delay: number): void {
    const at = performance.now() + delay;
    if (this.#timer && this.#timer.at <= at) return;
    clearTimeout(this.#timer?.handle);
    const fire = (): void => {
      this.#timer = undefined;
      this.#wake();
    };
    this.#timer = { at, handle: setTimeout(fire, delay).unref() };
  }

  get #closed(): boolean {
    return this.#clients.dynamic().closed.aborted;
  }

  async #keepCurrent<T extends KubeObjectBase>(objects: Map<string, Stored<T>>, type: ResourceType): Promise<void> {
    let listed = false;
    const events = this.#clients
      .dynamic()
      .resource<T>(type)
      .listWatch({ backoff: { max: 1000 } });
    for await (const event of events) {
      if (event.type === 'listing') {
        if (listed) this.#unlisted++;
        listed = false;
        objects.clear();
      } else if (event.type === 'listed') {
        listed = true;
        this.#unlisted--;
      } else if (event.type === 'page') for (const item of event.items) objects.set(namespacedName(item), item);
      else if (event.type === 'added' || event.type === 'modified')
        objects.set(namespacedName(event.object), event.object);
      else if (event.type === 'deleted') objects.delete(namespacedName(event.object));
      else continue;
      this.#wake();
    }
  }

  #wake(): void {
    this.#dirty = true;
    if (!this.#working) void this.#work();
  }

  async #work(): Promise<void> {
    this.#working = true;
    while (this.#dirty && this.#unlisted === 0 && !this.#closed) {
      this.#dirty = false;
      await pLimit(CONCURRENT_REQUESTS).map([...this.#plan()], (action) =>
        action().catch((error) => this.#failed(error)),
      );
    }
    this.#working = false;
  }

  #failed(error: unknown): void {
    // These errors mean that our copy is behind. The missing change will arrive and start another round.
    if (hasCode(error, 'CONFLICT', 'ALREADY_EXISTS')) return;
    this.planAgainIn(RETRY_MS);
  }
}

export function namespacedName({ metadata }: KubeObjectBase): string {
  return `${metadata.namespace}/${metadata.name}`;
}
