import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';

/** Runs `annals serve` as it is shipped, and has it answer each message with its resource usage. */
export function startGateway(endpoints: readonly string[], prefix: string): ChildProcess {
  const reporter = `process.on('message', () => process.send(process.resourceUsage())).on('disconnect', process.exit)`;
  const args = ['serve', '--listen', '127.0.0.1:0', '--endpoints', endpoints.join(), '--prefix', prefix];
  return fork('dist/bin/annals.js', args, {
    execArgv: ['--import', `data:text/javascript,${encodeURIComponent(reporter)}`],
    env: { ...process.env, ANNALS_TOKEN: '' },
    stdio: ['ignore', 'pipe', 'ignore', 'ipc'],
  });
}

export async function addressOf(gateway: ChildProcess): Promise<string> {
  for await (const line of createInterface(gateway.stdout as Readable)) {
    const url = /http:\/\/[\d.:]+/.exec(line)?.[0];
    if (url) return url;
  }
  throw new Error('annals serve did not start.');
}

/** Sends a message, if given one, and waits for the child's next. */
export async function hear<T>(child: ChildProcess, message?: string): Promise<T> {
  if (message) child.send(message);
  const [reply] = await Promise.race([once(child, 'message'), once(child, 'exit').then(() => [])]);
  if (reply === undefined) throw new Error('A process of the benchmark ended early.');
  return reply as T;
}
