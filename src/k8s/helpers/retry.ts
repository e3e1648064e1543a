import { backoff, sleep } from '../../async/timing.ts';
import { KubeApiError } from '../errors.ts';
import type { CallOptions } from '../http/client.ts';

const DEFAULT_TIMEOUT = 30_000;

/** A lost race, or a server too busy to start on the request: either way, nothing was written. */
function isRetryable(error: unknown): boolean {
  return error instanceof KubeApiError && [409, 429, 503].includes(error.statusCode);
}

/** Repeats a read-modify-write while it loses races. When time is up, the last error is the one thrown. */
export async function retryOnConflict<T>(options: CallOptions, attempt: (retry: boolean) => Promise<T>): Promise<T> {
  const deadline = performance.now() + (options.timeout || DEFAULT_TIMEOUT);
  for (let retries = 0; ; retries++) {
    try {
      return await attempt(retries > 0);
    } catch (error) {
      const delay = backoff(retries, 10, 500);
      if (!isRetryable(error) || performance.now() + delay > deadline) throw error;
      await sleep(delay, options.signal);
    }
  }
}
