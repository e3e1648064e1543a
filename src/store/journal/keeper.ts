import { keepRunning } from '../../async/index.ts';
import { hasCode, messageOf } from '../../errors/index.ts';
import { formatDuration } from '../../query/index.ts';
import { fenceCheck } from '../core/election/fence.ts';
import { type Check, getRange, under } from '../core/etcd/types.ts';
import { KEEPER } from '../core/layout.ts';
import type { Journal, JournalNotes } from './journal.ts';
import { JournalChanged, oldestClockOf, oldestOf } from './read/journal-store.ts';
import { EtcdCompactor } from './retain/etcd-compactor.ts';
import { MaintenanceTimer } from './retain/maintenance-timer.ts';
import { secondsSince } from './retain/retention.ts';
import { sealContinuously } from './seal/continuous.ts';
import type { JournalParts } from './seal/parts.ts';

type Needs = Pick<
  JournalParts,
  | 'settings'
  | 'etcd'
  | 'layout'
  | 'codec'
  | 'clock'
  | 'gauge'
  | 'logger'
  | 'meter'
  | 'closing'
  | 'journalStore'
  | 'sealThrough'
  | 'editor'
  | 'ownCommits'
>;

/** A process stands for keeper once it has outlived its first write by this long, or has written this much. */
const LONG_LIVED_MS = 1000;
const BUSY_RECORDS = 250;
const BUSY_BYTES = 512 * 1024;
const LOG_SPAN_EVERY_MS = 3_600_000;
/** With no keeper, a short-lived writer that finds this many batches in the outbox seals them before it leaves. */
const BACKLOG = 100;
/** It also seals if it has written this much itself, since a hundred such writers could fill a small etcd. */
const HEAVY_BYTES = 16 * 1024;

/** Other work that goes with being a keeper. */
interface Duties {
  /** Runs from when this process stands for election until it closes. */
  whileStanding: () => Promise<void>;
  /** Starts work that lasts until `signal` says that this process is no longer keeper. */
  onElected: (signal: AbortSignal) => Promise<void>;
}

/** Stands for election as keeper. While elected, it seals the journal, applies retention and compacts etcd. */
export class Keeper {
  readonly #parts: Needs;
  readonly #journal: Journal;
  readonly #notes: JournalNotes;
  readonly #duties: Duties;
  #timer: NodeJS.Timeout | undefined;
  #standing: Promise<void> | undefined;
  readonly #compactor: EtcdCompactor;
  readonly #written = { records: 0, bytes: 0 };
  #spanLoggedAt = -Infinity;
  /** It has been elected, and has not yet applied retention. */
  #owesMaintenance = false;

  constructor(parts: Needs, journal: Journal, notes: JournalNotes, duties: Duties) {
    this.#duties = duties;
    this.#parts = parts;
    this.#journal = journal;
    this.#notes = notes;
    this.#compactor = new EtcdCompactor(parts);
    if (parts.settings.keeper) this.#standing = this.#stand();
  }

  /** Called on every write. */
  noticeWrite(records: number, bytes: number): void {
    if (this.#standing || this.#parts.settings.keeper !== undefined) return;
    const stand = (): void => void (this.#standing ??= this.#stand());
    this.#timer ??= setTimeout(stand, LONG_LIVED_MS).unref();
    this.#written.records += records;
    this.#written.bytes += bytes;
    const isBusy = this.#written.records >= BUSY_RECORDS || this.#written.bytes >= BUSY_BYTES;
    if (isBusy && !this.#parts.closing.aborted) stand();
  }

  /** Runs during `close`. Where only short-lived writers run, this is all the maintenance that the journal gets. */
  async stop(signal: AbortSignal): Promise<void> {
    clearTimeout(this.#timer);
    await this.#standing;
    if (!this.#timer) return;
    const { etcd, layout } = this.#parts;
    const gets = [getRange(under(layout.outbox), { countOnly: true }), { get: layout.notes + KEEPER }];
    const [outbox, keeper] = (await etcd.read(gets, { timeout: 500 })).results;
    if (keeper!.count > 0) return;
    const mustSeal = outbox!.count >= BACKLOG || (outbox!.count > 0 && this.#written.bytes >= HEAVY_BYTES);
    if (!mustSeal && !this.#owesMaintenance) return;
    if (mustSeal) await this.#journal.flush({ signal });
    await this.#journal.keep({ signal });
    await this.#compactor.round(signal);
  }

  async #stand(): Promise<void> {
    await Promise.all([this.#standAsKeeper(), this.#duties.whileStanding()]);
  }

  async #standAsKeeper(): Promise<void> {
    const { closing, logger } = this.#parts;
    await this.#repeat(closing, async () => {
      await using leadership = await this.#notes.campaign(KEEPER, { signal: closing });
      const { signal } = leadership;
      const fence = fenceCheck(leadership.fence);
      logger.info({}, 'Elected keeper of the journal');
      this.#owesMaintenance = true;
      await this.#duties.onElected(signal);
      const timer = new MaintenanceTimer(this.#parts);
      await Promise.all([
        this.#repeat(signal, () => sealContinuously(this.#parts, { fence, signal }, (seen) => timer.notice(seen))),
        this.#repeat(signal, async () => {
          const isUrged = await timer.next(signal);
          if (!signal.aborted) await this.#maintain(fence, isUrged, signal);
        }),
      ]);
    });
  }

  async #maintain(fence: Check, isUrged: boolean, signal: AbortSignal): Promise<void> {
    const { logger, clock } = this.#parts;
    // Compacting comes first, as a trim takes room before it frees any. Retention is applied even if that fails.
    await this.#compactor.round(signal, isUrged).finally(() => this.#journal.keep({ fence, signal }));
    this.#owesMaintenance = false;
    const view = await this.#parts.journalStore.view(signal);
    const seconds = secondsSince(oldestClockOf(view), clock);
    const { rev } = oldestOf(view);
    if (rev === 0 || performance.now() - this.#spanLoggedAt < LOG_SPAN_EVERY_MS) return;
    this.#spanLoggedAt = performance.now();
    logger.info({ span: formatDuration(seconds * 1000), rev }, 'Retention has dropped older history');
  }

  /** Repeats `work` until `signal` aborts. */
  #repeat(signal: AbortSignal, work: () => Promise<void>): Promise<void> {
    const onFailure = (error: unknown): void => {
      const isRoutine = error instanceof JournalChanged || hasCode(error, 'FENCED', 'HISTORY_GONE');
      this.#parts.logger[isRoutine ? 'debug' : 'warn']({ error: messageOf(error) }, 'The keeper will try again');
    };
    return keepRunning(work, { signal, onFailure, delays: [25, 5000] });
  }
}
