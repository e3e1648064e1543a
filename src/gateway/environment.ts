import type { IncomingMessage, ServerResponse } from 'node:http';

/** What Hono's context holds in this gateway. */
export interface Environment {
  /** Set when the server is Node's. Express keeps the address as it arrived in `originalUrl`. */
  Bindings: { incoming?: IncomingMessage & { originalUrl?: string }; outgoing?: ServerResponse };
  /** For the log. */
  Variables: { route?: string; caller?: string; cluster?: string };
}
