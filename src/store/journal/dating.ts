import { type Clock, TOLERANCE_MS } from '../clock/clock.ts';
import { parseEnvelope } from '../codec/envelope.ts';
import type { Interval } from '../events.ts';
import type { Change, Revision } from './revision.ts';

/** A writer's time as the journal believes it, in milliseconds: it is never in the future. */
export function believed(time: string, clock: Clock): number {
  return Math.min(Date.parse(time) || clock.now(), clock.ceiling());
}

/** An expiry or outside edit has no time of its own. It happened no later than now, or than the batch after it. */
export function dateRevisions(revisions: readonly Revision[], clock: Clock): void {
  let latest = clock.now();
  for (const revision of revisions.toReversed()) {
    if (revision.own) latest = believed(revision.time, clock);
    else revision.time = new Date(latest).toISOString();
    revision.clock = latest;
  }
}

/** When changes that nobody saw most likely happened: an expiry as its TTL ran out, and else at the interval's end. */
export function likeliestTime(changes: readonly Change[], { from, to }: Interval): string {
  const ends = changes.map(({ record, previous }) => {
    const { time = '', ttl = NaN } = (!record && previous?.leased && parseEnvelope(previous.bytes)?.annals) || {};
    return Date.parse(time) + ttl * 1000;
  });
  const end = ends.reduce((latest, one) => Math.max(latest, one), -Infinity);
  // A lease that was renewed ran out later than its TTL says.
  return end >= Date.parse(from) && end <= Date.parse(to) ? new Date(end).toISOString() : to;
}

/**
 * Marks as inferred the changes of a dated revision that no batch made and that nobody saw happen, given the time of
 * the last batch before it. If that leaves next to no doubt, they stay as they are.
 */
export function inferTime(revision: Revision, earlier: string | undefined): void {
  const from = Date.parse(earlier ?? '') || 0;
  if (revision.own || revision.changes.length === 0 || revision.clock - from <= TOLERANCE_MS) return;
  const inferred = { from: new Date(from).toISOString(), to: revision.time };
  for (const change of revision.changes) change.inferred = inferred;
  revision.time = likeliestTime(revision.changes, inferred);
  revision.clock = Date.parse(revision.time);
}

/** Whether a clock of the journal is later than it can be now, by more than agreeing clocks differ. */
export function isInFuture(time: number, clock: Clock): boolean {
  return time > clock.ceiling() + 3 * TOLERANCE_MS;
}
