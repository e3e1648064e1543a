import type { IncomingMessage, ServerResponse } from 'node:http';

/** What lies beneath a request, when the server is Node's. */
export interface Connection {
  /** Express keeps the address as it arrived in `originalUrl`. */
  incoming?: IncomingMessage & { originalUrl?: string };
  outgoing?: ServerResponse;
  /** The gateway's response goes to `outgoing` as it is: no middleware of the host's stands in between. */
  direct?: boolean;
}

/** What Hono's context holds in this gateway. */
export interface Environment {
  Bindings: Connection;
  /** For the log. */
  Variables: { route?: string; caller?: string; cluster?: string };
}
