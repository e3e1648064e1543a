import { generateKey } from 'annals';
import { expect } from 'vitest';
import { listReleases, reconcile } from '../../../src/sync/index.ts';
import { noise, raw } from '../../store/journal/support.ts';
import { collect } from '../../support/registry.ts';
import { released } from '../../support/release.ts';
import { configMap, secret } from './fixtures.ts';
import { clients, cluster, etcd, test } from './world.ts';

const trimAll = async (registry) => registry.journal.trim(await registry.journal.flush());
const releasesOf = async (registry) => collect(listReleases(registry, 'app'));
const copies = async (registry) => (await registry.engine.saved.list('')).map(({ path }) => path.split('/').at(-1));

test("a set's last ten releases outlive retention, and no more do", async ({
  world: { send, back, api, registry },
}) => {
  for (let n = 1; n <= 12; n++) {
    await send([configMap('a', { n: `${n}` }), configMap('same'), ...(n === 4 ? [configMap('brief')] : [])], {
      reason: `no. ${n}`,
      prune: true,
    });
  }
  const listed = await releasesOf(registry);
  expect(listed).toHaveLength(12);
  await trimAll(registry);
  expect(await releasesOf(registry)).toEqual(listed.slice(0, 10));
  expect((await copies(registry)).filter((name) => name !== 'app').sort()).toEqual([
    ...Array(10).fill('a'),
    'brief',
    'same',
  ]);
  expect((await reconcile(registry, clients)).ok).toBe(true);
  await expect(back({ to: { release: 2 } })).rejects.toMatchObject({ code: 'HISTORY_GONE' });

  const fifth = listed.find(({ release }) => release === 5)!;
  for (const [to, rollbackTo] of [
    [undefined, 11],
    [{ release: 3 }, 3],
    [{ rev: fifth.rev - 1 }, 4],
    [{ at: new Date(fifth.time!) }, 5],
  ]) {
    expect(await back({ to, dryRun: true })).toMatchObject({ rollbackTo, ok: true });
  }
  await back({ to: { release: 4 } });
  expect((await api('cm').get('a')).data).toEqual({ n: '4' });
  expect(await api('cm').find('brief')).toBeDefined();
});

test('rollback needs no journal, also for a large manifest and a Secret', async ({ world }) => {
  await using registry = await world.open({ keyring: generateKey(), keeper: false });
  const text = noise(600_000);
  for (const [data, password] of [
    [{ text }, 'hunter-1'],
    [{}, 'hunter-2'],
  ] as const) {
    await world.send([configMap('large', data), secret({ password })], {}, registry);
  }
  await trimAll(registry);
  for (const { key } of await raw(registry).under('~/segment/')) await raw(registry).delete(key);
  expect(await world.back({}, registry)).toMatchObject({ rollbackTo: 1, ok: true });
  expect((await world.api('cm').get('large')).data).toEqual({ text });
  expect((await world.api('secret').get('db')).data).toEqual({ password: btoa('hunter-1') });
});

test('purge reaches the copies, and no earlier manifest is taken for a purged one', async ({ world }) => {
  const { send, back, registry } = world;
  for (const word of ['fine', 'regretted', 'mended']) await send([configMap('a', { word })]);
  await trimAll(registry);
  expect(await registry.purge('manifest', { where: 'data.word=regretted' })).toMatchObject({ purged: 1 });
  await expect(back({ to: { release: 2 } })).rejects.toMatchObject({ code: 'HISTORY_GONE' });
  expect(await back({ to: { release: 1 } })).toMatchObject({ ok: true });
});

test('the copies of a deleted set go with the next apply', async ({ world: { send, registry } }) => {
  await send([configMap('a')]);
  await registry.delete('manifest/set/app');
  await send([configMap('b')], { set: 'other' });
  expect((await copies(registry)).sort()).toEqual(['b', 'other', 'other']);
});

test('releases that 0.1.0 made are kept too, without their passwords', async ({ world, skip }) => {
  const { send, back, api, registry, namespace } = world;
  const old = await released(skip);
  const env = {
    ANNALS_ENDPOINTS: etcd.endpoints.join(),
    ANNALS_PREFIX: registry.prefix,
    KUBECONFIG: cluster.kubeconfig,
  };
  for (const n of ['1', '2']) {
    const input = JSON.stringify(configMap('a', { n, DB_PASSWORD: 'hunter-1' }));
    expect(await old.run(['apply', '-f', '-', '--set', 'app', '-n', namespace], { env, input })).toMatchObject({
      code: 0,
    });
  }
  await send([configMap('a', { n: '3', DB_PASSWORD: 'hunter-3' })]);
  await trimAll(registry);
  const { saved } = registry.engine;
  const refs = await saved.list('');
  expect(refs).not.toEqual([]);
  for (const ref of refs) expect((await saved.read(ref))!.bytes.toString()).not.toContain('hunter');
  expect(await back({ to: { release: 1 } })).toMatchObject({ ok: true });
  expect((await api('cm').get('a')).data).toEqual({ n: '1', DB_PASSWORD: 'hunter-3' });
  expect((await old.run(['verify'], { env })).code).toBe(0);
});
