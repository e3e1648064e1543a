import { onAbort } from './abort.ts';
import { after } from './timing.ts';

/** A signal that follows its parents until it is released. */
export interface Scope {
  readonly signal: AbortSignal;
  abort(reason?: unknown): void;
  /** Aborts after `ms` with the given reason, unless released first. */
  abortAfter(ms: number, reason: () => unknown): void;
  release(): void;
}

/** Like `AbortSignal.any`, which on Node 20 keeps every child of a long-lived parent in memory. */
export function openScope(...parents: (AbortSignal | undefined)[]): Scope {
  const controller = new AbortController();
  const cleanups = parents.map((parent) => onAbort(parent, () => controller.abort(parent?.reason)));
  return {
    signal: controller.signal,
    abort: (reason) => controller.abort(reason),
    abortAfter: (ms, reason) => void cleanups.push(after(ms, () => controller.abort(reason()))),
    release: () => cleanups.forEach((cleanup) => cleanup()),
  };
}
