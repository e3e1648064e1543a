import type { StreamEvent } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import type { CallOptions, Fence } from '../../core/options.ts';
import { BookmarkMoved, type StartingPoint } from './bookmark.ts';
import { checkCallable, controlsOf, type Replica } from './controls.ts';
import { EventFailed } from './failures.ts';
import { type ActiveRun, type Needs, type ReplicaOptions, Runner } from './runner.ts';

/** A slow handler's progress is stored at least this often, so that a crash repeats little. */
const SAVE_MS = 1000;
/** How long storing the last progress may delay a stop. */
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

/** Stores a cursor, and tries until that works, so that a full etcd does not make the handler repeat its work. */
async function save(cursor: string, { bookmarks, failures, signal }: ActiveRun): Promise<void> {
  for (;;) {
    try {
      // No fence is used, so that work finished during a stop is not repeated. The commit itself never moves a cursor
      // back.
      const options = signal.aborted ? { signal: AbortSignal.timeout(LAST_SAVE_MS) } : {};
      return await bookmarks.commit({ cursor, failure: undefined }, options);
    } catch (error) {
      if (signal.aborted || error instanceof BookmarkMoved) throw error;
      await failures.reportAndWait(error, bookmarks, signal);
    }
  }
}

async function handle(handler: Handler, events: readonly StreamEvent[], run: ActiveRun): Promise<number> {
  const { fence, signal } = run;
  const { failure } = run.bookmarks.bookmark;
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
  if (handled > 0) await save(events[handled - 1]!.cursor, run);
  if (failed) throw failed;
  return handled;
}

export async function consume(
  parts: Needs,
  name: string,
  selection: Selection,
  handler: Handler,
  options: ConsumeOptions,
): Promise<Consumer> {
  checkCallable(name, handler);
  const work = (events: readonly StreamEvent[], run: ActiveRun): Promise<number> => handle(handler, events, run);
  const runner = new Runner(parts, name, selection, { kind: 'consumer', work }, options);
  await runner.start(options.from ?? 'start');
  return Object.assign(controlsOf(runner), {
    seek: (to: StartingPoint, call?: CallOptions) => runner.move(to, undefined, call),
  });
}
