import { hasCode } from '../../errors/index.ts';
import { type ConsumerStatus, consumerStatuses } from '../consume/status.ts';
import type { Context } from '../context.ts';
import type { Engine } from '../engine.ts';
import { type Alarm, Maintenance, type MemberStatus } from '../etcd/maintenance.ts';
import { getRange, under } from '../etcd/types.ts';
import type { JournalStatus } from '../journal/journal.ts';
import type { CallOptions } from '../options.ts';
import { type MirrorState, mirrorStates } from '../read/freshness.ts';

const DAY_MS = 86_400_000;
/** Unsealed batches, past which the lack of a keeper is worth a warning. */
const BACKLOG = 1000;
/** The share of its quota from which etcd counts as short of room. */
export const CRAMPED = 0.8;

/** The etcd cluster under a registry. */
export interface EtcdStatus {
  members: MemberStatus[];
  alarms: Alarm[];
  /** Of the fullest member. `quotaUse` is from 0 to 1. Absent where etcd does not tell. */
  dbBytes?: number;
  quotaBytes?: number;
  quotaUse?: number;
  /**
   * `automatic`: its command line says so. `seen`: something has compacted it, and it holds no history that the journal
   * knows to be over a day old. `none`: neither.
   */
  compaction: 'automatic' | 'seen' | 'none';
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
  const [etcd, journal, mirror, collections, consumers] = await Promise.all([
    etcdStatus(engine, signal),
    care.status({ signal }),
    mirrorStates(context, { signal }),
    countRecords(context, signal),
    consumerStatuses(engine, { signal }),
  ]);
  const facts = {
    prefix: context.layout.prefix,
    rev: journal.rev,
    etcd,
    journal,
    mirror: Array.from(mirror, ([collection, state]) => ({ collection, ...state })),
    collections,
    consumers,
  };
  return { ...facts, warnings: warningsOf(facts) };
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
  const compaction = automatic ? 'automatic' : await observedCompaction(engine, maintenance, signal);
  return { members, alarms, ...fullest(members), compaction };
}

async function observedCompaction(
  { context, journal }: Engine,
  maintenance: Maintenance,
  signal?: AbortSignal,
): Promise<'seen' | 'none'> {
  const { segments, state } = await journal.log.view(signal);
  // Revision 0 is asked for as etcd's first, which it holds until it is first compacted.
  const old = segments.findLast(({ lastClock }) => lastClock < Date.now() - DAY_MS)?.through ?? 0;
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

function warningsOf({ etcd, journal, mirror, consumers }: Omit<RegistryStatus, 'warnings'>): string[] {
  const { members, alarms, quotaBytes = Infinity, quotaUse = 0, compaction } = etcd;
  const full = alarms.some(({ alarm }) => alarm === 'NOSPACE');
  const stale = mirror.filter(({ state }) => state === 'stale').map(({ collection }) => collection);
  return [
    full && 'etcd is full and refuses writes. Run `annals compact`.',
    !full &&
      quotaUse >= CRAMPED &&
      `etcd has used ${Math.round(quotaUse * 100)}% of its quota. Run \`annals compact\`.`,
    ...alarms
      .filter(({ alarm }) => alarm !== 'NOSPACE')
      .map(({ member, alarm }) => `etcd member ${member} has raised the alarm ${alarm}. Look at its log.`),
    ...members.map(({ name, error }) => error && `etcd member ${name} cannot be asked. ${error}`),
    compaction === 'none' &&
      'Nothing seems to compact etcd, so it will fill up. Start it with --auto-compaction-retention=5m, ' +
        'or run `annals compact` regularly.',
    journal.retention.maxBytes > quotaBytes / 2 &&
      "Retention lets the journal take over half of etcd's quota. Lower it with `annals retention`.",
    !journal.keeper &&
      journal.unsealed >= BACKLOG &&
      `No keeper is running, and ${journal.unsealed} batches wait to be sealed. Keep a writing process running.`,
    stale.length > 0 && `The mirror is stale for ${stale.join(', ')}. Check \`annals mirror\`.`,
    ...consumers.map(({ kind, name, failure }) => failure && `The ${kind} ${name} is stuck: ${failure.message}`),
  ].filter((warning) => typeof warning === 'string');
}
