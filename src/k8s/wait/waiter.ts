import { abortable, after, childOf, formatWait } from '../../async/index.ts';
import { AnnalsError } from '../../errors/index.ts';
import { type DynamicClient, pathSegment } from '../dynamic/client.ts';
import { awaitOne, waitOptionsFor, type WaitRun } from './await-one.ts';
import { Observer } from './observer.ts';
import type { ObjectLocation, Waiter, WaitRequest, WaitResult, WaitTarget } from './types.ts';

/** Converts a target to a location, if it is an object or a manifest. */
export function toLocation(target: WaitTarget): ObjectLocation {
  if (!('metadata' in target)) return target;
  const { name = '', namespace, uid } = target.metadata;
  return { type: { apiVersion: target.apiVersion, kind: target.kind }, name, namespace, uid };
}

async function wait(dynamic: DynamicClient, request: WaitRequest): Promise<WaitResult[]> {
  const { timeout } = waitOptionsFor(request);
  const scope = childOf(request.signal, dynamic.closed);
  const { signal } = scope;
  const observers = new Map<string, Observer>();
  const waits: Promise<WaitResult>[] = [];
  let done = 0;
  const report = (result: WaitResult): void => {
    if (!signal.aborted) request.onProgress?.({ ...result, done, total: waits.length });
  };
  const run: WaitRun = { request, began: performance.now(), signal, report };

  async function awaitTarget({ type, name, uid, ...location }: ObjectLocation): Promise<WaitResult> {
    pathSegment('name', name);
    const mapping = await dynamic.resource(type).mapping({ signal: startup.signal });
    const { group, version, kind, resource } = mapping;
    const namespace = mapping.namespaced ? location.namespace || dynamic.defaultNamespace : undefined;
    const key = [group, version, resource, namespace].join('/');
    const observer = observers.get(key) ?? new Observer(dynamic.resource(mapping, namespace), signal);
    observers.set(key, observer);
    const result = await awaitOne(run, observer, { group, version, kind, resource, namespace, name, uid });
    done++;
    report(result);
    const fatal = result.state !== 'skipped' && !waitOptionsFor(request, result.resource.uid).allowFailure;
    if (result.error && fatal) throw result.error;
    return result;
  }

  async function awaitAll(): Promise<void> {
    for await (const target of request.resources) {
      startup.signal.throwIfAborted();
      const result = awaitTarget(toLocation(target));
      result.catch((error: unknown) => scope.abort(error));
      waits.push(result);
    }
  }

  // The deadline also covers a source of resources, or a discovery, that never finishes.
  const startup = childOf(signal);
  const cancelDeadline = after(timeout || Infinity, () => {
    const message = `Timed out after ${formatWait(timeout)}, before all the resources to wait for were known.`;
    startup.abort(new AnnalsError('TIMEOUT', message));
  });
  try {
    await abortable(awaitAll(), startup.signal);
    return await abortable(Promise.all(waits), signal);
  } finally {
    scope.abort();
    cancelDeadline();
  }
}

/** A waiter that watches all of a request's resources at once. It takes a client set or its dynamic client. */
export function createWaiter(clients: DynamicClient | { dynamic(): DynamicClient }): Waiter {
  const dynamic = 'dynamic' in clients ? clients.dynamic() : clients;
  return { wait: (request) => wait(dynamic, request) };
}
