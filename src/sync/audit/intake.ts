import { abortable, keepRunning, onAbort, pause, Wakeup } from '../../async/index.ts';
import { messageOf } from '../../errors/index.ts';
import type { CredentialRule } from '../../kinds/index.ts';
import { fullNameOf } from '../../query/index.ts';
import type { Logger, Registry, WriteRequest } from '../../store/index.ts';
import type { Arrival } from './arrival.ts';
import { RecordedKinds } from './recorded.ts';

/** How many requests may wait for etcd. Each takes about 500 bytes. */
const MOST_QUEUED = 100_000;
const MOST_IN_A_WRITE = 8192;
/** A request that is not recorded waits this long, and only so many do, in case the mirror is just beginning on its kind. */
const [UNDECIDED_MS, MOST_UNDECIDED] = [30_000, 20_000];
/** The mirror's kinds are read this often, and more often for a while after a kind has first been missed. */
const [REFRESH_MS, EAGER_REFRESH_MS] = [10_000, 1000];
const MOST_MISSED_KINDS = 2000;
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
  readonly #missedKinds = new Set<string>();
  #eagerUntil = 0;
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
    if (this.#enqueue(arrival)) return;
    const until = performance.now() + UNDECIDED_MS;
    if (this.#undecided.length < MOST_UNDECIDED) this.#undecided.push({ arrival, until });
    else if (!this.#kinds) this.lose('etcd has not answered');
    const kind = fullNameOf(arrival.object);
    if (this.#missedKinds.has(kind) || this.#missedKinds.size >= MOST_MISSED_KINDS) return;
    this.#missedKinds.add(kind);
    this.#eagerUntil = until;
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

  /** Returns false if the request's object is not known to be recorded. */
  #enqueue(arrival: Arrival): boolean {
    const request = this.#kinds?.file(arrival);
    if (!request) return false;
    if (this.hasRoom) this.#queue.push(request);
    else this.lose('too many requests wait for etcd');
    this.#wakeup.wake();
    return true;
  }

  async #round(signal: AbortSignal): Promise<void> {
    if (performance.now() - this.#readAt >= (performance.now() < this.#eagerUntil ? EAGER_REFRESH_MS : REFRESH_MS)) {
      await this.#registry.internals.requests.open({ signal });
      await this.#readKinds(signal);
    }
    await this.#store(signal, false);
    this.#lastWarning = undefined;
    await pause(PACE_MS, signal);
    if (this.#queue.length === 0 && !signal.aborted) await this.#wakeup.wait(EAGER_REFRESH_MS);
  }

  async #readKinds(signal: AbortSignal): Promise<void> {
    this.#kinds = await RecordedKinds.read(this.#registry, signal);
    this.#readAt = performance.now();
    this.#undecided = this.#undecided.filter(({ arrival, until }) => !this.#enqueue(arrival) && until > this.#readAt);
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
