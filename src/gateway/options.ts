import type { Registry as MetricsRegistry } from 'prom-client';
import { checkWhole } from '../errors/index.ts';
import type { SqlLimits } from '../sql/index.ts';
import type { Logger, Registry } from '../store/index.ts';

/** What a caller may do. */
export interface Permissions {
  /** Recorded as the actor of the caller's writes, and in the log. */
  name: string;
  /** Default `read`. */
  access?: 'read' | 'write';
  /** The paths under which the caller may see or change anything. `*` is any one segment. Default: all. */
  paths?: readonly string[];
  /** Only records in these namespaces, whatever their collection, as with `-n`. It narrows `paths`. Default: all. */
  namespaces?: readonly string[];
  /** Whether the caller may read and write secret values. Default false. */
  secrets?: boolean;
  /** The names of the clusters that the caller may use. Default: all. */
  clusters?: readonly string[];
  /** When these permissions end. Open streams end with them. */
  expires?: Date;
}

/** A bearer token, given as itself or as its SHA-256 in hex, and what it permits. */
export type Token = Permissions & ({ token: string; sha256?: undefined } | { sha256: string; token?: undefined });

/** What the members of a group may do. A person in several groups may do what any of their rules permits. */
export interface GroupRule extends Omit<Permissions, 'name'> {
  /** A group as the provider names it, or a service account's group. `system:authenticated` is everyone. */
  group: string;
  /** A label for whoever reads the list. Writes are recorded under each person's own name. */
  name?: string;
}

/** How people sign in at an OpenID Connect provider. */
export interface OidcOptions {
  /** The provider's URL. It must be https, unless the provider is on this machine. */
  issuer: string;
  clientId: string;
  clientSecret?: string | undefined;
  /** A client without a secret, for `annals login`. Default: `clientId`. */
  loginClientId?: string | undefined;
  /** Audiences of bearer JWTs to accept, beside the two clients. */
  audiences?: readonly string[] | undefined;
  /** Scopes to ask for, beside `openid`, `email`, `profile`, and `groups` and `offline_access` where they exist. */
  scopes?: readonly string[] | undefined;
  /** The claim with a person's name. Default `email`, or `sub` for a token without one. */
  usernameClaim?: string | undefined;
  /** The claim with a person's groups. Default `groups`. */
  groupsClaim?: string | undefined;
  /** What a cluster's RBAC has before a person's name. Default `oidc:`. */
  usernamePrefix?: string | undefined;
  /** What a cluster's RBAC has before a group's name. Default `oidc:`. */
  groupsPrefix?: string | undefined;
  /** The address at which people open the page. Default: that of each request, with `basePath`. */
  publicUrl?: string | undefined;
  /** Milliseconds that a sign-in lasts at most. Default 12 hours. */
  sessionLifetime?: number | undefined;
  /** Sends the requests to the provider, for example through a proxy. Default: the global `fetch`. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
}

/** A cluster's API server. A client set's `httpClient()` from `annals/k8s` is one. */
export interface ApiServer {
  /** Resolves with the parsed body of a successful answer, and rejects otherwise. `timeout` is in milliseconds. */
  request(request: {
    method?: string;
    path: string;
    query?: Record<string, string | number | undefined>;
    body?: unknown;
    signal: AbortSignal;
    timeout: number;
  }): Promise<{ body: unknown }>;
}

/** How the gateway asks Kubernetes about its callers. With these options it accepts service accounts' tokens. */
export interface KubernetesOptions {
  /** The API server of each served cluster, by name. The name of a lone `registry` is `default`. */
  apiServers: Readonly<Record<string, ApiServer>>;
  /** Whether people and service accounts may read what their cluster's RBAC lets them list. Default false. */
  authorize?: boolean | undefined;
  /** Whether RBAC can also permit writes to collections that are not mirrored. Default false. */
  write?: boolean | undefined;
}

/** Bounds on what a gateway accepts from its clients. */
export interface GatewayLimits {
  /** Bytes of a request's body; more gives 413. */
  bodyBytes: number;
  /** Open watch streams; another gives 429. */
  streams: number;
  /** Other API requests under way, or with their answer unread; another gives 429. */
  requests: number;
  /** Milliseconds that a client may leave data unread before it is disconnected. */
  stallTimeout: number;
  /** SQL queries under way, each in a process of its own; another gives 429. With 0, SQL is refused. */
  queries: number;
  /** Milliseconds that an SQL query may take. */
  queryTimeout: number;
}

/** The default {@link GatewayLimits}. */
export const defaultLimits: Readonly<GatewayLimits> = {
  bodyBytes: 3 * 2 ** 20,
  streams: 5000,
  requests: 500,
  stallTimeout: 60_000,
  queries: 2,
  queryTimeout: 60_000,
};

/** The limits that these options ask for, checked. */
export function limitsOf({ limits: given }: GatewayOptions): GatewayLimits {
  const limits = { ...defaultLimits };
  for (const name of Object.keys(limits) as (keyof GatewayLimits)[]) {
    limits[name] = given?.[name] ?? limits[name];
    checkWhole(`limits.${name}`, limits[name]);
  }
  return limits;
}

/** What `createGateway` takes. The gateway never closes the registries. */
export interface GatewayOptions {
  /** The registry to serve, as the cluster `default`. */
  registry?: Registry;
  /** Several registries by name, in place of `registry`. */
  clusters?: Readonly<Record<string, Registry>>;
  /**
   * Tokens, and rules for those who sign in. A function is called for each request: have it return a new array when
   * the list has changed. Without these, `oidc`, `kubernetes` or `authenticate`, only this machine is served.
   */
  tokens?: readonly (Token | GroupRule)[] | (() => readonly (Token | GroupRule)[]);
  /** Signs people in. Sessions are kept in a served registry, which must therefore not be read-only. */
  oidc?: OidcOptions | undefined;
  kubernetes?: KubernetesOptions | undefined;
  /**
   * Milliseconds after which a cluster is asked again about a caller, and a stream's permissions are checked again.
   * The provider is asked a third as often. Default 10,000.
   */
  recheckInterval?: number;
  /** Your own check, such as of a session cookie, for a request without a known token. Undefined gives 401. */
  authenticate?: (request: Request) => Permissions | undefined | Promise<Permissions | undefined>;
  /** What callers may do when there are no tokens. By default they read all but secret values. */
  anonymous?: Partial<Permissions>;
  /** Host names by which the gateway may be reached, beside `localhost` and IP addresses. `*` allows any. */
  hosts?: readonly string[];
  /** Other origins whose pages may call the API, such as `https://ops.example.com`. */
  origins?: readonly string[];
  /** The sub-path that requests arrive under, if the proxy or host in front of the gateway does not strip it. */
  basePath?: string;
  /** Whether to serve the page, or the folder to serve it from. Default true. */
  dashboard?: boolean | string;
  limits?: Partial<GatewayLimits>;
  /** Where SQL keeps its cache, and the other limits of each query. The defaults are those of `query` in `annals/sql`. */
  sql?: { cacheDirectory?: string; limits?: Partial<Omit<SqlLimits, 'timeout'>> };
  /** Milliseconds between a stream's heartbeats. Default 5,000. */
  heartbeatInterval?: number;
  /** Receives a line for each request. Tokens, queries and values are never logged. */
  logger?: Logger;
  /** The prom-client registry that `/metrics` shows. Pass the same to `connect`, to include the store's. */
  metrics?: MetricsRegistry;
}
