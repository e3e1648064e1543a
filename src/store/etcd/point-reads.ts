import type { Etcd } from './client.ts';
import { isFault } from './errors.ts';
import type { Get, Kv } from './types.ts';

const GETS_PER_REQUEST = 128;
const REQUESTS_IN_FLIGHT = 3;

export interface Point {
  kv: Kv | undefined;
  /** The store's revision when it was read. */
  rev: number;
}

interface Waiting {
  op: Get;
  resolve: (point: Point) => void;
  reject: (error: unknown) => void;
}

/** Coalesces concurrent gets. A get only joins a request that is not yet sent, so it stays linearizable. */
export class PointReads {
  readonly #etcd: Etcd;
  readonly #waiting: Waiting[] = [];
  #inFlight = 0;

  constructor(etcd: Etcd) {
    this.#etcd = etcd;
  }

  get(op: Get): Promise<Point> {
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
      const { rev, results } = await this.#etcd.read(group.map(({ op }) => op));
      group.forEach(({ resolve }, index) => resolve({ kv: results[index]!.kvs[0], rev }));
    } catch (error) {
      if (group.length > 1 && isFault(error, 'compacted', 'future')) {
        // One get of a revision that etcd does not have fails them all: find it by halves.
        await Promise.all([this.#send(group.splice(0, group.length >> 1)), this.#send(group)]);
        return;
      }
      // Those still queued have waited on the same outage, and would each wait a whole deadline more.
      const queued = isFault(error, 'unsent', 'uncertain') ? this.#waiting.splice(0) : [];
      for (const { reject } of [...group, ...queued]) reject(error);
    }
  }
}
