import { backoff, pause, sleep } from './timing.ts';

/** When {@link retry} tries again, and how long it waits first. */
export interface RetryRule {
  /** Whether another try may help. `failures` counts the failed tries, this one included. */
  when: (error: unknown, failures: number) => boolean;
  /** The first wait and the longest wait, in milliseconds. The wait doubles after each failure. */
  delays?: readonly [first: number, longest: number];
  /** No try starts after this time, which is a value of `performance.now()`. */
  deadline?: number;
  signal?: AbortSignal | undefined;
}

/** Runs `work` until it succeeds. If the rule allows no more tries, the last error is thrown. */
export async function retry<T>(work: (failures: number) => Promise<T>, rule: RetryRule): Promise<T> {
  const { when, delays = [25, 1000], deadline = Infinity, signal } = rule;
  for (let failures = 0; ; failures++) {
    try {
      return await work(failures);
    } catch (error) {
      const delay = backoff(failures, ...delays);
      if (!when(error, failures + 1) || performance.now() + delay > deadline) throw error;
      await sleep(delay, signal);
    }
  }
}

/** A run that lasted this long had recovered, so its failure starts a new count. */
const RECOVERED_MS = 10_000;

/**
 * Runs `work` over and over until the signal aborts, and waits longer after each failure in a row. `onFailure` is told
 * of each failure. If it throws, the loop ends with that error.
 */
export async function keepRunning(
  work: () => Promise<unknown>,
  { signal, onFailure, delays = [25, 1000] }: Pick<RetryRule, 'delays'> & KeepRunningOptions,
): Promise<void> {
  for (let failures = 0; !signal.aborted;) {
    const started = performance.now();
    try {
      await work();
      failures = 0;
    } catch (error) {
      if (signal.aborted) return;
      if (performance.now() - started > RECOVERED_MS) failures = 0;
      await onFailure(error);
      await pause(backoff(failures++, ...delays), signal);
    }
  }
}

interface KeepRunningOptions {
  signal: AbortSignal;
  onFailure: (error: unknown) => unknown;
}
