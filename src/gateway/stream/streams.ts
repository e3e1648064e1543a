import { AnnalsError } from '../../errors/index.ts';
import type { PermittedRead } from '../access/selection.ts';
import { busy } from '../problem.ts';
import { ChunkCache } from './chunks.ts';
import { Flusher } from './flusher.ts';
import { SseStream, type StreamContext, type StreamRequest, type StreamSettings, type StreamStart } from './stream.ts';

const HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-store, no-transform',
  // nginx would otherwise hold events back until its buffer fills.
  'x-accel-buffering': 'no',
};

/** A gateway's open watch streams. */
export class Streams {
  readonly #open = new Set<SseStream>();
  readonly #shared: StreamContext;
  #closed = false;

  constructor(settings: StreamSettings) {
    const chunks = new ChunkCache((count) => settings.metrics.serialized.inc(count));
    this.#shared = { ...settings, flusher: new Flusher(), chunks };
  }

  /** Resolves once the watch is in place, so that a bad selection or a dead cursor gets an HTTP status. */
  async open(client: StreamRequest, read: PermittedRead, options: StreamStart): Promise<Response> {
    if (this.#closed) throw new AnnalsError('UNAVAILABLE', 'The gateway is shutting down. Reconnect.');
    const limit = this.#shared.limits.streams;
    if (this.#open.size >= limit) throw busy(`The gateway has its limit of ${limit} streams open.`);
    // The body of a response to HEAD is never read, so a stream opened for it would never end.
    if (client.request.method === 'HEAD') return new Response(null, { headers: HEADERS });
    const gauge = this.#shared.metrics.streams.labels(client.cluster.name);
    const stream = new SseStream(this.#shared, client, read, () => {
      this.#open.delete(stream);
      gauge.dec();
    });
    this.#open.add(stream);
    gauge.inc();
    return new Response(await stream.start(options), { headers: HEADERS });
  }

  /** Ends every stream. Their clients reconnect by cursor, here or to another replica. */
  close(): void {
    this.#closed = true;
    for (const stream of this.#open) stream.end();
  }
}
