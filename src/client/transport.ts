import { backoff, parseRetryAfter, sleep } from '../async/index.ts';
import { AnnalsError, type ErrorCode, hasCode, messageOf } from '../errors/index.ts';
import { parseJson } from '../text/index.ts';
import type { CallOptions, ClientOptions } from './options.ts';
import { type Selection, urlPartsOf } from './selection.ts';

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 5000;
const LONGEST_RETRY_AFTER_MS = 3_600_000;
const BUSY_TIMEOUT_MS = 60_000;

/** The body of a refusal. */
export interface ProblemBody {
  status: number;
  code?: ErrorCode;
  detail?: string;
  field?: string;
}

/** The gateway, or a proxy in front of it, refused a request. */
export class GatewayError extends AnnalsError {
  /** The HTTP status. */
  readonly status: number;
  /** The parameter or header at fault. */
  readonly field: string | undefined;
  /** How many milliseconds to wait before a retry, from the `Retry-After` header. */
  readonly retryAfter: number | undefined;

  /** @internal */
  constructor({ status, code, detail, field }: ProblemBody, headers?: Headers) {
    super(
      code ?? codeOf(status),
      detail ?? `The server answered with HTTP ${status}. Check the gateway's address and any proxy.`,
    );
    this.name = 'GatewayError';
    this.status = status;
    this.field = field;
    this.retryAfter = parseRetryAfter(headers?.get('retry-after'));
  }
}

/** Milliseconds before retry number `attempt`: the server's `Retry-After`, plus jitter to spread clients out. */
export function retryDelay(failure: unknown, attempt: number): number {
  const asked = failure instanceof GatewayError ? (failure.retryAfter ?? 0) : 0;
  return Math.min(asked, LONGEST_RETRY_AFTER_MS) + backoff(attempt, FIRST_RETRY_MS, LONGEST_RETRY_MS);
}

/** The code for a response that a proxy made. A proxy's 404 must not be taken for an absent record. */
function codeOf(status: number): ErrorCode {
  if (status === 401 || status === 403) return 'FORBIDDEN';
  if (status === 413) return 'TOO_LARGE';
  return status === 408 || status === 429 || status >= 500 ? 'UNAVAILABLE' : 'FAILED';
}

/** One request. Everything in `options` except the signal becomes a query parameter. */
export interface GatewayRequest {
  route: string;
  selection?: Selection;
  /** Leave the client's cluster out of the address. */
  everyCluster?: boolean | undefined;
  options?: CallOptions & { limit?: number };
  /** A POST only reads. */
  method?: 'POST' | 'PUT' | 'DELETE';
  body?: string;
  headers?: Record<string, string>;
}

function isWrite({ method }: GatewayRequest): boolean {
  return method === 'PUT' || method === 'DELETE';
}

/** Sends requests to one cluster of a gateway, and turns every failure into an {@link AnnalsError}. */
export class GatewayTransport {
  readonly #options: ClientOptions;
  readonly #base: string;
  readonly #root: string;

  constructor(options: ClientOptions) {
    const cluster = options.cluster === undefined ? '' : `/clusters/${encodeURIComponent(options.cluster)}`;
    this.#options = options;
    this.#base = String(options.baseUrl).replace(/\/+$/, '');
    this.#root = `${this.#base}${cluster}/v1`;
  }

  /** Resolves to a successful response of the media type `accept`. */
  async send(request: GatewayRequest, accept: string): Promise<Response> {
    const { headers: given, credentials, fetch: send = fetch } = this.#options;
    const url = this.#urlOf(request);
    const response = await this.#guard(request, async () => {
      const headers = new Headers(typeof given === 'function' ? await given() : given);
      for (const [name, value] of Object.entries({ accept, ...request.headers })) headers.set(name, value);
      return send(url, {
        method: request.method,
        body: request.body,
        headers,
        credentials,
        signal: request.options?.signal,
      });
    });
    const type = response.headers.get('content-type') ?? '';
    if ((response.ok && type.startsWith(accept)) || (request.method === 'DELETE' && response.status === 204))
      return response;
    const body = await this.#guard(request, () => response.text());
    if (type.startsWith('application/problem+json'))
      throw new GatewayError(JSON.parse(body) as ProblemBody, response.headers);
    const error = new GatewayError({ status: response.status }, response.headers);
    throw isWrite(request) && response.status >= 500 ? this.#noAnswer(request, error) : error;
  }

  /** Resolves to the response's JSON. A read that is refused with 429 is retried for up to a minute. */
  async json<T>(request: GatewayRequest): Promise<T> {
    const deadline = performance.now() + BUSY_TIMEOUT_MS;
    for (let refusals = 0; ; refusals++) {
      try {
        return await this.#jsonOnce<T>(request);
      } catch (error) {
        const delay = retryDelay(error, refusals);
        const isBusy = error instanceof GatewayError && error.status === 429;
        if (isWrite(request) || !isBusy || performance.now() + delay > deadline) throw error;
        await sleep(delay, request.options?.signal);
      }
    }
  }

  async #jsonOnce<T>(request: GatewayRequest): Promise<T> {
    const response = await this.send(request, 'application/json');
    if (response.status === 204) return undefined as T;
    return this.#guard(request, async () => parseJson(await response.text()) as T);
  }

  async #guard<T>(request: GatewayRequest, step: () => Promise<T>): Promise<T> {
    try {
      return await step();
    } catch (error) {
      request.options?.signal?.throwIfAborted();
      // `headers` may find that the login has ended, which no retry can mend.
      throw hasCode(error, 'FORBIDDEN') ? error : this.#noAnswer(request, error);
    }
  }

  #noAnswer(request: GatewayRequest, cause: unknown): AnnalsError {
    const message = `No answer from the gateway at ${this.#root} (${messageOf(cause)}).`;
    return isWrite(request)
      ? new AnnalsError('OUTCOME_UNKNOWN', `${message} Read the record to see whether the write landed.`, { cause })
      : new AnnalsError('UNAVAILABLE', message, { cause });
  }

  #urlOf({ route, selection = '', everyCluster, options }: GatewayRequest): string {
    const { rest, query } = urlPartsOf(selection);
    const parameters = new URLSearchParams();
    for (const [name, values] of Object.entries({ ...query, ...options, signal: undefined })) {
      for (const value of [values].flat() as (string | number | boolean | Date | undefined)[]) {
        if (value !== undefined) parameters.append(name, value instanceof Date ? value.toISOString() : String(value));
      }
    }
    const search = parameters.toString();
    const root = everyCluster ? `${this.#base}/v1` : this.#root;
    return `${root}/${route}${rest && `/${rest}`}${search && `?${search}`}`;
  }
}
