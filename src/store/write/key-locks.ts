import { abortable, pause } from '../abort.ts';

/** Makes the calls that touch a key run one after another, in the order in which they were made. */
export class KeyLocks {
  readonly #last = new Map<string, Promise<void>>();

  async run<T>(keys: readonly string[], signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    let release!: () => void;
    const done = new Promise<void>((resolve) => (release = resolve));
    const earlier: Promise<void>[] = [];
    for (const key of keys) {
      const last = this.#last.get(key);
      if (last) earlier.push(last);
      this.#last.set(key, done);
    }
    const unlock = (): void => {
      for (const key of keys) if (this.#last.get(key) === done) this.#last.delete(key);
      release();
    };
    if (earlier.length > 0) {
      const turn = Promise.all(earlier);
      await abortable(turn, signal).catch((error: unknown) => {
        // Those behind us must still wait for those before us.
        void turn.then(unlock);
        throw error;
      });
    }
    try {
      return await work();
    } finally {
      unlock();
    }
  }

  /** As {@link run}, but after `ms` the next call may start even if `work` has not finished. */
  inTurn<T>(keys: readonly string[], ms: number, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const finished = new AbortController();
      const turn = (): Promise<void> => {
        void work()
          .then(resolve, reject)
          .finally(() => finished.abort());
        return pause(ms, finished.signal);
      };
      this.run(keys, signal, turn).catch(reject);
    });
  }

  /** Resolves once every call made so far has finished. */
  async drained(): Promise<void> {
    await Promise.all(this.#last.values());
  }
}
