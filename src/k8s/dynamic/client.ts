import { setImmediate } from 'node:timers/promises';
import { ahead, childOf } from '../../async/index.ts';
import { AnnalsError } from '../../errors/index.ts';
import { type ApiStatus, isMissingObject, KubeApiError, UnknownResourceError } from '../errors.ts';
import { parseAnswer } from '../http/body.ts';
import type { CallOptions, HttpClient, HttpRequest } from '../http/client.ts';
import { apiVersionOf, type KubeObject, type KubeObjectBase, type Stored } from '../objects.ts';
import { apiRoot, type RestMapping } from './discovery.ts';
import { DEFAULT_SILENCE_TIMEOUT, listWatch, type ListWatchEvent, type ListWatchOptions } from './list-watch.ts';
import type {
  DeleteOptions,
  GetOptions,
  ListOptions,
  ObjectList,
  PatchOptions,
  Selectors,
  ServerSideApplyOptions,
  WatchEvent,
  WatchOptions,
  WriteOptions,
} from './options.ts';
import type { ResourceType, RestMapper } from './rest-mapper.ts';
import { formatSelector } from './selector.ts';

/** What the clients of one client set share. */
export interface ClientSetContext {
  http: HttpClient;
  mapper: RestMapper;
  namespace: string;
  fieldManager: string;
}

interface WireList<T> {
  metadata?: { resourceVersion?: string; continue?: string; remainingItemCount?: number };
  items?: T[] | null;
}

type WireEvent<T> = { type: 'ERROR'; object: ApiStatus } | { type: keyof typeof CHANGES | 'BOOKMARK'; object: T };

const CHANGES = { ADDED: 'added', MODIFIED: 'modified', DELETED: 'deleted' } as const;

const PATCH_TYPES = {
  merge: 'application/merge-patch+json',
  json: 'application/json-patch+json',
  strategic: 'application/strategic-merge-patch+json',
};

/** Refuses a name that would address something else: a whole collection, a parent or a subresource. */
export function pathSegment(what: string, text: string | undefined): string {
  if (text && text !== '.' && text !== '..' && !/[/%\p{Cs}]/u.test(text)) return `/${encodeURIComponent(text)}`;
  throw new AnnalsError('INVALID', `${JSON.stringify(text ?? '')} cannot be the ${what} of a Kubernetes object.`);
}

/**
 * One type of object, as plain wire JSON. Without a namespace, lists and watches span all namespaces, a write goes to
 * its object's namespace, and anything else to the context's. Cluster-scoped types ignore the namespace.
 */
export class ResourceClient<T extends KubeObjectBase = KubeObject> {
  readonly type: ResourceType;
  readonly namespace: string | undefined;
  /** The client that this one came from. */
  readonly dynamic: DynamicClient;
  readonly #context: ClientSetContext;

  /** @internal */
  constructor(context: ClientSetContext, type: ResourceType, namespace?: string) {
    this.namespace = namespace || undefined;
    this.dynamic = new DynamicClient(context);
    this.#context = context;
    this.type = type;
  }

