import type { KubeObject, KubeResource } from '../objects.ts';
import { type Connection, ResourceClient } from './resource-client.ts';
import type { ResourceType } from './rest-mapper.ts';

/** Reads and writes objects of any type, as plain wire JSON. */
export class DynamicClient {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** The context's namespace, or `default`. */
  get defaultNamespace(): string {
    return this.#connection.namespace;
  }

  /** Aborts when the client set is closed. */
  get closed(): AbortSignal {
    return this.#connection.http.closed;
  }

  /** A client for one type, optionally in one namespace. The type is looked up when it is first used. */
  resource<T extends KubeResource = KubeObject>(type: ResourceType, namespace?: string): ResourceClient<T> {
    return new ResourceClient(this.#connection, type, namespace);
  }

  /** A client for the type and namespace of `object`. */
  resourceOf<T extends KubeResource>({ apiVersion, kind, metadata }: T): ResourceClient<T> {
    return this.resource({ apiVersion, kind }, metadata.namespace);
  }
}
