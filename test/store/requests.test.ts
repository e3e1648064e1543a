import { cp, mkdtemp, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { importRegistry, recoverRegistry, type Registry } from 'annals';
import { expect, onTestFinished } from 'vitest';
import { collect, record, test } from '../support/registry.ts';

let serial = 0;

/** Stores changes as the mirror would, and gives the request behind each. */
async function change(registry: Registry, count: number, user = (index: number) => `user-${index % 7}`) {
  const requests = [];
  for (let done = 0; done < count; done += 50) {
    const began = Date.now();
    const some = Array.from({ length: Math.min(50, count - done) }, (_, at) => ({
      name: `n${at}`,
      to: String(++serial),
      userName: user(done + at),
    }));
    await registry.transaction((tx) => {
      for (const { name, to } of some) {
        const value = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace: 'shop' }, data: { by: to } };
        tx.put(`config/shop/${name}`, value, {
          origin: { owner: 'mirror', cause: 'mirror', evidence: { verb: 'update', uid: name, to } },
        });
      }
    });
    for (const { name, to, userName } of some) {
      const request = {
        subject: `config/shop/${name}`,
        began,
        ended: Date.now(),
        source: 'audit',
        verb: 'update',
        uid: name,
        to,
      } as const;
      requests.push({ ...request, user: { name: userName, groups: ['staff'], agent: 'kubectl' } });
    }
  }
  return requests;
}

async function named(registry: Registry, options = {}) {
  const events = (await collect(registry.history('config', options))).filter(({ type }) => type !== 'gap') as any[];
  return events.map(({ value, user }) => `${value.data.by} ${user?.name} ${user?.groups} ${user?.agent}`).sort();
}

const expected = (requests) => requests.map(({ to, user }) => `${to} ${user.name} staff kubectl`).sort();

async function directory() {
  const path = await mkdtemp(join(tmpdir(), 'annals-requests-'));
  onTestFinished(() => rm(path, { recursive: true, force: true }));
  return path;
}

async function packsIn(etcd, { prefix }: Registry) {
  const { kvs = [] } = JSON.parse(await etcd.etcdctl('get', '--prefix', `${prefix}/~/request/`, '-w', 'json'));
  return { count: kvs.length, bytes: kvs.reduce((sum, { value }) => sum + atob(value).length, 0) };
}

test('requests make no events, and many small writes are merged without loss', async ({ registry, open, etcd }) => {
  const requests = await change(registry, 400);
  const seen = await record(registry.watch(''));
  const writers = [registry, await open()];
  await Promise.all(
    writers.map(async ({ internals }, half) => {
      for (const request of requests.filter((_, at) => at % 2 === half)) await internals.requests.add([request]);
    }),
  );
  expect(await named(registry)).toEqual(expected(requests));
  expect((await packsIn(etcd, registry)).count).toBeLessThan(60);
  await registry.put('test/end', 1);
  await expect.poll(() => seen.map(({ key }) => key)).toEqual(['test/end']);
  expect((await registry.verify()).problems).toEqual([]);
});

test('a consumer that catches up gets the users that came after their changes', async ({ registry }) => {
  const requests = await change(registry, 3);
  await registry.internals.requests.add(requests);
  await registry.journal.flush();
  const seen = await record(registry.watch('config', { rev: 0 }));
  await expect.poll(() => seen.map(({ user }) => user?.name)).toEqual(['user-0', 'user-1', 'user-2']);
});

