import { AnnalsError, type ErrorCode, messageOf } from '../errors/index.ts';
import { parseJson } from '../text/index.ts';
import type { CallOptions, ClientOptions } from './options.ts';
import { locate, type Selection } from './selection.ts';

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

  /** @internal */
  constructor({ status, code, detail, field }: Problem) {
    super(code ?? codeOf(status), detail ?? `The server answered with HTTP ${status}. Check baseUrl and any proxy.`);
    this.name = 'GatewayError';
    this.status = status;
    this.field = field;
  }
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
    if (type.startsWith('application/problem+json')) throw new GatewayError(JSON.parse(body) as Problem);
    const error = new GatewayError({ status: response.status });
    throw call.method && response.status >= 500 ? this.#lost(call, error) : error;
  }

  async json<T>(call: Call): Promise<T> {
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
