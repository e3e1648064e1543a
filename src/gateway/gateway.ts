import type { IncomingMessage, ServerResponse } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { compress } from 'hono/compress';
import { Registry as MetricsRegistry } from 'prom-client';
import { AnnalsError, checkWhole } from '../errors/index.ts';
import { Access, authenticates, recheckIntervalOf } from './access/access.ts';
import { errorFor } from './access/archive.ts';
import { checkHost, checkOrigin, protectiveHeaders } from './access/browsers.ts';
import { metricsFor } from './access/metrics.ts';
import { signInRoutes } from './access/oidc/routes.ts';
import { openApiDocument } from './api/openapi.ts';
import { json } from './api/responses.ts';
import { apiRoutes, callerOf, operations } from './api/router.ts';
import { Cluster, registriesOf } from './cluster.ts';
import type { Environment } from './environment.ts';
import { Metrics } from './metrics.ts';
import { observe } from './observe.ts';
import { type GatewayOptions, limitsOf } from './options.ts';
import { pageRoutes } from './page.ts';
import { healthRoutes, metricsResponse } from './probes.ts';
import { problemResponse, RequestError } from './problem.ts';
import { Queries } from './queries.ts';
import { Streams } from './stream/streams.ts';

const DEFAULT_HEARTBEAT_MS = 5000;

/** The HTTP surface, for a server of your own. Its functions need no `this`. */
export interface Gateway {
  /** For Hono's `app.mount('/annals', gateway.fetch)`, and other servers of web requests. */
  fetch: (request: Request, env?: object) => Promise<Response>;
  /** For `http.createServer(gateway.listener)`, and Express's `app.use('/annals', gateway.listener)`. */
  listener: (request: IncomingMessage, response: ServerResponse) => void;
  /** The `basePath` option with a slash at its start and none at its end, or empty. */
  readonly basePath: string;
  /** Ends every stream and fails `/readyz`. Call it before closing the server, which would wait for the streams. */
  close: () => void;
}

/** Creates a gateway. It keeps nothing of its own about its clients, so any replica can resume any client's cursor. */
export function createGateway(options: GatewayOptions): Gateway {
  const { logger, heartbeatInterval = DEFAULT_HEARTBEAT_MS, dashboard = true } = options;
  checkWhole('heartbeatInterval', heartbeatInterval, 1);
  const limits = limitsOf(options);
  const basePath = parseBasePath(options.basePath);
  const [hostCheck, originCheck] = [checkHost(options), checkOrigin(options.origins)];
  const metrics = new Metrics(options.metrics ?? new MetricsRegistry());
  const streams = new Streams({
    limits,
    heartbeatInterval,
    recheckInterval: recheckIntervalOf(options),
    metrics,
    logger,
  });
  const clusters = registriesOf(options).map(([name, registry]) => new Cluster(name, registry, metrics));
  const closing = new AbortController();
  function close(): void {
    closing.abort(new AnnalsError('CLOSED', 'The gateway is shutting down.'));
    streams.close();
    for (const cluster of clusters) cluster.close();
  }
  let access: Access;
  try {
    access = new Access(options, clusters, basePath, closing.signal);
  } catch (error) {
    close();
    throw error;
  }
  const queries = new Queries(limits, options);
  for (const { registry } of clusters) void queries.followPurges(registry, logger, closing.signal);
  let document: object | undefined;

  // One cluster's outage must not take the gateway away from the others.
  function notReady(): string | undefined {
    if (closing.signal.aborted) return 'The gateway is shutting down.';
    return clusters.some((cluster) => cluster.reachable) ? undefined : 'etcd does not answer.';
  }

  const routes = new Hono<Environment>();
  for (const path of ['/v1/*', '/clusters/*', '/auth/*', '/metrics', '/openapi.json']) routes.use(path, originCheck);
  routes.route('/', apiRoutes({ clusters, access, limits, streams, queries }));
  routes.route('/auth', signInRoutes(access.signIn));
  routes.get('/openapi.json', () => json((document ??= openApiDocument(operations, authenticates(options)))));
  routes.get('/metrics', async (context) => {
    const [caller] = await callerOf(context, access);
    return metricsResponse(await metricsFor(caller, clusters, metrics));
  });

  const app = new Hono<Environment>();
  app.use(observe(metrics, logger), protectiveHeaders);
  // Probes come before the host check and also answer at the root, since a supervisor knows neither setting.
  for (const path of new Set(['/', basePath || '/'])) app.route(path, healthRoutes(notReady));
  app.use(hostCheck, compress());
  app.route(basePath || '/', routes);
  if (dashboard !== false) app.route('/', pageRoutes(basePath, dashboard === true ? undefined : dashboard));
  app.notFound(() =>
    problemResponse(new RequestError('NOT_FOUND', 'There is no such route. See openapi.json.', { field: 'route' })),
  );
  app.onError((error, context) => problemResponse(errorFor(context.var.grant, error)));

  const fetch: Gateway['fetch'] = async (request, env = {}) => app.fetch(request, env);
  const listener = getRequestListener((request, env) => fetch(request, { ...env, direct: true }), {
    overrideGlobalObjects: false,
  });
  return {
    fetch,
    listener: (request, response) => void listener(request, response),
    basePath,
    close,
  };
}

/** A base path with a slash at its start and none at its end, or the empty text. */
export function parseBasePath(text = ''): string {
  const segments = text.split('/').filter(Boolean);
  if (segments.every((segment) => /^\w[\w.-]*$/.test(segment)))
    return segments.map((segment) => `/${segment}`).join('');
  throw new AnnalsError('INVALID', `${JSON.stringify(text)} is not a base path. Give one such as /ops/annals.`);
}
