import { setFlagsFromString } from 'node:v8';
import { pino } from 'pino';
import { collectDefaultMetrics, Registry as MetricsRegistry } from 'prom-client';
import { onAbort, retry } from '../../async/index.ts';
import { hasCode, messageOf } from '../../errors/index.ts';
import { type GatewayOptions, type Listening, type ListenOptions, serveGateway } from '../../gateway/index.ts';
import { checkExposure, serveWaiting } from '../../gateway/server.ts';
import type { Registry } from '../../store/index.ts';
import type { Address } from '../commands/serve.ts';
import { type FleetFlags, readFleet } from '../fleet.ts';
import type { Invocation } from '../invocation.ts';
import { print } from '../terminal/output.ts';
import { type AccessFlags, accessOf } from './serve-access.ts';
import { tlsOf } from './tls-flags.ts';

const RECONNECT_DELAYS_MS = [500, 5000] as const;

interface Options extends FleetFlags, AccessFlags {
  listen?: Address;
  keeper?: boolean;
  allowHost?: string[];
  allowOrigin?: string[];
  basePath?: string;
  tlsCert?: string;
  tlsKey?: string;
  maxBody: number;
  maxStreams: number;
  maxRequests: number;
  maxQueries: number;
  queryTimeout?: number;
}

export async function serve(cli: Invocation, options: Options): Promise<void> {
  // V8 would let the heap grow to four times what is in use. With 1,000 streams, that takes a quarter more memory.
  setFlagsFromString('--heap-growing-percent=100');
  const logger = pino(
    { level: process.env.ANNALS_DEBUG ? 'debug' : 'info', timestamp: pino.stdTimeFunctions.isoTime },
    process.stderr,
  );
  const metrics = new MetricsRegistry();
  const fleet = (await readFleet(options)) ?? [{ name: 'default', connection: {} }];
  const names = fleet.map(({ name }) => name);
  const access = await accessOf(cli, options, names, logger);
  const settings: GatewayOptions & ListenOptions = {
    ...options.listen,
    ...access.settings,
    tls: await tlsOf(options, logger),
    hosts: options.allowHost,
    origins: options.allowOrigin,
    basePath: options.basePath,
    limits: {
      bodyBytes: options.maxBody,
      streams: options.maxStreams,
      requests: options.maxRequests,
      queries: options.maxQueries,
      queryTimeout: options.queryTimeout,
    },
    logger,
    metrics,
  };
  checkExposure(settings);

  const readOnly = !access.needsWriting && !options.keeper;
  // Storing sessions is no reason to take on the journal's upkeep.
  const keeper = options.keeper ?? (access.allowsWrites ? undefined : false);
  const clusters: Record<string, Registry> = {};
  let waiting: Listening | undefined;
  const isOutage = (error: unknown): boolean => hasCode(error, 'UNAVAILABLE', 'TIMEOUT');
  async function waitForEtcd(error: unknown): Promise<never> {
    if (!isOutage(error)) throw error;
    waiting ??= await serveWaiting(settings);
    logger.warn({ url: waiting.url, error: messageOf(error) }, 'waiting for etcd');
    throw error;
  }
  try {
    for (const { name, connection: own } of fleet) {
      const connection = { logger: logger.child({ cluster: name }), metrics, readOnly, keeper };
      const connect = (): Promise<Registry> => cli.connect({ ...connection, ...own }).catch(waitForEtcd);
      clusters[name] = await retry(connect, { when: isOutage, delays: RECONNECT_DELAYS_MS, signal: cli.signal });
    }
  } finally {
    await waiting?.close();
  }
  collectDefaultMetrics({ register: metrics });
  const gateway = await serveGateway({ ...settings, clusters, port: waiting?.port ?? settings.port });
  cli.defer(() => gateway.close());
  print(`Serving ${gateway.url}/ (${access.summary})`);
  await new Promise<void>((resolve) => onAbort(cli.signal, resolve));
  logger.info({}, 'shutting down');
}
