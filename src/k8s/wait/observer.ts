import { abortable } from '../../async/abort.ts';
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

/** An object or its absence at some version, or a passing failure to look. */
type Sighting = { object: Stored | undefined; resourceVersion: string } | { outage: AnnalsError };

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

/** The sightings of the objects called `names`, a collection that may change meanwhile. */
async function* sightings(
  resource: ResourceClient,
  names: Pick<Set<string>, 'has'> & { keys(): Iterable<string> },
  options: ListWatchOptions,
): AsyncGenerator<[name: string, sighting: Sighting]> {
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
      const sighting = removed ? { object: undefined, resourceVersion: '' } : { outage: event.error };
      for (const name of names.keys()) yield [name, sighting];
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
  backlog: Sighting[];
  wake?: () => void;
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
  async *follow(name: string, signal: AbortSignal): AsyncGenerator<Sighting> {
    const inbox = ++this.#followed > OWN_WATCHES ? this.#join(name) : undefined;
    let since = '';
    const own = sightings(this.#resource, new Set([name]), { fieldSelector: selectName(name), signal });
    for await (const [, sighting] of own) {
      yield sighting;
      if ('outage' in sighting) continue;
      since = sighting.resourceVersion;
      if (inbox) break;
    }
    while (inbox) {
      const sighting = inbox.backlog.shift();
      if (!sighting && this.#failure) throw this.#failure;
      if (!sighting) await abortable(new Promise<void>((resolve) => (inbox.wake = resolve)), signal);
      // The shared watch may be behind this object's own first look, and an older state must not answer the wait.
      else if ('outage' in sighting || isNewer(sighting.resourceVersion, since)) yield sighting;
    }
  }

  #join(name: string): Inbox {
    const inbox: Inbox = { backlog: [] };
    this.#inboxes.set(name, [...(this.#inboxes.get(name) ?? []), inbox]);
    if (!this.#sharing) void this.#share();
    this.#sharing = true;
    return inbox;
  }

  async #share(): Promise<void> {
    try {
      for await (const [name, sighting] of sightings(this.#resource, this.#inboxes, { signal: this.#signal })) {
        for (const inbox of this.#inboxes.get(name) ?? []) {
          if (inbox.backlog.push(sighting) > MAX_BACKLOG) inbox.backlog.shift();
          inbox.wake?.();
        }
      }
    } catch (error) {
      this.#failure = error;
      for (const inbox of [...this.#inboxes.values()].flat()) inbox.wake?.();
    }
  }
}
