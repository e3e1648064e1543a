import { generateKey } from 'annals';
import { expect } from 'vitest';
import { reconcile } from '../../../src/sync/index.ts';
import { collect } from '../../support/registry.ts';
import { configMap } from './fixtures.ts';
import { clients, test } from './world.ts';

const settings = (password: string, colour = 'red') => configMap('web', { DB_PASSWORD: password, colour });
const exported = async (registry) => (await collect(registry.export())).join('');

test('without a keyring, a credential is applied, never stored or reported, and kept by a rollback', async ({
  world,
}) => {
  const { send, back, api, registry } = world;
  const told: object[] = [];
  await send([settings('hunter-1')], { onProgress: (event) => told.push(event) });
  expect(told).toContainEqual({ type: 'warning', message: expect.stringContaining('applied but not stored') });
  const second = await send([settings('hunter-2', 'blue')]);
  expect(second.objects[0].changes).toContainEqual({
    field: 'data.DB_PASSWORD',
    before: '<withheld:1>',
    after: '<withheld:2>',
  });

  const undone = await back();
  expect(undone.objects[0].note).toMatch(/DB_PASSWORD are withheld, so they keep their live values/);
  expect((await api('cm').get('web')).data).toEqual({ DB_PASSWORD: 'hunter-2', colour: 'red' });
  const note = expect.stringContaining('not compared');
  expect(await reconcile(registry, clients)).toMatchObject({ ok: true, sets: [{ objects: [{ note }] }] });

  await api('cm').delete('web');
  const drift = await reconcile(registry, clients, { fix: true });
  expect(drift).toMatchObject({ ok: false, sets: [{ objects: [{ state: 'missing', error: { code: 'REFUSED' } }] }] });
  expect(await api('cm').find('web')).toBeUndefined();
  expect(JSON.stringify([told, second, undone, drift]) + (await exported(registry))).not.toContain('hunter');
});

test('a release that changes only a withheld credential is one to return from', async ({ world: { send, back } }) => {
  for (const object of [settings('hunter-1', 'green'), settings('hunter-1'), settings('hunter-2')])
    await send([object]);
  expect(await back()).toMatchObject({ rollbackTo: 2 });
});

test('with a keyring, rollback and restore bring a credential back, still encrypted', async ({ world }) => {
  await using registry = await world.open({ keyring: generateKey() });
  await world.send([settings('hunter-1')], {}, registry);
  const { rev } = await registry.resolve();
  await world.send([settings('hunter-2')], {}, registry);
  await world.back({}, registry);
  expect((await world.api('cm').get('web')).data.DB_PASSWORD).toBe('hunter-1');

  await world.send([settings('hunter-3')], {}, registry);
  await registry.restore('manifest/object', { to: rev });
  expect((await registry.list('manifest/object')).items).toMatchObject([
    { value: { data: { DB_PASSWORD: 'hunter-1' } } },
  ]);
  expect(await exported(registry)).not.toContain('hunter');
});

test('a placeholder in the input never reaches the cluster', async ({ world: { send, api } }) => {
  expect(await send([settings('<withheld:1>')])).toMatchObject({
    ok: false,
    objects: [{ error: { code: 'REFUSED' } }],
  });
  await send([settings('hunter-1')]);
  await send([settings('<encrypted:0123456789ab>', 'blue')]);
  expect((await api('cm').get('web')).data).toEqual({ DB_PASSWORD: 'hunter-1', colour: 'blue' });
});

test('a set remembers the names that were added and exempted', async ({ world: { send, registry } }) => {
  const object = (n: number) => configMap('web', { DOOR_CODE: `hunter-${n}`, DEMO_PASSWORD: `public-${n}` });
  await send([object(1)], { credentials: { add: ['door_*'], exempt: ['DEMO_PASSWORD'] } });
  await send([object(2)]);
  expect(await exported(registry)).not.toContain('hunter');
  expect(await exported(registry)).toContain('public-2');
});

test("the server's refusal does not repeat a credential", async ({ world: { send } }) => {
  const result = await send([configMap('web', {}, { labels: { password: 'hunter 2!' } })]);
  expect(result.objects[0].error?.message).toContain('Invalid value');
  expect(JSON.stringify(result)).not.toContain('hunter');
});

test('nor does its diff against the live object', async ({ world: { send } }) => {
  const pod = (value: string) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'web' },
    spec: {
      automountServiceAccountToken: false,
      containers: [{ name: 'web', image: 'web:1', env: [{ name: 'DB_PASSWORD', value }] }],
    },
  });
  await send([{ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } }], { set: 'account' });
  expect(await send([pod('hunter-1')])).toMatchObject({ ok: true });
  const result = await send([pod('hunter-2')]);
  expect(result.objects[0].error?.message).toContain('may not change');
  expect(JSON.stringify(result)).not.toContain('hunter');
});
