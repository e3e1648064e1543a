import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { inject } from 'vitest';
import { killWhenOrphaned } from '../../src/local/system/guard.ts';
import type { Input, Job, Outcome } from './serve.ts';

const HEAP_MIB = 256;

/** A process that runs parsers on one input at a time. When an input ends the process, the next gets a new one. */
export class Sandbox {
  readonly #program: string;
  #child: ChildProcess | undefined;
  #stderr = '';

  /** `name` is a file in `programs`. It is bundled, so that it starts quickly. */
  static async of(name: string): Promise<Sandbox> {
    const entry = fileURLToPath(new URL(`programs/${name}.ts`, import.meta.url));
    const outfile = join(inject('runDirectory'), `fuzz-${name}.js`);
    await build({ entryPoints: [entry], outfile, bundle: true, packages: 'external', format: 'esm', platform: 'node' });
    return new Sandbox(outfile);
  }

  private constructor(program: string) {
    this.#program = program;
  }

  run(parser: string, input: Input): Promise<Outcome> {
    const child = (this.#child ??= this.#start());
    return new Promise((resolve) => {
      const onEnd = (): void => {
        this.#child = undefined;
        const isOutOfHeap = this.#stderr.includes('heap out of memory');
        resolve({ type: 'fault', why: isOutOfHeap ? 'It took too much memory.' : this.#stderr.trim() });
      };
      child.once('close', onEnd).once('message', (outcome: Outcome) => {
        child.off('close', onEnd);
        resolve(outcome);
      });
      child.send({ parser, input } satisfies Job);
    });
  }

  async close(): Promise<void> {
    if (this.#child?.kill('SIGKILL')) await once(this.#child, 'close');
  }

  #start(): ChildProcess {
    const child = fork(this.#program, {
      execArgv: [`--max-old-space-size=${HEAP_MIB}`],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    child.once('exit', killWhenOrphaned(child.pid!));
    this.#stderr = '';
    child.stderr!.on('data', (text: Buffer) => (this.#stderr += text.toString()));
    return child;
  }
}
