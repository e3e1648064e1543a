import { readdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { defineCollection } from 'annals';
import { createClient } from 'annals/client';
import { expect } from 'vitest';
import * as z from 'zod';
import { caller, keyring, serve } from '../gateway/support.ts';
import { moveToArchive } from '../store/archive/support.ts';
import { run } from './command.ts';
import { AS_MIRROR, configMap, test } from './support.ts';

const TOKENS = [
  { name: 'all' },
  { name: 'admin', secrets: true },
  { name: 'shop', namespaces: ['shop'] },
  { name: 'shop-admin', namespaces: ['shop'], secrets: true },
  { name: 'west', clusters: ['west'] },
].map((permissions) => ({ ...permissions, token: `${permissions.name}-0123456789abcdef0123456789` }));
const tokenOf = (name: string) => TOKENS.find((token) => token.name === name)!.token;
const vault = defineCollection('vault', { segments: ['namespace', 'name'], schema: z.string(), encrypted: true });

test('a query sees only the clusters, rows and values that its caller may', async ({
  open,
  etcd,
  prefix,
  directory,
  cache,
}) => {
  const [east, west] = [await open({ keyring }), await open({ prefix: `${prefix}-west` })];
  for (const namespace of ['shop', 'hidden']) {
    await east.put(`config/${namespace}/a`, configMap(namespace, 'a', { colour: `${namespace}-red` }), AS_MIRROR);
    await east.put(vault.key(namespace, 'v'), `${namespace}-password`);
  }
  await west.put('config/hidden/b', configMap('hidden', 'b'));
  await east.journal.setArchive(directory);
  await moveToArchive(east, etcd);
  await east.put('config/hidden/a', configMap('hidden', 'a'), AS_MIRROR);
  await east.purge('config/hidden/a');
  const { url } = await serve({ clusters: { east, west }, tokens: TOKENS, sql: { cacheDirectory: cache } });
  const as = (name: string, cluster?: string) =>
    createClient({ baseUrl: url, cluster, headers: { authorization: `Bearer ${tokenOf(name)}` } });
  const everything = `SELECT 'r' AS t, cluster, key, value::VARCHAR AS text FROM records
    UNION ALL SELECT 'c', cluster, key, concat(value, previous) FROM changes UNION ALL SELECT 'g', cluster, path, reason FROM gaps ORDER BY ALL`;
  const seenBy = async (name: string, options = {}) => JSON.stringify(await as(name).sql(everything, options));

  const [limited, limitedAdmin] = [await seenBy('shop'), await seenBy('shop-admin')];
  expect(limited).toMatch(/shop-red.*vault\/shop\/v.*"limited":true/);
  expect(limited).not.toMatch(/hidden|password|purged/);
  expect(limitedAdmin).toContain('shop-password');
  expect(limitedAdmin).not.toContain('hidden');
  expect(await seenBy('admin')).toMatch(/hidden-password.*purged/);
  // What the admin's query has cached is not for this caller.
  const withoutSecrets = await seenBy('all');
  expect(withoutSecrets).toContain('vault/hidden/v');
  expect(withoutSecrets).not.toContain('password');
  expect((await as('shop', 'east').sql("FROM records WHERE namespace = 'hidden'")).sources).toMatchObject([
    { forbidden: true },
  ]);
  expect(await seenBy('west')).not.toContain('east');
  expect((await as('all', 'west').sql('SELECT key FROM records')).rows).toEqual([{ key: 'config/hidden/b' }]);
  await expect(as('west').sql("FROM records WHERE cluster = 'east'")).rejects.toMatchObject({ code: 'NOT_FOUND' });

  // The command line prints the same through the gateway as it does from etcd.
  const args = ['sql', "SELECT key, time, value FROM changes WHERE namespace = 'shop' ORDER BY ALL"];
  const env = { ANNALS_CACHE_DIR: cache, ANNALS_KEYRING: keyring, ANNALS_TOKEN: tokenOf('admin'), TZ: 'Asia/Tokyo' };
  const direct = await run([...args, '--endpoints', etcd.endpoints[0], '--cluster', `east=${prefix}`], { env });
  expect(direct.stdout, direct.stderr).toMatch(/vault\/shop\/v .* -\n/);
  expect(await run([...args, '--server', `${url}/clusters/east`], { env })).toMatchObject({
    code: 0,
    stdout: direct.stdout,
    stderr: direct.stderr,
  });

  // The gateway's cache is not the purging process's, and no query follows the purge.
  const cached = async () => (await readdir(cache)).filter((name) => /-\d+$/.test(name));
  expect(await cached()).toHaveLength(2);
  await east.put('config/shop/a', configMap('shop', 'a'), AS_MIRROR);
  await east.purge('config/shop/a');
  await expect.poll(cached).toEqual([expect.stringMatching(/-0$/)]);

  await rename(directory, `${directory}-away`);
  const failure = await as('shop')
    .sql('FROM changes')
    .catch((error) => error);
  expect(failure).toMatchObject({
    status: 503,
    code: 'ARCHIVE_UNAVAILABLE',
    message: expect.stringMatching(/^Cluster east: /),
  });
  expect(failure.message).not.toContain(directory);
});

test('the body is SQL or JSON, and a query past a limit is refused at once', async ({ registry, cache }) => {
  const { rev } = await registry.put('test/a', 1);
  await registry.put('test/a', 2);
  const { url } = await serve({ registry, limits: { queries: 1 }, sql: { cacheDirectory: cache } });
  const post = (body: string, parameters = '', signal?: AbortSignal) =>
    caller(url).call(`/v1/sql${parameters}`, { method: 'POST', body, signal });

  expect((await post('SELECT value FROM records', `?at=${rev}`)).body).toEqual({
    columns: [{ name: 'value', type: 'JSON' }],
    rows: [{ value: 1 }],
    sources: [{ cluster: 'default', rev, stale: [], gaps: [], unrecorded: [] }],
  });
  expect((await post(JSON.stringify({ query: 'SELECT value FROM changes', since: rev }))).body.rows).toEqual([
    { value: 2 },
  ]);
  expect(await post('{"sql": "SELECT 1"}')).toMatchObject({ status: 400, body: { field: 'query' } });
  expect(await post('SELEC 1')).toMatchObject({
    status: 400,
    body: { field: 'query', detail: expect.stringMatching(/^Parser Error[^]*\^/) },
  });
  expect(await post('SELECT 1', '?timeZone=Mars')).toMatchObject({
    status: 400,
    body: { detail: expect.stringContaining('time zone') },
  });

  const leaving = new AbortController();
  const endless = post('SELECT max(hash(range)) FROM range(1000000000000)', '', leaving.signal).catch(() => {});
  await expect.poll(() => readdir(join(cache, 'running'))).toHaveLength(1);
  expect(await post('SELECT 1')).toMatchObject({ status: 429 });
  // A client that leaves takes its query with it.
  leaving.abort();
  await endless;
  await expect.poll(async () => (await post('SELECT 1 AS one')).body.rows).toEqual([{ one: 1 }]);
});
