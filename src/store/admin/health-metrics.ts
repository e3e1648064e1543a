import type { Registry as MetricsRegistry } from 'prom-client';
import { abortable, childOf, onAbort, shareRuns } from '../../async/index.ts';
import { messageOf } from '../../errors/index.ts';
import { EtcdAdmin } from '../core/etcd/admin.ts';
import { consumerStatuses } from '../live/consume/status.ts';
import type { RecordParts } from '../records/parts.ts';
import { unnamedIn } from '../records/read/unnamed.ts';

type Needs = Pick<
  RecordParts,
  | 'settings'
  | 'etcd'
  | 'layout'
  | 'catalog'
  | 'clock'
  | 'gauge'
  | 'logger'
  | 'journalStore'
  | 'journal'
  | 'history'
  | 'transact'
  | 'notes'
>;

/** A scrape waits this long for etcd. Prometheus gives up after ten seconds by default. */
const SCRAPE_MS = 4000;
const UNNAMED_WINDOW_MS = 3_600_000;

const GAUGES = {
  history_span_seconds: 'How far back history reaches, in etcd and the archive.',
  history_max_age_seconds: 'How long retention is set to keep history.',
  history_oldest_revision: 'The revision up to which history has been dropped, or 0.',
  archive_bytes: "The size of the archive's files that are in use.",
  archive_files: 'The change files in the archive.',
  archive_backlog_changes: 'Sealed changes that are not in the archive yet.',
  archive_backlog_seconds: 'The age of the oldest sealed change that is not in the archive yet.',
  etcd_quota_bytes: 'The size at which etcd refuses writes.',
  etcd_file_bytes: "The size of etcd's file, which is what the quota limits.",
  etcd_used_bytes: "How much of etcd's file is in use.",
  etcd_alarms: "The alarms that etcd's members have raised, such as NOSPACE.",
  consumer_lag_events: 'The changes that wait for a consumer, counted up to 1,000.',
  consumer_lag_seconds: 'The age of the oldest change that waits for a consumer, or 0.',
  consumer_failing: '1 while a consumer fails, or cannot read history from its cursor.',
  unnamed_seconds: 'How much of the last hour has no user names, because nothing was receiving requests.',
  health_read: '1 if this part of the gauges could be read from etcd in time, and otherwise 0.',
} as const;

type Sample = [gauge: keyof typeof GAUGES, value: number, labels?: { consumer: string } | { part: string }];

/** Each part is read by itself, so that one which is slow or forbidden does not hide the others. */
const PARTS: Record<string, (parts: Needs, signal: AbortSignal) => Promise<Sample[]>> = {
  async history({ journal }, signal) {
    const { span, retention, oldest, archive } = await journal.status({ signal });
    const samples: Sample[] = [
      ['history_span_seconds', span],
      ['history_max_age_seconds', retention.maxAge],
      ['history_oldest_revision', oldest.rev],
    ];
    if (!archive) return samples;
    return [
      ...samples,
      ['archive_bytes', archive.bytes],
      ['archive_files', archive.files],
      ['archive_backlog_changes', archive.backlog.changes],
      ['archive_backlog_seconds', archive.backlog.seconds],
    ];
  },

  async etcd(parts, signal) {
    const usage = await parts.gauge.usage(signal);
    if (!usage) throw new Error('This etcd user may not ask how full etcd is.');
    return [
      ['etcd_quota_bytes', usage.quota],
      ['etcd_file_bytes', usage.file],
      ['etcd_used_bytes', usage.used],
      ['etcd_alarms', (await new EtcdAdmin(parts, signal).alarms()).length],
    ];
  },

  async consumers(parts, signal) {
    return (await consumerStatuses(parts, { signal })).flatMap(({ name: consumer, lag, failure }): Sample[] => {
      const failing: Sample = ['consumer_failing', Number(failure !== undefined), { consumer }];
      if (!lag) return [failing];
      return [
        failing,
        ['consumer_lag_events', lag.events, { consumer }],
        ['consumer_lag_seconds', lag.seconds, { consumer }],
      ];
    });
  },

  async names(parts, signal) {
    const stretches = await unnamedIn(parts, { since: new Date(parts.clock.now() - UNNAMED_WINDOW_MS), signal });
    if (!stretches) return [];
    const ms = stretches.reduce((sum, { from, to }) => sum + Date.parse(to) - Date.parse(from), 0);
    return [['unnamed_seconds', ms / 1000]];
  },
};

/** The connections that publish in each prom-client registry. A connection is listed once for each reason it has to. */
const publishers = new WeakMap<MetricsRegistry, Set<{ parts: Needs; signal: AbortSignal }>>();

/** Publishes the gauges of the whole registry until `signal` aborts. They are read from etcd at each scrape. */
export async function publishHealth(parts: Needs, metrics: MetricsRegistry, signal: AbortSignal): Promise<void> {
  const { Gauge } = await import('prom-client');
  if (!publishers.has(metrics)) publishers.set(metrics, new Set());
  const read = shareRuns(() => readAll(metrics));
  for (const [gauge, help] of Object.entries(GAUGES)) {
    const name = `annals_${gauge}`;
    if (metrics.getSingleMetric(name)) continue;
    const collect = async (): Promise<void> => {
      const all = await read();
      metric.reset();
      for (const { prefix, samples } of all) {
        for (const [of, value, labels] of samples) if (of === gauge) metric.set({ prefix, ...labels }, value);
      }
    };
    const metric = new Gauge({ name, help, labelNames: ['prefix', 'consumer', 'part'], registers: [metrics], collect });
  }
  const publisher = { parts, signal };
  publishers.get(metrics)!.add(publisher);
  onAbort(signal, () => publishers.get(metrics)!.delete(publisher));
}

function readAll(metrics: MetricsRegistry): Promise<{ prefix: string; samples: Sample[] }[]> {
  const byPrefix = new Map([...publishers.get(metrics)!].map((one) => [one.parts.layout.prefix, one]));
  return Promise.all(
    [...byPrefix].map(async ([prefix, { parts, signal }]) => {
      const samples = await Promise.all(Object.keys(PARTS).map((part) => readPart(parts, part, signal)));
      return { prefix, samples: samples.flat() };
    }),
  );
}

/** A part that cannot be read has no samples, since an old value or a zero would look like good health. */
async function readPart(parts: Needs, part: string, signal: AbortSignal): Promise<Sample[]> {
  const scope = childOf(signal, AbortSignal.timeout(SCRAPE_MS));
  try {
    return [...(await abortable(PARTS[part]!(parts, scope.signal), scope.signal)), ['health_read', 1, { part }]];
  } catch (error) {
    parts.logger.debug({ part, error: messageOf(error) }, 'Some gauges cannot be read');
    return [['health_read', 0, { part }]];
  } finally {
    scope.abort();
  }
}
