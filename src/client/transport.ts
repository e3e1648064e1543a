import { backoff, sleep } from '../async/timing.ts';
import { AnnalsError, type ErrorCode, messageOf } from '../errors/index.ts';
import { parseJson } from '../text/index.ts';
import type { CallOptions, ClientOptions } from './options.ts';
import { locate, type Selection } from './selection.ts';

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 5000;
const LONGEST_ASKED_MS = 3_600_000;
const BUSY_PATIENCE_MS = 60_000;

/** The body of a refusal. */
export interface Problem {
  status: number;
  code?: ErrorCode;
  detail?: string;
  field?: string;
}

/** The gateway, or a proxy before it, refused a request. */
export class GatewayError extends AnnalsError {
  /** The HTTP status. */
  readonly status: number;
  /** The parameter or header at fault. */
  readonly field: string | undefined;
  /** Milliseconds that the server asked to be left alone for, by `Retry-After`. */
  readonly retryAfter: number | undefined;

  /** @internal */
  constructor({ status, code, detail, field }: Problem, headers?: Headers) {
    super(code ?? codeOf(status), detail ?? `The server answered with HTTP ${status}. Check baseUrl and any proxy.`);
    this.name = 'GatewayError';
    this.status = status;
    this.field = field;
    this.retryAfter = delayOf(headers?.get('retry-after'));
  }
}

/** `Retry-After` holds either seconds or a date. */
function delayOf(header: string | null | undefined): number | undefined {
  const ms = /^\d+$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}

/** Milliseconds before retry number `attempt`: what the server asked for, and some more at random to thin out a crowd. */
export function retryDelay(failure: unknown, attempt: number): number {
  const asked = failure instanceof GatewayError ? (failure.retryAfter ?? 0) : 0;
  return Math.min(asked, LONGEST_ASKED_MS) + backoff(attempt, FIRST_RETRY_MS, LONGEST_RETRY_MS);
}

/** For answers that are not the gateway's own. A proxy's 404 must not read as an absent record. */
function codeOf(status: number): ErrorCode {
  if (status === 401 || status === 403) return 'FORBIDDEN';
  if (status === 413) return 'TOO_LARGE';
  return status === 408 || status === 429 || status >= 500 ? 'UNAVAILABLE' : 'FAILED';
}

/** One request. Whatever else `options` holds becomes its query. */
export interface Call {
  route: string;
  selection?: Selection;
  options?: CallOptions & { limit?: number };
  method?: 'PUT' | 'DELETE';
  body?: string;
  headers?: Record<string, string>;
}

/** Sends requests to one cluster of a gateway, and turns every failure into an {@link AnnalsError}. */
export class Transport {
  readonly #options: ClientOptions;
  readonly #root: string;

  constructor(options: ClientOptions) {
    const cluster = options.cluster === undefined ? '' : `/clusters/${encodeURIComponent(options.cluster)}`;
    this.#options = options;
    this.#root = `${String(options.baseUrl).replace(/\/+$/, '')}${cluster}/v1`;
  }

  /** Resolves to a successful response of the media type `accept`. */
  async send(call: Call, accept: string): Promise<Response> {
    const { headers: given, credentials, fetch: send = fetch } = this.#options;
    const url = this.#urlOf(call);
    const response = await this.#guard(call, async () => {
      const headers = new Headers(typeof given === 'function' ? await given() : given);
      for (const [name, value] of Object.entries({ accept, ...call.headers })) headers.set(name, value);
      return send(url, { method: call.method, body: call.body, headers, credentials, signal: call.options?.signal });
    });
    const type = response.headers.get('content-type') ?? '';
    if ((response.ok && type.startsWith(accept)) || (call.method === 'DELETE' && response.status === 204))
      return response;
    const body = await this.#guard(call, () => response.text());
    if (type.startsWith('application/problem+json'))
      throw new GatewayError(JSON.parse(body) as Problem, response.headers);
    const error = new GatewayError({ status: response.status }, response.headers);
    throw call.method && response.status >= 500 ? this.#lost(call, error) : error;
  }

  /** A read that is refused with 429 is sent again when the server says, for up to a minute. */
  async json<T>(call: Call): Promise<T> {
    const deadline = performance.now() + BUSY_PATIENCE_MS;
    for (let refusals = 0; ; refusals++) {
      try {
        return await this.#jsonOnce<T>(call);
      } catch (error) {
        const delay = retryDelay(error, refusals);
        const isBusy = error instanceof GatewayError && error.status === 429;
        if (call.method || !isBusy || performance.now() + delay > deadline) throw error;
        await sleep(delay, call.options?.signal);
      }
    }
  }

  async #jsonOnce<T>(call: Call): Promise<T> {
    const response = await this.send(call, 'application/json');
    if (response.status === 204) return undefined as T;
    return this.#guard(call, async () => parseJson(await response.text()) as T);
  }

  async #guard<T>(call: Call, step: () => Promise<T>): Promise<T> {
    try {
      return await step();
    } catch (error) {
      call.options?.signal?.throwIfAborted();
      throw this.#lost(call, error);
    }
  }

  #lost({ method }: Call, cause: unknown): AnnalsError {
    const message = `No answer from the gateway at ${this.#root} (${messageOf(cause)}).`;
    return method
      ? new AnnalsError('OUTCOME_UNKNOWN', `${message} Read the record to see whether the write landed.`, { cause })
      : new AnnalsError('UNAVAILABLE', message, { cause });
  }

  #urlOf({ route, selection = '', options }: Call): string {
    const { rest, query } = locate(selection);
    const parameters = new URLSearchParams();
    for (const [name, values] of Object.entries({ ...query, ...options, signal: undefined })) {
      for (const value of [values].flat() as (string | number | boolean | Date | undefined)[]) {
        if (value !== undefined) parameters.append(name, value instanceof Date ? value.toISOString() : String(value));
      }
    }
    const search = parameters.toString();
    return `${this.#root}/${route}${rest && `/${rest}`}${search && `?${search}`}`;
  }
}
