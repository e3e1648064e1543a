import pLimit from 'p-limit';
import { Subject } from 'rxjs';
import { abortable, backoff, pause, SharedWork } from '../../../async/index.ts';
import { hasCode } from '../../../errors/index.ts';
import { closed } from '../errors.ts';
import {
  ATTEMPT_MS,
  BusyError,
  type CallLimits,
  type EtcdService,
  MemberConnection,
  type Security,
} from './connection.ts';
import { type EtcdError, fullWithArchive, isFault, isTransientFault } from './errors.ts';
import { type PageOptions, pages } from './pages.ts';
import { type KeyRead, PointReads } from './point-reads.ts';
import type { Get, Kv, Range, RangeResult, Txn, TxnReply } from './types.ts';
import { Wire } from './wire.ts';

export { ATTEMPT_MS };

/** etcd builds each answer whole in memory, and does not limit how many it builds at once. */
const RANGES_IN_FLIGHT = 8;

export interface EtcdSettings extends Security {
  endpoints: readonly string[];
  timeout: number;
}

export interface TimeLimits {
  signal?: AbortSignal | undefined;
  /** Milliseconds for all tries together. */
  timeout?: number;
  /** Milliseconds for the first try. */
  attempt?: number;
  /** One try may use all the time if the member is only busy, because sending the read again would add to its load. */
  patient?: boolean;
}

/** The client of an etcd cluster. It uses one member at a time, and moves to the next after a fault. */
export class Etcd {
  readonly wire = new Wire();
  /** Emits each fault that made the client give up a connection. */
  readonly faults$ = new Subject<EtcdError>();
  /** Emits a member's endpoint when it answers after such a fault. */
  readonly recoveries$ = new Subject<string>();
  /** Where the registry's archive lies, as last read. A full etcd's refusal names it, as it may be the cause. */
  archiveLocation: string | undefined;
  readonly #settings: EtcdSettings;
  readonly #points = new PointReads((ops) => this.read(ops));
  readonly #rangeTurns = pLimit(RANGES_IN_FLIGHT);
  readonly #pageReads = new SharedWork<RangeResult & { rev: number }>();
  /** The latest fault, until etcd answers again. */
  #outage: EtcdError | undefined;
  #answered = 0;
  #index = 0;
  #connection: MemberConnection | undefined;
  #closed = false;

  constructor(settings: EtcdSettings) {
    this.#settings = settings;
  }

  get connection(): MemberConnection {
    if (this.#closed) throw closed();
    return (this.#connection ??= new MemberConnection(this.#settings.endpoints[this.#index]!, this.#settings));
  }

  /** Runs `work` on the current member, once, and moves to the next member if that one fails. */
  async once<T>(work: (connection: MemberConnection) => Promise<T>): Promise<T> {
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
      if (isTransientFault(error)) this.giveUp(connection, error);
      throw this.archiveLocation && hasCode(error, 'NO_SPACE') ? fullWithArchive(this.archiveLocation, error) : error;
    }
  }

  /** The member that is in use, or will be tried next. */
  get endpoint(): string {
    return this.#settings.endpoints[this.#index]!;
  }

  giveUp(connection: MemberConnection, error: EtcdError): void {
    if (connection !== this.#connection || error instanceof BusyError) return;
    this.#connection = undefined;
    this.#index = (this.#index + 1) % this.#settings.endpoints.length;
    connection.close();
    this.#outage = error;
    this.faults$.next(error);
  }

  /** Fails a call that spent its whole timeout in a queue during an outage, so that it does not wait as long again. */
  checkDeadline(started: number): void {
    if (this.#outage && performance.now() - Math.max(started, this.#answered) > this.#settings.timeout)
      throw this.#outage;
  }

  /** Runs `work`, which must be safe to repeat, until a member answers or the time is up. */
  async retrying<T>(
    work: (connection: MemberConnection, attempt: CallLimits) => Promise<T>,
    timing: TimeLimits = {},
  ): Promise<T> {
    const { signal, timeout = this.#settings.timeout, attempt = ATTEMPT_MS, patient } = timing;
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
        if (!isTransientFault(error)) throw error;
        // A last try that the deadline cut short explains less than the try before it.
        if (!cause || performance.now() < deadline) cause = error;
        if (performance.now() + delay >= deadline) throw cause;
        await pause(delay, signal);
      }
    }
  }

  /** A call that is safe to repeat. */
  call<R>(service: EtcdService, method: string, request: object, timing?: TimeLimits): Promise<R> {
    return this.retrying((connection, attempt) => connection.call<R>(service, method, request, attempt), timing);
  }

  /** Sends a transaction that is safe to repeat. After a lost reply, its own first try may make its checks fail. */
  async txn(txn: Txn, timing?: TimeLimits): Promise<TxnReply> {
    return this.wire.txnResponse(await this.call<Buffer>('KV', 'txn', this.wire.txnRequest(txn), timing));
  }

  /** A transaction sent at most once. */
  async txnOnce(txn: Txn, timeout: number): Promise<TxnReply> {
    const request = this.wire.txnRequest(txn);
    const response = await this.once((connection) => connection.call<Buffer>('KV', 'txn', request, { timeout }));
    return this.wire.txnResponse(response);
  }

  /** Reads one key. Gets that are made at the same time share one request. */
  get(op: Get): Promise<KeyRead> {
    return this.#points.get(op);
  }

  /** One read. A read of many keys waits its turn, and that wait does not count against its time. */
  range(op: Get, timing?: TimeLimits): Promise<RangeResult & { rev: number }> {
    if (op.end === undefined) return this.#range(op, timing);
    const queued = performance.now();
    const inTurn = this.#rangeTurns(() => {
      this.checkDeadline(queued);
      return this.#range(op, timing);
    });
    return abortable(inTurn, timing?.signal);
  }

  /** Linearizable reads of one revision. They do not wait in the queue of range reads, so they must be small. */
  async read(ops: readonly Get[], timing?: TimeLimits): Promise<TxnReply> {
    if (ops.length > 1) {
      try {
        return await this.txn({ success: ops }, { ...timing, patient: true });
      } catch (error) {
        // A full etcd 3.4 refuses even read-only transactions.
        if (!hasCode(error, 'NO_SPACE')) throw error;
      }
    }
    const first = await this.#range(ops[0]!, timing);
    try {
      const rest = await Promise.all(
        ops.slice(1).map((op) => this.#range({ ...op, rev: op.rev ?? first.rev }, timing)),
      );
      return { succeeded: true, rev: first.rev, results: [first, ...rest] };
    } catch (error) {
      if (isFault(error, 'compacted') && ops.every((op) => op.rev === undefined)) return this.read(ops, timing);
      throw error;
    }
  }

  /**
   * A range at `rev` in pages of a few megabytes, each fetched while the one before is used. Callers who want the same
   * page at the same time are given the same array, so none may change it.
   */
  pages(range: Range, options: PageOptions, timing?: TimeLimits): AsyncGenerator<Kv[]> {
    const read = (get: Get): Promise<RangeResult & { rev: number }> => {
      // A read of the present must not share a request that was sent before the read was asked for.
      if (get.rev === undefined) return this.range(get, timing);
      return this.#pageReads.join(JSON.stringify(get), timing?.signal, (signal) =>
        this.range(get, { ...timing, signal }),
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

  async #range(op: Get, timing?: TimeLimits): Promise<RangeResult & { rev: number }> {
    const request = this.wire.rangeRequest(op);
    return this.wire.rangeResponse(await this.call<Buffer>('KV', 'range', request, { ...timing, patient: true }));
  }
}
