// SQL against the store's own reads, wherever the history lies and whatever the cache holds.
import { readFile, rename, rm, stat, truncate } from 'node:fs/promises';
import { join } from 'node:path';
import { defineCollection, generateKey, type Registry } from 'annals';
import { query } from 'annals/sql';
import { expect, onTestFinished, vi } from 'vitest';
import * as z from 'zod';
import { EngineProcess } from '../../src/sql/engine-process.ts';
import { DirectoryBucket } from '../../src/store/archive/buckets/directory.ts';
import { pod } from '../gateway/support.ts';
import { Random } from '../robustness/random.ts';
import {
  damage,
  failure,
  filesIn,
  interrupt,
  moveToArchive,
  rowsIn,
  shipFile,
  upkeepOf,
} from '../store/archive/support.ts';
import { collect } from '../support/registry.ts';
import { AS_MIRROR, configMap, filesInCache, test } from './support.ts';

const CHANGES = 'SELECT key, rev, type, time, actor, value, previous FROM changes ORDER BY rev, key';
const RECORDS = 'SELECT key, rev, value FROM records ORDER BY key';

async function changesOf(registry: Registry, options = {}) {
  const events = (await collect(registry.history('', options))).filter(({ type }) => type !== 'gap') as any[];
  return events
    .sort((a, b) => a.rev - b.rev || (a.key < b.key ? -1 : 1))
    .map(({ key, rev, type, time, actor, value = null, previous = null }) => [
      key,
      rev,
      type,
      time,
      actor,
      value,
      previous,
    ]);
}

async function recordsOf(registry: Registry, options = {}) {
  return (await registry.list('', options)).items.map(({ key, rev, value }) => [key, rev, value]);
}

/** Puts and deletes, with awkward values, and now and then a large one. */
async function churn(registry: Registry, random: Random, count: number) {
  const values = [0, '', null, 'it\'s "quoted" \\ 日本語 🙂\n', [1.5, { a: {} }], { big: 2n ** 63n - 1n }];
  for (let index = 0; index < count; index++) {
    const key = `test/k${random.between(0, 12)}`;
    const value = index % 29 === 7 ? 'x'.repeat(300_000) : { index, value: random.pick(values) };
    await (random.between(0, 5) === 0 ? registry.delete(key, { force: true }) : registry.put(key, value));
  }
}

test('changes and records are the same as history and list give, in the archive, in segments and unsealed', async ({
  registry,
  etcd,
  directory,
  cells,
}) => {
  const random = new Random(20);
  const compare = async () => {
    expect(await cells(registry, CHANGES)).toEqual(await changesOf(registry));
    expect(await cells(registry, RECORDS)).toEqual(await recordsOf(registry));
  };
  await churn(registry, random, 40);
  const early = (await registry.resolve()).rev;
  await compare();
  await registry.journal.setArchive(directory);
  await churn(registry, random, 40);
  await moveToArchive(registry, etcd);
  await churn(registry, random, 20);
  await shipFile(registry);
  await churn(registry, random, 20);
  await registry.journal.flush();
  await churn(registry, random, 10);
  await compare();
  // The files are merged, and those that the cache was made from are deleted.
  await registry.journal.archive();
  await churn(registry, random, 5);
  await compare();

  expect(await cells(registry, RECORDS, { at: early })).toEqual(await recordsOf(registry, { rev: early }));
  const range = { since: early - 9, until: early + 30 };
  expect(await cells(registry, CHANGES, range)).toEqual(await changesOf(registry, range));
});

