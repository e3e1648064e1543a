import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { check } from '../harness.ts';

export const COMMAND = 'dist/bin/annals.js';
const ROUTINE = /^Posted |^\{"level":30,/;

/** Reports what is left after each full garbage collection. It forces none, since that would lower the process's size. */
const REPORTER = `
  import { constants, PerformanceObserver } from 'node:perf_hooks';
  import { isMainThread } from 'node:worker_threads';
  const report = (list) => {
    if (!list.getEntries().some(({ detail }) => detail.kind === constants.NODE_PERFORMANCE_GC_MAJOR)) return;
    if (process.connected) process.send(process.memoryUsage().heapUsed);
  };
  if (isMainThread) {
    new PerformanceObserver(report).observe({ type: 'gc' });
    process.on('disconnect', process.exit).channel.unref();
  }`;

/** A long-lived `annals` command, run as it is shipped. Its log goes to our output, but for the routine lines. */
export class Service implements AsyncDisposable {
  readonly name: string;
  /** The bytes on its main thread's heap after the last full collection. */
  liveHeap = 0;
  readonly #child: ChildProcess;
  readonly #ended: Promise<unknown>;

  constructor(name: string, args: readonly string[], env: NodeJS.ProcessEnv) {
    this.name = name;
    this.#child = fork(COMMAND, args, {
      execArgv: ['--import', `data:text/javascript,${encodeURIComponent(REPORTER)}`],
      env: { ...env, ANNALS_ACTOR: name },
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
      // Linux shares a busy machine by session. In ours, all the commands together would get only one share.
      detached: true,
    });
    this.#ended = once(this.#child, 'exit');
    this.#child.on('message', (bytes: number) => (this.liveHeap = bytes));
    createInterface(this.#child.stderr!).on('line', (line) => {
      if (!ROUTINE.test(line)) console.log(`  [${name}] ${line}`);
    });
  }

  get pid(): number {
    return this.#child.pid!;
  }

  get isRunning(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  /** The address that a server prints when it is ready. */
  async address(): Promise<string> {
    const [output] = await Promise.race([once(this.#child.stdout!, 'data'), this.#ended.then(() => [''])]);
    const url = /https?:\/\/[\d.:]+/.exec(String(output))?.[0];
    check(url !== undefined, `${this.name} did not start`);
    return url!;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#child.kill();
    await this.#ended;
  }
}
