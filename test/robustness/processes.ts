import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { inject } from 'vitest';
import { Child } from '../support/child.ts';

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

/** Bundled, because a process that is killed every few seconds must start quickly. */
export async function bundle(script: string) {
  const outfile = join(inject('runDirectory'), `${script}.mjs`);
  await build({
    entryPoints: [here(`${script}.ts`)],
    outfile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.20',
    packages: 'external',
    tsconfig: here('../tsconfig.json'),
  });
  return outfile;
}

/** A process that is started again after each kill. */
export class Victim implements AsyncDisposable {
  child!: Child;
  /** What the process printed, each time that it ended by itself. */
  readonly crashes: string[] = [];
  #lives = 0;

  /** `settings` gives the script's one argument, for each life. */
  constructor(
    readonly script: string,
    readonly settings: (life: number) => object,
    readonly env: Record<string, string> = {},
  ) {
    this.#start();
  }

  async restart() {
    await this.child.stop('SIGKILL');
    this.#start();
  }

  /** Tells it to begin a job, and does not wait for that. */
  async order(job: 'ship' | 'purge') {
    await this.child.waitForLine('started', { timeout: 120_000 });
    this.child.process.kill(job === 'ship' ? 'SIGUSR2' : 'SIGHUP');
  }

  /** Returns the way to thaw it. */
  freeze() {
    const { process } = this.child;
    process.kill('SIGSTOP');
    return () => void process.kill('SIGCONT');
  }

  async [Symbol.asyncDispose]() {
    await this.child.stop('SIGKILL');
  }

  #start() {
    this.child = new Child(process.execPath, [this.script, JSON.stringify(this.settings(this.#lives++))], {
      env: this.env,
    });
    void this.child.exited.then(({ signal, stderr }) => signal !== 'SIGKILL' && this.crashes.push(stderr));
  }
}
