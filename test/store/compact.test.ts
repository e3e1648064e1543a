import { randomBytes } from 'node:crypto';
import { isChange } from 'annals';
import { startEtcd } from 'annals/testing';
import { describe, expect, vi } from 'vitest';
import { brief, collect, compact as compactEtcd, test } from '../support/registry.ts';
import { connectTo } from './care.ts';
import { HOUR, raw, withClock } from './journal/support.ts';

const MiB = 2 ** 20;
const quotaBytes = 8 * MiB;
const noise = (bytes) => randomBytes((bytes * 3) / 4).toString('base64');

/** Calls `write` until etcd is full, and gives what it returned. */
async function fill(write) {
  const written: any[] = [];
  try {
    while (written.length < 5000) written.push(await write(written.length));
  } catch (error: any) {
    if (error.code === 'NO_SPACE' || /space exceeded/.test(error.message)) return written;
    throw error;
  }
  throw new Error('etcd did not fill up');
}

/** Compacts as it fills, which leaves nothing that more compaction could free. */
async function fillWithJournal(etcd, registry, bytes, seals: boolean | string = false) {
  const written: any[] = [];
  const write = async (count) => {
    written.push(await registry.put(`test/${count % 2}`, noise(bytes)));
    // etcd counts only what it has committed, so it would overshoot by as much as the machine writes in 100 ms.
    await registry.engine.etcd.call('Maintenance', 'hash', {});
    if (seals === 'at the end' ? written.length === 18 : seals && count % 8 === 7) await registry.journal.flush();
  };
  for (let before = -1; before < written.length;) {
    before = written.length;
    await fill(write);
    await compactEtcd(etcd);
    await etcd.etcdctl('defrag');
    await etcd.etcdctl('alarm', 'disarm');
  }
  await fill(write);
  return written;
}

describe('status', () => {
  test('reports members, quota, journal, keeper, mirror and counts', async () => {
    await using etcd = await startEtcd({ quotaBytes: 1024 * MiB, autoCompaction: '5m' });
    await using registry = await connectTo(etcd, { keeper: true, actor: 'keeper-1' });
    await Promise.all(['test/a', 'test/b'].map((path) => registry.put(path, 1)));
    await registry.journal.flush();
    await expect.poll(async () => (await registry.status()).journal.keeper?.actor).toBe('keeper-1');
    const status = await registry.status();
    expect(status).toMatchObject({
      prefix: '/annals',
      etcd: {
        members: [{ endpoint: etcd.endpoints[0], leader: true, version: expect.stringMatching(/^3\./) }],
        alarms: [],
        quotaBytes: 1024 * MiB,
        compaction: 'automatic',
      },
      journal: { changes: 2, unsealed: 0 },
      collections: [{ collection: 'test', records: 2 }],
      warnings: [],
    });
    expect(status.etcd.dbBytes).toBeGreaterThan(0);
    expect(status.etcd.quotaUse).toBe(status.etcd.dbBytes! / (1024 * MiB));

    await registry.notes.set('mirror/state/pod', { state: 'synced', since: new Date().toISOString() });
    const { mirror, warnings } = await registry.status();
    expect(mirror).toMatchObject([{ collection: 'pod', state: 'stale' }]);
    expect(warnings).toEqual([expect.stringContaining('stale for pod')]);
  });

  test("shows a consumer's lag, and warns when it is stuck", async ({ registry }) => {
    await registry.consume('mailer', 'test', () => Promise.reject(new Error('no mail server')));
    await registry.put('test/a', 1);
    await registry.put('test/b', 1);
    await expect
      .poll(async () => (await registry.status()).warnings)
      .toContainEqual(expect.stringMatching(/mailer is stuck.*no mail server/));
    expect((await registry.status()).consumers).toMatchObject([{ name: 'mailer', lag: { events: 2 } }]);
  });

  test('warns while nothing compacts etcd, and again when that was long ago', async () => {
    await using etcd = await startEtcd();
    await using registry = await connectTo(etcd);
    await etcd.etcdctl('put', 'of-another-program', '1');
    await withClock(Date.now() - 48 * HOUR, () => registry.put('test/a', 1));
    await registry.journal.flush();
    await registry.put('test/a', 2);
    await registry.journal.maintain();
    expect((await registry.status()).warnings).toEqual([expect.stringContaining('Nothing seems to compact etcd')]);
    await compactEtcd(etcd, 3);
    expect((await registry.status()).etcd.compaction).toBe('none');
    await registry.compact();
    expect(await registry.status()).toMatchObject({ etcd: { compaction: 'seen' }, warnings: [] });
  });
});

