import { promisify } from 'node:util';
import { constants, gzip } from 'node:zlib';
import { parseAccept } from 'hono/utils/accept';
import pLimit from 'p-limit';
import { abortable, SharedWork, sleep } from '../async/index.ts';
import { AnnalsError } from '../errors/index.ts';
import { type NodeBindings, whenClosed } from './environment.ts';

/** How many costly reads of each kind run at once. The others wait in order of arrival. */
const CONCURRENCY = { get: 16, list: 4, history: 8, activity: 4, diff: 2, why: 2, timeline: 2, report: 1 };
/** No new answer is begun while the answers that clients have yet to read take this many bytes. */
const UNREAD_BYTES = 96 * 2 ** 20;
/**
 * While new answers wait for memory, a client that has read nothing for `STALL_MS` is disconnected. Under load even a
 * healthy client may get no turn for seconds, so the shorter `ALL_STALLED_MS` applies only when no client is reading.
 */
const [STALL_MS, ALL_STALLED_MS] = [30_000, 5000];
const POLL_MS = 20;
/** If etcd is unreachable, a request that has queued this long is refused, so it does not wait out a timeout too. */
const LONG_WAIT_MS = 1000;
const CHUNK_BYTES = 256 * 1024;
const SMALLEST_COMPRESSED = 1024;

const compress = promisify(gzip);

/** A kind of read that may take much time or memory. */
export type CostlyRead = keyof typeof CONCURRENCY;

/** The request that waits for an answer. */
export interface Requester {
  request: Request;
  connection: NodeBindings;
}

interface Answer {
  body: Buffer<ArrayBuffer>;
  gzipped: boolean;
}

/** One client's progress in reading a large answer. */
interface Download {
  body: Buffer | undefined;
  lastReadAt: number;
  disconnect(): void;
}

/** Computes one cluster's costly answers: a few at a time, and only once for requests that ask the same. */
export class Answers {
  readonly #turns = new Map(Object.entries(CONCURRENCY).map(([kind, count]) => [kind, pLimit(count)]));
  readonly #shared = new SharedWork<Answer>();
  readonly #downloads = new Set<Download>();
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
   * Responds with the JSON that `work` gives. Requests with an equal `key` share one run of `work` if they arrive
   * before it has begun, so no answer is older than its request.
   */
  async respond(
    kind: CostlyRead,
    key: string,
    requester: Requester,
    work: (signal: AbortSignal) => Promise<Buffer<ArrayBuffer>>,
  ): Promise<Response> {
    const { headers, signal } = requester.request;
    const takesGzip = parseAccept(headers.get('accept-encoding') ?? '').some(({ type, q }) => type === 'gzip' && q > 0);
    const answer = await this.#shared.join(`${kind} ${takesGzip} ${key}`, signal, (wanted, shut) =>
      this.inTurn(kind, wanted, async () => {
        await this.#waitForRoom(wanted);
        shut();
        const body = await work(wanted);
        if (!takesGzip || body.length < SMALLEST_COMPRESSED) return { body, gzipped: false };
        return { body: await compress(body, { level: constants.Z_BEST_SPEED, chunkSize: CHUNK_BYTES }), gzipped: true };
      }),
    );
    return this.#responseOf(answer, requester);
  }

  async #waitForRoom(signal: AbortSignal): Promise<void> {
    for (;;) {
      const bodies = new Set([...this.#downloads].map(({ body }) => body));
      if ([...bodies].reduce((sum, body) => sum + body!.length, 0) < UNREAD_BYTES) return;
      const stalledFor = (ms: number): Download[] =>
        [...this.#downloads].filter(({ lastReadAt }) => performance.now() - lastReadAt > ms);
      const allStalled = stalledFor(ALL_STALLED_MS).length === this.#downloads.size;
      for (const each of stalledFor(allStalled ? ALL_STALLED_MS : STALL_MS)) each.disconnect();
      await sleep(POLL_MS, signal);
    }
  }

  #responseOf({ body, gzipped }: Answer, { request, connection }: Requester): Response {
    const headers = {
      'content-type': 'application/json',
      'content-length': String(body.length),
      ...(gzipped && { 'content-encoding': 'gzip', vary: 'Accept-Encoding' }),
    };
    if (request.method === 'HEAD') return new Response(null, { headers });
    // A Response would copy a buffer, once for each client.
    return new Response(body.length <= CHUNK_BYTES ? body : this.#streamOf(body, connection), { headers });
  }

  #streamOf(whole: Buffer, connection: NodeBindings): ReadableStream<Uint8Array> {
    let controller: ReadableStreamDefaultController<Uint8Array>;
    const release = (): void => {
      this.#downloads.delete(download);
      download.body = undefined;
    };
    const disconnect = (): void => {
      release();
      if (connection.outgoing) connection.outgoing.destroy();
      else controller.error(new AnnalsError('TIMEOUT', 'The answer was left unread.'));
    };
    const download: Download = { body: whole, lastReadAt: performance.now(), disconnect };
    const pull = (): void => {
      if (!download.body) return;
      download.lastReadAt = performance.now();
      const start = sent;
      sent += CHUNK_BYTES;
      if (sent < download.body.length) return controller.enqueue(download.body.subarray(start, sent));
      // The last chunk is copied, so that a client which never reads it does not keep the whole answer in memory.
      controller.enqueue(Buffer.from(download.body.subarray(start)));
      controller.close();
      release();
    };
    let sent = 0;
    this.#downloads.add(download);
    if (connection.outgoing) whenClosed(connection, release);
    return new ReadableStream(
      { start: (given) => void (controller = given), pull, cancel: release },
      { highWaterMark: 0 },
    );
  }
}
