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
  /** With neither these nor `authenticate`, only callers on this machine are served. */
  tokens?: readonly Token[];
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
