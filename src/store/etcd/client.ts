import pLimit from 'p-limit';
import { Subject } from 'rxjs';
import { abortable } from '../../async/abort.ts';
import { SharedWork } from '../../async/shared-work.ts';
import { backoff, pause } from '../../async/timing.ts';
import { hasCode } from '../../errors/index.ts';
import { closed } from '../errors.ts';
import { type Attempt, ATTEMPT_MS, BusyError, Connection, type Security, type Service } from './connection.ts';
import { type EtcdError, isFault, isTransient } from './errors.ts';
import { type PageOptions, pages } from './pages.ts';
import type { Found, Get, Kv, Range, Reply, Txn } from './types.ts';
import { Wire } from './wire.ts';

export { ATTEMPT_MS };

/** etcd builds each answer whole in memory, and has no limit of its own on how many. */
const RANGES_IN_FLIGHT = 8;

export interface EtcdSettings extends Security {
  endpoints: readonly string[];
  timeout: number;
}

export interface Budget {
  signal?: AbortSignal | undefined;
  /** Milliseconds for all tries together. */
  timeout?: number;
  /** Milliseconds for the first try. */
  attempt?: number;
  /** A try may use all the time while the member is only busy. Sending a read again would add to its load. */
  patient?: boolean;
}

/** An etcd cluster: one member at a time, a deadline on every call, and the next member after a fault. */
export class Etcd {
  readonly wire = new Wire();
  /** Each fault that made it give up a connection. */
  readonly faults$ = new Subject<EtcdError>();
  /** Told when a member answers again after such a fault. */
  readonly recoveries$ = new Subject<string>();
  readonly #settings: EtcdSettings;
  readonly #rangeTurns = pLimit(RANGES_IN_FLIGHT);
  readonly #pageReads = new SharedWork<Found & { rev: number }>();
  /** The latest fault, until etcd answers again. */
  #outage: EtcdError | undefined;
  #answered = 0;
  #index = 0;
  #connection: Connection | undefined;
  #closed = false;

  constructor(settings: EtcdSettings) {
    this.#settings = settings;
  }

