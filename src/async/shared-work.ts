import { abortable } from './abort.ts';

/** Once the work has called `shut`, no more callers join it. Later callers start a new run. */
type Work<T> = (signal: AbortSignal, shut: () => void) => Promise<T>;

interface Run<T> {
  result: Promise<T>;
  callers: number;
  stop: AbortController;
}

/** Does work once for all who ask for it under the same key while it runs. It is aborted when the last of them leaves. */
export class SharedWork<T> {
  readonly #runs = new Map<string, Run<T>>();

  /** Joins the run under `key`, or else starts `work`. `signal` ends only this caller's wait. */
  async join(key: string, signal: AbortSignal | undefined, work: Work<T>): Promise<T> {
    signal?.throwIfAborted();
    const run = this.#runs.get(key) ?? this.#start(key, work);
    run.callers++;
    try {
      return await abortable(run.result, signal);
    } finally {
      if (--run.callers === 0 && signal?.aborted) {
        this.#shut(key, run);
        run.stop.abort(signal.reason);
      }
    }
  }

  #start(key: string, work: Work<T>): Run<T> {
    const run = { callers: 0, stop: new AbortController() } as Run<T>;
    const shut = (): void => this.#shut(key, run);
    this.#runs.set(key, run);
    run.result = work(run.stop.signal, shut).finally(shut);
    return run;
  }

  #shut(key: string, run: Run<T>): void {
    if (this.#runs.get(key) === run) this.#runs.delete(key);
  }
}
