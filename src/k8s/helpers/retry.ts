import { retry } from '../../async/index.ts';
import { KubeApiError } from '../errors.ts';
import type { CallOptions } from '../http/client.ts';

const DEFAULT_TIMEOUT = 30_000;

/** After a conflict, or a refusal by a busy server, nothing was written, so it is safe to try again. */
function isRetryable(error: unknown): boolean {
  return error instanceof KubeApiError && [409, 429, 503].includes(error.statusCode);
}

/** Repeats a read-modify-write after each conflict. When time is up, the last error is thrown. */
export function retryOnConflict<T>(options: CallOptions, attempt: (failures: number) => Promise<T>): Promise<T> {
  const deadline = performance.now() + (options.timeout || DEFAULT_TIMEOUT);
  return retry(attempt, { when: isRetryable, delays: [10, 500], deadline, signal: options.signal });
}
