import type { Connection } from './environment.ts';

/** Calls `done` once a response has left the process, or its client has. At once, if the server is not Node's. */
export function whenClosed({ incoming, outgoing }: Connection, done: () => void): void {
  const socket = incoming?.socket;
  if (!outgoing || !socket || outgoing.destroyed || socket.destroyed) return done();
  const finish = (): void => {
    outgoing.off('close', finish);
    socket.off('close', finish);
    done();
  };
  outgoing.on('close', finish);
  // A response that waits behind another on its connection is not told when that closes.
  socket.on('close', finish);
}

/** Disconnects a client that takes nothing of a finished response for `stallTimeout` milliseconds, since it is held. */
export function limitStall({ outgoing }: Connection, stallTimeout: number): void {
  if (outgoing && !outgoing.destroyed) outgoing.setTimeout(stallTimeout, () => outgoing.destroy());
}
