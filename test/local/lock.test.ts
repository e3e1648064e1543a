import { readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'vitest';
import { lockHolder, tryLock, waitForLock } from '../../src/local/system/lock.ts';
import { freePorts } from '../../src/local/system/ports.ts';
import { test } from './helpers.ts';

test('contenders hold the lock one at a time', async ({ directory }) => {
  const log: string[] = [];
  const contend = async () => {
    const lock = await waitForLock(directory);
    log.push('in');
    await delay(5);
    log.push('out');
    await lock.release();
  };
  await Promise.all(Array.from({ length: 8 }, contend));
  expect(log.join(' ')).toBe(Array(8).fill('in out').join(' '));
  expect(await readdir(directory)).toEqual([]);
});

test('a claim whose process id now belongs to another program is swept away, like any stray file', async ({
  directory,
}) => {
  const [port] = await freePorts(1);
  for (const name of [`${process.pid}-${port}`, `${process.pid}-99999`, '.DS_Store'])
    await writeFile(join(directory, name), '');
  expect(await lockHolder(directory)).toBeUndefined();
  const lock = await tryLock(directory);
  expect(await lockHolder(directory)).toBe(process.pid);
  expect(await readdir(directory)).toHaveLength(1);
  await lock?.release();
});
