import { collectDefaultMetrics, Gauge, Registry as MetricsRegistry } from 'prom-client';
import { serveProbes } from '../../gateway/index.ts';
import type { ConnectionStatus, Registry } from '../../store/index.ts';
import type { Address } from '../commands/serve.ts';
import type { Invocation } from '../invocation.ts';
import { note } from '../terminal/output.ts';

/**
 * Connects to the registry, and serves the mirror's health and metrics until the command ends. Ready means that etcd
 * answers: a standby mirror has to count as ready, or a rolling update would wait for it for ever.
 */
export async function connectWithProbes(
  cli: Invocation,
  address: Address,
  metrics = new MetricsRegistry(),
): Promise<Registry> {
  const registry = await cli.connect({ metrics });
  await registry.internals.publishHealth();
  const stale = new Gauge({
    name: 'annals_mirror_stale_since_seconds',
    help: 'For each mirrored collection that is stale, the Unix time at which it turned so.',
    labelNames: ['collection'],
    registers: [metrics],
  });
  collectDefaultMetrics({ register: metrics });

  let state: ConnectionStatus['state'] | undefined;
  const subscription = registry.status$.subscribe((status) => {
    state = status.state;
    stale.reset();
    for (const { collection, since } of status.stale) stale.set({ collection }, Date.parse(since) / 1000);
  });
  cli.defer(() => subscription.unsubscribe());
  const notReady = (): string | undefined => (state === 'live' ? undefined : 'etcd does not answer.');
  const server = await serveProbes({ ...address, metrics, notReady });
  cli.defer(() => server.close());
  note(`Serving /healthz, /readyz and /metrics at ${server.url}`);
  return registry;
}