test('segments are cached in runs, which stay right while more are sealed and old ones trimmed', async ({
  registry,
  cells,
  ask,
  cache,
}) => {
  const write = (from: number) =>
    Promise.all(Array.from({ length: 200 }, (_, at) => registry.put(`test/k${at}`, String(from + at).padEnd(100_000))));
  const total = "SELECT count(*), sum(trim(value->>'$')::INTEGER) FROM changes";
  await write(0);
  await write(200);
  const middle = (await registry.resolve()).rev;
  await write(400);
  await registry.journal.flush();
  expect(await cells(registry, total)).toEqual([[600, (599 * 600) / 2]]);
  expect((await filesInCache(cache)).length).toBeGreaterThan(0);

  await write(600);
  await registry.journal.trim(middle);
  const kept = (await collect(registry.history('test'))).flatMap((event: any) =>
    event.value ? Number(event.value) : [],
  );
  const { rows, sources } = await ask(registry, total);
  expect(kept.length).toBeLessThan(800);
  expect(Object.values(rows[0])).toEqual([kept.length, kept.reduce((sum, value) => sum + value)]);
  expect(sources[0].gaps).toMatchObject([{ trimmed: true }]);
});

test('a query starts again if retention drops the history that it is reading', async ({ registry, ask }) => {
  const { rev } = await registry.put('test/a', 1);
  await registry.put('test/b', 2);
  await registry.journal.flush();
  const openTables = registry.internals.openTables.bind(registry.internals);
  vi.spyOn(registry.internals, 'openTables').mockImplementationOnce(async (workspace) => {
    const tables = await openTables(workspace);
    await registry.journal.trim(rev);
    return tables;
  });
  const { rows, sources } = await ask(registry, 'SELECT key FROM changes');
  expect({ rows, gaps: sources[0].gaps }).toMatchObject({ rows: [{ key: 'test/b' }], gaps: [{ trimmed: true }] });
  await expect(ask(registry, 'SELECT key FROM changes', { since: 0 })).rejects.toMatchObject({ code: 'HISTORY_GONE' });
});

test('a query for one namespace or one day fetches only that, and nothing once it is cached', async ({
  registry,
  etcd,
  directory,
  cells,
}) => {
  const fill = async (count: number) => {
    for (const namespace of ['a', 'b', 'c', 'd']) {
      const put = (at: number) => {
        const noise = Buffer.from(crypto.getRandomValues(new Uint8Array(30_000))).toString('hex');
        return registry.put(`config/${namespace}/n${at}`, configMap(namespace, `n${at}`, { noise }));
      };
      await Promise.all(Array.from({ length: count }, (_, at) => put(at)));
    }
  };
  await registry.journal.setArchive(directory);
  await fill(140);
  await moveToArchive(registry, etcd);
  const [file] = await filesIn(directory, 'changes');
  using get = vi.spyOn(DirectoryBucket.prototype, 'get');
  const fetchedBy = async (text: string, expected: number) => {
    get.mockClear();
    expect(await cells(registry, text)).toEqual([[expected]]);
    const ranges = get.mock.calls.flatMap(([name, range]) => (name.includes('/changes/') ? range! : []));
    return ranges.reduce((sum, { start, end }) => sum + end - start, 0) / (await stat(file)).size;
  };
  const inNamespace = "SELECT count(*) FROM changes WHERE namespace = 'a'";
  expect(await fetchedBy(inNamespace, 140)).toSatisfy((share) => share > 0.2 && share < 0.35);
  expect(await fetchedBy(inNamespace, 140)).toBe(0);
  expect(await fetchedBy('SELECT count(*) FROM changes WHERE time < now() - INTERVAL 1 DAY', 0)).toBe(0);
  expect(await fetchedBy('SELECT count(*) FROM changes WHERE time > now() - INTERVAL 1 DAY', 560)).toBeGreaterThan(0.9);
  // What was cached for all namespaces serves each.
  expect(await fetchedBy("SELECT count(*) FROM changes WHERE namespace IN ('b', 'c')", 280)).toBe(0);
});

