import { Wakeup } from '../../../async/index.ts';
import type { Position } from '../../core/cursor.ts';
import { emptyRevision, type Revision, weightOf } from '../format/revision.ts';
import type { SeenRevisions } from '../read/etcd-history.ts';

/** A process counts as writing alone when this many revisions in a row were its own, within a second. */
const RUN = 8;
const RUN_MS = 1000;
/** Fewer are enough if they are so large that watching them costs more than starting a new watch. */
const HEAVY_RUN = 3;
const HEAVY_BYTES = 400_000;
/** With this much waiting, the keeper has fallen behind. It then reads what it missed from etcd. */
const MOST_BYTES = 32 * 2 ** 20;

interface Commit {
  /** Absent for bookkeeping. */
  revision: Revision | undefined;
  flush: boolean;
  bytes: number;
  at: number;
}

/**
 * The revisions that this process made while it is keeper. As long as they follow one another with no number missing,
 * nothing else can have happened, and the keeper need not have etcd send the same writes back to it through a watch.
 */
export class OwnCommits {
  /** Commits are kept only while this is set. */
  collecting = false;
  readonly #commits = new Map<number, Commit>();
  #bytes = 0;
  #wake: (() => void) | undefined;

  /** Notes that this process made revision `rev`: a batch, a request to seal, or other bookkeeping. */
  add(rev: number, { revision, flush = false }: { revision?: Revision | undefined; flush?: boolean } = {}): void {
    if (!this.collecting) return;
    if (this.#bytes > MOST_BYTES) this.clear();
    const bytes = revision ? weightOf(revision) : 100;
    this.#commits.set(rev, { revision, flush, bytes, at: performance.now() });
    this.#bytes += bytes;
    this.#wake?.();
  }

  /** Whether this process is writing alone around `rev`, whose own reply may still be on its way. */
  isAloneAt(rev: number): boolean {
    this.#forget(rev - RUN - 2);
    let [count, bytes] = [0, 0];
    const recent = performance.now() - RUN_MS;
    const take = (next: number): boolean => {
      const commit = this.#commits.get(next);
      if (!commit || commit.at < recent) return false;
      bytes += commit.bytes;
      return ++count < RUN;
    };
    for (let next = rev + 1; take(next);) next++;
    for (let next = count > 0 ? rev : rev - 2; take(next);) next--;
    return count >= RUN || (count >= HEAVY_RUN && bytes >= HEAVY_BYTES);
  }

  /** Calls `listener` after each commit, until another takes its place. */
  listen(listener: (() => void) | undefined): void {
    this.#wake = listener;
  }

  /** The revisions that directly follow `position`. None if the next is not known within `patience` milliseconds. */
  async after(position: Position, patience: number): Promise<SeenRevisions> {
    if (!this.#commits.has(position.rev + 1)) {
      const next = new Wakeup();
      this.#wake = () => this.#commits.has(position.rev + 1) && next.wake();
      await next.wait(patience);
      this.#wake = undefined;
    }
    const revisions: Revision[] = [];
    let flush = false;
    for (let last = position, commit; (commit = this.#commits.get(last.rev + 1));) {
      revisions.push((last = commit.revision ?? emptyRevision({ rev: last.rev + 1, batch: last.batch })) as Revision);
      flush ||= commit.flush;
    }
    this.#forget(position.rev + revisions.length);
    return { revisions, flush };
  }

  clear(): void {
    this.#commits.clear();
    this.#bytes = 0;
  }

  #forget(through: number): void {
    for (const [rev, { bytes }] of this.#commits) {
      if (rev > through) continue;
      this.#commits.delete(rev);
      this.#bytes -= bytes;
    }
  }
}
