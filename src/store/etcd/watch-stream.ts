import type { ServiceError } from '@grpc/grpc-js';
import { onAbort } from '../../async/abort.ts';
import { ATTEMPT_MS, type Etcd } from './client.ts';
import { BusyError, type Connection, type Stream } from './connection.ts';
import { compacted, isTransient, refusalOf, translate, unavailable } from './errors.ts';
import type { Range } from './types.ts';
import { keyBytes, type KvEvent, type WatchResponse } from './wire.ts';

/** etcd sends a watcher that is behind at most this many revisions at a time. */
const CATCH_UP_REVISIONS = 1000;
const [MAIN, BELL] = [1, 2];

/** All of one revision's events in the range. */
export interface KvRevision {
  rev: number;
  events: KvEvent[];
}

export interface Delivery {
  revisions: KvRevision[];
  /** etcd has nothing more in the range up to this revision. 0 if it did not say. */
  through: number;
  /** etcd is still catching up. The stream is then spent: open another from the last revision. */
  behind: boolean;
  /** The `bell` key was written. */
  rang: boolean;
}

export interface WatchRequest {
  range: Range;
  /** The first revision wanted. */
  from: number;
  /** A key outside the range whose writes wake the reader. */
  bell?: string | undefined;
  signal?: AbortSignal | undefined;
}

/** One watch on etcd3's raw stream. It never reconnects: its reader owns the cursor. Unread responses wait in etcd. */
export class WatchStream {
  readonly #etcd: Etcd;
  readonly #connection: Connection;
  readonly #stream: Stream;
  readonly #release: () => void;
  #failure: unknown;
  #wake = (): void => {};
  #unacknowledged: number;
  #delivery: Delivery = { revisions: [], through: 0, behind: false, rang: false };
  /** The last revision of a response that came in fragments may go on in the next one. */
  #open: KvRevision | undefined;
  #revisionsInResponse = 0;

  /** Resolves once etcd has acknowledged the watch. */
  static async open(etcd: Etcd, request: WatchRequest): Promise<WatchStream> {
    // etcd reports a token that expired as a lack of permission, so a refusal gets one more try with a new token.
    for (let renewed = false; ; renewed = true) {
      try {
        return await etcd.once(async (connection) => {
          if (renewed) connection.forgetToken();
          const watch = new WatchStream(etcd, connection, await connection.stream('Watch', 'watch', true), request);
          await watch.#acknowledged();
          return watch;
        });
      } catch (error) {
        if (renewed || (error as { code?: string }).code !== 'FORBIDDEN') throw error;
      }
    }
  }

  private constructor(etcd: Etcd, connection: Connection, stream: Stream, { range, from, bell, signal }: WatchRequest) {
    this.#etcd = etcd;
    this.#connection = connection;
    this.#stream = stream;
    this.#unacknowledged = bell ? 2 : 1;
    stream.on('readable', () => this.#wake());
    stream.on('end', () => this.#fail(unavailable('uncertain', connection.endpoint, 'it ended a watch')));
    stream.on('error', (error: ServiceError) => this.#fail(translate(error, connection.endpoint)));
    const main = { watch_id: MAIN, key: keyBytes(range.start), range_end: keyBytes(range.end) };
    // Periodic progress notices are in order on every version. Requested ones are not, on 3.4.
    const options = {
      start_revision: etcd.wire.rawRevision(from),
      prev_kv: true,
      fragment: true,
      progress_notify: true,
    };
    stream.write({ create_request: { ...main, ...options } });
    if (bell) stream.write({ create_request: { watch_id: BELL, key: keyBytes(bell) } });
    this.#release = onAbort(signal, () => this.#fail(signal?.reason));
  }

  /** All that has arrived. Waits for something, or at most `patience` milliseconds. */
  async next(patience?: number): Promise<Delivery> {
    const arrived = (): boolean => {
      const { revisions, through, rang } = this.#delivery;
      return revisions.length > 0 || through > 0 || rang;
    };
    try {
      await this.#until(arrived, patience);
    } catch (error) {
      if (isTransient(error)) this.#etcd.giveUp(this.#connection, error);
      throw error;
    }
    const delivery = this.#delivery;
    this.#delivery = { revisions: [], through: 0, behind: false, rang: false };
    return delivery;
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

  async #until(done: () => boolean, patience?: number): Promise<boolean> {
    let expired = false;
    const expire = (): void => {
      expired = true;
      this.#wake();
    };
    const timer = patience === undefined ? undefined : setTimeout(expire, patience);
    try {
      for (;;) {
        if (this.#failure !== undefined) throw this.#failure;
        for (let message; !this.#delivery.behind && (message = this.#stream.read() as Buffer | null);) {
          this.#take(this.#etcd.wire.watchResponse(message));
        }
        if (done() || expired) return done();
        await new Promise<void>((resolve) => (this.#wake = resolve));
      }
    } finally {
      clearTimeout(timer);
    }
  }

  #take(response: WatchResponse): void {
    const { compactRev, cancelled: reason } = response;
    if (compactRev !== undefined) throw compacted(compactRev);
    if (reason !== undefined) {
      throw refusalOf(reason) ?? unavailable('uncertain', this.#connection.endpoint, `it cancelled a watch: ${reason}`);
    }
    if (response.created) this.#unacknowledged--;
    else if (response.id === BELL) this.#delivery.rang = true;
    else this.#takeEvents(response);
  }

  #takeEvents({ events, fragment, rev }: WatchResponse): void {
    const delivery = this.#delivery;
    for (const event of events) {
      const { kv } = event;
      if (this.#open?.rev !== kv.rev) {
        if (this.#open) delivery.revisions.push(this.#open);
        this.#open = { rev: kv.rev, events: [] };
        this.#revisionsInResponse++;
      }
      this.#open.events.push(event);
    }
    if (fragment) return;
    if (this.#open) delivery.revisions.push(this.#open);
    // The header of a full response holds the store's revision, not the last one delivered.
    delivery.behind = this.#revisionsInResponse >= CATCH_UP_REVISIONS;
    if (!delivery.behind) delivery.through = rev;
    this.#open = undefined;
    this.#revisionsInResponse = 0;
  }

  #fail(error: unknown): void {
    this.#failure ??= error;
    this.#wake();
  }
}
