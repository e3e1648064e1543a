import { AnnalsError } from '../../errors/index.ts';
import type { Logger } from '../../store/options.ts';
import type { Metrics } from '../metrics.ts';
import type { GatewayLimits } from '../options.ts';
import { busy } from '../problem.ts';
import { Flusher } from './flusher.ts';
import { FrameCache } from './frames.ts';
import { type Client, type Shared, type Start, Stream, type Subject } from './stream.ts';

const HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-store, no-transform',
  // nginx would otherwise hold events back until its buffer fills.
  'x-accel-buffering': 'no',
};

interface Settings {
  limits: GatewayLimits;
  heartbeatInterval: number;
  metrics: Metrics;
  logger: Logger | undefined;
}

/** A gateway's open watch streams. */
export class Streams {
  readonly #open = new Set<Stream>();
  readonly #limit: number;
  readonly #shared: Shared;
  #closed = false;

  constructor({ limits, heartbeatInterval, metrics, logger }: Settings) {
    const frames = new FrameCache((count) => metrics.serialized.inc(count));
    this.#limit = limits.streams;
    this.#shared = {
      flusher: new Flusher(),
      frames,
      stallTimeout: limits.stallTimeout,
      heartbeatInterval,
      metrics,
      logger,
    };
  }

  /** Resolves once the watch is in place, so that a bad selection or a dead cursor gets an HTTP status. */
  async open(client: Client, subject: Subject, options: Start): Promise<Response> {
    if (this.#closed) throw new AnnalsError('UNAVAILABLE', 'The gateway is shutting down. Reconnect.');
    if (this.#open.size >= this.#limit) throw busy(`The gateway has its limit of ${this.#limit} streams open.`);
    // Nothing reads the body of an answer to HEAD, so nothing would end its stream.
    if (client.request.method === 'HEAD') return new Response(null, { headers: HEADERS });
    const gauge = this.#shared.metrics.streams.labels(client.cluster.name);
    const stream = new Stream(this.#shared, client, subject, () => {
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
