import { childOf, onAbort } from '../../async/abort.ts';
import { backoff, pause } from '../../async/timing.ts';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import type { Engine } from '../engine.ts';
import { checkWhole } from '../errors.ts';
import type { StreamEvent } from '../events.ts';
import type { CallOptions, Fence, QueryOptions } from '../options.ts';
import { sessionTtl } from '../presence/session.ts';
import { Selector } from '../query/selector.ts';
import { compileQuery } from '../query/where.ts';
import { transact } from '../write/transaction.ts';
import { type Bookmark, describeSelection, Ledger, Moved, notesOf, placeAt, type StartingPoint } from './bookmark.ts';
import { Inbox } from './inbox.ts';
import { type RetryOptions, Setbacks } from './setbacks.ts';
import { isThrough } from './status.ts';

/** An idle runner looks this often whether another replica has moved its cursor. */
const LOOK_MS = 1000;

/** What `consume` and `project` both take. Aborting the signal stops them. */
export interface ReplicaOptions<T = unknown> extends CallOptions, QueryOptions<T>, RetryOptions {
  /** Seconds after the active replica's death until another takes over. Default 10, at least 2. */
  ttl?: number;
  /** Milliseconds between moves of an idle cursor to the present, which keep it within retention. Default 30,000. */
  checkpointInterval?: number;
}

/** What a job works with while this process is the active one. */
export interface Turn {
  ledger: Ledger;
  setbacks: Setbacks;
  fence: Fence;
  signal: AbortSignal;
}

/** What sets a consumer and a projection apart. */
export interface Job {
  kind: Bookmark['kind'];
  /** Handles the first of these events, commits that, and tells how many. Blames a failure by `EventFailed`. */
  work(events: readonly StreamEvent[], turn: Turn): Promise<number>;
  /** Why it cannot start without a bookmark, if so. */
  objection?(signal: AbortSignal): Promise<AnnalsError | undefined>;
  /** Deletes its output. */
  clear?(turn: Turn): Promise<unknown>;
}

/** Runs a job as the one active instance of its name, from its stored cursor, and through every failure. */
export class Runner {
  readonly name: string;
  readonly #engine: Engine;
  readonly #notes: ReturnType<typeof notesOf>;
  readonly #selection: Selection;
  readonly #job: Job;
  readonly #options: ReplicaOptions;
  readonly #setbacks: Setbacks;
  readonly #life: AbortController;
  #turn: AbortController | undefined;
  #ended: Promise<void> | undefined;

  constructor(engine: Engine, name: string, selection: Selection, job: Job, options: ReplicaOptions) {
    this.#notes = notesOf(name);
    sessionTtl(options.ttl);
    checkWhole('maxBackoff', options.maxBackoff, 1);
    checkWhole('checkpointInterval', options.checkpointInterval, 1);
    compileQuery(options);
    if (engine.context.settings.readOnly) {
      throw new AnnalsError('FORBIDDEN', `A read-only connection cannot keep the cursor of ${name}. Use watch.`);
    }
    this.name = name;
    this.#engine = engine;
    this.#selection = selection;
    this.#job = job;
    this.#options = options;
    this.#setbacks = new Setbacks(name, engine.context.logger, options);
    this.#life = childOf(engine.context.closing, options.signal);
  }

  get active(): boolean {
    return this.#turn?.signal.aborted === false;
  }