  /** The client for an object's namespace. A client that already has a namespace returns itself. */
  at({ metadata }: Pick<KubeObjectBase, 'metadata'>): ResourceClient<T> {
    return this.namespace ? this : new ResourceClient(this.#context, this.type, metadata.namespace);
  }

  /** How the cluster serves this type. */
  async mapping({ signal }: { signal?: AbortSignal } = {}): Promise<RestMapping> {
    const type = this.type;
    if (typeof type === 'object' && 'namespaced' in type) return type;
    return this.#context.mapper.resolve(type, { signal });
  }

  /** Rejects with `NOT_FOUND` if the object is absent. */
  async get(name: string, options: GetOptions = {}): Promise<Stored<T>> {
    return (await this.#call<Stored<T>>({ name }, options, {})).body;
  }

  /** The object, or `undefined` if it is absent. A type that is not served is still an error. */
  async find(name: string, options: GetOptions = {}): Promise<Stored<T> | undefined> {
    try {
      return await this.get(name, options);
    } catch (error) {
      if (isMissingObject(error)) return undefined;
      throw error;
    }
  }

  /** Every selected object, fetched in pages. */
  async list(options: ListOptions = {}): Promise<ObjectList<T>> {
    const pages: ObjectList<T>[] = [];
    for await (const page of this.pages(options)) pages.push(page);
    return { items: pages.flatMap((page) => page.items), resourceVersion: pages[0]?.resourceVersion ?? '' };
  }

  /** A list, page by page. The next page is fetched while the consumer works on this one. */
  async *pages(options: ListOptions = {}): AsyncGenerator<ObjectList<T>> {
    const scope = childOf(options.signal);
    const scoped = { ...options, signal: scope.signal };
    try {
      for (let coming = this.#page(scoped, undefined); ;) {
        const { next, ...page } = await coming;
        if (next) {
          coming = ahead(this.#page(scoped, next));
          // The request would otherwise not leave until the consumer had done its work.
          await setImmediate();
        }
        yield page;
        if (!next) return;
      }
    } finally {
      scope.abort();
    }
  }

  /** Rejects with `ALREADY_EXISTS` if the name is taken. With a `subresource`, posts to that of the named object. */
  async create(object: T, options: WriteOptions = {}): Promise<Stored<T>> {
    const target = { ...object.metadata, collection: !options.subresource };
    return (await this.#write(target, options, { method: 'POST', body: object })).body;
  }

  /** Rejects with `CONFLICT` if the object has changed since its `resourceVersion`. */
  async replace(object: T, options: WriteOptions = {}): Promise<Stored<T>> {
    return (await this.#write(object.metadata, options, { method: 'PUT', body: object })).body;
  }

  /** A patch that names a `metadata.resourceVersion` applies only to that version. */
  async patch(name: string, patch: object, options: PatchOptions = {}): Promise<Stored<T>> {
    const headers = { 'content-type': PATCH_TYPES[options.type ?? 'merge'] };
    return (await this.#write({ name }, options, { method: 'PATCH', headers, body: patch })).body;
  }

  /** Server-side apply. A `CONFLICT`'s `causes` name each contested field and its owner. */
  async apply(object: T, options: ServerSideApplyOptions = {}): Promise<{ object: Stored<T>; created: boolean }> {
    const headers = { 'content-type': 'application/apply-patch+yaml' };
    const request = { method: 'PATCH', headers, body: object, query: { force: options.force } };
    const { status, body } = await this.#write(object.metadata, options, request);
    return { object: body, created: status === 201 };
  }

  /** Asks for deletion, which finalizers may delay. Rejects with `NOT_FOUND` if the object is absent. */
  async delete(name: string, options: DeleteOptions = {}): Promise<void> {
    const { preconditions, propagationPolicy, gracePeriodSeconds, dryRun } = options;
    const body = { preconditions, propagationPolicy, gracePeriodSeconds, dryRun: dryRun ? ['All'] : undefined };
    await this.#call({ name }, options, { method: 'DELETE', body });
  }

  /** Makes one watch request, which ends after two thirds of `silenceTimeout`. {@link listWatch} goes on watching. */
  async *watch(options: WatchOptions): AsyncGenerator<WatchEvent<T>> {
    const { resourceVersion, signal, onWarning, silenceTimeout = DEFAULT_SILENCE_TIMEOUT } = options;
    // A quiet watch has no heartbeat. The only proof that the connection works is that the server ends it on time.
    const { duration = silenceTimeout / 1.5 } = options;
    const timeoutSeconds = Math.min(Math.max(1, Math.floor(duration / 1000)), 3600);
    const query = { ...selectors(options), watch: true, allowWatchBookmarks: true, resourceVersion, timeoutSeconds };
    const path = this.#path(await this.mapping(options), this.namespace);
    let accepted = false;
    for await (const lines of this.#context.http.lines({ path, query, signal, onWarning, silenceTimeout })) {
      if (!accepted) yield { type: 'watching', resourceVersion };
      accepted = true;
      for (const line of lines) yield toEvent(parseAnswer<WireEvent<Stored<T>>>(line));
    }
  }

  /**
   * Lists, then watches for as long as it is iterated, through disconnections and expired positions. Failures arrive
   * as `interrupted` and are retried, even `FORBIDDEN` and `NOT_FOUND`; only a malformed request, an abort or a closed
   * client throws. Nothing is buffered: a slow consumer slows the connection.
   */
  listWatch(options: ListWatchOptions = {}): AsyncGenerator<ListWatchEvent<T>> {
    return listWatch(this, options, this.#context.http.closed);
  }

  /** The `resourceVersion` that a list would have now. */
  async currentVersion(options: ListOptions = {}): Promise<string> {
    const cheapest = { ...options, labelSelector: undefined, at: undefined, pageSize: 1 };
    return (await this.#page(cheapest, undefined)).resourceVersion;
  }

  async #page(list: ListOptions, from: string | undefined): Promise<ObjectList<T> & { next?: string }> {
    const mapping = await this.mapping(list);
    // A continuation token carries the version itself.
    const start = list.at && !from ? { resourceVersion: list.at, resourceVersionMatch: 'Exact' } : { continue: from };
    const query = { ...selectors(list), limit: list.pageSize ?? 500, ...start };
    const request = { path: this.#path(mapping, this.namespace), query, silenceTimeout: list.silenceTimeout };
    const { metadata, items } = (await this.#send<WireList<Stored<T>>>(mapping, list, request)).body;
    if (!metadata || items === undefined) {
      throw new AnnalsError('UNAVAILABLE', `The answer to a list of ${mapping.resource} is not a list.`);
    }
    // Built-in kinds leave these out of a list's items, though a watch has them.
    const [kind, apiVersion] = [mapping.kind, apiVersionOf(mapping)];
    return {
      items: (items ?? []).map((item: object) => ({ kind, apiVersion, ...item }) as Stored<T>),
      resourceVersion: metadata.resourceVersion ?? '',
      remaining: metadata.remainingItemCount,
      next: metadata.continue,
    };
  }

  #write(target: Target, write: WriteOptions, request: Call): Promise<{ status: number; body: Stored<T> }> {
    const { fieldManager = this.#context.fieldManager, fieldValidation, dryRun } = write;
    const query = { ...request.query, fieldManager, fieldValidation, dryRun: dryRun ? 'All' : undefined };
    return this.#call(target, write, { ...request, query });
  }

  async #call<R>(target: Target, call: GetOptions, request: Call): Promise<{ status: number; body: R }> {
    const mapping = await this.mapping(call);
    let path = this.#path(mapping, this.namespace ?? (target.namespace || this.#context.namespace));
    if (!target.collection) path += pathSegment('name', target.name);
    if (call.subresource) path += pathSegment('subresource', call.subresource);
    return this.#send<R>(mapping, call, { ...request, path });
  }

  async #send<R>(mapping: RestMapping, call: CallOptions, request: HttpRequest): Promise<{ status: number; body: R }> {
    const { signal, timeout, onWarning } = call;
    try {
      return await this.#context.http.request<R>({ ...request, signal, timeout, onWarning });
    } catch (error) {
      if (!(error instanceof KubeApiError) || error.statusCode !== 404 || isMissingObject(error)) throw error;
      this.#context.mapper.reset();
      throw new UnknownResourceError(`${mapping.kind} at ${request.path}`);
    }
  }

  #path(mapping: RestMapping, namespace: string | undefined): string {
    const scope = mapping.namespaced && namespace ? `/namespaces${pathSegment('namespace', namespace)}` : '';
    return `${apiRoot(mapping)}${scope}/${mapping.resource}`;
  }
}

type Call = Omit<HttpRequest, 'path'>;

interface Target {
  name?: string;
  namespace?: string;
  collection?: boolean;
}

function selectors({ labelSelector, fieldSelector }: Selectors): Record<string, string | undefined> {
  return { labelSelector: formatSelector(labelSelector), fieldSelector };
}

function toEvent<T extends KubeObjectBase>(event: WireEvent<Stored<T>>): WatchEvent<T> {
  if (event.type === 'ERROR') throw new KubeApiError(event.object);
  const { type, object } = event;
  const resourceVersion = object?.metadata?.resourceVersion;
  if (!resourceVersion) throw new AnnalsError('UNAVAILABLE', 'The watch delivered something that is not an event.');
  return type === 'BOOKMARK' ? { type: 'bookmark', resourceVersion } : { type: CHANGES[type], object, resourceVersion };
}

/** Reads and writes objects of any type, as plain wire JSON. */
export class DynamicClient {
  readonly #context: ClientSetContext;

  /** @internal */
  constructor(context: ClientSetContext) {
    this.#context = context;
  }

  /** The context's namespace, or `default`. */
  get defaultNamespace(): string {
    return this.#context.namespace;
  }

  /** Aborts when the client set is closed. */
  get closed(): AbortSignal {
    return this.#context.http.closed;
  }

  /** A client for one type, optionally in one namespace. The type is looked up when it is first used. */
  resource<T extends KubeObjectBase = KubeObject>(type: ResourceType, namespace?: string): ResourceClient<T> {
    return new ResourceClient(this.#context, type, namespace);
  }

  /** A client for the type and namespace of `object`. */
  resourceOf<T extends KubeObjectBase>({ apiVersion, kind, metadata }: T): ResourceClient<T> {
    return this.resource({ apiVersion, kind }, metadata.namespace);
  }
}
