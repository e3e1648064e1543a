import { type ChildProcess, fork } from 'node:child_process';
import { createRequire } from 'node:module';
import pLimit from 'p-limit';
import { abortable, type Deferred, deferred } from '../async/index.ts';
import { AnnalsError } from '../errors/index.ts';
import { formatBytes } from '../text/index.ts';
import { type EngineCalls, type EngineReply, OUT_OF_MEMORY } from './protocol.ts';

const MOST_LOGGED = 2000;

/** The process that runs DuckDB for one query. */
export class EngineProcess implements AsyncDisposable {
  readonly #child: ChildProcess;
  readonly #signal: AbortSignal;
  readonly #memoryBytes: number;
  readonly #inTurn = pLimit(1);
  /** Resolves with the error that any call gives once the process has ended. */
  readonly #ended: Deferred<AnnalsError> = deferred();
  #reply: Deferred<EngineReply> | undefined;

  constructor(memoryBytes: number, signal: AbortSignal) {
    this.#signal = signal;
    this.#memoryBytes = memoryBytes;
    // package.json says where the code is, so that it is found from the library and from the bundled command. The
    // process gets no environment, and with it no credentials.
    this.#child = fork(createRequire(import.meta.url).resolve('#sql-engine'), {
      env: {},
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    let log = '';
    this.#child.stderr!.on('data', (bytes: Buffer) => (log = (log + bytes.toString()).slice(-MOST_LOGGED)));
    this.#child.on('message', (reply: EngineReply) => this.#reply?.resolve(reply));
    this.#child.on('error', ({ message }) => (log += message));
    this.#child.on('close', (code, killedBy) => {
      // The system ends a process with SIGKILL when the machine or the container is out of memory.
      if (log.includes(OUT_OF_MEMORY) || killedBy === 'SIGKILL') return this.#ended.resolve(this.#outOfMemory());
      const message = `The process that runs DuckDB ended with ${killedBy ?? `code ${code}`}. ${log}`;
      this.#ended.resolve(new AnnalsError('FAILED', message.trim()));
    });
  }

  call<Name extends keyof EngineCalls>(
    name: Name,
    input: Parameters<EngineCalls[Name]>[0],
  ): ReturnType<EngineCalls[Name]> {
    const ask = async (): Promise<unknown> => {
      this.#signal.throwIfAborted();
      this.#reply = deferred();
      this.#child.send([name, input]);
      const reply = await Promise.race([this.#reply.promise, this.#ended.promise]);
      if ('result' in reply) return reply.result;
      throw reply.message === OUT_OF_MEMORY ? this.#outOfMemory() : new AnnalsError(reply.code, reply.message);
    };
    return abortable(this.#inTurn(ask), this.#signal) as ReturnType<EngineCalls[Name]>;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#child.kill('SIGKILL');
    await this.#ended.promise;
  }

  #outOfMemory(): AnnalsError {
    const advice = 'Narrow it by kind, namespace or time, or select fewer values.';
    return new AnnalsError(
      'TOO_LARGE',
      `The query needs more than ${formatBytes(this.#memoryBytes)} of memory. ${advice}`,
    );
  }
}
