import { formatDuration } from '../../query/index.ts';
import { listNames } from '../../text/index.ts';
import type { Clock } from '../core/clock/clock.ts';
import type { OffClock } from '../core/clock/off-clocks.ts';
import type { Alarm, MemberStatus } from '../core/etcd/admin.ts';
import type { JournalStatus } from '../journal/journal.ts';
import { isInFuture } from '../journal/read/dating.ts';
import type { ConsumerStatus } from '../live/consume/status.ts';
import type { ControllerStatus } from '../live/controller/types.ts';

/** With this many unsealed batches, the lack of a keeper is worth a warning. */
const BACKLOG = 1000;
/** A change should be in the archive within this many seconds. */
const LATE_SECONDS = 300;
/** Work that was lost for good stays among the warnings for this long. */
const LOSS_SHOWN_MS = 86_400_000;
/** The share of its quota from which etcd counts as short of room. */
export const SHORT_OF_ROOM = 0.8;

/** The parts of a registry's status that can call for a warning. */
interface Facts {
  etcd: {
    members: MemberStatus[];
    alarms: Alarm[];
    quotaBytes?: number;
    quotaUse?: number;
    compaction: string;
    keeperBarred?: string;
  };
  journal: JournalStatus;
  mirror: { collection: string; state: string }[];
  consumers: ConsumerStatus[];
  controllers: ControllerStatus[];
  offClocks: OffClock[];
  /** Why this process cannot read the archive. */
  archiveFault: string | undefined;
}

type Warning = string | false | undefined;

/** What needs attention, each with what to do about it. */
export function warningsOf(facts: Facts, clock: Clock): string[] {
  const stale = facts.mirror.filter(({ state }) => state === 'stale').map(({ collection }) => collection);
  return [
    ...ofEtcd(facts),
    ...ofJournal(facts),
    ...ofArchive(facts),
    ...ofClocks(facts, clock),
    stale.length > 0 && `The mirror is stale for ${listNames(stale)}. Check \`annals mirror\`.`,
    ...facts.consumers.flatMap((consumer) => ofConsumer(consumer, clock.now())),
    ...facts.controllers.flatMap((controller) => ofController(controller, clock.now())),
  ].filter((warning) => typeof warning === 'string');
}

function ofConsumer({ kind, name, failure, dropped }: ConsumerStatus, now: number): Warning[] {
  return [
    failure && `The ${kind} ${name} is stuck: ${failure.message}`,
    dropped &&
      now - Date.parse(dropped.time) < LOSS_SHOWN_MS &&
      `The ${kind} ${name} has dropped ${dropped.count} of its messages. ${dropped.reason}`,
  ];
}

function ofController({ name, leader, failing, failures, fault, missed }: ControllerStatus, now: number): Warning[] {
  const others = failing > 1 ? ` and ${failing - 1} more` : '';
  return [
    leader && fault && `The controller ${name} is stuck: ${fault}`,
    failures[0] && `The controller ${name} fails on ${failures[0].id}${others}: ${failures[0].message}`,
    missed &&
      now - Date.parse(missed.found) < LOSS_SHOWN_MS &&
      `The controller ${name} did not reconcile what was deleted from ${missed.from} to ${missed.to}, because that ` +
        'history is gone. Look for what those objects left behind.',
  ];
}

/** Names each learner that is short of room, with what to do. Compacting does not shrink a learner's file. */
export function ofFullLearners(members: readonly MemberStatus[], alarms: readonly Alarm[]): string[] {
  const isFull = ({ id, dbBytes = 0, quotaBytes = Infinity }: MemberStatus): boolean =>
    dbBytes / quotaBytes >= SHORT_OF_ROOM || alarms.some(({ member, alarm }) => member === id && alarm === 'NOSPACE');
  return members
    .filter((member) => member.learner && isFull(member))
    .map(
      ({ id, name }) =>
        `The etcd learner ${name} is short of room, and a full learner stops all writes. A learner cannot be ` +
        `defragmented, so run \`etcdctl member promote ${id}\` or \`etcdctl member remove ${id}\`, and then \`annals compact\`.`,
    );
}

function ofEtcd({ etcd: { members, alarms, quotaUse = 0, compaction, keeperBarred } }: Facts): Warning[] {
  const full = alarms.some(({ alarm }) => alarm === 'NOSPACE');
  return [
    full && 'etcd is full and refuses writes. Run `annals compact`.',
    !full &&
      quotaUse >= SHORT_OF_ROOM &&
      `etcd has used ${Math.round(quotaUse * 100)}% of its quota. Run \`annals compact\`.`,
    ...ofFullLearners(members, alarms),
    ...alarms
      .filter(({ alarm }) => alarm !== 'NOSPACE')
      .map(({ member, alarm }) => `etcd member ${member} has raised the alarm ${alarm}. Look at its log.`),
    ...members.map(({ name, error }) => error && `etcd member ${name} cannot be asked. ${error}`),
    compaction === 'none' &&
      `Nothing seems to compact etcd, so it will fill up. The keeper does not, because ${keeperBarred}. Start etcd ` +
        'with --auto-compaction-retention=5m, or run `annals compact` regularly.',
  ];
}

function ofJournal({ journal, etcd: { quotaBytes = Infinity } }: Facts): Warning[] {
  const { retention, keeper, unsealed } = journal;
  return [
    journal.dropUnfinished &&
      'The oldest history is gone, as `annals compact` was cut short while it dropped it. Run it again.',
    retention.maxBytes > quotaBytes / 2 &&
      "Retention lets the journal take over half of etcd's quota. Lower it with `annals retention`.",
    !keeper &&
      unsealed >= BACKLOG &&
      `No keeper is running, and ${unsealed} batches wait to be sealed. Keep a writing process running.`,
  ];
}

function ofArchive({ journal: { archive }, archiveFault }: Facts): Warning[] {
  if (!archive) return [];
  const { location, backlog, shipper, failure } = archive;
  const remedy = shipper
    ? `The shipper, ${shipper.actor}, is behind.`
    : 'No shipper is running. Keep a writing process running that can reach it, or run `annals archive flush`.';
  return [
    archiveFault,
    failure && failure.message !== archiveFault && `Shipping has failed since ${failure.since}. ${failure.message}`,
    backlog.seconds > LATE_SECONDS &&
      `The archive at ${location} lacks the last ${formatDuration(backlog.seconds * 1000)} of history, which etcd ` +
        `must keep meanwhile. ${remedy}`,
  ];
}

function ofClocks({ journal: { newestTime }, offClocks }: Facts, clock: Clock): Warning[] {
  return [
    ...offClocks.map(({ actor, seconds }) => {
      const difference = `${formatDuration(Math.abs(seconds) * 1000)} ${seconds > 0 ? 'ahead of' : 'behind'}`;
      return `The clock of ${actor} was ${difference} etcd's. Set the one that is wrong.`;
    }),
    isInFuture(Date.parse(newestTime ?? ''), clock) &&
      `The journal's clock is at ${newestTime}, which is in the future. Run \`annals verify --repair\`.`,
  ];
}
