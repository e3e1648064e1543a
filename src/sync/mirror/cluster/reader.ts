import { AnnalsError, hasCode } from '../../../errors/index.ts';
import type { ClientSet, ObjectList, ResourceClient, WatchEvent } from '../../../k8s/index.ts';
import { nameOf } from '../model/kinds.ts';
import { discover, type Source } from '../scope.ts';

/** A page this small is done with before the garbage collector would move it to the old generation. */
const PAGE_SIZE = 100;

/** What every request of a reader carries. */
export interface ReaderOptions {
  labels: string;
  silenceTimeout: number;
  pageSize?: number | undefined;
  signal: AbortSignal | undefined;
}

/** The requests for one source. */
export class Reader {
  readonly #clients: ClientSet;
  readonly #source: Source;
  readonly #options: Omit<ReaderOptions, 'labels'> & { labelSelector: string; fieldSelector: string | undefined };
  #client: ResourceClient;

  constructor(clients: ClientSet, source: Source, { labels, ...options }: ReaderOptions) {
    const { kind, namespace } = source;
    this.#clients = clients;
    this.#source = source;
    this.#client = clients.dynamic().resource(kind.mapping, namespace);
    this.#options = {
      ...options,
      // A Service places pods whether or not it is mirrored itself.
      labelSelector: nameOf(kind) === 'services' ? '' : labels,
      fieldSelector: namespace && !kind.mapping.namespaced ? `metadata.name=${namespace}` : undefined,
    };
  }

  currentVersion(): Promise<string> {
    return this.#client.currentVersion(this.#options);
  }

  /** The objects now, or as they were `at` a version. */
  async *pages(at?: string): AsyncGenerator<ObjectList> {
    const pageSize = Math.min(this.#options.pageSize ?? PAGE_SIZE, this.#source.kind.largestPage ?? Infinity);
    const options = { ...this.#options, at, pageSize, timeout: Infinity, lazyFieldSets: true };
    for await (const page of this.#client.pages(options)) {
      if (at && page.resourceVersion !== at) throw new AnnalsError('HISTORY_GONE', 'This API lists only the present.');
      yield page;
    }
  }

  watch(resourceVersion: string, duration?: number): AsyncIterable<WatchEvent> {
    return this.#client.watch({ ...this.#options, resourceVersion, duration });
  }

  /**
   * Whether a failure means that the kind, and so each of its objects, is gone. That takes both a 404 and discovery's
   * word: a kind may only have passed to another version, which is then read instead.
   */
  async isGone(error: unknown): Promise<boolean> {
    if (!hasCode(error, 'NOT_FOUND')) return false;
    const { kind, namespace } = this.#source;
    this.#clients.restMapper().reset();
    const mapping = await discover(this.#clients, nameOf(kind), this.#options.signal);
    if (mapping?.group !== kind.mapping.group) return true;
    this.#client = this.#clients.dynamic().resource(mapping, namespace);
    return false;
  }
}
