import { mkdtemp, rename, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { listReleases } from '../../../src/sync/index.ts';
import { moveToArchive } from '../../store/archive/support.ts';
import { collect } from '../../support/registry.ts';
import { configMap } from './fixtures.ts';
import { etcd, test } from './world.ts';

/** Makes releases whose history lies only in an archive, and gives functions that take the archive away and back. */
async function archiveReleases({ send, registry }, count: number) {
  const folder = await mkdtemp(join(tmpdir(), 'annals-archive-'));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  const [here, away] = [join(folder, 'archive'), join(folder, 'away')];
  for (let n = 1; n <= count; n++) await send([configMap('a', { n: `${n}` })]);
  await registry.journal.setArchive(here);
  await moveToArchive(registry, etcd);
  return { leave: () => rename(here, away), comeBack: () => rename(away, here) };
}

test('rollback reaches into the archive only for a release that has no saved copy', async ({ world }) => {
  const { leave, comeBack } = await archiveReleases(world, 13);
  await using registry = await world.open({ keeper: false });
  await leave();
  for (const [to, rollbackTo] of [
    [undefined, 12],
    [{ release: 6 }, 6],
  ]) {
    expect(await world.back({ to, dryRun: true }, registry)).toMatchObject({ rollbackTo, ok: true });
  }
  await expect(world.back({ to: { release: 2 } }, registry)).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });

  await comeBack();
  expect(await collect(listReleases(registry, 'app'))).toHaveLength(13);
  expect(await world.back({ to: { release: 2 } }, registry)).toMatchObject({ rollbackTo: 2, ok: true });
  expect((await world.api('cm').get('a')).data).toEqual({ n: '2' });
});

test('apply needs no archive, even when earlier releases have no saved copies', async ({ world }) => {
  const { leave, comeBack } = await archiveReleases(world, 3);
  const { saved } = world.registry.internals;
  for (const ref of await saved.list('')) await saved.drop(ref, {});
  await using registry = await world.open({ keeper: false });
  await leave();
  expect(await world.send([configMap('a', { n: '4' })], {}, registry)).toMatchObject({ release: 4, ok: true });

  // The next apply saves the copies that were out of reach.
  await comeBack();
  await world.send([configMap('a', { n: '5' })], {}, registry);
  await leave();
  await using fresh = await world.open({ keeper: false });
  expect(await world.back({ to: 1 }, fresh)).toMatchObject({ rollbackTo: 1, ok: true });
});
