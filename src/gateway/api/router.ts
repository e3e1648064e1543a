import { type Context, Hono } from 'hono';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { parsePath } from '../../keys/path.ts';
import type { Access } from '../access/access.ts';
import type { Caller } from '../access/callers.ts';
import type { Grant } from '../access/grant.ts';
import type { Pattern } from '../access/scope.ts';
import type { Cluster } from '../cluster.ts';
import { type Environment, limitStall, whenClosed } from '../environment.ts';
import type { GatewayLimits } from '../options.ts';
import { busy, invalid, RequestError } from '../problem.ts';
import type { Queries } from '../queries.ts';
import type { Streams } from '../stream/streams.ts';
import { getActivity } from './activity.ts';
import { getCoverage, getKinds, getStaleness } from './coverage.ts';
import { getDiff } from './diff.ts';
import type { Operation } from './operation.ts';
import { getHistory, listRecords } from './pages.ts';
import { parseQuery, withField } from './parameters.ts';
import { getPosition } from './position.ts';
import { deleteRecord, getRecord, putRecord } from './records.ts';
import { getMirror, getReport } from './report.ts';
import { runSql } from './sql.ts';
import { getStatus } from './status.ts';
import { watchRecords } from './watch.ts';
import { getTimeline, getWhy } from './why.ts';

/** The whole API. */
export const operations = [
  getRecord,
  putRecord,
  deleteRecord,
  listRecords,
  getHistory,
  getDiff,
  getActivity,
  getCoverage,
  getStaleness,
  getPosition,
  getWhy,
  getTimeline,
  runSql,
  watchRecords,
  getKinds,
  getMirror,
  getStatus,
  getReport,
];

interface Parts {
  clusters: readonly Cluster[];
  access: Access;
  limits: GatewayLimits;
  streams: Streams;
  queries: Queries;
}

/** Finds who is calling, and notes it for the log. The returned function asks the same again, later. */
export async function callerOf(
  context: Context<Environment>,
  access: Access,
): Promise<[caller: Caller, again: () => Promise<Caller>]> {
  const { remoteAddress, localAddress, destroyed } = context.env.incoming?.socket ?? {};
  // A TCP connection that has been reset has no remote address, and must not be mistaken for a local caller.
  const peer = remoteAddress ?? (localAddress || destroyed ? 'unknown' : undefined);
  const identify = access.identify.bind(access, context.req.raw, { peer, cluster: context.req.param('cluster') });
  const caller = await identify();
  context.set('caller', caller.name);
  return [caller, identify];
}

/** The routes under `/v1` and `/clusters/NAME/v1`. No handler runs before its caller is known. */
export function apiRoutes({ clusters: all, access, limits, streams, queries }: Parts): Hono<Environment> {
  let inFlight = 0;

  async function serve(context: Context<Environment>, candidates: Operation[]): Promise<Response> {
    const request = context.req.raw;
    const [caller, identifyAgain] = await callerOf(context, access);
    const clusters = all.filter(({ name }) => caller.mayUse(name));
    const { cluster, grant } = await chooseCluster(caller, clusters, context.req.param('cluster'));
    context.set('cluster', cluster.name);
    context.set('grant', grant);
    const rights = {
      caller,
      grant,
      grantIn: caller.grantIn,
      regrant: async () => grantAgain(await identifyAgain(), cluster),
    };
    const operation = chooseMethod(candidates, request.method);
    const query = parseQuery(operation.query, new URL(request.url).searchParams);
    const pattern = await withField('path', (): Pattern => parsePath(context.req.param('path') ?? ''));
    if (operation.takes === 'nothing' && pattern.length > 0) throw invalid('path', 'This route takes none.');
    const call = {
      request,
      pattern,
      query,
      ...rights,
      cluster,
      clusters,
      limits,
      streams,
      queries,
      connection: context.env,
    };
    // The query has been checked, and handlers name any revision or cursor that is at fault. That leaves the path.
    const handle = (): Promise<Response> => withField('path', () => operation.handle(call));

    if (operation.streams) return handle();
    if (inFlight >= limits.requests) throw busy(`The gateway has its limit of ${limits.requests} requests under way.`);
    inFlight += 1;
    return handle().finally(() => {
      limitStall(context.env, limits.stallTimeout);
      whenClosed(context.env, () => (inFlight -= 1));
    });
  }

  const app = new Hono<Environment>();
  for (const route of new Set(operations.map((operation) => operation.route))) {
    const candidates = operations.filter((operation) => operation.route === route);
    const paths = ['/v1', '/clusters/:cluster/v1'].flatMap((base) =>
      ['', '/', '/:path{.+}'].map((rest) => `${base}/${route}${rest}`),
    );
    app.on('ALL', paths, (context) => {
      context.set('route', route);
      return serve(context, candidates).catch((error: unknown) => {
        // The reason of an aborted request may be a bare string, which Hono would let pass unlogged.
        throw error instanceof Error ? error : new AnnalsError('CLOSED', messageOf(error));
      });
    });
  }
  return app;
}

/**
 * Picks the named cluster, or else the first in which the caller has rights. A cluster that a token may not use is
 * reported as absent.
 */
async function chooseCluster(
  caller: Caller,
  clusters: readonly Cluster[],
  name: string | undefined,
): Promise<{ cluster: Cluster; grant: Grant }> {
  const candidates = clusters.filter((each) => name === undefined || each.name === name);
  for (const cluster of candidates) {
    const grant = await caller.grantIn(cluster);
    if (!grant.isEmpty || !caller.refusal) return { cluster, grant };
  }
  if (candidates[0]) throw caller.refusal!(candidates[0].name);
  const known = caller.refusal
    ? ''
    : ` Those that you may use: ${clusters.map((each) => each.name).join(', ') || 'none'}.`;
  throw new RequestError('NOT_FOUND', `There is no such cluster.${known}`, { field: 'cluster' });
}

function grantAgain(caller: Caller, cluster: Cluster): Promise<Grant> {
  if (caller.mayUse(cluster.name)) return caller.grantIn(cluster);
  throw new AnnalsError('FORBIDDEN', `${caller.name} may no longer use the cluster ${cluster.name}.`);
}

function chooseMethod(candidates: Operation[], method: string): Operation {
  const operation = candidates.find((each) => each.method === (method === 'HEAD' ? 'GET' : method));
  if (operation) return operation;
  const allow = candidates.map((each) => each.method).join(', ');
  throw new RequestError('INVALID', `This route takes ${allow}.`, { status: 405, field: 'method', headers: { allow } });
}
