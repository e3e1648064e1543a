import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdtemp, open, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { CreateBucketCommand, PutBucketVersioningCommand } from '@aws-sdk/client-s3';
import { type LocalS3, startS3 } from 'annals/testing';
import pLimit from 'p-limit';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { run } from '../../../src/local/system/run.ts';
import type { Bucket } from '../../../src/store/archive/buckets/bucket.ts';
import { openBucket, parseLocation } from '../../../src/store/archive/buckets/open.ts';
import { makeClient } from '../../../src/store/archive/buckets/s3-client.ts';
import { runScript } from '../../support/cli.ts';
import { startProxy } from '../../support/proxy.ts';

const HELLO = Buffer.from('hello');

let s3: LocalS3;
let scratch: string;

beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), 'annals-buckets-'));
  s3 = await startS3();
});

afterAll(async () => {
  await s3?.stop();
  await rm(scratch, { recursive: true, force: true });
});

beforeEach(() => {
  for (const [name, value] of Object.entries(s3.env)) vi.stubEnv(name, value);
  return () => void vi.unstubAllEnvs();
});

const newDirectory = () => join(scratch, randomUUID());
const newS3Path = () => `${s3.location}/${randomUUID()}`;

async function opened(location: string, timeoutMs = 30_000) {
  const bucket = await openBucket(location, timeoutMs);
  onTestFinished(() => bucket.close());
  return bucket;
}

async function prepared(location: string) {
  const bucket = await opened(location);
  await bucket.prepare();
  return bucket;
}

async function listing(bucket: Bucket, folder: string, signal?: AbortSignal) {
  const sizes: Record<string, number> = {};
  for await (const { name, bytes } of bucket.list(folder, signal)) sizes[name] = bytes;
  return sizes;
}

/** Each call that reads or writes objects. */
const callsOf = (bucket: Bucket, signal?: AbortSignal) => [
  () => bucket.get('a/b', undefined, signal),
  () => bucket.get('a/b', { start: 0, end: 0 }, signal),
  () => bucket.copy('a/b', 'a/c', signal),
  () => bucket.delete('a/b', signal),
  () => listing(bucket, 'a/', signal),
  () => bucket.folders('a/', signal),
  () => bucket.create('a/b', HELLO, signal),
];

async function expectUnavailable(bucket: Bucket, problem: string, calls: (() => Promise<unknown>)[] = callsOf(bucket)) {
  for (const call of calls) {
    const failed = call();
    await expect(failed, String(call)).rejects.toThrow(problem);
    await expect(failed).rejects.toThrow(`The archive at ${bucket.location} `);
    await expect(failed).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });
  }
}

describe('a location', () => {
  test.for([
    ['/var/archive//', '/var/archive'],
    ['history/../archive', resolve('archive')],
    ['file:///var/my%20archive/', '/var/my archive'],
    ['s3://bucket/', 's3://bucket'],
    ['S3://my.bucket/a b/100%/me@home//', 's3://my.bucket/a b/100%/me@home'],
  ] as const)('%s has a canonical form', ([text, canonical]) => {
    expect(parseLocation(text)).toBe(canonical);
    expect(parseLocation(canonical)).toBe(canonical);
  });

  test.for([
    ['', 'is empty'],
    ['~/archive', 'no shell has expanded'],
    [' s3://bucket', 'a space'],
    ['gs://bucket', 'neither s3:// nor file://'],
    ['https://me:hunter2@example.com/x', 'neither s3:// nor file://'],
    ['s3:/bucket', 'neither s3:// nor file://'],
    ['s3//bucket/x', 'lacks the colon'],
    ['s3;//bucket/x', 'lacks the colon'],
    ['s3://me:hunter2@bucket', 'user or password'],
    ['s3://me:hunter2/more@bucket/x', 'user or password'],
    ['s3://bucket/x?secret=hunter2', 'query'],
    ['file:///archive#x', 'fragment'],
    ['file://archive/x', 'three slashes'],
    ['s3://', 'bad bucket name'],
    ['s3://My_Bucket', 'bad bucket name'],
    ['s3://bucket/a/../b', 'folder named . or ..'],
  ] as const)('%j is refused', async ([text, problem]) => {
    const failed = openBucket(text, 1000);
    await expect(failed).rejects.toMatchObject({ code: 'INVALID', message: expect.stringContaining(problem) });
    await expect(failed).rejects.not.toThrow('hunter2');
  });
});

