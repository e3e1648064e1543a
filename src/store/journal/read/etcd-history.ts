import { parseBookkeeping } from '../../core/catalog/format.ts';
import { TOLERANCE_MS } from '../../core/clock/clock.ts';
import type { Position } from '../../core/cursor.ts';
import { timelineEnded } from '../../core/errors.ts';
import { compacted, isFault } from '../../core/etcd/errors.ts';
import type { Kv, Range } from '../../core/etcd/types.ts';
import { type KvRevision, type WatchRequest, WatchStream, type WatchUpdate } from '../../core/etcd/watch-stream.ts';
import type { CoreParts } from '../../core/parts.ts';
import { nextBatchTime } from '../format/outbox.ts';
import { emptyRevision, type Head, type RecordChange, type Revision } from '../format/revision.ts';
import { dateRevisions, inferTime } from './dating.ts';
import { batchOf } from './journal-store.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout' | 'codec' | 'clock'>;

/** The journal must be read, because a watch cannot give what comes next. A narrow watch cannot place a gap, for one. */
export class GapAhead extends Error {}

export interface SeenRevisions {
  /** Empty when `patience` ran out. */
  revisions: Revision[];
  /** The keeper was asked to seal. */
  flush: boolean;
}

/** What one watch knows of when things happened. */
interface WatchTimes {
  /** The revisions after this one are seen as they happen. */
  liveAfter: number;
  lastBatchTime: string | undefined;
}

export interface FollowOptions {
  /** Follow only this range of records. The watch then stops with {@link GapAhead} at any gap. */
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
export async function* followEtcd(
  parts: Needs,
  from: Position,
  options: FollowOptions,
): AsyncGenerator<SeenRevisions, never> {
  const { etcd, layout } = parts;
  const { range, patience, signal } = options;
  let position = from;
  for (;;) {
    // Starting one revision early turns a delete at the compaction revision, which etcd 3.4 omits, into an error.
    const request: WatchRequest = {
      range: range ?? layout.journalled,
      from: position.rev,
      wakeKey: range && layout.gap,
      signal,
    };
    const stream = await WatchStream.open(etcd, request);
    try {
      // The start is checked after the watch is open, so that no restore from a backup can come in between.
      const seen = await checkStart(parts, position, options).catch(async (error: unknown) => {
        // The watch is about to fail too, and unlike a read it says how far etcd is compacted.
        if (isFault(error, 'compacted')) await stream.next(1000);
        throw error;
      });
      options.onStart?.();
      for (let behind = false; !behind;) {
        const delivery = await stream.next(patience);
        const fed = await digest(parts, position, seen, delivery, options);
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
  { etcd, layout }: Needs,
  position: Position,
  { range, signal }: FollowOptions,
): Promise<WatchTimes> {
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
  return { liveAfter: rev, lastBatchTime: head && parseBookkeeping<Head>(head).time };
}

async function digest(
  parts: Needs,
  from: Position,
  seen: WatchTimes,
  delivery: WatchUpdate,
  { range, signal }: FollowOptions,
): Promise<SeenRevisions> {
  const { layout, clock } = parts;
  const fresh = delivery.revisions.filter(({ rev }) => rev > from.rev);
  if (delivery.through > (fresh.at(-1) ?? from).rev) fresh.push({ rev: delivery.through, events: [] });
  const written = ({ events }: KvRevision, key: string): Kv | undefined =>
    events.findLast(({ kv, deleted }) => kv.key === key && !deleted)?.kv;
  const heads = range
    ? await readHeads(parts, from, fresh, delivery.woken)
    : fresh.map((raw) => written(raw, layout.head));

  let { batch } = from;
  const batchTimes: (string | undefined)[] = [];
  const revisions = fresh.map((raw, index): Revision => {
    const head = heads[index] && parseBookkeeping<Head>(heads[index]);
    batchTimes.push((seen.lastBatchTime = head?.time ?? seen.lastBatchTime));
    batch = head?.batch ?? batch;
    const own = heads[index]?.rev === raw.rev ? head : undefined;
    const changes = changesOf(parts, raw, own);
    if (!own) return { ...emptyRevision({ rev: raw.rev, batch }), changes };
    return { rev: raw.rev, batch, own: true, time: own.time, clock: 0, changes, gaps: own.gaps };
  });
  const checking = clock.ready();
  if (checking) await checking;
  // A watch that was held up may deliver an expiry ahead of batches that are already old. Dating the expiry now would
  // make those batches look late too, because the journal's clock never goes back.
  const last = revisions.findLast(({ own, changes }) => own || changes.length > 0);
  const quietMs = clock.now() - (Date.parse(seen.lastBatchTime ?? '') || 0);
  const mayBeLate = !range && last && !last.own && quietMs > TOLERANCE_MS;
  dateRevisions(revisions, clock, mayBeLate ? await nextBatchTime(parts, last.rev, signal) : undefined);
  for (const [index, revision] of revisions.entries()) {
    if (revision.rev <= seen.liveAfter) inferTime(revision, batchTimes[index]);
  }
  return { revisions, flush: !range && fresh.some((raw) => written(raw, layout.flush)) };
}

/** Reads `head` as of each revision, to tell whether a batch made it. An envelope may have been copied by etcdctl. */
async function readHeads(
  { etcd, layout }: Needs,
  from: Position,
  revisions: KvRevision[],
  isWoken: boolean,
): Promise<(Kv | undefined)[]> {
  if (revisions.length === 0 && !isWoken) return [];
  const [gap, ...heads] = await Promise.all([
    etcd.get({ get: layout.gap, keysOnly: true }),
    ...revisions.map(({ rev }) => etcd.get({ get: layout.head, rev })),
  ]).catch((error: unknown) => {
    throw isFault(error, 'future') ? timelineEnded(from.rev) : error;
  });
  if ((gap.kv?.rev ?? 0) > from.rev) throw new GapAhead();
  return heads.map(({ kv }) => kv);
}

function changesOf({ layout, codec }: Needs, { events }: KvRevision, head: Head | undefined): RecordChange[] {
  const changes: RecordChange[] = [];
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
