import { Hono } from 'hono';
import type { Registry as MetricsRegistry } from 'prom-client';
import { AnnalsError } from '../errors/index.ts';
import { problemResponse } from './problem.ts';

/** What a process tells its supervisor. */
export interface Probes {
  /** Why the process is not ready, or undefined if it is. Anyone who can connect may read this. */
  notReady: () => string | undefined | Promise<string | undefined>;
  metrics: MetricsRegistry;
}

/** `/healthz` and `/readyz`. */
export function healthRoutes(notReady: Probes['notReady']): Hono {
  return new Hono()
    .get('/healthz', (context) => context.text('ok\n'))
    .get('/readyz', async (context) => {
      const why = await notReady();
      return why === undefined ? context.text('ok\n') : problemResponse(new AnnalsError('UNAVAILABLE', why));
    });
}

/** The answer to `/metrics`. */
export async function metricsResponse(metrics: MetricsRegistry): Promise<Response> {
  return new Response(await metrics.metrics(), { headers: { 'content-type': metrics.contentType } });
}