  get connection(): Connection {
    if (this.#closed) throw closed();
    return (this.#connection ??= new Connection(this.#settings.endpoints[this.#index]!, this.#settings));
  }

  /** Runs `work` on the current member, once, and moves to the next member if that one fails. */
  async once<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    const { connection } = this;
    try {
      const result = await work(connection);
      this.#answered = performance.now();
      if (this.#outage) {
        this.#outage = undefined;
        this.recoveries$.next(connection.endpoint);
      }
      return result;
    } catch (error) {
      if (isTransient(error)) this.giveUp(connection, error);
      throw error;
    }
  }

  /** The member that is in use, or will be tried next. */
  get endpoint(): string {
    return this.#settings.endpoints[this.#index]!;
  }

  giveUp(connection: Connection, error: EtcdError): void {
    if (connection !== this.#connection || error instanceof BusyError) return;
    this.#connection = undefined;
    this.#index = (this.#index + 1) % this.#settings.endpoints.length;
    connection.close();
    this.#outage = error;
    this.faults$.next(error);
  }

  /** Fails a call that has spent its time queued behind others during an outage, before it waits as long again. */
  checkDeadline(started: number): void {
    if (this.#outage && performance.now() - Math.max(started, this.#answered) > this.#settings.timeout)
      throw this.#outage;
  }

  /** Runs `work`, which must be safe to repeat, until a member answers or the time is up. */
  async retrying<T>(work: (connection: Connection, attempt: Attempt) => Promise<T>, budget: Budget = {}): Promise<T> {
    const { signal, timeout = this.#settings.timeout, attempt = ATTEMPT_MS, patient } = budget;
    const deadline = performance.now() + timeout;
    let cause: unknown;
    for (let tries = 0; ; tries++) {
      signal?.throwIfAborted();
      const round = Math.floor(tries / this.#settings.endpoints.length);
      const allowed = Math.max(100, Math.min(attempt * (round + 1), deadline - performance.now()));
      const ifBusy = patient ? deadline - performance.now() : undefined;
      try {
        return await this.once((connection) => work(connection, { timeout: allowed, ifBusy, signal }));
      } catch (error) {
        const delay = backoff(round, 25, 500);
        if (!isTransient(error)) throw error;
        // A last try that the deadline cut short says less than the one before it.
        if (!cause || performance.now() < deadline) cause = error;
        if (performance.now() + delay >= deadline) throw cause;
        await pause(delay, signal);
      }
    }
  }

  /** A call that is safe to repeat. */
  call<R>(service: Service, method: string, request: object, budget?: Budget): Promise<R> {
    return this.retrying((connection, attempt) => connection.call<R>(service, method, request, attempt), budget);
  }

  /** A transaction that is safe to repeat. After a lost reply, its checks may fail on its own first try. */
  async txn(txn: Txn, budget?: Budget): Promise<Reply> {
    return this.wire.txnResponse(await this.call<Buffer>('KV', 'txn', this.wire.txnRequest(txn), budget));
  }

  /** A transaction sent at most once. */
  async txnOnce(txn: Txn, timeout: number): Promise<Reply> {
    const request = this.wire.txnRequest(txn);
    const response = await this.once((connection) => connection.call<Buffer>('KV', 'txn', request, { timeout }));
    return this.wire.txnResponse(response);
  }

  /** One read. A read of many keys waits its turn, and that wait does not count against its time. */
  range(op: Get, budget?: Budget): Promise<Found & { rev: number }> {
    if (op.end === undefined) return this.#range(op, budget);
    const queued = performance.now();
    const inTurn = this.#rangeTurns(() => {
      this.checkDeadline(queued);
      return this.#range(op, budget);
    });
    return abortable(inTurn, budget?.signal);
  }

  /** Linearizable reads of one revision. They go ahead of all that wait, so they must be small. */
  async read(ops: readonly Get[], budget?: Budget): Promise<Reply> {
    if (ops.length > 1) {
      try {
        return await this.txn({ success: ops }, { ...budget, patient: true });
      } catch (error) {
        // A full etcd 3.4 refuses even read-only transactions.
        if (!hasCode(error, 'NO_SPACE')) throw error;
      }
    }
    const first = await this.#range(ops[0]!, budget);
    try {
      const rest = await Promise.all(
        ops.slice(1).map((op) => this.#range({ ...op, rev: op.rev ?? first.rev }, budget)),
      );
      return { succeeded: true, rev: first.rev, results: [first, ...rest] };
    } catch (error) {
      if (isFault(error, 'compacted') && ops.every((op) => op.rev === undefined)) return this.read(ops, budget);
      throw error;
    }
  }

  /**
   * A range at `rev` in pages of a few megabytes, each fetched while the one before is used. Callers who want the same
   * page at the same time are given the same array, so none may change it.
   */
  pages(range: Range, options: PageOptions, budget?: Budget): AsyncGenerator<Kv[]> {
    const read = (get: Get): Promise<Found & { rev: number }> => {
      // A read of the present must not join one that was sent before it was asked for.
      if (get.rev === undefined) return this.range(get, budget);
      return this.#pageReads.join(JSON.stringify(get), budget?.signal, (signal) =>
        this.range(get, { ...budget, signal }),
      );
    };
    return pages(read, range, options);
  }

  close(): void {
    this.#closed = true;
    this.#connection?.close();
    this.#connection = undefined;
    this.faults$.complete();
    this.recoveries$.complete();
  }

  async #range(op: Get, budget?: Budget): Promise<Found & { rev: number }> {
    const request = this.wire.rangeRequest(op);
    return this.wire.rangeResponse(await this.call<Buffer>('KV', 'range', request, { ...budget, patient: true }));
  }
}
