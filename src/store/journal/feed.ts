import { parseOwn } from '../catalog/format.ts';
import type { Context } from '../context.ts';
import type { Position } from '../cursor.ts';
import { timelineEnded } from '../errors.ts';
import { compacted, isFault } from '../etcd/errors.ts';
import type { Kv, Range } from '../etcd/types.ts';
import { type Delivery, type KvRevision, WatchStream } from '../etcd/watch-stream.ts';
import { dateRevisions, inferTime } from './dating.ts';
import { batchOf } from './log.ts';
import { type Change, type Head, progress, type Revision } from './revision.ts';

/** A gap was recorded. Only the journal has it in order with a narrow range's changes. */
export class GapAhead extends Error {}

export interface Fed {
  /** Empty when `patience` ran out. */
  revisions: Revision[];
  /** The keeper was asked to seal. */
  flush: boolean;
}

/** What one watch knows of time. */
interface Progress {
  /** Later revisions are seen as they happen. */
  liveAfter: number;
  lastBatchTime: string | undefined;
}

export interface FeedOptions {
  /** Only this part of the records. The feed then stops with {@link GapAhead} at any gap. */
  range?: Range;
  /** Milliseconds after which it yields even if nothing came. */
  patience?: number;
  signal?: AbortSignal | undefined;
  /** Called when the watch is open and the timeline is verified. */
  onStart?: () => void;
}

/**
 * Everything after `from`, from etcd's own history and then live, with no hole. It does not reconnect, and fails as
 * `compacted` when etcd no longer has all of it.
 */
export async function* feed(context: Context, from: Position, options: FeedOptions): AsyncGenerator<Fed, never> {
  const { etcd, layout } = context;
  const { range, patience, signal } = options;
  let position = from;
  for (;;) {
    // Starting one revision early turns a delete at the compaction revision, which etcd 3.4 omits, into an error.
    const request = { range: range ?? layout.journalled, from: position.rev, bell: range && layout.gap, signal };
    const stream = await WatchStream.open(etcd, request);
    try {
      // Checked after the watch is open, so that no restore can come between the two.
      const seen = await checkStart(context, position, options).catch(async (error: unknown) => {
        // The watch is about to fail too, and unlike a read it says how far etcd is compacted.
        if (isFault(error, 'compacted')) await stream.next(1000);
        throw error;
      });
      options.onStart?.();
      for (let behind = false; !behind;) {
        const delivery = await stream.next(patience);
        const fed = await digest(context, position, seen, delivery, options);
        position = fed.revisions.at(-1) ?? position;
        behind = delivery.behind;
        yield fed;
      }
    } finally {
      stream.close();
    }
  }
}

async function checkStart(
  { etcd, layout }: Context,
  position: Position,
  { range, signal }: FeedOptions,
): Promise<Progress> {
  const gets = [
    { get: layout.head, rev: position.rev },
    { get: layout.gap, keysOnly: true },
  ];
  const { rev, results } = await etcd.read(gets, { signal }).catch((error: unknown) => {
    throw isFault(error, 'future') ? timelineEnded(position.rev) : error;
  });
  if (batchOf(results[0]!.kvs[0]) !== position.batch) throw timelineEnded(position.rev);
  if (range && (results[1]!.kvs[0]?.rev ?? 0) > position.rev) throw new GapAhead();
  const [head] = results[0]!.kvs;
  return { liveAfter: rev, lastBatchTime: head && parseOwn<Head>(head).time };
}

async function digest(
  context: Context,
  from: Position,
  seen: Progress,
  delivery: Delivery,
  { range }: FeedOptions,
): Promise<Fed> {
  const { layout, clock } = context;
  const fresh = delivery.revisions.filter(({ rev }) => rev > from.rev);
  if (delivery.through > (fresh.at(-1) ?? from).rev) fresh.push({ rev: delivery.through, events: [] });
  const written = ({ events }: KvRevision, key: string): Kv | undefined =>
    events.findLast(({ kv, deleted }) => kv.key === key && !deleted)?.kv;
  const heads = range
    ? await readHeads(context, from, fresh, delivery.rang)
    : fresh.map((raw) => written(raw, layout.head));

  let { batch } = from;
  const batchTimes: (string | undefined)[] = [];
  const revisions = fresh.map((raw, index): Revision => {
    const head = heads[index] && parseOwn<Head>(heads[index]);
    batchTimes.push((seen.lastBatchTime = head?.time ?? seen.lastBatchTime));
    batch = head?.batch ?? batch;
    const own = heads[index]?.rev === raw.rev ? head : undefined;
    const changes = changesOf(context, raw, own);
    if (!own) return { ...progress({ rev: raw.rev, batch }), changes };
    return { rev: raw.rev, batch, own: true, time: own.time, clock: 0, changes, gaps: own.gaps };
  });
  const checking = clock.ready();
  if (checking) await checking;
  dateRevisions(revisions, clock);
  for (const [index, revision] of revisions.entries()) {
    if (revision.rev <= seen.liveAfter) inferTime(revision, batchTimes[index]);
  }
  return { revisions, flush: !range && fresh.some((raw) => written(raw, layout.flush)) };
}

/** `head` as of each revision tells whether a batch made it. An envelope cannot: etcdctl may have copied it. */
async function readHeads(
  { points, layout }: Context,
  from: Position,
  revisions: KvRevision[],
  rang: boolean,
): Promise<(Kv | undefined)[]> {
  if (revisions.length === 0 && !rang) return [];
  const [gap, ...heads] = await Promise.all([
    points.get({ get: layout.gap, keysOnly: true }),
    ...revisions.map(({ rev }) => points.get({ get: layout.head, rev })),
  ]).catch((error: unknown) => {
    throw isFault(error, 'future') ? timelineEnded(from.rev) : error;
  });
  if ((gap.kv?.rev ?? 0) > from.rev) throw new GapAhead();
  return heads.map(({ kv }) => kv);
}

function changesOf({ layout, codec }: Context, { events }: KvRevision, head: Head | undefined): Change[] {
  const changes: Change[] = [];
  for (const { deleted, kv, previous } of events) {
    if (!layout.isRecord(kv.key)) continue;
    // etcd leaves out a previous value that it has compacted.
    if (!previous && (deleted || kv.version > 1)) throw compacted();
    const path = layout.pathOf(kv.key);
    changes.push({
      path,
      record: deleted ? undefined : codec.stored(kv),
      previous: previous && codec.stored(previous),
      stamp: deleted ? head?.deletes?.[path] : undefined,
    });
  }
  return changes;
}
