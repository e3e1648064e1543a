import { AnnalsError } from '../../../errors/index.ts';
import { ATTEMPT_MS, type Etcd } from '../etcd/client.ts';
import { grantLease, renewLease, revokeLease } from '../etcd/leases.ts';
import { checkTtl } from '../limits.ts';

/** etcd raises shorter TTLs to this. */
const SHORTEST_TTL = 2;
const DEFAULT_TTL = 10;
/** Leaving must not hang on an etcd that is gone: the lease runs out by itself. */
export const LEAVE_MS = 1500;

export function sessionTtl(ttl = DEFAULT_TTL): number {
  checkTtl(ttl);
  return Math.max(SHORTEST_TTL, Math.ceil(ttl));
}

/** A lease that one holder renews. The session knows how long the lease is certain to last. */
export class Session {
  readonly lease: string;
  readonly ttl: number;
  readonly #etcd: Etcd;
  readonly #onDoubt: (reason: AnnalsError) => void;
  #timer: NodeJS.Timeout | undefined;
  #certainUntil = 0;
  #ended = false;

  /** `onDoubt` is called as soon as the lease may have run out, which is always before etcd really ends it. */
  static async open(
    etcd: Etcd,
    ttl: number,
    onDoubt: (reason: AnnalsError) => void,
    signal?: AbortSignal,
  ): Promise<Session> {
    const asked = performance.now();
    const session = new Session(etcd, await grantLease(etcd, ttl, { signal }), ttl, onDoubt);
    session.#certainFrom(asked);
    return session;
  }

  private constructor(etcd: Etcd, lease: string, ttl: number, onDoubt: (reason: AnnalsError) => void) {
    this.#etcd = etcd;
    this.lease = lease;
    this.ttl = ttl;
    this.#onDoubt = onDoubt;
  }

  /** Milliseconds between renewals. */
  get interval(): number {
    return Math.min(this.ttl * 250, 10_000);
  }

  /** The lease cannot have run out yet. */
  get isCertain(): boolean {
    return performance.now() < this.#certainUntil;
  }

  /** Tries once to renew the lease. It returns false if the lease has ended. */
  async renew(): Promise<boolean> {
    const asked = performance.now();
    const alive = await renewLease(this.#etcd, this.lease, Math.min(ATTEMPT_MS, Math.max(1000, this.ttl * 333)));
    if (alive) this.#certainFrom(asked);
    return alive;
  }

  /** Stops watching the time, and leaves the lease to run out. */
  abandon(): void {
    this.#ended = true;
    clearTimeout(this.#timer);
  }

  async revoke(): Promise<void> {
    this.abandon();
    await revokeLease(this.#etcd, this.lease, { timeout: LEAVE_MS }).catch(() => {});
  }

  #certainFrom(asked: number): void {
    clearTimeout(this.#timer);
    if (this.#ended) return;
    this.#certainUntil = asked + this.ttl * 950;
    const doubt = (): void =>
      this.#onDoubt(
        new AnnalsError('UNAVAILABLE', `etcd has not confirmed the lease for ${this.ttl} s: it may have run out.`),
      );
    this.#timer = setTimeout(doubt, Math.max(0, Math.min(2 ** 31 - 1, this.#certainUntil - performance.now())));
  }
}
