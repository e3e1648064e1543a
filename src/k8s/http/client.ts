import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import { abortable, after, childOf, formatWait, parseRetryAfter, sleep } from '../../async/index.ts';
import { AnnalsError } from '../../errors/index.ts';
import { ClientCredentials } from '../config/credentials.ts';
import type { RestConfig } from '../config/rest-config.ts';
import { type ApiStatus, KubeApiError } from '../errors.ts';
import { parseAnswer, readLines, readResponseText } from './body.ts';
import { impersonationHeaders, parseWarnings } from './headers.ts';
import { RateLimiter } from './rate-limiter.ts';
import { encodeBody } from './request-body.ts';
import { ApiServerTransport, type OpenResponse } from './transport.ts';

const DEFAULT_TIMEOUT = 30_000;
const MAX_RETRIES = 10;

/** What every call to the API server accepts. */
export interface CallOptions {
  signal?: AbortSignal;
  /** This call's deadline in milliseconds, in place of the client's. */
  timeout?: number;
  /** Receives this call's warnings, such as deprecations, in place of the client's handler. */
  onWarning?: (warning: string) => void;
}

/** A request to any path of the API server. */
export interface HttpRequest extends CallOptions {
  method?: string;
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  headers?: OutgoingHttpHeaders;
  /** Sent as JSON, unless it is a Buffer. */
  body?: unknown;
  /** Give up when the server sends nothing for this many milliseconds. */
  silenceTimeout?: number;
}

/** A complete answer. */
export interface HttpResponse {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
}

function pathOf({ path, query = {} }: HttpRequest): string {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined && value !== '') search.set(name, String(value));
  }
  return search.size > 0 ? `${path}?${search.toString()}` : path;
}

function failureOf({ status: code, headers, text }: HttpResponse): KubeApiError {
  let status: Partial<ApiStatus> | undefined;
  try {
    status = JSON.parse(text) as Partial<ApiStatus>;
  } catch {
    // The answer is not a Status object. It may be for an unknown path, or be a proxy's error page.
    const excerpt = text.replaceAll(/[\s\p{Cc}]+/gu, ' ').slice(0, 200);
    status = { message: `The Kubernetes API server answered with status ${code}: ${excerpt}`.trim() };
  }
  const wait = parseRetryAfter(headers['retry-after']);
  const retryAfterSeconds = wait && wait / 1000;
  return new KubeApiError({ ...status, code, details: { retryAfterSeconds, ...status?.details } });
}

/** Authenticated, rate-limited requests to one API server, over connections that are kept alive. */
export class HttpClient {
  readonly #closer: AbortController;
  readonly #transport: ApiServerTransport;
  readonly #credentials: ClientCredentials;
  readonly #limiter: RateLimiter;
  readonly #headers: OutgoingHttpHeaders;
  readonly #timeout: number | undefined;
  readonly #onWarning: CallOptions['onWarning'];

  /** @internal A client with a `parent` shares its connections, credentials and rate limit, and closes with it. */
  constructor(config: RestConfig, onWarning?: CallOptions['onWarning'], parent?: HttpClient) {
    this.#headers = {
      accept: 'application/json',
      'user-agent': 'annals',
      ...(config.impersonate && impersonationHeaders(config.impersonate)),
    };
    this.#closer = childOf(parent?.closed);
    this.#transport = parent ? parent.#transport : new ApiServerTransport(config);
    this.#credentials = parent ? parent.#credentials : new ClientCredentials(config, this.closed, onWarning);
    this.#limiter = parent ? parent.#limiter : new RateLimiter(config.qps ?? Infinity, config.burst);
    this.#timeout = config.timeout;
    this.#onWarning = onWarning;
    if (!parent) this.closed.addEventListener('abort', () => void this.#transport.close());
  }

  /** Aborts when the client is closed. */
  get closed(): AbortSignal {
    return this.#closer.signal;
  }

