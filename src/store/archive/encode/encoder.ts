import { once } from 'node:events';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import pLimit from 'p-limit';
import { abortable } from '../../../async/index.ts';
import { AnnalsError, messageOf } from '../../../errors/index.ts';
import type { JobInput, JobName, JobReply, JobRequest, JobResult } from './messages.ts';

/** An idle thread is ended after this long, which gives its memory back. */
const IDLE_MS = 10_000;

/** Runs the jobs that make Parquet files in a thread of its own, one at a time. The thread starts when it is needed. */
export class Encoder {
  readonly #timeout: number;
  readonly #inTurn = pLimit(1);
  #worker: Worker | undefined;
  #idle: NodeJS.Timeout | undefined;

  /** `timeout` is for each call that a job makes on the archive. */
  constructor(timeout: number) {
    this.#timeout = timeout;
  }

  /** Aborting the signal ends the thread at once. */
  run<Name extends JobName>(
    name: Name,
    { bucket: { location }, name: timeline }: { bucket: { location: string }; name: string },
    input: JobInput<Name>,
    signal: AbortSignal | undefined,
  ): Promise<JobResult<Name>> {
    const request = { name, input, location, timeline, timeout: this.#timeout };
    return abortable(
      this.#inTurn(() => this.#ask(request, signal)),
      signal,
    ) as Promise<JobResult<Name>>;
  }

  close(): void {
    clearTimeout(this.#idle);
    void this.#worker?.terminate();
    this.#worker = undefined;
  }

  async #ask(request: JobRequest, signal: AbortSignal | undefined): Promise<unknown> {
    signal?.throwIfAborted();
    clearTimeout(this.#idle);
    let reply: JobReply;
    try {
      // package.json says where the thread's code is, so that it is found from the library and from the bundled command.
      const worker = (this.#worker ??= new Worker(createRequire(import.meta.url).resolve('#archive-worker'), {
        execArgv: [],
      }));
      worker.ref();
      worker.postMessage(request);
      [reply] = (await abortable(once(worker, 'message'), signal)) as [JobReply];
      worker.unref();
    } catch (cause) {
      this.close();
      signal?.throwIfAborted();
      const message = `The thread that writes files for the archive at ${request.location} failed: ${messageOf(cause)}`;
      throw new AnnalsError('FAILED', message, { cause });
    }
    this.#idle = setTimeout(() => this.close(), IDLE_MS).unref();
    if ('code' in reply) throw new AnnalsError(reply.code, reply.message);
    return reply.result;
  }
}