test('a condition on time finds the changes of writers whose clocks are days off, wherever they lie', async ({
  registry,
  open,
  etcd,
  directory,
  cells,
}) => {
  const DAY = 86_400_000;
  const write = async (key: string, days: number) => {
    // Behind a proxy that does not tell etcd's time, a writer has only its own clock.
    const writer = await open({ keeper: false });
    writer.internals.clock.now = () => Date.now() + days * DAY;
    await writer.put(key, days);
  };
  const keysWhere = async (condition: string, reader = registry) =>
    (await cells(reader, `SELECT key FROM changes WHERE ${condition} ORDER BY rev`)).flat();
  const [future, past] = ['time > now() + INTERVAL 1 DAY', 'time < now() - INTERVAL 1 DAY'];
  const check = async () => {
    expect(await keysWhere(future)).toEqual(['test/fast']);
    expect(await keysWhere(past)).toEqual(['test/slow']);
    expect(await cells(registry, `SELECT reason FROM events WHERE ${future}`)).toEqual([['Early']]);
  };
  await registry.put('test/first', 0);
  await write('test/fast', 8);
  await registry.put('test/second', 0);
  await write('test/slow', -8);
  // An Event's time is that of the node that reported it.
  const lastTimestamp = new Date(Date.now() + 9 * DAY).toISOString();
  const metadata = { name: 'a', namespace: 'shop', uid: 'a' };
  await registry.put('resource/Event/shop/a', {
    apiVersion: 'v1',
    kind: 'Event',
    metadata,
    reason: 'Early',
    lastTimestamp,
  });
  await registry.delete('resource/Event/shop/a');
  await check();
  await registry.journal.flush();
  await check();
  await registry.journal.setArchive(directory);
  await moveToArchive(registry, etcd);
  await check();
  expect(await cells(registry, 'SELECT reason FROM events WHERE time > now() + INTERVAL 200 HOUR')).toEqual([
    ['Early'],
  ]);

  // The archive is needed only if it can hold such a time.
  await rename(directory, `${directory}-away`);
  await expect(keysWhere(future, await open())).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });
  expect(await keysWhere('time > now() + INTERVAL 10 DAY', await open())).toEqual([]);
  await rename(`${directory}-away`, directory);
});

test('an archive that is away, damaged or merged under the query never gives a smaller count', async ({
  registry,
  open,
  etcd,
  directory,
  cells,
  ask,
  cache,
}) => {
  const count = 'SELECT count(*) FROM changes';
  await registry.journal.setArchive(directory);
  for (const value of [1, 2, 3]) {
    await registry.put('test/a', value);
    await shipFile(registry);
  }
  const other = await open();
  const isChangeFile = (name: string) => name.includes('/changes/');
  const bucket = await (await upkeepOf(other)).parts.buckets.open(directory);
  interrupt('before', [bucket, 'get'], isChangeFile, () => registry.journal.archive());
  expect(await cells(other, count)).toEqual([[3]]);

  // etcd still holds all of it.
  await rename(directory, `${directory}-away`);
  expect(await cells(await open(), count)).toEqual([[3]]);
  await rename(`${directory}-away`, directory);

  await moveToArchive(registry, etcd);
  await rename(directory, `${directory}-away`);
  await expect(ask({ east: await open() }, count)).rejects.toMatchObject(
    failure('ARCHIVE_UNAVAILABLE', 'Cluster east: '),
  );
  await rename(`${directory}-away`, directory);

  expect(await cells(registry, count)).toEqual([[3]]);
  for (const path of await filesInCache(cache)) await truncate(path, 10);
  expect(await cells(registry, count)).toEqual([[3]]);

  await rm(cache, { recursive: true });
  await damage((await filesIn(directory, 'changes'))[0]);
  await expect(ask(await open(), count)).rejects.toMatchObject(failure('CORRUPT', '.parquet'));
});

