import { childOf, keepRunning, onAbort } from '../../../async/index.ts';
import type { Position } from '../../core/cursor.ts';
import { isFault, isTransientFault } from '../../core/etcd/errors.ts';
import type { Range } from '../../core/etcd/types.ts';
import { isEmpty, type Revision, weightOf } from '../../journal/format/revision.ts';
import type { ChangeFilter } from '../../journal/read/archived.ts';
import { followEtcd, GapAhead } from '../../journal/read/etcd-history.ts';
import type { RecordParts } from '../../records/parts.ts';
import { inPortions } from '../../records/read/event-maker.ts';

type Needs = Pick<RecordParts, 'etcd' | 'layout' | 'catalog' | 'codec' | 'clock' | 'closing' | 'reader' | 'authors'>;

/** The recent revisions that are kept for slower subscribers. A subscriber that is further behind reads the journal. */
const BUFFER_BYTES = 4 * 2 ** 20;

/** One etcd watch that all of a process's subscribers within its range share. It outlives faults and compactions. */
export class Upstream {
  readonly range: Range;
  /** It takes each expiry and outside edit from the sealed journal, and not from etcd's watch. */
  readonly sealFirst: boolean;
  /** The buffer holds every revision after `oldest`, up to `newest`. */
  oldest: Position;
  newest: Position;
  /** The watch has lost etcd, which may have been restored meanwhile. New subscribers must not join it. */
  interrupted = false;
  /** Why the watch ended, once it has. */
  failure: unknown;
  subscribers = 0;
  /** Some subscriber is told who made each change. */
  needsUsers = false;
  readonly #parts: Needs;
  readonly #stop: AbortController;
  #watching: AbortController | undefined;
  #buffer: Revision[] = [];
  #bytes = 0;
  #waiters: (() => void)[] = [];
  #wanted = 0;

  constructor(parts: Needs, range: Range, start: Position, sealFirst: boolean) {
    this.#parts = parts;
    this.range = range;
    this.sealFirst = sealFirst;
    this.oldest = this.newest = start;
    this.#stop = childOf(parts.closing);
    // Reads of the journal retry by themselves, so a fault does not always surface here.
    const faults = parts.etcd.faults$.subscribe(() => (this.interrupted = true));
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

  /** Makes the upstream reach `rev`. etcd sends nothing while the range is quiet, so the journal is read instead. */
  advanceTo(rev: number): void {
    if (rev <= Math.max(this.newest.rev, this.#wanted)) return;
    this.#wanted = rev;
    this.#watching?.abort(new GapAhead());
  }

  close(): void {
    this.#stop.abort();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stop;
    let behind = false;
    const follow = async (): Promise<void> => {
      try {
        if (behind || this.#wanted > this.newest.rev) await this.#take(this.#fromJournal(signal));
        behind = false;
        if (this.#wanted <= this.newest.rev) await this.#take(this.#live());
      } catch (error) {
        if (!(error instanceof GapAhead || isFault(error, 'compacted'))) throw error;
        behind = true;
      }
    };
    const onFailure = (error: unknown): void => {
      if (!isTransientFault(error)) throw error;
      this.interrupted = true;
    };
    await keepRunning(follow, { signal, onFailure, delays: [50, 1000] });
    signal.throwIfAborted();
  }

  async *#live(): AsyncGenerator<Revision[]> {
    const watching = (this.#watching = childOf(this.#stop.signal));
    try {
      const onStart = (): void => void (this.interrupted = false);
      for await (const { revisions } of followEtcd(this.#parts, this.newest, {
        range: this.range,
        signal: watching.signal,
        onStart,
      })) {
        if (this.sealFirst && revisions.some(({ own, changes }) => !own && changes.length > 0)) throw new GapAhead();
        yield revisions;
      }
    } finally {
      watching.abort();
    }
  }

  async *#fromJournal(signal: AbortSignal): AsyncGenerator<Revision[]> {
    const wanted = this.#wanted;
    const { now } = await this.#parts.reader.verify(this.newest, signal);
    // A revision that had not happened when it was asked for is not waited for.
    if (this.#wanted === wanted) this.#wanted = Math.min(wanted, now.rev);
    yield* this.#parts.reader.read(this.newest, now.rev, this.#filter(), signal);
  }

  #filter(): ChangeFilter {
    const { layout } = this.#parts;
    const { start, end } = this.range;
    const first = layout.pathOf(start);
    const stem = first.replace(/\/$/, '');
    const isOneStem = stem !== '' && [`${stem}0`, `${first}\0`].includes(layout.pathOf(end));
    const wanted = (path: string): boolean => layout.keyOf(path) >= start && layout.keyOf(path) < end;
    return { under: isOneStem ? [stem] : undefined, wanted, sealFirst: this.sealFirst };
  }

  async #take(source: AsyncIterable<Revision[]>): Promise<void> {
    for await (const revisions of inPortions(this.#parts, source, this.#stop.signal)) {
      if (this.needsUsers) await this.#parts.authors.nameLive(revisions, this.#stop.signal);
      // Subscribers that keep up have taken all that is dropped here, since each was woken before this portion came.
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
