import { onAbort } from '../../../async/index.ts';

// Node has four threads for files, DNS lookups and compression. A call on a hung network mount keeps its thread and
// cannot be cancelled, so all the archives of a process together may use only two.
const MAX_RUNNING = 2;

const waiting = new Set<() => void>();
let running = 0;

/**
 * Runs `work` when its turn comes. The work must make its file-system calls one after another. An aborted caller leaves
 * the queue at once, so the queue does not grow while a mount hangs.
 */
export async function inTurn<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  signal.throwIfAborted();
  if (running < MAX_RUNNING) running++;
  else await waitForTurn(signal);
  try {
    return await work();
  } finally {
    const [next] = waiting;
    if (next) next();
    else running--;
  }
}

function waitForTurn(signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const begin = (): void => {
      waiting.delete(begin);
      release();
      resolve();
    };
    waiting.add(begin);
    const release = onAbort(signal, () => {
      waiting.delete(begin);
      reject(signal.reason);
    });
  });
}
