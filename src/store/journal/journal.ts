import { childOf } from '../../async/index.ts';
import { AnnalsError, checkWhole } from '../../errors/index.ts';
import { parseBookkeeping } from '../core/catalog/format.ts';
import { type OffClockNote, offClocks } from '../core/clock/off-clocks.ts';
import type { CampaignOptions, Leadership } from '../core/election/election.ts';
import { getRange, under } from '../core/etcd/types.ts';
import { KEEPER, SHIPPING_FAILURE } from '../core/layout.ts';
import type { CallOptions } from '../core/options.ts';
import { archiveStatus, type ArchiveStatus, timeOf } from './archive-status.ts';
import { isInFuture } from './read/dating.ts';
import { droppableThrough, oldestClockOf, oldestOf, retryIfJournalChanges } from './read/journal-store.ts';
import { cutForAge } from './retain/age.ts';
import { redate } from './retain/redate.ts';
import {
  checkRetention,
  cutForBytes,
  readLimits,
  readRetention,
  RETENTION,
  type Retention,
  secondsSince,
  SLACK,
} from './retain/retention.ts';
import { sweep } from './retain/sweep.ts';
import { trim } from './retain/trim.ts';
import { unfinishedDropIn } from './retain/unfinished-drop.ts';
import { type ArchiveProgress, type ArchiveUpkeep, noArchive } from './retain/upkeep.ts';
import type { EditOptions } from './seal/editor.ts';
import type { JournalParts } from './seal/parts.ts';

/** This is the journal's public face, so it has all the journal's parts. */
type Needs = JournalParts & {
  upkeep: () => Promise<ArchiveUpkeep>;
  /** Drops whatever else is kept only for as long as the history is. */
  afterTrim: (signal: AbortSignal | undefined) => Promise<unknown>;
};

/** What `setArchive` and `archive` take. */
export interface ArchiveOptions extends CallOptions {
  onProgress?: (progress: ArchiveProgress) => void;
}

/** The journal's span and size. */
export interface JournalStatus {
  /** The current revision, and the one up to which history is sealed. */
  rev: number;
  completeThrough: number;
  /** The oldest point that can be read, from etcd or the archive. Its revision is 0 until history is dropped. */
  oldest: { rev: number; time: string | undefined };
  /** How many seconds back from now that is. */
  span: number;
  /** The time of the last sealed change. */
  newestTime: string | undefined;
  /** The sealed changes that etcd holds, their segments, and their bytes as stored and before compression. */
  changes: number;
  segments: number;
  bytes: number;
  rawBytes: number;
  /** What is left of trimmed history: the records that were still current. */
  baseBytes: number;
  /** Batches that wait in the outbox. */
  unsealed: number;
  keeper: { actor: string; since: string } | undefined;
  retention: Retention;
  /** Absent if the registry has no archive. */
  archive?: ArchiveStatus;
  /** `compact` was cut short while it dropped history. Running it again finishes that. */
  dropUnfinished?: true;
}

/** What the journal needs of the registry's notes: to keep its limits, and to elect its keeper. */
export interface JournalNotes {
  get<T>(name: string, options?: CallOptions): Promise<T | undefined>;
  set(name: string, value: unknown, options?: CallOptions): Promise<void>;
  campaign(name: string, options: CampaignOptions): Promise<Leadership>;
}

/** Maintenance of the history. The keeper does all of this by itself, and these calls do it now. */
export class Journal {
  readonly #parts: Needs;
  readonly #notes: JournalNotes;
  readonly #offClock: OffClockNote;

  /** @internal */
  constructor(parts: Needs, notes: JournalNotes, offClock: OffClockNote) {
    this.#parts = parts;
    this.#notes = notes;
    this.#offClock = offClock;
  }

