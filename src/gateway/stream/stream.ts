import { isDeepStrictEqual } from 'node:util';
import { abortable, after, deferred, onAbort, sleep } from '../../async/index.ts';
import { AnnalsError, hasCode, messageOf } from '../../errors/index.ts';
import type { Logger, StateEvent, WatchOptions } from '../../store/index.ts';
import {
  type DirectWatch,
  formatCursor,
  parseCursor,
  type Position,
  type WatchSink,
  withMark,
} from '../../store/internal.ts';
import { errorFor } from '../access/archive.ts';
import type { Caller } from '../access/callers.ts';
import type { Grant } from '../access/grant.ts';
import type { PermittedRead } from '../access/selection.ts';
import type { Cluster, Freshness } from '../cluster.ts';
import { limitStall, type NodeBindings } from '../environment.ts';
import type { Metrics } from '../metrics.ts';
import type { GatewayLimits } from '../options.ts';
import { problemOf } from '../problem.ts';
import { type ChunkCache, formatSse } from './chunks.ts';
import { ClientBuffer } from './client-buffer.ts';
import type { Flusher } from './flusher.ts';

/** Advancing the cursor of a quiet watch costs a read of the journal, so not every heartbeat does it. */
const HEARTBEATS_PER_ADVANCE = 12;
/** A stream ends if looking up its caller's permissions takes longer than this. */
const CONFIRM_MS = 15_000;

/** The gateway's settings that concern streams. */
export interface StreamSettings {
  limits: GatewayLimits;
  heartbeatInterval: number;
  recheckInterval: number;
  metrics: Metrics;
  logger: Logger | undefined;
}

/** What all of a gateway's streams share. */
export interface StreamContext extends StreamSettings {
  flusher: Flusher;
  chunks: ChunkCache;
}

/** The request that a stream answers. */
export interface StreamRequest {
  request: Request;
  caller: Caller;
  grant: Grant;
  regrant: () => Promise<Grant>;
  cluster: Cluster;
  connection: NodeBindings;
}

/**
 * Where a stream begins. With `resetReason`, it begins with a `reset` and the state. With `once`, it ends when it has
 * caught up with the present.
 */
export type StreamStart = WatchOptions & Pick<WatchSink, 'resetReason'> & { once?: boolean };

/** The revision up to which a stream's client has all events already. It is 0 for a client that lacks some. */
function heldRev({ after, rev = 0 }: WatchOptions): number {
  if (after === undefined) return rev;
  const cursor = parseCursor(after);
  return cursor.listed === undefined && cursor.inside === undefined ? cursor.rev : 0;
}

/** One client's watch. It takes events only as fast as the client reads, and the store replays what is left later. */
export class SseStream {
  readonly #shared: StreamContext;
  readonly #client: StreamRequest;
  readonly #read: PermittedRead;
  readonly #buffer: ClientBuffer;
  readonly #ended = new AbortController();
  /** The position up to which all events have been written. Undefined once later events have been written too. */
  #reached: Position | undefined;
  /** The freshness that the last heartbeat reported. */
  #lastFreshness: Freshness | undefined;

  constructor(shared: StreamContext, client: StreamRequest, read: PermittedRead, onEnd: () => void) {
    this.#shared = shared;
    this.#client = client;
    this.#read = read;
    const { direct, outgoing } = client.connection;
    this.#buffer = new ClientBuffer(shared.flusher, direct ? outgoing : undefined, () => this.end());
    this.#whenEnded(onEnd);
    this.#whenEnded(() => limitStall(client.connection, shared.limits.stallTimeout));
    client.request.signal.addEventListener('abort', () => this.end());
  }

