import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Grant } from './access/grant.ts';

/** Node's own request and response. They are absent when the gateway runs on another kind of server. */
export interface NodeBindings {
  /** Express keeps the URL as it arrived in `originalUrl`. */
  incoming?: IncomingMessage & { originalUrl?: string };
  outgoing?: ServerResponse;
  /** Whether the response goes straight to `outgoing`, with none of the host's middleware in between. */
  direct?: boolean;
}

/** What Hono's context holds in this gateway. */
export interface Environment {
  Bindings: NodeBindings;
  /** Facts about the request, for the log and for wording an error. */
  Variables: { route?: string; caller?: string; cluster?: string; grant?: Grant };
}

/** Calls `done` once the response is sent or the client has left. Without Node's server, `done` is called at once. */
export function whenClosed({ incoming, outgoing }: NodeBindings, done: () => void): void {
  const socket = incoming?.socket;
  if (!outgoing || !socket || outgoing.destroyed || socket.destroyed) return done();
  const finish = (): void => {
    outgoing.off('close', finish);
    socket.off('close', finish);
    done();
  };
  outgoing.on('close', finish);
  // A response that is queued behind another on the same socket gets no event when the socket closes.
  socket.on('close', finish);
}

/** Disconnects a client that reads nothing for `stallTimeout` milliseconds, because its response holds memory. */
export function limitStall({ outgoing }: NodeBindings, stallTimeout: number): void {
  if (outgoing && !outgoing.destroyed) outgoing.setTimeout(stallTimeout, () => outgoing.destroy());
}
