import type { RequestListener } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { AnnalsError } from '../errors/index.ts';
import { checkHost, protectiveHeaders } from './access/browsers.ts';
import type { Environment } from './environment.ts';
import { parseBasePath } from './gateway.ts';
import type { GatewayOptions } from './options.ts';
import { pageRoutes } from './page.ts';
import { healthRoutes } from './probes.ts';
import { problemResponse } from './problem.ts';

const REASON = 'The gateway is waiting for etcd, which does not answer.';

/** Stands in for a gateway that has not reached etcd yet. It serves the probes and the page, and 503 for the rest. */
export function waitingListener(options: Pick<GatewayOptions, 'basePath' | 'hosts' | 'oidc'>): RequestListener {
  const basePath = parseBasePath(options.basePath);
  const probes = healthRoutes(() => REASON);
  const app = new Hono<Environment>().use(protectiveHeaders);
  for (const path of new Set(['/', basePath || '/'])) app.route(path, probes);
  app.use(checkHost(options)).route('/', pageRoutes(basePath));
  app.notFound(() => problemResponse(new AnnalsError('UNAVAILABLE', REASON)));
  app.onError(problemResponse);
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  return (request, response) => void listener(request, response);
}
