import { promisify } from 'node:util';
import { constants, gzip } from 'node:zlib';
import { parseAccept } from 'hono/utils/accept';
import pLimit from 'p-limit';
import { abortable } from '../async/abort.ts';
import { SharedWork } from '../async/shared-work.ts';
import { sleep } from '../async/timing.ts';
import { AnnalsError } from '../errors/index.ts';
import { whenClosed } from './delivery.ts';
import type { Connection } from './environment.ts';

/** How many costly reads of each kind are worked on at once. The others wait in order of arrival. */
const AT_ONCE = { get: 16, list: 4, history: 8, activity: 4, diff: 2 };
/** No further answer is begun while those that clients have yet to read take this much. */
const UNREAD_BYTES = 96 * 2 ** 20;
/**
 * While answers wait for that room, a client that has taken nothing for the first time is disconnected. In a crowd even
 * a healthy one may get no turn for seconds, so the second, shorter time applies only when no client takes anything.
 */
const [PRESSED_STALL_MS, JAMMED_MS] = [30_000, 5000];
const LOOK_AGAIN_MS = 20;
/** A request that has waited this long is refused if etcd is away, rather than wait out its own timeout too. */
const LONG_WAIT_MS = 1000;
const CHUNK_BYTES = 256 * 1024;
const SMALLEST_COMPRESSED = 1024;

const compress = promisify(gzip);

/** A kind of read that may take much time or memory. */
export type CostlyRead = keyof typeof AT_ONCE;

/** Who waits for an answer. */
export interface Asker {
  request: Request;
  connection: Connection;
}

interface Answer {
  body: Buffer<ArrayBuffer>;
  gzipped: boolean;
}

/** One client's way through a large answer. */
interface Delivery {
  body: Buffer | undefined;
  tookLastAt: number;
  cut(): void;
}

/** Works out one cluster's costly answers: a few at a time, and once for all who wait for the same one. */
export class Answers {
  readonly #turns = new Map(Object.entries(AT_ONCE).map(([kind, count]) => [kind, pLimit(count)]));
  readonly #shared = new SharedWork<Answer>();
  readonly #deliveries = new Set<Delivery>();
  readonly #isReachable: () => boolean;

  constructor(isReachable: () => boolean) {
    this.#isReachable = isReachable;
  }

  /** Runs `work` once its turn has come. */
  inTurn<T>(kind: CostlyRead, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    const queued = performance.now();
    const result = this.#turns.get(kind)!(() => {
      signal.throwIfAborted();
      if (this.#isReachable() || performance.now() - queued < LONG_WAIT_MS) return work();
      throw new AnnalsError('UNAVAILABLE', 'etcd does not answer. Try again.');
    });
    return abortable(result, signal);
  }

  /**
   * Responds with the JSON that `work` gives. Requests with an equal `key` share it if they come before it has begun,
   * so no answer is older than its request.
   */
  async respond(
    kind: CostlyRead,
    key: string,
    asker: Asker,
    work: (signal: AbortSignal) => Promise<Buffer<ArrayBuffer>>,
  ): Promise<Response> {
    const { headers, signal } = asker.request;
    const takesGzip = parseAccept(headers.get('accept-encoding') ?? '').some(({ type, q }) => type === 'gzip' && q > 0);
    const answer = await this.#shared.join(`${kind} ${takesGzip} ${key}`, signal, (wanted, shut) =>
      this.inTurn(kind, wanted, async () => {
        await this.#room(wanted);
        shut();
        const body = await work(wanted);
        if (!takesGzip || body.length < SMALLEST_COMPRESSED) return { body, gzipped: false };
        return { body: await compress(body, { level: constants.Z_BEST_SPEED, chunkSize: CHUNK_BYTES }), gzipped: true };
      }),
    );
    return this.#responseOf(answer, asker);
  }

  async #room(signal: AbortSignal): Promise<void> {
    for (;;) {
      const bodies = new Set([...this.#deliveries].map(({ body }) => body));
      if ([...bodies].reduce((sum, body) => sum + body!.length, 0) < UNREAD_BYTES) return;
      const stalledFor = (ms: number): Delivery[] =>
        [...this.#deliveries].filter(({ tookLastAt }) => performance.now() - tookLastAt > ms);
      const isJammed = stalledFor(JAMMED_MS).length === this.#deliveries.size;
      for (const each of stalledFor(isJammed ? JAMMED_MS : PRESSED_STALL_MS)) each.cut();
      await sleep(LOOK_AGAIN_MS, signal);
    }
  }

  #responseOf({ body, gzipped }: Answer, { request, connection }: Asker): Response {
    const headers = {
      'content-type': 'application/json',
      'content-length': String(body.length),
      ...(gzipped && { 'content-encoding': 'gzip', vary: 'Accept-Encoding' }),
    };
    if (request.method === 'HEAD') return new Response(null, { headers });
    // A Response would copy a buffer, once for each client.
    return new Response(body.length <= CHUNK_BYTES ? body : this.#streamOf(body, connection), { headers });
  }

  #streamOf(whole: Buffer, connection: Connection): ReadableStream<Uint8Array> {
    let controller: ReadableStreamDefaultController<Uint8Array>;
    const release = (): void => {
      this.#deliveries.delete(delivery);
      delivery.body = undefined;
    };
    const cut = (): void => {
      release();
      if (connection.outgoing) connection.outgoing.destroy();
      else controller.error(new AnnalsError('TIMEOUT', 'The answer was left unread.'));
    };
    const delivery: Delivery = { body: whole, tookLastAt: performance.now(), cut };
    const pull = (): void => {
      if (!delivery.body) return;
      delivery.tookLastAt = performance.now();
      const start = sent;
      sent += CHUNK_BYTES;
      if (sent < delivery.body.length) return controller.enqueue(delivery.body.subarray(start, sent));
      // A copy, so that the whole is not kept for a client that leaves its end unread.
      controller.enqueue(Buffer.from(delivery.body.subarray(start)));
      controller.close();
      release();
    };
    let sent = 0;
    this.#deliveries.add(delivery);
    if (connection.outgoing) whenClosed(connection, release);
    return new ReadableStream(
      { start: (given) => void (controller = given), pull, cancel: release },
      { highWaterMark: 0 },
    );
  }
}
