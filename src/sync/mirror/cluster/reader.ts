import { AnnalsError, hasCode } from '../../../errors/index.ts';
import { DEFAULT_SILENCE_TIMEOUT } from '../../../k8s/dynamic/list-watch.ts';
import { KubeApiError } from '../../../k8s/errors.ts';
import type { ClientSet, ListOptions, ObjectList, ResourceClient, WatchEvent } from '../../../k8s/index.ts';
import { resourceNameOf } from '../model/kinds.ts';
import { findMapping, type WatchTarget } from '../scope.ts';

/** Small pages are freed by Node's quick garbage collections. With 500, a first sync takes a fifth more memory. */
const PAGE_SIZE = 100;

type ClusterReaderOptions = Pick<ListOptions, 'silenceTimeout' | 'pageSize' | 'signal'> & { labels: string };

/** Whether the error comes from the cluster or the connection to it, so that trying again may help. */
export function isClusterError(error: unknown): error is AnnalsError {
  return error instanceof KubeApiError || hasCode(error, 'UNAVAILABLE', 'TIMEOUT', 'FORBIDDEN', 'NOT_FOUND', 'FAILED');
}

/** Makes the list and watch requests for one target. */
export class ClusterReader {
  readonly #clients: ClientSet;
  readonly #target: WatchTarget;
  readonly #options: ListOptions;
  #client: ResourceClient;

  constructor(clients: ClientSet, target: WatchTarget, { labels, ...options }: ClusterReaderOptions) {
    const { kind, namespace } = target;
    this.#clients = clients;
    this.#target = target;
    this.#client = clients.dynamic().resource(kind.mapping, namespace);
    this.#options = {
      ...options,
      silenceTimeout: options.silenceTimeout ?? DEFAULT_SILENCE_TIMEOUT,
      // Every Service affects the paths of pods, even a Service that the label selector leaves out.
      labelSelector: resourceNameOf(kind) === 'services' ? '' : labels,
      fieldSelector: namespace && !kind.mapping.namespaced ? `metadata.name=${namespace}` : undefined,
    };
  }

  currentVersion(): Promise<string> {
    return this.#client.currentVersion(this.#options);
  }

  /** Lists the objects as they are now, or as they were at the `resourceVersion` in `at`. */
  async *pages(at?: string): AsyncGenerator<ObjectList> {
    const pageSize = Math.min(this.#options.pageSize ?? PAGE_SIZE, this.#target.kind.largestPage ?? Infinity);
    const options = { ...this.#options, at, pageSize, timeout: Infinity };
    for await (const page of this.#client.pages(options)) {
      if (at && page.resourceVersion !== at) throw new AnnalsError('HISTORY_GONE', 'This API lists only the present.');
      yield page;
    }
  }

  watch(resourceVersion: string, duration?: number): AsyncIterable<WatchEvent> {
    return this.#client.watch({ ...this.#options, resourceVersion, duration });
  }

  /**
   * Whether the error means that the kind is gone, and its objects with it. A 404 is not proof, so discovery must
   * agree. If the kind has only moved to another API version, the reader switches to that version.
   */
  async isGone(error: unknown): Promise<boolean> {
    if (!hasCode(error, 'NOT_FOUND')) return false;
    const { kind, namespace } = this.#target;
    this.#clients.restMapper().reset();
    const mapping = await findMapping(this.#clients, resourceNameOf(kind), this.#options.signal);
    if (mapping?.group !== kind.mapping.group) return true;
    this.#client = this.#clients.dynamic().resource(mapping, namespace);
    return false;
  }
}
