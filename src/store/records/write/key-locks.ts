import { abortable, deferred, type Deferred, pause } from '../../../async/index.ts';

/** One call's hold on its keys. Most are never waited for, so the promise of its end is made only on demand. */
interface Hold {
  keys: readonly string[];
  end: Deferred<void> | undefined;
}

function endOf(hold: Hold): Promise<void> {
  return (hold.end ??= deferred()).promise;
}

/** Makes the calls that touch a key run one after another, in the order in which they were made. */
export class KeyLocks {
  readonly #last = new Map<string, Hold>();

  async run<T>(keys: readonly string[], signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    const hold: Hold = { keys, end: undefined };
    let earlier: Promise<void>[] | undefined;
    for (const key of keys) {
      const last = this.#last.get(key);
      if (last) (earlier ??= []).push(endOf(last));
      this.#last.set(key, hold);
    }
    if (earlier) await this.#wait(hold, Promise.all(earlier), signal);
    try {
      return await work();
    } finally {
      this.#release(hold);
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
    await Promise.all(Array.from(this.#last.values(), endOf));
  }

  #wait(hold: Hold, turn: Promise<unknown>, signal: AbortSignal | undefined): Promise<unknown> {
    return abortable(turn, signal).catch((error: unknown) => {
      // The calls behind this one must still wait for the calls before it.
      void turn.then(() => this.#release(hold));
      throw error;
    });
  }

  #release(hold: Hold): void {
    for (const key of hold.keys) if (this.#last.get(key) === hold) this.#last.delete(key);
    hold.end?.resolve();
  }
}
