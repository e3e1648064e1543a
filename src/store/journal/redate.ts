import { isInFuture } from './dating.ts';
import { type LogView, untilUnovertaken } from './log.ts';
import { historyOf } from './retention.ts';
import { encodeSegment } from './segment.ts';
import type { Editor } from './trim.ts';

// The journal's clock never goes back. So after a keeper whose clock was ahead, as release 0.1.0 allowed, it stands
// still until the true time has caught up, and every time in between maps to the state before that keeper.

/** Writers' times that differ by less than this show nothing: a write may wait that long before it lands. */
const DISORDER_MS = 60_000;

/** A sealed revision's dates, in milliseconds. */
export interface Dated {
  rev: number;
  /** By its writer's clock, and by the journal's. */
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
 * Finds the clocks that are in the future, from index `future` on, and earlier stretches in which the clock jumped
 * ahead. In those, a few revisions by a fast clock look just like many by slow ones, so the majority is believed.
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
export async function inspectDates({ context, log, signal }: Editor, view: LogView): Promise<Misdated> {
  const { clock } = context;
  await clock.ready();
  const revisions: Dated[] = [];
  for await (const outline of log.each(historyOf(view), (segment) => segment.outline(), signal)) {
    for (const one of outline) revisions.push({ rev: one.rev, time: Date.parse(one.time), clock: one.clock });
  }
  // One machine's word is not enough to call a time the future.
  const future = clock.isConfirmed ? revisions.findIndex((one) => isInFuture(one.clock, clock)) : -1;
  const now = clock.isConfirmed ? clock.now() : Math.max(clock.ceiling(), view.state.clock);
  const { horizon } = view.state;
  const start = horizon.clock > now ? 0 : horizon.clock;
  return findMisdated(revisions, future === -1 ? revisions.length : future, start, now);
}

/** Gives misdated revisions their right clocks, and returns how many there were. It can be cut short at any step. */
export function redate(editor: Editor): Promise<number> {
  const { context, log, fence, signal } = editor;
  return untilUnovertaken(async () => {
    const view = await log.view(signal);
    const mended = await inspectDates(editor, view);
    const revs = [...mended.keys()];
    const segments = historyOf(view).filter(({ after, through }) => revs.some((rev) => rev > after && rev <= through));
    for (const summary of segments) {
      const segment = await log.open(summary, signal);
      const revisions = await segment.revisions();
      for (const revision of revisions) {
        revision.clock = mended.get(revision.rev) ?? revision.clock;
        if (!revision.own && mended.has(revision.rev)) revision.time = new Date(revision.clock).toISOString();
      }
      const add = [await encodeSegment(segment.span, revisions)];
      await log.edit(() => ({ remove: [summary], add }), fence);
    }
    await log.edit((current) => {
      const history = historyOf(current);
      const { horizon } = current.state;
      const latest = history.at(-1)?.lastClock ?? Math.min(horizon.clock, context.clock.now());
      return {
        state: {
          clock: latest,
          horizon: { ...horizon, clock: Math.min(horizon.clock, history[0]?.firstClock ?? latest) },
        },
      };
    }, fence);
    return mended.size;
  });
}
