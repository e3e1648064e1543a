import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { Engine } from '../engine.ts';
import { Maintenance } from '../etcd/maintenance.ts';
import type { LogView } from '../journal/log.ts';
import type { CallOptions } from '../options.ts';
import { planRemainder, planShedding, recordShedding, type Shedding } from './shed.ts';
import { fullest } from './status.ts';
import { CRAMPED } from './warnings.ts';

/** History is dropped from a full etcd only if that frees this share of it. Else the journal is not the cause. */
const WORTHWHILE = 0.25;
const WAYS_OUT = "Delete keys that are not needed, or raise etcd's --quota-backend-bytes, and compact again.";

/** What `compact` takes. */
export interface CompactOptions extends CallOptions {
  /** Default true. With false, the oldest history is dropped if nothing else makes room in a full etcd. */
  keepHistory?: boolean;
  /** Told each step as it begins. */
  onProgress?: (progress: { step: string }) => void;
}

/** What `compact` did. */
export interface CompactReport {
  /** etcd's own history now begins here. */
  rev: number;
  /** The size of the fullest member's file. */
  bytesBefore: number;
  bytesAfter: number;
  /** The members' names. */
  defragmented: string[];
  alarmCleared: boolean;
  /** Set if the journal had filled etcd, and its history up to this revision was dropped. */
  historyDroppedThrough?: number;
  warnings: string[];
}

export async function compact(engine: Engine, options: CompactOptions): Promise<CompactReport> {
  if (engine.context.settings.readOnly) throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot compact.');
  try {
    return await new Compaction(engine, options).run();
  } catch (cause) {
    if (!hasCode(cause, 'FORBIDDEN')) throw cause;
    throw new AnnalsError('FORBIDDEN', "Compacting concerns all of etcd. Run it as a user with etcd's root role.", {
      cause,
    });
  }
}

function describe({ horizon: { rev, clock } }: Shedding): string {
  return `history up to revision ${rev} (${new Date(clock).toISOString()})`;
}

class Compaction {
  readonly #engine: Engine;
  readonly #options: CompactOptions;
  readonly #maintenance: Maintenance;
  readonly #warnings = new Set<string>();
  readonly #report = { rev: 0, bytesAfter: 0, defragmented: [] as string[], alarmCleared: false };
  #historyDroppedThrough: number | undefined;
  #quotaUse = 0;

  constructor(engine: Engine, options: CompactOptions) {
    this.#engine = engine;
    this.#options = options;
    this.#maintenance = new Maintenance(engine.context, options.signal);
  }

