import { readFile, rm } from 'node:fs/promises';
import { get } from 'node:https';
import { dirname, join } from 'node:path';
import { AnnalsError } from '../../errors/index.ts';
import { freePorts, LOOPBACK, retryOnPortClash } from '../system/ports.ts';
import { ServerProcess } from '../system/server-process.ts';
import { type Accounts, ensureSigningKey, writeTokenFile } from './credentials.ts';
import type { ControlPlaneOptions } from './types.ts';

const PROBE_TIMEOUT_MS = 5000;

interface ApiServerSettings extends Pick<ControlPlaneOptions, 'apiServerArgs' | 'onCrash'> {
  program: string;
  directory: string;
  etcdEndpoints: readonly string[];
  accounts: Accounts;
}

/** Where the API server of a cluster's directory keeps the certificate that it makes at each launch. */
export function certificateFileIn(directory: string): string {
  return join(directory, 'certificates', 'apiserver.crt');
}

/** kube-apiserver as a child process, with a certificate that it signs itself. */
export class ApiServer {
  readonly caFile: string;
  readonly keyFile: string;
  readonly signingKeyFile: string;
  readonly #certificates: string;
  readonly #tokenFile: string;
  readonly #settings: ApiServerSettings;
  #port: number | undefined;
  #process: ServerProcess | undefined;
  #started = Promise.resolve();
  #stopped = false;

  constructor(settings: ApiServerSettings) {
    this.#settings = settings;
    this.#certificates = dirname(certificateFileIn(settings.directory));
    this.#tokenFile = join(settings.directory, 'tokens.csv');
    this.caFile = certificateFileIn(settings.directory);
    this.keyFile = join(this.#certificates, 'apiserver.key');
    this.signingKeyFile = join(settings.directory, 'service-account.key');
  }

  get url(): string {
    return `https://${LOOPBACK}:${this.#port}`;
  }

  /** Starts the server for the first time, after writing the credentials and picking a port. */
  async launch(signal?: AbortSignal): Promise<void> {
    // The certificate expires after a year, and a data directory may be older, so each launch makes a new one.
    await rm(this.#certificates, { recursive: true, force: true });
    await writeTokenFile(this.#tokenFile, this.#settings.accounts);
    await ensureSigningKey(this.signingKeyFile);
    await retryOnPortClash(async () => {
      [this.#port] = await freePorts(1);
      await this.start(signal);
    });
  }

  async start(signal?: AbortSignal): Promise<void> {
    if (this.#stopped) throw new AnnalsError('CLOSED', 'This control plane has been stopped. Start a new one.');
    if (this.#process?.pid !== undefined) return this.#started;
    const server = new ServerProcess(this.#settings.program, this.#flags());
    this.#process = server;
    this.#started = server
      .waitUntil(async () => (await this.has('/readyz')) && this.has('/api/v1/namespaces/default'), signal)
      .then(() => server.onCrash(this.#settings.onCrash));
    return this.#started;
  }

  /** Ends the server for good. */
  async stop(): Promise<void> {
    this.#stopped = true;
    await this.kill();
  }

  /** The server keeps no data, so it is safe to kill. After SIGTERM it would wait a minute for open watches. */
  async kill(): Promise<void> {
    await this.#process?.kill();
  }

  /** Whether the administrator's GET of `path` succeeds now. */
  async has(path: string): Promise<boolean> {
    const ca = await readFile(this.caFile, 'utf8').catch(() => '');
    if (ca === '') return false;
    const headers = { authorization: `Bearer ${this.#settings.accounts.admin.token}` };
    return new Promise((resolve) => {
      const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
      get(this.url + path, { ca, headers, signal, agent: false }, (response) => {
        resolve(response.resume().statusCode === 200);
      }).on('error', () => resolve(false));
    });
  }

  #flags(): string[] {
    return [
      `--etcd-servers=${this.#settings.etcdEndpoints.join(',')}`,
      `--bind-address=${LOOPBACK}`,
      `--advertise-address=${LOOPBACK}`,
      `--secure-port=${this.#port}`,
      `--cert-dir=${this.#certificates}`,
      `--token-auth-file=${this.#tokenFile}`,
      '--authorization-mode=RBAC',
      '--service-account-issuer=https://kubernetes.default.svc',
      `--service-account-key-file=${this.signingKeyFile}`,
      `--service-account-signing-key-file=${this.signingKeyFile}`,
      '--service-cluster-ip-range=10.96.0.0/16',
      '--allow-privileged=true',
      // A loopback address is not a valid endpoint for the `kubernetes` Service.
      '--endpoint-reconciler-type=none',
      // Otherwise pods are refused until a controller manager has given their namespace a service account.
      '--disable-admission-plugins=ServiceAccount',
      ...(this.#settings.apiServerArgs ?? []),
    ];
  }
}
