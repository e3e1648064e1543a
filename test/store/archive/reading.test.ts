import { randomBytes } from 'node:crypto';
import { generateKey, importRegistry, recoverRegistry, type Registry } from 'annals';
import { describe, expect } from 'vitest';
import { collect, type Etcd, record } from '../../support/registry.ts';
import { filesIn, moveToArchive, test } from './support.ts';

const keyring = [generateKey()];
const pod = (name: string, labels = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, namespace: 'shop', labels },
});

/** Writes every kind of change and value that the journal knows. */
async function writeEverything(registry: Registry, etcd: Etcd, round: number) {
  await registry.put(
    'test/plain',
    { round, big: 2n ** 63n + BigInt(round), text: '},"value":\u2028é😀' },
    { reason: 'a "reason"' },
  );
  await registry.put('test/null', null);
  await registry.put('test/large', randomBytes(200_000).toString('hex'));
  await registry.put('test/secret', `password ${round}`, { encrypt: true });
  await registry.put(`test/leased-${round}`, round, { ttl: 3600 });
  await registry.transaction((tx) => {
    for (const name of ['b', 'a', 'ü/..']) tx.put(`test/${name === 'ü/..' ? '~C3~BC' : name}`, [name, round]);
  });
  await registry.delete('test/a', { reason: 'no longer needed', actor: 'cleaner' });
  await etcd.etcdctl('put', `${registry.prefix}/test/outside`, round === 0 ? 'not JSON' : `{"bare":${round}}`);
  const [from, to] = [`pod/shop/s${round}/web/web-1`, `pod/shop/s${round + 1}/web/web-1`];
  if (round === 0) await registry.put(from, pod('web-1'));
  await registry.transaction((tx) => {
    tx.delete(from, { origin: { cause: 'move', movedTo: to } });
    tx.put(to, pod('web-1', { round: `${round}` }), { origin: { cause: 'move', movedFrom: from } });
  });
  await registry.transaction((tx) => tx.gap({ paths: ['test/b'], from: new Date().toISOString(), reason: 'a pause' }));
  await registry.journal.flush();
}

/** What every reader says of the history up to a revision. */
async function answers(registry: Registry, until: number, revs: number[], times: Date[]) {
  const history = await collect(registry.history('', { until }));
  const states = [];
  for (const rev of revs) states.push(await registry.list('', { rev }));
  const paged = [];
  for (let page = await registry.list('test', { rev: revs.at(-2), limit: 2 }); ;) {
    paged.push(page);
    if (!page.next) break;
    page = await registry.list('test', { after: page.next, limit: 2 });
  }
  const resumed = [];
  for (const { cursor } of history) {
    resumed.push(await collect(registry.history('', { after: cursor, until, limit: 2 })));
    resumed.push(await collect(registry.history('', { after: cursor, until, limit: 2, reverse: true })));
  }
  return {
    history,
    backwards: await collect(registry.history('', { until, reverse: true })),
    oneKey: await collect(registry.history('test/large', { until })),
    moved: await collect(registry.history('pod/shop/s1/web/web-1', { until })),
    movedBackwards: await collect(registry.history('pod/shop/s0/web/web-1', { until, reverse: true })),
    gets: await Promise.all(revs.map((rev) => registry.get('test/secret', { rev }))),
    byTime: await Promise.all(times.map((at) => registry.resolve({ at }))),
    diff: await registry.diff('', { from: revs[3]!, to: revs.at(-4)! }),
    states,
    paged,
    resumed,
  };
}

async function askable(registry: Registry) {
  const events = await collect(registry.history(''));
  const until = events.at(-1)!.rev;
  const revs = [...new Set(events.map(({ rev }) => rev))];
  const times = events.flatMap((event) => (event.type === 'gap' ? [] : new Date(event.time))).slice(0, -1);
  return { events, ask: (reader: Registry) => answers(reader, until, revs, times) };
}

