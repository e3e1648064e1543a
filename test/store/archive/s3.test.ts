import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { CreateBucketCommand, PutBucketVersioningCommand } from '@aws-sdk/client-s3';
import { recoverRegistry } from 'annals';
import { type LocalS3, startS3 } from 'annals/testing';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, vi } from 'vitest';
import { makeClient } from '../../../src/store/archive/buckets/s3-client.ts';
import { failure, moveToArchive, putEach, test, valuesIn } from './support.ts';

let s3: LocalS3;
let location: string;

beforeAll(async () => {
  s3 = await startS3();
  return () => s3.stop();
});

beforeEach(() => {
  location = `${s3.location}/${randomUUID()}`;
  for (const [name, value] of Object.entries(s3.env)) vi.stubEnv(name, value);
});

afterAll(() => void vi.unstubAllEnvs());

/** Puts a proxy in front of S3. While `refusal` is set, it answers every write with that. */
async function startGate() {
  const gate: { refusal?: [status: number, code: string] } = {};
  const server = createServer((incoming, outgoing) => {
    const { method, headers, url } = incoming;
    if (gate.refusal && method !== 'GET' && method !== 'HEAD') {
      const [status, code] = gate.refusal;
      incoming.resume().on('end', () => outgoing.writeHead(status).end(`<Error><Code>${code}</Code></Error>`));
      return;
    }
    const forwarded = request(s3.endpoint + url, { method, headers }, (reply) => {
      reply.pipe(outgoing.writeHead(reply.statusCode!, reply.headers));
    });
    incoming.pipe(forwarded.on('error', () => outgoing.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  vi.stubEnv('AWS_ENDPOINT_URL', `http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  return gate;
}

test('history is shipped, read, recovered and copied to a new timeline, with no limit on its size', async ({
  registry,
  open,
  etcd,
  prefix,
}) => {
  await putEach(registry, 'test/a', [1, 2]);
  await registry.journal.setArchive(location);
  await moveToArchive(registry, etcd);
  expect(await registry.journal.retention()).not.toHaveProperty('archiveMaxBytes');
  await recoverRegistry(location, { endpoints: etcd.endpoints, prefix: `${prefix}-copy` });
  const copy = await open({ prefix: `${prefix}-copy` });
  for (const one of [registry, copy]) {
    await one.put('test/a', one.prefix);
    await moveToArchive(one, etcd);
    expect(await valuesIn(one)).toEqual([1, 2, one.prefix]);
    expect((await one.verify()).problems).toEqual([]);
  }
});

test('a frozen server holds up only the reads that need it', async ({ registry, open, etcd }) => {
  await registry.journal.setArchive(location);
  await registry.put('test/a', 1);
  await moveToArchive(registry, etcd);
  const { rev } = await registry.resolve();
  const impatient = await open({ timeout: 2000 });
  s3.freeze();
  onTestFinished(() => s3.thaw());
  const waiting = Promise.allSettled([valuesIn(impatient), impatient.journal.archive()]);
  await putEach(impatient, 'test/a', [2, 3]);
  expect(await valuesIn(impatient, 'test', { since: rev })).toEqual([2, 3]);
  expect((await impatient.status()).warnings).toEqual([expect.stringContaining(location)]);
  const reason = failure('ARCHIVE_UNAVAILABLE', `${location} gave no answer`);
  expect(await waiting).toMatchObject([{ reason }, { reason }]);
  s3.thaw();
  await moveToArchive(registry, etcd);
  expect(await valuesIn(registry)).toEqual([1, 2, 3]);
});

test.for([
  ['read-only', 403, 'AccessDenied'],
  ['full', 507, 'InsufficientStorage'],
] as const)(
  'a bucket that is %s is reported, and etcd keeps what it lacks',
  async ([why, status, code], { registry, open, etcd }) => {
    const gate = await startGate();
    await registry.journal.setArchive(location);
    await registry.put('test/a', 1);
    await moveToArchive(registry, etcd);
    gate.refusal = [status, code];
    await registry.journal.setRetention({ maxBytes: 1 });
    const { rev } = await registry.put('test/a', 2);
    const message = expect.stringMatching(new RegExp(`${location}.*${why}`));
    await expect(registry.journal.trim(rev)).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE', message });
    await open({ keeper: true });
    await expect.poll(async () => (await registry.status()).warnings).toEqual([message]);
    expect(await registry.journal.status()).toMatchObject({
      changes: 1,
      archive: { changes: 1, failure: { message } },
    });
    expect(await valuesIn(registry)).toEqual([1, 2]);

    gate.refusal = undefined;
    await expect.poll(() => registry.status()).toMatchObject({ warnings: [], journal: { archive: { changes: 2 } } });
  },
);

test('a purge names a versioned bucket', async ({ registry }) => {
  const client = await makeClient();
  onTestFinished(() => client.destroy());
  await client.send(new CreateBucketCommand({ Bucket: 'kept' }));
  await client.send(new PutBucketVersioningCommand({ Bucket: 'kept', VersioningConfiguration: { Status: 'Enabled' } }));
  await putEach(registry, 'test/a', ['hunter2', 'rotated']);
  await registry.journal.setArchive('s3://kept/history');
  expect((await registry.purge('test/a')).beyondReach).toContainEqual(
    expect.stringContaining('kept, which is versioned'),
  );
});
