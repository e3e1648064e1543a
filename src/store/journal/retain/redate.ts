import { isInFuture } from '../read/dating.ts';
import { type JournalView, retryIfJournalChanges } from '../read/journal-store.ts';
import type { EditOptions } from '../seal/editor.ts';
import type { JournalParts } from '../seal/parts.ts';

// The journal's clock never goes back. So after a keeper whose clock was ahead, as release 0.1.0 allowed, it stands
// still until the true time has caught up, and every time in between maps to the state before that keeper.

type Needs = Pick<JournalParts, 'clock' | 'journalStore' | 'editor'>;

/** Writers' times may be out of order by this much without a wrong clock, since a write can wait that long. */
const DISORDER_MS = 60_000;

/** A sealed revision's dates, in milliseconds. */
export interface Dated {
  rev: number;
  /** `time` is by the writer's clock, and `clock` by the journal's. */
  time: number;
  clock: number;
}

/** Revisions whose clocks are too late, with the right clock for each. */
export type Misdated = ReadonlyMap<number, number>;

/** For each revision, the earliest time among it and the later ones, leaving out those before `floor`. */
function earliestFrom(revisions: readonly Dated[], floor: number, now: number): number[] {
  let earliest = now;
  return revisions
    .toReversed()
    .map(({ time }) => (earliest = time >= floor ? Math.min(earliest, time) : earliest))
    .reverse();
}

/**
 * Finds the revisions that are dated too late: those from index `future` on, and earlier runs in which the clock jumped
 * ahead. A few revisions from a fast clock look just like many from slow clocks, so the majority is believed.
 */
export function findMisdated(revisions: readonly Dated[], future: number, start: number, now: number): Misdated {
  const mended = new Map<number, number>();
  const mend = (from: number, to: number): void => {
    const [floor, stretch] = [Math.min(revisions[from - 1]?.clock ?? start, now), revisions.slice(from, to)];
    const earliest = earliestFrom(stretch, floor, Math.min(revisions[to]?.clock ?? now, now));
    for (const [index, { rev }] of stretch.entries()) mended.set(rev, Math.max(floor, earliest[index]!));
  };
  const earliest = earliestFrom(revisions, -Infinity, now);
  const isLate = (index: number, field: 'time' | 'clock'): boolean =>
    revisions[index]![field] > earliest[index]! + DISORDER_MS;
  for (let from = 0, to = 0; from < revisions.length; from = Math.max(to, from + 1)) {
    let lead = 0;
    for (to = from; to < revisions.length && isLate(to, 'clock'); to++) lead += isLate(to, 'time') ? -1 : 1;
    if (lead <= 0) continue;
    mend(from, to);
    if (to > future) future = to;
  }
  mend(future, revisions.length);
  return mended;
}

/** Reads the dates of all sealed history, and finds those that are wrong. */
export async function inspectDates(
  { clock, journalStore }: Needs,
  view: JournalView,
  signal?: AbortSignal,
): Promise<Misdated> {
  await clock.ready();
  const revisions: Dated[] = [];
  for await (const outline of journalStore.read(view, { after: view.state.horizon.rev, signal }, (segment) =>
    segment.outline(),
  )) {
    for (const one of outline) revisions.push({ rev: one.rev, time: Date.parse(one.time), clock: one.clock });
  }
  // A time counts as the future only if two machines' clocks agree on the present.
  const future = clock.isConfirmed ? revisions.findIndex((one) => isInFuture(one.clock, clock)) : -1;
  const now = clock.isConfirmed ? clock.now() : Math.max(clock.ceiling(), view.state.clock);
  const { horizon } = view.state;
  const start = horizon.clock > now ? 0 : horizon.clock;
  return findMisdated(revisions, future === -1 ? revisions.length : future, start, now);
}

/** Gives misdated revisions their right clocks, and returns how many there were. It can be cut short at any step. */
export function redate(parts: Needs, { fence, signal }: EditOptions): Promise<number> {
  const { journalStore, editor, clock } = parts;
  return retryIfJournalChanges(async () => {
    const view = await journalStore.view(signal);
    const mended = await inspectDates(parts, view, signal);
    const revs = [...mended.keys()];
    for (const summary of view.index.find({ after: view.state.horizon.rev })) {
      if (!revs.some((rev) => rev > summary.after && rev <= summary.through)) continue;
      const revisions = await (await journalStore.open(summary, signal)).revisions();
      for (const revision of revisions) {
        revision.clock = mended.get(revision.rev) ?? revision.clock;
        if (!revision.own && mended.has(revision.rev)) revision.time = new Date(revision.clock).toISOString();
      }
      await editor.rewrite(summary, revisions, fence);
    }
    await editor.edit(({ index, state: { horizon } }) => {
      const oldest = index.firstAfter(horizon.rev);
      const latest = oldest ? index.lastThrough(Infinity)!.lastClock : Math.min(horizon.clock, clock.now());
      const horizonClock = Math.min(horizon.clock, oldest?.firstClock ?? latest);
      return { state: { clock: latest, horizon: { ...horizon, clock: horizonClock } } };
    }, fence);
    return mended.size;
  });
}
