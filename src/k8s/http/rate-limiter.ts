import { sleep } from '../../async/index.ts';
import { AnnalsError } from '../../errors/index.ts';

/** A token bucket. Callers are served in order of arrival. */
export class RateLimiter {
  readonly #perMs: number;
  readonly #burst: number;
  #tokens: number;
  #filledAt = performance.now();

  constructor(qps: number, burst = Math.max(1, 2 * qps)) {
    if (!(qps > 0 && burst >= 1)) {
      throw new AnnalsError('INVALID', `qps must be above 0 and burst at least 1, not ${qps} and ${burst}.`);
    }
    this.#perMs = qps / 1000;
    this.#burst = burst;
    this.#tokens = burst;
  }

  /** Waits for a turn. A caller that gives up hands its turn back. */
  async take(signal: AbortSignal): Promise<void> {
    if (this.#perMs === Infinity) return;
    const now = performance.now();
    this.#tokens = Math.min(this.#burst, this.#tokens + (now - this.#filledAt) * this.#perMs) - 1;
    this.#filledAt = now;
    if (this.#tokens >= 0) return;
    try {
      await sleep(-this.#tokens / this.#perMs, signal);
    } catch (error) {
      this.#tokens += 1;
      throw error;
    }
  }
}
