import { hasCode } from '../../errors/index.ts';
import { type OffClock, offClocks } from '../clock/off-clocks.ts';
import { type ConsumerStatus, consumerStatuses } from '../consume/status.ts';
import type { Context } from '../context.ts';
import type { Engine } from '../engine.ts';
import { type Alarm, Maintenance, type MemberStatus } from '../etcd/maintenance.ts';
import { getRange, under } from '../etcd/types.ts';
import type { JournalStatus } from '../journal/journal.ts';
import type { CallOptions } from '../options.ts';
import { type MirrorState, mirrorStates } from '../read/freshness.ts';
import { warningsOf } from './warnings.ts';

const DAY_MS = 86_400_000;

/** The etcd cluster under a registry. */
export interface EtcdStatus {
  members: MemberStatus[];
  alarms: Alarm[];
  /** Of the fullest member. `quotaUse` is from 0 to 1. Absent where etcd does not tell. */
  dbBytes?: number;
  quotaBytes?: number;
  quotaUse?: number;
  /**
   * `automatic`: its command line says so. `keeper`: the keeper compacts it as it grows. `seen`: something has compacted
   * it, and it holds no history that the journal knows to be over a day old. `none`: none of these.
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
  /** Those that hold anything. Aliases count as records. */
  collections: { collection: string; records: number }[];
  consumers: ConsumerStatus[];
  /** This process, and the writers of the last day, if their clocks differ from etcd's. */
  offClocks: OffClock[];
  /** What needs attention, each with what to do about it. */
  warnings: string[];
}

/** The size and quota of the member that will fill up first. */
export function fullest(members: readonly MemberStatus[]): Pick<EtcdStatus, 'dbBytes' | 'quotaBytes' | 'quotaUse'> {
  const sizes = members
    .filter(({ dbBytes }) => dbBytes !== undefined)
    .map(({ dbBytes = 0, quotaBytes }) => ({ dbBytes, quotaBytes, quotaUse: quotaBytes && dbBytes / quotaBytes }));
  return sizes.sort((a, b) => (b.quotaUse ?? 0) - (a.quotaUse ?? 0) || b.dbBytes - a.dbBytes)[0] ?? {};
}

export async function status(engine: Engine, { signal }: CallOptions): Promise<RegistryStatus> {
  const { context, care } = engine;
  const [etcd, journal, mirror, collections, consumers, clocks] = await Promise.all([
    etcdStatus(engine, signal),
    care.status({ signal }),
    mirrorStates(context, { signal }),
    countRecords(context, signal),
    consumerStatuses(engine, { signal }),
    offClocks(context, signal),
  ]);
  const facts = {
    prefix: context.layout.prefix,
    rev: journal.rev,
    etcd,
    journal,
    mirror: Array.from(mirror, ([collection, state]) => ({ collection, ...state })),
    collections,
    consumers,
    offClocks: clocks,
  };
  return { ...facts, warnings: warningsOf(facts, context.clock) };
}

async function etcdStatus(engine: Engine, signal?: AbortSignal): Promise<EtcdStatus> {
  const maintenance = new Maintenance(engine.context, signal);
  // A user whose role covers only the prefix may not be allowed to ask.
  const unlessForbidden = (error: unknown): never[] => {
    if (hasCode(error, 'FORBIDDEN')) return [];
    throw error;
  };
  const [members, alarms] = await Promise.all([
    maintenance.members().catch(unlessForbidden),
    maintenance.alarms().catch(unlessForbidden),
  ]);
  const reachable = members.filter(({ error }) => error === undefined);
  const asked = reachable.find(({ leader }) => leader) ?? reachable[0];
  const automatic = asked && (await maintenance.compactsItself(asked));
  const keeperBarred = await engine.context.gauge.obstacle(signal);
  const otherwise = keeperBarred ? await observedCompaction(engine, maintenance, signal) : 'keeper';
  const compaction = automatic ? 'automatic' : otherwise;
  return { members, alarms, ...fullest(members), compaction, ...(keeperBarred && { keeperBarred }) };
}

async function observedCompaction(
  { context, journal }: Engine,
  maintenance: Maintenance,
  signal?: AbortSignal,
): Promise<'seen' | 'none'> {
  const { segments, state } = await journal.log.view(signal);
  // Revision 0 is asked for as etcd's first, which it holds until it is first compacted.
  const old = segments.findLast(({ lastClock }) => lastClock < context.clock.now() - DAY_MS)?.through ?? 0;
  return (await maintenance.holds(context.layout.format, old <= state.floor ? 0 : old - 1)) ? 'none' : 'seen';
}

async function countRecords(context: Context, signal?: AbortSignal): Promise<RegistryStatus['collections']> {
  const { etcd, layout, catalog } = context;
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
