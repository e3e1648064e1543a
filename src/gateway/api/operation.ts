import type * as z from 'zod';
import { parsePath } from '../../keys/path.ts';
import type { Point } from '../../query/index.ts';
import type { Caller } from '../access/callers.ts';
import { unrecordedFor } from '../access/freshness.ts';
import type { Grant } from '../access/grant.ts';
import { hiddenParts } from '../access/hidden.ts';
import { Presenter, type ValueQuery } from '../access/presenter.ts';
import { intersect, type Pattern } from '../access/scope.ts';
import { type PermittedRead, permittedSelection, reaches } from '../access/selection.ts';
import type { CostlyRead } from '../answers.ts';
import type { Cluster } from '../cluster.ts';
import type { NodeBindings } from '../environment.ts';
import type { GatewayLimits } from '../options.ts';
import type { Queries } from '../queries.ts';
import type { Streams } from '../stream/streams.ts';
import { withField } from './parameters.ts';
import type { shapes } from './shapes.ts';

/** How old the revision may be that {@link checkReached} compares with. */
const RECENT_MS = 60_000;

/** A request whose caller is known and whose query is valid. */
export interface ApiCall<Query = unknown> {
  request: Request;
  /** The path that follows the route's name in the URL. */
  pattern: Pattern;
  query: Query;
  caller: Caller;
  /** What the caller may do in `cluster`. */
  grant: Grant;
  /** Looks up `grant` again, from the request's credentials. It fails if they are no longer accepted. */
  regrant: () => Promise<Grant>;
  cluster: Cluster;
  /** Every cluster that the caller may use. */
  clusters: readonly Cluster[];
  /**
   * The caller's grant in one of `clusters`. It may cover nothing. If that cluster cannot be asked for the caller's
   * rights, this fails with the reason.
   */
  grantIn: (cluster: Cluster) => Promise<Grant>;
  limits: GatewayLimits;
  streams: Streams;
  queries: Queries;
  connection: NodeBindings;
}

/** One method of one route. Both the router and the OpenAPI document are made from these. */
export interface Operation<Query extends z.ZodObject = z.ZodObject> {
  id: string;
  method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  /** The segment after `/v1/`. */
  route: string;
  /** What follows the route in the URL: one record's path, an optional path of any length, or nothing. */
  takes: 'key' | 'selection' | 'nothing';
  summary: string;
  query: Query;
  /** Request headers, each with its description. */
  headers?: Record<string, string>;
  returns: keyof typeof shapes;
  /** The response is an event stream, which does not count against `limits.requests`. */
  streams?: true;
  handle(call: ApiCall<z.output<Query>>): Promise<Response>;
}

/** Declares an operation, with its handler's query typed by its schema. */
export function operation<Query extends z.ZodObject>(declaration: Operation<Query>): Operation {
  return declaration as unknown as Operation;
}

/** The paths that a request selects. If the query has `path` parameters, an empty path in the URL is not everything. */
export function requestedPatterns({
  pattern,
  query,
}: Pick<ApiCall<{ path?: string[] }>, 'pattern' | 'query'>): Pattern[] {
  const { path: more = [] } = query;
  return [...(pattern.length > 0 || more.length === 0 ? [pattern] : []), ...more.map(parsePath)];
}

/** Narrows a request's selection to its caller's permissions. Streams pass `future`: see `permittedSelection`. */
export async function permittedRead(
  { pattern, query, grant, cluster }: ApiCall<{ path?: string[]; namespace?: string } & ValueQuery>,
  future = false,
): Promise<PermittedRead> {
  const { namespace } = query;
  const patterns = requestedPatterns({ pattern, query });
  const collections = await cluster.collections();
  const touches = (path: string): boolean =>
    patterns.some((each) => {
      const common = intersect(each, path.split('/'));
      return common !== undefined && collections.some((collection) => reaches(common, collection, namespace));
    });
  const selection = permittedSelection(grant, collections, { patterns, namespace }, future);
  const lacking: PermittedRead['lacking'] = (parts = [], from) =>
    unrecordedFor(grant, [...parts, ...hiddenParts(grant, touches, from)]);
  return { selection, presenter: new Presenter(grant, collections, query), touches, lacking };
}

/** Refuses a revision that lies in the future, and names the parameter that gave it. A time always passes. */
export async function checkReached(
  { cluster, request }: ApiCall,
  field: string,
  point: Point | undefined,
): Promise<void> {
  if (typeof point !== 'number' || point <= cluster.recentRev(RECENT_MS)) return;
  const { signal } = request;
  // This runs outside the queue of costly reads, so it must not look up a past revision. The store words the refusal.
  const now = await cluster.registry.resolve({ signal });
  if (point > now.rev) await withField(field, () => cluster.registry.resolve({ rev: point, signal }));
}

/** Queues a costly read. Requests that ask the same, and would be shown the same, share the work. */
export async function answer(
  kind: CostlyRead,
  call: Parameters<typeof permittedRead>[0],
  work: (read: PermittedRead, signal: AbortSignal) => Promise<Buffer<ArrayBuffer>>,
): Promise<Response> {
  const read = await permittedRead(call);
  const paths = read.selection.map((part) => (typeof part === 'string' ? part : part.path));
  const key = JSON.stringify([paths, call.query, read.presenter.identity]);
  return call.cluster.answers.respond(kind, key, call, (signal) => work(read, signal));
}
