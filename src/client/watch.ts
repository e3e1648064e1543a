import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { Observable, type Subscriber } from 'rxjs';
import { AnnalsError, hasCode } from '../errors/index.ts';
import { parseJson } from '../text/index.ts';
import type { WatchOptions } from './options.ts';
import type { Selection } from './selection.ts';
import { GatewayError, type Problem, retryDelay, type Transport } from './transport.ts';
import type { Freshness, StateEvent } from './types.ts';

/** Until a heartbeat states its interval. Longer than the gateway waits for etcd. */
const FIRST_SILENCE_MS = 20_000;
const MISSED_HEARTBEATS = 3;

type Heartbeat = Freshness & { interval: number };

/** A cold Observable: each subscription holds one connection, and reconnects from its cursor until it is ended. */
export function watch<T>(transport: Transport, selection: Selection, options: WatchOptions): Observable<StateEvent<T>> {
  return new Observable((subscriber) => {
    const complete = (): void => subscriber.complete();
    if (options.signal?.aborted) return complete();
    options.signal?.addEventListener('abort', complete);
    new Stream(transport, selection, options, subscriber).run().catch((error: unknown) => subscriber.error(error));
    return () => options.signal?.removeEventListener('abort', complete);
  });
}

class Stream<T> {
  readonly #transport: Transport;
  readonly #selection: Selection;
  readonly #options: WatchOptions;
  readonly #subscriber: Subscriber<StateEvent<T>>;
  #cursor: string | undefined;
  #status: Freshness | undefined;
  #failures = 0;
  #wasUnauthorized = false;
  #silenceMs = FIRST_SILENCE_MS;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #connection: AbortController | undefined;

  constructor(transport: Transport, selection: Selection, options: WatchOptions, to: Subscriber<StateEvent<T>>) {
    this.#transport = transport;
    this.#selection = selection;
    this.#options = options;
    this.#subscriber = to;
    to.add(() => this.#hangUp());
  }

  async run(): Promise<void> {
    while (!this.#subscriber.closed) {
      const failure = await this.#read().catch((error: unknown) => error);
      this.#hangUp();
      if (this.#subscriber.closed) return;
      if (!this.#mayRetry(failure)) throw failure;
      const since = this.#status?.since ?? new Date().toISOString();
      this.#report({ state: 'stale', since, reason: failure.message, stale: this.#status?.stale ?? [] });
      if (this.#subscriber.closed) return;
      const wait = retryDelay(failure, this.#failures++);
      await new Promise((resolve) => (this.#timer = setTimeout(resolve, wait)));
    }
  }

  /** Delivers one connection's events, and resolves to why it ended. */
  async #read(): Promise<unknown> {
    const connection = (this.#connection = new AbortController());
    const expectData = (within: number): void => {
      clearTimeout(this.#timer);
      const giveUp = (): void => connection.abort(new AnnalsError('UNAVAILABLE', 'The gateway has fallen silent.'));
      if (!connection.signal.aborted) this.#timer = setTimeout(giveUp, within);
    };
    expectData(FIRST_SILENCE_MS);
    const { onStatus: _, ...query } = this.#options;
    const options = { ...query, signal: connection.signal };
    const headers = this.#cursor === undefined ? undefined : { 'last-event-id': this.#cursor };
    const call = { route: 'watch', selection: this.#selection, options, headers };
    const response = await this.#transport.send(call, 'text/event-stream');
    this.#wasUnauthorized = false;

    const reader = (response.body as ReadableStream<Uint8Array>).getReader();
    const decoder = new TextDecoder();
    const parser = createParser({ onEvent: (message) => this.#receive(message) });
    for (;;) {
      const chunk = await reader.read().catch(() => undefined);
      if (!chunk?.value) {
        return connection.signal.reason ?? new AnnalsError('UNAVAILABLE', 'The connection to the gateway was lost.');
      }
      parser.feed(decoder.decode(chunk.value, { stream: true }));
      expectData(this.#silenceMs);
    }
  }

  #receive({ event, id, data }: EventSourceMessage): void {
    if (this.#subscriber.closed) return;
    if (event === 'problem') throw new GatewayError(JSON.parse(data) as Problem);
    if (id) this.#cursor = id;
    if (event === 'heartbeat') {
      const { state, since, reason, stale, interval } = JSON.parse(data) as Heartbeat;
      this.#silenceMs = interval * MISSED_HEARTBEATS;
      this.#failures = 0;
      this.#report({ state, since, reason, stale });
    } else if (event === undefined) {
      this.#subscriber.next(parseJson(data) as StateEvent<T>);
    }
  }

  /** A refused token gets one more try, since `headers` may have renewed it by then. */
  #mayRetry(failure: unknown): failure is AnnalsError {
    if (failure instanceof GatewayError && failure.status === 401 && !this.#wasUnauthorized) {
      this.#wasUnauthorized = true;
      return true;
    }
    return hasCode(failure, 'UNAVAILABLE', 'TIMEOUT', 'CLOSED');
  }

  #report(status: Freshness): void {
    if (JSON.stringify(status) === JSON.stringify(this.#status)) return;
    this.#status = status;
    this.#options.onStatus?.(status);
  }

  #hangUp(): void {
    clearTimeout(this.#timer);
    this.#connection?.abort();
  }
}
