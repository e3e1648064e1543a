import { retry } from '../../async/index.ts';
import { HistoryGoneError } from './errors.ts';

const MOST_TRIES = 5;

function oldestIn(error: unknown): number | undefined {
  if (error instanceof HistoryGoneError) return error.oldest;
  return error instanceof Error ? oldestIn(error.cause) : undefined;
}

/**
 * Runs work that reads back as far as history goes, and starts it again if retention drops that start meanwhile. Work
 * that fails twice on the same history has asked for a point that is gone, and its error is thrown.
 */
export function againIfTrimmed<T>(work: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  let last: number | undefined;
  const when = (error: unknown, failures: number): boolean => {
    const before = last;
    last = oldestIn(error);
    return last !== undefined && last !== before && failures < MOST_TRIES;
  };
  return retry(work, { when, signal });
}
