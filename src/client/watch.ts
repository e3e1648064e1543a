import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { Observable, type Subscriber } from 'rxjs';
import { after, childOf, onAbort, pause } from '../async/index.ts';
import { AnnalsError, hasCode } from '../errors/index.ts';
import { parseJson } from '../text/index.ts';
import type { WatchOptions } from './options.ts';
import type { Selection } from './selection.ts';
import { GatewayError, type ProblemBody, retryDelay, type GatewayTransport } from './transport.ts';
import type { Freshness, StateEvent } from './types.ts';

/** How long silence is tolerated before the first heartbeat. This is longer than the gateway waits for etcd. */
const FIRST_SILENCE_MS = 20_000;
const MISSED_HEARTBEATS = 3;
/** A lasting connection asks this often whether it should give way to polling. */
const POLL_CHECK_MS = 250;

type Heartbeat = Freshness & { interval: number };

/** A cold Observable: each subscription holds one connection, and reconnects from its cursor until it is ended. */
export function watch<T>(
  transport: GatewayTransport,
  selection: Selection,
  options: WatchOptions,
): Observable<StateEvent<T>> {
  return new Observable((subscriber) => {
    subscriber.add(onAbort(options.signal, () => subscriber.complete()));
    follow(transport, selection, options, subscriber).catch((error: unknown) => subscriber.error(error));
  });
}

/** Delivers events until the subscriber leaves. Rejects with the first failure that a retry cannot help. */
async function follow<T>(
  transport: GatewayTransport,
  selection: Selection,
  { onStatus, poll, pace, ...query }: WatchOptions,
  subscriber: Subscriber<StateEvent<T>>,
): Promise<void> {
  const left = new AbortController();
  subscriber.add(() => left.abort());
  let cursor: string | undefined;
  let status: Freshness | undefined;
  let failures = 0;
  let wasUnauthorized = false;
  let silenceMs = FIRST_SILENCE_MS;
  const pollInterval = (): number | undefined => (typeof poll === 'function' ? poll() : poll);

  function report(latest: Freshness): void {
    if (JSON.stringify(latest) === JSON.stringify(status)) return;
    status = latest;
    onStatus?.(latest);
  }

  function receive({ event, id, data }: EventSourceMessage): void {
    if (subscriber.closed) return;
    if (event === 'problem') throw new GatewayError(JSON.parse(data) as ProblemBody);
    if (id) cursor = id;
    if (event === 'heartbeat') {
      const { state, since, reason, stale, disconnected, interval } = JSON.parse(data) as Heartbeat;
      silenceMs = interval * MISSED_HEARTBEATS;
      failures = 0;
      report({ state, since, reason, stale, ...(disconnected && { disconnected }) });
    } else if (event === undefined) {
      subscriber.next(parseJson(data) as StateEvent<T>);
    }
  }

  /** Delivers one connection's events. Resolves if it is given up for polling, and else rejects with why it ended. */
  async function read(): Promise<void> {
    const once = pollInterval() === undefined ? undefined : true;
    let isDone = false;
    const connection = childOf(left.signal);
    const { signal } = connection;
    const giveUp = (): void => connection.abort(new AnnalsError('UNAVAILABLE', 'The gateway has fallen silent.'));
    let stopClock = after(FIRST_SILENCE_MS, giveUp);
    onAbort(signal, () => stopClock());
    try {
      const headers = cursor === undefined ? undefined : { 'last-event-id': cursor };
      const request = { route: 'watch', selection, options: { ...query, once, signal }, headers };
      const response = await transport.send(request, 'text/event-stream');
      wasUnauthorized = false;
      if (!once && typeof poll === 'function') {
        const timer = setInterval(() => (isDone = poll() !== undefined) && connection.abort(), POLL_CHECK_MS);
        onAbort(signal, () => clearInterval(timer));
      }
      const reader = (response.body as ReadableStream<Uint8Array>).getReader();
      const decoder = new TextDecoder();
      const onEvent = (message: EventSourceMessage): void => {
        receive(message);
        isDone ||= message.event === 'done';
      };
      const parser = createParser({ onEvent });
      for (let chunk; (chunk = await reader.read().catch(() => undefined))?.value;) {
        parser.feed(decoder.decode(chunk.value, { stream: true }));
        if (isDone) return;
        signal.throwIfAborted();
        stopClock();
        await pace?.();
        signal.throwIfAborted();
        stopClock = after(silenceMs, giveUp);
      }
      if (!isDone) throw signal.reason ?? new AnnalsError('UNAVAILABLE', 'The connection to the gateway was lost.');
    } finally {
      connection.abort();
    }
  }

  while (!subscriber.closed) {
    const failure = await read().catch((error: unknown) => error);
    if (subscriber.closed) return;
    if (failure === undefined) {
      await pause(pollInterval() ?? 0, left.signal);
      continue;
    }
    // A refused token gets one more try, since `headers` may have renewed it by then.
    if (failure instanceof GatewayError && failure.status === 401 && !wasUnauthorized) wasUnauthorized = true;
    else if (!hasCode(failure, 'UNAVAILABLE', 'TIMEOUT', 'CLOSED')) throw failure;
    const since = status?.since ?? new Date().toISOString();
    report({ state: 'stale', since, reason: failure.message, stale: status?.stale ?? [], disconnected: true });
    await pause(retryDelay(failure, failures++), left.signal);
  }
}