test('secrets are null or placeholders unless asked for, and never lie in the cache in the clear', async ({
  open,
  etcd,
  directory,
  cells,
  ask,
  cache,
}) => {
  const registry = await open({ keyring: generateKey() });
  const vault = defineCollection('vault', { segments: ['name'], schema: z.string(), encrypted: true });
  await registry.put(vault.key('a'), 'first-secret');
  await registry.put(vault.key('a'), 'second-secret');
  // Release 0.1.0 stored a mirrored password in the clear.
  await registry.put('config/shop/old', configMap('shop', 'old', { DB_PASSWORD: 'third-secret' }), AS_MIRROR);
  await registry.journal.setArchive(directory);
  await moveToArchive(registry, etcd);
  await registry.put(vault.key('a'), 'fourth-secret');
  const values = "SELECT coalesce(value->>'$.data.DB_PASSWORD', value->>'$'), previous FROM changes ORDER BY rev";

  expect(await cells(registry, values)).toEqual([
    [null, null],
    [null, null],
    [expect.stringMatching(/^<encrypted/), null],
    [null, null],
  ]);
  expect(await cells(registry, values, { secrets: true })).toEqual([
    ['first-secret', null],
    ['second-secret', 'first-secret'],
    ['third-secret', null],
    ['fourth-secret', 'second-secret'],
  ]);
  const current = "SELECT value FROM records WHERE kind = 'vault'";
  expect(await ask(registry, current)).toMatchObject({ rows: [{ value: null }], sources: [{ withheld: ['vault'] }] });
  expect(await cells(registry, current, { secrets: true })).toEqual([['fourth-secret']]);
  expect(await ask(await open(), current, { secrets: true })).toMatchObject({
    rows: [{ value: null }],
    sources: [{ unreadable: true }],
  });
  expect(await textInCache(cache)).toContain('vault/a');
  expect(await textInCache(cache)).not.toContain('-secret');

  // A password in an object that a user wrote is hidden too, as the gateway hides it.
  await registry.put('config/shop/own', configMap('shop', 'own', { DB_PASSWORD: 'fifth-secret' }));
  expect(JSON.stringify(await cells(registry, 'SELECT value FROM records'))).not.toContain('-secret');
});

async function textInCache(cache: string) {
  const texts = (await filesInCache(cache)).map(async (path) => {
    if (!(await readFile(path, 'latin1')).startsWith('PAR1')) return '';
    const cells = (await rowsIn(path)).flatMap((row) => Object.values(row));
    return cells
      .map((cell) => (cell instanceof Uint8Array ? Buffer.from(cell).toString() : JSON.stringify(String(cell))))
      .join();
  });
  return (await Promise.all(texts)).join();
}

test('a purged value is gone from the next answer and from the cache', async ({
  registry,
  etcd,
  directory,
  cells,
  ask,
  cache,
}) => {
  await registry.put('test/a', 'leaked');
  await cells(registry, 'SELECT value FROM records');
  await registry.put('test/a', 'clean');
  await registry.journal.setArchive(directory);
  await moveToArchive(registry, etcd);
  const values = 'SELECT value, previous FROM changes ORDER BY rev';
  expect(await cells(registry, values)).toEqual([
    ['leaked', null],
    ['clean', 'leaked'],
  ]);
  expect(await textInCache(cache)).toContain('leaked');

  await registry.purge('test/a');
  const { rows, sources } = await ask(registry, values);
  expect(rows).toEqual([
    { value: null, previous: null },
    { value: 'clean', previous: null },
  ]);
  expect(sources[0].gaps).toMatchObject([{ paths: ['test/a'], reason: expect.stringContaining('purged') }]);
  expect(await textInCache(cache)).not.toContain('leaked');
});

