import type { Revision } from './revision.ts';

// History is filed by the journal's clock, but a change shows its writer's time, which may be days away from that clock.
// Segments and the archive's files therefore note the bounds of those times too.

/** A time that is at most this much later than the journal's clock does not count as {@link TimeBounds.ahead}. */
export const AHEAD_MS = 3_600_000;

/** The bounds of some changes' times, in milliseconds since 1970. */
export interface TimeBounds {
  earliest: number;
  latest: number;
  /** The latest of the times that are far ahead of the journal's clock, or 0 if none is. */
  ahead: number;
}

/** The bounds of no changes at all. */
export function noTimes(): TimeBounds {
  return { earliest: Number.MAX_SAFE_INTEGER, latest: 0, ahead: 0 };
}

/** Widens the bounds so that they hold a time. `clock` is the journal's clock at that change. */
export function addTime(bounds: TimeBounds, time: number, clock: number): void {
  bounds.earliest = Math.min(bounds.earliest, Math.floor(time));
  bounds.latest = Math.max(bounds.latest, Math.ceil(time));
  if (time > clock + AHEAD_MS) bounds.ahead = Math.max(bounds.ahead, Math.ceil(time));
}

/** The bounds of these revisions' changes. */
export function timesOf(revisions: readonly Revision[]): TimeBounds {
  const bounds = noTimes();
  for (const { time, clock, changes } of revisions) {
    if (changes.length > 0) addTime(bounds, Date.parse(time) || clock, clock);
  }
  return bounds;
}

/** The bounds of several parts together. Undefined if those of any part are not known. */
export function joinTimes(parts: readonly { times?: TimeBounds | undefined }[]): TimeBounds | undefined {
  const bounds = noTimes();
  for (const { times } of parts) {
    if (!times) return undefined;
    bounds.earliest = Math.min(bounds.earliest, times.earliest);
    bounds.latest = Math.max(bounds.latest, times.latest);
    bounds.ahead = Math.max(bounds.ahead, times.ahead);
  }
  return bounds;
}
