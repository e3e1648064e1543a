import { parseApiVersion } from '../objects.ts';
import type { AwaitedResource, Waiter, WaitRequest, WaitResult, WaitTarget } from './types.ts';
import { toLocation } from './waiter.ts';

/** Without a cluster to ask, the parts of the type that the target does not spell out stay empty. */
function identify(target: WaitTarget): AwaitedResource {
  const { type, ...location } = toLocation(target);
  const blank = { group: '', version: '', kind: '', resource: '', ...location };
  if (typeof type === 'string') return { ...blank, resource: type };
  return 'apiVersion' in type
    ? { ...blank, ...parseApiVersion(type.apiVersion), kind: type.kind }
    : { ...blank, ...type };
}

/** A waiter for unit tests. It needs no cluster, records each request, and succeeds unless told to fail. */
export class FakeWaiter implements Waiter {
  /** Every request so far, with its resources as an array. */
  readonly requests: (WaitRequest & { resources: WaitTarget[] })[] = [];
  #failure: Error | undefined;

  /** Makes later waits reject with `error`, or, given `undefined`, succeed again. */
  failWith(error: Error | undefined): this {
    this.#failure = error;
    return this;
  }

  /** Reports every resource as met at once, unless `failWith` has set an error. */
  async wait(request: WaitRequest): Promise<WaitResult[]> {
    const resources: WaitTarget[] = [];
    this.requests.push({ ...request, resources });
    for await (const target of request.resources) resources.push(target);
    request.signal?.throwIfAborted();
    if (this.#failure) throw this.#failure;
    return resources.map((target, index) => {
      const result: WaitResult = { resource: identify(target), state: 'met', detail: 'assumed by the fake waiter' };
      request.onProgress?.({ ...result, done: index + 1, total: resources.length });
      return result;
    });
  }
}
