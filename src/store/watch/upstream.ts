import { childOf, onAbort } from '../../async/abort.ts';
import { backoff, pause } from '../../async/timing.ts';
import type { Context } from '../context.ts';
import type { Position } from '../cursor.ts';
import { isFault, isTransient } from '../etcd/errors.ts';
import type { Range } from '../etcd/types.ts';
import { feed, GapAhead } from '../journal/feed.ts';
import type { JournalReader, Scope } from '../journal/reader.ts';
import { isEmpty, type Revision, weightOf } from '../journal/revision.ts';
import { everything, interestIn } from '../journal/summary.ts';
import { inPortions } from '../read/event-maker.ts';

/** Of recent revisions, kept for subscribers that are a little behind. One that is further behind reads the journal. */
const BUFFER_BYTES = 4 * 2 ** 20;

/** One etcd watch that all of a process's subscribers within its range share. It outlives faults and compactions. */
export class Upstream {
  readonly range: Range;
  /** The buffer holds every revision after `oldest`, up to `newest`. */
  oldest: Position;
  newest: Position;
  /** It has lost etcd, so it cannot vouch for the timeline that it is on. */
  interrupted = false;
  /** Why it ended, once it has. */
  failure: unknown;
  subscribers = 0;
  readonly #context: Context;
  readonly #journal: JournalReader;
  readonly #stop: AbortController;
  #leg: AbortController | undefined;
  #buffer: Revision[] = [];
  #bytes = 0;
  #waiters: (() => void)[] = [];
  #wanted = 0;

  constructor(context: Context, journal: JournalReader, range: Range, start: Position) {
    this.#context = context;
    this.#journal = journal;
    this.range = range;
    this.oldest = this.newest = start;
    this.#stop = childOf(context.closing);
    // Reads of the journal retry by themselves, so a fault does not always surface here.
    const faults = context.etcd.faults$.subscribe(() => (this.interrupted = true));
    onAbort(this.#stop.signal, () => faults.unsubscribe());
    this.#run().catch((error: unknown) => {
      this.failure = error;
      this.#stop.abort();
      this.wake();
    });
  }

  /** The buffered revisions after `rev`, which must not be before `oldest`. */
  after(rev: number): Revision[] {
    let start = this.#buffer.length;
    while (start > 0 && this.#buffer[start - 1]!.rev > rev) start--;
    return this.#buffer.slice(start);
  }

  /** Resolves at the next {@link wake}. */
  changed(): Promise<void> {
    return new Promise((resolve) => this.#waiters.push(resolve));
  }

  wake(): void {
    const waiters = this.#waiters;
    this.#waiters = [];
    for (const resolve of waiters) resolve();
  }

  /** Makes it reach `rev` even if nothing in its range has changed by then, of which etcd says nothing. */
  advanceTo(rev: number): void {
    if (rev <= Math.max(this.newest.rev, this.#wanted)) return;
    this.#wanted = rev;
    this.#leg?.abort(new GapAhead());
  }

  close(): void {
    this.#stop.abort();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stop;
    let behind = false;
    for (let failures = 0; ;) {
      const started = performance.now();
      try {
        if (behind || this.#wanted > this.newest.rev) await this.#take(this.#fromJournal(signal));
        behind = false;
        if (this.#wanted <= this.newest.rev) await this.#take(this.#live());
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof GapAhead || isFault(error, 'compacted')) behind = true;
        else if (isTransient(error)) {
          this.interrupted = true;
          failures = performance.now() - started > 10_000 ? 0 : failures + 1;
          await pause(backoff(failures), signal);
        } else throw error;
      }
    }
  }

  async *#live(): AsyncGenerator<Revision[]> {
    const leg = (this.#leg = childOf(this.#stop.signal));
    try {
      const onStart = (): void => void (this.interrupted = false);
      for await (const { revisions } of feed(this.#context, this.newest, {
        range: this.range,
        signal: leg.signal,
        onStart,
      })) {
        yield revisions;
      }
    } finally {
      leg.abort();
    }
  }

  async *#fromJournal(signal: AbortSignal): AsyncGenerator<Revision[]> {
    const wanted = this.#wanted;
    const { now } = await this.#journal.verify(this.newest, signal);
    // A revision that had not happened when it was asked for is not waited for.
    if (this.#wanted === wanted) this.#wanted = Math.min(wanted, now.rev);
    yield* this.#journal.read(this.newest, now.rev, this.#scope(), signal);
  }

  #scope(): Scope {
    const { layout } = this.#context;
    const { start, end } = this.range;
    const first = layout.pathOf(start);
    const stem = first.replace(/\/$/, '');
    const isOneStem = stem !== '' && [`${stem}0`, `${first}\0`].includes(layout.pathOf(end));
    const wanted = (path: string): boolean => layout.keyOf(path) >= start && layout.keyOf(path) < end;
    return { interest: isOneStem ? interestIn([stem]) : everything, wanted };
  }

  async #take(source: AsyncIterable<Revision[]>): Promise<void> {
    for await (const revisions of inPortions(this.#context, source, this.#stop.signal)) {
      // Subscribers that keep up have taken all that is dropped here: each was woken before this portion came.
      let dropped = 0;
      while (this.#bytes > BUFFER_BYTES) this.#drop(dropped++);
      if (dropped > 0) this.#buffer = this.#buffer.slice(dropped);
      for (const revision of revisions) {
        // A gap may record a purge, and then the values before it must not be served from here either.
        if (revision.gaps) [this.#buffer, this.#bytes, this.oldest] = [[], 0, this.newest];
        this.newest = { rev: revision.rev, batch: revision.batch };
        if (isEmpty(revision)) continue;
        this.#buffer.push(revision);
        this.#bytes += weightOf(revision);
      }
      this.wake();
    }
  }

  #drop(index: number): void {
    const revision = this.#buffer[index]!;
    this.#bytes -= weightOf(revision);
    this.oldest = { rev: revision.rev, batch: revision.batch };
  }
}
