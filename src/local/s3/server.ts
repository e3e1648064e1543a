import { AnnalsError } from '../../errors/index.ts';
import { LOOPBACK } from '../system/ports.ts';
import { ServerProcess } from '../system/server-process.ts';
import { BUCKET, type Ports, weedArguments, weedEnvironment } from './settings.ts';
import type { S3Options } from './types.ts';

const PROBE_TIMEOUT_MS = 1000;

/** SeaweedFS as a child process. */
export class WeedProcess {
  readonly #program: string;
  readonly #directory: string;
  readonly #ports: Ports;
  readonly #onCrash: S3Options['onCrash'];
  #process: ServerProcess | undefined;
  #started = Promise.resolve();
  #stopped = false;

  constructor(program: string, directory: string, ports: Ports, { onCrash }: S3Options) {
    this.#program = program;
    this.#directory = directory;
    this.#ports = ports;
    this.#onCrash = onCrash;
  }

  get endpoint(): string {
    return `http://${LOOPBACK}:${this.#ports.s3.http}`;
  }

  get pid(): number | undefined {
    return this.#process?.pid;
  }

  async start(signal?: AbortSignal): Promise<void> {
    if (this.#stopped) throw new AnnalsError('CLOSED', 'This S3 server has been stopped. Start a new one.');
    if (this.pid !== undefined) return this.#started;
    const args = weedArguments(this.#directory, this.#ports);
    const server = new ServerProcess(this.#program, args, weedEnvironment(this.#directory));
    this.#process = server;
    // The log line comes first, so that no request goes to another program that has taken one of the ports.
    const isReady = async (): Promise<boolean> =>
      server.output.includes('Start Seaweed S3 API Server') && (await this.#storesObjects(signal));
    this.#started = server.waitUntil(isReady, signal).then(() => server.onCrash(this.#onCrash));
    return this.#started;
  }

  async kill(): Promise<void> {
    await this.#process?.kill();
  }

  /** Ends the server for good. */
  async stop(): Promise<void> {
    this.#stopped = true;
    await this.kill();
  }

  signal(signal: NodeJS.Signals): void {
    this.#process?.signal(signal);
  }

  /**
   * The ports open before the server can store anything, so this writes a file and deletes it. The filer service needs
   * no signature, and its folders under /buckets are the S3 buckets, so the first write also creates the bucket.
   */
  async #storesObjects(signal: AbortSignal | undefined): Promise<boolean> {
    const probe = `http://${LOOPBACK}:${this.#ports.filer.http}/buckets/${BUCKET}/.ready`;
    const succeeds = async (url: string, request: RequestInit): Promise<boolean> => {
      const timeout = AbortSignal.timeout(PROBE_TIMEOUT_MS);
      try {
        const response = await fetch(url, {
          ...request,
          signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
        });
        await response.arrayBuffer();
        return response.ok;
      } catch {
        return false;
      }
    };
    return (
      (await succeeds(`${this.endpoint}/status`, {})) &&
      (await succeeds(probe, { method: 'PUT', body: 'ready' })) &&
      // After its first write, a new server holds back all writes until it is 15 seconds old. A second write waits
      // for that here, so that no client's time limit has to.
      (await succeeds(probe, { method: 'PUT', body: 'ready' })) &&
      (await succeeds(probe, { method: 'DELETE' }))
    );
  }
}
