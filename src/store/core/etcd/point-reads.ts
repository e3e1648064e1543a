import { isFault } from './errors.ts';
import type { Get, Kv, TxnReply } from './types.ts';

const GETS_PER_REQUEST = 128;
const REQUESTS_IN_FLIGHT = 3;

export interface KeyRead {
  kv: Kv | undefined;
  /** The store's revision when it was read. */
  rev: number;
}

interface Waiting {
  op: Get;
  resolve: (point: KeyRead) => void;
  reject: (error: unknown) => void;
}

/** Coalesces concurrent gets. A get only joins a request that is not yet sent, so it stays linearizable. */
export class PointReads {
  readonly #read: (ops: readonly Get[]) => Promise<TxnReply>;
  readonly #waiting: Waiting[] = [];
  #inFlight = 0;

  constructor(read: (ops: readonly Get[]) => Promise<TxnReply>) {
    this.#read = read;
  }

  get(op: Get): Promise<KeyRead> {
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ op, resolve, reject }) === 1) process.nextTick(() => this.#flush());
    });
  }

  #flush(): void {
    while (this.#waiting.length > 0 && this.#inFlight < REQUESTS_IN_FLIGHT) {
      this.#inFlight++;
      void this.#send(this.#waiting.splice(0, GETS_PER_REQUEST)).finally(() => {
        this.#inFlight--;
        this.#flush();
      });
    }
  }

  async #send(group: Waiting[]): Promise<void> {
    try {
      const { rev, results } = await this.#read(group.map(({ op }) => op));
      group.forEach(({ resolve }, index) => resolve({ kv: results[index]!.kvs[0], rev }));
    } catch (error) {
      if (group.length > 1 && isFault(error, 'compacted', 'future')) {
        // One get of a revision that etcd lacks fails the whole request, so the group is halved until it is found.
        await Promise.all([this.#send(group.splice(0, group.length >> 1)), this.#send(group)]);
        return;
      }
      // The gets still queued have waited through the same outage, and each would wait a whole timeout more.
      const queued = isFault(error, 'unsent', 'uncertain') ? this.#waiting.splice(0) : [];
      for (const { reject } of [...group, ...queued]) reject(error);
    }
  }
}
