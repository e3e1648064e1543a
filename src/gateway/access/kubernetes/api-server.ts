import { AnnalsError, messageOf } from '../../../errors/index.ts';
import type { ApiServer } from '../../options.ts';

/** Milliseconds that the API server may take to answer one request. */
const TIMEOUT_MS = 8000;
const PAGE_SIZE = 1000;

type Request = Omit<Parameters<ApiServer['request']>[0], 'signal' | 'timeout'>;

/** Asks one cluster's API server. Any failure is `UNAVAILABLE`, and names the cluster and the reason. */
export class ClusterApi {
  readonly #name: string;
  readonly #server: ApiServer;
  readonly #signal: AbortSignal;

  constructor(name: string, server: ApiServer, signal: AbortSignal) {
    this.#name = name;
    this.#server = server;
    this.#signal = signal;
  }

  async send<T>(request: Request): Promise<T> {
    try {
      return (await this.#server.request({ ...request, signal: this.#signal, timeout: TIMEOUT_MS })).body as T;
    } catch (cause) {
      const message = `Access is refused, because the cluster ${this.#name} cannot be asked: ${messageOf(cause)}`;
      throw new AnnalsError('UNAVAILABLE', message, { cause });
    }
  }

  /** Every object of a resource, in all namespaces. */
  async list<T>(path: string): Promise<T[]> {
    const all: T[] = [];
    let next: string | undefined;
    do {
      const query = { limit: PAGE_SIZE, continue: next };
      const page = await this.send<{ items: T[] | null; metadata: { continue?: string } }>({ path, query });
      all.push(...(page.items ?? []));
      next = page.metadata.continue;
    } while (next);
    return all;
  }
}
