import { childOf } from '../../async/abort.ts';
import { backoff, pause } from '../../async/timing.ts';
import { hasCode, messageOf } from '../../errors/index.ts';
import type { Context } from '../context.ts';
import type { Position } from '../cursor.ts';
import { isFault } from '../etcd/errors.ts';
import { type Check, getRange, under } from '../etcd/types.ts';
import { KEEPER } from '../layout.ts';
import type { Notes } from '../notes.ts';
import { formatDuration } from '../query/time.ts';
import { Upkeep } from '../space/upkeep.ts';
import { fenceCheck } from '../write/intent.ts';
import { ChoreTimer } from './chore-timer.ts';
import { type Fed, feed } from './feed.ts';
import type { Journal } from './journal.ts';
import { type Log, Overtaken } from './log.ts';
import { historyOf, spanOf } from './retention.ts';
import { Sealer } from './sealer.ts';
import type { Tail } from './tail.ts';

/** A process stands for keeper once it has outlived its first write by this long, or has written this much. */
const LONG_LIVED_MS = 1000;
const BUSY_RECORDS = 250;
const BUSY_BYTES = 512 * 1024;
const SEAL_AFTER_MS = 2000;
/** On an etcd that others write to, the journal's end is moved up this often, to stay ahead of compaction. */
const ADVANCE_EVERY_MS = 30_000;
/** How long the next revision may take to be known as this process's own, before etcd is asked what it was. */
const OWN_PATIENCE_MS = 100;
const LOG_SPAN_EVERY_MS = 3_600_000;
/** With no keeper, a short-lived writer that finds this many batches in the outbox seals them before it leaves. */
const BACKLOG = 100;
/** So it does if it has written this much itself, as a hundred such writers could fill a small etcd. */
const HEAVY_BYTES = 16 * 1024;

/** Stands for keeper, and while elected seals, records what nobody journalled, applies retention and compacts etcd. */
export class Keeper {
  readonly #context: Context;
  readonly #log: Log;
  readonly #tail: Tail;
  readonly #journal: Journal;
  readonly #notes: Notes;
  #timer: NodeJS.Timeout | undefined;
  #standing: Promise<void> | undefined;
  readonly #upkeep: Upkeep;
  readonly #written = { records: 0, bytes: 0 };
  #spanLoggedAt = -Infinity;
  /** It has been elected, and has not yet applied retention. */
  #owesChores = false;

  constructor(context: Context, log: Log, tail: Tail, journal: Journal, notes: Notes) {
    this.#context = context;
    this.#log = log;
    this.#tail = tail;
    this.#journal = journal;
    this.#notes = notes;
    this.#upkeep = new Upkeep(context, log, tail);
    if (context.settings.keeper) this.#standing = this.#stand();
  }

