import { childOf } from '../../../async/index.ts';
import { AnnalsError, hasCode } from '../../../errors/index.ts';
import { DEFAULT_SILENCE_TIMEOUT } from '../../../k8s/dynamic/list-watch.ts';
import { KubeApiError } from '../../../k8s/errors.ts';
import type {
  ClientSet,
  ListOptions,
  ObjectList,
  ResourceClient,
  RestMapping,
  WatchEvent,
} from '../../../k8s/index.ts';
import { apiVersionOf } from '../../../k8s/objects.ts';
import { resourceNameOf } from '../model/kinds.ts';
import type { WatchTarget } from '../targets.ts';
import type { ServedKinds } from './served-kinds.ts';

/** Small pages are freed by Node's quick garbage collections. With 500, a first sync takes a fifth more memory. */
const PAGE_SIZE = 100;
/** How long a discovered kind's API has to answer a request for one object. */
const PATIENCE_MS = 10_000;
/** How many times as long as the others a discovered kind's watches last. Renewing hundreds is an idle mirror's main work. */
const LONG_WATCH = 6;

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
  readonly #served: ServedKinds;
  #mapping: RestMapping;

  constructor(
    clients: ClientSet,
    served: ServedKinds,
    target: WatchTarget,
    { labels, ...options }: ClusterReaderOptions,
  ) {
    const { kind, namespace } = target;
    this.#clients = clients;
    this.#target = target;
    this.#served = served;
    this.#mapping = kind.mapping;
    this.#options = {
      ...options,
      silenceTimeout: options.silenceTimeout ?? DEFAULT_SILENCE_TIMEOUT,
      // Every Service affects the paths of pods, even a Service that the label selector leaves out.
      labelSelector: resourceNameOf(kind) === 'services' ? '' : labels,
      fieldSelector: namespace && !kind.mapping.namespaced ? `metadata.name=${namespace}` : undefined,
    };
  }

  get #client(): ResourceClient {
    return this.#clients.dynamic().resource(this.#mapping, this.#target.namespace);
  }

  currentVersion(): Promise<string> {
    if (!this.#target.isDiscovered) return this.#client.currentVersion(this.#options);
    return this.#served.inTurn(() => this.#client.currentVersion({ ...this.#options, timeout: PATIENCE_MS }));
  }

  /** Rejects unless the target can be both listed and watched. */
  async probe(): Promise<void> {
    const resourceVersion = await this.currentVersion();
    const events = this.#client.watch({ ...this.#options, resourceVersion, silenceTimeout: PATIENCE_MS });
    await this.#served.inTurn(() => events.next());
    await events.return(undefined);
  }

  /** Lists the objects as they are now, or as they were at the `resourceVersion` in `at`. */
  async *pages(at?: string): AsyncGenerator<ObjectList> {
    const pageSize = Math.min(this.#options.pageSize ?? PAGE_SIZE, this.#target.kind.largestPage ?? Infinity);
    const options = { ...this.#options, at, pageSize, timeout: Infinity };
    const pages = this.#client.pages(options);
    try {
      let next = await (this.#target.isDiscovered ? this.#served.inTurn(() => pages.next()) : pages.next());
      for (; !next.done; next = await pages.next()) {
        if (at && next.value.resourceVersion !== at)
          throw new AnnalsError('HISTORY_GONE', 'This API lists only the present.');
        yield next.value;
      }
    } finally {
      await pages.return(undefined);
    }
  }

  watch(resourceVersion: string, duration?: number): AsyncIterable<WatchEvent> {
    return this.#client.watch({ ...this.#options, resourceVersion, duration });
  }

  /** A watch that the server ends only after minutes. Its silence proves little, so it also ends if discovery fails. */
  async *longWatch(resourceVersion: string): AsyncGenerator<WatchEvent> {
    const scope = childOf(this.#options.signal, this.#served.contact);
    const silenceTimeout = this.#options.silenceTimeout! * LONG_WATCH;
    // The lengths vary, so that kinds which began together do not all renew their watches together.
    const duration = silenceTimeout * (0.6 + Math.random() / 4);
    try {
      yield* this.#client.watch({ ...this.#options, resourceVersion, silenceTimeout, duration, signal: scope.signal });
    } finally {
      scope.abort();
    }
  }

  /** Whether the error means that the kind is gone, and its objects with it. A 404 is not proof, so discovery must agree. */
  async isGone(error: unknown): Promise<boolean> {
    if (!hasCode(error, 'NOT_FOUND')) return false;
    await this.#served.refresh();
    return this.#served.lacks(this.#mapping);
  }

  /** Whether another kind has taken the name of a discovered kind. Requests would then succeed, with the wrong objects. */
  get isReplaced(): boolean {
    return this.#target.isDiscovered && this.#served.lacks(this.#mapping);
  }

  /** Moves to the API version that the cluster now prefers, and returns it if it is another one. */
  followVersion(): string | undefined {
    const preferred = this.#served.preferred(this.#mapping);
    const isFixed = !this.#target.kind.collections[0]!.startsWith('resource/');
    if (isFixed || !preferred || preferred.version === this.#mapping.version) return undefined;
    this.#mapping = preferred;
    return apiVersionOf(preferred);
  }
}