  /** Resolves with the answer, whatever its status. `Retry-After` is honoured as far as the deadline allows. */
  async send(request: HttpRequest): Promise<HttpResponse> {
    const chosenTimeout = request.timeout || this.#timeout;
    // A person may need minutes to log in through a plugin, so the default deadline starts after that.
    if (!chosenTimeout && this.#credentials.needsPlugin) await this.#awaitLogin(request.signal);
    const timeout = chosenTimeout || DEFAULT_TIMEOUT;
    const scope = childOf(request.signal, this.closed);
    const cancelDeadline = after(timeout, () => {
      void this.#transport.dropIdle();
      const call = `${request.method ?? 'GET'} ${this.#transport.origin}${request.path}`;
      const plugin = this.#credentials.awaitedPlugin;
      const advice = plugin
        ? `The credential plugin "${plugin}" has not answered. If it needs a login, run a kubectl command first.`
        : 'Check the cluster.';
      scope.abort(new AnnalsError('TIMEOUT', `${call} did not finish in ${formatWait(timeout)}. ${advice}`));
    });
    try {
      const { status, headers, chunks } = await this.#exchange(request, scope.signal, timeout);
      return { status, headers, text: await readResponseText(chunks) };
    } finally {
      cancelDeadline();
      scope.abort();
    }
  }

  /** Resolves with the parsed body of a successful answer; any other is a {@link KubeApiError}. */
  async request<T = unknown>(request: HttpRequest): Promise<{ status: number; body: T }> {
    const response = await this.send(request);
    if (response.status >= 300) throw failureOf(response);
    return { status: response.status, body: parseAnswer<T>(response.text) };
  }

  /** The lines of an open-ended answer, in batches. The first batch is empty, and means that the server accepted. */
  async *lines(request: Omit<HttpRequest, 'timeout'>): AsyncGenerator<string[]> {
    const scope = childOf(request.signal, this.closed);
    try {
      const { status, headers, chunks } = await this.#exchange(request, scope.signal, 'stream');
      if (status >= 300) throw failureOf({ status, headers, text: await readResponseText(chunks) });
      yield [];
      yield* readLines(chunks);
    } finally {
      scope.abort();
    }
  }

  /** Ends every request and watch, with the code `CLOSED`. */
  close(): void {
    this.#closer.abort(new AnnalsError('CLOSED', 'The Kubernetes client set is closed. Create a new one.'));
  }

  async #awaitLogin(signal: AbortSignal | undefined): Promise<void> {
    const scope = childOf(signal, this.closed);
    try {
      scope.signal.throwIfAborted();
      await abortable(this.#credentials.get(), scope.signal);
    } finally {
      scope.abort();
    }
  }

  async #exchange(request: HttpRequest, signal: AbortSignal, timeout: number | 'stream'): Promise<OpenResponse> {
    const { method = 'GET', body, silenceTimeout = Infinity, onWarning = this.#onWarning } = request;
    const stream = timeout === 'stream';
    // A blocked eviction is also a 429, but the caller needs to see it, so it is not retried.
    const retryUntil = stream || request.path.endsWith('/eviction') ? 0 : performance.now() + timeout;
    const bytes = body === undefined || Buffer.isBuffer(body) ? body : encodeBody(body);
    const headers = { ...this.#headers, ...(bytes && { 'content-type': 'application/json' }), ...request.headers };
    const attempt = { method, path: pathOf(request), headers, body: bytes, stream, silenceTimeout, signal };
    let renewed = false;
    for (let retries = 0; ; retries++) {
      if (!stream) await this.#limiter.take(signal);
      const credential = await abortable(this.#credentials.get(), signal);
      const reply = await this.#transport.send({ ...attempt, credential });
      const busy = reply.status === 429 || reply.status >= 500;
      const delay = (busy ? parseRetryAfter(reply.headers['retry-after']) : undefined) ?? Infinity;
      if (reply.status === 401 && !renewed && (await abortable(this.#credentials.renew(credential), signal))) {
        renewed = true;
        await readResponseText(reply.chunks);
      } else if (retries < MAX_RETRIES && performance.now() + delay < retryUntil) {
        await readResponseText(reply.chunks);
        await sleep(delay, signal);
      } else {
        if (onWarning) parseWarnings(reply.headers.warning).forEach((warning) => onWarning(warning));
        return reply;
      }
    }
  }
}
