import { after, type Deferred, deferred, pause, Wakeup } from '../../async/index.ts';
import type { Client } from '../../client/client.ts';
import type { WatchOptions } from '../../client/options.ts';
import type { StateEvent } from '../../client/types.ts';
import type { Selection } from '../../keys/index.ts';
import type { WatchListener } from '../records/reader.ts';

/** No more is read from the gateway while this many events wait to be printed. */
const MOST_WAITING = 1000;
/** How long the rest of a revision is awaited when only half of a move has come. The rest may not be selected. */
const OTHER_HALF_MS = 200;
/** A gateway ends a stream when its token expires. A connection that is back within this time was not lost. */
const RECONNECT_MS = 3000;

/** Whether the newest revision has a move's delete, and not yet its create. */
function lacksHalf(events: readonly StateEvent[]): boolean {
  const newest = events.filter(({ rev }) => rev === events.at(-1)!.rev).filter((event) => 'cause' in event);
  return newest.filter(({ movedTo }) => movedTo).length > newest.filter(({ movedFrom }) => movedFrom).length;
}

/** Watches through a gateway. Like a registry, it gives each revision's events together, and the state in pages. */
export async function* watchByRevision(
  client: Client,
  selection: Selection,
  options: WatchOptions,
  listener: WatchListener,
): AsyncGenerator<StateEvent[]> {
  const waiting: StateEvent[] = [];
  const arrival = new Wakeup();
  const ended = deferred();
  let room: Deferred<void> | undefined;
  let cancelLoss: (() => void) | undefined;
  let [isReady, hasEnded, isInState] = [false, false, options.initial === true && options.after === undefined];
  const subscription = client
    .watch(selection, {
      ...options,
      pace: () => (waiting.length < MOST_WAITING ? undefined : (room = deferred()).promise),
      onStatus({ disconnected, since, reason }) {
        if (disconnected) {
          cancelLoss ??= after(RECONNECT_MS, () => listener.onConnection({ since: since!, reason }));
          return;
        }
        cancelLoss?.();
        cancelLoss = undefined;
        listener.onConnection(undefined);
        if (!isReady) listener.onReady();
        isReady = true;
      },
    })
    .subscribe({
      next(event) {
        waiting.push(event);
        arrival.wake();
      },
      error: ended.reject,
      complete: ended.resolve,
    });
  subscription.add(() => {
    hasEnded = true;
    cancelLoss?.();
    arrival.wake();
    room?.resolve();
  });

  try {
    while (waiting.length > 0 || !hasEnded) {
      if (waiting.length === 0) await arrival.wait();
      if (lacksHalf(waiting)) await pause(OTHER_HALF_MS, options.signal);
      const groups: StateEvent[][] = [];
      let last: StateEvent | undefined;
      for (const event of waiting.splice(0)) {
        const isMarker = event.type === 'synced' || event.type === 'reset';
        if (isMarker) isInState = event.type === 'reset';
        if (isMarker || !last || (!isInState && event.rev !== last.rev)) groups.push([]);
        groups.at(-1)!.push(event);
        last = isMarker ? undefined : event;
      }
      room?.resolve();
      yield* groups;
    }
    await ended.promise;
  } finally {
    subscription.unsubscribe();
  }
}