describe.for([
  { kind: 'a directory', newLocation: newDirectory },
  { kind: 'S3', newLocation: newS3Path },
])('a bucket in $kind', ({ newLocation }) => {
  test('returns what was stored, and tells an empty object from a missing one', async () => {
    const bucket = await prepared(newLocation());
    const large = randomBytes(9_000_000);
    expect(await bucket.create('a/b/large', large)).toBe(true);
    expect(await bucket.create('empty', new Uint8Array())).toBe(true);
    expect((await bucket.get('a/b/large'))?.equals(large)).toBe(true);
    expect(await bucket.get('empty')).toEqual(Buffer.alloc(0));
    expect(await bucket.get('empty', { start: 0, end: 5 })).toEqual(Buffer.alloc(0));
    expect(await bucket.get('missing')).toBeUndefined();
    expect(await bucket.get('a/missing/x', { start: 0, end: 5 })).toBeUndefined();
    expect(await bucket.get('missing', { start: 0, end: 0 })).toBeUndefined();
  });

  test('reads a range, which is short if the object is', async () => {
    const bucket = await prepared(newLocation());
    await bucket.create('x', HELLO);
    const read = async (start: number, end: number) => (await bucket.get('x', { start, end }))?.toString();
    const results = await Promise.all([read(0, 5), read(1, 3), read(3, 99), read(2, 2), read(5, 9), read(50, 60)]);
    expect(results).toEqual(['hello', 'el', 'lo', '', '', '']);
  });

  test('gives a name to exactly one of the writers that race for it', async () => {
    const location = newLocation();
    const buckets = await Promise.all(Array.from({ length: 8 }, () => prepared(location)));
    for (let round = 0; round < 3; round++) {
      const name = `race/${round}/x`;
      const won = await Promise.all(buckets.map((bucket, index) => bucket.create(name, Buffer.from([index]))));
      expect(won.filter(Boolean)).toHaveLength(1);
      expect(await buckets[0]!.get(name)).toEqual(Buffer.from([won.indexOf(true)]));
    }
    expect(Object.keys(await listing(buckets[0]!, 'race/'))).toHaveLength(3);
  });

  test('refuses a taken name even for the same content, until the object is deleted', async () => {
    const bucket = await prepared(newLocation());
    await bucket.create('x', HELLO);
    expect(await bucket.create('x', HELLO)).toBe(false);
    await bucket.delete('x');
    await bucket.delete('x');
    expect(await bucket.get('x')).toBeUndefined();
    expect(await bucket.create('x', HELLO)).toBe(true);
  });

  test('copies an object, and never replaces one', async () => {
    const bucket = await prepared(newLocation());
    await bucket.create('a/x', HELLO);
    await bucket.create('taken', Buffer.from('first'));
    expect(await bucket.copy('a/x', 'b/c/x')).toBe(true);
    expect(await bucket.copy('a/x', 'taken')).toBe(true);
    expect(await bucket.copy('missing', 'b/y')).toBe(false);
    await bucket.delete('a/x');
    expect(await bucket.get('b/c/x')).toEqual(HELLO);
    expect(String(await bucket.get('taken'))).toBe('first');
  });

  test('lists objects at any depth, and folders at one', async () => {
    const bucket = await prepared(newLocation());
    for (const name of ['top', 'a/x', 'a/b/c/x', 'a/d/x', 'ab/x']) await bucket.create(name, HELLO);
    expect(await listing(bucket, 'a/')).toEqual({ 'a/x': 5, 'a/b/c/x': 5, 'a/d/x': 5 });
    expect(Object.keys(await listing(bucket, ''))).toHaveLength(5);
    expect((await bucket.folders('a/')).toSorted()).toEqual(['b', 'd']);
    expect((await bucket.folders('')).toSorted()).toEqual(['a', 'ab']);
    expect([await listing(bucket, 'none/'), await bucket.folders('none/')]).toEqual([{}, []]);
    expect(await bucket.beyondReach()).toEqual([]);
  });

  test('lists more objects than one page holds', async () => {
    const bucket = await prepared(newLocation());
    const names = Array.from({ length: 1010 }, (_, index) => `many/${index}`);
    await pLimit(8).map(names, (name) => bucket.create(name, new Uint8Array()));
    expect(Object.keys(await listing(bucket, 'many/')).toSorted()).toEqual(names.toSorted());
  });

  test('takes awkward characters in its path and in names', async () => {
    const awkward = "a b+c%20&=é'<日>";
    const bucket = await prepared(`${newLocation()}/${awkward}`);
    await bucket.create(`${awkward}/x`, HELLO);
    expect(await bucket.copy(`${awkward}/x`, `${awkward}/y`)).toBe(true);
    expect(await bucket.get(`${awkward}/y`)).toEqual(HELLO);
    expect(await listing(bucket, `${awkward}/`)).toEqual({ [`${awkward}/x`]: 5, [`${awkward}/y`]: 5 });
    expect(await bucket.folders('')).toEqual([awkward]);
    await expect(bucket.get('../x')).rejects.toMatchObject({ code: 'INVALID' });
  });

  test("rejects with the signal's reason, before a call or during it", async () => {
    const bucket = await prepared(newLocation());
    const abort = new AbortController();
    const running = Promise.allSettled(callsOf(bucket, abort.signal).map((call) => call()));
    abort.abort(new Error('enough'));
    for (const result of await running) expect(result).toEqual({ status: 'rejected', reason: abort.signal.reason });
    for (const call of callsOf(bucket, abort.signal)) await expect(call()).rejects.toBe(abort.signal.reason);
    await expect(bucket.beyondReach(abort.signal)).rejects.toBe(abort.signal.reason);
  });

  test('prints nothing, and lets its process end once closed', async () => {
    const { location } = await prepared(newLocation());
    const outcome = await runScript('test/store/archive/scripts/use-bucket.ts', [location], { env: s3.env });
    expect(outcome).toMatchObject({ code: 0, stdout: 'true\n', stderr: '' });
  });
});

