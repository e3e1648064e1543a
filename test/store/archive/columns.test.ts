import { expect } from 'vitest';
import { filesIn, foldersHolding, moveToArchive, rowsIn, shipFile, test, valuesIn } from './support.ts';

const PATH = 'pod/shop/web/web/web-1';
const AS_MIRROR = { origin: { owner: 'mirror', cause: 'mirror' } } as const;

function pod(resourceVersion: number, image: string, status: object) {
  const metadata = { name: 'web-1', namespace: 'shop', uid: 'u1', resourceVersion: String(resourceVersion) };
  return { apiVersion: 'v1', kind: 'Pod', metadata, spec: { containers: [{ name: 'main', image }] }, status };
}

test.for(['one file', 'a file each'])(
  'the plain columns describe changes that are shipped in %s',
  async (how, { registry, etcd, directory }) => {
    await registry.journal.setArchive(directory);
    const versions = [
      pod(1, 'web:1', { phase: 'Pending' }),
      pod(2, 'web:1', { phase: 'Running' }),
      pod(3, 'web:2', { phase: 'Running' }),
      pod(4, 'web:2', { phase: 'Failed' }),
    ];
    for (const version of versions) {
      await registry.put(PATH, version, AS_MIRROR);
      if (how === 'a file each') await shipFile(registry);
    }
    await registry.delete(PATH, AS_MIRROR);
    await shipFile(registry);

    const rows = (await Promise.all((await filesIn(directory, 'changes')).map(rowsIn))).flat();
    const named = { key: PATH, kind: 'Pod', namespace: 'shop', name: 'web-1', uid: 'u1', cause: 'mirror' };
    expect(rows).toMatchObject([
      { ...named, type: 'create', status_only: false },
      { ...named, type: 'update', status_only: true },
      { ...named, type: 'update', status_only: false },
      { ...named, type: 'update', status_only: true },
      { ...named, type: 'delete', status_only: false },
    ]);
    await moveToArchive(registry, etcd);
    expect(await valuesIn(registry, PATH)).toEqual([...versions, 'delete']);
    expect((await registry.verify()).problems).toEqual([]);
  },
);

test('a password that comes and goes in a status is in no file', async ({ registry, directory }) => {
  await registry.journal.setArchive(directory);
  for (const [version, message] of [
    'starting',
    'no route to postgres://app:hunter-1@db',
    'started',
    'ready',
  ].entries()) {
    await registry.put(PATH, pod(version, 'web:1', { message }), AS_MIRROR);
    await shipFile(registry);
  }
  expect(await foldersHolding(directory, 'postgres://app:')).toEqual(['changes']);
  expect(await foldersHolding(directory, 'hunter')).toEqual([]);
});
