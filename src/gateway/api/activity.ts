import * as z from 'zod';
import { hasCode } from '../../errors/index.ts';
import type { Event, Gap, Registry } from '../../store/index.ts';
import { againIfTrimmed } from '../../store/internal.ts';
import type { PermittedRead } from '../access/selection.ts';
import { invalid } from '../problem.ts';
import { answer, operation } from './operation.ts';
import { selecting, time, whole } from './parameters.ts';
import { ReleaseMarks } from './releases.ts';

const MOST_BUCKETS = 2000;
/** Counting reads every change, so it stops after this many milliseconds. */
const COUNTING_MS = 3000;

type Counts = Record<Event['type'], number>;

/** The last revision before `since`. Undefined if the history that can be read begins later, which is no error here. */
async function startOf(registry: Registry, since: Date, signal: AbortSignal): Promise<number | undefined> {
  try {
    return (await registry.resolve({ at: new Date(since.getTime() - 1), signal })).rev;
  } catch (error) {
    if (hasCode(error, 'HISTORY_GONE', 'ARCHIVE_UNAVAILABLE')) return undefined;
    throw error;
  }
}

/** The activity as JSON. `step` is in milliseconds. */
async function count(
  registry: Registry,
  { selection, presenter }: PermittedRead,
  { since, until, step, signal }: { since: Date; until: Date | undefined; step: number; signal: AbortSignal },
): Promise<Buffer<ArrayBuffer>> {
  const buckets = new Map<number, Counts>();
  const gaps: Gap[] = [];
  let countedFrom: string | undefined;
  let archiveUnavailable: true | undefined;
  let reached = (until ?? new Date()).toISOString();
  const deadline = performance.now() + COUNTING_MS;

  // Read the newest changes first, so that the deadline drops only the oldest.
  const options = { reverse: true, since: await startOf(registry, since, signal), until, signal };
  const releases = new ReleaseMarks(registry, presenter, options);
  try {
    for await (const stored of registry.history(selection, options)) {
      const event = presenter.event(stored);
      if (event?.type === 'gap') {
        const { paths, from, to, reason, trimmed } = event;
        if (to === undefined || new Date(to) >= since) gaps.unshift({ paths, from, to, reason, trimmed });
      } else if (event) {
        // A writer's clock may be wrong, so the change's time is clamped to the requested interval.
        const at = Math.max(since.getTime(), Math.min(Date.parse(event.time), until?.getTime() ?? Date.now()));
        if (performance.now() > deadline) {
          countedFrom = event.time;
          break;
        }
        reached = event.time;
        const start = Math.floor(at / step) * step;
        const counts = buckets.get(start) ?? { create: 0, update: 0, delete: 0 };
        counts[event.type === 'invalid' || event.cause === 'move' ? 'update' : event.type] += 1;
        buckets.set(start, counts);
        if (event.type !== 'invalid' && event.release) await releases.add(event.release, event);
      }
    }
  } catch (error) {
    // The counts of the history that etcd holds are still true, and the answer says where they end.
    if (!hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
    [countedFrom, archiveUnavailable] = [reached, true];
  }
  return Buffer.from(
    JSON.stringify({
      buckets: [...buckets].sort(([a], [b]) => a - b).map(([start, counts]) => ({ time: new Date(start), ...counts })),
      gaps,
      releases: releases.marks,
      countedFrom,
      archiveUnavailable,
    }),
  );
}

/** `GET /v1/activity/PATH` */
export const getActivity = operation({
  id: 'activity',
  method: 'GET',
  route: 'activity',
  takes: 'selection',
  summary: 'Count changes over time, with the gaps and releases among them.',
  query: z.strictObject({
    ...selecting,
    since: time.describe('A time, or a duration ago.'),
    until: time.optional().describe('The same. Default: now.'),
    step: whole(1, 366 * 86_400)
      .default(60)
      .describe('The seconds in a bucket.'),
  }),
  returns: 'Activity',
  async handle(call) {
    const { since, until } = call.query;
    const step = call.query.step * 1000;
    if ((until?.getTime() ?? Date.now()) - since.getTime() > step * MOST_BUCKETS) {
      throw invalid('step', `This makes more than ${MOST_BUCKETS} buckets. Raise it, or move since.`);
    }
    return answer('activity', call, (read, signal) =>
      againIfTrimmed(() => count(call.cluster.registry, read, { since, until, step, signal }), signal),
    );
  },
});
