import type { Counter, Histogram, Registry } from 'prom-client';
import { type ControllerMeter, prometheusControllerMeter, silentControllerMeter } from './controller-meter.ts';

const COUNTERS = {
  writes: 'Records written or deleted.',
  conflicts: 'Writes whose condition failed.',
  reads: 'Records read by get, list and scan.',
  events: 'Events delivered to watchers.',
  failovers: 'Connections to etcd given up after a fault.',
  sealed_changes: 'Changes that this process sealed into the journal.',
} as const;

/** Counts what the registry does. */
export interface Meter {
  count(what: keyof typeof COUNTERS, amount: number): void;
  commitTook(seconds: number): void;
  controller(name: string): ControllerMeter;
}

export const silentMeter: Meter = { count: () => {}, commitTook: () => {}, controller: () => silentControllerMeter };

/** A meter that publishes in `registry`, which several prefixes may share. */
export async function prometheusMeter(registry: Registry, prefix: string): Promise<Meter> {
  const prometheus = await import('prom-client');
  const shared = { labelNames: ['prefix'], registers: [registry] };
  const counters = new Map(
    Object.entries(COUNTERS).map(([what, help]) => {
      const name = `annals_${what}_total`;
      const counter = (registry.getSingleMetric(name) as Counter) ?? new prometheus.Counter({ name, help, ...shared });
      counter.inc({ prefix }, 0);
      return [what, counter.labels(prefix)];
    }),
  );
  const name = 'annals_commit_seconds';
  const buckets = prometheus.exponentialBuckets(0.001, 3, 9);
  const commits =
    (registry.getSingleMetric(name) as Histogram) ??
    new prometheus.Histogram({ name, help: 'Time that etcd took over a batch.', buckets, ...shared });
  return {
    count: (what, amount) => counters.get(what)?.inc(amount),
    commitTook: (seconds) => commits.observe({ prefix }, seconds),
    controller: (controller) => prometheusControllerMeter(prometheus, registry, { prefix, controller }),
  };
}
