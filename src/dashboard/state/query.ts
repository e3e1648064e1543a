import { useEffect, useMemo, useReducer } from 'preact/hooks';
import { pause } from '../../async/index.ts';
import { GatewayError, hasCode } from '../../client/index.ts';

const RETRY_MS = 2000;

interface Outcome<T> {
  /** After an error, this is the last success. */
  data?: T;
  error?: Error;
  /** The moment that `data` was read for. */
  moment?: string;
}

/** The outcome of a read. It has neither data nor an error while the first read is under way. */
export interface Query<T> extends Outcome<T> {
  /** `data` belongs to another moment than the one that is asked for. */
  behind: boolean;
  /** The error, unless it is only an outage and `data` can stay on show meanwhile. */
  failure?: Error;
}

type Load<T> = (signal: AbortSignal, previous: T | undefined) => Promise<T>;

interface Triggers {
  /** Values that say what is being read. When one changes, the data is discarded. */
  subject: readonly unknown[];
  /** When one of these changes, the data is kept and read again. Reads never overlap, and the latest request wins. */
  refresh?: readonly unknown[];
  /** The moment that is read. A change of it is a refresh, during which the data is `behind`. */
  moment?: string;
  /** The least time between two reads. */
  pauseMs?: number;
}

/** Reads with `load`, and keeps trying while the gateway or the archive is unavailable. */
export function useQuery<T>(load: Load<T>, { subject, refresh = [], moment, pauseMs = 0 }: Triggers): Query<T> {
  const [, render] = useReducer<number, void>((count) => count + 1, 0);
  const reader = useMemo(() => new Reader<T>(() => render()), subject);
  useEffect(() => () => reader.stop(), [reader]);
  useEffect(() => reader.request({ load, moment }, pauseMs), [reader, moment, ...refresh]);
  const { data, error } = reader.result;
  const behind = data !== undefined && reader.result.moment !== moment;
  const isBridged = data !== undefined && !behind && hasCode(error, 'UNAVAILABLE', 'TIMEOUT', 'CLOSED');
  return { ...reader.result, behind, failure: isBridged ? undefined : error };
}

interface Request<T> {
  load: Load<T>;
  moment: string | undefined;
}

class Reader<T> {
  result: Outcome<T> = {};
  readonly #stopped = new AbortController();
  readonly #onResult: () => void;
  #wanted: Request<T> | undefined;
  #running = false;

  constructor(onResult: () => void) {
    this.#onResult = onResult;
  }

  request(request: Request<T>, pauseMs: number): void {
    this.#wanted = request;
    if (!this.#running) void this.#run(pauseMs);
  }

  stop(): void {
    this.#stopped.abort();
  }

  async #run(pauseMs: number): Promise<void> {
    const { signal } = this.#stopped;
    this.#running = true;
    for (let request = this.#wanted; request && !signal.aborted; request = this.#wanted) {
      this.#wanted = undefined;
      const { load, moment } = request;
      this.result = await load(signal, this.result.data).then(
        (data) => ({ data, moment }),
        (error: Error) => ({ ...this.result, error }),
      );
      if (!signal.aborted) this.#onResult();
      const { error } = this.result;
      const retry = hasCode(error, 'UNAVAILABLE', 'ARCHIVE_UNAVAILABLE', 'TIMEOUT');
      const asked = error instanceof GatewayError ? (error.retryAfter ?? 0) : 0;
      if (retry) this.#wanted ??= request;
      await pause(retry ? Math.max(RETRY_MS, asked) : pauseMs);
    }
    this.#running = false;
  }
}