  async run(): Promise<CompactReport> {
    const { dbBytes: bytesBefore = 0 } = fullest(await this.#maintenance.members());
    await this.#finishDrop();
    const full = (await this.#maintenance.alarms()).some(({ alarm }) => alarm === 'NOSPACE');
    if (!full && (await this.#seal())) await this.#reclaim('sealed');
    else await this.#rescue();
    if (this.#quotaUse >= CRAMPED) this.#warnings.add(`etcd is still over ${CRAMPED * 100}% of its quota. ${WAYS_OUT}`);
    const historyDroppedThrough = this.#historyDroppedThrough;
    return {
      ...this.#report,
      bytesBefore,
      ...(historyDroppedThrough !== undefined && { historyDroppedThrough }),
      warnings: [...this.#warnings],
    };
  }

  /** A full etcd cannot be sealed into, so room is made first, by steps that each cost more than the one before. */
  async #rescue(): Promise<void> {
    await this.#reclaim('sealed');
    let sealed = await this.#sealInRounds();
    const view = await this.#view();
    if (!sealed && view.sealed.rev < view.now.rev) {
      this.#warnings.add(
        'etcd was too full to seal first. Every write is kept, but expiries and outside edits that were not sealed ' +
          'yet are deduced, and marked inferred.',
      );
      await this.#reclaim('now');
      sealed = await this.#sealInRounds('now');
    }
    if (sealed && this.#quotaUse < CRAMPED) return;
    if (await this.#shed(sealed && this.#quotaUse < 1)) sealed = await this.#sealInRounds('now');
    if (!sealed || this.#quotaUse >= 1) {
      throw new AnnalsError(
        'NO_SPACE',
        `etcd is still full, and this registry's history is not the cause. ${WAYS_OUT}`,
      );
    }
  }

  /** Sealing takes room before compaction gives back the outbox's, so it may need several rounds. */
  async #sealInRounds(upTo: 'sealed' | 'now' = 'sealed'): Promise<boolean> {
    for (;;) {
      const before = (await this.#view()).sealed.rev;
      const sealed = await this.#seal();
      if (!sealed && (await this.#view()).sealed.rev === before) return false;
      await this.#reclaim(upTo === 'now' && !sealed ? 'now' : 'sealed');
      if (sealed) return true;
    }
  }

  /** False if etcd is too full. */
  async #seal(): Promise<boolean> {
    const { signal, onProgress } = this.#options;
    onProgress?.({ step: 'Sealing the journal' });
    try {
      await this.#engine.care.flush({ signal });
      // The first cleared the outbox in revisions of its own, which compaction has to pass to free that space.
      await this.#engine.care.flush({ signal });
      return true;
    } catch (error) {
      if (hasCode(error, 'NO_SPACE')) return false;
      throw error;
    }
  }

  async #shed(writable: boolean): Promise<boolean> {
    const { keepHistory = true, signal } = this.#options;
    // The base has to fit afterwards, even into an etcd that is far over its quota.
    const share = Math.max(WORTHWHILE, 1 - CRAMPED / this.#quotaUse);
    const shedding = await planShedding(this.#engine, this.#report.bytesAfter * share, signal);
    if (!shedding || (keepHistory && writable)) return false;
    if (keepHistory) {
      throw new AnnalsError(
        'NO_SPACE',
        `The journal fills etcd. Raise etcd's --quota-backend-bytes, or pass --no-keep-history to drop the ` +
          `${describe(shedding)}. \`annals export\` can save it first.`,
      );
    }
    await this.#drop(shedding);
    return true;
  }

  /** Goes on where an earlier run was cut short. */
  async #finishDrop(): Promise<void> {
    const { keepHistory = true, signal } = this.#options;
    const remainder = await planRemainder(this.#engine, signal);
    if (remainder?.dropsMore && keepHistory) {
      throw new AnnalsError(
        'REFUSED',
        `An earlier compact was cut short while it dropped history. To finish, pass --no-keep-history, which drops the ${describe(remainder)}.`,
      );
    }
    if (remainder) await this.#drop(remainder);
  }

  async #drop(shedding: Shedding): Promise<void> {
    const history = describe(shedding);
    // From the first delete until the horizon is moved the journal is damaged, so no signal may stop this.
    const unstoppable = new Maintenance(this.#engine.context);
    for (const ranges of shedding.steps) {
      this.#options.onProgress?.({ step: `Dropping the ${history}` });
      await unstoppable.deleteRanges(ranges);
    }
    await this.#reclaim('now', unstoppable);
    if (shedding.base.isUncertain) await this.#recordDoubt();
    await recordShedding(this.#engine, shedding);
    this.#historyDroppedThrough = shedding.horizon.rev;
    this.#warnings.add(
      `The journal had filled etcd, so the ${history} was dropped. Lower \`annals retention\` or raise etcd's quota.`,
    );
  }

  /** Keeps readers from working out a past state that may lack a record. The changes can still be listed. */
  async #recordDoubt(): Promise<void> {
    const { context, writer } = this.#engine;
    const from = new Date((await this.#view()).state.clock).toISOString();
    const reason = 'compact was cut short while it dropped history';
    const gaps = [
      { paths: [''], from, to: context.clock.iso(), reason, actor: context.settings.actor, lost: true as const },
    ];
    await writer.commit({ intents: [], gaps, started: performance.now() });
    this.#warnings.add('The changes that are left can be listed, but no state from before now can be read.');
  }

  /** Compacts, defragments one member after another, and clears the alarm. */
  async #reclaim(upTo: 'sealed' | 'now', maintenance = this.#maintenance): Promise<void> {
    const { onProgress } = this.#options;
    const report = this.#report;
    const { rev } = (await this.#view())[upTo];
    onProgress?.({ step: `Compacting etcd to revision ${rev}` });
    await maintenance.compact(rev);
    report.rev = Math.max(report.rev, rev);
    const { members, alarmCleared } = await maintenance.defragmentAll((name) =>
      onProgress?.({ step: `Defragmenting ${name}` }),
    );
    report.defragmented = members.filter(({ error }) => error === undefined).map(({ name }) => name);
    report.alarmCleared ||= alarmCleared;
    for (const { name, error } of members)
      if (error !== undefined) this.#warnings.add(`etcd member ${name} was not defragmented. ${error}`);
    const { dbBytes = 0, quotaUse = 0 } = fullest(await maintenance.members());
    report.bytesAfter = dbBytes;
    this.#quotaUse = quotaUse;
  }

  #view(): Promise<LogView> {
    return this.#engine.journal.log.view();
  }
}
