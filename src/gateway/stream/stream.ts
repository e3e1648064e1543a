import { isDeepStrictEqual } from 'node:util';
import { onAbort } from '../../async/abort.ts';
import { deferred } from '../../async/promises.ts';
import { AnnalsError, hasCode, messageOf } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import { formatCursor, type Position, withMark } from '../../store/cursor.ts';
import type { StateEvent } from '../../store/events.ts';
import type { Logger, WatchOptions } from '../../store/options.ts';
import type { Feed } from '../../store/registry.ts';
import type { Sink as WatchSink } from '../../store/watch/subscription.ts';
import type { Grant } from '../access/grant.ts';
import type { Presenter } from '../access/presenter.ts';
import type { Cluster, Freshness } from '../cluster.ts';
import { limitStall } from '../delivery.ts';
import type { Connection } from '../environment.ts';
import type { Metrics } from '../metrics.ts';
import { problemOf } from '../problem.ts';
import type { Flusher } from './flusher.ts';
import { frame, type FrameCache } from './frames.ts';
import { Sink } from './sink.ts';

/** Moving a quiet watch on costs a read of the journal, so not every heartbeat does it. */
const BEATS_PER_ADVANCE = 12;

/** What all of a gateway's streams use. */
export interface Shared {
  flusher: Flusher;
  frames: FrameCache;
  stallTimeout: number;
  heartbeatInterval: number;
  metrics: Metrics;
  logger: Logger | undefined;
}

/** Whom a stream is for. */
export interface Client {
  request: Request;
  grant: Grant;
  cluster: Cluster;
  connection: Connection;
}

/** What a stream is of. */
export interface Subject {
  selection: Selection;
  presenter: Presenter;
  touches: (path: string) => boolean;
}

/** Where a stream begins. With `resetReason`, it begins with a `reset` and the state. */
export type Start = WatchOptions & Pick<WatchSink, 'resetReason'>;

/** One client's watch. It takes events only as fast as the client reads: the store catches a slow one up later. */
export class Stream {
  readonly #shared: Shared;
  readonly #client: Client;
  readonly #subject: Subject;
  readonly #sink: Sink;
  readonly #ended = new AbortController();
  /** The position up to which all events have been written, unless some beyond it have been too. */
  #reached: Position | undefined;
  /** What the last heartbeat said. */
  #told: Freshness | undefined;

  constructor(shared: Shared, client: Client, subject: Subject, onEnd: () => void) {
    this.#shared = shared;
    this.#client = client;
    this.#subject = subject;
    const { direct, outgoing } = client.connection;
    this.#sink = new Sink(shared.flusher, direct ? outgoing : undefined, () => this.end());
    this.#whenEnded(onEnd);
    this.#whenEnded(() => limitStall(client.connection, shared.stallTimeout));
    client.request.signal.addEventListener('abort', () => this.end());
  }

  /** Resolves once the starting point is fixed. */
  async start({ resetReason, ...options }: Start): Promise<ReadableStream<Uint8Array>> {
    const { request, cluster } = this.#client;
    const { signal } = this.#ended;
    try {
      request.signal.throwIfAborted();
      // A client that loses its connection before the first event needs a cursor too, or it would miss what follows.
      const fromNow = !options.initial && options.after === undefined && options.rev === undefined;
      const start = fromNow ? (await cluster.registry.resolve({ signal })).cursor : undefined;
      const ready = deferred();
      const sink: WatchSink = {
        resetReason,
        ready: () => {
          this.#beat(start);
          this.#keepBeating(feed);
          ready.resolve();
        },
        events: (events) => this.#send(events),
        progress: (position) => (this.#reached = position),
      };
      const feed = cluster.registry.feed(
        this.#subject.selection,
        { ...options, after: start ?? options.after, signal },
        sink,
      );
      await Promise.race([ready.promise, feed.ended]);
      feed.ended.catch((error: unknown) => this.#fail(error));
      return this.#sink.body;
    } catch (error) {
      this.end();
      throw error;
    }
  }

  end(): void {
    this.#ended.abort(new AnnalsError('UNAVAILABLE', 'The stream was ended. Reconnect.'));
    this.#sink.end();
  }

  /** Returns a promise only if it must wait for the client: most events cost a thousand streams no promise. */
  #send(events: readonly StateEvent[], from = 0): void | Promise<void> {
    const { frames, metrics } = this.#shared;
    this.#reached = undefined;
    for (let index = from; index < events.length;) {
      const { bytes, count, next } = frames.chunkOf(events, index, this.#subject.presenter, this.#client.grant);
      index = next;
      if (count === 0) continue;
      metrics.sent.inc(count);
      if (!this.#sink.write(bytes)) return this.#sink.room().then(() => this.#send(events, next));
    }
  }

  #fail(error: unknown): void {
    if (this.#ended.signal.aborted || hasCode(error, 'CLOSED')) return this.end();
    this.#shared.logger?.warn({ caller: this.#client.grant.name, error: messageOf(error) }, 'stream failed');
    this.#sink.write(Buffer.from(frame({ type: 'problem', ...problemOf(error) }, { name: 'problem' })));
    this.end();
  }

  #keepBeating(feed: Feed): void {
    const { cluster, grant } = this.#client;
    const timer = setInterval(() => {
      // The cursor of a quiet selection must move on too, or retention would overtake it.
      feed.advanceTo(cluster.recentRev(this.#shared.heartbeatInterval * BEATS_PER_ADVANCE));
      this.#beat(this.#reached && formatCursor(this.#reached));
    }, this.#shared.heartbeatInterval);
    // A heartbeat out of turn would tell that something has turned stale, even if it is not this caller's to see.
    const changes = cluster.changes.subscribe(() => {
      if (!isDeepStrictEqual(this.#freshness(), this.#told)) this.#beat();
    });
    // A longer delay would overflow the timer. Ending a stream early does no harm.
    const lifetime = grant.expires && Math.min(grant.expires.getTime() - Date.now(), 2 ** 31 - 1);
    const expiry = lifetime === undefined ? undefined : setTimeout(() => this.end(), lifetime);
    this.#whenEnded(() => {
      clearInterval(timer);
      clearTimeout(expiry);
      changes.unsubscribe();
    });
  }

  #beat(cursor?: string): void {
    const { grant, connection } = this.#client;
    const { stallTimeout, heartbeatInterval, metrics, logger } = this.#shared;
    if (this.#sink.stalledFor > stallTimeout) {
      metrics.stalled.inc();
      logger?.warn({ caller: grant.name }, 'disconnected a client that stopped reading');
      this.end();
      connection.outgoing?.destroy();
      return;
    }
    this.#told = this.#freshness();
    const heartbeat = { type: 'heartbeat', ...this.#told, interval: heartbeatInterval };
    this.#sink.write(Buffer.from(frame(heartbeat, { name: 'heartbeat', id: cursor && withMark(cursor, grant.mark) })));
  }

  #freshness(): Freshness {
    return this.#client.cluster.freshness(this.#client.grant, this.#subject.touches);
  }

  #whenEnded(release: () => void): void {
    onAbort(this.#ended.signal, release);
  }
}
