import { AnnalsError } from '../../errors/index.ts';
import { parseOwn } from '../catalog/format.ts';
import { type OffClockNote, offClocks } from '../clock/off-clocks.ts';
import { tickStopwatch } from '../clock/stopwatch.ts';
import type { Context } from '../context.ts';
import { checkWhole } from '../errors.ts';
import { type Check, getRange, under } from '../etcd/types.ts';
import { KEEPER } from '../layout.ts';
import type { Notes } from '../notes.ts';
import type { CallOptions } from '../options.ts';
import { isInFuture } from './dating.ts';
import { unfinishedDropIn } from './dropping.ts';
import { type Log, type LogView, untilUnovertaken } from './log.ts';
import type { JournalReader } from './reader.ts';
import { redate } from './redate.ts';
import {
  checkRetention,
  cutForBytes,
  defaultRetention,
  historyOf,
  RETENTION,
  type Retention,
  spanOf,
  storedBytes,
} from './retention.ts';
import { sweep } from './sweep.ts';
import type { Tail } from './tail.ts';
import { type Editor, trim } from './trim.ts';

/** Each trim rewrites the base, so the keeper takes this share of the limit off at once. */
const SLACK = 0.1;

/** The journal's span and size. */
export interface JournalStatus {
  /** The current revision, and the one up to which history is sealed. */
  rev: number;
  completeThrough: number;
  /** The oldest point that can be read. Its revision is 0 until something is trimmed. */
  oldest: { rev: number; time: string | undefined };
  /** How many seconds back from now that is. */
  span: number;
  /** Of the last sealed change. */
  newestTime: string | undefined;
  /** Sealed changes, their segments, and their bytes as stored and before compression. */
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
  /** `compact` was cut short while it dropped history. Running it again finishes that. */
  dropUnfinished?: true;
}

function timeOf(clock: number | undefined): string | undefined {
  return clock ? new Date(clock).toISOString() : undefined;
}

/** Care of the history. The keeper does all of this by itself; these calls do it now. */
export class Journal {
  readonly #context: Context;
  readonly #log: Log;
  readonly #tail: Tail;
  readonly #reader: JournalReader;
  readonly #notes: Notes;
  readonly #offClock: OffClockNote;

  /** @internal */
  constructor(context: Context, tail: Tail, reader: JournalReader, notes: Notes, offClock: OffClockNote) {
    this.#offClock = offClock;
    this.#context = context;
    this.#log = reader.log;
    this.#tail = tail;
    this.#reader = reader;
    this.#notes = notes;
  }