describe('a directory', () => {
  test('is made only by prepare, and is private', async () => {
    const bucket = await opened(join(newDirectory(), 'archive'));
    await expectUnavailable(bucket, 'the directory does not exist on this machine');
    expect(existsSync(bucket.location)).toBe(false);
    await bucket.prepare();
    expect((await stat(bucket.location)).mode & 0o777).toBe(0o700);
  });

  test('says so when a file is in its place', async () => {
    const bucket = await opened(newDirectory());
    await writeFile(bucket.location, '');
    await expectUnavailable(bucket, 'a file is in the place of a directory', [
      ...callsOf(bucket),
      () => bucket.prepare(),
    ]);
  });

  test("that hangs times out, and leaves some of Node's threads free", async () => {
    const { location } = await prepared(newDirectory());
    const bucket = await opened(location, 200);
    // Opening a named pipe that has no writer blocks a thread, as a hung mount does.
    const pipe = join(location, 'pipe');
    await run('mkfifo', [pipe]);
    const read = () => expectUnavailable(bucket, 'no answer within 200 ms', [() => bucket.get('pipe')]);
    await Promise.all(Array.from({ length: 8 }, read));
    await using _writer = await open(pipe, 'r+');
    expect(await (await opened(location)).create('x', HELLO)).toBe(true);
  });
});

