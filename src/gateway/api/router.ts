import { type Context, Hono } from 'hono';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { parsePath } from '../../keys/path.ts';
import type { Identify } from '../access/callers.ts';
import type { Grant, Pattern } from '../access/grant.ts';
import type { Cluster } from '../cluster.ts';
import { limitStall, whenClosed } from '../delivery.ts';
import type { Environment } from '../environment.ts';
import type { GatewayLimits } from '../options.ts';
import { busy, invalid, RequestError } from '../problem.ts';
import type { Streams } from '../stream/streams.ts';
import { activity } from './activity.ts';
import { diff } from './diff.ts';
import type { Operation } from './operation.ts';
import { history, list } from './pages.ts';
import { blaming, parseQuery } from './parameters.ts';
import { deleteRecord, getRecord, putRecord } from './records.ts';
import { status } from './status.ts';
import { watch } from './watch.ts';

/** The whole API. */
export const operations = [getRecord, putRecord, deleteRecord, list, history, diff, activity, watch, status];

interface Parts {
  clusters: readonly Cluster[];
  identify: Identify;
  limits: GatewayLimits;
  streams: Streams;
}

/** Finds who is calling, and notes it for the log. */
export async function callerOf(context: Context<Environment>, identify: Identify): Promise<Grant> {
  const { remoteAddress, localAddress, destroyed } = context.env.incoming?.socket ?? {};
  // A TCP connection that has been reset no longer tells its peer, and must not pass for a local one.
  const grant = await identify(context.req.raw, remoteAddress ?? (localAddress || destroyed ? 'unknown' : undefined));
  context.set('caller', grant.name);
  return grant;
}

/** The routes under `/v1` and `/clusters/NAME/v1`. No handler runs before its caller is known. */
export function apiRoutes({ clusters: all, identify, limits, streams }: Parts): Hono<Environment> {
  let underWay = 0;

  async function serve(context: Context<Environment>, candidates: Operation[]): Promise<Response> {
    const request = context.req.raw;
    const grant = await callerOf(context, identify);
    const clusters = all.filter(({ name }) => grant.allowsCluster(name));
    const cluster = chooseCluster(clusters, context.req.param('cluster'));
    context.set('cluster', cluster.name);
    const operation = chooseMethod(candidates, request.method);
    const query = parseQuery(operation.query, new URL(request.url).searchParams);
    const pattern = await blaming('path', (): Pattern => parsePath(context.req.param('path') ?? ''));
    if (operation.takes === 'nothing' && pattern.length > 0) throw invalid('path', 'This route takes none.');
    const call = { request, pattern, query, grant, cluster, clusters, limits, streams, connection: context.env };
    const culprit = (message: string): string => culpritIn(query, message);
    const handle = (): Promise<Response> => blaming(culprit, () => operation.handle(call));

    if (operation.streams) return handle();
    if (underWay >= limits.requests) throw busy(`The gateway has its limit of ${limits.requests} requests under way.`);
    underWay += 1;
    return handle().finally(() => {
      limitStall(context.env, limits.stallTimeout);
      whenClosed(context.env, () => (underWay -= 1));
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

/** The query's form was checked beforehand. What the store still refuses is a revision, a cursor's kind or the path. */
function culpritIn(query: Record<string, unknown>, message: string): string {
  const rev = Number(/^Revision (\d+)/.exec(message)?.[1]);
  const named = ['rev', 'from', 'to'].find((name) => query[name] === rev);
  return named ?? (query.after !== undefined && /\bcursor\b/.test(message) ? 'after' : 'path');
}

/** A cluster that the caller may not use looks like one that does not exist. */
function chooseCluster(clusters: readonly Cluster[], name: string | undefined): Cluster {
  const cluster = clusters.find((each) => name === undefined || each.name === name);
  if (cluster) return cluster;
  const known = clusters.map((each) => each.name).join(', ') || 'none';
  throw new RequestError('NOT_FOUND', `There is no such cluster. Those that you may use: ${known}.`, {
    field: 'cluster',
  });
}

function chooseMethod(candidates: Operation[], method: string): Operation {
  const operation = candidates.find((each) => each.method === (method === 'HEAD' ? 'GET' : method));
  if (operation) return operation;
  const allow = candidates.map((each) => each.method).join(', ');
  throw new RequestError('INVALID', `This route takes ${allow}.`, { status: 405, field: 'method', headers: { allow } });
}
