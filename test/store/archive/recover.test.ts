import { mkdir } from 'node:fs/promises';
import { defineCollection, isChange, recoverRegistry, type Registry } from 'annals';
import { startEtcd } from 'annals/testing';
import { expect } from 'vitest';
import * as z from 'zod';
import { runScript } from '../../support/cli.ts';
import { collect } from '../../support/registry.ts';
import { connectTo } from '../care.ts';
import { raw } from '../journal/support.ts';
import { damage, failure, filesIn, moveToArchive, putEach, shipFile, test, valuesIn } from './support.ts';

const flags = defineCollection('flag', { segments: ['name'], schema: z.object({ on: z.boolean() }) });
const totals = defineCollection('total', { segments: ['name'], schema: z.number() });
const total = totals.key('all');
const POD = 'pod/shop/web/web/web-1';

/** Runs a consumer and a projection until both have come to the end, and gives what the consumer was handed. */
async function follow(registry: Registry, expectedTotal: number) {
  const seen: unknown[] = [];
  const consumer = await registry.consume('mailer', 'test', (event: any) => seen.push(event.value));
  const add = async (event, output) => {
    if (isChange(event)) output.put(total, ((await output.get(total))?.value ?? 0) + (event as any).value);
  };
  const projection = await registry.project('sum', 'test', add, { into: totals });
  await expect.poll(async () => (await registry.get(total))?.value).toBe(expectedTotal);
  await expect.poll(async () => (await registry.status()).consumers.map(({ lag }) => lag?.events)).toEqual([0, 0]);
  await Promise.all([consumer.stop(), projection.stop()]);
  return seen;
}

test('a registry is rebuilt in a new etcd, and goes on where it was', async ({ registry, directory }) => {
  await registry.journal.setArchive(directory);
  await registry.put(flags.key('cart'), { on: true });
  await registry.put('flag/session', { on: true }, { ttl: 3600 });
  await registry.put(POD, { metadata: { name: 'web-1' } }, { origin: { owner: 'mirror' } });
  await putEach(registry, 'test/a', [1, 2]);
  expect(await follow(registry, 3)).toEqual([1, 2]);
  await registry.put('test/a', 4);
  const [{ cursor }] = await collect(registry.history('test'));
  const { newest } = await registry.journal.archive();
  const [{ items }, collections] = [await registry.list(''), await registry.collections()];
  await registry.put('test/a', 1000);

  await using etcd = await startEtcd();
  expect(await recoverRegistry(directory, { endpoints: etcd.endpoints })).toMatchObject({
    ...newest,
    records: items.length,
    warnings: [],
  });
  await using recovered = await connectTo(etcd);
  expect((await recovered.list('')).items).toEqual(items);
  expect(await recovered.collections()).toEqual(collections);
  expect((await raw(recovered).get('flag/session')).lease).not.toBe('');
  await expect(recovered.put('flag/cart', { on: 'yes' })).rejects.toMatchObject({ code: 'INVALID' });
  await expect(recovered.put(POD, { metadata: { name: 'web-1' } })).rejects.toThrow(/mirror/);

  expect((await recovered.put('test/a', 8)).rev).toBeGreaterThan(newest.rev);
  expect(await follow(recovered, 15)).toEqual([4, 8]);
  await moveToArchive(recovered, etcd);
  expect(await valuesIn(recovered, 'test', { after: cursor })).toEqual([2, 4, 8]);
  expect((await recovered.verify()).problems).toEqual([]);

  // What the recovered registry has shipped, its snapshots included, can be recovered in turn.
  await recovered.journal.trim((await recovered.resolve()).rev);
  await recoverRegistry(directory, { endpoints: etcd.endpoints, prefix: '/again' });
  await using again = await connectTo(etcd, { prefix: '/again' });
  expect((await again.list('')).items).toEqual((await recovered.list('')).items);
});

test('a recovery that is killed shuts others out, and can be run again', async ({
  registry,
  open,
  etcd,
  directory,
  prefix,
}) => {
  await Promise.all(Array.from({ length: 400 }, (_, at) => registry.put(`test/${at}`, at)));
  await registry.journal.setArchive(directory);
  const target = { endpoints: etcd.endpoints, prefix: `${prefix}-copy` };
  const script = new URL('scripts/recover-and-die.ts', import.meta.url);
  expect(await runScript(script, [directory, etcd.endpoints[0], target.prefix])).toMatchObject({ signal: 'SIGKILL' });
  expect(await raw(registry).under(`${target.prefix}/test/`)).not.toEqual([]);
  await expect(open(target)).rejects.toMatchObject(failure('REFUSED', 'recovery from an archive'));

  await registry.delete('test/0');
  await registry.journal.archive();
  expect(await recoverRegistry(directory, target)).toMatchObject({ records: 399 });
  const copy = await open(target);
  expect((await copy.list('')).items).toEqual((await registry.list('')).items);
  expect((await copy.verify()).problems).toEqual([]);
});

