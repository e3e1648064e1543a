import { type ChildProcess, spawn } from 'node:child_process';
import { basename } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { AnnalsError } from '../../errors/index.ts';
import { killWhenOrphaned } from './guard.ts';
import { PortInUseError } from './ports.ts';

const KEPT_OUTPUT_CHARACTERS = 256 * 1024;
const QUOTED_LINES = 8;
const QUOTED_LINE_LENGTH = 400;
const READY_TIMEOUT_MS = 150_000;
const POLL_INTERVAL_MS = 40;
const GRACE_MS = 3000;

/** One run of a server program. It never outlives this process. */
export class ServerProcess {
  /** Settles once the program has ended and its output is read. Never rejects. */
  readonly exited: Promise<void>;
  readonly #name: string;
  readonly #child: ChildProcess;
  #output = '';
  #ending: string | undefined;
  #endedOnPurpose = false;

  constructor(program: string, args: readonly string[], env: NodeJS.ProcessEnv = process.env) {
    this.#name = basename(program);
    // In a process group of its own, the server does not see Ctrl-C, so its clients can be closed before it is.
    const child = spawn(program, args, {
      env,
      detached: process.platform !== 'win32',
      stdio: ['ignore', 'pipe', 'pipe'],
      windowsHide: true,
    });
    this.#child = child;
    if (child.pid !== undefined) child.once('exit', killWhenOrphaned(child.pid));
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding('utf8').on('data', (text: string) => {
        this.#output = (this.#output + text).slice(-KEPT_OUTPUT_CHARACTERS);
      });
    }
    child.on('error', (error) => (this.#ending ??= `could not be run (${error.message})`));
    this.exited = new Promise((resolve) => {
      child.once('close', (code, signal) => {
        this.#ending ??= signal ? `was ended by ${signal}` : `exited with status ${code}`;
        resolve();
      });
    });
  }

  /** Undefined once the program has ended. */
  get pid(): number | undefined {
    return this.#ending === undefined ? this.#child.pid : undefined;
  }

  /** The latest part of what the program wrote. */
  get output(): string {
    return this.#output;
  }

  /** Polls `isReady`. Fails, quoting the program's last output, if the program ends or takes too long. */
  async waitUntil(isReady: () => boolean | Promise<boolean>, signal?: AbortSignal): Promise<void> {
    const deadline = Date.now() + READY_TIMEOUT_MS;
    for (;;) {
      const ready = await isReady();
      signal?.throwIfAborted();
      if (this.#ending !== undefined) throw this.#failure(`${this.#ending} before it was ready`);
      if (ready) return;
      if (Date.now() > deadline) throw this.#failure(`was not ready after ${READY_TIMEOUT_MS / 1000} s`);
      await delay(POLL_INTERVAL_MS);
    }
  }

  /** Calls `listener` if the program ends other than by {@link kill} or {@link stop}. */
  onCrash(listener: ((error: AnnalsError) => void) | undefined): void {
    void this.exited.then(() => {
      if (!this.#endedOnPurpose) listener?.(this.#failure(this.#ending ?? 'ended'));
    });
  }

  signal(signal: NodeJS.Signals): void {
    this.#child.kill(signal);
  }

  /** Ends the program at once, as a crash would. */
  async kill(): Promise<void> {
    this.#endedOnPurpose = true;
    this.signal('SIGKILL');
    await this.exited;
  }

  /** Asks the program to end, and kills it if it has not within a few seconds. */
  async stop(): Promise<void> {
    this.#endedOnPurpose = true;
    this.signal('SIGTERM');
    await Promise.race([this.exited, delay(GRACE_MS, undefined, { ref: false })]);
    await this.kill();
  }

  #failure(what: string): AnnalsError {
    const lines = this.#output.split('\n').filter((line) => line.trim() !== '');
    // A bad flag is named first and followed by pages of usage; a Go panic is followed by its stack.
    const telling = lines.filter((line) => /^(flag provided|invalid value|error:|panic:)|already in use/i.test(line));
    const quoted = (telling.length > 0 ? telling : lines)
      .slice(-QUOTED_LINES)
      .map((line) => `\n  ${line.slice(0, QUOTED_LINE_LENGTH)}`);
    const Failure = this.#output.includes('address already in use') ? PortInUseError : AnnalsError;
    return new Failure('FAILED', `${this.#name} ${what}.${quoted.length > 0 ? ' It said:' : ''}${quoted.join('')}`);
  }
}
