import { randomInt } from 'node:crypto';
import { connect, createServer } from 'node:net';
import { retry } from '../../async/index.ts';
import { AnnalsError } from '../../errors/index.ts';

export const LOOPBACK = '127.0.0.1';

// These ports are below the range for outgoing connections, so a restarted server finds its port still free.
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

/** A server did not start, because another program was listening on one of its ports. */
export class PortInUseError extends AnnalsError {}

/** Runs `start` again if another program took one of its ports between the choice and the bind. */
export function retryOnPortClash<T>(start: () => Promise<T>): Promise<T> {
  return retry(start, { when: (error, failures) => error instanceof PortInUseError && failures < START_ATTEMPTS });
}
