import { backoff, childOf, onAbort, pause } from '../../../async/index.ts';
import { AnnalsError, checkWhole, hasCode } from '../../../errors/index.ts';
import type { StreamEvent } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import { compileQuery, type QueryOptions } from '../../../query/index.ts';
import { sessionTtl } from '../../core/election/session.ts';
import type { CallOptions, Fence } from '../../core/options.ts';
import { Selector } from '../../core/selector.ts';
import type { LiveParts } from '../parts.ts';
import {
  type Bookmark,
  BookmarkMoved,
  BookmarkWriter,
  describeSelection,
  notesOf,
  startingBookmark,
  type StartingPoint,
} from './bookmark.ts';
import { EventBuffer } from './event-buffer.ts';
import { FailureReporter, type RetryOptions } from './failures.ts';
import { hasReached } from './status.ts';

export type Needs = Pick<
  LiveParts,
  | 'settings'
  | 'catalog'
  | 'clock'
  | 'background'
  | 'logger'
  | 'closing'
  | 'journalStore'
  | 'reader'
  | 'sealThrough'
  | 'history'
  | 'transact'
  | 'notes'
  | 'watch'
>;

/** How often an idle runner checks whether another replica has moved its cursor. */
const LOOK_MS = 1000;

/** What `consume` and `project` both take. Aborting the signal stops them. */
export interface ReplicaOptions<T = unknown> extends CallOptions, QueryOptions<T>, RetryOptions {
  /** Seconds after the active replica's death until another takes over. Default 10, at least 2. */
  ttl?: number;
  /** Milliseconds between moves of an idle cursor to the present, which keep it within retention. Default 30,000. */
  checkpointInterval?: number;
}

/** What a job works with while this process is the active one. */
export interface ActiveRun {
  bookmarks: BookmarkWriter;
  failures: FailureReporter;
  fence: Fence;
  signal: AbortSignal;
}

/** What sets a consumer and a projection apart. */
export interface ConsumerJob {
  kind: Bookmark['kind'];
  /** Handles and commits the first few of these events, and returns how many. It throws `EventFailed` to blame one. */
  work(events: readonly StreamEvent[], run: ActiveRun): Promise<number>;
  /** The error to fail with, if the job must not start as a new one. */
  reasonNotToStart?(signal: AbortSignal): Promise<AnnalsError | undefined>;
  /** Deletes the job's output. */
  clear?(run: ActiveRun): Promise<unknown>;
}

/** A job that reads history by itself. It runs until it fails. */
export interface ReadingJob extends Pick<ConsumerJob, 'kind' | 'reasonNotToStart'> {
  read(run: ActiveRun): Promise<never>;
}

/** Runs a job as the one active instance of its name, from its stored cursor, and through every failure. */
export class Runner {
  readonly name: string;
  readonly #parts: Needs;
  readonly #notes: ReturnType<typeof notesOf>;
  readonly #selection: Selection;
  readonly #job: ConsumerJob | ReadingJob;
  readonly #options: ReplicaOptions;
  readonly #failures: FailureReporter;
  readonly #life: AbortController;
  #run: AbortController | undefined;
  #ended: Promise<void> | undefined;

  constructor(
    parts: Needs,
    name: string,
    selection: Selection,
    job: ConsumerJob | ReadingJob,
    options: ReplicaOptions,
  ) {
    this.#notes = notesOf(name);
    sessionTtl(options.ttl);
    checkWhole('maxBackoff', options.maxBackoff, 1);
    checkWhole('checkpointInterval', options.checkpointInterval, 1);
    compileQuery(options);
    if (parts.settings.readOnly) {
      throw new AnnalsError('FORBIDDEN', `A read-only connection cannot keep the cursor of ${name}. Use watch.`);
    }
    this.name = name;
    this.#parts = parts;
    this.#selection = selection;
    this.#job = job;
    this.#options = options;
    this.#failures = new FailureReporter(name, parts.logger, options);
    this.#life = childOf(parts.closing, options.signal);
  }

  get active(): boolean {
    return this.#run?.signal.aborted === false;
  }

