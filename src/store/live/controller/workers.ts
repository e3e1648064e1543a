import { setImmediate } from 'node:timers/promises';
import { backoff, Wakeup } from '../../../async/index.ts';
import { AnnalsError, messageOf } from '../../../errors/index.ts';
import type { Entry } from '../../../events/index.ts';
import type { ControllerMeter } from '../../core/controller-meter.ts';
import { limits } from '../../core/limits.ts';
import type { Fence } from '../../core/options.ts';
import { failureMessage } from '../failure-message.ts';
import type { LiveParts } from '../parts.ts';
import { type EntryReader, READ_AHEAD } from './entries.ts';
import type { KnownObject, ObjectTable } from './objects.ts';
import { WorkQueue } from './queue.ts';
import type { ControllerFailure, ControllerOptions, Reconcile } from './types.ts';

export type Needs = Pick<LiveParts, 'clock' | 'logger' | 'list'>;

const FIRST_BACKOFF_MS = 100;
/** Calls that never wait would keep the lease from being renewed, so the event loop gets a turn this often. */
const YIELD_MS = 10;

/** What the calls of one active replica are made with. */
export interface WorkerSetup {
  name: string;
  reconcile: Reconcile;
  options: ControllerOptions;
  meter: ControllerMeter;
  table: ObjectTable;
  entries: EntryReader;
  fence: Fence;
  signal: AbortSignal;
  /** Whether an object must wait. Call `queue.release()` when an answer may have changed. */
  mustWait: (object: KnownObject) => boolean;
}

/** Takes ids from a queue and calls the reconcile function for them, a few at a time. */
export class Workers {
  /** The objects whose last call failed. The one that has been failing for longest comes first. */
  readonly failures = new Map<string, ControllerFailure>();
  readonly #wakeup = new Wakeup();
  readonly queue: WorkQueue = new WorkQueue(() => this.#wakeup.wake());
  readonly #parts: Needs;
  readonly #setup: WorkerSetup;

  constructor(parts: Needs, setup: WorkerSetup) {
    this.#parts = parts;
    this.#setup = setup;
  }

  /** Works until the signal aborts, and then waits for the calls under way. */
  async run(): Promise<void> {
    const { queue } = this;
    const { table, options, signal, mustWait } = this.#setup;
    const { concurrency = 8 } = options;
    signal.addEventListener('abort', () => this.#wakeup.wake(), { once: true });
    for (let yielded = performance.now(); !signal.aborted || queue.running > 0;) {
      const id = !signal.aborted && queue.running < concurrency ? queue.take() : undefined;
      const object = id === undefined ? undefined : table.get(id);
      if (id === undefined) await this.#wakeup.wait();
      else if (!object) this.#finish(id, undefined);
      else if (mustWait(object)) this.#hold(id);
      else void this.#attempt(id, object);
      if (performance.now() - yielded < YIELD_MS) continue;
      await setImmediate();
      yielded = performance.now();
    }
    queue.close();
  }

  async #attempt(id: string, object: KnownObject): Promise<void> {
    const { reconcile, table, entries, meter, fence, signal } = this.#setup;
    const attempt = (this.failures.get(id)?.attempts ?? 0) + 1;
    const started = performance.now();
    let entry: Entry | undefined;
    let delay: number | undefined;
    const requeueAfter = (ms: number): void => {
      if (!(typeof ms === 'number' && ms >= 0 && ms < Infinity)) {
        throw new AnnalsError('INVALID', `requeueAfter takes milliseconds from 0, not ${String(ms)}.`);
      }
      delay = Math.min(ms, delay ?? ms);
    };
    try {
      const isGone = object.paths.length === 0;
      if (!isGone) entry = await entries.take(id, () => this.queue.peek(READ_AHEAD));
      else if (table.gone.get(id)) entry = await this.#findElsewhere(id);
      // The record has just been deleted or moved. Only its event tells which, and that event queues the object again.
      if ((!isGone && !entry) || signal.aborted) return this.queue.done(id, undefined);
      const [key, movedAway] = [entry?.key ?? object.key, isGone && entry !== undefined];
      await reconcile(entry, { id, key, movedAway, signal, fence, attempt, requeueAfter });
      if (isGone && delay === undefined && table.get(id) === object) table.forget(id);
      meter.reconciled('success', (performance.now() - started) / 1000);
      this.#finish(id, delay);
    } catch (error) {
      // A call that was told to give up has not failed. The next active replica makes it again.
      if (!signal.aborted) meter.reconciled('failure', (performance.now() - started) / 1000);
      this.queue.done(id, signal.aborted ? undefined : this.#report(id, attempt, entry, error));
    } finally {
      this.#wakeup.wake();
    }
  }

  #hold(id: string): void {
    this.#setup.entries.drop(id);
    this.queue.hold(id);
  }

  #finish(id: string, delay: number | undefined): void {
    this.failures.delete(id);
    this.queue.done(id, delay);
  }

  /** The object at whatever path it has now. */
  async #findElsewhere(id: string): Promise<Entry | undefined> {
    const { options, signal } = this.#setup;
    const { items, invalid } = await this.#parts.list(id, { labels: options.labels, where: options.where, signal });
    if (invalid[0]) throw new AnnalsError(invalid[0].code, `${invalid[0].key} cannot be read: ${invalid[0].error}`);
    return items[0];
  }

  /** Reports a failure, and returns the wait before the next try. */
  #report(id: string, attempts: number, entry: Entry | undefined, error: unknown): number {
    const { logger, clock } = this.#parts;
    const { name: controller, options } = this.#setup;
    const message = failureMessage(error, entry).slice(0, limits.textLength);
    const failure = { id, time: clock.iso(), message, attempts };
    this.failures.set(id, failure);
    logger.error({ controller, id, attempts, error: message }, 'Reconciling an object failed, and will be tried again');
    try {
      options.onFailure?.({ ...failure }, error);
    } catch (thrown) {
      logger.error({ controller, error: messageOf(thrown) }, 'onFailure threw');
    }
    return backoff(attempts - 1, FIRST_BACKOFF_MS, options.maxBackoff ?? 300_000);
  }
}
