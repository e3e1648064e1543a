import { abortable, keepRunning, onAbort, pause, Wakeup } from '../../async/index.ts';
import { messageOf } from '../../errors/index.ts';
import type { CredentialRule } from '../../kinds/index.ts';
import type { Logger, Registry, WriteRequest } from '../../store/index.ts';
import type { Arrival } from './arrival.ts';
import { RecordedKinds } from './recorded.ts';

/** How many requests may wait for etcd. Each takes about 500 bytes. */
const MOST_QUEUED = 100_000;
const MOST_IN_A_WRITE = 8192;
/** Requests for a kind that the mirror has not met wait this long, and only this many, for it to be discovered. */
const [DISCOVERY_MS, MOST_UNDECIDED] = [30_000, 10_000];
/** The mirror's kinds are read this often, and more often while a request waits for its kind. */
const [REFRESH_MS, EAGER_REFRESH_MS] = [30_000, 1000];
const HEARTBEAT_MS = 10_000;
/** Writes are at least this far apart, so that a busy cluster's requests share them. */
const PACE_MS = 5;
const LAST_WRITE_MS = 5000;

/** Takes requests as they arrive, and stores them in the background. Taking one never waits and never fails. */
export class Intake {
  readonly #registry: Registry;
  readonly #logger: Logger | undefined;
  readonly #stop = new AbortController();
  readonly #wakeup = new Wakeup();
  readonly #done: Promise<void>;
  readonly #queue: WriteRequest[] = [];
  #undecided: { arrival: Arrival; until: number }[] = [];
  #kinds: RecordedKinds | undefined;
  #readAt = -Infinity;
  /** Since when every request has been taken. Undefined until one arrives, and again once one is lost. */
  #heardSince: number | undefined;
  #beatAt = -Infinity;
  #lastWarning: string | undefined;

  constructor(registry: Registry, logger: Logger | undefined) {
    this.#registry = registry;
    this.#logger = logger;
    onAbort(this.#stop.signal, () => this.#wakeup.wake());
    const onFailure = (error: unknown): void => this.#warn(`Requests cannot be stored for now. ${messageOf(error)}`);
    this.#done = keepRunning(() => this.#round(this.#stop.signal), {
      signal: this.#stop.signal,
      onFailure,
      delays: [100, 2000],
    });
  }

  /** The rule by which a digest leaves out credentials. Undefined if no digest may be made. */
  get rule(): CredentialRule | undefined {
    return this.#kinds?.rule;
  }

  get hasRoom(): boolean {
    return this.#queue.length < MOST_QUEUED;
  }

  /** Says that the cluster has reported on its requests from this time on, even if none of them is kept. */
  hear(time: number): void {
    if (this.#heardSince !== undefined) return;
    this.#heardSince = time;
    this.#beatAt = -Infinity;
    this.#wakeup.wake();
  }

  take(arrival: Arrival): void {
    if (this.#kinds && !this.#kinds.isUndecided(arrival.object)) return this.#enqueue(arrival);
    if (this.#undecided.length >= MOST_UNDECIDED) return this.#kinds ? undefined : this.lose('etcd has not answered');
    if (this.#undecided.push({ arrival, until: performance.now() + DISCOVERY_MS }) === 1) this.#wakeup.wake();
  }

  /** Says that a request was lost. Changes since the last heartbeat then count as having no names. */
  lose(reason: string): void {
    this.#heardSince = undefined;
    this.#warn(`Some changes will have no user, because ${reason}.`);
  }

  /** Stores what is queued, if etcd takes it within a few seconds, and stops. */
  async close(): Promise<void> {
    this.#stop.abort();
    await this.#done;
    const signal = AbortSignal.timeout(LAST_WRITE_MS);
    await abortable(this.#store(signal, true), signal).catch((error: unknown) => {
      if (this.#queue.length > 0) this.#warn(`${this.#queue.length} requests were not stored. ${messageOf(error)}`);
    });
  }

  #enqueue(arrival: Arrival): void {
    const request = this.#kinds!.file(arrival);
    if (!request) return;
    if (!this.hasRoom) return this.lose('too many requests wait for etcd');
    this.#queue.push(request);
    this.#wakeup.wake();
  }

  async #round(signal: AbortSignal): Promise<void> {
    if (performance.now() - this.#readAt >= (this.#undecided.length > 0 ? EAGER_REFRESH_MS : REFRESH_MS)) {
      await this.#registry.internals.requests.open({ signal });
      await this.#readKinds(signal);
    }
    await this.#store(signal, false);
    this.#lastWarning = undefined;
    await pause(PACE_MS, signal);
    if (this.#queue.length === 0 && !signal.aborted) await this.#wakeup.wait(EAGER_REFRESH_MS);
  }

  async #readKinds(signal: AbortSignal): Promise<void> {
    const kinds = (this.#kinds = await RecordedKinds.read(this.#registry, signal));
    this.#readAt = performance.now();
    this.#undecided = this.#undecided.filter(({ arrival, until }) => {
      if (kinds.isUndecided(arrival.object)) return until > this.#readAt;
      this.#enqueue(arrival);
      return false;
    });
  }

  /** Stores the requests that are queued now, and then notes up to when none is missing. */
  async #store(signal: AbortSignal, isLast: boolean): Promise<void> {
    const { requests, clock } = this.#registry.internals;
    const [from, to] = [this.#heardSince, Math.floor(clock.now())];
    for (let left = this.#queue.length; left > 0;) {
      const some = this.#queue.slice(0, Math.min(left, MOST_IN_A_WRITE));
      await requests.add(some, { signal });
      left -= this.#queue.splice(0, some.length).length;
    }
    if (from === undefined || (!isLast && performance.now() - this.#beatAt < HEARTBEAT_MS)) return;
    const listeningUntil = isLast ? 0 : to + HEARTBEAT_MS * 1.5;
    await requests.markHeard({ from: Math.min(from, to), to }, { listeningUntil, signal });
    this.#beatAt = performance.now();
  }

  #warn(message: string): void {
    if (message !== this.#lastWarning) this.#logger?.warn({}, message);
    this.#lastWarning = message;
  }
}
