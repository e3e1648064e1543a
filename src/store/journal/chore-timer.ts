import { childOf } from '../../async/abort.ts';
import { pause } from '../../async/timing.ts';
import { chunkRefOf } from '../codec/envelope.ts';
import type { Context } from '../context.ts';
import { isNearlyTight } from '../space/gauge.ts';
import { type Revision, weightOf } from './revision.ts';

const CHORES_EVERY_MS = 5000;
/** Under heavy writing, the keeper's chores are due each time this share of etcd's quota has been written. */
const SHARE_OF_QUOTA = 1 / 32;

/** Says when the keeper's next round of chores is due. A busy writer can fill a small etcd in well under a second. */
export class ChoreTimer {
  readonly #context: Context;
  #enoughBytes = Infinity;
  #bytes = 0;
  #wasAsked = false;
  #wake: (() => void) | undefined;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Takes note of what the keeper has seen, and of whether it was asked to seal. */
  notice(revisions: readonly Revision[], wasAsked: boolean): void {
    for (const revision of revisions) {
      this.#bytes += weightOf(revision);
      for (const { record } of revision.changes) this.#bytes += (record && chunkRefOf(record.bytes)?.bytes) ?? 0;
    }
    this.#wasAsked ||= wasAsked;
    if (wasAsked || this.#bytes >= this.#enoughBytes) this.#wake?.();
  }

  /** Waits until chores are due. True if that is because a writer may be waiting for room. */
  async next(signal: AbortSignal): Promise<boolean> {
    const { gauge } = this.#context;
    this.#enoughBytes = (await gauge.quota()) * SHARE_OF_QUOTA;
    const due = performance.now() + CHORES_EVERY_MS;
    let isUrged = false;
    while (!isUrged && !signal.aborted && this.#bytes < this.#enoughBytes && performance.now() < due) {
      if (this.#wasAsked) {
        this.#wasAsked = false;
        const usage = await gauge.usage(signal);
        isUrged = usage !== undefined && isNearlyTight(usage);
        continue;
      }
      const waiting = childOf(signal);
      this.#wake = () => waiting.abort();
      await pause(due - performance.now(), waiting.signal);
      waiting.abort();
    }
    this.#bytes = 0;
    return isUrged;
  }
}
