import { readFile } from 'node:fs/promises';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { runExecPlugin } from './exec-plugin.ts';
import type { RestConfig } from './rest-config.ts';

const REREAD_AFTER = 60_000;
const EXPIRY_MARGIN = 10_000;
/** However soon a plugin's credential expires, the plugin runs no more often than this. */
const SHORTEST_LIFE = 1000;

/** What one request needs to trust the server and be trusted by it. */
export interface ClientCredential {
  ca?: string;
  cert?: string;
  key?: string;
  authorization?: string;
  expires: number;
}

async function readSetting(what: string, path: string | undefined): Promise<string | undefined> {
  if (!path) return undefined;
  return readFile(path, 'utf8').catch((cause: unknown) => {
    throw new AnnalsError('INVALID', `Cannot read the Kubernetes ${what} file: ${messageOf(cause)}`, { cause });
  });
}

/** Loads credentials once for all concurrent requests, and again when they expire or are rejected. */
export class ClientCredentials {
  readonly #config: RestConfig;
  readonly #closed: AbortSignal;
  #current: ClientCredential | undefined;
  #loading: Promise<ClientCredential> | undefined;

  constructor(config: RestConfig, closed: AbortSignal) {
    this.#config = config;
    this.#closed = closed;
  }

  /** The command of the credential plugin, while requests are waiting for it. */
  get awaitedPlugin(): string | undefined {
    return this.#loading && this.#config.exec?.command;
  }

  async get(): Promise<ClientCredential> {
    if (this.#current && Date.now() < this.#current.expires) return this.#current;
    this.#loading ??= this.#load()
      .then((credential) => (this.#current = credential))
      .finally(() => (this.#loading = undefined));
    return this.#loading;
  }

  /** Replaces a credential that the server rejected. Resolves to whether the new one differs. */
  async renew(rejected: ClientCredential): Promise<boolean> {
    if (this.#current === rejected) this.#current = undefined;
    const { authorization, cert } = await this.get();
    return authorization !== rejected.authorization || cert !== rejected.cert;
  }

  async #load(): Promise<ClientCredential> {
    const config = this.#config;
    const token = ((await readSetting('token', config.tokenFile)) ?? config.token)?.trim();
    const credential: ClientCredential = {
      ca: config.ca || (await readSetting('certificate authority', config.caFile)),
      cert: config.cert || (await readSetting('client certificate', config.certFile)),
      key: config.key || (await readSetting('client key', config.keyFile)),
      expires: Date.now() + REREAD_AFTER,
    };
    if (token) return { ...credential, authorization: `Bearer ${token}` };
    if (config.username) {
      const pair = Buffer.from(`${config.username}:${config.password ?? ''}`);
      return { ...credential, authorization: `Basic ${pair.toString('base64')}` };
    }
    if (config.authProvider) return { ...credential, authorization: await this.#askProvider() };
    if (!config.exec) return credential;
    const status = await runExecPlugin(config.exec, { config, ca: credential.ca }, this.#closed);
    const expiry = Date.parse(status.expirationTimestamp ?? '') || Infinity;
    return {
      ca: credential.ca,
      cert: status.clientCertificateData ?? credential.cert,
      key: status.clientKeyData ?? credential.key,
      authorization: status.token && `Bearer ${status.token}`,
      expires: Math.max(expiry - EXPIRY_MARGIN, Date.now() + SHORTEST_LIFE),
    };
  }

  /** `@kubernetes/client-node` implements the older providers. It stores refreshed tokens in `authProvider`. */
  async #askProvider(): Promise<string | undefined> {
    const { KubeConfig } = await import('@kubernetes/client-node');
    const { server, authProvider } = this.#config;
    const library = new KubeConfig();
    library.loadFromClusterAndUser({ name: 'cluster', server, skipTLSVerify: true }, { name: 'user', authProvider });
    const headers: Record<string, string> = {};
    await library.applyToHTTPSOptions({ headers }).catch((cause: unknown) => {
      throw new AnnalsError('FORBIDDEN', `The ${authProvider?.name} login failed: ${messageOf(cause)}`, { cause });
    });
    return headers.Authorization;
  }
}
