import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

/** A chore that has fallen further behind than this leaves some turns out. */
const LONGEST_DELAY_MS = 30_000;

/** Repeats the pieces of work that make up the run. A failure is counted and printed, and the run goes on. */
export class Chores {
  readonly counts = new Map<string, { done: number; failed: number }>();
  readonly #stopping = new AbortController();
  readonly #loops: Promise<void>[] = [];

  constructor() {
    setMaxListeners(0, this.#stopping.signal);
  }

  every(ms: number, name: string, work: (turn: number) => Promise<unknown>): void {
    const { signal } = this.#stopping;
    const count = this.counts.get(name) ?? { done: 0, failed: 0 };
    this.counts.set(name, count);
    const loop = async (): Promise<void> => {
      for (let [turn, due] = [0, performance.now()]; !signal.aborted; turn++) {
        try {
          await work(turn);
          count.done++;
        } catch (error) {
          count.failed++;
          console.log(`  FAILED: ${name}: ${String(error)}`);
        }
        due = Math.max(due + ms, performance.now() - LONGEST_DELAY_MS);
        await sleep(Math.max(0, due - performance.now()), undefined, { signal }).catch(() => {});
      }
    };
    this.#loops.push(loop());
  }

  /** Lets each chore finish its turn. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all(this.#loops);
  }
}

/** Waits for a condition, and says whether it came true in time. */
export async function eventually(holds: () => boolean | Promise<boolean>, ms = 180_000): Promise<boolean> {
  for (const deadline = performance.now() + ms; performance.now() < deadline; await sleep(500))
    if (await holds()) return true;
  return false;
}
