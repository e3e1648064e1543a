import { randomInt } from 'node:crypto';
import { connect, createServer } from 'node:net';
import { AnnalsError, messageOf } from '../../errors/index.ts';

export const LOOPBACK = '127.0.0.1';

// Below the range that systems give to outgoing connections, so a stopped server finds its port still free.
const FIRST_PORT = 12_000;
const LAST_PORT = 29_999;
const PICK_ATTEMPTS = 200;
const START_ATTEMPTS = 4;

/** Picks `count` different loopback ports that are free now. */
export async function freePorts(count: number): Promise<number[]> {
  const ports = new Set<number>();
  for (let attempt = 0; ports.size < count; attempt++) {
    if (attempt === PICK_ATTEMPTS) {
      throw new AnnalsError(
        'UNAVAILABLE',
        `No port on ${LOOPBACK} can be listened on. Is loopback networking allowed?`,
      );
    }
    const port = randomInt(FIRST_PORT, LAST_PORT + 1);
    if (await isFree(port)) ports.add(port);
  }
  return [...ports];
}

export function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().once('error', () => resolve(false));
    server.listen(port, LOOPBACK, () => server.close(() => resolve(true)));
  });
}

export function isListening(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(port, LOOPBACK).once('error', () => resolve(false));
    socket.once('connect', () => {
      socket.destroy();
      resolve(true);
    });
  });
}

/** Runs `start` again if another program took one of its ports between the choice and the bind. */
export async function retryOnPortClash<T>(start: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start();
    } catch (error) {
      if (attempt === START_ATTEMPTS || !messageOf(error).includes('address already in use')) throw error;
    }
  }
}
