const LONGEST_TIMER = 2 ** 31 - 1;

/** Runs `action` after `ms`, which may be `Infinity`. Returns a function that cancels it. */
export function after(ms: number, action: () => void): () => void {
  if (ms === Infinity) return () => {};
  const timer = setTimeout(action, Math.min(ms, LONGEST_TIMER));
  return () => clearTimeout(timer);
}

/** A signal that follows its parents until it is released. */
export interface Scope {
  readonly signal: AbortSignal;
  abort(reason?: unknown): void;
  /** Aborts after `ms` with the given reason, unless released first. */
  abortAfter(ms: number, reason: () => unknown): void;
  release(): void;
}

const children = new WeakMap<AbortSignal, Set<AbortController>>();

/** One listener serves all of a signal's scopes, however many requests share that signal. */
function childrenOf(parent: AbortSignal): Set<AbortController> {
  const known = children.get(parent);
  if (known) return known;
  const controllers = new Set<AbortController>();
  children.set(parent, controllers);
  parent.addEventListener('abort', () => controllers.forEach((child) => child.abort(parent.reason)), { once: true });
  return controllers;
}

/** Like `AbortSignal.any`, which on Node 20 keeps every child of a long-lived parent in memory. */
export function openScope(...parents: (AbortSignal | undefined)[]): Scope {
  const controller = new AbortController();
  const cleanups: (() => void)[] = [];
  for (const parent of parents) {
    if (!parent) continue;
    if (parent.aborted) controller.abort(parent.reason);
    const siblings = childrenOf(parent).add(controller);
    cleanups.push(() => siblings.delete(controller));
  }
  return {
    signal: controller.signal,
    abort: (reason) => controller.abort(reason),
    abortAfter: (ms, reason) => void cleanups.push(after(ms, () => controller.abort(reason()))),
    release: () => cleanups.forEach((cleanup) => cleanup()),
  };
}

/** Settles as `work` does, or rejects with the signal's reason. The work itself goes on, for whoever shares it. */
export async function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  const scope = openScope(signal);
  return new Promise<T>((resolve, reject) => {
    if (scope.signal.aborted) reject(signal.reason);
    scope.signal.addEventListener('abort', () => reject(signal.reason));
    work.then(resolve, reject);
  }).finally(() => scope.release());
}

/** Waits, or rejects with the signal's reason. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  let cancel: (() => void) | undefined;
  await unlessAborted(new Promise<void>((resolve) => (cancel = after(ms, resolve))), signal).finally(cancel);
}

/** The delay before retry number `attempt`, from 0: it doubles up to `max`, and its upper half is random. */
export function backoff(attempt: number, initial: number, max: number): number {
  return Math.round(Math.min(initial * 2 ** attempt, max) * (0.5 + Math.random() / 2));
}

/** `250 ms` or `1.5 s`, for messages. */
export function formatDuration(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${Number((ms / 1000).toFixed(1))} s`;
}