describe('S3', () => {
  async function behindProxy() {
    const proxy = await startProxy(s3.endpoint);
    onTestFinished(() => proxy.close());
    vi.stubEnv('AWS_ENDPOINT_URL_S3', proxy.endpoint);
    return proxy;
  }

  test('needs neither a region nor a path', async () => {
    vi.stubEnv('AWS_REGION', undefined);
    const bucket = await prepared(s3.location);
    expect(await bucket.create('at-the-top', HELLO)).toBe(true);
    expect(await bucket.get('at-the-top')).toEqual(HELLO);
  });

  test('knows its own object when the answer to a write was lost', async () => {
    const proxy = await behindProxy();
    const bucket = await prepared(newS3Path());
    await Promise.all([proxy.cutAfterReplyBytes(0), expect(bucket.create('x', HELLO)).resolves.toBe(true)]);
    await Promise.all([
      proxy.cutAfterReplyBytes(0),
      expect(bucket.create('x', Buffer.from('other'))).resolves.toBe(false),
    ]);
    expect(await bucket.get('x')).toEqual(HELLO);
  });

  test('never returns half an object, and closes its connections', async () => {
    const proxy = await behindProxy();
    const bucket = await prepared(newS3Path());
    await bucket.create('x', randomBytes(500_000));
    void proxy.cutAfterReplyBytes(100_000);
    await expectUnavailable(bucket, 'is unreachable', [() => bucket.get('x')]);
    await bucket.prepare();
    bucket.close();
    await expect.poll(() => proxy.openConnections).toBe(0);
    await expect(bucket.get('x')).rejects.toMatchObject({ code: 'CLOSED' });
  });

  test('says that a bucket is missing, and does not read it as empty', async () => {
    const bucket = await opened('s3://missing/path');
    // SeaweedFS creates a missing bucket for an administrator's write, so `create` is left out.
    await expectUnavailable(bucket, 'no such bucket', [() => bucket.prepare(), ...callsOf(bucket).slice(0, -1)]);
  });

  test.for(['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY'])('denies access with a wrong %s', async (name) => {
    vi.stubEnv(name, 'hunter2');
    const bucket = await opened(newS3Path());
    await expectUnavailable(bucket, 'denied access');
    await expect(bucket.prepare()).rejects.not.toThrow('hunter2');
    expect(await bucket.beyondReach()).toEqual([expect.stringContaining('could not tell whether')]);
  });

  test('says which settings give credentials when there are none', async () => {
    vi.stubEnv('AWS_ACCESS_KEY_ID', undefined).stubEnv('AWS_SECRET_ACCESS_KEY', undefined);
    await expectUnavailable(await opened(newS3Path()), 'no credentials for S3. Set AWS_ACCESS_KEY_ID');
  });

  test('names a versioned bucket as beyond reach', async () => {
    const client = await makeClient();
    onTestFinished(() => client.destroy());
    await client.send(new CreateBucketCommand({ Bucket: 'kept' }));
    await client.send(
      new PutBucketVersioningCommand({ Bucket: 'kept', VersioningConfiguration: { Status: 'Enabled' } }),
    );
    const bucket = await prepared('s3://kept/path');
    expect(await bucket.beyondReach()).toEqual([expect.stringContaining('bucket kept, which is versioned')]);
  });

  test('times out while the server is frozen, with more time for more bytes', async () => {
    const bucket = await opened(newS3Path(), 200);
    s3.freeze();
    onTestFinished(() => s3.thaw());
    await expectUnavailable(bucket, 'no answer within 200 ms');
    await expectUnavailable(bucket, 'no answer within 1.2 s', [() => bucket.create('x', Buffer.alloc(1_000_000))]);
  });

  test('is unreachable while the server is down, and has its objects after a restart', async () => {
    const bucket = await prepared(newS3Path());
    await bucket.create('x', HELLO);
    await s3.kill();
    await expectUnavailable(bucket, 'is unreachable (ECONNREFUSED)');
    await s3.start();
    expect(await bucket.get('x')).toEqual(HELLO);
    expect(await bucket.create('y', HELLO)).toBe(true);
  });
});
