import { pause } from '../../../async/index.ts';
import { tightAt, type Usage } from '../../core/space/gauge.ts';
import { askKeeperToSeal } from '../../journal/seal/ask-keeper.ts';
import type { JournalParts } from '../../journal/seal/parts.ts';

type Needs = Pick<JournalParts, 'settings' | 'etcd' | 'layout' | 'gauge' | 'closing' | 'ownCommits'>;

/** A process that writes less than this never asks how full etcd is. */
const FIRST_LOOK_BYTES = 2 ** 20;
/** A writer asks again when it has used this share of the room that was left, since others may be writing too. */
const SHARE_OF_ROOM = 1 / 16;
const LONGEST_WAIT_MS = 4000;
const POLL_MS = 100;

/**
 * Delays a process's writes for a moment when they would fill etcd faster than the keeper compacts it. It never refuses
 * a write: if waiting makes no room, the write is sent anyway.
 */
export class Brake {
  readonly #parts: Needs;
  /** The bytes that may be sent before the next look, and those that etcd's figures do not show yet. */
  #allowance = FIRST_LOOK_BYTES;
  #uncounted = 0;
  #lastUsed = 0;
  /** The usage at which to wait again, after a wait that made no room because the records themselves take it. */
  #nextTry = 0;
  #looking: Promise<void> | undefined;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** Await this before sending so many bytes. Mostly there is nothing to wait for. */
  before(bytes: number): Promise<void> | undefined {
    if (bytes === 0) return undefined;
    this.#uncounted += bytes;
    if ((this.#allowance -= bytes) > 0) return undefined;
    // An error here is ignored, because the write will meet it too and report it.
    return (this.#looking ??= this.#look()
      .catch(() => void (this.#allowance = FIRST_LOOK_BYTES))
      .finally(() => (this.#looking = undefined)));
  }

  async #look(): Promise<void> {
    const { gauge, settings, closing } = this.#parts;
    const deadline = performance.now() + Math.min(LONGEST_WAIT_MS, settings.timeout / 3);
    let usage = await this.#usage();
    while (usage && usage.used >= Math.max(tightAt(usage.quota), this.#nextTry)) {
      const mayHelp = performance.now() < deadline && !closing.aborted && !(await gauge.lastObstacle());
      // A process that writes this much stands for keeper, and may not have been elected yet.
      if (!mayHelp || (!(await askKeeperToSeal(this.#parts)) && settings.keeper === false)) {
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
    const usage = await this.#parts.gauge.usage(AbortSignal.timeout(LONGEST_WAIT_MS));
    if (usage?.used !== this.#lastUsed) [this.#lastUsed, this.#uncounted] = [usage?.used ?? 0, 0];
    return usage && { ...usage, used: usage.used + this.#uncounted };
  }
}