  /** Resolves once the starting point is fixed. */
  async start({ resetReason, once, ...options }: StreamStart): Promise<ReadableStream<Uint8Array>> {
    const { request, cluster } = this.#client;
    const { signal } = this.#ended;
    try {
      request.signal.throwIfAborted();
      // A client that loses its connection before the first event needs a cursor too, or it would miss what follows.
      const fromNow = !options.initial && options.after === undefined && options.rev === undefined;
      const start = fromNow ? (await cluster.registry.resolve({ signal })).cursor : undefined;
      const lastRev = once ? (await cluster.registry.resolve({ signal })).rev : Infinity;
      const ready = deferred();
      let hasEvents = false;
      const sink: WatchSink = {
        resetReason,
        ready: () => {
          this.#sendHeartbeat(start);
          this.#startHeartbeats(watch);
          void this.#endWithPermissions();
          ready.resolve();
        },
        events: (events) => {
          hasEvents = true;
          return this.#send(events);
        },
        progress: (position) => {
          this.#reached = position;
          if (position.rev >= lastRev) this.#finish();
        },
      };
      const watch = cluster.registry.internals.watch(
        this.#read.selection,
        { ...options, after: start ?? options.after, signal },
        sink,
      );
      await Promise.race([ready.promise, watch.ended]);
      watch.ended.catch((error: unknown) => this.#fail(error));
      if (once) {
        watch.advanceTo(lastRev);
        // A watch that starts in the present reports no progress. If it had to reset, it has sent that by now.
        if (!hasEvents && heldRev({ ...options, after: start ?? options.after }) >= lastRev) this.#finish();
      }
      return this.#buffer.body;
    } catch (error) {
      this.end();
      throw error;
    }
  }

  end(): void {
    this.#ended.abort(new AnnalsError('UNAVAILABLE', 'The stream was ended. Reconnect.'));
    this.#buffer.end();
  }

  /** Returns a promise only if it must wait for the client, because a promise for each event and stream is costly. */
  #send(events: readonly StateEvent[], from = 0): void | Promise<void> {
    const { chunks, metrics } = this.#shared;
    this.#reached = undefined;
    for (let index = from; index < events.length;) {
      const { bytes, count, next } = chunks.chunkOf(events, index, this.#read.presenter, this.#client.grant);
      index = next;
      if (count === 0) continue;
      metrics.sent.inc(count);
      if (!this.#buffer.write(bytes)) return this.#buffer.room().then(() => this.#send(events, next));
    }
  }

  /** Ends a stream that has caught up, with the cursor to continue from. */
  #finish(): void {
    if (this.#ended.signal.aborted) return;
    const id = this.#reached && withMark(formatCursor(this.#reached), this.#client.grant.mark);
    this.#buffer.write(Buffer.from(formatSse({ type: 'done' }, { name: 'done', id })));
    this.end();
  }

  #fail(error: unknown): void {
    if (this.#ended.signal.aborted || hasCode(error, 'CLOSED')) return this.end();
    this.#shared.logger?.warn({ caller: this.#client.grant.name, error: messageOf(error) }, 'stream failed');
    const problem = problemOf(errorFor(this.#client.grant, error));
    this.#buffer.write(Buffer.from(formatSse({ type: 'problem', ...problem }, { name: 'problem' })));
    this.end();
  }

  #startHeartbeats(watch: DirectWatch): void {
    const { cluster, caller } = this.#client;
    const timer = setInterval(() => {
      // The cursor of a quiet selection must move on too, or retention would overtake it.
      watch.advanceTo(cluster.recentRev(this.#shared.heartbeatInterval * HEARTBEATS_PER_ADVANCE));
      this.#sendHeartbeat(this.#reached && formatCursor(this.#reached));
    }, this.#shared.heartbeatInterval);
    // Send an extra heartbeat only for a change that this caller may see. Otherwise its timing would reveal one.
    const changes = cluster.changes.subscribe(() => {
      if (!isDeepStrictEqual(this.#freshness(), this.#lastFreshness)) this.#sendHeartbeat();
    });
    // `after` cuts a very long delay short. Ending a stream early does no harm.
    const cancelExpiry = after((caller.expires?.getTime() ?? Infinity) - Date.now(), () => this.end());
    this.#whenEnded(() => {
      clearInterval(timer);
      cancelExpiry();
      changes.unsubscribe();
    });
  }

  /**
   * Ends the stream once its caller's permissions have changed, or cannot be confirmed in time. The client reconnects,
   * and is then told why it is refused, or starts afresh under its new permissions.
   */
  async #endWithPermissions(): Promise<void> {
    const { caller, grant, regrant } = this.#client;
    const { recheckInterval, logger } = this.#shared;
    const { signal } = this.#ended;
    if (!caller.isRecheckable) return;
    let reason = 'its permissions have changed';
    try {
      do await sleep(recheckInterval, signal);
      while ((await abortable(regrant(), AbortSignal.timeout(CONFIRM_MS))).visibility === grant.visibility);
    } catch (error) {
      reason = messageOf(error);
    }
    if (!signal.aborted) logger?.info({ caller: grant.name, reason }, 'ended a stream');
    this.end();
  }

  #sendHeartbeat(cursor?: string): void {
    const { grant, connection } = this.#client;
    const { limits, heartbeatInterval, metrics, logger } = this.#shared;
    if (this.#buffer.stalledFor > limits.stallTimeout) {
      metrics.stalled.inc();
      logger?.warn({ caller: grant.name }, 'disconnected a client that stopped reading');
      this.end();
      connection.outgoing?.destroy();
      return;
    }
    this.#lastFreshness = this.#freshness();
    const heartbeat = { type: 'heartbeat', ...this.#lastFreshness, interval: heartbeatInterval };
    this.#buffer.write(
      Buffer.from(formatSse(heartbeat, { name: 'heartbeat', id: cursor && withMark(cursor, grant.mark) })),
    );
  }

  #freshness(): Freshness {
    return this.#client.cluster.freshness(this.#client.grant, this.#read.touches);
  }

  #whenEnded(release: () => void): void {
    onAbort(this.#ended.signal, release);
  }
}
