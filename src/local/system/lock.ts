import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { isListening, LOOPBACK } from './ports.ts';

/*
 * A lock between processes that a crash cannot leave held. Each contender puts a claim named PID-PORT in the lock's
 * directory, and holds the lock if it then sees no other live claim. A claim is live while its process exists and
 * its port is listened on: a process id alone may have been given to another program since.
 */

const CLAIM_ATTEMPTS = 5;

/** A held lock. */
export interface Lock {
  release(): Promise<void>;
}

/** Waits for as long as another process holds the lock, and then takes it. */
export async function waitForLock(directory: string, signal?: AbortSignal): Promise<Lock> {
  for (;;) {
    signal?.throwIfAborted();
    const lock = await tryLock(directory);
    if (lock) return lock;
  }
}

/** Takes the lock unless another holds it. */
export async function tryLock(directory: string): Promise<Lock | undefined> {
  await mkdir(directory, { recursive: true });
  for (let attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
    const lock = await claimAlone(directory);
    if (lock) return lock;
    // Contenders that saw each other have both withdrawn; a random pause separates them.
    await delay(randomInt(20, 150));
  }
  return undefined;
}

/** The id of the process that holds the lock, if any does. */
export async function lockHolder(directory: string): Promise<number | undefined> {
  for (const claim of await readdir(directory).catch(() => [])) {
    if (await isLive(claim)) return Number.parseInt(claim);
  }
  return undefined;
}

async function claimAlone(directory: string): Promise<Lock | undefined> {
  const beacon = createServer((socket) => socket.destroy()).unref();
  await once(beacon.listen(0, LOOPBACK), 'listening');
  const ours = `${process.pid}-${(beacon.address() as AddressInfo).port}`;
  const release = async (): Promise<void> => {
    await rm(join(directory, ours), { force: true });
    beacon.close();
  };
  await writeFile(join(directory, ours), '');
  for (const claim of await readdir(directory)) {
    if (claim === ours) continue;
    if (await isLive(claim)) {
      await release();
      return undefined;
    }
    await rm(join(directory, claim), { force: true, recursive: true });
  }
  return { release };
}

async function isLive(claim: string): Promise<boolean> {
  const [, pid, port] = /^(\d+)-(\d+)$/.exec(claim) ?? [];
  if (pid === undefined || Number(port) > 65_535) return false;
  try {
    process.kill(Number(pid), 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EPERM') return false;
  }
  return isListening(Number(port));
}
