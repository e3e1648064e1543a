import type { Key } from '../keys/index.ts';
import type { Engine } from './engine.ts';
import { PURGED, purgeSegments } from './journal/purge.ts';
import type { ChangeOptions } from './options.ts';
import { fenceCheck } from './write/intent.ts';
import { transact } from './write/transaction.ts';

/** What a purge did, and could not do. */
export interface PurgeReport {
  key: string;
  /** How many past values it removed, those under the record's former homes and aliases included. */
  purged: number;
  /** The record still exists, and its current value stays. Delete it first to purge that too. */
  currentKept: boolean;
  /** Where the values may remain. */
  beyondReach: string[];
}

const BEYOND_REACH = [
  "etcd's own history, until it is compacted and defragmented (`annals compact`)",
  "etcd's write-ahead log and snapshots, until they are rotated out",
  'backups and exports made earlier, and whatever consumers have copied',
];

export async function purge(engine: Engine, { path }: Key, options: ChangeOptions): Promise<PurgeReport> {
  const { context, writer, care, journal } = engine;
  const { signal, reason } = options;
  await care.flush({ signal });
  const fence = options.fence && fenceCheck(options.fence);
  const purged = await purgeSegments({ context, log: journal.log, fence, signal }, path);
  // Even if no value was left to take: an earlier purge may have been cut short before it recorded its gap.
  if (purged) {
    const { state, segments } = await journal.log.view(signal);
    const from = new Date(state.horizon.clock || (segments[0]?.firstClock ?? Date.now())).toISOString();
    const gap = {
      paths: purged.paths,
      from,
      to: new Date().toISOString(),
      reason: reason ? `${PURGED}: ${reason}` : PURGED,
    };
    await transact(context, writer, (tx) => tx.gap(gap), options);
  }
  const { kv } = await context.points.get({ get: context.layout.keyOf(path), keysOnly: true });
  return { key: path, purged: purged?.values ?? 0, currentKept: kv !== undefined, beyondReach: [...BEYOND_REACH] };
}
