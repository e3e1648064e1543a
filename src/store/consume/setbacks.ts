import { backoff, pause } from '../../async/timing.ts';
import { hasCode, messageOf } from '../../errors/index.ts';
import { isChange, type StreamEvent } from '../events.ts';
import { limits } from '../limits.ts';
import type { Logger } from '../options.ts';
import type { ConsumerFailure, Ledger } from './bookmark.ts';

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
    // What was thrown may quote the value.
    super(isChange(event) && event.encrypted ? 'It failed on an encrypted record.' : messageOf(cause), { cause });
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

/** One consumer's failures in a row. */
export class Setbacks {
  readonly #name: string;
  readonly #logger: Logger;
  readonly #options: RetryOptions;
  /** The last failure, if etcd would not take it. The backoff must grow all the same. */
  #unstored: ConsumerFailure | undefined;

  constructor(name: string, logger: Logger, options: RetryOptions) {
    this.#name = name;
    this.#logger = logger;
    this.#options = options;
  }

  /** Reports a failure wherever it can, and waits until the next try is due. */
  async suffer(error: unknown, ledger: Ledger | undefined, signal: AbortSignal): Promise<void> {
    const { onFailure, maxBackoff = 30_000 } = this.#options;
    const failure = describeFailure(error, this.#unstored ?? ledger?.bookmark.failure);
    this.#logger.error({ consumer: this.#name, ...failure }, 'A consumer failed, and will try again');
    await ledger?.commit({ failure }, { signal }).catch(() => {});
    this.#unstored = ledger?.bookmark.failure === failure ? undefined : failure;
    try {
      onFailure?.(failure, error instanceof EventFailed ? error.cause : error);
    } catch (thrown) {
      this.#logger.error({ consumer: this.#name, error: messageOf(thrown) }, 'onFailure threw');
    }
    await pause(backoff(failure.attempts - 1, 100, maxBackoff), signal);
  }

  /** Ends the run of failures. */
  forget(): void {
    this.#unstored = undefined;
  }
}
