import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { createAgent, proxyFromEnvironment } from '../../k8s/http/agents.ts';
import { secureContextOf } from '../../tls/index.ts';

const MOST_SOCKETS = 16;
const WITHOUT_BODY = [204, 205, 304];

/** A `fetch` for one server, and the function that closes its connections. */
export interface ServerFetch {
  fetch: (url: string, init: RequestInit) => Promise<Response>;
  close: () => void;
  isProxied: boolean;
}

/**
 * Reaches a server as kubectl would: with the authorities that the machine trusts, and through `HTTPS_PROXY`. Node's own
 * `fetch` can do neither. A redirect is not followed, so a token goes only to the server that the user named.
 */
export async function fetchFor(server: URL): Promise<ServerFetch> {
  const proxy = proxyFromEnvironment(server, process.env);
  const agent = await createAgent(server, { proxy, maxSockets: MOST_SOCKETS });
  const secure = server.protocol === 'https:' && { secureContext: secureContextOf({}) };

  async function fetch(url: string, { method, headers: given, body, signal }: RequestInit): Promise<Response> {
    const headers = { ...Object.fromEntries(new Headers(given)), 'accept-encoding': 'gzip', 'user-agent': 'annals' };
    const options = { ...secure, agent, method, headers, signal: signal ?? undefined };
    // A failure after the response has begun is reported by its body.
    const request = (secure ? https : http).request(url, options).on('error', () => {});
    request.end(body ?? undefined);
    const [response] = (await once(request, 'response')) as [http.IncomingMessage];
    const { statusCode: status = 0, headers: answered } = response;
    const content = answered['content-encoding'] === 'gzip' ? pipeline(response, createGunzip(), () => {}) : response;
    const init = { status, headers: answered as Record<string, string> };
    if (!WITHOUT_BODY.includes(status)) return new Response(Readable.toWeb(content) as ReadableStream, init);
    response.resume();
    return new Response(null, init);
  }
  return { fetch, close: () => agent.destroy(), isProxied: proxy !== undefined };
}
