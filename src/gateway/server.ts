import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { AnnalsError, messageOf } from '../errors/index.ts';
import { authenticates } from './access/access.ts';
import { isLoopback } from './access/addresses.ts';
import { createGateway } from './gateway.ts';
import { type GatewayOptions, limitsOf } from './options.ts';
import { healthRoutes, metricsResponse, type Probes } from './probes.ts';
import { waitingListener } from './waiting.ts';

const DEFAULT_PORT = 8080;
/** How long requests under way may take to finish at shutdown. */
const GRACE_MS = 10_000;
const IDLE_SWEEP_MS = 50;
/** How many sockets are allowed beyond the limits, for idle connections and for requests that are being refused. */
const SPARE_SOCKETS = 2000;
/** Proxies commonly keep an idle connection for 60 s. The server keeps it longer, so that the proxy closes first. */
const SERVER_SETTINGS = { keepAliveTimeout: 65_000, headersTimeout: 20_000, requestTimeout: 60_000 };

/** A server's certificate and key, as PEM text. */
export interface ServerTls {
  cert: string | Buffer;
  key: string | Buffer;
  /** With these authorities, the server asks clients for a certificate. It is for the listener to insist on one. */
  ca?: string | Buffer;
}

/** Where to listen. */
export interface ListenOptions {
  /** Default 127.0.0.1. */
  host?: string;
  /** Default 8080. 0 is any free port. */
  port?: number;
  /** With it the server speaks HTTPS. A function is called for each connection, and returns a new object to renew. */
  tls?: ServerTls | (() => ServerTls);
  /** Aborting it closes the server. */
  signal?: AbortSignal;
}

/** A running server. */
export interface Listening extends AsyncDisposable {
  /** Without a slash at the end. */
  readonly url: string;
  readonly port: number;
  /** Stops accepting, ends streams, and waits up to ten seconds for requests under way. */
  close(): Promise<void>;
}

/** Refuses to listen beyond loopback unless the gateway authenticates its callers. */
export function checkExposure(options: GatewayOptions & ListenOptions): void {
  if (options.host === undefined || isLoopback(options.host) || authenticates(options)) return;
  throw new AnnalsError(
    'REFUSED',
    `Listening on ${options.host} lets other machines in, so it needs tokens or sign-in. Give --tokens FILE or --oidc-issuer URL, or set ANNALS_TOKEN.`,
  );
}

/** Runs a gateway on a server of its own. */
export async function serveGateway(options: GatewayOptions & ListenOptions): Promise<Listening> {
  checkExposure(options);
  const { streams, requests } = limitsOf(options);
  const gateway = createGateway({ ...options, hosts: [...(options.hosts ?? []), ...namesIn(options.host)] });
  const settings = { maxSockets: streams + requests + SPARE_SOCKETS, onClose: gateway.close };
  const listening = await listen(gateway.listener, options, settings).catch((error: unknown) => {
    gateway.close();
    throw error;
  });
  return { ...listening, url: listening.url + gateway.basePath };
}

/** Serves only `/healthz`, `/readyz` and `/metrics`, to anyone, for a process such as the mirror. */
export function serveProbes(options: Probes & ListenOptions): Promise<Listening> {
  const app = healthRoutes(options.notReady).get('/metrics', () => metricsResponse(options.metrics));
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  return listen((request, response) => void listener(request, response), options, { maxSockets: SPARE_SOCKETS });
}

/** Holds a gateway's address until etcd answers, so that supervisors and browsers learn what it is waiting for. */
export function serveWaiting(options: GatewayOptions & ListenOptions): Promise<Listening> {
  const listener = waitingListener({ ...options, hosts: [...(options.hosts ?? []), ...namesIn(options.host)] });
  return listen(listener, options, { maxSockets: SPARE_SOCKETS });
}

/** Serves any listener, with the gateway's timeouts and its orderly shutdown. */
export function serveListener(listener: RequestListener, options: ListenOptions): Promise<Listening> {
  return listen(listener, options, { maxSockets: SPARE_SOCKETS });
}

function namesIn(host: string | undefined): string[] {
  return host === undefined || host.includes(':') ? [] : [host];
}

function create(listener: RequestListener, tls: ListenOptions['tls']): Server {
  if (!tls) return createServer(SERVER_SETTINGS, listener);
  const latest = typeof tls === 'function' ? tls : () => tls;
  let inUse = latest();
  try {
    const verifying = inUse.ca !== undefined && { requestCert: true, rejectUnauthorized: false };
    const server = createSecureServer({ ...SERVER_SETTINGS, ...verifying, ...inUse }, listener);
    // This runs before Node's own listener, which starts the handshake.
    return server.prependListener('connection', () => {
      try {
        const next = latest();
        if (next !== inUse) server.setSecureContext(next);
        inUse = next;
      } catch {
        // The connection is served with the last certificate that worked.
      }
    });
  } catch (cause) {
    const message = `The TLS certificate and key must be a matching pair in PEM form: ${messageOf(cause)}`;
    throw new AnnalsError('INVALID', message, { cause });
  }
}

/**
 * Returns a function that closes idle connections. Node's own call skips connections that have sent nothing yet, which
 * browsers open in advance.
 */
function idleCloser(server: Server, event: 'connection' | 'secureConnection'): () => void {
  const sockets = new Set<Socket>();
  server.on(event, (socket: Socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  return () => {
    server.closeIdleConnections();
    for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
  };
}

async function listen(
  listener: RequestListener,
  { host = '127.0.0.1', port: wanted = DEFAULT_PORT, tls, signal }: ListenOptions,
  { maxSockets, onClose }: { maxSockets: number; onClose?: () => void },
): Promise<Listening> {
  signal?.throwIfAborted();
  const server = create(listener, tls);
  const closeIdle = idleCloser(server, tls ? 'secureConnection' : 'connection');
  server.maxConnections = maxSockets;
  // The backlog is large because all clients reconnect at once after a restart.
  await once(server.listen({ host, port: wanted, backlog: maxSockets }), 'listening').catch((cause: unknown) => {
    const message = `Cannot listen on ${host}:${wanted} (${messageOf(cause)}). Choose another address with --listen.`;
    throw new AnnalsError('FAILED', message, { cause });
  });

  async function shutDown(): Promise<void> {
    signal?.removeEventListener('abort', onAbort);
    const closed = once(server.close(), 'close');
    onClose?.();
    const sweep = setInterval(closeIdle, IDLE_SWEEP_MS);
    const deadline = setTimeout(() => server.closeAllConnections(), GRACE_MS);
    await closed;
    clearInterval(sweep);
    clearTimeout(deadline);
  }
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => (closing ??= shutDown());
  const onAbort = (): void => void close();
  signal?.addEventListener('abort', onAbort);
  if (signal?.aborted) onAbort();

  const { port } = (server.address() ?? { port: wanted }) as AddressInfo;
  const url = `${tls ? 'https' : 'http'}://${host.includes(':') ? `[${host}]` : host}:${port}`;
  return { url, port, close, [Symbol.asyncDispose]: close };
}
