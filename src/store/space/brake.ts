import { pause } from '../../async/timing.ts';
import type { Context } from '../context.ts';
import { askKeeperToSeal } from '../journal/ask-keeper.ts';
import { tightAt, type Usage } from './gauge.ts';

/** A process that writes less than this never looks. */
const FIRST_LOOK_BYTES = 2 ** 20;
/** A writer looks again when it has used this share of the room that was left. Others may be writing too. */
const SHARE_OF_ROOM = 1 / 16;
const LONGEST_WAIT_MS = 4000;
const POLL_MS = 100;

/**
 * Holds a process's writes back for a moment when they would fill etcd faster than the keeper compacts it. It never
 * refuses one: if waiting makes no room, etcd is the judge.
 */
export class Brake {
  readonly #context: Context;
  /** The bytes that may be sent before the next look, and those that etcd's figures do not show yet. */
  #allowance = FIRST_LOOK_BYTES;
  #uncounted = 0;
  #lastUsed = 0;
  /** After a wait that made no room, as when the records themselves take that much, the use at which to try again. */
  #nextTry = 0;
  #looking: Promise<void> | undefined;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Await this before sending so many bytes. Mostly there is nothing to wait for. */
  before(bytes: number): Promise<void> | undefined {
    if (bytes === 0) return undefined;
    this.#uncounted += bytes;
    if ((this.#allowance -= bytes) > 0) return undefined;
    // Whatever goes wrong here, the write will meet as well, and report.
    return (this.#looking ??= this.#look()
      .catch(() => void (this.#allowance = FIRST_LOOK_BYTES))
      .finally(() => (this.#looking = undefined)));
  }

  async #look(): Promise<void> {
    const { gauge, settings, closing } = this.#context;
    const deadline = performance.now() + Math.min(LONGEST_WAIT_MS, settings.timeout / 3);
    let usage = await this.#usage();
    while (usage && usage.used >= Math.max(tightAt(usage.quota), this.#nextTry)) {
      const mayHelp = performance.now() < deadline && !closing.aborted && !(await gauge.lastObstacle());
      // A process that writes this much stands for keeper, and may not have been elected yet.
      if (!mayHelp || (!(await askKeeperToSeal(this.#context)) && settings.keeper === false)) {
        this.#nextTry = (usage.used + usage.quota) / 2;
        break;
      }
      await pause(POLL_MS);
      this.#uncounted = 0;
      usage = await this.#usage();
    }
    if (usage && usage.used < tightAt(usage.quota)) this.#nextTry = 0;
    this.#allowance = usage ? Math.max(usage.quota - usage.used, usage.quota / 16) * SHARE_OF_ROOM : Infinity;
  }

  /** etcd counts what it has been sent only when it next commits, up to 100 ms later. */
  async #usage(): Promise<Usage | undefined> {
    const usage = await this.#context.gauge.usage(AbortSignal.timeout(LONGEST_WAIT_MS));
    if (usage?.used !== this.#lastUsed) [this.#lastUsed, this.#uncounted] = [usage?.used ?? 0, 0];
    return usage && { ...usage, used: usage.used + this.#uncounted };
  }
}
