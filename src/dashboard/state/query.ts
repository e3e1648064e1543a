import { useEffect, useMemo, useReducer } from 'preact/hooks';
import { pause } from '../../async/index.ts';
import { GatewayError, hasCode } from '../../client/index.ts';

const RETRY_MS = 2000;

/** The outcome of a read. Both fields are absent while loading. After a failure, `data` is the last success. */
export interface Query<T> {
  data?: T;
  error?: Error;
}

type Load<T> = (signal: AbortSignal, previous: T | undefined) => Promise<T>;

interface Triggers {
  /** Values that say what is being read. When one changes, the data is discarded. */
  subject: readonly unknown[];
  /** When one of these changes, the data is kept and read again. Reads never overlap, and the latest request wins. */
  refresh?: readonly unknown[];
  /** The least time between two reads. */
  pauseMs?: number;
}

/** Reads with `load`, and keeps trying while the gateway or the archive is unavailable. */
export function useQuery<T>(load: Load<T>, { subject, refresh = [], pauseMs = 0 }: Triggers): Query<T> {
  const [, render] = useReducer<number, void>((count) => count + 1, 0);
  const reader = useMemo(() => new Reader<T>(() => render()), subject);
  useEffect(() => () => reader.stop(), [reader]);
  useEffect(() => reader.request(load, pauseMs), [reader, ...refresh]);
  return reader.result;
}

class Reader<T> {
  result: Query<T> = {};
  readonly #stopped = new AbortController();
  readonly #onResult: () => void;
  #wanted: Load<T> | undefined;
  #running = false;

  constructor(onResult: () => void) {
    this.#onResult = onResult;
  }

  request(load: Load<T>, pauseMs: number): void {
    this.#wanted = load;
    if (!this.#running) void this.#run(pauseMs);
  }

  stop(): void {
    this.#stopped.abort();
  }

  async #run(pauseMs: number): Promise<void> {
    const { signal } = this.#stopped;
    this.#running = true;
    for (let load = this.#wanted; load && !signal.aborted; load = this.#wanted) {
      this.#wanted = undefined;
      const { data } = this.result;
      this.result = await load(signal, data).then(
        (fresh) => ({ data: fresh }),
        (failure: Error) => ({ data, error: failure }),
      );
      if (!signal.aborted) this.#onResult();
      const { error } = this.result;
      const retry = hasCode(error, 'UNAVAILABLE', 'ARCHIVE_UNAVAILABLE', 'TIMEOUT');
      const asked = error instanceof GatewayError ? (error.retryAfter ?? 0) : 0;
      if (retry) this.#wanted ??= load;
      await pause(retry ? Math.max(RETRY_MS, asked) : pauseMs);
    }
    this.#running = false;
  }
}
