import { abortable } from '../../async/abort.ts';
import { openScope } from '../../async/scope.ts';
import { formatDuration } from '../../async/timing.ts';
import { AnnalsError } from '../../errors/index.ts';
import { type DynamicClient, pathSegment } from '../dynamic/client.ts';
import { awaitOne, optionsFor, type Run } from './await-one.ts';
import { Observer } from './observer.ts';
import type { ObjectLocation, Waiter, WaitRequest, WaitResult, WaitTarget } from './types.ts';

/** The one form of a target. */
export function locate(target: WaitTarget): ObjectLocation {
  if (!('metadata' in target)) return target;
  const { name = '', namespace, uid } = target.metadata;
  return { type: { apiVersion: target.apiVersion, kind: target.kind }, name, namespace, uid };
}

async function wait(dynamic: DynamicClient, request: WaitRequest): Promise<WaitResult[]> {
  const { timeout } = optionsFor(request);
  const scope = openScope(request.signal, dynamic.closed);
  const { signal } = scope;
  const observers = new Map<string, Observer>();
  const waits: Promise<WaitResult>[] = [];
  let done = 0;
  const report = (result: WaitResult): void => {
    if (!signal.aborted) request.onProgress?.({ ...result, done, total: waits.length });
  };
  const run: Run = { request, began: performance.now(), signal, report };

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
    const fatal = result.state !== 'skipped' && !optionsFor(request, result.resource.uid).allowFailure;
    if (result.error && fatal) throw result.error;
    return result;
  }

  async function awaitAll(): Promise<void> {
    for await (const target of request.resources) {
      startup.signal.throwIfAborted();
      const result = awaitTarget(locate(target));
      result.catch((error: unknown) => scope.abort(error));
      waits.push(result);
    }
  }

  // The deadline also covers a source of resources, or a discovery, that never finishes.
  const startup = openScope(signal);
  startup.abortAfter(timeout || Infinity, () => {
    const message = `Timed out after ${formatDuration(timeout)}, before all the resources to wait for were known.`;
    return new AnnalsError('TIMEOUT', message);
  });
  try {
    await abortable(awaitAll(), startup.signal);
    return await abortable(Promise.all(waits), signal);
  } finally {
    scope.abort();
    startup.release();
    scope.release();
  }
}

/** A waiter that follows all of a request's resources at once, by watch. It takes a client set or its dynamic client. */
export function createWaiter(clients: DynamicClient | { dynamic(): DynamicClient }): Waiter {
  const dynamic = 'dynamic' in clients ? clients.dynamic() : clients;
  return { wait: (request) => wait(dynamic, request) };
}
