import { childOf, formatWait } from '../../async/index.ts';
import { hasCode, messageOf } from '../../errors/index.ts';
import { type OffClock, offClocks } from '../core/clock/off-clocks.ts';
import { type Alarm, EtcdAdmin, type MemberStatus } from '../core/etcd/admin.ts';
import { getRange, under } from '../core/etcd/types.ts';
import type { CallOptions } from '../core/options.ts';
import { type MirrorState, sourceStates } from '../core/sources.ts';
import type { JournalStatus } from '../journal/journal.ts';
import { type ConsumerStatus, consumerStatuses } from '../live/consume/status.ts';
import { controllerStatuses } from '../live/controller/state.ts';
import type { ControllerStatus } from '../live/controller/types.ts';
import type { RecordParts } from '../records/parts.ts';
import { warningsOf } from './warnings.ts';

type Needs = Pick<
  RecordParts,
  | 'settings'
  | 'etcd'
  | 'layout'
  | 'catalog'
  | 'clock'
  | 'gauge'
  | 'background'
  | 'journalStore'
  | 'journal'
  | 'history'
  | 'transact'
  | 'notes'
  | 'upkeep'
>;

const DAY_MS = 86_400_000;
const ARCHIVE_PATIENCE_MS = 3000;

/** The etcd cluster under a registry. */
export interface EtcdStatus {
  members: MemberStatus[];
  alarms: Alarm[];
  /** The sizes of the fullest voting member, where etcd reports them. `quotaUse` is from 0 to 1. */
  dbBytes?: number;
  quotaBytes?: number;
  quotaUse?: number;
  /**
   * What compacts etcd. `automatic`: etcd itself, by its command line. `keeper`: the keeper, as etcd grows. `seen`:
   * something else, since etcd holds no history that is known to be over a day old. `none`: nothing.
   */
  compaction: 'automatic' | 'keeper' | 'seen' | 'none';
  /** Why the keeper does not compact it, if it does not. */
  keeperBarred?: string;
}

/** Everything that an operator asks first. */
export interface RegistryStatus {
  prefix: string;
  rev: number;
  etcd: EtcdStatus;
  journal: JournalStatus;
  mirror: (MirrorState & { collection: string })[];
  /** The collections that hold anything. Aliases count as records. */
  collections: { collection: string; records: number }[];
  consumers: ConsumerStatus[];
  controllers: ControllerStatus[];
  /** This process, and the writers of the last day, if their clocks differ from etcd's. */
  offClocks: OffClock[];
  /** What needs attention, each with what to do about it. */
  warnings: string[];
}

/** The size and quota of the voting member that will fill up first. */
export function fullest(members: readonly MemberStatus[]): Pick<EtcdStatus, 'dbBytes' | 'quotaBytes' | 'quotaUse'> {
  const sizes = members
    .filter(({ dbBytes, learner }) => dbBytes !== undefined && !learner)
    .map(({ dbBytes = 0, quotaBytes }) => ({ dbBytes, quotaBytes, quotaUse: quotaBytes && dbBytes / quotaBytes }));
  return sizes.sort((a, b) => (b.quotaUse ?? 0) - (a.quotaUse ?? 0) || b.dbBytes - a.dbBytes)[0] ?? {};
}

export async function status(parts: Needs, { signal }: CallOptions): Promise<RegistryStatus> {
  const [etcd, journal, mirror, collections, consumers, controllers, clocks, archiveFault] = await Promise.all([
    etcdStatus(parts, signal),
    parts.journal.status({ signal }),
    sourceStates(parts, { signal }),
    countRecords(parts, signal),
    consumerStatuses(parts, { signal }),
    controllerStatuses(parts, { signal }),
    offClocks(parts, signal),
    faultOfArchive(parts, signal),
  ]);
  const facts = {
    prefix: parts.layout.prefix,
    rev: journal.rev,
    etcd,
    journal,
    mirror: Array.from(mirror, ([collection, state]) => ({ collection, ...state })),
    collections,
    consumers,
    controllers,
    offClocks: clocks,
  };
  return { ...facts, warnings: warningsOf({ ...facts, archiveFault }, parts.clock) };
}

/** Why this process cannot read the archive, if it cannot. A slow archive must not hold up the whole status. */
async function faultOfArchive({ journalStore, upkeep }: Needs, signal?: AbortSignal): Promise<string | undefined> {
  const { archive } = await journalStore.view(signal);
  if (!archive) return undefined;
  const loaded = await upkeep();
  const scope = childOf(signal, AbortSignal.timeout(ARCHIVE_PATIENCE_MS));
  try {
    await loaded.check(archive, scope.signal);
    return undefined;
  } catch (error) {
    signal?.throwIfAborted();
    if (!scope.signal.aborted) return messageOf(error);
    return `The archive at ${archive.location} did not answer within ${formatWait(ARCHIVE_PATIENCE_MS)}.`;
  } finally {
    scope.abort();
  }
}

async function etcdStatus(parts: Needs, signal?: AbortSignal): Promise<EtcdStatus> {
  const admin = new EtcdAdmin(parts, signal);
  // A user whose role covers only the prefix may not be allowed to ask.
  const unlessForbidden = (error: unknown): never[] => {
    if (hasCode(error, 'FORBIDDEN')) return [];
    throw error;
  };
  const [members, alarms] = await Promise.all([
    admin.members().catch(unlessForbidden),
    admin.alarms().catch(unlessForbidden),
  ]);
  const automatic = await admin.compactsItself(members.find(({ leader }) => leader)?.endpoint ?? parts.etcd.endpoint);
  const keeperBarred = await parts.gauge.obstacle(signal);
  const otherwise = keeperBarred ? await observedCompaction(parts, admin, signal) : 'keeper';
  const compaction = automatic ? 'automatic' : otherwise;
  return { members, alarms, ...fullest(members), compaction, ...(keeperBarred && { keeperBarred }) };
}

async function observedCompaction(parts: Needs, admin: EtcdAdmin, signal?: AbortSignal): Promise<'seen' | 'none'> {
  const { index, state } = await parts.journalStore.view(signal);
  // Revision 0 stands for etcd's first revision, which etcd holds until it is first compacted.
  const old = index.lastThrough(index.firstPast(parts.clock.now() - DAY_MS)?.after ?? Infinity)?.through ?? 0;
  return (await admin.holds(parts.layout.format, old <= state.floor ? 0 : old - 1)) ? 'none' : 'seen';
}

async function countRecords(parts: Needs, signal?: AbortSignal): Promise<RegistryStatus['collections']> {
  const { etcd, layout, catalog } = parts;
  await catalog.refresh();
  const roots = catalog.definitions.map(({ root }) => root).sort();
  const counts = roots.map(async (collection) => {
    const { count } = await etcd.range(getRange(under(layout.keyOf(`${collection}/`)), { countOnly: true }), {
      signal,
    });
    return { collection, records: count };
  });
  return (await Promise.all(counts)).filter(({ records }) => records > 0);
}
