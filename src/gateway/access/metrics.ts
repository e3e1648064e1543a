import { Registry as MetricsRegistry } from 'prom-client';
import type { Cluster } from '../cluster.ts';
import { liveGauge, type Metrics } from '../metrics.ts';
import type { Caller } from './callers.ts';

/** These would name the consumers, and the collections that a mirror in the same process finds stale. */
const NAMING = /^annals_(consumer|mirror)_/;

/**
 * The metrics that a caller may see. For a limited caller, the `live` gauge covers only its own paths. The others cover
 * all paths of all clusters, so beside that gauge only a token for all clusters gets any.
 */
export async function metricsFor(caller: Caller, all: readonly Cluster[], metrics: Metrics): Promise<MetricsRegistry> {
  const usable = all.filter(({ name }) => caller.mayUse(name));
  const granted = await Promise.all(usable.map(async (cluster) => ({ cluster, grant: await caller.grantIn(cluster) })));
  const seesAll = usable.length === all.length;
  if (seesAll && granted.every(({ grant }) => grant.metrics)) return metrics.registry;

  const own = granted.filter(({ grant }) => !caller.refusal || !grant.isEmpty || grant.metrics);
  if (own.length === 0 && caller.refusal) throw caller.refusal(usable[0]!.name);
  const registry = new MetricsRegistry();
  for (const { name } of seesAll && !caller.refusal ? metrics.registry.getMetricsAsArray() : []) {
    const metric = metrics.registry.getSingleMetric(name)!;
    if (metric !== metrics.live && !NAMING.test(name)) registry.registerMetric(metric);
  }
  const live = liveGauge(registry);
  for (const { cluster, grant } of own)
    live.set({ cluster: cluster.name }, Number(cluster.freshness(grant).state === 'live'));
  return registry;
}
