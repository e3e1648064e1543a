import type { Counter, Gauge, Histogram, Registry } from 'prom-client';

const COUNTERS = {
  writes: 'Records written or deleted.',
  conflicts: 'Writes whose condition failed.',
  reads: 'Records read by get, list and scan.',
  events: 'Events delivered to watchers.',
  failovers: 'Connections to etcd given up after a fault.',
  sealed_changes: 'Changes that this process sealed into the journal.',
} as const;

/** Only the keeper reports these. */
const GAUGES = {
  history_span_seconds: 'How far back history reaches, in etcd and the archive.',
  archive_bytes: "The size of the archive's files that are in use.",
  archive_files: 'The change files in the archive.',
  archive_backlog_changes: 'Sealed changes that are not in the archive yet.',
  archive_backlog_seconds: 'The age of the oldest sealed change that is not in the archive yet.',
} as const;

/** Counts what the registry does. */
export interface Meter {
  count(what: keyof typeof COUNTERS, amount: number): void;
  commitTook(seconds: number): void;
  /** The keeper reports on the history, and `undefined` once it is no longer keeper. */
  report(gauges: Record<keyof typeof GAUGES, number | undefined> | undefined): void;
}

export const silentMeter: Meter = { count: () => {}, commitTook: () => {}, report: () => {} };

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
  const gauges = Object.entries(GAUGES).map(([what, help]): [keyof typeof GAUGES, Gauge] => {
    const facts = { name: `annals_${what}`, help: `${help} Only the keeper tells.`, ...shared };
    return [
      what as keyof typeof GAUGES,
      (registry.getSingleMetric(facts.name) as Gauge) ?? new prometheus.Gauge(facts),
    ];
  });
  return {
    report(values) {
      for (const [what, gauge] of gauges) {
        const value = values?.[what];
        if (value === undefined) gauge.remove({ prefix });
        else gauge.set({ prefix }, value);
      }
    },
    count: (what, amount) => counters.get(what)?.inc(amount),
    commitTook: (seconds) => commits.observe({ prefix }, seconds),
  };
}