  /** Resolves once the cursor is stored, so that whatever is written afterwards will be handled by some replica. */
  async start(from: StartingPoint): Promise<void> {
    try {
      await Selector.of(this.#engine.context, this.#selection);
      const { selection } = await this.#enrol(from, this.#life.signal);
      if (JSON.stringify(selection) !== JSON.stringify(this.#identity().selection)) {
        const message =
          `${this.name} last followed another selection, and goes on from its cursor. ` +
          'If another program uses this name, choose another: each would miss what the other has passed.';
        this.#engine.context.logger.warn({ consumer: this.name }, message);
      }
    } catch (error) {
      this.#life.abort();
      throw error;
    }
    this.#ended = this.#engine.context.chores.track(this.#stand());
  }

  /** Sets the cursor, whichever replica is active. */
  async move(to: StartingPoint, clearing: true | undefined, { signal }: CallOptions = {}): Promise<void> {
    this.#engine.context.closing.throwIfAborted();
    const bookmark = { ...this.#identity(), ...(await placeAt(this.#engine, to, signal)), clearing };
    await this.#engine.notes.set(this.#notes.bookmark, bookmark, { signal });
    this.#turn?.abort(new Moved());
  }

  async caughtUp(write?: { rev: number } | number, options: CallOptions = {}): Promise<void> {
    const { labels, where } = this.#options;
    const given = typeof write === 'object' ? write.rev : write;
    checkWhole('rev', given);
    const waiting = childOf(this.#life.signal, options.signal);
    const { signal } = waiting;
    try {
      const until = given ?? (await this.#engine.journal.log.now(signal)).rev;
      for (let tries = 0; ; tries++) {
        const bookmark = await this.#engine.notes.get<Bookmark>(this.#notes.bookmark, { signal });
        if (bookmark && (await isThrough(this.#engine, bookmark, this.#selection, { labels, where, until, signal })))
          return;
        await pause(backoff(tries, 10, 250), signal);
      }
    } finally {
      waiting.abort();
    }
  }

  async stop(): Promise<void> {
    this.#life.abort(new AnnalsError('CLOSED', `${this.name} is stopped.`));
    await this.#ended;
  }

  #identity(): Pick<Bookmark, 'kind' | 'selection'> {
    return { kind: this.#job.kind, selection: describeSelection(this.#selection) };
  }

  /** The stored bookmark, which is made at `from` if there is none. */
  async #enrol(from: StartingPoint, signal: AbortSignal): Promise<Bookmark> {
    const { context, writer, notes } = this.#engine;
    const note = this.#notes.bookmark;
    let bookmark = await notes.get<Bookmark>(note, { signal });
    if (!bookmark) {
      const first = { ...this.#identity(), ...(await placeAt(this.#engine, from, signal)) };
      const objection = await this.#job.objection?.(signal);
      bookmark = await transact(
        context,
        writer,
        async (tx) => {
          // Another replica may have started meanwhile.
          const stored = await tx.getNote<Bookmark>(note);
          if (stored) return stored;
          if (objection) throw objection;
          tx.note(note, first);
          return first;
        },
        { signal },
      );
    }
    if (bookmark.kind === this.#job.kind) return bookmark;
    throw new AnnalsError('CONFLICT', `${this.name} is the name of a ${bookmark.kind}. Choose another.`);
  }

  async #stand(): Promise<void> {
    const life = this.#life.signal;
    while (!life.aborted) {
      // Stopping withdraws a candidate at once, but a leader resigns only when its work has ended.
      const candidacy = new AbortController();
      const release = onAbort(life, () => candidacy.abort());
      try {
        const options = { ttl: this.#options.ttl, signal: candidacy.signal };
        await using leadership = await this.#engine.notes.campaign(this.#notes.lead, options).finally(release);
        while (!life.aborted && !leadership.signal.aborted) {
          this.#turn = childOf(life, leadership.signal);
          await this.#takeTurn(leadership.fence, this.#turn.signal).finally(() => this.#turn?.abort());
        }
      } catch (error) {
        if (!life.aborted && !hasCode(error, 'FENCED')) await this.#setbacks.suffer(error, undefined, life);
      }
    }
  }

  /** Works from the stored cursor on, until something fails or the cursor is moved. */
  async #takeTurn(fence: Fence, signal: AbortSignal): Promise<void> {
    let ledger: Ledger | undefined;
    try {
      // Only a wiped or restored etcd has no bookmark by now, and nothing that it does hold may be passed over.
      const bookmark = await this.#enrol('start', signal);
      ledger = new Ledger(this.#engine, this.#notes.bookmark, { ...bookmark, ...this.#identity() });
      await this.#work({ ledger, setbacks: this.#setbacks, fence, signal });
    } catch (error) {
      if (hasCode(error, 'FENCED')) throw error;
      if (!signal.aborted && !(error instanceof Moved)) await this.#setbacks.suffer(error, ledger, signal);
    }
  }

  async #work(turn: Turn): Promise<never> {
    const { ledger, fence, signal } = turn;
    const { labels, where, checkpointInterval = 30_000 } = this.#options;
    if (ledger.bookmark.clearing) {
      await this.#job.clear?.(turn);
      const start = await placeAt(this.#engine, 'start', signal);
      await ledger.commit({ ...start, clearing: undefined }, { fence, signal });
    }
    const inbox = new Inbox(this.#engine, this.#selection, { labels, where, after: ledger.bookmark.cursor }, signal);
    for (let advanced = -Infinity; ;) {
      const before = ledger.bookmark.cursor;
      const events = await inbox.peek(Math.min(LOOK_MS, checkpointInterval));
      if (events.length > 0) inbox.drop(await this.#job.work(events, turn));
      else await ledger.commit(ledger.stepTo(inbox.reached), { fence, signal });
      if (ledger.bookmark.cursor !== before) this.#setbacks.forget();
      // etcd says nothing while the selection is quiet, and retention would overtake a cursor that stood still.
      if (events.length === 0 && performance.now() - advanced >= checkpointInterval) {
        inbox.advanceTo((await this.#engine.journal.log.now(signal)).rev);
        advanced = performance.now();
      }
    }
  }
}
