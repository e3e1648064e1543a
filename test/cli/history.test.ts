import { describe, expect } from 'vitest';
import { startProxy } from '../support/proxy.ts';
import { cellsOf, jsonLines, linesOf, mirrored, object, test } from './support.ts';

const web = (replicas: number, readyReplicas: number) => ({
  ...object('Deployment', 'web', { spec: { replicas }, status: { readyReplicas } }),
  metadata: { name: 'web', resourceVersion: `${replicas}${readyReplicas}` },
});

describe.concurrent('history', () => {
  test('shows a namespace on one page, with status folded away', async ({ place: { annals, registry } }) => {
    const path = 'deployment/shop/web/web';
    await registry.put(path, web(1, 1), mirrored('helm'));
    await registry.put(path, web(3, 1), mirrored('kubectl-edit'));
    await registry.put(path, web(3, 2), mirrored('kube-controller-manager'));
    await registry.put(path, web(3, 3), mirrored('kube-controller-manager'));
    await registry.put('config/shop/a', object('ConfigMap', 'a'), { reason: 'trial' });
    await registry.put('config/shop-2/a', object('ConfigMap', 'a'));
    await registry.delete(path, mirrored());

    const { stdout, stderr } = await annals('history -n shop --since 20m', { env: { TZ: 'Asia/Tokyo' } });
    expect(cellsOf(stdout)[0]![0]).toBe('TIME (UTC+09:00)');
    expect(cellsOf(stdout).map((row) => row.slice(2))).toEqual([
      ['EVENT', 'KEY', 'BY', 'CHANGES'],
      ['create', path, 'helm', 'ready 1/1'],
      ['update', path, 'kubectl-edit', 'spec.replicas: 1 → 3'],
      ['update', path, 'kube-controller-manager', 'status Degraded → Available, ready 2/3 → 3/3'],
      ['create', 'config/shop/a', 'service', 'data 0 (trial)'],
      ['delete', path, '(unknown)'],
    ]);
    expect(stderr).toContain('1 status-only update folded away');
    expect((await annals('history deploy/web -n shop --all')).stdout).toContain('ready 1/3 → 2/3');
    expect(JSON.parse((await annals('history -n shop -o json')).stdout)).toHaveLength(6);
  });

  test('shows once that a pod is terminating', async ({ place: { annals, registry } }) => {
    for (const deletionTimestamp of [undefined, '2026-01-01T00:00:30Z', '2026-01-01T00:00:01Z']) {
      await registry.put('pod/shop/-/-/a', {
        metadata: { name: 'a', deletionTimestamp },
        status: { phase: 'Running' },
      });
    }
    const rows = cellsOf((await annals('history pod')).stdout).slice(2);
    expect(rows.map((row) => row.at(-1))).toEqual(['status Running → Terminating']);
  });

  test("keeps a change to the status field of a user's own value", async ({ place: { annals, registry } }) => {
    await registry.put('test/order', { status: 'paid' });
    await registry.put('test/order', { status: 'sent' });
    expect((await annals('history test/order')).stdout).toContain('status: "paid" → "sent"');
  });

  test('tells a mistyped name from a record that did not change', async ({ place: { annals, registry } }) => {
    const { rev } = await registry.put('test/order', 1);
    const said = async (line: string) => (await annals(line)).stderr;
    expect(await said(`history test/order --since ${rev}`)).toBe(`No changes since revision ${rev}.\n`);
    expect(await said('history test/odrer')).toBe('No changes. No record matches test/odrer now. Check the name.\n');
    expect(await said(`diff test/odrer --from 0 --to ${rev}`)).toContain('No record matched test/odrer then.');
    expect(await said('history test --by jo')).toContain('No changes by jo. --by matches only a whole name');
    expect(await said('list test --where size=1')).toBe('No records match test and the conditions.\n');
  });

  test("gives one outage's gaps one row", async ({ place: { annals, registry } }) => {
    const outage = { from: '2026-01-02T03:04:05.000Z', to: '2026-01-02T03:09:00.000Z', reason: 'away' };
    for (const path of ['pod', 'config']) await registry.transaction((tx) => tx.gap({ ...outage, paths: [path] }));
    await registry.transaction((tx) => tx.gap({ ...outage, from: '2026-01-02T03:08:00.000Z', paths: ['pod'] }));
    expect(cellsOf((await annals('history')).stdout).map((row) => row.at(-1))).toEqual([
      'CHANGES',
      expect.stringMatching(/^Changes to config, pod from 2026-01-02 03:04:05 to 2026-01-02 03:09:00 UTC/),
      expect.stringMatching(/^Changes to pod from 2026-01-02 03:08:00/),
    ]);
  });

  test('reads a span, in either direction', async ({ place: { annals, registry } }) => {
    const revs = [];
    for (const n of [1, 2, 3, 4]) revs.push((await registry.put('test/a', n)).rev);
    const values = async (args: string) =>
      jsonLines((await annals(`history -o jsonl ${args}`)).stdout).map((e) => e.value);
    expect(await values(`--since ${revs[0]} --until ${revs[2]}`)).toEqual([2, 3]);
    expect(await values('--reverse --limit 2')).toEqual([4, 3]);
    expect((await annals('history --since 1m --until 1h')).code).toBe(2);
    expect(await annals('history --since yesterday')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('not a point in time'),
    });
  });

  test('gives a cron job each change once, even past retention', async ({ place: { annals, registry, file } }) => {
    const next = async (...more: string[]) =>
      linesOf((await annals(['history', 'test', '-o', 'name', '--cursor-file', file('cursor'), ...more])).stdout);
    await registry.transaction((tx) => ['a', 'b'].forEach((name) => tx.put(`test/${name}`, 1)));
    expect(await next('--limit', '1')).toEqual(['test/a']);
    expect(await next()).toEqual(['test/b']);
    const { rev } = await registry.put('cluster/elsewhere', {});
    expect(await next()).toEqual([]);
    await registry.journal.trim(rev);
    await registry.put('test/c', 1);
    expect(await next()).toEqual(['test/c']);
  });

  test('exits 6 before the horizon', async ({ place: { annals, registry } }) => {
    const { rev } = await registry.put('test/a', 1);
    await registry.journal.trim((await registry.put('test/a', 2)).rev);
    for (const args of [`history --since ${rev}`, `get test/a --rev ${rev}`, `watch --rev ${rev}`]) {
      expect(await annals(args)).toMatchObject({ code: 6, stderr: expect.stringContaining('oldest') });
    }
    expect((await annals('history')).stdout).toMatch(/gap .* Earlier changes, up to .* are past retention/);
    expect((await annals('status')).stdout).toMatch(/Retention +7d or .*; only \w+ is kept now/);
    expect(JSON.parse((await annals('history -o json')).stdout)).toMatchObject([{ type: 'gap', trimmed: true }]);
  });
});

