import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { setImmediate } from 'node:timers/promises';
import { once, onAbort } from '../../async/index.ts';
import type { Logger, Registry } from '../../store/index.ts';
import { fieldAt, parseJson } from '../../text/index.ts';
import { type AuditAccess, checkSecret, refusalOf } from './access.ts';
import { idAt } from './arrival.ts';
import { withConsequence } from './arrival.ts';
import { arrivalsOfEvent, timesOf } from './from-event.ts';
import { arrivalOfReview } from './from-review.ts';
import { Intake } from './intake.ts';
import { type LogEntry, LogSplitter } from './splitter.ts';
import { eventIn } from './vendors.ts';

const ROUTE = /^\/annals\/(audit|admission)(?:\/([^/?]*))?(?:\?|$)/;
/** A review holds at most two objects of 3 MiB. All reviews that are being read may hold this much together. */
const [LARGEST_REVIEW, MOST_REVIEW_BYTES] = [8 * 2 ** 20, 64 * 2 ** 20];
/** A batch of audit events may have any size, since it is read an event at a time. */
const MOST_BATCHES_AT_ONCE = 8;
const WARN_EVERY_MS = 60_000;

/** What `createAuditReceiver` takes. */
export interface AuditReceiverOptions extends AuditAccess {
  /** Told of refusals and losses. It is never given a body or a secret. */
  logger?: Logger | undefined;
  /** Aborting it closes the receiver. */
  signal?: AbortSignal | undefined;
}

/** The API server's audit webhook and a validating webhook that always allows, for a Node HTTP or HTTPS server. */
export interface AuditReceiver extends AsyncDisposable {
  /** Serves `POST /annals/audit`, `POST /annals/admission` and `GET /healthz`. */
  readonly listener: RequestListener;
  /** Stores what it has received, if etcd takes that within five seconds. */
  close(): Promise<void>;
}

/** Receives a cluster's write requests, so that the registry's mirrored changes get a `user`. */
export function createAuditReceiver(registry: Registry, options: AuditReceiverOptions = {}): AuditReceiver {
  checkSecret(options.secret);
  const intake = new Intake(registry, options.logger);
  const webhooks = new Webhooks(intake, registry.internals.clock, options);
  const close = once(() => intake.close().finally(release));
  const release = onAbort(options.signal, () => void close());
  const listener: RequestListener = (request, response) => void webhooks.serve(request, response);
  return { listener, close, [Symbol.asyncDispose]: close };
}

function answer(response: ServerResponse, status: number, body: object): void {
  const retry = status === 429 && { 'retry-after': '1' };
  response.writeHead(status, { 'content-type': 'application/json', ...retry }).end(JSON.stringify(body));
}

class Webhooks {
  readonly #intake: Intake;
  readonly #clock: { now(): number };
  readonly #options: AuditReceiverOptions;
  #reviewBytes = 0;
  #batches = 0;
  #warnedAt = -Infinity;

  constructor(intake: Intake, clock: { now(): number }, options: AuditReceiverOptions) {
    this.#intake = intake;
    this.#clock = clock;
    this.#options = options;
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [, route, secret] = ROUTE.exec(request.url ?? '') ?? [];
    if (request.url === '/healthz') return answer(response, 200, { status: 'ok' });
    if (!route || request.method !== 'POST') {
      return answer(response, route ? 405 : 404, { message: 'Post to /annals/audit or /annals/admission.' });
    }
    const refusal = refusalOf(request, secret, this.#options);
    if (refusal) return this.#refuse(request, response, 401, refusal);
    try {
      await (route === 'audit' ? this.#takeBatch(request, response) : this.#review(request, response));
    } catch {
      // The error's message could quote the body.
      this.#intake.lose('a request was cut off, or could not be understood');
      if (!response.headersSent) answer(response, 400, { message: 'The request could not be read.' });
    }
  }

  #refuse({ socket }: IncomingMessage, response: ServerResponse, status: number, message: string): void {
    if (performance.now() - this.#warnedAt > WARN_EVERY_MS) {
      this.#warnedAt = performance.now();
      this.#options.logger?.warn({}, `Refused a request from ${socket.remoteAddress}. ${message}`);
    }
    answer(response.setHeader('connection', 'close'), status, { message });
  }

  async #review(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const time = Math.floor(this.#clock.now());
    const { text, isWhole } = await this.#readReview(request);
    const review = isWhole ? reviewIn(text) : undefined;
    // The API server puts the review's UID first, so even a review that is too large to keep can be allowed.
    const uid = isWhole ? idAt(review, 'uid') : /"uid": ?"([\w-]{1,64})"/.exec(text)?.[1];
    if (uid === undefined) return this.#refuse(request, response, 400, 'The body is not an AdmissionReview.');
    answer(response, 200, {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      response: { uid, allowed: true },
    });
    if (!isWhole) return this.#intake.lose('a review was too large to read');
    // The answer leaves before any more work is done.
    await setImmediate();
    this.#intake.hear(time);
    const arrival = arrivalOfReview(review, time, this.#intake.rule);
    for (const each of arrival ? withConsequence(arrival) : []) this.#intake.take(each);
  }

  /** The body, or only its start if it is too large. */
  async #readReview(request: IncomingMessage): Promise<{ text: string; isWhole: boolean }> {
    const chunks: Buffer[] = [];
    let [held, isWhole] = [0, true];
    try {
      for await (const chunk of request as AsyncIterable<Buffer>) {
        isWhole &&= held + chunk.length <= LARGEST_REVIEW && this.#reviewBytes + chunk.length <= MOST_REVIEW_BYTES;
        if (!isWhole && held > 0) continue;
        chunks.push(chunk);
        held += chunk.length;
        this.#reviewBytes += chunk.length;
      }
      return { text: (isWhole ? Buffer.concat(chunks) : chunks[0]!).toString(), isWhole };
    } finally {
      this.#reviewBytes -= held;
    }
  }

  async #takeBatch(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (this.#batches >= MOST_BATCHES_AT_ONCE || !this.#intake.hasRoom) {
      // The API server tries again a few times, and then drops the batch without a word.
      this.#intake.lose('audit events come faster than they can be stored');
      request.resume();
      return answer(response, 429, { message: 'Too many events are waiting. Try again.' });
    }
    this.#batches++;
    const counts = { read: 0, unreadable: 0 };
    try {
      const splitter = new LogSplitter();
      const take = (entry: LogEntry): number => counts[this.#takeEvent(entry) ? 'read' : 'unreadable']++;
      for await (const text of request.setEncoding('utf8') as AsyncIterable<string>) splitter.push(text).forEach(take);
      splitter.push('', true).forEach(take);
    } finally {
      this.#batches--;
    }
    if (counts.unreadable === 0) return answer(response, 200, {});
    this.#refuse(request, response, 400, `The body is not an EventList: ${counts.unreadable} entries cannot be read.`);
  }

  /** Returns whether the entry could be read. */
  #takeEvent(entry: LogEntry): boolean {
    const event = entry.type === 'json' ? eventIn(entry.value) : undefined;
    if (typeof event !== 'object') return event === 'other';
    const times = timesOf(event);
    if (times) this.#intake.hear(times.ended);
    for (const arrival of arrivalsOfEvent(event)) this.#intake.take(arrival);
    return times !== undefined;
  }
}

function reviewIn(text: string): unknown {
  try {
    return fieldAt(parseJson(text), 'request');
  } catch {
    return undefined;
  }
}
