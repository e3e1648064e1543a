import { backoff, pause } from '../../../async/index.ts';
import { hasCode, messageOf } from '../../../errors/index.ts';
import { isChange, type StreamEvent } from '../../../events/index.ts';
import { limits } from '../../core/limits.ts';
import type { Logger } from '../../core/options.ts';
import { failureMessage } from '../failure-message.ts';
import type { BookmarkWriter, ConsumerFailure } from './bookmark.ts';

/** How failures are retried and reported. */
export interface RetryOptions {
  /** The longest wait before a failed event is tried again, in milliseconds. Default 30,000. */
  maxBackoff?: number;
  /** Told of each failure, with what was thrown. Failures are also logged, and shown by `annals status`. */
  onFailure?: (failure: ConsumerFailure, error: unknown) => void;
}

/** A failure that one event is to blame for. */
export class EventFailed extends Error {
  readonly event: StreamEvent;

  constructor(event: StreamEvent, cause: unknown) {
    super(failureMessage(cause, isChange(event) ? event : undefined), { cause });
    this.event = event;
  }
}

function describeFailure(error: unknown, last: ConsumerFailure | undefined): ConsumerFailure {
  const event = error instanceof EventFailed ? error.event : undefined;
  const remedy = hasCode(error, 'HISTORY_GONE', 'TIMELINE_ENDED') ? ' It waits for seek() or rebuild().' : '';
  return {
    time: new Date().toISOString(),
    message: messageOf(error).slice(0, limits.textLength) + remedy,
    attempts: last && last.cursor === event?.cursor ? last.attempts + 1 : 1,
    ...(event && event.type !== 'gap' && { key: event.key }),
    ...(event && { rev: event.rev, cursor: event.cursor }),
  };
}

/** Reports one consumer's failures, and counts how many came in a row. */
export class FailureReporter {
  readonly #name: string;
  readonly #logger: Logger;
  readonly #options: RetryOptions;
  /** The last failure, if etcd would not store it. The wait between tries must grow all the same. */
  #unstored: ConsumerFailure | undefined;

  constructor(name: string, logger: Logger, options: RetryOptions) {
    this.#name = name;
    this.#logger = logger;
    this.#options = options;
  }

  /** Reports a failure wherever it can, and waits until the next try is due. */
  async reportAndWait(error: unknown, bookmarks: BookmarkWriter | undefined, signal: AbortSignal): Promise<void> {
    const { onFailure, maxBackoff = 30_000 } = this.#options;
    const failure = describeFailure(error, this.#unstored ?? bookmarks?.bookmark.failure);
    this.#logger.error({ consumer: this.#name, ...failure }, 'A consumer failed, and will try again');
    await bookmarks?.commit({ failure }, { signal }).catch(() => {});
    this.#unstored = bookmarks?.bookmark.failure === failure ? undefined : failure;
    try {
      onFailure?.(failure, error instanceof EventFailed ? error.cause : error);
    } catch (thrown) {
      this.#logger.error({ consumer: this.#name, error: messageOf(thrown) }, 'onFailure threw');
    }
    await pause(backoff(failure.attempts - 1, 100, maxBackoff), signal);
  }

  /** Ends the row of failures. */
  reset(): void {
    this.#unstored = undefined;
  }
}
