import { abortable, after, formatWait, onAbort } from '../../../async/index.ts';
import { AnnalsError } from '../../../errors/index.ts';
import { archiveUnavailable } from './bucket.ts';

const BYTES_PER_MS = 1000;

/** One call on a bucket, as its work sees it. */
export interface Call {
  /** Aborts when the caller gives up, the time runs out or the bucket is closed. */
  readonly signal: AbortSignal;
  /** Extends the time limit by a second for each megabyte. */
  allowFor(bytes: number): void;
}

/** What the calls of one bucket have in common. */
export interface CallSettings {
  location: string;
  timeoutMs: number;
  /** The sentence that tells the user what to check when there is no answer in time. */
  whenSilent: string;
  /** Turns a failure of the storage into an error for the user. */
  explain(error: unknown): AnnalsError;
}

/** Runs a bucket's calls, each with a time limit, a signal and a plain error. */
export class Calls {
  readonly #settings: CallSettings;
  readonly #running = new Set<AbortController>();
  #closed: AnnalsError | undefined;

  constructor(settings: CallSettings) {
    this.#settings = settings;
  }

  /** Rejects as soon as the call is aborted, even if `work` cannot be interrupted. */
  async run<T>(signal: AbortSignal | undefined, work: (call: Call) => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    if (this.#closed) throw this.#closed;
    const { location, timeoutMs, whenSilent } = this.#settings;
    const controller = new AbortController();
    const began = performance.now();
    let limitMs = timeoutMs;
    let cancelTimer: (() => void) | undefined;

    const expire = (): void => {
      controller.abort(archiveUnavailable(location, `gave no answer within ${formatWait(limitMs)}. ${whenSilent}`));
    };
    const allowFor = (bytes: number): void => {
      if (controller.signal.aborted) return;
      limitMs += bytes / BYTES_PER_MS;
      cancelTimer?.();
      cancelTimer = after(began + limitMs - performance.now(), expire);
    };

    allowFor(0);
    const release = onAbort(signal, () => controller.abort(signal?.reason));
    this.#running.add(controller);
    try {
      return await abortable(work({ signal: controller.signal, allowFor }), controller.signal);
    } catch (error) {
      controller.signal.throwIfAborted();
      throw error instanceof AnnalsError ? error : this.#settings.explain(error);
    } finally {
      cancelTimer?.();
      release();
      this.#running.delete(controller);
    }
  }

  /** Fails the running calls, and all later calls, with `CLOSED`. */
  close(): void {
    this.#closed ??= new AnnalsError('CLOSED', `The archive at ${this.#settings.location} has been closed.`);
    for (const controller of this.#running) controller.abort(this.#closed);
  }
}