  /** Called on every write. */
  noticeWrite(records: number, bytes: number): void {
    if (this.#standing || this.#context.settings.keeper !== undefined) return;
    const stand = (): void => void (this.#standing ??= this.#stand());
    this.#timer ??= setTimeout(stand, LONG_LIVED_MS).unref();
    this.#written.records += records;
    this.#written.bytes += bytes;
    const isBusy = this.#written.records >= BUSY_RECORDS || this.#written.bytes >= BUSY_BYTES;
    if (isBusy && !this.#context.closing.aborted) stand();
  }

  /** Called once `closing` has aborted. Where only short-lived writers run, what is done here is all the care there is. */
  async stop(signal: AbortSignal): Promise<void> {
    clearTimeout(this.#timer);
    await this.#standing;
    if (!this.#timer) return;
    const { etcd, layout } = this.#context;
    const gets = [getRange(under(layout.outbox), { countOnly: true }), { get: layout.notes + KEEPER }];
    const [outbox, keeper] = (await etcd.read(gets, { timeout: 500 })).results;
    if (keeper!.count > 0) return;
    const mustSeal = outbox!.count >= BACKLOG || (outbox!.count > 0 && this.#written.bytes >= HEAVY_BYTES);
    if (!mustSeal && !this.#owesChores) return;
    if (mustSeal) await this.#journal.flush({ signal });
    await this.#journal.keep(undefined, signal);
    await this.#upkeep.round(signal);
  }

  async #stand(): Promise<void> {
    const { closing, logger } = this.#context;
    await this.#persist(closing, async () => {
      await using leadership = await this.#notes.campaign(KEEPER, { signal: closing });
      const { signal } = leadership;
      const fence = fenceCheck(leadership.fence);
      logger.info({}, 'Elected keeper of the journal');
      this.#owesChores = true;
      const timer = new ChoreTimer(this.#context);
      await Promise.all([
        this.#persist(signal, () => this.#seal(fence, timer, signal)),
        this.#persist(signal, async () => {
          const isUrged = await timer.next(signal);
          if (!signal.aborted) await this.#doChores(fence, isUrged, signal);
        }),
      ]);
      this.#context.meter.historySpans(undefined);
    });
  }

  async #doChores(fence: Check, isUrged: boolean, signal: AbortSignal): Promise<void> {
    const { meter, logger, clock } = this.#context;
    // Compacting comes first, as a trim takes room before it frees any. Retention is applied even if that fails.
    await this.#upkeep.round(signal, isUrged).finally(() => this.#journal.keep(fence, signal));
    this.#owesChores = false;
    const view = await this.#log.view(signal);
    const seconds = spanOf(view.state.horizon.clock || historyOf(view)[0]?.firstClock, clock);
    meter.historySpans(seconds);
    if (view.state.horizon.rev === 0 || performance.now() - this.#spanLoggedAt < LOG_SPAN_EVERY_MS) return;
    this.#spanLoggedAt = performance.now();
    logger.info(
      { span: formatDuration(seconds * 1000), rev: view.state.horizon.rev },
      'Retention has dropped older history',
    );
  }

  /** Repeats `work` until `signal` aborts, backing off while it fails. */
  async #persist(signal: AbortSignal, work: () => Promise<void>): Promise<void> {
    for (let failures = 0; !signal.aborted;) {
      const started = performance.now();
      try {
        await work();
        failures = 0;
      } catch (error) {
        if (signal.aborted) return;
        if (performance.now() - started > 10_000) failures = 0;
        const routine = error instanceof Overtaken || hasCode(error, 'FENCED', 'HISTORY_GONE');
        this.#context.logger[routine ? 'debug' : 'warn']({ error: messageOf(error) }, 'The keeper will try again');
        await pause(backoff(failures++, 25, 5000), signal);
      }
    }
  }

  async #seal(fence: Check, timer: ChoreTimer, signal: AbortSignal): Promise<void> {
    const view = await this.#log.view(signal);
    const sealer = new Sealer(this.#context, this.#log, view, fence);
    let advanced = performance.now();
    try {
      for await (const { revisions, flush } of this.#everythingAfter(view.sealed, signal)) {
        await sealer.add(revisions);
        if (flush || sealer.waited >= SEAL_AFTER_MS) await sealer.seal();
        else if (performance.now() - advanced >= ADVANCE_EVERY_MS) {
          advanced = performance.now();
          const { now, sealed } = await this.#log.view(signal);
          if (now.rev > sealed.rev) await sealer.seal();
        }
        timer.notice(revisions, flush);
      }
    } catch (error) {
      // What was seen live is better than anything deduced later, so a keeper that has resigned to close seals it too.
      if (this.#context.closing.aborted) sealer.fence = undefined;
      if (sealer.waited > 0 && !(error instanceof Overtaken) && !hasCode(error, 'TIMELINE_ENDED')) await sealer.seal();
      if (!isFault(error, 'compacted')) throw error;
      await this.#tail.sealCompacted(view, error.compactRev, fence, signal);
    }
  }

  /** From a watch, but for the stretches in which this process writes alone and so knows every revision already. */
  async *#everythingAfter(start: Position, signal: AbortSignal): AsyncGenerator<Fed> {
    const { ownCommits } = this.#context;
    ownCommits.collecting = true;
    try {
      for (let position = start; ;) {
        position = yield* this.#watched(position, signal);
        while (!signal.aborted) {
          const fed = await ownCommits.after(position, OWN_PATIENCE_MS);
          if (fed.revisions.length === 0) break;
          position = fed.revisions.at(-1)!;
          yield fed;
        }
      }
    } finally {
      ownCommits.collecting = false;
      ownCommits.clear();
    }
  }

  /** Ends as soon as this process writes alone, even while etcd is still putting together what it has to send. */
  async *#watched(start: Position, signal: AbortSignal): AsyncGenerator<Fed, Position> {
    const { ownCommits } = this.#context;
    const leg = childOf(signal);
    let position = start;
    const endIfAlone = (): void => {
      if (ownCommits.isAloneAt(position.rev)) leg.abort();
    };
    ownCommits.listen(endIfAlone);
    try {
      for await (const fed of feed(this.#context, position, { patience: 500, signal: leg.signal })) {
        position = fed.revisions.at(-1) ?? position;
        yield fed;
        endIfAlone();
      }
    } catch (error) {
      if (signal.aborted || error !== leg.signal.reason) throw error;
    } finally {
      ownCommits.listen(undefined);
      leg.abort();
    }
    return position;
  }
}
