import type { ServiceError } from '@grpc/grpc-js';
import { onAbort, retry, Wakeup } from '../../../async/index.ts';
import { hasCode } from '../../../errors/index.ts';
import { ATTEMPT_MS, type Etcd } from './client.ts';
import { BusyError, type GrpcStream, type MemberConnection } from './connection.ts';
import { compacted, isTransientFault, refusalOf, translate, unavailable } from './errors.ts';
import type { Range } from './types.ts';
import { keyBytes, type KvEvent, type WatchResponse } from './wire.ts';

/** etcd sends a watcher that is behind at most this many revisions at a time. */
const CATCH_UP_REVISIONS = 1000;
const [MAIN, WAKE] = [1, 2];

/** All of one revision's events in the range. */
export interface KvRevision {
  rev: number;
  events: KvEvent[];
}

export interface WatchUpdate {
  revisions: KvRevision[];
  /** etcd has nothing more in the range up to this revision. It is 0 if etcd did not say. */
  through: number;
  /** etcd is still catching up. The reader must then open a new stream from the last revision. */
  behind: boolean;
  /** The key `wakeKey` was written. */
  woken: boolean;
}

export interface WatchRequest {
  range: Range;
  /** The first revision wanted. */
  from: number;
  /** A key outside the range whose writes wake the reader. */
  wakeKey?: string | undefined;
  signal?: AbortSignal | undefined;
}

/** One etcd watch. It never reconnects, because only its reader knows the position. Unread responses wait in etcd. */
export class WatchStream {
  readonly #etcd: Etcd;
  readonly #connection: MemberConnection;
  readonly #stream: GrpcStream;
  readonly #release: () => void;
  #failure: unknown;
  readonly #wakeup = new Wakeup();
  #unacknowledged: number;
  #update: WatchUpdate = { revisions: [], through: 0, behind: false, woken: false };
  /** The last revision of a fragment, whose events may go on in the next fragment. */
  #open: KvRevision | undefined;
  #revisionsInResponse = 0;

  /** Resolves once etcd has acknowledged the watch. */
  static async open(etcd: Etcd, request: WatchRequest): Promise<WatchStream> {
    // etcd reports a token that expired as a lack of permission, so a refusal gets one more try with a new token.
    const open = (failures: number): Promise<WatchStream> =>
      etcd.once(async (connection) => {
        if (failures > 0) connection.forgetToken();
        const watch = new WatchStream(etcd, connection, await connection.stream('Watch', 'watch', true), request);
        await watch.#acknowledged();
        return watch;
      });
    return retry(open, { when: (error, failures) => failures === 1 && hasCode(error, 'FORBIDDEN') });
  }

  private constructor(
    etcd: Etcd,
    connection: MemberConnection,
    stream: GrpcStream,
    { range, from, wakeKey, signal }: WatchRequest,
  ) {
    this.#etcd = etcd;
    this.#connection = connection;
    this.#stream = stream;
    this.#unacknowledged = wakeKey ? 2 : 1;
    stream.on('readable', () => this.#wakeup.wake());
    stream.on('end', () => this.#fail(unavailable('uncertain', connection.endpoint, 'it ended a watch')));
    stream.on('error', (error: ServiceError) => this.#fail(translate(error, connection.endpoint)));
    const main = { watch_id: MAIN, key: keyBytes(range.start), range_end: keyBytes(range.end) };
    // Periodic progress notices come in order on every version of etcd. On 3.4, requested notices do not.
    const options = {
      start_revision: etcd.wire.rawRevision(from),
      prev_kv: true,
      fragment: true,
      progress_notify: true,
    };
    stream.write({ create_request: { ...main, ...options } });
    if (wakeKey) stream.write({ create_request: { watch_id: WAKE, key: keyBytes(wakeKey) } });
    this.#release = onAbort(signal, () => this.#fail(signal?.reason));
  }

  /** Gives all that has arrived. If nothing has, it waits, but for at most `patience` milliseconds. */
  async next(patience?: number): Promise<WatchUpdate> {
    const arrived = (): boolean => {
      const { revisions, through, woken } = this.#update;
      return revisions.length > 0 || through > 0 || woken;
    };
    try {
      await this.#until(arrived, patience);
    } catch (error) {
      if (isTransientFault(error)) this.#etcd.giveUp(this.#connection, error);
      throw error;
    }
    const update = this.#update;
    this.#update = { revisions: [], through: 0, behind: false, woken: false };
    return update;
  }

  close(): void {
    this.#release();
    this.#stream.cancel();
    this.#stream.resume();
  }

  async #acknowledged(): Promise<void> {
    const { answers, endpoint } = this.#connection;
    try {
      if (await this.#until(() => this.#unacknowledged === 0, ATTEMPT_MS)) return;
      if (this.#connection.answers > answers) throw new BusyError(endpoint);
      throw unavailable('uncertain', endpoint, 'it did not acknowledge a watch');
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Reads responses until `done`, or until `patience` milliseconds have passed. It returns what `done` says then. */
  async #until(done: () => boolean, patience = Infinity): Promise<boolean> {
    const deadline = performance.now() + patience;
    for (let expired = false; ; expired = !(await this.#wakeup.wait(deadline - performance.now()))) {
      if (this.#failure !== undefined) throw this.#failure;
      for (let message; !this.#update.behind && (message = this.#stream.read() as Buffer | null);) {
        this.#take(this.#etcd.wire.watchResponse(message));
      }
      if (done() || expired) return done();
    }
  }

  #take(response: WatchResponse): void {
    const { compactRev, cancelled: reason } = response;
    if (compactRev !== undefined) throw compacted(compactRev);
    if (reason !== undefined) {
      throw refusalOf(reason) ?? unavailable('uncertain', this.#connection.endpoint, `it cancelled a watch: ${reason}`);
    }
    if (response.created) this.#unacknowledged--;
    else if (response.id === WAKE) this.#update.woken = true;
    else this.#takeEvents(response);
  }

  #takeEvents({ events, fragment, rev }: WatchResponse): void {
    const update = this.#update;
    for (const event of events) {
      const { kv } = event;
      if (this.#open?.rev !== kv.rev) {
        if (this.#open) update.revisions.push(this.#open);
        this.#open = { rev: kv.rev, events: [] };
        this.#revisionsInResponse++;
      }
      this.#open.events.push(event);
    }
    if (fragment) return;
    if (this.#open) update.revisions.push(this.#open);
    // The header of a full response holds the store's revision, not the last one delivered.
    update.behind = this.#revisionsInResponse >= CATCH_UP_REVISIONS;
    if (!update.behind) update.through = rev;
    this.#open = undefined;
    this.#revisionsInResponse = 0;
  }

  #fail(error: unknown): void {
    this.#failure ??= error;
    this.#wakeup.wake();
  }
}
