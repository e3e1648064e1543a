import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createGateway } from 'annals/gateway';
import { Registry as Metrics } from 'prom-client';
import { expect, onTestFinished } from 'vitest';
import { test } from '../support/registry.ts';

/** The gauges of one prefix, by their names without `annals_`, and with any other label in brackets. */
function gaugesIn(text: string, prefix: string): Record<string, number> {
  const samples = text.matchAll(new RegExp(`^annals_(\\w+){prefix="${prefix}"(?:,\\w+="(.*)")?} (\\S+)$`, 'gm'));
  return Object.fromEntries(
    [...samples].map(([, name, label, value]) => [label ? `${name}[${label}]` : name, +value!]),
  );
}

test('a gateway that only reads tells how the whole registry is doing', async ({ registry, open, prefix, etcd }) => {
  const metrics = new Metrics();
  const tokens = [
    { name: 'prometheus', token: 'the-token-of-prometheus', paths: [] },
    { name: 'team', token: 'the-token-of-one-team', paths: ['flag'] },
  ];
  const gateway = createGateway({ registry: await open({ metrics, readOnly: true }), metrics, tokens });
  onTestFinished(gateway.close);
  const scrape = async ({ token } = tokens[0]!) => {
    const headers = { authorization: `Bearer ${token}` };
    return (await gateway.fetch(new Request('http://localhost/metrics', { headers }))).text();
  };
  const gauges = async () => gaugesIn(await scrape(), prefix);

  const first = await registry.put('test/a', 1);
  await expect.poll(gauges).toMatchObject({ history_max_age_seconds: 7 * 86_400, history_oldest_revision: 0 });
  const plain = await gauges();
  expect(Object.keys(plain).filter((name) => /^(archive|consumer|unnamed)_/.test(name))).toEqual([]);
  expect(plain).toMatchObject({ etcd_quota_bytes: 2 * 2 ** 30, etcd_alarms: 0 });
  const [{ Status: status }] = JSON.parse(await etcd.etcdctl('endpoint', 'status', '-w', 'json'));
  expect(plain.etcd_file_bytes! / status.dbSize).toBeCloseTo(1, 0);
  expect(plain.etcd_used_bytes).toBeLessThanOrEqual(plain.etcd_file_bytes!);

  const directory = await mkdtemp(join(tmpdir(), 'annals-metrics-'));
  onTestFinished(() => rm(directory, { recursive: true }));
  await registry.put('test/a', 2);
  await registry.journal.setArchive(directory);
  await registry.journal.trim(first.rev);
  const consumer = await registry.consume('billing', 'test/b', () => Promise.reject(new Error('down')));
  await registry.put('test/b', 1);
  await registry.put('test/b', 2);
  await registry.journal.flush();
  await expect.poll(gauges).toMatchObject({ 'consumer_failing[billing]': 1, 'consumer_lag_events[billing]': 2 });
  await consumer.stop();
  const now = registry.internals.clock.now();
  await registry.internals.requests.markHeard({ from: now - 60_000, to: now }, {});

  // No receiver has been heard from since, so all of these ages grow.
  const ages = ['history_span_seconds', 'archive_backlog_seconds', 'consumer_lag_seconds[billing]', 'unnamed_seconds'];
  const young = async () => ((all) => ages.filter((name) => !(all[name]! >= 2 && all[name]! < 60)))(await gauges());
  await expect.poll(young, { interval: 500 }).toEqual([]);
  const { archive } = await registry.journal.status();
  expect(await gauges()).toMatchObject({
    history_max_age_seconds: 400 * 86_400,
    history_oldest_revision: first.rev,
    archive_bytes: archive!.bytes,
    archive_files: archive!.files,
    archive_backlog_changes: 2,
  });
  expect(await scrape(tokens[1])).not.toContain('billing');

  // Nothing that was true before may be told as if it still were.
  etcd.members[0]!.freeze();
  const unknown = await gauges().finally(() => etcd.members[0]!.thaw());
  expect(unknown).toMatchObject({ 'health_read[history]': 0, 'health_read[etcd]': 0, 'health_read[consumers]': 0 });
  expect(Object.keys(unknown).filter((name) => /^(history|archive|etcd|consumer|unnamed)_/.test(name))).toEqual([]);
  await expect.poll(gauges).toMatchObject({ 'health_read[history]': 1, archive_backlog_changes: 2 });
});

test('of the other connections only a keeper tells, and several prefixes share the gauges', async ({
  open,
  prefix,
}) => {
  const metrics = new Metrics();
  const prefixes = ['a', 'b', 'c'].map((name) => `${prefix}-${name}`);
  const [first] = await Promise.all(prefixes.map((one, at) => open({ prefix: one, metrics, keeper: at < 2 })));
  const telling = async () => {
    const text = await metrics.metrics();
    return prefixes.filter((one) => 'history_span_seconds' in gaugesIn(text, one));
  };
  await expect.poll(telling).toEqual(prefixes.slice(0, 2));
  await first!.close();
  expect(await telling()).toEqual([prefixes[1]]);
});