  /** Resolves once the cursor is stored, so that whatever is written afterwards will be handled by some replica. */
  async start(from: StartingPoint): Promise<void> {
    try {
      await Selector.of(this.#parts.catalog, this.#selection);
      const { selection } = await this.#loadOrCreateBookmark(from, this.#life.signal);
      if (JSON.stringify(selection) !== JSON.stringify(this.#identity().selection)) {
        const message =
          `${this.name} last followed another selection, and goes on from its cursor. ` +
          'If another program uses this name, choose another: each would miss what the other has passed.';
        this.#parts.logger.warn({ consumer: this.name }, message);
      }
    } catch (error) {
      this.#life.abort();
      throw error;
    }
    this.#ended = this.#parts.background.track(this.#stand());
  }

  /** Sets the cursor, whichever replica is active. */
  async move(to: StartingPoint, clearing: true | undefined, { signal }: CallOptions = {}): Promise<void> {
    this.#parts.closing.throwIfAborted();
    const bookmark = { ...this.#identity(), ...(await startingBookmark(this.#parts, to, signal)), clearing };
    await this.#parts.notes.set(this.#notes.bookmark, bookmark, { signal });
    this.#run?.abort(new BookmarkMoved());
  }

  async caughtUp(write?: { rev: number } | number, options: CallOptions = {}): Promise<void> {
    const { labels, where } = this.#options;
    const given = typeof write === 'object' ? write.rev : write;
    checkWhole('rev', given);
    const waiting = childOf(this.#life.signal, options.signal);
    const { signal } = waiting;
    try {
      const until = given ?? (await this.#parts.journalStore.now(signal)).rev;
      for (let tries = 0; ; tries++) {
        const bookmark = await this.#parts.notes.get<Bookmark>(this.#notes.bookmark, { signal });
        if (bookmark && (await hasReached(this.#parts, bookmark, this.#selection, { labels, where, until, signal })))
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
  async #loadOrCreateBookmark(from: StartingPoint, signal: AbortSignal): Promise<Bookmark> {
    const { transact, notes } = this.#parts;
    const note = this.#notes.bookmark;
    let bookmark = await notes.get<Bookmark>(note, { signal });
    if (!bookmark) {
      const first = { ...this.#identity(), ...(await startingBookmark(this.#parts, from, signal)) };
      const refusal = await this.#job.reasonNotToStart?.(signal);
      bookmark = await transact(
        async (tx) => {
          // Another replica may have started meanwhile.
          const stored = await tx.getNote<Bookmark>(note);
          if (stored) return stored;
          if (refusal) throw refusal;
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
        await using leadership = await this.#parts.notes.campaign(this.#notes.lead, options).finally(release);
        while (!life.aborted && !leadership.signal.aborted) {
          this.#run = childOf(life, leadership.signal);
          await this.#runUntilFailure(leadership.fence, this.#run.signal).finally(() => this.#run?.abort());
        }
      } catch (error) {
        if (!life.aborted && !hasCode(error, 'FENCED')) await this.#failures.reportAndWait(error, undefined, life);
      }
    }
  }

  /** Works from the stored cursor on, until something fails or the cursor is moved. */
  async #runUntilFailure(fence: Fence, signal: AbortSignal): Promise<void> {
    const job = this.#job;
    let bookmarks: BookmarkWriter | undefined;
    try {
      // A bookmark can be missing here only if etcd was wiped or restored. The job then starts over, to skip nothing.
      // A notifier does not, because people would be told all of history again.
      const bookmark = await this.#loadOrCreateBookmark(job.kind === 'notifier' ? 'now' : 'start', signal);
      bookmarks = new BookmarkWriter(this.#parts, this.#notes.bookmark, { ...bookmark, ...this.#identity() });
      const run = { bookmarks, failures: this.#failures, fence, signal };
      await ('read' in job ? job.read(run) : this.#work(job, run));
    } catch (error) {
      if (hasCode(error, 'FENCED')) throw error;
      if (!signal.aborted && !(error instanceof BookmarkMoved))
        await this.#failures.reportAndWait(error, bookmarks, signal);
    }
  }

  async #work(job: ConsumerJob, run: ActiveRun): Promise<never> {
    const { bookmarks, fence, signal } = run;
    const { labels, where, checkpointInterval = 30_000 } = this.#options;
    if (bookmarks.bookmark.clearing) {
      await job.clear?.(run);
      const start = await startingBookmark(this.#parts, 'start', signal);
      await bookmarks.commit({ ...start, clearing: undefined }, { fence, signal });
    }
    const buffer = new EventBuffer(
      this.#parts,
      this.#selection,
      { labels, where, after: bookmarks.bookmark.cursor },
      signal,
    );
    for (let advanced = -Infinity; ;) {
      const before = bookmarks.bookmark.cursor;
      const events = await buffer.peek(Math.min(LOOK_MS, checkpointInterval));
      if (events.length > 0) buffer.drop(await job.work(events, run));
      else await bookmarks.commit(bookmarks.stepTo(buffer.reached), { fence, signal });
      if (bookmarks.bookmark.cursor !== before) this.#failures.reset();
      // etcd says nothing while the selection is quiet, and retention would overtake a cursor that stood still.
      if (events.length === 0 && performance.now() - advanced >= checkpointInterval) {
        buffer.advanceTo((await this.#parts.journalStore.now(signal)).rev);
        advanced = performance.now();
      }
    }
  }
}
