import { isChange } from 'annals';
import { startEtcd } from 'annals/testing';
import { Registry as Metrics } from 'prom-client';
import { expect, test, vi } from 'vitest';
import { collect } from '../support/registry.ts';
import { connectTo } from './care.ts';
import { noise } from './journal/support.ts';

const MiB = 2 ** 20;
const quotaBytes = 32 * MiB;

function listener() {
  return { debug: () => {}, info: vi.fn(), warn: vi.fn(), error: vi.fn() };
}

/** Writes `total` bytes over a few records, from several callers at once, and gives the revisions. */
async function churn(registry, total: number, size: number, callers: number) {
  const revs: number[] = [];
  let left = total / size;
  const work = async (_, caller) => {
    while (left-- > 0) revs.push((await registry.put(`test/${caller}`, noise(size))).rev);
  };
  await Promise.all(Array.from({ length: callers }, work));
  return revs;
}

test.for([
  { size: 4000, callers: 64 },
  { size: 300_000, callers: 2 },
])('steady writes of $size bytes never fill an etcd that does not compact itself', async ({ size, callers }) => {
  await using etcd = await startEtcd({ quotaBytes });
  const [logger, metrics] = [listener(), new Metrics()];
  await using registry = await connectTo(etcd, { keeper: undefined, logger, metrics });
  const revs = await churn(registry, 2 * quotaBytes, size, callers);

  const { etcd: server, journal } = await registry.status();
  expect(server).toMatchObject({ alarms: [], compaction: 'keeper' });
  expect(journal.oldest.rev).toBeGreaterThan(0);
  expect(Math.abs(Date.now() - journal.span * 1000 - Date.parse(journal.oldest.time!))).toBeLessThan(10_000);
  expect(journal.retention.maxBytes).toBe(quotaBytes / 8);
  expect(logger.info).toHaveBeenCalledWith(
    expect.objectContaining({ span: expect.any(String) }),
    expect.stringContaining('Retention'),
  );
  expect(await metrics.metrics()).toMatch(/^annals_history_span_seconds{prefix="\/annals"} \d+$/m);

  await registry.close();
  await using reader = await connectTo(etcd);
  const [gap, ...events] = await collect(reader.history('test'));
  expect(events.filter(isChange).map(({ rev }) => rev)).toEqual(
    revs.filter((rev) => rev > gap.rev).sort((a, b) => a - b),
  );
  expect(await reader.verify()).toMatchObject({ ok: true });
});

test('nor do short-lived writers', async () => {
  await using etcd = await startEtcd({ quotaBytes: 8 * MiB });
  for (let count = 0; count < 100; count++) {
    await using registry = await connectTo(etcd, { keeper: undefined });
    await registry.put('test/a', noise(100_000));
  }
  expect(await etcd.etcdctl('alarm', 'list')).toBe('');
});

test("an etcd that holds another program's keys is not compacted, and status and the log say why", async () => {
  await using etcd = await startEtcd({ quotaBytes });
  const { header } = JSON.parse(await etcd.etcdctl('put', '/elsewhere/key', '1', '-w', 'json'));
  const logger = listener();
  await using registry = await connectTo(etcd, { keeper: true, logger });
  const gauge = registry.engine.gauge;
  while ((await gauge.usage())!.used < 0.62 * quotaBytes) await churn(registry, 200_000, 20_000, 1);

  const reason = expect.stringContaining('"/elsewhere/key"');
  await expect
    .poll(() => logger.warn.mock.calls)
    .toContainEqual([expect.objectContaining({ reason }), expect.any(String)]);
  expect((await registry.status()).warnings).toContainEqual(reason);
  expect(await etcd.etcdctl('get', '/elsewhere/key', `--rev=${header.revision}`)).toContain('1');
});

test('a write that a full etcd refused stays refused when etcd restarts after compact', async () => {
  await using etcd = await startEtcd();
  await using registry = await connectTo(etcd, { keeper: false });
  await registry.put('test/kept', 1);
  await registry.journal.flush();
  await etcd.etcdctl('put', 'other', 'value');
  await registry.engine.etcd.call('Maintenance', 'alarm', { action: 'Activate', memberID: '1', alarm: 'Nospace' });
  // etcd 3.4 replays its log from the last change to a key, and by then it has forgotten the alarm.
  await etcd.etcdctl('del', 'other');
  await expect(registry.put('test/refused', 1)).rejects.toMatchObject({ code: 'NO_SPACE' });
  expect(await registry.compact()).toMatchObject({ alarmCleared: true });
  await etcd.members[0].kill();
  await etcd.members[0].start();
  expect(await registry.get('test/refused')).toBeUndefined();
});