describe.concurrent('watch', () => {
  test('gives state, then changes, and resumes from a cursor', async ({ place: { start, registry } }) => {
    await registry.put('test/a', 1);
    await using first = await start('watch test --initial -o jsonl');
    await first.waitForLine('synced');
    await registry.put('test/b', 2);
    await first.waitForLine('test/b');
    const { code, stdout } = await first.stop();
    expect(code).toBe(0);
    const events = jsonLines(stdout);
    expect(events.map(({ type, key }) => key ?? type)).toEqual(['test/a', 'synced', 'test/b']);

    await registry.put('test/b', 3);
    await using second = await start(['watch', 'test', '--after', events.at(-1).cursor]);
    await second.waitForLine('2 → 3');
    expect(second.lines).toHaveLength(2);
  });

  test('ends quietly when its reader leaves', async ({ place: { start, registry } }) => {
    await using watch = await start('watch test');
    await watch.waitForLine('Watching');
    watch.process.stdout.destroy();
    await registry.put('test/a', 1);
    expect(await watch.exited).toMatchObject({ code: 0, stderr: 'Watching test. Ctrl-C stops.\n' });
  });

  test('says when it has lost etcd, and misses nothing', async ({ etcd, place: { start, registry } }) => {
    await registry.put('test/a', 1);
    const proxy = await startProxy(etcd.endpoints[0]!);
    try {
      await using patient = await start(`watch test -o name --endpoints ${proxy.endpoint}`);
      await using strict = await start(`watch test --require-fresh --endpoints ${proxy.endpoint}`);
      await Promise.all([patient.waitForLine('Watching'), strict.waitForLine('Watching')]);
      proxy.refuse();
      proxy.cut();
      await patient.waitForLine('warning: The watch is stale');
      expect((await strict.exited).code).toBe(5);
      await registry.put('test/b', 1);
      proxy.resume();
      await Promise.all([patient.waitForLine('live again'), patient.waitForLine('test/b')]);
    } finally {
      await proxy.close();
    }
  });
});

test.concurrent('purge removes past values and says what it cannot reach', async ({ place: { annals, registry } }) => {
  await registry.put('test/a', 'hunter2');
  await registry.put('test/a', 'clean');
  expect((await annals('purge test/a --reason leak')).stdout).toMatch(/^Purged 1 past value of test\/a[^]*backups/);
  const { stdout } = await annals('history test/a');
  expect(stdout).toContain('purged: leak');
  expect(stdout).not.toContain('hunter2');
  expect((await annals('purge test/typo')).stderr).toContain('check the path');
});

test.concurrent('retention is shown and stored', async ({ place: { annals, registry } }) => {
  expect(cellsOf((await annals('retention')).stdout)[1]).toEqual(['7d', '256 MiB']);
  await annals('retention --max-age 36h --max-bytes 1.5GiB');
  for (const age of ['0', '30']) expect((await annals(`retention --max-age ${age}`)).code).toBe(2);
  expect(await registry.journal.retention()).toEqual({ maxAge: 36 * 3600, maxBytes: 1.5 * 2 ** 30 });
});

test.concurrent('diff shows what changed in an object that also moved', async ({ place: { annals, registry } }) => {
  const scaled = (replicas: number) => ({ metadata: { name: 'web', uid: 'u1' }, spec: { replicas } });
  const { rev } = await registry.put('deployment/shop/web/web', scaled(1));
  await registry.delete('deployment/shop/web/web');
  await registry.put('deployment/shop/-/web', scaled(2));
  expect(linesOf((await annals(`diff --from ${rev}`)).stdout)).toEqual([
    '~ deployment/shop/-/web (moved from deployment/shop/web/web)',
    '    - spec.replicas: 1',
    '    + spec.replicas: 2',
  ]);
});
