import { AnnalsError, hasCode } from '../../errors/index.ts';
import { EtcdAdmin } from '../core/etcd/admin.ts';
import type { CallOptions } from '../core/options.ts';
import { droppableThrough, type JournalView } from '../journal/read/journal-store.ts';
import type { StateParts } from '../journal/read/past-state.ts';
import type { RecordParts } from '../records/parts.ts';
import { type DropPlan, planDrop, planRemainder, recordDrop } from './drop-oldest.ts';
import { fullest } from './status.ts';
import { ofFullLearners, SHORT_OF_ROOM } from './warnings.ts';

type Needs = Pick<RecordParts, StateParts | 'settings' | 'clock' | 'editor' | 'journal' | 'writer' | 'upkeep'>;

/** History is dropped from a full etcd only if that frees this share of it. Otherwise the journal is not the cause. */
const WORTHWHILE = 0.25;
const WAYS_OUT = "Delete keys that are not needed, or raise etcd's --quota-backend-bytes, and compact again.";

/** What `compact` takes. */
export interface CompactOptions extends CallOptions {
  /**
   * Default true. With false, the oldest history is dropped if nothing else makes room in a full etcd. With an archive
   * this has no effect: etcd drops what the archive holds, and never what it lacks.
   */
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
  /** The members' names. Learners are passed over. */
  defragmented: string[];
  alarmCleared: boolean;
  /** Set if the journal had filled etcd, and its history up to this revision was dropped. */
  historyDroppedThrough?: number;
  warnings: string[];
}

export async function compact(parts: Needs, options: CompactOptions): Promise<CompactReport> {
  if (parts.settings.readOnly) throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot compact.');
  try {
    return await new Compaction(parts, options).run();
  } catch (cause) {
    if (!hasCode(cause, 'FORBIDDEN')) throw cause;
    throw new AnnalsError('FORBIDDEN', "Compacting concerns all of etcd. Run it as a user with etcd's root role.", {
      cause,
    });
  }
}

function describe({ horizon: { rev, clock } }: DropPlan): string {
  return `history up to revision ${rev} (${new Date(clock).toISOString()})`;
}

class Compaction {
  readonly #parts: Needs;
  readonly #options: CompactOptions;
  readonly #admin: EtcdAdmin;
  readonly #warnings = new Set<string>();
  readonly #report = { rev: 0, bytesAfter: 0, defragmented: [] as string[], alarmCleared: false };
  #historyDroppedThrough: number | undefined;
  #quotaUse = 0;

  constructor(parts: Needs, options: CompactOptions) {
    this.#parts = parts;
    this.#options = options;
    this.#admin = new EtcdAdmin(parts, options.signal);
  }

