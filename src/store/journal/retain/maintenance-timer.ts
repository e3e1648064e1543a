import { onAbort, Wakeup } from '../../../async/index.ts';
import { chunkRefOf } from '../../core/codec/envelope.ts';
import type { CoreParts } from '../../core/parts.ts';
import { isNearlyTight } from '../../core/space/gauge.ts';
import { weightOf } from '../format/revision.ts';
import type { SeenRevisions } from '../read/etcd-history.ts';

type Needs = Pick<CoreParts, 'gauge'>;

const ROUND_EVERY_MS = 5000;
/** Under heavy writing, a round is due each time this share of etcd's quota has been written. */
const SHARE_OF_QUOTA = 1 / 32;

/** Says when the keeper's next round of maintenance is due. A busy writer can fill a small etcd within a second. */
export class MaintenanceTimer {
  readonly #parts: Needs;
  #enoughBytes = Infinity;
  #bytes = 0;
  #wasAsked = false;
  readonly #wakeup = new Wakeup();

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** Takes note of what the keeper has seen, and of whether it was asked to seal. */
  notice({ revisions, flush: wasAsked }: SeenRevisions): void {
    for (const revision of revisions) {
      this.#bytes += weightOf(revision);
      for (const { record } of revision.changes) this.#bytes += (record && chunkRefOf(record.bytes)?.bytes) ?? 0;
    }
    this.#wasAsked ||= wasAsked;
    if (wasAsked || this.#bytes >= this.#enoughBytes) this.#wakeup.wake();
  }

  /** Waits until a round is due. It returns true if that is because a writer may be waiting for room. */
  async next(signal: AbortSignal): Promise<boolean> {
    const { gauge } = this.#parts;
    this.#enoughBytes = (await gauge.quota()) * SHARE_OF_QUOTA;
    const due = performance.now() + ROUND_EVERY_MS;
    let isUrged = false;
    while (!isUrged && !signal.aborted && this.#bytes < this.#enoughBytes && performance.now() < due) {
      if (this.#wasAsked) {
        this.#wasAsked = false;
        const usage = await gauge.usage(signal);
        isUrged = usage !== undefined && isNearlyTight(usage);
        continue;
      }
      const release = onAbort(signal, () => this.#wakeup.wake());
      await this.#wakeup.wait(due - performance.now()).finally(release);
    }
    this.#bytes = 0;
    return isUrged;
  }
}
