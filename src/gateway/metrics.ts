import { Counter, exponentialBuckets, Gauge, Histogram, type Registry } from 'prom-client';

function metric<M>(
  registry: Registry,
  Type: new (settings: never) => M,
  suffix: string,
  help: string,
  more: object = {},
): M {
  const name = `annals_gateway_${suffix}`;
  return (registry.getSingleMetric(name) as M) ?? new Type({ name, help, registers: [registry], ...more } as never);
}

export function liveGauge(registry: Registry): Gauge<'cluster'> {
  return metric(registry, Gauge, 'live', '1 while etcd answers and no mirror is stale.', { labelNames: ['cluster'] });
}

/** What a gateway counts. No label holds a record's path or a caller's name. */
export class Metrics {
  readonly registry: Registry;
  readonly requests: Counter<'method' | 'route' | 'status'>;
  readonly seconds: Histogram<'route'>;
  readonly streams: Gauge<'cluster'>;
  readonly live: Gauge<'cluster'>;
  readonly sent: Counter;
  readonly serialized: Counter;
  readonly stalled: Counter;

  /** Gateways that share a registry share their metrics. */
  constructor(registry: Registry) {
    this.registry = registry;
    this.requests = metric(registry, Counter, 'requests_total', 'Requests answered.', {
      labelNames: ['method', 'route', 'status'],
    });
    this.seconds = metric(registry, Histogram, 'request_seconds', 'Time until a response began.', {
      labelNames: ['route'],
      buckets: exponentialBuckets(0.001, 4, 8),
    });
    this.streams = metric(registry, Gauge, 'streams', 'Open watch streams.', { labelNames: ['cluster'] });
    this.live = liveGauge(registry);
    this.sent = metric(registry, Counter, 'events_sent_total', 'Events sent, counted once for each client.');
    this.serialized = metric(registry, Counter, 'events_serialized_total', 'Events turned into JSON.');
    this.stalled = metric(
      registry,
      Counter,
      'stalled_streams_total',
      'Streams ended because their client stopped reading.',
    );
  }
}
