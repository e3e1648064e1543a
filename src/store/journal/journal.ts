import { AnnalsError } from '../../errors/index.ts';
import { parseOwn } from '../catalog/format.ts';
import type { Context } from '../context.ts';
import { checkWhole } from '../errors.ts';
import { type Check, getRange, under } from '../etcd/types.ts';
import type { Notes } from '../notes.ts';
import type { CallOptions } from '../options.ts';
import { type Log, untilUnovertaken } from './log.ts';
import type { JournalReader } from './reader.ts';
import {
  checkRetention,
  cutForBytes,
  defaultRetention,
  historyOf,
  RETENTION,
  type Retention,
  storedBytes,
} from './retention.ts';
import { sweep } from './sweep.ts';
import { KEEPER, type Tail } from './tail.ts';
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

  /** @internal */
  constructor(context: Context, tail: Tail, reader: JournalReader, notes: Notes) {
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
    const { horizon, clock } = view.state;
    return {
      rev: view.now.rev,
      completeThrough: view.sealed.rev,
      oldest: { rev: horizon.rev, time: timeOf(horizon.clock || history[0]?.firstClock) },
      newestTime: timeOf(clock),
      changes: history.reduce((sum, { changes }) => sum + changes, 0),
      segments: history.length,
      bytes: storedBytes(history),
      rawBytes: history.reduce((sum, { rawBytes }) => sum + rawBytes, 0),
      baseBytes: storedBytes(view.segments) - storedBytes(history),
      unsealed: results[0]!.count,
      keeper: keeper && parseOwn(keeper),
      retention,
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
    return { ...defaultRetention, ...(await this.#notes.get<Retention>(RETENTION, options)) };
  }

  /** Stores new limits with the registry, for whichever process is keeper. */
  async setRetention(limits: Partial<Retention>, options?: CallOptions): Promise<Retention> {
    const given = Object.entries(limits).filter(([, value]) => value !== undefined);
    const retention = { ...(await this.retention(options)), ...Object.fromEntries(given) };
    checkRetention(retention);
    await this.#notes.set(RETENTION, retention, options);
    return retention;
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
    await this.#enforce(this.#editor(undefined, signal), 0);
  }

  /** @internal The keeper's round: as `maintain`, but it lets a little excess build up before it trims. */
  keep(fence: Check | undefined, signal: AbortSignal): Promise<void> {
    return this.#enforce(this.#editor(fence, signal), SLACK);
  }

  async #enforce(editor: Editor, slack: number): Promise<void> {
    const { signal } = editor;
    const [view, { maxAge, maxBytes }] = await Promise.all([this.#log.view(signal), this.retention({ signal })]);
    if (view.stateRev === 0) return;
    const history = historyOf(view);
    const oldest = history.find(({ firstClock }) => firstClock > 0)?.firstClock ?? Infinity;
    let cut = storedBytes(history) > maxBytes ? cutForBytes(view, maxBytes * (1 - slack)) : 0;
    if (oldest < Date.now() - maxAge * 1000 * (1 + slack)) {
      const { position } = await this.#reader.resolve({ at: new Date(Date.now() - maxAge * 1000), signal });
      cut = Math.max(cut, position.rev);
    }
    if (cut > 0) await this.#trim(cut, editor);
    await sweep(editor);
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
