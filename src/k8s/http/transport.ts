import http from 'node:http';
import https from 'node:https';
import { pipeline, type Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { abortable, after, formatWait, onAbort } from '../../async/index.ts';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { isFields } from '../../text/index.ts';
import { secureContextOf } from '../../tls/index.ts';
import type { ClientCredential } from '../config/credentials.ts';
import type { RestConfig } from '../config/rest-config.ts';
import { createAgent, hostOf, isLoopbackUrl, proxyFromEnvironment } from './agents.ts';

const MAX_CONNECTIONS = 64;

/** One attempt at a request. */
export interface RequestAttempt {
  method: string;
  path: string;
  headers: http.OutgoingHttpHeaders;
  body: Buffer | undefined;
  credential: ClientCredential;
  /** Streams have their own, unbounded pool, so that open watches never starve requests. */
  stream: boolean;
  silenceTimeout: number;
  signal: AbortSignal;
}

/** An answer whose body is still to be read. */
export interface OpenResponse {
  status: number;
  headers: http.IncomingHttpHeaders;
  chunks: AsyncIterable<Buffer>;
}

function parseServer(server: string): URL {
  const url = server.includes('://') ? server : `https://${server}`;
  if (/^https?:/.test(url) && URL.canParse(url)) return new URL(url);
  throw new AnnalsError('INVALID', `The Kubernetes server "${server}" is not an http or https address.`);
}

/** Refuses settings that leave it unclear whether the server's certificate is verified. */
function checkVerification({ insecureSkipTlsVerify: skips, ca, caFile }: RestConfig): void {
  if (typeof (skips ?? false) !== 'boolean') {
    throw new AnnalsError('INVALID', `insecureSkipTlsVerify must be true or false, not a ${typeof skips}.`);
  }
  if (skips && (ca || caFile)) {
    throw new AnnalsError('INVALID', 'insecureSkipTlsVerify cannot stand beside ca or caFile. Remove one of them.');
  }
}

/** Kept-alive connections to one API server. This class only moves bytes, and `HttpClient` interprets them. */
export class ApiServerTransport {
  readonly origin: string;
  readonly #config: RestConfig;
  readonly #url: URL;
  #agents: Promise<[requests: http.Agent, streams: http.Agent]> | undefined;

  constructor(config: RestConfig) {
    checkVerification(config);
    this.#config = config;
    this.#url = parseServer(config.server);
    this.origin = this.#url.origin;
  }

  async send(attempt: RequestAttempt): Promise<OpenResponse> {
    const agent = (await this.#pools())[attempt.stream ? 1 : 0];
    for (;;) {
      attempt.signal.throwIfAborted();
      let request: http.ClientRequest | undefined;
      try {
        request = this.#start(attempt, agent);
        return await this.#receive(request, attempt);
      } catch (error) {
        // The server may close an idle connection just as it is reused. Only a read is safe to send again.
        const closedIdle = request?.reusedSocket && isFields(error) && error.code === 'ECONNRESET';
        if (!closedIdle || attempt.method !== 'GET') throw this.#explain(error, attempt.signal);
      }
    }
  }

  /** When one connection has gone silent, the idle ones beside it cannot be trusted either. */
  async dropIdle(): Promise<void> {
    for (const agent of await this.#openPools()) {
      for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
    }
  }

  async close(): Promise<void> {
    for (const agent of await this.#openPools()) agent.destroy();
  }

  async #openPools(): Promise<http.Agent[]> {
    return (await this.#agents?.catch(() => undefined)) ?? [];
  }

  #pools(): Promise<[http.Agent, http.Agent]> {
    if (this.#agents) return this.#agents;
    const proxy = this.#config.proxyUrl || proxyFromEnvironment(this.#url, process.env);
    const { tlsServerName } = this.#config;
    const pool = (maxSockets: number): Promise<http.Agent> =>
      createAgent(this.#url, { proxy, maxSockets, tlsServerName });
    return (this.#agents = Promise.all([pool(MAX_CONNECTIONS), pool(Infinity)]));
  }

  #start({ method, path, headers, body, credential }: RequestAttempt, agent: http.Agent): http.ClientRequest {
    const url = this.#url;
    const { compression = !isLoopbackUrl(url), tlsServerName, insecureSkipTlsVerify } = this.#config;
    const { ca, cert, key, authorization } = credential;
    const secure = url.protocol === 'https:';
    const request = (secure ? https : http).request({
      agent,
      method,
      // Without this, the SOCKS agent guesses from the call stack whether to use TLS.
      protocol: url.protocol,
      host: hostOf(url),
      port: url.port || (secure ? 443 : 80),
      path: url.pathname.replace(/\/$/, '') + path,
      headers: {
        ...headers,
        ...(compression && { 'accept-encoding': 'gzip' }),
        // As with kubectl, credentials never travel unencrypted.
        ...(secure && authorization && { authorization }),
        ...(body && { 'content-length': body.length }),
      },
      // The agent keeps its connections apart by these three, so a new certificate gets new connections.
      ca,
      cert,
      key,
      ...(secure && { secureContext: secureContextOf(credential) }),
      servername: tlsServerName,
      rejectUnauthorized: insecureSkipTlsVerify !== true,
    });
    return request.end(body);
  }

  async #receive(request: http.ClientRequest, attempt: RequestAttempt): Promise<OpenResponse> {
    const abort = (): void => void request.destroy();
    request.once('close', onAbort(attempt.signal, abort));
    const answered = new Promise<http.IncomingMessage>((resolve, reject) => {
      request.on('response', resolve).on('error', reject);
    });
    // A request that is still waiting for a connection does not report being destroyed.
    const response = await this.#unlessSilent(abortable(answered, attempt.signal), attempt, abort);
    const body =
      response.headers['content-encoding'] === 'gzip' ? pipeline(response, createGunzip(), () => {}) : response;
    return { status: response.statusCode ?? 0, headers: response.headers, chunks: this.#read(body, attempt) };
  }

  async *#read(body: Readable, attempt: RequestAttempt): AsyncGenerator<Buffer> {
    const chunks: AsyncIterator<Buffer> = body[Symbol.asyncIterator]();
    try {
      for (;;) {
        const next = await this.#unlessSilent(chunks.next(), attempt, () => body.destroy());
        if (next.done) return;
        yield next.value;
      }
    } catch (error) {
      throw this.#explain(error, attempt.signal);
    } finally {
      body.destroy();
    }
  }

  /** The clock runs only while we wait for the server, so a slow consumer is never taken for a dead connection. */
  #unlessSilent<T>(arrival: Promise<T>, { silenceTimeout }: RequestAttempt, hangUp: () => void): Promise<T> {
    if (silenceTimeout === Infinity) return arrival;
    return new Promise((resolve, reject) => {
      let verdict: NodeJS.Immediate | undefined;
      const giveUp = (): void => {
        const silence = `sent nothing for ${formatWait(silenceTimeout)}`;
        reject(new AnnalsError('UNAVAILABLE', `The Kubernetes API server at ${this.origin} ${silence}.`));
        hangUp();
        void this.dropIdle();
      };
      // After a stall of this process, timers fire before waiting bytes are read: let those be read first.
      const cancel = after(silenceTimeout, () => (verdict = setImmediate(giveUp)));
      void arrival.then(resolve, reject).finally(() => {
        cancel();
        clearImmediate(verdict);
      });
    });
  }

  #explain(cause: unknown, signal: AbortSignal): unknown {
    if (signal.aborted) return signal.reason;
    if (cause instanceof AnnalsError) return cause;
    const code = isFields(cause) ? String(cause.code) : '';
    const problem = `the Kubernetes API server at ${this.origin}: ${messageOf(cause) || code}`;
    if (/CERT|SIGNATURE|ERR_OSSL|ERR_INVALID_CHAR|ERR_HTTP_INVALID|ERR_UNESCAPED/.test(code)) {
      const advice = 'Check the certificates and credentials in the kubeconfig.';
      return new AnnalsError('INVALID', `Cannot talk to ${problem}. ${advice}`, { cause });
    }
    return new AnnalsError('UNAVAILABLE', `Cannot reach ${problem}. Check that the cluster is up.`, { cause });
  }
}
