import type { Etcd } from '../../core/etcd/client.ts';
import { grantLease } from '../../core/etcd/leases.ts';

/** Covers the time between choosing a lease and committing under it. */
const MARGIN_SECONDS = 0.25;
const MOST_REMEMBERED = 512;

interface SharedLease {
  /** The lease cannot expire before this time, in seconds by `performance.now()`. */
  expires: number;
  id: Promise<string>;
}

/** How much longer than its TTL a record may live, so that it can share a lease. */
function slackFor(ttl: number): number {
  return Math.max(1, Math.ceil(ttl / 20));
}

/**
 * Leases for records with a `ttl`. Each has some slack, serves all records that expire within it, and is not renewed.
 */
export class SharedLeases {
  readonly #etcd: Etcd;
  #leases: SharedLease[] = [];

  constructor(etcd: Etcd) {
    this.#etcd = etcd;
  }

  /** For each TTL, a lease that lasts at least as long from now. */
  async for(ttls: Iterable<number>): Promise<Map<number, string>> {
    return new Map(await Promise.all(Array.from(ttls, async (ttl) => [ttl, await this.#find(ttl)] as const)));
  }

  /** Forgets all leases. Call this when one turns out to be gone, because it was revoked or etcd was restored. */
  forget(): void {
    this.#leases = [];
  }

  #find(ttl: number): Promise<string> {
    const now = performance.now() / 1000;
    const seconds = Math.ceil(ttl) + slackFor(ttl);
    const fitting = this.#leases.findLast(
      ({ expires }) => expires >= now + ttl + MARGIN_SECONDS && expires <= now + seconds,
    );
    if (fitting) return fitting.id;
    const lease = { expires: now + seconds, id: grantLease(this.#etcd, seconds) };
    lease.id.catch(() => (this.#leases = this.#leases.filter((other) => other !== lease)));
    this.#leases = [...this.#leases.filter(({ expires }) => expires > now).slice(-MOST_REMEMBERED), lease];
    return lease.id;
  }
}
