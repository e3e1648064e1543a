import { abortable, Wakeup } from '../../async/index.ts';
import type { AnnalsError } from '../../errors/index.ts';
import type { ResourceClient } from '../dynamic/client.ts';
import type { ListWatchOptions } from '../dynamic/list-watch.ts';
import { selectName } from '../dynamic/selector.ts';
import { UnknownResourceError } from '../errors.ts';
import type { Stored } from '../objects.ts';

/** Past this many objects of one type and namespace, the rest share one watch. */
const OWN_WATCHES = 8;
/** A condition that falls further behind than this skips the oldest states. */
const MAX_BACKLOG = 100;

/** An object or its absence at some version, or a temporary failure to read it. */
type Observation = { object: Stored | undefined; resourceVersion: string } | { outage: AnnalsError };

/** A 404 may also come from a proxy, or for one version that is served no longer, so discovery has to agree. */
async function isKindRemoved(client: ResourceClient, signal: AbortSignal | undefined): Promise<boolean> {
  const { group, resource } = await client.mapping({ signal });
  if (!group) return false;
  const anyVersion = client.dynamic.resource(`${resource}.${group}`);
  return anyVersion.mapping({ signal }).then(
    () => false,
    (error: unknown) => error instanceof UnknownResourceError,
  );
}

/** Yields each state of the objects in `names`. The caller may add names while this runs. */
async function* observations(
  resource: ResourceClient,
  names: Pick<Set<string>, 'has'> & { keys(): Iterable<string> },
  options: ListWatchOptions,
): AsyncGenerator<[name: string, observation: Observation]> {
  const listed = new Map<string, Stored>();
  for await (const event of resource.listWatch({ ...options, backoff: { max: 2000 } })) {
    if (event.type === 'listing') listed.clear();
    else if (event.type === 'page') {
      for (const item of event.items) if (names.has(item.metadata.name)) listed.set(item.metadata.name, item);
    } else if (event.type === 'listed') {
      const { resourceVersion } = event;
      for (const name of names.keys()) yield [name, { object: listed.get(name), resourceVersion }];
    } else if (event.type === 'interrupted') {
      const unserved = event.error.code === 'NOT_FOUND';
      if (!event.transient && !unserved) throw event.error;
      // When a kind is removed, its objects go with it.
      const removed = unserved && (await isKindRemoved(resource, options.signal));
      const observation = removed ? { object: undefined, resourceVersion: '' } : { outage: event.error };
      for (const name of names.keys()) yield [name, observation];
    } else if ('object' in event) {
      const { type, object, resourceVersion } = event;
      yield [object.metadata.name, { object: type === 'deleted' ? undefined : object, resourceVersion }];
    }
  }
}

function isNewer(version: string, than: string): boolean {
  return !/^\d+$/.test(version) || !/^\d+$/.test(than) || BigInt(version) > BigInt(than);
}

interface Inbox {
  backlog: Observation[];
  wakeup: Wakeup;
}

/** Follows named objects of one type and namespace, over a bounded number of connections. */
export class Observer {
  readonly #resource: ResourceClient;
  readonly #signal: AbortSignal;
  readonly #inboxes = new Map<string, Inbox[]>();
  #followed = 0;
  #sharing = false;
  #failure: unknown;

  constructor(resource: ResourceClient, signal: AbortSignal) {
    this.#resource = resource;
    this.#signal = signal;
  }

  /** The object's state now, then each later one. */
  async *follow(name: string, signal: AbortSignal): AsyncGenerator<Observation> {
    const inbox = ++this.#followed > OWN_WATCHES ? this.#join(name) : undefined;
    let since = '';
    const own = observations(this.#resource, new Set([name]), { fieldSelector: selectName(name), signal });
    for await (const [, observation] of own) {
      yield observation;
      if ('outage' in observation) continue;
      since = observation.resourceVersion;
      if (inbox) break;
    }
    while (inbox) {
      const observation = inbox.backlog.shift();
      if (!observation && this.#failure) throw this.#failure;
      if (!observation) await abortable(inbox.wakeup.wait(), signal);
      // The shared watch may lag behind this object's first read, and an older state must not end the wait.
      else if ('outage' in observation || isNewer(observation.resourceVersion, since)) yield observation;
    }
  }

  #join(name: string): Inbox {
    const inbox: Inbox = { backlog: [], wakeup: new Wakeup() };
    this.#inboxes.set(name, [...(this.#inboxes.get(name) ?? []), inbox]);
    if (!this.#sharing) void this.#share();
    this.#sharing = true;
    return inbox;
  }

  async #share(): Promise<void> {
    try {
      for await (const [name, observation] of observations(this.#resource, this.#inboxes, { signal: this.#signal })) {
        for (const inbox of this.#inboxes.get(name) ?? []) {
          if (inbox.backlog.push(observation) > MAX_BACKLOG) inbox.backlog.shift();
          inbox.wakeup.wake();
        }
      }
    } catch (error) {
      this.#failure = error;
      for (const inbox of [...this.#inboxes.values()].flat()) inbox.wakeup.wake();
    }
  }
}
