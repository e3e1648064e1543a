import type { Connection } from './environment.ts';

/**
 * Calls `done` once a finished response has left the process, or its client has. A client that takes nothing for
 * `stallTimeout` milliseconds is disconnected, since the response is held in memory until then.
 */
export function afterDelivery({ incoming, outgoing }: Connection, stallTimeout: number, done?: () => void): void {
  const socket = incoming?.socket;
  if (!outgoing || !socket || outgoing.destroyed || socket.destroyed) return done?.();
  let isOver = false;
  const finish = (): void => {
    socket.off('close', finish);
    if (!isOver) done?.();
    isOver = true;
  };
  outgoing.setTimeout(stallTimeout, () => outgoing.destroy()).on('close', finish);
  // A response that waits behind another on its connection is not told when that closes.
  socket.on('close', finish);
}
