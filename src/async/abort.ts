const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `listener` when `signal` aborts, at once if it has. Returns the way to stop listening.
 * Thousands of calls may share one signal, so they share one native listener too.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener();
  if (!signal || signal.aborted) return () => {};
  const waiting = listeners.get(signal) ?? new Set();
  if (!listeners.has(signal)) {
    listeners.set(signal, waiting);
    signal.addEventListener('abort', () => waiting.forEach((call) => call()), { once: true });
  }
  waiting.add(listener);
  return () => void waiting.delete(listener);
}

/** A controller that also aborts with any of `parents`, and lets go of them once aborted. */
export function childOf(...parents: (AbortSignal | undefined)[]): AbortController {
  const child = new AbortController();
  const releases = parents.map((parent) => onAbort(parent, () => child.abort(parent?.reason)));
  onAbort(child.signal, () => releases.forEach((release) => release()));
  return child;
}

/** Settles as `work` does, or rejects as soon as `signal` aborts. The work itself goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const release = onAbort(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(release).catch(reject);
  });
}
