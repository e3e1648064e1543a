import { AnnalsError } from '../../errors/index.ts';
import type { Clock } from '../clock/clock.ts';
import type { LogView } from './log.ts';
import type { Summary } from './summary.ts';

/** How much history is kept. Whichever limit is passed first applies. */
export interface Retention {
  /** Seconds. */
  maxAge: number;
  /** Bytes as stored, compressed. The base, which holds only current records, does not count. */
  maxBytes: number;
}

/** The note that holds it. */
export const RETENTION = 'retention';

/** The limits that nobody has set. By default etcd has a quota of 2 GiB, and the journal gets an eighth of it. */
export function defaultRetention(quota: number): Retention {
  return { maxAge: 7 * 86_400, maxBytes: Math.min(256 * 2 ** 20, Math.floor(quota / 8)) };
}

export function checkRetention(retention: Partial<Retention>): void {
  for (const [name, value] of Object.entries(retention)) {
    if (!['maxAge', 'maxBytes'].includes(name) || !(Number.isFinite(value) && value > 0)) {
      throw new AnnalsError(
        'INVALID',
        `Retention takes maxAge and maxBytes, each above 0, not ${name}: ${String(value)}.`,
      );
    }
  }
}

/** Bytes that these segments take in etcd, with their index and the large values that they refer to. */
export function storedBytes(segments: readonly Summary[]): number {
  const chunks = new Map(segments.flatMap((segment) => Object.entries(segment.chunks)));
  return [...segments.map(({ bytes, terms }) => bytes + terms.length), ...chunks.values()].reduce(
    (sum, bytes) => sum + bytes,
    0,
  );
}

export function historyOf({ segments, state }: LogView): readonly Summary[] {
  return segments.filter(({ through }) => through > state.horizon.rev);
}

/** The seconds from the oldest point of history, if there is any, until now. */
export function spanOf(oldest: number | undefined, clock: Clock): number {
  return oldest ? Math.max(0, Math.floor((clock.now() - oldest) / 1000)) : 0;
}

/** The revision to trim through in order to keep at most `bytes`. */
export function cutForBytes(view: LogView, bytes: number): number {
  const counted = new Set<string>();
  let total = 0;
  for (const segment of historyOf(view).toReversed()) {
    total += segment.bytes + segment.terms.length;
    for (const [id, size] of Object.entries(segment.chunks)) if (counted.size < counted.add(id).size) total += size;
    if (total > bytes) return segment.through;
  }
  return 0;
}
