import { backoff, childOf, sleep } from '../../async/index.ts';
import { AnnalsError } from '../../errors/index.ts';
import { isTransient, KubeApiError, retryAfterOf } from '../errors.ts';
import type { KubeObject, KubeObjectBase, Stored } from '../objects.ts';
import type { ResourceClient } from './client.ts';
import type { ListOptions, WatchEvent, WatchOptions } from './options.ts';
import { formatSelector } from './selector.ts';

/** How long a watch's connection may be silent by default, in milliseconds. */
export const DEFAULT_SILENCE_TIMEOUT = 30_000;
/** A watch that ends within this many milliseconds was cut short, because we never ask for less than a second. */
export const SHORTEST_WATCH = 900;

/** The error for a watch that was cut short before it delivered anything. */
export function watchCutShort(): AnnalsError {
  return new AnnalsError('UNAVAILABLE', 'The Kubernetes API server ended the watch as soon as it began.');
}

/** Options of the list-then-watch loop. */
export interface ListWatchOptions
  extends Omit<WatchOptions, 'resourceVersion' | 'duration'>, Pick<ListOptions, 'pageSize'> {
  /** A saved position. The loop then lists only if the server cannot continue from it. */
  resourceVersion?: string;
  /** Also list afresh at about this interval, in milliseconds. Default: never. */
  relistInterval?: number;
  /** The delay after a failure doubles from `initial` (250 ms) to `max` (15,000 ms). */
  backoff?: { initial?: number; max?: number };
}

/**
 * Why a list begins: there was no position yet; the server no longer has the changes since it; the cluster is
 * behind it, as after a restore from backup; or `relistInterval` has passed.
 */
export type ListReason = 'start' | 'expired' | 'rewound' | 'periodic';

/** What the list-then-watch loop delivers. */
export type ListWatchEvent<T extends KubeObjectBase = KubeObject> =
  /** A whole new state follows. Discard the pages of an earlier list that never reached `listed`. */
  | { type: 'listing'; reason: ListReason }
  | { type: 'page'; items: Stored<T>[]; remaining?: number }
  /** The pages since `listing` are the complete state: whatever they lack is gone. */
  | { type: 'listed'; resourceVersion: string }
  | WatchEvent<T>
  /** What was delivered is stale until the next `listed` or `watching`. The loop retries in `retryIn` ms. */
  | { type: 'interrupted'; error: AnnalsError; transient: boolean; retryIn: number };

/** What the loop reads from. */
type ListWatchSource<T extends KubeObjectBase> = Pick<ResourceClient<T>, 'pages' | 'watch' | 'currentVersion'>;

class Loop<T extends KubeObjectBase> {
  readonly #source: ListWatchSource<T>;
  readonly #options: ListWatchOptions;
  readonly #listOptions: ListOptions;
  #position: string | undefined;
  #reason: ListReason = 'start';
  /** Whether the position is known to come from the cluster as it is now. */
  #trusted = false;
  #listedAt = performance.now();
  /** Whether the position has not moved since a list gave it. */
  #justListed = false;
  #failures = 0;

  constructor(source: ListWatchSource<T>, options: ListWatchOptions) {
    this.#source = source;
    this.#options = options;
    const { silenceTimeout = DEFAULT_SILENCE_TIMEOUT } = options;
    this.#listOptions = { ...options, silenceTimeout, timeout: Infinity };
    // To the server, version 0 means "start anywhere", which would skip changes unannounced.
    this.#position = options.resourceVersion === '0' ? undefined : options.resourceVersion || undefined;
  }

  async *run(): AsyncGenerator<ListWatchEvent<T>> {
    for (;;) {
      try {
        if (this.#position !== undefined) await this.#checkPosition(this.#position);
        yield* this.#position === undefined ? this.#list() : this.#watch(this.#position);
      } catch (error) {
        yield* this.#recover(error);
      }
    }
  }

  #relist(reason: ListReason): void {
    if (this.#position !== undefined) this.#reason = reason;
    this.#position = undefined;
  }

  async #checkPosition(position: string): Promise<void> {
    if (performance.now() - this.#listedAt >= (this.#options.relistInterval ?? Infinity))
      return this.#relist('periodic');
    if (this.#trusted) return;
    // A watch from a version in the future is accepted and stays silent, so ask where the cluster is.
    const current = await this.#source.currentVersion(this.#listOptions);
    if (/^\d+$/.test(current) && /^\d+$/.test(position) && BigInt(current) < BigInt(position)) this.#relist('rewound');
    this.#trusted = true;
  }

  async *#list(): AsyncGenerator<ListWatchEvent<T>> {
    yield { type: 'listing', reason: this.#reason };
    let resourceVersion = '';
    for await (const page of this.#source.pages(this.#listOptions)) {
      resourceVersion = page.resourceVersion;
      yield { type: 'page', items: page.items, remaining: page.remaining };
    }
    this.#position = resourceVersion;
    this.#trusted = this.#justListed = true;
    yield { type: 'listed', resourceVersion };
    this.#listedAt = performance.now();
  }

  async *#watch(from: string): AsyncGenerator<ListWatchEvent<T>> {
    const began = performance.now();
    for await (const event of this.#source.watch({ ...this.#options, resourceVersion: from })) {
      if (event.resourceVersion !== this.#position) this.#noteProgress();
      this.#position = event.resourceVersion;
      yield event;
    }
    if (performance.now() - began >= SHORTEST_WATCH) this.#noteProgress();
    else if (this.#position === from) throw watchCutShort();
  }

  #noteProgress(): void {
    this.#failures = 0;
    this.#justListed = false;
  }

  async *#recover(error: unknown): AsyncGenerator<ListWatchEvent<T>> {
    const { signal, backoff: { initial = 250, max = 15_000 } = {} } = this.#options;
    signal?.throwIfAborted();
    const malformed = error instanceof KubeApiError && error.code === 'INVALID';
    if (!(error instanceof AnnalsError) || malformed) throw error;
    const expired = error.code === 'HISTORY_GONE';
    const routine = expired && this.#position !== undefined && !this.#justListed;
    // A kind that was removed has no history when it returns.
    if (expired || error.code === 'NOT_FOUND') this.#relist('expired');
    if (routine) return;
    this.#trusted = false;
    const retryIn = Math.max(backoff(this.#failures++, initial, max), retryAfterOf(error));
    yield { type: 'interrupted', error, transient: expired || isTransient(error), retryIn };
    await sleep(retryIn, signal);
  }
}

/** Runs the loop until the consumer leaves it, the options' signal aborts, or `closed` does. */
export async function* listWatch<T extends KubeObjectBase>(
  source: ListWatchSource<T>,
  options: ListWatchOptions,
  closed: AbortSignal,
): AsyncGenerator<ListWatchEvent<T>> {
  if (!((options.silenceTimeout ?? DEFAULT_SILENCE_TIMEOUT) >= 2000)) {
    throw new AnnalsError('INVALID', 'silenceTimeout is in milliseconds, and must be at least 2000.');
  }
  const labelSelector = formatSelector(options.labelSelector);
  const scope = childOf(options.signal, closed);
  try {
    yield* new Loop(source, { ...options, labelSelector, signal: scope.signal }).run();
  } finally {
    scope.abort();
  }
}
