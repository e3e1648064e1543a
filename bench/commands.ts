// Runs whole commands, and measures them with all the processes that they start. It reads Linux's /proc.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { check } from './harness.ts';

const SAMPLE_MS = 25;

export interface Measured {
  output: string;
  seconds: number;
  /** The most memory that its processes held together. */
  megabytes: number;
  /** What its first process read, from files and from the network. */
  readMegabytes: number;
}

/** Empty if the process has ended. */
export function fileOf(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

function megabytesOf(pid: number): number {
  const children = fileOf(pid, `task/${pid}/children`).split(' ').filter(Boolean).map(Number);
  const own = (Number(/^VmRSS:\s*(\d+)/m.exec(fileOf(pid, 'status'))?.[1] ?? 0) * 1024) / 1e6;
  return children.reduce((sum, child) => sum + megabytesOf(child), own);
}

export async function measureCommand(program: string, args: readonly string[], env = {}): Promise<Measured> {
  const started = performance.now();
  const child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'pipe'] });
  let [megabytes, readMegabytes] = [0, 0];
  const sampling = setInterval(() => {
    megabytes = Math.max(megabytes, megabytesOf(child.pid!));
    readMegabytes = Math.max(readMegabytes, Number(/^rchar: (\d+)/.exec(fileOf(child.pid!, 'io'))?.[1] ?? 0) / 1e6);
  }, SAMPLE_MS);
  const [output, errors, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  clearInterval(sampling);
  check(code === 0, `${args.join(' ')} failed: ${errors}`);
  return { output, seconds: (performance.now() - started) / 1000, megabytes, readMegabytes };
}
