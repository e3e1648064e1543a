import { setFlagsFromString } from 'node:v8';
import { pino } from 'pino';
import { collectDefaultMetrics, Registry as MetricsRegistry } from 'prom-client';
import { onAbort, retry } from '../../async/index.ts';
import { AnnalsError, hasCode, messageOf } from '../../errors/index.ts';
import { parseTokens } from '../../gateway/access/tokens.ts';
import {
  type GatewayOptions,
  type Listening,
  type ListenOptions,
  serveGateway,
  type Token,
} from '../../gateway/index.ts';
import { checkExposure, serveWaiting } from '../../gateway/server.ts';
import type { Registry } from '../../store/index.ts';
import { readText } from '../../sync/manifests/text.ts';
import { parseDocuments } from '../../text/yaml/index.ts';
import type { Address } from '../commands/serve.ts';
import { type FleetFlags, readFleet } from '../fleet.ts';
import type { Invocation } from '../invocation.ts';
import { print } from '../terminal/output.ts';
import { tlsOf } from './tls-flags.ts';

const RECONNECT_DELAYS_MS = [500, 5000] as const;

interface Options extends FleetFlags {
  listen?: Address;
  tokens?: string;
  write?: boolean;
  secrets?: boolean;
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
  const settings: GatewayOptions & ListenOptions = {
    ...options.listen,
    ...(await accessOf(options)),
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

  const writes = (settings.tokens ?? [settings.anonymous]).some((caller) => caller?.access === 'write');
  const { keeper } = options;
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
    for (const { name, connection: own } of (await readFleet(options)) ?? [{ name: 'default', connection: {} }]) {
      const connection = { logger: logger.child({ cluster: name }), metrics, readOnly: !writes && !keeper, keeper };
      const connect = (): Promise<Registry> => cli.connect({ ...connection, ...own }).catch(waitForEtcd);
      clusters[name] = await retry(connect, { when: isOutage, delays: RECONNECT_DELAYS_MS, signal: cli.signal });
    }
  } finally {
    await waiting?.close();
  }
  collectDefaultMetrics({ register: metrics });
  const gateway = await serveGateway({ ...settings, clusters, port: waiting?.port ?? settings.port });
  cli.defer(() => gateway.close());
  print(
    `Serving ${gateway.url}/ (${writes ? 'writes allowed' : 'read-only'}${settings.tokens ? ', with tokens' : ''})`,
  );
  await new Promise<void>((resolve) => onAbort(cli.signal, resolve));
  logger.info({}, 'shutting down');
}

async function accessOf({
  tokens: file,
  write,
  secrets,
}: Options): Promise<Pick<GatewayOptions, 'tokens' | 'anonymous'>> {
  if (file !== undefined) {
    const { name, text } = await readText(file);
    return {
      tokens: tokensFrom(
        name,
        parseDocuments(text, name).flatMap(({ value }) => value),
      ),
    };
  }
  const permissions = { access: write ? 'write' : 'read', secrets } as const;
  const token = process.env.ANNALS_TOKEN?.trim();
  if (!token) return { anonymous: permissions };
  return { tokens: tokensFrom('ANNALS_TOKEN', [{ name: 'token', token, ...permissions }]) };
}

function tokensFrom(source: string, list: unknown): Token[] {
  try {
    return parseTokens(list);
  } catch (cause) {
    throw new AnnalsError('INVALID', `${source}: ${messageOf(cause)}`, { cause });
  }
}
