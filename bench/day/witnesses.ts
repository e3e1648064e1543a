// Three records of what happened, to be compared at the end. History itself is dropped long before then.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { isChange, type Registry } from 'annals';
import type { Notification } from 'annals/insight';
import type { ClientSet, KubeObjectBase } from 'annals/k8s';
import { versionOf } from './team.ts';

/** Tells one event of a stream from every other. */
export function idOf({ rev, type, key }: { rev: number; type: string; key: string }): string {
  return `${rev} ${type} ${key}`;
}

export interface Change {
  id: string;
  rev: number;
  key: string;
  /** The object's version, or for a delete its UID. Absent if the record is not one whole object. */
  version: string | undefined;
  user: string | undefined;
}

/** A copy of the registry's history, which is read late enough to come from the archive and to have its users. */
export class Ledger {
  readonly changes: Change[] = [];
  readonly gaps: { paths: string[]; reason: string }[] = [];
  readonly #registry: Registry;
  #rev: number;

  constructor(registry: Registry, rev: number) {
    this.#registry = registry;
    this.#rev = rev;
  }

  async readUntil(until: number): Promise<void> {
    if (until <= this.#rev) return;
    const changes: Change[] = [];
    for await (const event of this.#registry.history('', { since: this.#rev, until })) {
      if (event.type === 'gap') this.gaps.push(event);
      if (!isChange(event)) continue;
      const object = (event.value ?? event.previous) as Partial<KubeObjectBase> | undefined;
      const uid = object?.metadata?.uid;
      const version = uid && (event.type === 'delete' ? uid : versionOf(object as KubeObjectBase));
      changes.push({ id: idOf(event), rev: event.rev, key: event.key, version, user: event.user?.name });
    }
    for (const change of changes) this.changes.push(change);
    this.#rev = until;
  }
}

/** Each change to a pod, as the API server itself tells it, in the form of {@link Change.version}. */
export async function watchPods(clients: ClientSet): Promise<{ versions: string[] } & Disposable> {
  const [pods, stopping, versions] = [clients.dynamic().resource('pods'), new AbortController(), [] as string[]];
  const { signal } = stopping;
  let resourceVersion = await pods.currentVersion();
  const follow = async (): Promise<void> => {
    for await (const event of pods.watch({ resourceVersion, signal })) {
      resourceVersion = event.resourceVersion;
      if ('object' in event)
        versions.push(event.type === 'deleted' ? event.object.metadata.uid : versionOf(event.object));
    }
  };
  void (async () => {
    while (!signal.aborted) await follow().catch(() => sleep(1000));
  })();
  return { versions, [Symbol.dispose]: () => stopping.abort() };
}

export type Message = Pick<Notification, 'id' | 'type' | 'changes' | 'objects'>;

/** A webhook's receiver, which keeps every message. */
export async function startReceiver(): Promise<{ url: string; messages: Message[] } & Disposable> {
  const messages: Message[] = [];
  const server = createServer((request, response) => {
    void json(request).then((body) => {
      const { id, type, data } = body as { id: string; type: string; data: Notification };
      messages.push({ ...data, id, type: type.replace('annals.', '') as Message['type'] });
      response.end();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  return { url, messages, [Symbol.dispose]: () => void server.close() };
}
