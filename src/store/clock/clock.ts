import { pause } from '../../async/timing.ts';
import { parseOwn } from '../catalog/format.ts';
import { ATTEMPT_MS, type Etcd, type EtcdSettings } from '../etcd/client.ts';
import { readWebPage } from '../etcd/web-pages.ts';
import type { Head } from '../journal/revision.ts';
import type { Layout } from '../layout.ts';
import type { Logger } from '../options.ts';
import { correctPoint } from '../query/time.ts';
import { readStopwatch } from './stopwatch.ts';

/** Clocks that differ by no more than this agree. etcd tells its time only in whole seconds. */
export const TOLERANCE_MS = 2000;
const CHECK_EVERY_MS = 60_000;
/** While it waits for etcd's next second to begin. */
const POLL_MS = 20;

interface Parts {
  etcd: Etcd;
  layout: Layout;
  settings: EtcdSettings;
  logger: Logger;
  closing: AbortSignal;
}

/**
 * The time that a connection goes by. It is this machine's, checked against etcd's. If the two disagree, it is the
 * earlier one, since a time that is too late does more harm, unless the registry has already seen a later time.
 */
export class Clock {
  /** How far this machine's clock is ahead of etcd's, in milliseconds. 0 if they agree, undefined if etcd does not tell. */
  skew: number | undefined;
  readonly #parts: Parts;
  /** What is added to this machine's time. */
  #offset = 0;
  /** This machine's time and the monotonic time at the last check. */
  #checked = { wall: Date.now(), monotonic: -Infinity };
  #checking: Promise<void> | undefined;
  /** Checks in a row at which etcd did not tell its time. */
  #misses = 0;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Two machines' clocks agree on the time. */
  get isConfirmed(): boolean {
    return this.skew === 0;
  }

  /** Milliseconds since 1970. */
  now(): number {
    return Date.now() + this.#offset;
  }

  /** The same in RFC 3339. */
  iso(): string {
    return new Date(this.now()).toISOString();
  }

  /** The latest that it can be by either clock. No writer's time is believed beyond this. */
  ceiling(): number {
    return Math.max(this.now(), Date.now() - (this.skew ?? 0));
  }

  /** Makes a time that was typed as `20m` or `14:05` count from this clock, and returns it. */
  place(time: Date): Date {
    if (this.#offset !== 0) correctPoint(time, this.#offset);
    return time;
  }

  /** Await this before a time is recorded. There is something to wait for only at first, and after the clock was set. */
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
    // While etcd cannot be asked, its clock is taken to run on as it did.
    const expected = this.skew === undefined ? undefined : this.skew + wasSetBy;
    const found = (closing.aborted ? undefined : await this.#measure()) ?? expected;
    this.#misses = found === undefined ? this.#misses + 1 : 0;
    const skew = found !== undefined && Math.abs(found) <= TOLERANCE_MS ? 0 : found;
    // While the registry cannot be read, the last choice stands, or else the earlier clock is taken.
    const followsEtcd = skew && (await this.#prefersEtcd(skew).catch(() => this.#offset !== 0 || skew > 0));
    this.#offset = followsEtcd ? -Math.round(skew) : 0;
    if (skew && Math.abs(skew - (this.skew ?? 0)) > TOLERANCE_MS) {
      const facts = { seconds: Math.round(skew / 1000), follows: this.#offset === 0 ? 'its own' : "etcd's" };
      logger.warn(facts, "This machine's clock differs from etcd's");
    }
    [this.skew, this.#checked] = [skew, began];
  }

  /** The skew, to within a second if the clocks agree, and else to within a round trip. */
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
    // Following an etcd whose clock is behind from the first write on, nothing would ever show that it is.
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
    return Math.max(Date.parse(parseOwn<Head>(head).time), time);
  }
}
