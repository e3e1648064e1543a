import { backoff, sleep } from '../../../async/timing.ts';
import { type AnnalsError, hasCode } from '../../../errors/index.ts';
import { isTransient, KubeApiError } from '../../../k8s/index.ts';
import type { Source } from '../scope.ts';
import type { Feed } from './feed.ts';
import type { Reader } from './reader.ts';

const FIRST_DELAY_MS = 250;
/** Also how often a forbidden or missing kind is asked for again. */
export const LONGEST_DELAY_MS = 8000;
/** A single sync gives a kind up after this many failures in a row, which take about twenty seconds. */
const MOST_FAILURES_ONCE = 8;

/** What {@link follow} takes. */
export interface FollowOptions {
  once: boolean;
  verifyInterval: number;
  signal: AbortSignal;
  /** Rejects unless the server is still the cluster that the prefix is bound to. */
  confirmCluster(): Promise<void>;
  onSynced(): void;
  /** With `lasting`, nobody should wait for the source. */
  onStale(reason: string, lasting: boolean): void;
}

/** Whether the cluster, or the way to it, is at fault, so that trying again may help. */
export function isClusterTrouble(error: unknown): error is AnnalsError {
  return error instanceof KubeApiError || hasCode(error, 'UNAVAILABLE', 'TIMEOUT', 'FORBIDDEN', 'NOT_FOUND', 'FAILED');
}

/** Keeps one feed going through every failure of the cluster, until the signal aborts. */
export async function follow(source: Source, feed: Feed, reader: Reader, options: FollowOptions): Promise<void> {
  const { once, signal } = options;
  let failures = 0;
  let inDoubt = false;

  const attempt = async (): Promise<void> => {
    // Another cluster may answer at the old address, and its list would delete everything.
    if (inDoubt) await options.confirmCluster();
    inDoubt = true;
    try {
      await feed.catchUp();
    } catch (error) {
      if (!(await reader.isGone(error))) throw error;
      await feed.empty();
      if (!source.kind.optional) throw error;
      options.onSynced();
      return once ? undefined : sleep(LONGEST_DELAY_MS * 4, signal);
    }
    options.onSynced();
    if (once) return;
    const due = performance.now() + options.verifyInterval * (0.9 + Math.random() / 5);
    for (; performance.now() < due; failures = 0) await feed.follow();
    feed.distrust();
  };

  for (;;) {
    try {
      await attempt();
      if (once) return;
    } catch (error) {
      signal.throwIfAborted();
      if (!isClusterTrouble(error)) throw error;
      feed.interrupt();
      const expired = error.code === 'HISTORY_GONE';
      if (expired) feed.losePosition();
      // A kind that has passed to another version is found missing once, and read at the next try.
      const passing = expired || isTransient(error) || (error.code === 'NOT_FOUND' && failures === 0);
      const lasting = !passing || (once && failures + 1 >= MOST_FAILURES_ONCE);
      options.onStale(`${source.name}: ${error.message}`, lasting);
      if (once && lasting) return;
      const asked = error instanceof KubeApiError ? (error.details?.retryAfterSeconds ?? 0) * 1000 : 0;
      await sleep(Math.max(asked, backoff(failures++, FIRST_DELAY_MS, LONGEST_DELAY_MS)), signal);
    }
  }
}