  /** The journal's span, size and keeper. */
  async status({ signal }: CallOptions = {}): Promise<JournalStatus> {
    const { etcd, layout } = this.#context;
    const gets = [getRange(under(layout.outbox), { countOnly: true }), { get: layout.notes + KEEPER }];
    const [view, retention, { results }] = await Promise.all([
      this.#log.view(signal),
      this.retention({ signal }),
      etcd.read(gets, { signal }),
    ]);
    const history = historyOf(view);
    const keeper = results[1]!.kvs[0];
    const dropped = await unfinishedDropIn(this.#context, view, signal);
    const horizon = dropped ?? view.state.horizon;
    const oldest = horizon.clock || history[0]?.firstClock;
    return {
      rev: view.now.rev,
      completeThrough: view.sealed.rev,
      oldest: { rev: horizon.rev, time: timeOf(oldest) },
      span: spanOf(oldest, this.#context.clock),
      newestTime: timeOf(view.state.clock),
      changes: history.reduce((sum, { changes }) => sum + changes, 0),
      segments: history.length,
      bytes: storedBytes(history),
      rawBytes: history.reduce((sum, { rawBytes }) => sum + rawBytes, 0),
      baseBytes: storedBytes(view.segments) - storedBytes(history),
      unsealed: results[0]!.count,
      keeper: keeper && parseOwn(keeper),
      retention,
      ...(dropped && { dropUnfinished: true }),
    };
  }

  /** Seals everything up to now, and returns that revision. */
  async flush({ signal }: CallOptions = {}): Promise<number> {
    if (this.#context.settings.readOnly) throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot seal.');
    const { now } = await this.#log.view(signal);
    await this.#tail.seal(now.rev, signal);
    return now.rev;
  }

  /** The limits in force: those stored with the registry, or else the defaults. */
  async retention(options?: CallOptions): Promise<Retention> {
    const [quota, stored] = await Promise.all([
      this.#context.gauge.quota(),
      this.#notes.get<Retention>(RETENTION, options),
    ]);
    return { ...defaultRetention(quota), ...stored };
  }

  /** Stores new limits with the registry, for whichever process is keeper. One that was never set follows its default. */
  async setRetention(limits: Partial<Retention>, options?: CallOptions): Promise<Retention> {
    const given = Object.entries(limits).filter(([, value]) => value !== undefined);
    const chosen = { ...(await this.#notes.get<Retention>(RETENTION, options)), ...Object.fromEntries(given) };
    checkRetention(chosen);
    await this.#notes.set(RETENTION, chosen, options);
    return this.retention(options);
  }

  /** Drops the history up to and including revision `through`. The state as of that revision stays readable. */
  async trim(through: number, { signal }: CallOptions = {}): Promise<void> {
    checkWhole('through', through);
    await this.flush({ signal });
    await this.#trim(through, this.#editor(undefined, signal));
  }

  /** Seals, applies retention exactly, and collects leftovers. */
  async maintain({ signal }: CallOptions = {}): Promise<void> {
    await this.flush({ signal });
    await this.#enforce(this.#editor(undefined, signal), true);
  }

  /** @internal The keeper's round: as `maintain`, but it lets a little excess build up before it trims. */
  keep(fence: Check | undefined, signal: AbortSignal): Promise<void> {
    return this.#enforce(this.#editor(fence, signal), false);
  }

  async #enforce(editor: Editor, isAskedFor: boolean): Promise<void> {
    const { signal } = editor;
    const { clock } = this.#context;
    await clock.ready();
    const [view, { maxAge, maxBytes }] = await Promise.all([this.#log.view(signal), this.retention({ signal })]);
    if (view.stateRev === 0 || view.state.dropping) return;
    await this.#offClock.update();
    // A fast process that wrote first had nothing to tell it which clock is wrong. Now a second one sides with etcd's.
    if (clock.isConfirmed && isInFuture(view.state.clock, clock)) {
      if ((await offClocks(this.#context, signal)).some(({ seconds }) => seconds > 0)) await redate(editor);
    }
    const kept = maxBytes * (isAskedFor ? 1 : 1 - SLACK);
    const forBytes = storedBytes(historyOf(view)) > maxBytes ? cutForBytes(view, kept) : 0;
    const cut = Math.max(forBytes, await this.#cutForAge(editor, view, maxAge, isAskedFor));
    if (cut > view.state.horizon.rev) await this.#trim(cut, editor);
    await sweep(editor);
  }

  /** No one clock decides that history is old. The stopwatch must agree, or for an explicit call, etcd's clock. */
  async #cutForAge({ fence, signal }: Editor, view: LogView, maxAge: number, isAskedFor: boolean): Promise<number> {
    const { clock } = this.#context;
    const tick = { horizon: view.state.horizon.rev, latest: view.state.last, maxAge, fence, signal };
    const byStopwatch = await tickStopwatch(this.#context, tick);
    const oldest = historyOf(view).find(({ firstClock }) => firstClock > 0)?.firstClock ?? Infinity;
    if (oldest >= clock.now() - maxAge * 1000 * (isAskedFor ? 1 : 1 + SLACK)) return 0;
    const isSure = isAskedFor && clock.isConfirmed && (await offClocks(this.#context, signal)).length === 0;
    if (!isSure && byStopwatch === 0) return 0;
    const { position } = await this.#reader.resolve({ at: new Date(clock.now() - maxAge * 1000), signal });
    return isSure ? position.rev : Math.min(position.rev, byStopwatch);
  }

  #trim(cut: number, editor: Editor): Promise<void> {
    return untilUnovertaken(async () => {
      // Trimming asks etcd which records were current at the journal's end, so that must be a revision it still has.
      const { sealed } = await this.#log.view(editor.signal);
      if ((await this.#log.batchAt(sealed.rev)) === undefined) await this.flush(editor);
      await trim(editor, Math.min(cut, sealed.rev));
    });
  }

  #editor(fence: Check | undefined, signal: AbortSignal | undefined): Editor {
    return { context: this.#context, log: this.#log, fence, signal };
  }
}
