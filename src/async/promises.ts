/** A promise with its resolvers. Nobody needs to listen for its rejection. */
export interface Deferred<T> {
  promise: Promise<T>;
  resolve: (value: T) => void;
  reject: (error: unknown) => void;
}

export function deferred<T = void>(): Deferred<T> {
  const result = {} as Deferred<T>;
  result.promise = new Promise((resolve, reject) => Object.assign(result, { resolve, reject }));
  result.promise.catch(() => {});
  return result;
}

/** Marks `work` as started ahead of need. If it fails before anyone awaits it, that is no unhandled rejection. */
export function ahead<T>(work: Promise<T>): Promise<T> {
  work.catch(() => {});
  return work;
}

/** Maps items in order, and works on up to `depth` of them ahead of the caller. */
export async function* mapAhead<T, R>(
  items: Iterable<T> | AsyncIterable<T>,
  work: (item: T) => Promise<R>,
  depth = 8,
): AsyncGenerator<R> {
  const running: Promise<R>[] = [];
  for await (const item of items) if (running.push(ahead(work(item))) >= depth) yield await running.shift()!;
  for (const result of running) yield await result;
}

/** Shares runs of `work` among callers. Each caller gets a run that began after its call. */
export function shareRuns<T>(work: () => Promise<T>): () => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  const begin = (): Promise<T> => {
    next = undefined;
    return work();
  };
  return () => (next ??= last = last.then(begin, begin));
}

/** Runs `work` when first asked, and gives every later caller the same result. A failure is not remembered. */
export function once<T>(work: () => Promise<T>): () => Promise<T> {
  let result: Promise<T> | undefined;
  return () =>
    (result ??= work().catch((error: unknown) => {
      result = undefined;
      throw error;
    }));
}

/** Whether `await` would wait for it, as it does for other libraries' promises too. */
export function isThenable<T>(value: T | PromiseLike<T>): value is PromiseLike<T> {
  return typeof (value as Partial<PromiseLike<T>> | undefined)?.then === 'function';
}