describe('history that has left etcd', () => {
  test('gives every reader the same answers, however it is split and merged', async ({ open, etcd, directory }) => {
    const registry = await open({ keyring });
    await writeEverything(registry, etcd, 0);
    await registry.journal.setArchive(directory);
    await writeEverything(registry, etcd, 1);
    await writeEverything(registry, etcd, 2);
    const { events, ask } = await askable(registry);
    const expected = await ask(registry);
    expect(expected.moved.map(({ type }) => type).join()).toBe('create,delete,create,delete,create,delete,create');

    await moveToArchive(registry, etcd);
    expect(await registry.journal.status()).toMatchObject({ changes: 0, oldest: { rev: 0 }, archive: { files: 1 } });
    const reader = await open({ keyring, readOnly: true });
    expect(await ask(reader)).toEqual(expected);
    const watched = await record(reader.watch('', { rev: 0 }));
    await expect.poll(() => watched).toEqual(events);
    expect(await reader.verify()).toMatchObject({ ok: true, checked: { archiveFiles: 2 } });
    expect(await filesIn(directory, 'changes')).toHaveLength(1);
  });

  test('is joined to what etcd still holds', async ({ open, etcd, directory }) => {
    const [registry, twin] = [await open({ keyring }), await open({ keyring })];
    await writeEverything(registry, etcd, 0);
    const early = await collect(registry.history(''));
    await registry.journal.setArchive(directory);
    await moveToArchive(registry, etcd);
    await writeEverything(registry, etcd, 1);
    await registry.journal.archive();
    await writeEverything(registry, etcd, 2);
    const { events, ask } = await askable(registry);
    expect(events.slice(0, early.length)).toEqual(early);
    const joined = await ask(twin);
    await moveToArchive(registry, etcd);
    expect(await ask(twin)).toEqual(joined);
  });

  test('begins with a snapshot if some was dropped before the archive was set', async ({ open, etcd, directory }) => {
    const registry = await open({ keyring });
    await writeEverything(registry, etcd, 0);
    await registry.journal.trim((await registry.resolve()).rev);
    await writeEverything(registry, etcd, 1);
    const { rev } = (await registry.journal.status()).oldest;
    const read = async () => [
      await collect(registry.history('')),
      await registry.list('', { rev }),
      await registry.list('', { rev: rev + 9 }),
    ];
    const expected = await read();
    await registry.journal.setArchive(directory);
    await moveToArchive(registry, etcd);
    expect(await read()).toEqual(expected);
    await expect(registry.list('', { rev: rev - 1 })).rejects.toMatchObject({ code: 'HISTORY_GONE', oldest: rev });
  });

  test('is exported, and recovered', async ({ open, etcd, directory, prefix }) => {
    const registry = await open({ keyring });
    await writeEverything(registry, etcd, 0);
    await writeEverything(registry, etcd, 1);
    await registry.notes.set('mine', { a: 1 });
    const { ask } = await askable(registry);
    const expected = await ask(registry);
    const { items } = await registry.list('');
    await registry.journal.setArchive(directory);
    await moveToArchive(registry, etcd);

    const target = { endpoints: etcd.endpoints, keyring };
    await importRegistry(registry.export(), { ...target, prefix: `${prefix}-imported` });
    const report = await recoverRegistry(directory, { ...target, prefix: `${prefix}-recovered` });
    expect(report).toMatchObject({ records: items.length, warnings: [] });
    for (const copy of ['imported', 'recovered']) {
      const reader = await open({ keyring, prefix: `${prefix}-${copy}` });
      for (const [name, answer] of Object.entries(await ask(reader)))
        expect(answer, `${copy} ${name}`).toEqual(expected[name]);
      expect((await reader.list('')).items).toEqual(items);
      expect(await reader.notes.get('mine')).toEqual({ a: 1 });
      expect(await reader.verify()).toMatchObject({ ok: true });
    }
  });
});