  async run(): Promise<CompactReport> {
    const { dbBytes: bytesBefore = 0 } = fullest(await this.#admin.members());
    await this.#finishDrop();
    const full = (await this.#admin.alarms()).some(({ alarm }) => alarm === 'NOSPACE');
    if (!full && (await this.#seal())) await this.#reclaim('sealed');
    else await this.#rescue();
    if (this.#quotaUse >= SHORT_OF_ROOM)
      this.#warnings.add(`etcd is still over ${SHORT_OF_ROOM * 100}% of its quota. ${WAYS_OUT}`);
    for (const warning of ofFullLearners(await this.#admin.members(), [])) this.#warnings.add(warning);
    const historyDroppedThrough = this.#historyDroppedThrough;
    return {
      ...this.#report,
      bytesBefore,
      ...(historyDroppedThrough !== undefined && { historyDroppedThrough }),
      warnings: [...this.#warnings],
    };
  }

  /** Nothing can be sealed in a full etcd, so this makes room first. Each step loses more than the step before. */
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
    if (sealed && this.#quotaUse < SHORT_OF_ROOM) return;
    let archiveFault: string | undefined;
    // With an archive, each drop makes room to seal more history, which can then be shipped and dropped in turn.
    for (let mayGoOn = true; mayGoOn;) {
      archiveFault = await this.#ship(sealed);
      if (!(await this.#dropOldest(sealed && this.#quotaUse < 1))) break;
      sealed = await this.#sealInRounds('now');
      mayGoOn = !sealed && (await this.#view()).archive !== undefined;
    }
    if (archiveFault) this.#warnings.add(archiveFault);
    if (!sealed || this.#quotaUse >= 1) {
      if (archiveFault) throw new AnnalsError('NO_SPACE', `etcd is still full. ${archiveFault}`);
      throw new AnnalsError(
        'NO_SPACE',
        `etcd is still full, and this registry's history is not the cause. ${WAYS_OUT}`,
      );
    }
  }

  /** Ships what it can, so that etcd may drop it. If history is left unshipped, it returns why, and what to do. */
  async #ship(isSealed: boolean): Promise<string | undefined> {
    const { signal, onProgress } = this.#options;
    const { archive } = await this.#view();
    if (!archive) return undefined;
    onProgress?.({ step: 'Shipping history to the archive' });
    let why = 'It has too little room even to note what is shipped.';
    try {
      await this.#shipInRounds();
      if (isSealed) await this.#parts.journal.archive({ signal });
    } catch (error) {
      if (!hasCode(error, 'NO_SPACE', 'ARCHIVE_UNAVAILABLE', 'CORRUPT')) throw error;
      if (error.code !== 'NO_SPACE') why = error.message;
    }
    // Compaction must pass the revisions in which shipped history was deleted, or it frees nothing.
    await this.#reclaim((await this.#seal()) ? 'sealed' : 'now');
    const view = await this.#view();
    if (view.state.last <= droppableThrough(view)) return undefined;
    return (
      `etcd keeps the history that the archive at ${archive.location} lacks. ${why} Bring the archive back or raise ` +
      "etcd's --quota-backend-bytes, and compact again. To give the archive up, run `annals archive abandon`."
    );
  }

  /** Ships what is sealed. Even the small writes that note this can fill etcd again, so it may need several rounds. */
  async #shipInRounds(): Promise<void> {
    const upkeep = await this.#parts.upkeep();
    for (let isReclaimed = false; ; isReclaimed = true) {
      const before = (await this.#view()).archiveRev;
      try {
        return await upkeep.shipSealed({ signal: this.#options.signal });
      } catch (error) {
        if (!hasCode(error, 'NO_SPACE') || (isReclaimed && (await this.#view()).archiveRev === before)) throw error;
      }
      await this.#reclaim('sealed');
    }
  }

  /** Sealing takes room before compaction frees the outbox, so it may need several rounds. */
  async #sealInRounds(upTo: 'sealed' | 'now' = 'sealed'): Promise<boolean> {
    for (;;) {
      const before = (await this.#view()).sealed.rev;
      const sealed = await this.#seal();
      if (!sealed && (await this.#view()).sealed.rev === before) {
        await this.#refuseIfLearnerIsFull();
        return false;
      }
      await this.#reclaim(upTo === 'now' && !sealed ? 'now' : 'sealed');
      if (sealed) return true;
    }
  }

  /** A full learner raises the alarm again at every write. No loss of history would change that. */
  async #refuseIfLearnerIsFull(): Promise<void> {
    const [members, alarms] = await Promise.all([this.#admin.members(), this.#admin.alarms()]);
    const alarmed = members.filter(({ id }) => alarms.some(({ member }) => member === id));
    const causes = ofFullLearners(alarmed, alarms);
    if (causes.length > 0) throw new AnnalsError('NO_SPACE', `etcd is still full. ${causes.join(' ')}`);
  }

  /** Seals the journal. It returns false if etcd is too full. */
  async #seal(): Promise<boolean> {
    const { signal, onProgress } = this.#options;
    onProgress?.({ step: 'Sealing the journal' });
    try {
      await this.#parts.journal.flush({ signal });
      // The first flush cleared the outbox in new revisions. Compaction must pass those too, to free the space.
      await this.#parts.journal.flush({ signal });
      return true;
    } catch (error) {
      if (hasCode(error, 'NO_SPACE')) return false;
      throw error;
    }
  }

  async #dropOldest(writable: boolean): Promise<boolean> {
    const { signal } = this.#options;
    const keepHistory = (this.#options.keepHistory ?? true) && !(await this.#view()).archive;
    // The base has to fit afterwards, even into an etcd that is far over its quota.
    const share = Math.max(WORTHWHILE, 1 - SHORT_OF_ROOM / this.#quotaUse);
    const plan = await planDrop(this.#parts, this.#report.bytesAfter * share, signal);
    if (!plan || (keepHistory && writable)) return false;
    if (keepHistory) {
      throw new AnnalsError(
        'NO_SPACE',
        `The journal fills etcd. Raise etcd's --quota-backend-bytes, or pass --no-keep-history to drop the ` +
          `${describe(plan)}. \`annals export\` can save it first.`,
      );
    }
    await this.#drop(plan);
    return true;
  }

  /** Finishes dropping history if an earlier run was cut short. */
  async #finishDrop(): Promise<void> {
    const { keepHistory = true, signal } = this.#options;
    const remainder = await planRemainder(this.#parts, signal);
    if (remainder?.dropsMore && keepHistory) {
      throw new AnnalsError(
        'REFUSED',
        `An earlier compact was cut short while it dropped history. To finish, pass --no-keep-history, which drops the ${describe(remainder)}.`,
      );
    }
    if (remainder) await this.#drop(remainder);
  }

  async #drop(plan: DropPlan): Promise<void> {
    const history = describe(plan);
    // The journal is damaged from the first delete until the horizon has moved, so no signal may stop this.
    const unstoppable = new EtcdAdmin(this.#parts);
    for (const ranges of plan.steps) {
      this.#options.onProgress?.({ step: `Dropping the ${history}` });
      await unstoppable.deleteRanges(ranges);
    }
    await this.#reclaim('now', unstoppable);
    if (plan.isBaseUncertain) await this.#recordDoubt();
    await recordDrop(this.#parts, plan);
    // History that the archive holds is not lost.
    if ((await this.#view()).archive) return;
    this.#historyDroppedThrough = plan.horizon.rev;
    this.#warnings.add(
      `The journal had filled etcd, so the ${history} was dropped. Lower \`annals retention\` or raise etcd's quota.`,
    );
  }

  /** Records a gap, so that no reader works out a past state that may lack a record. Changes can still be listed. */
  async #recordDoubt(): Promise<void> {
    const { clock, writer } = this.#parts;
    const from = new Date((await this.#view()).state.clock).toISOString();
    const reason = 'compact was cut short while it dropped history';
    await writer.recordGap({ kind: 'damage', paths: [''], from, to: clock.iso(), reason, lost: true });
    this.#warnings.add('The changes that are left can be listed, but no state from before now can be read.');
  }

  /** Compacts, defragments one member after another, and clears the alarm. */
  async #reclaim(upTo: 'sealed' | 'now', admin = this.#admin): Promise<void> {
    const { onProgress } = this.#options;
    const report = this.#report;
    const { rev } = (await this.#view())[upTo];
    onProgress?.({ step: `Compacting etcd to revision ${rev}` });
    await admin.compact(rev);
    report.rev = Math.max(report.rev, rev);
    const { members, alarmCleared } = await admin.defragmentAll((name) =>
      onProgress?.({ step: `Defragmenting ${name}` }),
    );
    report.defragmented = members.filter(({ error }) => error === undefined).map(({ name }) => name);
    report.alarmCleared ||= alarmCleared;
    for (const { name, error } of members)
      if (error !== undefined) this.#warnings.add(`etcd member ${name} was not defragmented. ${error}`);
    const { dbBytes = 0, quotaUse = 0 } = fullest(await admin.members());
    report.bytesAfter = dbBytes;
    this.#quotaUse = quotaUse;
  }

  #view(): Promise<JournalView> {
    return this.#parts.journalStore.view();
  }
}
