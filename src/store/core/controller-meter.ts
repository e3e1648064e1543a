import type * as Prometheus from 'prom-client';

const GAUGES = {
  active: '1 in the replica that does the work, and 0 in the others.',
  queue_depth: 'Objects that wait for a call.',
  failing_objects: 'Objects whose last call failed.',
  paused: '1 while a stale mirror or a silent etcd holds objects back.',
} as const;

/** Measures one controller. */
export interface ControllerMeter {
  reconciled(result: 'success' | 'failure', seconds: number): void;
  /** The active replica reports on its work, and `undefined` once it is no longer active. */
  report(work: { waiting: number; failing: number; paused?: string | undefined } | undefined): void;
}

export const silentControllerMeter: ControllerMeter = { reconciled: () => {}, report: () => {} };

/** A meter that publishes in `registry`, which several controllers may share. */
export function prometheusControllerMeter(
  { Counter, Gauge, Histogram, exponentialBuckets }: typeof Prometheus,
  registry: Prometheus.Registry,
  labels: { prefix: string; controller: string },
): ControllerMeter {
  const shared = { labelNames: Object.keys(labels), registers: [registry] };
  const metric = <M>(what: string, make: (name: string) => M): M => {
    const name = `annals_controller_${what}`;
    return (registry.getSingleMetric(name) as M | undefined) ?? make(name);
  };
  const labelNames = [...shared.labelNames, 'result'];
  const buckets = exponentialBuckets(0.001, 4, 9);
  const calls = metric('reconciles_total', (name) => new Counter({ ...shared, name, help: 'Calls made.', labelNames }));
  const times = metric('reconcile_seconds', (name) => new Histogram({ ...shared, name, help: 'Call times.', buckets }));
  const gauges = Object.entries(GAUGES).map(
    ([what, help]) => [what, metric(what, (name) => new Gauge({ ...shared, name, help }))] as const,
  );
  const meter: ControllerMeter = {
    reconciled(result, seconds) {
      calls.inc({ ...labels, result });
      times.observe(labels, seconds);
    },
    report(work) {
      const values: Record<keyof typeof GAUGES, number> = {
        active: work ? 1 : 0,
        queue_depth: work?.waiting ?? 0,
        failing_objects: work?.failing ?? 0,
        paused: work?.paused ? 1 : 0,
      };
      for (const [what, gauge] of gauges) gauge.set(labels, values[what as keyof typeof GAUGES]);
    },
  };
  for (const result of ['success', 'failure']) calls.inc({ ...labels, result }, 0);
  meter.report(undefined);
  return meter;
}