test('a recovery that cannot work is refused, and writes nothing', async ({ registry, etcd, directory, prefix }) => {
  await registry.put('test/a', 1);
  const target = { endpoints: etcd.endpoints, prefix: `${prefix}-copy` };
  const refusal = (options = {}) => recoverRegistry(directory, { ...target, ...options }).catch((error) => error);
  expect(await refusal()).toMatchObject(failure('ARCHIVE_UNAVAILABLE', 'does not exist'));
  await mkdir(directory);
  expect(await refusal()).toMatchObject(failure('ARCHIVE_UNAVAILABLE', 'archive.json'));
  const { timeline } = await registry.journal.setArchive(directory);
  expect(await refusal({ timeline: 'other' })).toMatchObject(failure('NOT_FOUND', timeline));
  expect(await refusal({ readOnly: true })).toMatchObject({ code: 'FORBIDDEN' });
  expect(await refusal({ prefix })).toMatchObject(failure('REFUSED', 'not empty'));
  expect(await raw(registry).under(`${target.prefix}/`)).toEqual([]);
  expect(await valuesIn(registry)).toEqual([1]);
});

test('a recovery that meets a bad file advises no repair', async ({ registry, etcd, directory, prefix }) => {
  await registry.put('test/a', 1);
  const { timeline } = await registry.journal.setArchive(directory);
  await damage((await filesIn(`${directory}/timelines/${timeline}`, 'changes'))[0]!);
  await expect(
    recoverRegistry(directory, { endpoints: etcd.endpoints, prefix: `${prefix}-copy` }),
  ).rejects.toMatchObject(failure('CORRUPT', 'Put it back from a backup, and run the recovery again.'));
});

test('an earlier revision can be recovered past a bad file, and goes on in a new timeline', async ({
  registry,
  open,
  etcd,
  directory,
  prefix,
}) => {
  await registry.journal.setArchive(directory);
  const [, rev] = await putEach(registry, 'test/a', [1, 2, 3]);
  await shipFile(registry);
  await registry.put('test/a', 'damaged');
  await shipFile(registry);
  await damage((await filesIn(directory, 'changes')).at(-1)!);
  await etcd.etcdctl('del', '--prefix', `${prefix}/`);
  const target = { endpoints: etcd.endpoints, prefix };
  await expect(recoverRegistry(directory, target)).rejects.toMatchObject(failure('CORRUPT', '--rev'));
  await expect(recoverRegistry(directory, { ...target, rev: 1e9 })).rejects.toMatchObject({ code: 'INVALID' });
  const { timeline } = await recoverRegistry(directory, { ...target, rev });

  const recovered = await open();
  expect(await recovered.get('test/a')).toMatchObject({ value: 2, rev });
  await recovered.put('test/a', 4);
  await moveToArchive(recovered, etcd);
  expect(await valuesIn(recovered)).toEqual([1, 2, 4]);
  expect((await recovered.journal.status()).archive).toMatchObject({
    changes: 3,
    timeline: expect.not.stringContaining(timeline),
  });
  expect((await recovered.verify()).problems).toEqual([]);
});

test("a rehearsal's timeline is never taken for the original's", async ({
  registry,
  open,
  etcd,
  directory,
  prefix,
}) => {
  await registry.put('test/a', 'original');
  const { timeline } = await registry.journal.setArchive(directory);
  const recover = (name: string, options = {}) =>
    recoverRegistry(directory, { endpoints: etcd.endpoints, prefix: prefix + name, ...options });
  await recover('-rehearsal');
  const copy = await open({ prefix: `${prefix}-rehearsal` });
  await copy.put('test/a', 'rehearsal');
  await copy.journal.archive();
  await expect(recover('-real')).rejects.toMatchObject(failure('REFUSED', timeline));
  await recover('-real', { timeline });
  expect(await valuesIn(await open({ prefix: `${prefix}-real` }))).toEqual(['original']);
});