  /** The journal's span, size and keeper. */
  async status({ signal }: CallOptions = {}): Promise<JournalStatus> {
    const { etcd, layout } = this.#parts;
    const gets = [getRange(under(layout.outbox), { countOnly: true }), { get: layout.notes + KEEPER }];
    const [view, archive, retention, { results }] = await Promise.all([
      this.#parts.journalStore.view(signal),
      archiveStatus(this.#parts, signal),
      this.retention({ signal }),
      etcd.read(gets, { signal }),
    ]);
    const history = view.index.totals({ after: view.state.horizon.rev });
    const keeper = results[1]!.kvs[0];
    const dropped = await unfinishedDropIn(this.#parts, view, signal);
    const horizon = dropped && !archive ? dropped : oldestOf(view);
    const oldest = horizon.clock || oldestClockOf(view);
    return {
      rev: view.now.rev,
      completeThrough: view.sealed.rev,
      oldest: { rev: horizon.rev, time: timeOf(oldest) },
      span: secondsSince(oldest, this.#parts.clock),
      newestTime: timeOf(view.state.clock),
      ...history,
      baseBytes: view.index.totals({}).bytes - history.bytes,
      unsealed: results[0]!.count,
      keeper: keeper && parseBookkeeping(keeper),
      retention,
      ...(archive && { archive }),
      ...(dropped && { dropUnfinished: true }),
    };
  }

  /** Seals everything up to now, and returns that revision. */
  async flush({ signal }: CallOptions = {}): Promise<number> {
    if (this.#parts.settings.readOnly) throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot seal.');
    const { now } = await this.#parts.journalStore.view(signal);
    await this.#parts.sealThrough(now.rev, signal);
    return now.rev;
  }

  /** The limits in force: those stored with the registry, or else the defaults. */
  retention({ signal }: CallOptions = {}): Promise<Retention> {
    return readRetention(this.#parts, signal);
  }

  /** Stores new limits with the registry, where the keeper finds them. A limit that was never set keeps its default. */
  async setRetention(limits: Partial<Retention>, options?: CallOptions): Promise<Retention> {
    const given = Object.entries(limits).filter(([, value]) => value !== undefined);
    const chosen = { ...(await this.#notes.get<Retention>(RETENTION, options)), ...Object.fromEntries(given) };
    checkRetention(chosen);
    await this.#notes.set(RETENTION, chosen, options);
    return this.retention(options);
  }

  /**
   * Gives the registry an archive, in a directory or at `s3://BUCKET/PATH`, and ships the history that there is. This
   * raises the stored format, so release 0.1.0 can no longer use the registry. Given the place to which the archive's
   * files have been copied, it moves the archive there.
   */
  async setArchive(location: string, options: ArchiveOptions = {}): Promise<ArchiveStatus> {
    await this.#withUpkeep(options, (upkeep, signal) => upkeep.link(location, signal));
    return this.archive(options);
  }

  /** Ships everything up to now to the archive, merges its small files, and applies retention exactly. */
  async archive(options: ArchiveOptions = {}): Promise<ArchiveStatus> {
    const { onProgress } = options;
    return this.#withUpkeep(options, async (upkeep, signal) => {
      if (!(await this.#hasArchive(signal))) throw noArchive();
      await upkeep.round({ isAskedFor: true, onProgress, signal });
      if (await this.#notes.get(SHIPPING_FAILURE, { signal }))
        await this.#notes.set(SHIPPING_FAILURE, undefined, { signal });
      await this.#enforce({ signal }, true);
      return (await archiveStatus(this.#parts, signal))!;
    });
  }

  /**
   * Gives the archive up, even if it cannot be reached. The history that only the archive holds can no longer be read,
   * and etcd may again drop what is not shipped. The archive's files stay as they are.
   */
  abandonArchive(options: CallOptions = {}): Promise<void> {
    return this.#withUpkeep(options, (upkeep, signal) => upkeep.unlink(signal));
  }

  /**
   * Drops the history up to and including revision `through`, from etcd and from the archive. The state as of that
   * revision stays readable.
   */
  async trim(through: number, { signal }: CallOptions = {}): Promise<void> {
    checkWhole('through', through);
    await this.flush({ signal });
    if (await this.#hasArchive(signal)) {
      await this.#withUpkeep({ signal }, (upkeep, stop) => upkeep.dropThrough(through, { signal: stop }));
    }
    await this.#trim(through, { signal });
    await this.#parts.afterTrim(signal);
  }

  /** Seals, ships if there is an archive, applies retention exactly, and collects leftovers. */
  async maintain({ signal }: CallOptions = {}): Promise<void> {
    await this.flush({ signal });
    await ((await this.#hasArchive(signal)) ? this.archive({ signal }) : this.#enforce({ signal }, true));
  }

  async #hasArchive(signal: AbortSignal | undefined): Promise<boolean> {
    return (await this.#parts.journalStore.view(signal)).archive !== undefined;
  }

  /** Runs work that changes the archive. Its signal also aborts when the connection closes. */
  async #withUpkeep<T>(
    { signal }: CallOptions,
    work: (upkeep: ArchiveUpkeep, signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const { settings, closing, upkeep } = this.#parts;
    if (settings.readOnly) throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot change the archive.');
    const scope = childOf(closing, signal);
    return work(await upkeep(), scope.signal).finally(() => scope.abort());
  }

  /** @internal The keeper's round: as `maintain`, but it lets a little excess build up before it trims. */
  keep(options: EditOptions): Promise<void> {
    return this.#enforce(options, false);
  }

  async #enforce(options: EditOptions, isAskedFor: boolean): Promise<void> {
    const { signal } = options;
    const { clock } = this.#parts;
    await clock.ready();
    const [view, { retention, maxAgeInEtcd }] = await Promise.all([
      this.#parts.journalStore.view(signal),
      readLimits(this.#parts, signal),
    ]);
    const { maxAge: longestAge, maxBytes } = retention;
    if (view.stateRev === 0 || view.state.dropping) return;
    await this.#offClock.update();
    // A process with a fast clock that wrote first could not tell which clock was wrong. This one agrees with etcd.
    if (clock.isConfirmed && isInFuture(view.state.clock, clock)) {
      if ((await offClocks(this.#parts, signal)).some(({ seconds }) => seconds > 0)) await redate(this.#parts, options);
    }
    const kept = maxBytes * (isAskedFor ? 1 : 1 - SLACK);
    const forBytes =
      view.index.totals({ after: view.state.horizon.rev }).bytes > maxBytes ? cutForBytes(view, kept) : 0;
    const age = { firstClock: view.index.firstPast(0)?.firstClock, maxAge: maxAgeInEtcd, longestAge, isAskedFor };
    const cut = Math.max(forBytes, await cutForAge(this.#parts, view, age, options));
    if (Math.min(cut, droppableThrough(view)) > view.state.horizon.rev) await this.#trim(cut, options);
    await this.#parts.afterTrim(signal);
    await sweep(this.#parts, options);
  }

  #trim(cut: number, options: EditOptions): Promise<void> {
    return retryIfJournalChanges(async () => {
      // Trimming asks etcd which records were current at the journal's end, so etcd must still have that revision.
      const view = await this.#parts.journalStore.view(options.signal);
      const { sealed } = view;
      if ((await this.#parts.journalStore.batchAt(sealed.rev)) === undefined) await this.flush(options);
      await trim(this.#parts, Math.min(cut, sealed.rev, droppableThrough(view)), options);
    });
  }
}
