import { type ConfigSource, loadRestConfig } from './config/load.ts';
import type { Impersonation, RestConfig } from './config/rest-config.ts';
import { CrdClient, type CrdClientOptions, CRDS } from './crd/client.ts';
import type { CustomResourceDefinition } from './crd/types.ts';
import { type ClientSetContext, DynamicClient, type ResourceClient } from './dynamic/client.ts';
import { DiscoveryMapper, type RestMapper } from './dynamic/rest-mapper.ts';
import { HttpClient } from './http/client.ts';
import { createLibraryClient, type LibraryApi } from './library-clients.ts';

/** Options of {@link createClientSet}. `qps`, `burst` and `timeout` fill in what `restConfig` leaves unset. */
export interface ClientSetOptions extends ConfigSource, Pick<RestConfig, 'qps' | 'burst' | 'timeout'> {
  /** Settings to use as they are, instead of a kubeconfig. They are copied. */
  restConfig?: RestConfig;
  /** Replaces any impersonation in the kubeconfig. */
  impersonate?: string | Impersonation;
  /** The name under which the server records this client's writes. Default `annals`. */
  fieldManager?: string;
  /** Receives the server's warnings, such as deprecations and unknown fields, and those of a login. */
  onWarning?: (warning: string) => void;
  /** Closes the client set when it aborts. */
  signal?: AbortSignal;
}

function impersonation(who: string | Impersonation): Impersonation {
  return typeof who === 'object' ? structuredClone(who) : { user: who };
}

/** Every client for one cluster and one user. They share connections, credentials and one rate limit. */
export class ClientSet implements Disposable {
  readonly #config: RestConfig;
  readonly #options: ClientSetOptions;
  readonly #context: ClientSetContext;
  readonly #dynamic: DynamicClient;

  /** @internal */
  constructor(config: RestConfig, options: ClientSetOptions, parent?: ClientSetContext) {
    const http = new HttpClient(config, options.onWarning, parent?.http);
    this.#config = config;
    this.#options = options;
    this.#context = {
      http,
      mapper: parent?.mapper ?? new DiscoveryMapper(http),
      namespace: config.namespace || 'default',
      fieldManager: options.fieldManager ?? 'annals',
    };
    this.#dynamic = new DynamicClient(this.#context);
  }

  /** For any path of the API server, such as `/version`. */
  httpClient(): HttpClient {
    return this.#context.http;
  }

  /** For objects of any type. */
  dynamic(): DynamicClient {
    return this.#dynamic;
  }

  /**
   * A typed client of `@kubernetes/client-node`, as in `await clients.kubernetes(CoreV1Api)`. It shares this set's
   * connections, limits and identity, but returns that library's models and throws its errors.
   */
  kubernetes<T extends object>(Api: LibraryApi<T>): Promise<T> {
    return createLibraryClient(Api, this.#context.http);
  }

  /** CustomResourceDefinitions as plain objects, with none of the checks of {@link crd}. */
  apiExtensionsV1(): ResourceClient<CustomResourceDefinition> {
    return this.#dynamic.resource(CRDS);
  }

  /** Installs, upgrades and removes CustomResourceDefinitions safely. */
  crd(options: CrdClientOptions = {}): CrdClient {
    return new CrdClient(this, options);
  }

  /** A copy of the settings, credentials included. */
  restConfig(): RestConfig {
    return structuredClone(this.#config);
  }

  /** Finds how kinds are served. */
  restMapper(): RestMapper {
    return this.#context.mapper;
  }

  /** Replaces the mapper, also for the clients already handed out. */
  setRESTMapper(mapper: RestMapper): void {
    this.#context.mapper = mapper;
  }

  /** A set that acts as someone else. It keeps this set's mapper and connections, and closes with it. */
  withImpersonation(who: string | Impersonation): ClientSet {
    return new ClientSet({ ...this.#config, impersonate: impersonation(who) }, this.#options, this.#context);
  }

  /** Ends every request, watch and wait with the code `CLOSED`, and drops the connections. */
  close(): void {
    this.#context.http.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

/** Reads the cluster's settings and returns its clients. Nothing is sent until one of them is used. */
export async function createClientSet(options: ClientSetOptions = {}): Promise<ClientSet> {
  const { restConfig, impersonate, signal } = options;
  const config = restConfig ? structuredClone(restConfig) : await loadRestConfig(options);
  signal?.throwIfAborted();
  config.qps ??= options.qps;
  config.burst ??= options.burst;
  config.timeout ??= options.timeout;
  if (impersonate !== undefined) config.impersonate = impersonation(impersonate);
  const clients = new ClientSet(config, options);
  signal?.addEventListener('abort', () => clients.close(), { once: true, signal: clients.httpClient().closed });
  return clients;
}