test('names outlive etcd in the archive, even late ones, and survive a recovery and an export', async ({
  registry,
  open,
  etcd,
  prefix,
}) => {
  const [location, requests] = [await directory(), await change(registry, 300)];
  await registry.internals.requests.add(requests.slice(0, 200));
  await registry.journal.setRetention({ maxBytes: 1 });
  await registry.journal.setArchive(location);
  expect((await packsIn(etcd, registry)).count).toBe(0);
  await registry.journal.setRetention({ maxBytes: 2 ** 20 });
  await (await open()).internals.requests.add(requests.slice(150));
  expect(await named(registry)).toEqual(expected(requests));
  await registry.journal.setRetention({ maxBytes: 1 });
  await registry.journal.archive();
  expect((await packsIn(etcd, registry)).count).toBe(0);
  expect(await named(await open())).toEqual(expected(requests));
  expect((await registry.get('config/shop/n0'))?.user?.name).toBe(requests[250]!.user.name);
  expect(await registry.internals.requests.unknown(requests)).toEqual([]);
  expect(
    (await readdir(location, { recursive: true })).filter((name) => /requests\/.*parquet/.test(name)),
  ).toHaveLength(1);

  const { endpoints } = etcd;
  const [copy, file] = [await directory(), join(await directory(), 'export')];
  await cp(location, copy, { recursive: true });
  await writeFile(file, registry.export());
  await importRegistry(file, { endpoints, prefix: `${prefix}-imported` });
  await recoverRegistry(copy, { endpoints, prefix: `${prefix}-recovered` });
  for (const other of ['imported', 'recovered']) {
    expect(await named(await open({ prefix: `${prefix}-${other}` })), other).toEqual(expected(requests));
  }

  await rename(location, `${location}-away`);
  onTestFinished(() => rm(`${location}-away`, { recursive: true }));
  const entry = await (await open()).get('config/shop/n0');
  expect([entry?.key, entry?.user]).toEqual(['config/shop/n0', undefined]);
});

test('a damaged file of requests is found and removed, and importing again mends it', async ({ registry, open }) => {
  const [location, requests] = [await directory(), await change(registry, 10)];
  await registry.internals.requests.add(requests);
  await registry.journal.setRetention({ maxBytes: 1 });
  await registry.journal.setArchive(location);
  const name = (await readdir(location, { recursive: true })).find((one) => /requests\/.*parquet/.test(one))!;
  await writeFile(join(location, name), 'damaged');
  const reader = await open();
  await expect(named(reader, { by: 'user-1' })).rejects.toMatchObject({ code: 'CORRUPT' });
  expect((await reader.verify()).problems).toMatchObject([{ subject: name }]);
  expect((await reader.verify({ repair: true })).problems).toEqual([]);
  await reader.journal.setRetention({ maxBytes: 2 ** 20 });
  await reader.internals.requests.add(await reader.internals.requests.unknown(requests));
  expect(await named(reader)).toEqual(expected(requests));
});

test('etcd holds a bounded amount: the oldest go, but never those that an archive lacks', async ({
  registry,
  etcd,
}) => {
  const [template] = await change(registry, 1);
  const batch = (round: number) =>
    Array.from({ length: 500 }, (_, at) => ({
      ...template!,
      ended: template!.ended + round,
      uid: crypto.randomUUID(),
      to: `${round}-${at}`,
    }));
  await registry.journal.setRetention({ maxBytes: 400_000 });
  await registry.internals.requests.markHeard({ from: 0, to: Date.now() + 60_000 }, {});
  expect(await registry.unnamed()).toEqual([]);
  for (let round = 0; round < 30; round++) await registry.internals.requests.add(batch(round));
  expect((await packsIn(etcd, registry)).bytes).toBeLessThan(120_000);
  expect(await registry.unnamed()).toHaveLength(1);

  await registry.journal.setArchive(await directory());
  const fill = async () => {
    for (let round = 30; round < 60; round++) await registry.internals.requests.add(batch(round));
  };
  await expect(fill()).rejects.toMatchObject({ code: 'NO_SPACE' });
  await registry.journal.archive();
  await registry.internals.requests.add(batch(60));
});

test('requests go when the history of their time goes', async ({ registry, etcd }) => {
  const [request] = await change(registry, 1);
  const location = await directory();
  const old = { ...request!, began: request!.began - 3 * 86_400_000, ended: request!.ended - 3 * 86_400_000 };
  await registry.internals.requests.add([old, request!]);
  await registry.journal.setArchive(location);
  const files = async () =>
    (await readdir(location, { recursive: true })).filter((name) => /requests\/.*parquet/.test(name));
  expect([(await packsIn(etcd, registry)).count, (await files()).length]).toEqual([2, 2]);
  await registry.journal.trim((await registry.resolve()).rev);
  expect([(await packsIn(etcd, registry)).count, (await files()).length]).toEqual([1, 1]);
});
