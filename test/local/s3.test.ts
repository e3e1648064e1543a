import { existsSync } from 'node:fs';
import { startS3 } from 'annals/testing';
import { expect, test } from 'vitest';
import { run } from '../../src/local/system/run.ts';

test('the S3 server reports a crash, and leaves no data once stopped', async () => {
  const crashes: string[] = [];
  await using s3 = await startS3({ onCrash: (error) => crashes.push(error.message) });
  const command = await run('ps', ['-ww', '-o', 'args=', '-p', String(s3.pid)]);
  const directory = / -dir=(.+?) -ip=/.exec(command)![1]!;
  expect(existsSync(directory)).toBe(true);

  process.kill(s3.pid!, 'SIGKILL');
  await expect.poll(() => crashes).toEqual([expect.stringContaining('was ended by SIGKILL')]);
  await s3.stop();
  expect([s3.pid, existsSync(directory)]).toEqual([undefined, false]);
  await expect(s3.start()).rejects.toMatchObject({ code: 'CLOSED' });
});

test('the start of the S3 server can be abandoned', async () => {
  await expect(startS3({ signal: AbortSignal.timeout(500) })).rejects.toMatchObject({ name: 'TimeoutError' });
});
