import { rename } from 'node:fs/promises';
import { createClient } from 'annals/client';
import { lastValueFrom } from 'rxjs';
import { expect } from 'vitest';
import { shapes } from '../../src/gateway/api/shapes.ts';
import { moveToArchive, test } from '../store/archive/support.ts';
import { collect } from '../support/registry.ts';
import { caller, serve } from './support.ts';

const tokens = [
  { name: 'admin', token: 'admin-token-of-enough-length' },
  { name: 'team', token: 'team-token-of-enough-length', paths: ['test'] },
];
const [adminHeaders, teamHeaders] = tokens.map(({ token }) => ({ authorization: `Bearer ${token}` }));

/** Two changes that only the archive holds, one that only etcd holds, and a read-only gateway that has read nothing. */
async function setUp({ registry, open, etcd, directory }) {
  const { rev } = await registry.put('test/a', 1);
  await registry.put('test/a', 2);
  await registry.journal.setArchive(directory);
  await moveToArchive(registry, etcd);
  await registry.put('test/a', 3);
  await registry.journal.flush();
  const { url } = await serve({ registry: await open({ readOnly: true }), tokens });
  const leave = () => rename(directory, `${directory}-away`);
  return { url, rev, leave, admin: caller(url, adminHeaders), team: caller(url, teamHeaders) };
}

test('status tells of it, and only some callers where it is', async ({ registry, open, etcd, directory }) => {
  const { admin, team } = await setUp({ registry, open, etcd, directory });
  const figures = { changes: 2, files: 1, bytes: expect.any(Number), backlog: { changes: 1 } };
  const { body } = await admin.call('/v1/status');
  expect(body.archive).toMatchObject({ ...figures, location: directory });
  expect(shapes.Status.parse(body).archive).toEqual(body.archive);
  const limited = await team.call('/v1/status');
  expect(limited.body.archive).toMatchObject(figures);
  expect(limited.raw).not.toContain(directory);

  expect((await team.call('/v1/history/test')).body.items).toHaveLength(3);
});

test('while it is away, only reads that need it get 503', async ({ registry, open, etcd, directory }) => {
  const { admin, team, rev, leave } = await setUp({ registry, open, etcd, directory });
  await leave();
  const reads = ['history/test', `kv/test/a?rev=${rev}`, `list/test?rev=${rev}`, `diff/test?from=${rev}`];
  for (const path of [...reads, `watch/test?rev=${rev}`]) {
    const [whole, limited] = [await admin.call(`/v1/${path}`), await team.call(`/v1/${path}`)];
    for (const { status, body } of [whole, limited])
      expect([path, status, body.code]).toEqual([path, 503, 'ARCHIVE_UNAVAILABLE']);
    expect(whole.body.detail).toContain(directory);
    expect(limited.raw).not.toContain(directory);
  }
  for (const path of ['/readyz', '/metrics', '/v1/status', '/v1/list/test']) {
    expect((await admin.call(path)).status, path).toBe(200);
  }

  const newest = (await team.call('/v1/history/test?reverse=true')).body;
  expect(newest.items).toMatchObject([{ value: 3 }]);
  expect((await team.call(`/v1/history/test?reverse=true&after=${newest.next}`)).status).toBe(503);
  expect((await team.call('/v1/activity/test?since=1h')).body).toMatchObject({
    buckets: [{ update: 1 }],
    countedFrom: newest.items[0].time,
    archiveUnavailable: true,
  });
});

test('a stream that has begun ends with the code, which the client passes on', async ({
  registry,
  open,
  etcd,
  directory,
}) => {
  const { url, team, leave } = await setUp({ registry, open, etcd, directory });
  const { rev } = (await registry.journal.status()).oldest;
  await leave();
  const stream = await team.stream(`/v1/watch/test?rev=${rev}`);
  await stream.ended;
  expect(stream.messages.at(-1)).toMatchObject({ name: 'problem', data: { status: 503, code: 'ARCHIVE_UNAVAILABLE' } });
  expect(JSON.stringify(stream.messages)).not.toContain(directory);

  const client = createClient({ baseUrl: url, headers: teamHeaders });
  const unavailable = { code: 'ARCHIVE_UNAVAILABLE', status: 503 };
  await expect(lastValueFrom(client.watch('test', { rev }))).rejects.toMatchObject(unavailable);
  await expect(collect(client.history('test', { reverse: true }))).rejects.toMatchObject(unavailable);
});
