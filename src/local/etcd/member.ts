import { AnnalsError } from '../../errors/index.ts';
import { ServerProcess } from '../system/server-process.ts';
import { etcdEnvironment, serverTlsFlags, tuningFlags } from './flags.ts';
import type { EtcdMember, EtcdOptions } from './types.ts';

// Unlike /health, this log line needs no credentials, appears under a quota alarm, and cannot be another server's.
const READY_LINE = 'ready to serve client requests';

export type MemberAddress = Pick<EtcdMember, 'name' | 'endpoint' | 'peerUrl' | 'dataDir'> & {
  advertisedUrl?: string | undefined;
};

/** An etcd member as a child process. */
export class EtcdProcess implements EtcdMember {
  readonly name: string;
  readonly endpoint: string;
  readonly peerUrl: string;
  readonly dataDir: string;
  readonly #program: string;
  readonly #flags: string[];
  readonly #onCrash: EtcdOptions['onCrash'];
  #process: ServerProcess | undefined;
  #started = Promise.resolve();
  #frozen = false;
  #stopped = false;

  constructor(program: string, address: MemberAddress, cluster: readonly MemberAddress[], options: EtcdOptions) {
    this.name = address.name;
    this.endpoint = address.endpoint;
    this.peerUrl = address.peerUrl;
    this.dataDir = address.dataDir;
    this.#program = program;
    this.#onCrash = options.onCrash;
    this.#flags = [
      `--name=${this.name}`,
      `--data-dir=${this.dataDir}`,
      `--listen-client-urls=${this.endpoint}`,
      `--advertise-client-urls=${this.endpoint}`,
      `--listen-peer-urls=${this.peerUrl}`,
      `--initial-advertise-peer-urls=${address.advertisedUrl ?? this.peerUrl}`,
      `--initial-cluster=${cluster.map(({ name, peerUrl, advertisedUrl = peerUrl }) => `${name}=${advertisedUrl}`).join(',')}`,
      ...serverTlsFlags(options),
      ...tuningFlags(options),
    ];
  }

  get pid(): number | undefined {
    return this.#process?.pid;
  }

  get answers(): boolean {
    return this.pid !== undefined && !this.#frozen;
  }

  async start(signal?: AbortSignal): Promise<void> {
    if (this.#stopped) throw new AnnalsError('CLOSED', 'This etcd has been stopped. Start a new one.');
    if (this.pid !== undefined) return this.#started;
    const server = new ServerProcess(this.#program, this.#flags, etcdEnvironment());
    this.#process = server;
    this.#frozen = false;
    this.#started = server
      .waitUntil(() => server.output.includes(READY_LINE), signal)
      .then(() => server.onCrash(this.#onCrash));
    return this.#started;
  }

  async kill(): Promise<void> {
    await this.#process?.kill();
  }

  /** Ends the member for good: `gently` if its data is to be opened again. */
  async stop({ gently }: { gently: boolean }): Promise<void> {
    this.#stopped = true;
    if (this.#frozen) this.thaw();
    await (gently ? this.#process?.stop() : this.#process?.kill());
  }

  freeze(): void {
    this.#frozen = true;
    this.#process?.signal('SIGSTOP');
  }

  thaw(): void {
    this.#frozen = false;
    this.#process?.signal('SIGCONT');
  }
}
