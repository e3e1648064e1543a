import type { Interval } from '../../../events/index.ts';
import { type Clock, TOLERANCE_MS } from '../../core/clock/clock.ts';
import { parseEnvelope } from '../../core/codec/envelope.ts';
import type { RecordChange, Revision } from '../format/revision.ts';

/** A writer's time as the journal believes it, in milliseconds: it is never in the future. */
export function believedTime(time: string, clock: Clock): number {
  return Math.min(Date.parse(time) || clock.now(), clock.ceiling());
}

/**
 * Dates the revisions. An expiry or an outside edit has no time of its own: it happened no later than now, and no later
 * than the batch after it. `nextTime` is the earliest time that a batch after all these revisions can have.
 */
export function dateRevisions(revisions: readonly Revision[], clock: Clock, nextTime?: string): void {
  let latest = nextTime === undefined ? clock.now() : believedTime(nextTime, clock);
  for (const revision of revisions.toReversed()) {
    if (revision.own) latest = believedTime(revision.time, clock);
    else revision.time = new Date(latest).toISOString();
    revision.clock = latest;
  }
}

/** The likeliest time of changes that nobody saw: when an expired record's TTL ran out, or else the interval's end. */
export function likeliestTime(changes: readonly RecordChange[], { from, to }: Interval): string {
  const ends = changes.map(({ record, previous }) => {
    const { time = '', ttl = NaN } = (!record && previous?.leased && parseEnvelope(previous.bytes)?.annals) || {};
    return Date.parse(time) + ttl * 1000;
  });
  const end = ends.reduce((latest, one) => Math.max(latest, one), -Infinity);
  // A lease that was renewed ran out later than its TTL says.
  return end >= Date.parse(from) && end <= Date.parse(to) ? new Date(end).toISOString() : to;
}

/**
 * Marks a revision's changes as inferred, if no batch made them and nobody saw them happen. `earlier` is the time of
 * the last batch before. If that was only a moment earlier, the time is not in doubt, and nothing is marked.
 */
export function inferTime(revision: Revision, earlier: string | undefined): void {
  const from = Date.parse(earlier ?? '') || 0;
  if (revision.own || revision.changes.length === 0 || revision.clock - from <= TOLERANCE_MS) return;
  const inferred = { from: new Date(from).toISOString(), to: revision.time };
  for (const change of revision.changes) change.inferred = inferred;
  revision.time = likeliestTime(revision.changes, inferred);
  revision.clock = Date.parse(revision.time);
}

/** Whether a time in the journal lies in the future, by more than agreeing clocks can differ. */
export function isInFuture(time: number, clock: Clock): boolean {
  return time > clock.ceiling() + 3 * TOLERANCE_MS;
}