describe('compact', () => {
  test('seals first, so that an outside edit that came and went stays in the history', async ({
    registry,
    etcd,
    prefix,
  }) => {
    const { rev } = await registry.put('test/a', 1);
    await etcd.etcdctl('put', `${prefix}/test/b`, '1');
    await etcd.etcdctl('del', `${prefix}/test/b`);
    expect(await registry.compact()).toMatchObject({ alarmCleared: false, warnings: [] });
    await expect(etcd.etcdctl('get', 'any', `--rev=${rev}`)).rejects.toThrow('compacted');
    expect(brief(await collect(registry.history('test')))).toEqual(['create test/a', 'create test/b', 'delete test/b']);
  });

  test('defragments every member, though given one endpoint, and names one that is down', async () => {
    await using etcd = await startEtcd({ members: 3 });
    await using registry = await connectTo({ endpoints: etcd.endpoints.slice(0, 1) });
    for (let count = 0; count < 20; count++) await registry.put('test/a', 'x'.repeat(100_000));
    const { defragmented, bytesBefore, bytesAfter } = await registry.compact();
    expect(defragmented.toSorted()).toEqual(etcd.members.map(({ name }) => name));
    expect(bytesAfter).toBeLessThan(bytesBefore / 4);

    await etcd.members[2].kill();
    await registry.put('test/a', 1);
    const down = expect.stringContaining(`member ${etcd.members[2].name} `);
    expect((await registry.status()).warnings).toContainEqual(down);
    expect((await registry.compact()).warnings).toEqual([down]);
  });

  test("frees an etcd that its own history has filled, and loses none of the journal's", async () => {
    await using etcd = await startEtcd({ quotaBytes });
    await using registry = await connectTo(etcd);
    const written = await fill((count) => registry.put('test/a', `${count}`.padEnd(100_000)));
    expect(await registry.status()).toMatchObject({
      etcd: { alarms: [{ alarm: 'NOSPACE' }] },
      warnings: expect.arrayContaining([expect.stringContaining('etcd is full')]),
    });
    const report = await registry.compact();
    expect(report.alarmCleared).toBe(true);
    expect(report).not.toHaveProperty('historyDroppedThrough');
    written.push(await registry.put('test/a', 'after'));
    const revs = (await collect(registry.history('test'))).map(({ rev }) => rev);
    // etcd applies the write that takes it past the quota, and then reports NOSPACE for it.
    expect(revs).toEqual(expect.arrayContaining(written.map(({ rev }) => rev)));
    expect(revs.length).toBeLessThanOrEqual(written.length + 1);
  });

  test.for([
    { part: 'segments', bytes: 60_000, seals: true },
    { part: 'outbox', bytes: 60_000, seals: false },
    { part: 'large values', bytes: 400_000, seals: false },
    { part: 'large values of one segment', bytes: 400_000, seals: 'at the end' },
  ])('frees an etcd that is full of the journal: $part', async ({ bytes, seals }) => {
    await using etcd = await startEtcd({ quotaBytes });
    await using registry = await connectTo(etcd);
    const old = await registry.put('test/old', noise(300_000));
    await registry.put('test/gone', 1);
    await registry.delete('test/gone');
    const written = await fillWithJournal(etcd, registry, bytes, seals);
    const state = (await registry.list('test')).items;
    // On a slow machine, etcd counts each transaction against its quota before the next one arrives.
    const client = registry.engine.etcd;
    const txn = client.txn.bind(client);
    vi.spyOn(client, 'txn').mockImplementation((...args) =>
      txn(...args).finally(() => client.call('Maintenance', 'hash', {})),
    );

    const report = await registry.compact({ keepHistory: false });
    const cut = report.historyDroppedThrough!;
    expect(report.warnings).toContainEqual(expect.stringContaining(`up to revision ${cut}`));
    expect(report.bytesAfter).toBeLessThan(quotaBytes * 0.8);
    expect((await registry.list('test')).items).toEqual(state);
    expect(await registry.get('test/old', { rev: cut })).toEqual(old);
    await expect(registry.get('test/old', { rev: cut - 1 })).rejects.toMatchObject({
      code: 'HISTORY_GONE',
      oldest: cut,
    });
    const kept = written.filter(({ rev }) => rev > cut);
    const history = (await collect(registry.history('test', { since: cut }))) as any[];
    expect(kept.length).toBeGreaterThan(written.length / 4);
    expect(history).toEqual(
      expect.arrayContaining(kept.map(({ rev, value }) => expect.objectContaining({ rev, value }))),
    );
    expect(history.filter(({ type, previous }) => type !== 'update' || !previous)).toEqual([]);
    await registry.put('test/0', noise(bytes));
    expect(await registry.verify()).toMatchObject({ ok: true });
  });

  test('drops nothing unless it is told to, or when the journal is not the cause', async () => {
    await using etcd = await startEtcd({ quotaBytes });
    await using registry = await connectTo(etcd);
    await using neighbour = await connectTo(etcd, { prefix: '/neighbour' });
    await neighbour.put('test/a', 1);
    await neighbour.put('test/a', 2);
    const written = await fillWithJournal(etcd, registry, 400_000);
    const saved = registry.export();
    await collect(saved);
    expect(saved.summary).toMatchObject({ changes: written.length, records: 2, warnings: [] });
    for (const attempt of [() => neighbour.compact({ keepHistory: false }), () => registry.compact()]) {
      const outcome = await attempt().catch(({ code, message }) => ({ warnings: [`${code} ${message}`] }));
      expect(outcome.warnings.at(-1)).toMatch(/--quota-backend-bytes/);
    }
    expect((await collect(neighbour.history('test'))).filter(isChange)).toHaveLength(2);
    expect((await collect(registry.history('test'))).filter(isChange)).toHaveLength(written.length);
  });

  const layouts = [
    { part: 'segments', bytes: 60_000, seals: true },
    { part: 'large values', bytes: 400_000, seals: 'at the end' },
    { part: 'outbox', bytes: 400_000, seals: false },
  ];
  test.for(layouts.flatMap((layout) => [1, 2, 3, 4].map((steps) => ({ ...layout, steps }))))(
    'killed after $steps steps of dropping $part, it finishes when it is run again',
    async ({ bytes, seals, steps }) => {
      await using etcd = await startEtcd({ quotaBytes });
      await using killed = await connectTo(etcd);
      await killed.put('test/old', noise(300_000));
      const written = await fillWithJournal(etcd, killed, bytes, seals);
      const { items } = await killed.list('test');
      let done = -1;
      const onProgress = ({ step }) => {
        if ((done >= 0 || step.startsWith('Dropping')) && ++done === steps) throw new Error('killed');
      };
      await expect(killed.compact({ keepHistory: false, onProgress })).rejects.toThrow('killed');

      await using registry = await connectTo(etcd);
      const { journal, warnings } = await registry.status();
      expect(journal.oldest.rev).toBeGreaterThan(written[0].rev);
      expect(warnings).toContainEqual(expect.stringContaining('cut short'));
      const { historyDroppedThrough: cut = 0 } = await registry.compact({ keepHistory: false });
      expect(await registry.verify()).toMatchObject({ ok: true });
      expect((await registry.list('test')).items).toEqual(items);
      const revs = (await collect(registry.history('test'))).filter(isChange).map(({ rev }) => rev);
      expect(revs).toEqual(expect.arrayContaining(written.map(({ rev }) => rev).filter((rev) => rev > cut)));
      if (seals === true) expect(revs.length).toBeGreaterThan(written.length / 4);
      await registry.put('test/0', noise(bytes));
    },
  );

  test('killed while it stores the base, it finishes too', async ({ registry }) => {
    await Promise.all(Array.from({ length: 200 }, (_, n) => registry.put(`test/${n}`, 'x'.repeat(200_000))));
    await registry.journal.flush();
    const segments = [...(await registry.engine.journalStore.view()).index.find({})];
    const { through: cut } = segments.at(-2)!;
    for (const { key } of await raw(registry).under('~/segment/')) {
      if (Number(/(\d{16})-/.exec(key.slice(registry.prefix.length))![1]) <= cut) await raw(registry).delete(key);
    }
    const { editor } = registry.engine;
    const edit = editor.edit.bind(editor);
    vi.spyOn(editor, 'edit').mockImplementationOnce(edit).mockRejectedValueOnce(new Error('killed'));
    await expect(registry.compact()).rejects.toThrow('killed');
    await expect(registry.verify()).rejects.toThrow('Run it again');

    expect(await registry.compact()).toMatchObject({ historyDroppedThrough: cut });
    expect(await registry.verify()).toMatchObject({ ok: true, checked: { records: 200 } });
  });
});
