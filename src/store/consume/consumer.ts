import type { Selection } from '../../keys/index.ts';
import type { Engine } from '../engine.ts';
import type { StreamEvent } from '../events.ts';
import type { CallOptions, Fence } from '../options.ts';
import { Moved, type StartingPoint } from './bookmark.ts';
import { checkCallable, controlsOf, type Replica } from './controls.ts';
import { Runner, type ReplicaOptions, type Turn } from './runner.ts';
import { EventFailed } from './setbacks.ts';

/** A slow handler's progress is stored at least this often, so that a crash repeats little. */
const SAVE_MS = 1000;
/** How long storing it may delay a stop. */
const LAST_SAVE_MS = 3000;

/** What `consume` takes. */
export interface ConsumeOptions<T = unknown> extends ReplicaOptions<T> {
  /** Where a name that has no stored cursor begins. Default `'start'`. */
  from?: StartingPoint;
}

/** What a handler is told beside the event. */
export interface Delivery {
  /** Aborts when this replica must give up the work. */
  signal: AbortSignal;
  /** Pass it to writes that only the active replica may make. */
  fence: Fence;
  /** 1, or more after this event has failed. */
  attempt: number;
}

/** Handles one event. If it throws or rejects, the same event comes again. */
export type Handler<T = unknown> = (event: StreamEvent<T>, delivery: Delivery) => unknown;

/** One replica of a named consumer. */
export interface Consumer extends Replica {
  /** Sets the stored cursor: to handle events again, or to pass over some on purpose. */
  seek(to: StartingPoint, options?: CallOptions): Promise<void>;
}

/** Tries until it is stored, so that an etcd that is full does not make the handler repeat its work. */
async function save(cursor: string, { ledger, setbacks, signal }: Turn): Promise<void> {
  for (;;) {
    try {
      // Unfenced, so that work finished during a stop is not repeated. The ledger alone keeps a cursor from going back.
      const options = signal.aborted ? { signal: AbortSignal.timeout(LAST_SAVE_MS) } : {};
      return await ledger.commit({ cursor, failure: undefined }, options);
    } catch (error) {
      if (signal.aborted || error instanceof Moved) throw error;
      await setbacks.suffer(error, ledger, signal);
    }
  }
}

async function handle(handler: Handler, events: readonly StreamEvent[], turn: Turn): Promise<number> {
  const { fence, signal } = turn;
  const { failure } = turn.ledger.bookmark;
  const started = performance.now();
  let handled = 0;
  let failed: EventFailed | undefined;
  for (const event of events) {
    try {
      await handler(event, { signal, fence, attempt: failure?.cursor === event.cursor ? failure.attempts + 1 : 1 });
    } catch (error) {
      failed = new EventFailed(event, error);
      break;
    }
    handled++;
    if (signal.aborted || performance.now() - started > SAVE_MS) break;
  }
  if (handled > 0) await save(events[handled - 1]!.cursor, turn);
  if (failed) throw failed;
  return handled;
}

export async function consume(
  engine: Engine,
  name: string,
  selection: Selection,
  handler: Handler,
  options: ConsumeOptions,
): Promise<Consumer> {
  checkCallable(name, handler);
  const work = (events: readonly StreamEvent[], turn: Turn): Promise<number> => handle(handler, events, turn);
  const runner = new Runner(engine, name, selection, { kind: 'consumer', work }, options);
  await runner.start(options.from ?? 'start');
  return Object.assign(controlsOf(runner), {
    seek: (to: StartingPoint, call?: CallOptions) => runner.move(to, undefined, call),
  });
}