test("a purge empties this machine's cache, and a query that it overtakes starts again", async ({
  registry,
  open,
  etcd,
  cache,
}) => {
  vi.stubEnv('ANNALS_CACHE_DIR', cache);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { rev } = await registry.put('test/a', 'leaked');
  const past = async (options = {}) =>
    (await query(registry, 'SELECT value FROM records', { at: rev, ...options })).rows;
  await registry.put('test/a', 'clean');
  await registry.journal.flush();
  // This query comes after the purge has begun, and before it has removed anything.
  const purger = await open({ endpoints: etcd.endpoints.map((url) => url.replace('127.0.0.1', 'localhost')) });
  const elsewhere = { cacheDirectory: join(cache, 'elsewhere') };
  const { editor } = purger.internals as any;
  interrupt(
    'before',
    [editor, 'rewrite'],
    () => true,
    async () => {
      expect([await past(), await past(elsewhere)]).toEqual([[{ value: 'leaked' }], [{ value: 'leaked' }]]);
      expect(await textInCache(join(cache, 'sql'))).toContain('leaked');
    },
  );
  await purger.purge('test/a');
  expect(await filesInCache(join(cache, 'sql'))).toEqual([]);
  expect(await textInCache(elsewhere.cacheDirectory)).toContain('leaked');
  expect(await past(elsewhere)).toEqual([{ value: null }]);

  await registry.put('test/a', 'newest');
  // oxlint-disable-next-line typescript/unbound-method -- it is called with its object below
  const { call } = EngineProcess.prototype;
  let runs = 0;
  using _spy = vi.spyOn(EngineProcess.prototype, 'call').mockImplementation(async function (
    this: EngineProcess,
    ...given
  ) {
    if (given[0] === 'run' && runs++ === 0) await purger.purge('test/a');
    return call.apply(this, given);
  });
  const { rows } = await query(registry, 'SELECT value FROM changes ORDER BY rev');
  expect(rows).toEqual([{ value: null }, { value: null }, { value: 'newest' }]);
});

test('users that arrive after a query was cached are in the next answer', async ({
  registry,
  etcd,
  directory,
  cells,
}) => {
  const began = Date.now();
  const evidence = { verb: 'update', uid: 'shop-a', to: '7' } as const;
  await registry.put('config/shop/a', configMap('shop', 'a'), { origin: { ...AS_MIRROR.origin, evidence } });
  const request = { subject: 'config/shop/a', began, ended: Date.now(), source: 'audit', ...evidence } as const;
  await registry.journal.setArchive(directory);
  await moveToArchive(registry, etcd);
  const users = 'SELECT username, user_match, impersonated_by FROM changes';
  expect(await cells(registry, users)).toEqual([[null, null, null]]);
  await registry.internals.requests.add([{ ...request, user: { name: 'user-a', impersonatedBy: 'user-b' } }], {});
  expect(await cells(registry, users)).toEqual([['user-a', 'exact', 'user-b']]);
});

test('the cache keeps to its limit, and a query that cannot is refused', async ({ registry, ask, cache }) => {
  const noise = () => Buffer.from(crypto.getRandomValues(new Uint8Array(20_000))).toString('hex');
  for (const namespace of ['a', 'b', 'c'])
    await registry.put(`config/${namespace}/x`, configMap(namespace, 'x', { noise: noise() }));
  const limits = { cacheBytes: 50_000 };
  for (const namespace of ['a', 'b', 'c'])
    await ask(registry, `FROM records WHERE namespace = '${namespace}'`, { limits });
  const sizes = await Promise.all((await filesInCache(cache)).map(async (path) => (await stat(path)).size));
  expect(sizes.reduce((sum, size) => sum + size)).toSatisfy((bytes) => bytes > 20_000 && bytes <= 50_000);
  await expect(ask(registry, 'FROM records', { limits })).rejects.toMatchObject(
    failure('TOO_LARGE', 'ANNALS_SQL_CACHE_BYTES'),
  );
});

test('a record that was purged or is damaged is never left out unsaid', async ({ registry, etcd, prefix, ask }) => {
  const { rev } = await registry.put('pod/shop/-/-/a', pod('a'));
  await registry.put('pod/shop/-/-/a', pod('a', { app: 'other' }));
  await registry.purge('pod');
  const images = 'SELECT image FROM containers';
  expect(await ask(registry, images, { at: rev })).toMatchObject({ rows: [], sources: [{ unreadable: true }] });
  const now = await ask(registry, images);
  expect([now.rows.length, now.sources[0].unreadable]).toEqual([1, undefined]);
  await etcd.etcdctl('put', `${prefix}/test/bad`, 'not json');
  const values = "SELECT value FROM records WHERE kind = 'test'";
  expect(await ask(registry, values)).toMatchObject({ rows: [{ value: null }], sources: [{ unreadable: true }] });
});
