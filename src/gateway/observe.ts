import type { MiddlewareHandler } from 'hono';
import { AnnalsError } from '../errors/index.ts';
import type { Logger } from '../store/index.ts';
import type { Environment } from './environment.ts';
import type { Metrics } from './metrics.ts';

const METHODS = new Set(['GET', 'HEAD', 'PUT', 'DELETE', 'OPTIONS']);
/** The status that nginx logs for a request whose client left before the answer. */
const CLIENT_LEFT = 499;

/** Counts and logs each request. Queries and headers, where a token could be, are left out. */
export function observe(metrics: Metrics, logger: Logger | undefined): MiddlewareHandler<Environment> {
  return async (context, next) => {
    const started = performance.now();
    await next();
    const ms = performance.now() - started;
    const { req, error } = context;
    const { route = 'other', caller, cluster } = context.var;
    const status = error && req.raw.signal.aborted ? CLIENT_LEFT : context.res.status;
    metrics.requests.inc({ method: METHODS.has(req.method) ? req.method : 'other', route, status });
    metrics.seconds.observe({ route }, ms / 1000);

    const facts = { method: req.method, path: req.path, status, ms: Math.round(ms), caller, cluster };
    // The message of a 4xx may quote the query, so only its code is logged.
    const code = error instanceof AnnalsError ? error.code : undefined;
    if (status >= 500 && error) logger?.error({ ...facts, code, error: code ? error.message : error.stack }, 'request');
    else logger?.[caller === undefined && !error ? 'debug' : 'info']({ ...facts, code }, 'request');
  };
}
