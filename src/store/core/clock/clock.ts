import { pause } from '../../../async/index.ts';
import { correctPoint } from '../../../query/index.ts';
import { parseBookkeeping } from '../catalog/format.ts';
import { ATTEMPT_MS } from '../etcd/client.ts';
import { readWebPage } from '../etcd/web-pages.ts';
import type { CoreParts } from '../parts.ts';
import { readStopwatch } from './stopwatch.ts';

type Needs = Pick<CoreParts, 'settings' | 'etcd' | 'layout' | 'logger' | 'closing'>;

/** Clocks that differ by no more than this agree. etcd tells its time only in whole seconds. */
export const TOLERANCE_MS = 2000;
const CHECK_EVERY_MS = 60_000;
/** How often etcd is asked for its time while we wait for its next second to begin. */
const POLL_MS = 20;

/**
 * The time that a connection uses. This is the machine's time, checked against etcd's. If the two disagree, the earlier
 * clock wins, because a time that is too late does more harm. The later clock wins only if the registry has already
 * seen a time past the earlier one.
 */
export class Clock {
  /** How many milliseconds this machine is ahead of etcd. It is 0 if they agree, and undefined if unknown. */
  skew: number | undefined;
  readonly #parts: Needs;
  /** What is added to this machine's time. */
  #offset = 0;
  /** This machine's time and the monotonic time at the last check. */
  #checked = { wall: Date.now(), monotonic: -Infinity };
  #checking: Promise<void> | undefined;
  /** Checks in a row at which etcd did not tell its time. */
  #misses = 0;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** Whether this machine's clock and etcd's agree. */
  get isConfirmed(): boolean {
    return this.skew === 0;
  }

  /** Milliseconds since 1970. */
  now(): number {
    return Date.now() + this.#offset;
  }

  /** The current time in RFC 3339. */
  iso(): string {
    return new Date(this.now()).toISOString();
  }

  /** The later of the two clocks' times. A writer's time is never believed beyond this. */
  ceiling(): number {
    return Math.max(this.now(), Date.now() - (this.skew ?? 0));
  }

  /** Corrects a time that was typed as `20m` or `14:05`, so that it counts from this clock, and returns it. */
  place(time: Date): Date {
    if (this.#offset !== 0) correctPoint(time, this.#offset);
    return time;
  }

  /** Await this before recording a time. It waits only at the start, and after the machine's clock was set. */
  ready(): Promise<void> | undefined {
    const elapsed = performance.now() - this.#checked.monotonic;
    const wasSet = Math.abs(Date.now() - this.#checked.wall - elapsed) > TOLERANCE_MS;
    const interval = this.skew === undefined ? Math.min(CHECK_EVERY_MS, 250 * 2 ** this.#misses) : CHECK_EVERY_MS;
    if (wasSet || elapsed > interval) this.#checking ??= this.#check().finally(() => (this.#checking = undefined));
    return wasSet ? this.#checking : undefined;
  }

  async #check(): Promise<void> {
    const { logger, closing } = this.#parts;
    const began = { wall: Date.now(), monotonic: performance.now() };
    const wasSetBy = began.wall - this.#checked.wall - (began.monotonic - this.#checked.monotonic);
    // While etcd cannot be asked, we assume that its clock runs on as before.
    const expected = this.skew === undefined ? undefined : this.skew + wasSetBy;
    const found = (closing.aborted ? undefined : await this.#measure()) ?? expected;
    this.#misses = found === undefined ? this.#misses + 1 : 0;
    const skew = found !== undefined && Math.abs(found) <= TOLERANCE_MS ? 0 : found;
    // While the registry cannot be read, the last choice of clock stands. With no last choice, the earlier wins.
    const followsEtcd = skew && (await this.#prefersEtcd(skew).catch(() => this.#offset !== 0 || skew > 0));
    this.#offset = followsEtcd ? -Math.round(skew) : 0;
    if (skew && Math.abs(skew - (this.skew ?? 0)) > TOLERANCE_MS) {
      const facts = { seconds: Math.round(skew / 1000), follows: this.#offset === 0 ? 'its own' : "etcd's" };
      logger.warn(facts, "This machine's clock differs from etcd's");
    }
    [this.skew, this.#checked] = [skew, began];
  }

  /** Measures the skew: to within a second if the clocks agree, and otherwise to within a round trip. */
  async #measure(): Promise<number | undefined> {
    const { etcd, settings, closing } = this.#parts;
    const ask = async (): Promise<number | undefined> =>
      (await readWebPage(`${etcd.endpoint}/version`, settings, ATTEMPT_MS, closing)).date;
    const before = Date.now();
    const first = await ask();
    if (first === undefined) return undefined;
    if (first <= Date.now() + TOLERANCE_MS && first + 1000 >= before - TOLERANCE_MS) return 0;
    const rough = Date.now() - first - 500;
    if (this.skew && Math.abs(rough - this.skew) < 1000) return this.skew;
    for (const started = performance.now(); performance.now() - started < 1500; await pause(POLL_MS)) {
      const next = await ask();
      if (next !== first) return next === undefined ? rough : Date.now() - next;
    }
    return rough;
  }

  async #prefersEtcd(skew: number): Promise<boolean> {
    const seen = await this.#latestSeen();
    // If the very first write followed a slow etcd clock, no stored time would ever show that it is slow.
    if (seen === undefined) return false;
    const isEarlierPossible = Date.now() - Math.max(0, skew) >= seen - TOLERANCE_MS;
    return isEarlierPossible === skew > 0;
  }

  /** A time that is known to have passed. Undefined if nothing was ever written. */
  async #latestSeen(): Promise<number | undefined> {
    const { etcd, layout, closing: signal } = this.#parts;
    const [head] = (await etcd.range({ get: layout.head }, { signal, timeout: ATTEMPT_MS })).kvs;
    if (!head) return undefined;
    const { time = 0 } = (await readStopwatch(this.#parts, { signal, timeout: ATTEMPT_MS })).reading;
    return Math.max(Date.parse(parseBookkeeping<{ time: string }>(head).time), time);
  }
}
