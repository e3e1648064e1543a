import { AnnalsError } from '../../errors/index.ts';

/** What the registry accepts. Past any of these a call fails at once with `TOO_LARGE`. */
export const limits = {
  /** Bytes of one value's JSON. */
  valueBytes: 3 * 2 ** 20,
  /** Levels of objects and arrays in a value. */
  depth: 128,
  /** Characters of an actor or a reason. */
  textLength: 1024,
  /** Keys that one transaction reads or writes. */
  transactionKeys: 120,
  /** Bytes of JSON that one transaction writes. */
  transactionBytes: 16 * 2 ** 20,
  /** Seconds of a TTL. */
  ttl: 10 * 365 * 86_400,
} as const;

export function checkTtl(ttl: number | undefined): void {
  if (ttl === undefined) return;
  if (!(typeof ttl === 'number' && ttl > 0)) {
    throw new AnnalsError('INVALID', `ttl must be a number of seconds above 0, not ${String(ttl)}.`);
  }
  if (ttl > limits.ttl) throw new AnnalsError('TOO_LARGE', `ttl may be at most ${limits.ttl} seconds.`);
}
