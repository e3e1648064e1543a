import { AnnalsError } from '../../errors/index.ts';
import type { Etcd } from '../etcd/client.ts';
import { grantLease, renewLease } from '../etcd/leases.ts';
import type { Check, Op } from '../etcd/types.ts';

const [MOST_OPS, MOST_BYTES] = [120, 1_000_000];
/** Seconds. Long enough for an import to renew it between two of its writes. */
const SHORTEST_LEASE = 10;
const RENEW_MS = 5000;

/** Writes keys straight into etcd, in batches, for as long as the import's claim holds. */
export class Loader {
  readonly #etcd: Etcd;
  readonly #claim: Check;
  /** By key, as a transaction may name each only once. */
  readonly #waiting = new Map<string, Op>();
  #bytes = 0;
  /** By their seconds. */
  readonly #leases = new Map<number, { id: string; renewed: number }>();

  constructor(etcd: Etcd, claim: Check) {
    this.#etcd = etcd;
    this.#claim = claim;
  }

  async put(key: string, value: Buffer, ttl?: number): Promise<void> {
    const lease = ttl === undefined ? undefined : await this.#leaseFor(ttl);
    await this.#add(key, { put: key, value, lease }, key.length + value.length);
  }

  delete(key: string): Promise<void> {
    return this.#add(key, { delete: key }, key.length);
  }

  /** Also renews the leases, since the journal would not learn of a record that expired before the import's end. */
  async flush(): Promise<void> {
    const success = [...this.#waiting.values()];
    this.#waiting.clear();
    this.#bytes = 0;
    for (const [seconds, lease] of this.#leases) {
      if (performance.now() - lease.renewed < (seconds * 1000) / 4) continue;
      lease.renewed = performance.now();
      if (await renewLease(this.#etcd, lease.id, RENEW_MS)) continue;
      throw new AnnalsError('TIMEOUT', 'The import stalled for so long that records have expired. Run it again.');
    }
    if (!(await this.#etcd.txn({ checks: [this.#claim], success })).succeeded) throw takenOver();
  }

  async #add(key: string, op: Op, bytes: number): Promise<void> {
    if (this.#waiting.size === MOST_OPS || this.#bytes + bytes > MOST_BYTES) await this.flush();
    this.#waiting.set(key, op);
    this.#bytes += bytes;
  }

  /** TTLs are rounded up by at most a twentieth, so that few leases serve all. */
  async #leaseFor(ttl: number): Promise<string> {
    const step = 2 ** Math.max(0, Math.floor(Math.log2(ttl / 20)));
    const seconds = Math.max(SHORTEST_LEASE, Math.ceil(ttl / step) * step);
    if (!this.#leases.has(seconds)) {
      this.#leases.set(seconds, { renewed: performance.now(), id: await grantLease(this.#etcd, seconds) });
    }
    return this.#leases.get(seconds)!.id;
  }
}

export function takenOver(): AnnalsError {
  return new AnnalsError('CONFLICT', 'Another import into this prefix has taken over. Let that one finish.');
}
