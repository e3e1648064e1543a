import { generateKey } from 'annals';
import { expect } from 'vitest';
import { startScript } from '../../support/cli.ts';
import { collect } from '../../support/registry.ts';
import { released } from '../../support/release.ts';
import { foldersHolding, manifestOf, moveToArchive, putEach, test, valuesIn } from './support.ts';

function pod(password: string, padding = '') {
  const containers = [{ name: 'main', env: [{ name: 'DB_PASSWORD', value: password }] }];
  const metadata = { name: 'web-1', namespace: 'shop', uid: 'u1', annotations: { padding } };
  return { apiVersion: 'v1', kind: 'Pod', metadata, spec: { containers } };
}

const passwordOf = (value: any) => value.spec.containers[0].env[0].value;

test.for([
  ['mirrored', 'withheld', { owner: 'mirror', cause: 'mirror' }],
  ['mirrored', 'encrypted', { owner: 'mirror', cause: 'mirror' }],
  ['applied', 'withheld', { cause: 'apply' }],
  ['applied', 'encrypted', { cause: 'apply' }],
] as const)(
  'credentials that were %s in the clear are %s as they are shipped',
  async ([, how, origin], { open, etcd, directory }) => {
    const keyring = how === 'encrypted' ? generateKey() : undefined;
    const registry = await open({ keyring });
    const path = 'pod/shop/web/web/web-1';
    // These are written as release 0.1.0 wrote them. The first is left only in the base, and so goes into a snapshot.
    const put = async (value: object) => (await registry.put(path, value, { origin })).rev;
    const oldest = await put(pod('hunter-1', 'x'.repeat(300_000)));
    await registry.journal.trim(oldest);
    await put(pod('hunter-1'));
    await put(pod('hunter-2', 'y'.repeat(300_000)));
    await put(pod('hunter-3'));
    await registry.delete(path, { origin });
    await registry.put('test/own', pod('chosen by the user'));
    await registry.journal.setArchive(directory);
    await moveToArchive(registry, etcd);

    expect((await manifestOf(registry)).snapshots).toMatchObject([{ rev: oldest, rows: 1 }]);
    expect(await foldersHolding(directory, 'hunter')).toEqual([]);
    expect(await foldersHolding(directory, 'DB_PASSWORD')).toEqual(['changes', 'snapshots']);
    const passwords = async (reader) =>
      [
        (await reader.get(path, { rev: oldest })).value,
        ...(await valuesIn(reader, path, { since: oldest })).slice(0, 3),
      ].map(passwordOf);
    const shown = await passwords(await open());
    for (const placeholder of shown) expect(placeholder).toContain(`<${how}:`);
    expect(shown.map((placeholder) => shown.indexOf(placeholder))).toEqual([0, 0, 2, 3]);
    if (keyring) expect(await passwords(registry)).toEqual(['hunter-1', 'hunter-1', 'hunter-2', 'hunter-3']);
    expect(await valuesIn(registry, 'test/own', { since: oldest })).toEqual([pod('chosen by the user')]);
    expect((await registry.verify()).problems).toEqual([]);
  },
);

test('a mirrored record that is too deep to search for credentials is archived without its value', async ({
  registry,
  etcd,
  directory,
  prefix,
}) => {
  const deep = `${'['.repeat(600)}"hunter"${']'.repeat(600)}`;
  const envelope = `{"annals":{"owner":"mirror"},"value":{"kind":"ConfigMap","metadata":{"name":"deep"},"spec":${deep}}}`;
  await registry.journal.setArchive(directory);
  await etcd.etcdctl('put', `${prefix}/resource/ConfigMap/shop/deep`, envelope);
  await moveToArchive(registry, etcd);
  expect(await foldersHolding(directory, 'hunter')).toEqual([]);
  expect(await collect(registry.history('resource'))).toMatchObject([
    { key: 'resource/ConfigMap/shop/deep', code: 'HISTORY_GONE' },
  ]);

  await etcd.etcdctl('put', `${prefix}/test/own`, deep);
  await moveToArchive(registry, etcd);
  expect(await valuesIn(registry, 'test')).toEqual([JSON.parse(deep)]);
});

test('release 0.1.0 fails cleanly once there is an archive, and trims nothing', async ({
  registry,
  etcd,
  directory,
  prefix,
  skip,
}) => {
  const old = await released(skip);
  const env = { ANNALS_ENDPOINTS: etcd.endpoints.join(), ANNALS_PREFIX: prefix };
  await registry.put('test/a', 1);
  await using running = startScript(new URL('scripts/keep.ts', import.meta.url), [`${old.directory}/src/index.ts`], {
    env,
  });
  await expect.poll(async () => (await registry.journal.status()).keeper).toBeDefined();

  await registry.journal.setArchive(directory);
  await registry.journal.setRetention({ maxBytes: 1 });
  await putEach(registry, 'test/a', [2, 3]);
  await running.waitForLine('Upgrade Annals');
  const refused = await old.run(['put', 'test/a', '4'], { env });
  expect(refused).toMatchObject({ stdout: '', stderr: expect.stringContaining('Upgrade Annals') });
  expect(refused.code).not.toBe(0);
  await running.stop();
  expect(await collect(registry.history('test'))).toMatchObject([{ value: 1 }, { value: 2 }, { value: 3 }]);
  expect((await registry.verify()).problems).toEqual([]);
});
