import { Counter, Gauge, type Registry as MetricsRegistry } from 'prom-client';
import type { Replica } from '../../store/index.ts';

type Labels = Record<'prefix' | 'notifier', string>;

/** Publishes a notifier's tries at posting, and returns the function that counts one. */
export function publishTries(metrics: MetricsRegistry, labels: Labels): (result: string) => void {
  const tries = new Counter({
    name: 'annals_notify_posts_total',
    help: 'Tries at posting a message. One that failed is repeated, and one that was refused is not.',
    labelNames: [...Object.keys(labels), 'result'],
    registers: [metrics],
  });
  for (const result of ['sent', 'failed', 'refused']) tries.inc({ ...labels, result }, 0);
  return (result) => tries.inc({ ...labels, result });
}

export function publishActivity(metrics: MetricsRegistry, labels: Labels, replica: Replica): void {
  const active: Gauge = new Gauge({
    name: 'annals_notify_active',
    help: '1 in the replica that posts, and 0 in the others.',
    labelNames: Object.keys(labels),
    registers: [metrics],
    collect: () => active.set(labels, Number(replica.active)),
  });
}
