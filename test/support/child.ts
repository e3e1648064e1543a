import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { killWhenOrphaned } from '../../src/local/system/guard.ts';

export interface ChildOptions {
  /** Added to the environment; `undefined` removes a variable. */
  env?: Record<string, string | undefined>;
  /** Written to standard input, which is then closed. */
  input?: string | Uint8Array;
  cwd?: string;
}

export interface Outcome {
  /** Null if a signal ended the process. */
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

/** A running child process whose output is collected. It is killed when disposed, or when the test process ends. */
export class Child {
  stdout = '';
  stderr = '';
  readonly process;
  readonly exited: Promise<Outcome>;
  #ended = false;
  readonly #waiters = new Set<() => void>();

  constructor(program: string, args: readonly string[], { env, input, cwd }: ChildOptions = {}) {
    this.process = spawn(program, args, { cwd, env: { ...process.env, ...env } });
    if (this.process.pid !== undefined) this.process.once('exit', killWhenOrphaned(this.process.pid));
    this.process.stdin.on('error', () => {});
    if (input !== undefined) this.process.stdin.end(input);
    for (const stream of ['stdout', 'stderr'] as const) {
      this.process[stream].setEncoding('utf8').on('data', (text: string) => {
        this[stream] += text;
        this.#wake();
      });
    }
    this.exited = once(this.process, 'close').then(([code, signal]) => {
      this.#ended = true;
      this.#wake();
      return { code, signal, stdout: this.stdout, stderr: this.stderr };
    });
  }

  get pid() {
    return this.process.pid!;
  }

  /** The complete lines of standard output so far. */
  get lines() {
    return completeLines(this.stdout);
  }

  /** The first complete line, past or to come, of either stream that contains or matches `wanted`. */
  waitForLine(wanted: string | RegExp, { timeout = 80_000 } = {}) {
    const matches = (line: string) => (typeof wanted === 'string' ? line.includes(wanted) : wanted.test(line));
    return new Promise<string>((resolve, reject) => {
      const finish = (line: string | undefined, when: string) => {
        clearTimeout(timer);
        this.#waiters.delete(check);
        if (line !== undefined) resolve(line);
        else reject(new Error(`No line with ${wanted} ${when}.\nstdout:\n${this.stdout}\nstderr:\n${this.stderr}`));
      };
      const check = () => {
        const line = this.lines.find(matches) ?? completeLines(this.stderr).find(matches);
        if (line !== undefined || this.#ended) finish(line, 'before the process ended');
      };
      const timer = setTimeout(() => finish(undefined, `within ${timeout} ms`), timeout);
      this.#waiters.add(check);
      check();
    });
  }

  /** Sends `signal`, by default that of Ctrl-C, and waits for the end. */
  stop(signal: NodeJS.Signals = 'SIGINT') {
    this.process.kill(signal);
    return this.exited;
  }

  async [Symbol.asyncDispose]() {
    await this.stop('SIGKILL');
  }

  #wake() {
    for (const check of this.#waiters) check();
  }
}

function completeLines(text: string) {
  return text.split('\n').slice(0, -1);
}

/** The environment of a Node process whose clock is so many milliseconds ahead. */
export function skewedBy(milliseconds: number) {
  return {
    SKEW_MS: String(milliseconds),
    NODE_OPTIONS: `--import=${new URL('skewed-clock.js', import.meta.url).href}`,
  };
}
